"""Templates and reconstructions."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure


def show_grid(axes: Axes, images: np.ndarray, columns: int) -> None:
    """Draws [N, H, W, C] images in 0..1 side by side, with white lines between them."""
    if images.shape[-1] != 3:
        images = images.mean(axis=-1, keepdims=True).repeat(3, axis=-1)
    padding = [(0, -len(images) % columns), (0, 1), (0, 1), (0, 0)]
    cells = np.pad(np.clip(images, 0, 1), padding, constant_values=1)
    rows = cells.reshape(-1, columns, *cells.shape[1:]).swapaxes(1, 2)
    axes.imshow(rows.reshape(-1, columns * cells.shape[2], 3), interpolation="nearest")
    axes.set(xticks=[], yticks=[], frame_on=False)


def templates(colors: np.ndarray, alpha: np.ndarray | None) -> Figure:
    """[M, h, w, C] templates and, with [M, h, w] alpha logits, how they look once masked.

    >>> templates(np.ones((4, 11, 11, 1)), None)
    <Figure ...>
    """
    panels = {"Templates": colors}
    if alpha is not None:
        # Against a component with logit 0, such as any part outside its template.
        masked = colors / (1 + np.exp(-np.clip(alpha, -30, 30)))[..., None]
        panels["Templates times opacity"] = masked / masked.max(axis=(1, 2, 3), keepdims=True)
    columns = math.ceil(math.sqrt(len(colors) * 1.5))
    figure = Figure((5.5 * len(panels), 4.2), layout="constrained")
    for position, (title, images) in enumerate(panels.items(), 1):
        show_grid(figure.add_subplot(1, len(panels), position, title=title), images, columns)
    return figure


def reconstructions(rows: Mapping[str, np.ndarray]) -> Figure:
    """One labelled row for each array of [N, H, W, C] images.

    >>> reconstructions({"input": np.ones((3, 8, 8, 1)), "parts": np.zeros((3, 8, 8, 1))})
    <Figure ...>
    """
    figure = Figure((12, 0.2 + 0.95 * len(rows)), layout="constrained")
    for position, (title, images) in enumerate(rows.items(), 1):
        axes = figure.add_subplot(len(rows), 1, position)
        show_grid(axes, images, len(images))
        axes.set_ylabel(title, rotation=0, ha="right", va="center")
    return figure


def pose_entries(pictures: np.ndarray) -> Figure:
    """[n x n, changes, H, W, C] pictures in 0..1: a strip for each entry of a pose matrix.

    >>> pose_entries(np.ones((4, 7, 8, 8, 1)))
    <Figure ...>
    """
    side = math.isqrt(len(pictures))
    figure = Figure((3.3 * side, 0.3 + 0.8 * side), layout="constrained")
    figure.suptitle("Each entry of one pose, moved from 3 deviations below to 3 above")
    for entry, strip in enumerate(pictures):
        axes = figure.add_subplot(side, side, entry + 1)
        axes.set_title(f"[{entry // side}, {entry % side}]", size=8)
        show_grid(axes, strip, len(strip))
    return figure
