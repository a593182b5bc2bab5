"""Scores of clusters and of features, as fractions."""

import contextlib
import warnings
from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Hides only the warnings of a fit, since another thread may be training meanwhile."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sklearn|scipy|scae_jax.evaluation")
        yield


def matched_accuracy(clusters: np.ndarray, labels: np.ndarray) -> float:
    """The accuracy of the best one-to-one match of clusters to labels.

    >>> matched_accuracy(np.array([1, 1, 0, 0]), np.array([0, 0, 1, 0]))
    0.75
    """
    order = matched_order(clusters, labels, max(clusters.max(), labels.max()) + 1)
    return float(np.mean(order[labels] == clusters))


def matched_order(clusters: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """So many clusters in the order of the classes that they match, and then the rest."""
    from scipy.optimize import linear_sum_assignment

    counts = np.zeros((max(count, labels.max() + 1), count), np.int64)
    np.add.at(counts, (labels, clusters), 1)
    return np.asarray(linear_sum_assignment(counts, maximize=True)[1])


def cluster_scores(clusters: np.ndarray, labels: np.ndarray, count: int) -> dict[str, float]:
    """Of so many clusters. If they outnumber the classes, some match none, so purity is added."""
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
    from sklearn.metrics.cluster import contingency_matrix

    scores = {
        "lin_match": matched_accuracy(clusters, labels),
        "nmi": float(normalized_mutual_info_score(labels, clusters)),
        "ari": float(adjusted_rand_score(labels, clusters)),
    }
    if count > len(np.unique(labels)):
        commonest = contingency_matrix(labels, clusters).max(axis=0)
        scores["purity"] = float(commonest.sum() / len(labels))
    return scores


def fit_centres(features: np.ndarray, clusters: int) -> np.ndarray:
    from sklearn.cluster import KMeans

    with quietly():  # Collapsed features just score badly.
        starts = int(np.clip(500 // clusters, 1, 10))  # Among many clusters, luck evens out.
        k_means = KMeans(min(clusters, len(features)), n_init=starts, random_state=0)
        return np.asarray(k_means.fit(features).cluster_centers_)


def nearest_centre(features: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cluster, and a confidence: 1 - its distance over that of the runner-up."""
    from scipy.spatial.distance import cdist

    distances = cdist(features, centres)
    nearest = np.sort(distances, axis=1)[:, :2] + 1e-12
    return distances.argmin(axis=1), 1 - nearest[:, 0] / nearest[:, -1]


def lin_match(
    train_features: np.ndarray, test_features: np.ndarray, test_labels: np.ndarray, clusters: int
) -> float:
    """Fits k-means on the training features, and matches its clusters to the test labels.

    LIN-MATCH in Kosiorek et al. (2019).

    >>> features = np.array([[0.0], [1], [10], [11]])
    >>> lin_match(features, features, np.array([1, 1, 0, 1]), clusters=2)
    0.75
    """
    found, _ = nearest_centre(test_features, fit_centres(train_features, clusters))
    return matched_accuracy(found, test_labels)


def lin_pred(
    train_features: np.ndarray,
    train_labels: np.ndarray,
    test_features: np.ndarray,
    test_labels: np.ndarray,
) -> float:
    """The test accuracy of a linear classifier fitted on the training features.

    LIN-PRED in Kosiorek et al. (2019).

    >>> features, labels = np.array([[-1.0], [1]]), np.array([0, 1])
    >>> lin_pred(features, labels, np.array([[-2.0], [2], [3], [4]]), np.array([0, 1, 1, 0]))
    0.75
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    if np.ptp(train_labels) == 0:
        return float(np.mean(test_labels == train_labels[0]))
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=300))
    with quietly(), threadpool_limits(1):  # On such small products, threads only wait.
        return float(probe.fit(train_features, train_labels).score(test_features, test_labels))
