"""Baselines depend on the data alone, so their scores are kept for every later run on it."""

import hashlib
import importlib.metadata
import json
from collections.abc import Callable
from pathlib import Path

from threadpoolctl import threadpool_limits

import scae_jax
from scae_jax._files.cache import cached
from scae_jax.data import Split, _storage
from scae_jax.kernels.cpu.native.call import usable_cores

Scores = dict[str, dict[str, float]]


def remembered(fit: Callable[[], Scores], settings: object, *splits: Split) -> Scores:
    """`fit` must depend only on the splits' images and labels, and on the `repr` of `settings`."""
    arrays = [x for split in splits for x in (split.images, split.labels) if x is not None]
    code = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
    versions = scae_jax.__version__, importlib.metadata.version("scikit-learn")
    contents = _storage.sha256(*arrays), [(x.shape, x.dtype) for x in arrays]
    key = hashlib.sha256(repr((contents, settings, code, versions)).encode()).hexdigest()

    def fitted() -> bytes:
        importlib.import_module("sklearn")  # Only the threads of loaded libraries can be limited.
        with threadpool_limits(max(1, usable_cores() // 2)):  # The rest are for training.
            return json.dumps(fit()).encode()

    return dict(json.loads(cached("baseline", f"{key}.json", fitted).read_bytes()))
