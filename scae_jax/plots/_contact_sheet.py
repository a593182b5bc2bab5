"""A look at a data set, before training."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from scae_jax.data import Split, sample_rows
from scae_jax.plots._examples import picture
from scae_jax.plots._names import literal, name_ticks

_MOST_CLASSES, _UNLABELLED_ROWS = 30, 8
_TRAINING_COLUMNS, _OTHER_COLUMNS = 10, 4
_CELL_INCHES, _GAP_GREY = 0.6, 200


def contact_sheet(splits: Mapping[str, Split], class_names: Sequence[object]) -> Figure:
    """A panel for each split, with a row of random images for each class.

    >>> from scae_jax import data
    >>> contact_sheet({"test": data.load("digits").test}, range(10))
    <Figure ...>
    """
    names = class_names[:_MOST_CLASSES]
    rows = len(names) or _UNLABELLED_ROWS
    widths = [_TRAINING_COLUMNS, *[_OTHER_COLUMNS] * (len(splits) - 1)]
    inches = 2 + _CELL_INCHES * sum(widths), 0.8 + _CELL_INCHES * rows
    figure = Figure(inches, layout="constrained")
    panels = figure.subplots(1, len(splits), width_ratios=widths, squeeze=False)[0]
    for axes, (name, split), columns in zip(panels, splits.items(), widths, strict=True):
        order = sample_rows(len(split), len(split))
        if split.labels is None:
            members = [order[row * columns :] for row in range(rows)]
        else:
            labels = split.labels[order]
            marks = labels if labels.ndim == 2 else labels[:, None] == np.arange(rows)
            members = [order[marks[:, row]] for row in range(rows)]
        height, width = picture(split.images[0]).shape[:2]
        axes.imshow(
            _grid(split.images, members, columns),
            extent=(-0.5, columns - 0.5, rows - 0.5, -0.5),
            aspect=float(np.clip(height / width, 0.5, 2)),  # A strip would be too thin to see.
            interpolation="nearest",
        )
        axes.set(title=literal(f"{name}: {len(split):,}"), xticks=[], yticks=[], frame_on=False)
    if names:
        name_ticks(panels[0].yaxis, names)
    if len(names) < len(class_names):
        figure.suptitle(f"The first {len(names)} of {len(class_names):,} classes")
    return figure


def _grid(images: np.ndarray, members: list[np.ndarray], columns: int) -> np.ndarray:
    first = picture(images[0])
    step = 1 + max(first.shape[:2]) // 257
    height, width = first[::step, ::step].shape[:2]
    tall, gap = max(1, width // (2 * height)), 1 + width // 40
    shape = (len(members), height * tall + gap, columns, width + gap, 3)
    cells = np.full(shape, _GAP_GREY, np.uint8)
    for row, own in enumerate(members):
        for column, index in enumerate(own[:columns]):
            shown = picture(images[index])[::step, ::step]
            cells[row, :-gap, column, :-gap] = shown.repeat(tall, axis=0)
    return cells.reshape(len(members) * shape[1], -1, 3)
