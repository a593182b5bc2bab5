"""5,000 MNIST digits that ship in the package. `digits.md` has their credit and terms."""

import hashlib
import importlib.resources
import io

import numpy as np

from scae_jax.data._dataset import Dataset, Source, Split

_TEST_SIZE = 1000


def load_digits() -> Dataset:
    data = (importlib.resources.files(__package__) / "digits.npz").read_bytes()
    with np.load(io.BytesIO(data)) as arrays:
        digits = Split(arrays["images"][..., None], arrays["labels"].astype(np.int32))
    source = Source("digits.npz", hashlib.sha256(data).hexdigest(), official=None)
    return Dataset(*digits.divide(_TEST_SIZE), 10, (source,))
