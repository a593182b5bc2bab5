"""Scenes, taken apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from scae_jax.plots._images import show_grid
from scae_jax.plots._names import literal

_MOST_ALONE = 16


def scenes(rows: Sequence[tuple[np.ndarray, Sequence[tuple[Any, ...]]]]) -> Figure:
    """Each row is an [H, W, C] image in 0..1 and its objects, which are outlined.

    An object is a name, a box, the mask within that box, and perhaps a picture of it alone.

    >>> scenes([(np.zeros((8, 8, 1)), [("dot", (2, 2, 4, 4), np.ones((2, 2)))])])
    <Figure ...>
    """
    has_pictures = any(len(x) > 3 for _, objects in rows for x in objects)
    height, width = rows[0][0].shape[:2]
    is_wide, inches = width > 3 * height, np.clip(max(height, width) / 50, 3, 12)
    tall = inches * height / max(height, width) + 0.2
    grid = (len(rows) * (1 + has_pictures), 1) if is_wide else (len(rows), 1 + has_pictures)
    figure = Figure((12 if has_pictures else inches, grid[0] * min(tall, 9)), layout="constrained")
    ratios = [inches, max(3, 12 - inches)][: grid[1]]
    panels = figure.subplots(*grid, squeeze=False, width_ratios=ratios).reshape(len(rows), -1)
    for (image, objects), (axes, *beside) in zip(rows, panels, strict=True):
        show_grid(axes, image[None], 1)
        for number, (name, (left, top, *_), mask, *_) in enumerate(objects):
            colour, lines = f"C{number % 10}", (np.arange(-1, n + 1) for n in mask.shape[::-1])
            lines = (x + start for x, start in zip(lines, (left, top), strict=True))
            axes.contour(*lines, np.pad(mask, 1), [0.5], colors=colour, linewidths=1.2)
            axes.text(
                left, top, literal(name), size=8, color="w", backgroundcolor=colour, va="bottom"
            ).get_bbox_patch().set_boxstyle("square", pad=0.05)
        axes.set(xlim=(-0.5, image.shape[1] - 0.5), ylim=(image.shape[0] - 0.5, -0.5))
        for alone in beside:
            alone.set_axis_off()
            if pictures := [x[3] for x in objects[:_MOST_ALONE]]:
                show_grid(alone, np.stack(pictures), _MOST_ALONE // (2 - is_wide))
    return figure
