"""A run's `report.html`: one file, with no scripts and nothing to fetch."""

import base64
import html
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from scae_jax._settings import flatten
from scae_jax.data import Split
from scae_jax.tasks._base import Group

_FIGURES = {
    "curves": "Learning curves",
    "templates": "The parts that were learned",
    "reconstructions": "Reconstructions from parts and from objects",
    "presence_by_class": "Object capsules by class",
    "tsne": "Embedding",
    "confusion": "Confusion matrix",
    "mistakes": "The worst mistakes",
    "routing": "Routing for one image",
    "segmentations": "Segmentations",
}
_STYLE = """
body { font: 15px/1.4 system-ui, sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em }
img { max-width: 100% } pre { background: #f4f4f4; padding: 1em; overflow-x: auto }
th, td { text-align: left; vertical-align: top; padding: .3em .8em .3em 0; overflow-wrap: anywhere }
tr + tr { border-top: 1px solid #ddd } table { border-collapse: collapse }
.verdict { font-size: 1.25em; font-weight: bold; border-left: .3em solid; padding-left: .6em }
figure { display: inline-block; width: 52px; margin: 0 2px 0 0; vertical-align: top }
figure img { width: 52px; image-rendering: pixelated }
figcaption { font-size: 10px; white-space: nowrap; overflow: hidden; text-overflow: ellipsis }
"""


def report_page(
    title: str,
    summary: Sequence[str],
    figures: Mapping[str, bytes],
    groups: Sequence[Group],
    class_names: Sequence[object],
    details: Mapping[str, Mapping[str, Any]],
    verdict: Sequence[str] = (),
    captions: Mapping[str, str] | None = None,
) -> str:
    """`figures` are PNG files by name, and `details` are nested values by heading."""
    lines = "\n".join(summary)
    sections = [f"<h1>{_text(title)}</h1>"]
    sections += [f'<p class="verdict">{_text(line)}</p>' for line in verdict]
    sections.append(f"<h2>Scores</h2><pre>{_text(lines)}</pre>")
    below = {name: f"<p>{_text(caption)}</p>" for name, caption in (captions or {}).items()}
    if groups:
        rows = "".join(
            f"<tr><th>{_text(group.title)}<br>{group.size:,} images"
            f"<td>{_members(group.typical, class_names)}<td>{_members(group.doubtful, class_names)}"
            for group in groups
        )
        sections.append(f"<h2>Members</h2><table><tr><th><th>Typical<th>Doubtful{rows}</table>")
    headings = _FIGURES | {name: name for name in figures if name not in _FIGURES}
    sections += [
        f"<h2>{_text(heading)}</h2>{_image(figures[name], heading)}{below.get(name, '')}"
        for name, heading in headings.items()
        if name in figures
    ]
    for heading, values in details.items():
        rows = "".join(f"<tr><td>{_text(k)}<td>{_text(v)}" for k, v in flatten(values).items())
        sections.append(f"<details><summary>{heading}</summary><table>{rows}</table></details>")
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">'
        f"<title>{_text(title)}</title><style>{_STYLE}</style>\n"
        + "\n".join(sections)
        + "</html>\n"
    )


def _text(value: object) -> str:
    return html.escape(str(value))


def _image(png: bytes, about: object) -> str:
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return f'<img src="{source}" alt="{_text(about)}" title="{_text(about)}">'


def _members(split: Split, class_names: Sequence[object]) -> str:
    """Each image with its file as a tooltip, above its label or else that file."""
    members = []
    for row, image in enumerate(split.images):
        png, pixels = io.BytesIO(), image if image.shape[-1] == 3 else image[..., 0]
        Image.fromarray(np.asarray(pixels)).save(png, "PNG")
        file = str(split.attributes["file"][row]) if "file" in split.attributes else ""
        caption = (
            file.rpartition("/")[2]
            if split.labels is None
            else _named(split.labels[row], class_names)
        )
        picture = _image(png.getvalue(), file or caption)
        members.append(f"<figure>{picture}<figcaption>{_text(caption)}</figcaption></figure>")
    return "".join(members)


def _named(label: np.ndarray, class_names: Sequence[object]) -> str:
    classes = np.flatnonzero(label).tolist() if label.ndim else [int(label)]
    return " + ".join(str(class_names[number]) for number in classes)
