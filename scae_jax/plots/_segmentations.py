"""Constellations and how a model grouped them."""

import numpy as np
from matplotlib.figure import Figure

_MARKERS = "s^D"
_COLUMNS = 6


def segmentations(
    points: np.ndarray, presence: np.ndarray, owner: np.ndarray, assignment: np.ndarray
) -> Figure:
    rows = -(-len(points) // _COLUMNS)
    figure = Figure((2 * _COLUMNS, 2 * rows + 0.4), layout="constrained")
    figure.suptitle(
        "Marker: the true constellation. Colour: the object capsule that took the point."
    )
    for example, coordinates in enumerate(points):
        axes = figure.add_subplot(rows, _COLUMNS, example + 1, xticks=[], yticks=[])
        axes.set_aspect("equal", adjustable="datalim")
        axes.margins(0.15)
        for point in np.flatnonzero(presence[example]):
            marker, color = _MARKERS[owner[example, point]], f"C{assignment[example, point]}"
            axes.plot(*coordinates[point], marker=marker, color=color)
    return figure
