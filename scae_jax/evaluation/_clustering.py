"""The SCAE paper's two scores, as fractions."""

import warnings

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def matched_accuracy(clusters: np.ndarray, labels: np.ndarray) -> float:
    """The accuracy of the best one-to-one match of clusters to labels."""
    counts = np.zeros((clusters.max() + 1, labels.max() + 1), np.int64)
    np.add.at(counts, (clusters, labels), 1)
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / len(labels))


def lin_match(
    train_features: np.ndarray, test_features: np.ndarray, test_labels: np.ndarray, clusters: int
) -> float:
    """Fits k-means on the training features, and matches its clusters to the test labels."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Collapsed features just score badly.
        k_means = KMeans(min(clusters, len(train_features)), n_init=10, random_state=0)
        k_means.fit(train_features)
    return matched_accuracy(k_means.predict(test_features), test_labels)


def lin_pred(
    train_features: np.ndarray,
    train_labels: np.ndarray,
    test_features: np.ndarray,
    test_labels: np.ndarray,
) -> float:
    """The test accuracy of a linear classifier fitted on the training features."""
    if np.ptp(train_labels) == 0:
        return float(np.mean(test_labels == train_labels[0]))
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=300))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return float(probe.fit(train_features, train_labels).score(test_features, test_labels))
