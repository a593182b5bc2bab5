"""How object capsules respond to each class."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from scae_jax.plots._names import legible, literal, name_ticks


def presence_by_class(
    presences: Mapping[str, np.ndarray], labels: np.ndarray, names: Sequence[object]
) -> Figure:
    """Each class's mean of each kind of [N, K] presences, with capsules sorted by class.

    >>> presence_by_class({"prior": np.eye(2)}, np.array([0, 1]), ["cat", "dog"])
    <Figure ...>
    """
    classes = np.unique(labels)
    means = {
        kind: np.stack([values[labels == label].mean(axis=0) for label in classes])
        for kind, values in presences.items()
    }
    order = np.argsort(next(iter(means.values())).argmax(axis=0), kind="stable")
    figure = Figure((9, 3.2 * len(means)), layout="constrained")
    for position, (kind, table) in enumerate(means.items(), 1):
        axes = figure.add_subplot(len(means), 1, position, title=f"Mean {kind} presence")
        figure.colorbar(axes.imshow(table[:, order], aspect="auto", vmin=0))
        axes.set(xlabel="Object capsule", ylabel="Class")
        axes.set_xticks(range(len(order)), map(str, order), fontsize=7)
        name_ticks(axes.yaxis, [legible(names)[label] for label in classes])
    return figure


def embedding(
    features: np.ndarray, groups: np.ndarray, names: Sequence[object], legend: str
) -> Figure:
    """t-SNE of [N, K] features, coloured by group.

    >>> features = np.random.default_rng(0).random((40, 5))
    >>> embedding(features, np.arange(40) % 2, ["even", "odd"], "Class")
    <Figure ...>
    """
    points = np.zeros((len(features), 2))
    if np.ptp(features, axis=0).any():  # t-SNE fails on identical rows.
        start = "pca" if min(features.shape) > 1 else "random"
        perplexity = min(30, len(features) / 3)
        t_sne = TSNE(perplexity=perplexity, init=start, max_iter=400, random_state=0)
        points = t_sne.fit_transform(features)
    figure = Figure((7, 6), layout="constrained")
    axes = figure.add_subplot(title="t-SNE of object presences", xticks=[], yticks=[])
    size, shown = np.clip(6000 / len(points), 7, 30), legible(names)
    for group in np.unique(groups):
        x, y = points[groups == group].T
        axes.scatter(x, y, s=size, linewidths=0, label=literal(shown[group]))
    if len(np.unique(groups)) <= 10:
        figure.legend(title=legend, loc="outside right center", markerscale=2.5)
    return figure
