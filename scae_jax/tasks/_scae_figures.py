"""The figures of a trained SCAE."""

from collections.abc import Iterator, Mapping, Sequence

import jax
import numpy as np
from matplotlib.figure import Figure

from scae_jax.data import Split
from scae_jax.models import PartConfig
from scae_jax.models._part_autoencoder import PartDecoder
from scae_jax.plots import _images, _presences
from scae_jax.plots._classifiers import confusion
from scae_jax.tasks._base import apply
from scae_jax.training._step import Params

SHOWN = 12
_EMBEDDED = 2000
_TITLES = {"input": "Input", "target": "Edges", "parts": "Parts", "objects": "Objects"}


def part_figures(
    config: PartConfig, params: Params, pictures: Mapping[str, np.ndarray]
) -> Iterator[tuple[str, Figure]]:
    """`pictures` holds images by "input", "target", "parts" and "objects"."""
    features = np.zeros((1, config.count, config.special_features), np.float32)
    channels = pictures["input"].shape[-1]
    look = jax.device_get(apply(PartDecoder(config), params["part_decoder"], features, channels))
    yield "templates", _images.templates(look.templates, look.alpha)
    names = [name for name in _TITLES if name != "target" or config.target != "pixels"]
    rows = {_TITLES[name]: pictures[name][:SHOWN] for name in names}
    yield "reconstructions", _images.reconstructions(rows)


def cluster_figures(
    presences: np.ndarray,
    clusters: np.ndarray,
    cluster_count: int,
    labels: np.ndarray | None,
    class_names: Sequence[object],
) -> Iterator[tuple[str, Figure]]:
    names, title = range(cluster_count), "Cluster"
    if labels is not None:
        yield "confusion", confusion(labels, clusters, class_names, names, title)
    sample = Split(presences, clusters if labels is None else labels).at_most(_EMBEDDED)
    legend = (names, title) if labels is None else (class_names, "Class")
    yield "tsne", _presences.embedding(sample.images, np.asarray(sample.labels), *legend)
