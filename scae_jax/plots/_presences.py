"""How object capsules respond to each class."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE


def presence_by_class(presences: Mapping[str, np.ndarray], labels: np.ndarray) -> Figure:
    """Each class's mean of each kind of [N, K] presences, with capsules sorted by class."""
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
        every = 1 + len(classes) // 21
        axes.set_yticks(range(0, len(classes), every), map(str, classes[::every]))
    return figure


def embedding(features: np.ndarray, labels: np.ndarray | None) -> Figure:
    """t-SNE of [N, K] features, coloured by label."""
    points = np.zeros((len(features), 2))
    if np.ptp(features, axis=0).any():  # t-SNE fails on identical rows.
        start = "pca" if min(features.shape) > 1 else "random"
        perplexity = min(30, len(features) / 3)
        points = TSNE(perplexity=perplexity, init=start, random_state=0).fit_transform(features)
    figure = Figure((7, 6), layout="constrained")
    axes = figure.add_subplot(title="t-SNE of object presences", xticks=[], yticks=[])
    groups = np.zeros(len(points), int) if labels is None else labels
    for label in np.unique(groups):
        axes.scatter(*points[groups == label].T, s=7, linewidths=0, label=str(label))
    if labels is not None and len(np.unique(labels)) <= 10:
        figure.legend(title="Class", loc="outside right center", markerscale=2.5)
    return figure
