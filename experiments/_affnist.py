"""The real affNIST (Tieleman, 2013), from one of its .mat files."""

from pathlib import Path

import numpy as np
import scipy.io

import scae_jax

_SIDE = 40


def read_affnist(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """[N, 40, 40, 1] bytes, and their digits."""
    try:
        arrays = scipy.io.loadmat(path, simplify_cells=True, appendmat=False)["affNISTdata"]
        labels = np.ravel(arrays["label_int"]).astype(np.int32)
        return arrays["image"].T.reshape(len(labels), _SIDE, _SIDE, 1).astype(np.uint8), labels
    except Exception as error:  # SciPy raises many kinds for a damaged file.
        raise scae_jax.InputError(
            f"Cannot read {path} as affNIST ({error!r}). Name its test.mat, unzipped."
        ) from None


def affnist_accuracy(run: Path, images: np.ndarray, labels: np.ndarray) -> float:
    """LIN-MATCH, with the clusters that the run found in its own training images."""
    model = scae_jax.load(run)
    assert isinstance(model, scae_jax.ScaeModel)
    return scae_jax.evaluation.matched_accuracy(model.predict(images), labels)
