"""The cheap models that a classifier must beat, for each kind of example."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from scae_jax.data import Split
from scae_jax.evaluation._clustering import quietly
from scae_jax.evaluation._descriptors import hog, pixels

_MOST_FREQUENCIES, _MOST_SAMPLES = 512, 2048


class Baseline(NamedTuple):
    title: str
    describe: Callable[[np.ndarray], np.ndarray]  # Features, from a few examples.
    svm_penalty: float = 0  # Its C. 0 is logistic regression.
    standardises: bool = True  # Each feature.

    def scores(self, train: Any, labels: np.ndarray, scored: Any, classes: int) -> np.ndarray:
        """[N, classes] in 0..1. `labels` are numbers or marks."""
        from scipy.special import expit
        from sklearn.linear_model import LogisticRegression
        from sklearn.multiclass import OneVsRestClassifier
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler
        from sklearn.svm import SVC

        fitted, held = (Split(x).map_images(self.describe) for x in (train, scored))
        if labels.ndim == 1 and not np.ptp(labels):
            return np.eye(classes)[np.full(len(held), labels[0])]
        model = SVC(C=self.svm_penalty) if self.svm_penalty else LogisticRegression(max_iter=300)
        model = make_pipeline(
            StandardScaler(with_std=self.standardises),
            OneVsRestClassifier(model) if labels.ndim > 1 else model,
        )
        with quietly():  # Of convergence, and of constant marks.
            model.fit(fitted, labels)
        if labels.ndim > 1:
            return np.asarray(expit(model.decision_function(held)))
        return np.eye(classes, dtype=np.float32)[model.predict(held)]


def _samples(signals: np.ndarray) -> np.ndarray:
    return signals[:, 0, :: 1 + signals[0].size // (_MOST_SAMPLES + 1)].reshape(len(signals), -1)


def _spectrum(signals: np.ndarray) -> np.ndarray:
    """The logarithm of each channel's power, in a few hundred bands."""
    power = np.abs(np.fft.rfft(signals[:, 0] - 127.5, axis=1)) ** 2
    starts = np.arange(0, power.shape[1], -(-power.shape[1] // _MOST_FREQUENCIES))
    return np.asarray(np.log1p(np.add.reduceat(power, starts, axis=1))).reshape(len(signals), -1)


def _mean(grids: np.ndarray) -> np.ndarray:
    return np.asarray(grids.mean(axis=(1, 2)))


BASELINES = {
    "image": {
        "pixels": Baseline("a linear model on pixels", pixels),
        "hog": Baseline("a linear model on HOG", hog),
    },
    "signal": {
        "samples": Baseline("an SVM on the samples", _samples, 1, False),
        "spectrum": Baseline("an SVM on the spectrum", _spectrum, 10),
    },
    "bands": {"mean_spectrum": Baseline("an SVM on the patch's mean spectrum", _mean, 100)},
    "features": {"features": Baseline("a linear model on the mean features", _mean)},
}
