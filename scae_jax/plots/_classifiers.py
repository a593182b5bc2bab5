"""A classifier's mistakes, and comparisons between classifiers."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from sklearn.metrics import ConfusionMatrixDisplay


def confusion(labels: np.ndarray, predictions: np.ndarray) -> Figure:
    figure = Figure((6.5, 5.5), layout="constrained")
    few = len(np.unique(labels)) <= 20
    ConfusionMatrixDisplay.from_predictions(
        labels, predictions, ax=figure.add_subplot(), include_values=few, values_format="d"
    )
    return figure


def curves(panels: Mapping[str, Mapping[str, Mapping[float, float]]], xlabel: str) -> Figure:
    """Fractions by panel title, then line name, then x."""
    figure = Figure((4.6 * len(panels), 4), layout="constrained")
    for position, (title, lines) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(
            1, len(panels), position, title=title, xlabel=xlabel, ylim=(0, 1.02)
        )
        for name, points in lines.items():
            axes.plot(list(points), list(points.values()), marker=".", label=_literal(name))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(fontsize="small")
    return figure


def bars(groups: Sequence[str], series: Mapping[str, Sequence[float]], ylabel: str) -> Figure:
    """Fractions side by side, one for each series in each group."""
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


def _literal(name: str) -> str:
    """Matplotlib reads $ as mathematics, and hides labels that start with an underscore."""
    return " " + name.replace("$", r"\$")
