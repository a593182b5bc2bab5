"""Parts where they lie, and the objects that they belong to."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps, patheffects
from matplotlib.figure import Figure

from scae_jax.plots._images import show_grid

_COLUMNS = 8
_FAINTEST = 0.1  # Of the strongest ink in an image. A part with less is not outlined.
_PALETTE = [color for start in (0, 1) for color in colormaps["tab20"](range(start, 20, 2))]


def outlined_parts(images: np.ndarray, ink: np.ndarray, objects: np.ndarray) -> Figure:
    """[N, H, W, C] images in 0..1, what each part draws as [N, M, h, w], and its [N, M] object."""
    lines, (height, width) = -(-len(images) // _COLUMNS), images.shape[1:3]
    figure = Figure((1.5 * _COLUMNS, 1.7 * lines), layout="constrained")
    down, across = (
        (np.arange(fine) + 0.5) * extent / fine - 0.5
        for fine, extent in zip(ink.shape[2:], (height, width), strict=True)
    )
    for row, image in enumerate(images):
        axes = figure.add_subplot(lines, _COLUMNS, row + 1)
        show_grid(axes, image[None], 1)
        peaks = ink[row].max(axis=(1, 2))
        shown = np.flatnonzero(peaks > _FAINTEST * peaks.max())
        for part in shown:
            color, level = _color(objects[row, part]), peaks[part] / 2
            outline = axes.contour(
                across, down, ink[row, part], [level], colors=[color], linewidths=1.3
            )
            outline.set_path_effects([patheffects.withStroke(linewidth=2.3, foreground="black")])
        numbers = np.unique(objects[row, shown])
        names = ", ".join(map(str, numbers[:4])) + "..." * (len(numbers) > 4)
        axes.set_title(f"Object{'s' * (len(numbers) > 1)} {names}" * bool(names), size=9)
    return figure


def layouts(drawn: np.ndarray, members: Sequence[np.ndarray], numbers: np.ndarray) -> Figure:
    """Each of K objects as [K, h, w, C], beside its members' images."""
    lines, most = -(-len(drawn) // 2), max(1, *map(len, members))
    figure = Figure((12, 0.2 + 0.75 * lines), layout="constrained")
    grid = figure.add_gridspec(lines, 4, width_ratios=[1, most] * 2)
    for position, (layout, own, number) in enumerate(zip(drawn, members, numbers, strict=True)):
        row, column = position % lines, 2 * (position // lines)
        axes = figure.add_subplot(grid[row, column])
        show_grid(axes, layout[None] / max(layout.max(), 1e-6), 1)
        box = {"facecolor": _color(number), "edgecolor": "none"}
        axes.set_ylabel(str(number), rotation=0, ha="right", va="center", bbox=box, labelpad=8)
        if len(own):
            show_grid(figure.add_subplot(grid[row, column + 1]), own, most)
    return figure


def _color(number: int) -> np.ndarray:
    return _PALETTE[number % len(_PALETTE)]
