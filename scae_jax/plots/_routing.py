"""Routing at work."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from scae_jax.plots._names import legible, literal


def vote_distances(
    distances: np.ndarray,
    weights: np.ndarray,
    activation: np.ndarray,
    label: int | Sequence[int],
    names: Sequence[object] = (),
) -> Figure:
    """Histograms of how far each class capsule's votes are from its pose, per iteration.

    `distances` and `weights` (assignment x child activation) are [T, N, J]; `activation` [T, J].

    >>> distances = np.random.default_rng(0).random((3, 50, 2))
    >>> vote_distances(distances, np.ones((3, 50, 2)), np.full((3, 2), 0.5), label=0)
    <Figure ...>
    """
    iterations, _, classes = distances.shape
    is_true = np.isin(np.arange(classes), label)
    shown = np.sort(np.argsort(-activation[-1] - is_true)[:10])
    figure = Figure((2.2 * len(shown), 1.7 * iterations + 0.7), layout="constrained")
    grid = figure.subplots(iterations, len(shown), sharex=True, sharey=True, squeeze=False)
    distances = np.maximum(distances, 1e-3)
    bins = np.geomspace(distances.min() / 1.01, distances.max() * 1.01, 25).tolist()
    ticks = bins[3::9]
    for (iteration, position), axes in np.ndenumerate(grid):
        index = int(shown[position])
        color = "C1" if is_true[index] else "C0"
        votes = iteration, slice(None), index
        axes.hist(distances[votes], bins, weights=weights[votes], color=color)
        axes.set(xscale="log", ymargin=0.3)
        # Within one decade, a logarithmic axis labels every minor tick, and they overprint.
        axes.set_xticks(ticks, [f"{tick:.2g}" for tick in ticks])
        axes.minorticks_off()
        text = f"activation {activation[iteration, index]:.2f}"
        axes.text(0.04, 0.86, text, transform=axes.transAxes)
        if iteration == 0:
            name = literal(legible(names)[index]) if names else f"Class {index}"
            axes.set_title(f"{name} (true)" if is_true[index] else name)
        if position == 0:
            axes.set_ylabel(f"Iteration {iteration + 1}")
    figure.supxlabel("Distance of a vote from the capsule's pose; bars are the weight assigned")
    return figure
