"""Predicts through one interface; and if that was quick, again, printing the seconds of that.

Each imports only what a user of that interface would.
"""

import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

_QUICK_SECONDS = 20


def _opened(interface: str, folder: Path) -> Callable[[np.ndarray], Any]:
    if interface == "ONNX":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # It takes one image at a time.
        session = onnxruntime.InferenceSession(folder / "model.onnx", options)
        return lambda images: session.run(["predictions"], {"images": images.astype(np.float32)})
    if interface == "estimator":
        return pickle.loads((folder / "estimator.pickle").read_bytes()).predict
    import scae_jax

    return scae_jax.load(folder / "model.npz").predict


if __name__ == "__main__":
    predict, images = _opened(sys.argv[1], Path(sys.argv[2])), np.load(sys.argv[3])
    start = time.perf_counter()
    predict(images)
    if (second := time.perf_counter()) - start < _QUICK_SECONDS:
        predict(images)
        print(time.perf_counter() - second)
