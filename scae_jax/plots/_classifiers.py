"""A classifier's mistakes, and comparisons between classifiers."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from scae_jax.plots._examples import picture
from scae_jax.plots._names import literal, name_ticks

_MOST_NUMBERED, _MOST_SHOWN = 20, 500
_COLUMNS = 8


def confusion(
    labels: np.ndarray,
    found: np.ndarray,
    rows: Sequence[object],
    columns: Sequence[object],
    xlabel: str,
) -> Figure:
    """How often each class, named in `rows`, went to each class or cluster of `columns`.

    >>> confusion(np.array([0, 1, 1]), np.array([0, 1, 0]), ["cat", "dog"], [0, 1], "Cluster")
    <Figure ...>
    """
    rows, columns = rows[:_MOST_SHOWN], columns[:_MOST_SHOWN]
    counts = np.histogram2d(labels, found, [np.arange(len(x) + 1) - 0.5 for x in (rows, columns)])[
        0
    ]
    figure = Figure((6.5, 5.5), layout="constrained")
    axes = figure.add_subplot(xlabel=xlabel, ylabel="True class")
    figure.colorbar(axes.imshow(counts, cmap="Blues", aspect="auto"))
    name_ticks(axes.xaxis, columns, rotation=90 * any(len(str(name)) > 2 for name in columns))
    name_ticks(axes.yaxis, rows)
    for row, column in np.argwhere(counts) if max(counts.shape) <= _MOST_NUMBERED else ():
        color = "white" if counts[row, column] > counts.max() / 2 else "black"
        axes.text(column, row, f"{counts[row, column]:.0f}", ha="center", va="center", color=color)
    return figure


def precision_and_recall(marks: np.ndarray, chosen: np.ndarray, names: Sequence[object]) -> Figure:
    """Of each class, from [N, J] true and predicted marks."""
    figure = Figure((8, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="Class", ylim=(0, 1.02))
    for title, whole, marker in ("Precision", chosen, "o"), ("Recall", marks, "x"):
        shares = (marks & chosen).sum(axis=0) / np.maximum(whole.sum(axis=0), 1)
        axes.plot(shares, marker, label=title)
    name_ticks(axes.xaxis, names, rotation=90 * any(len(str(name)) > 2 for name in names))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return figure


def mistakes(images: np.ndarray, names: Sequence[tuple[object, object]]) -> Figure:
    """[N, H, W, C] bytes, each with its true class and the predicted one."""
    rows = -(-len(images) // _COLUMNS)
    figure = Figure((1.5 * _COLUMNS, 1.8 * rows), layout="constrained")
    for position, (image, pair) in enumerate(zip(images, names, strict=True), 1):
        axes = figure.add_subplot(rows, _COLUMNS, position, xticks=[], yticks=[])
        axes.imshow(picture(image))
        true, predicted = (literal(name) for name in pair)
        axes.set_title(f"{true},\ntaken for {predicted}", size=8)
    return figure


def curves(panels: Mapping[str, Mapping[str, Mapping[float, float]]], xlabel: str) -> Figure:
    """Fractions by panel title, then line name, then x.

    >>> curves({"FGSM": {"CNN": {0.0: 0.9, 0.1: 0.2}}}, "Epsilon")
    <Figure ...>
    """
    figure = Figure((4.6 * len(panels), 4), layout="constrained")
    for position, (title, lines) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(
            1, len(panels), position, title=title, xlabel=xlabel, ylim=(0, 1.02)
        )
        for name, points in lines.items():
            axes.plot(list(points), list(points.values()), marker=".", label=literal(name))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(fontsize="small")
    return figure


def bars(groups: Sequence[str], series: Mapping[str, Sequence[float]], ylabel: str) -> Figure:
    """Fractions side by side, one for each series in each group.

    >>> bars(["seen", "novel"], {"CNN": [0.04, 0.2], "capsules": [0.04, 0.1]}, "Error")
    <Figure ...>
    """
    figure = Figure((1.8 * len(groups) + 1, 4), layout="constrained")
    axes = figure.add_subplot(ylabel=ylabel)
    width = 0.8 / len(series)
    for position, (name, values) in enumerate(series.items()):
        centres = np.arange(len(groups)) + (position + 0.5) * width - 0.4
        axes.bar_label(axes.bar(centres, values, width, label=name), fmt="{:.1%}")
    axes.set_xticks(range(len(groups)), groups)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return figure
