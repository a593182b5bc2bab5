"""Solves for the objects, from the cues of the training images."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.preprocessing import normalize

from scae_jax.extensions._grouping import Links, link_neighbours
from scae_jax.extensions._wholes.description import (
    Cues,
    Describer,
    Projection,
    in_own_frame,
    principal_tints,
)
from scae_jax.extensions._wholes.joining import HARDLY_ANY, join, share_cut
from scae_jax.extensions._wholes.model import WholeObjectConfig
from scae_jax.extensions._wholes.objects import CHUNK, Wholes, compete, fit_wholes
from scae_jax.training import _hosts
from scae_jax.training._devices import Devices
from scae_jax.training._step import AXIS

_CONTESTS, _FIGURES_PER_OBJECT, _BRIDGES = 5, 15, 3
_BASIS_EXAMPLES = 5000
_FAINTEST = 0.02  # A smaller deviation of a colour, or of the logarithm of a size, is noise.
_DECISIVE_WEIGHT = 1.5
# Colour and size decide if they cut under this share of the links that shapes cut, or hardly any.
_CLEANER = 0.6
_FEW = 0.02  # Where they cut more, they are only a smooth range with no gaps.

_describe, _without_parts = jax.jit(Describer.__call__), jax.jit(Describer.without_parts)


class Solver:
    def __init__(
        self, config: WholeObjectConfig, clusters: int, seed: int, devices: Devices
    ) -> None:
        self._config, self._clusters, self._seed, self._devices = config, clusters, seed, devices
        self._fit_shapes = jax.jit(functools.partial(Describer.fit, names=config.cues))
        self._compete = devices.map(functools.partial(compete, axis_name=AXIS))
        sizes: dict[str, Any] = {"count": clusters, "deformations": config.deformations}
        self._fit = devices.map(functools.partial(fit_wholes, **sizes, axis_name=AXIS))

    def __call__(self, cues: Cues) -> tuple[Describer, Wholes, np.ndarray]:
        """`cues` are in a random order. The last result is their descriptions."""
        sample = jax.tree.map(lambda x: x[:_BASIS_EXAMPLES], cues)
        describer = self._fit_shapes(sample)
        if self._config.colour:
            links = link_neighbours(
                np.asarray(_describe(describer, sample)), self._config.neighbours
            )
            describer = describer.replace(tints=_predictable(sample, links, self._config.colour))
        described, member, cut = self._classes(describer, cues)
        if self._config.colour:
            rival = describer.replace(bulk=_decisive(sample.bulk))
            *found, rival_cut = self._classes(rival, cues)
            if rival_cut <= np.clip(_CLEANER * cut, HARDLY_ANY, _FEW):
                describer, (described, member) = rival, found
        if self._devices.hosts > 1:  # Their rounding could number the classes differently.
            describer, described, member = _hosts.from_lead((describer, described, member))
        layouts = np.asarray(jax.jit(in_own_frame)(cues.poses, describer.layout)[1])
        wholes = self._fit(*self._shared(described, member, layouts))
        return jax.device_get(describer), self._devices.first(wholes), described

    def _classes(self, describer: Describer, cues: Cues) -> tuple[np.ndarray, np.ndarray, float]:
        """Each figure's description and class, and the share of links that the classes cut."""
        described = np.asarray(_describe(describer, cues))
        rows, links = len(described), link_neighbours(described, self._config.neighbours)
        if "outline" in self._config.cues:  # It bridges a gap that only the side of the ink makes.
            links += link_neighbours(np.asarray(_without_parts(describer, cues)), _BRIDGES)
        count = max(min(self._config.rigid, rows // _FIGURES_PER_OBJECT), 3 * self._clusters)
        shared = self._shared(described, np.zeros(rows, np.int32))
        random = np.random.default_rng(self._seed)

        def contest() -> np.ndarray:
            first = self._devices.replicate(described[random.permutation(rows)[:count]])
            return self._devices.gather(self._compete(*shared, first)).ravel()[:rows]

        contests = [contest() for _ in range(_CONTESTS if self._clusters <= 100 else 1)]
        member = join(links, contests, self._clusters, self._config.spare).astype(np.int32)
        return described, member, share_cut(links, member)

    def _shared(self, *arrays: np.ndarray) -> Any:
        """Among the devices, filled up with rows of -1."""
        devices = self._devices
        missing = -len(arrays[0]) % (CHUNK * len(devices))
        filled = (
            np.concatenate([x, np.full((missing, *x.shape[1:]), -1, x.dtype)]) for x in arrays
        )
        shares = [x.reshape(len(devices), -1, *x.shape[1:])[devices.share] for x in filled]
        return devices.scatter(shares)


def _predictable(cues: Cues, links: Links, weight: float) -> Projection:
    """Each component of the tints counts by how much of its variance the neighbours explain.

    So a colour that goes with a kind of shape counts, and a colour that is drawn by lot does not.
    """
    projection: Projection = jax.jit(principal_tints)(cues)
    own = np.asarray(projection(cues.tints))
    variances = own.var(axis=0) + _FAINTEST**2
    explained = (own * (normalize(links, "l1") @ own)).mean(axis=0).clip(0) / variances
    return projection.scaled(weight * explained**2 / np.sqrt(variances.sum()))


def _decisive(bulk: Any) -> Projection:
    """So heavy that no neighbours lie across a clear gap in colour or size."""
    scales = _DECISIVE_WEIGHT / (bulk.std(axis=0) + _FAINTEST)
    return Projection(bulk.mean(axis=0), jnp.diag(scales))
