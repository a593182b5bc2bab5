"""A run's `report.html`: one file, with no scripts and nothing to fetch."""

import base64
import html
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from scae_jax.data import Split
from scae_jax.settings import flatten
from scae_jax.tasks._base import Report

_LARGEST_MEMBER = 104
_LEADING = "scenes", "parts", "objects"
_FIGURES = {  # By name: a heading, and what it shows.
    "scenes": (
        "Scenes, taken apart",
        "Each object is outlined, with its cluster's number. Beside it, each is shown alone.",
    ),
    "parts": (
        "Parts, where they lie",
        "Each outline is one part, in the colour of the object that claims it.",
    ),
    "objects": (
        "Objects and their members",
        "Each numbered object is drawn from its parts' templates, where it expects them on "
        "average, beside images in which it was found. If the model infers poses, those are "
        "brought upright. At most the 20 most used are shown.",
    ),
    "templates": (
        "The parts that were learned",
        "A template is the small picture that a part moves, turns and stretches into place.",
    ),
    "reconstructions": (
        "Reconstructions",
        "The images, above what the model redraws of them from its capsules.",
    ),
    "presence_by_class": (
        "Objects by class",
        "A bright cell is an object that is present in the images of that class.",
    ),
    "tsne": (
        "Embedding",
        "Each dot is an image, and images that have the same objects lie close together.",
    ),
    "confusion": (
        "Confusion matrix",
        "Each row counts where the images of one true class were put.",
    ),
    "cluster_counts": (
        "How many clusters?",
        "Each image is linked to its nearest neighbours. Dividing a real class cuts many of those "
        "links, so the curve bends upwards after a good number of clusters.",
    ),
    "mistakes": ("The worst mistakes", "These are the wrong answers that the model was surest of."),
    "routing": (
        "Routing for one image",
        "How far the votes lie from each class's pose, in each round of routing.",
    ),
    "segmentations": ("Segmentations", "Points of one colour were given to one object."),
}
_CURVES = {"curves": ("Learning curves", "Each panel follows one quantity of the log.")}
_STYLE = """
body { font: 15px/1.4 system-ui, sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em }
img { max-width: 100% } pre { background: #f4f4f4; padding: 1em; overflow-x: auto }
th, td { text-align: left; vertical-align: top; padding: .3em .8em .3em 0; overflow-wrap: anywhere }
tr + tr { border-top: 1px solid #ddd } table { border-collapse: collapse }
.verdict { font-size: 1.25em; font-weight: bold; border-left: .3em solid; padding-left: .6em }
dt { font-weight: bold; float: left; width: 7em } dd { margin: 0 0 .3em 7em }
figure { display: inline-block; width: 52px; margin: 0 2px 0 0; vertical-align: top }
figure img { width: 52px; image-rendering: pixelated }
figcaption { font-size: 10px; white-space: nowrap; overflow: hidden; text-overflow: ellipsis }
"""


def report_page(
    title: str,
    report: Report,
    figures: Mapping[str, bytes],
    class_names: Sequence[object],
    details: Mapping[str, Mapping[str, Any]],
    origin: Mapping[str, str],
) -> str:
    """`figures` are PNG files by name, and `details` are nested values by heading."""
    from scae_jax.plots._names import key_to

    known = _FIGURES | {x: (x, "") for x in figures if x not in _FIGURES | _CURVES} | _CURVES

    def shown(name: str) -> str:
        heading, meaning = known[name]
        caption = f"{meaning} {report.captions.get(name, '')}".strip()
        return f"<h2>{_text(heading)}</h2><p>{_text(caption)}</p>{_image(figures[name], heading)}"

    lines = "\n".join([*report.summary, *key_to(class_names)])
    terms, about = (
        "".join(f"<dt>{_text(k)}<dd>{_text(v)}" for k, v in x.items())
        for x in (report.definitions, origin)
    )
    sections = [f"<h1>{_text(title)}</h1><dl>{about}</dl>"]
    sections += [f'<p class="verdict">{_text(line)}</p>' for line in report.verdict]
    sections += [shown(name) for name in _LEADING if name in figures]
    sections.append(f"<h2>Scores</h2><pre>{_text(lines)}</pre><dl>{terms}</dl>")
    if report.groups:
        rows = "".join(
            f"<tr><th>{_text(group.title)}<br>{group.size:,} in all"
            f"<td>{_members(group.typical, class_names)}<td>{_members(group.doubtful, class_names)}"
            for group in report.groups
        )
        sections.append(
            "<h2>Members</h2><p>Those that the model is most and least sure of, in each group."
            f"</p><table><tr><th><th>Typical<th>Doubtful{rows}</table>"
        )
    sections += [shown(name) for name in known if name in figures and name not in _LEADING]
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
    from scae_jax.plots._examples import picture

    members = []
    for row, image in enumerate(split.shown):
        png, shown = io.BytesIO(), Image.fromarray(picture(image))
        shown.thumbnail((_LARGEST_MEMBER, _LARGEST_MEMBER))
        shown.save(png, "PNG")
        file = str(split.attributes["file"][row]) if "file" in split.attributes else ""
        file = file.rpartition("/")[2] if Path(file).is_absolute() or ".." in file else file
        caption = (
            file.rpartition("/")[2]
            if split.labels is None or not split.is_labelled[row]
            else _named(split.labels[row], class_names)
        )
        tag = _image(png.getvalue(), file or caption)
        members.append(f"<figure>{tag}<figcaption>{_text(caption)}</figcaption></figure>")
    return "".join(members)


def _named(label: np.ndarray, class_names: Sequence[object]) -> str:
    classes = np.flatnonzero(label).tolist() if label.ndim else [int(label)]
    return " + ".join(str(class_names[number]) for number in classes)
