"""Baselines depend on the data alone, so their scores are kept for every later run on it."""

import hashlib
import importlib.metadata
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

import scae_jax
from scae_jax._cache import cached
from scae_jax.data import Split, _storage

Scores = dict[str, dict[str, float]]


def remembered(fit: Callable[[], Scores], settings: object, *splits: Split) -> Scores:
    """`fit` must depend only on the splits' images and labels, and on the `repr` of `settings`."""
    arrays = [x for split in splits for x in (split.images, np.asarray(split.labels))]
    code = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
    versions = scae_jax.__version__, importlib.metadata.version("scikit-learn")
    contents = _storage.sha256(*arrays), [(x.shape, x.dtype) for x in arrays]
    key = hashlib.sha256(repr((contents, settings, code, versions)).encode()).hexdigest()
    file = cached("baseline", f"{key}.json", lambda: json.dumps(fit()).encode())
    return dict(json.loads(file.read_bytes()))
