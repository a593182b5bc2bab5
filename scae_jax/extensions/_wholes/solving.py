"""Solves for the objects, from the cues of the training images."""

import functools
from typing import Any

import jax
import numpy as np
from sklearn.preprocessing import normalize

from scae_jax.extensions._grouping import Links, link_neighbours
from scae_jax.extensions._wholes.description import LOOK_SIZE, Cues, Projection, in_own_frame
from scae_jax.extensions._wholes.joining import join, share_cut
from scae_jax.extensions._wholes.model import Describer, WholeObjectConfig
from scae_jax.extensions._wholes.objects import CHUNK, Wholes, compete, fit_wholes
from scae_jax.training._devices import Devices
from scae_jax.training._step import AXIS

_CONTESTS, _FIGURES_PER_OBJECT = 5, 15
_BASIS_EXAMPLES = 5000
_FAINTEST = 0.02  # A smaller deviation of a colour, or of the logarithm of a size, is noise.
_DECISIVE_WEIGHT = 3.0
# Colour and size decide if they cut under this share of the links that shapes cut, or hardly any.
_CLEANER, _HARDLY_ANY = 0.2, 0.002


class Solver:
    def __init__(
        self, config: WholeObjectConfig, clusters: int, seed: int, devices: Devices
    ) -> None:
        self._config, self._clusters, self._seed, self._devices = config, clusters, seed, devices
        self._fit_shapes = jax.jit(functools.partial(Describer.of_shapes, weights=config.weights))
        self._describe = jax.jit(lambda describer, cues: describer(cues, config.weights))
        self._compete = devices.map(functools.partial(compete, axis_name=AXIS))
        sizes = {"count": clusters, "deformations": config.deformations}
        self._fit = devices.map(functools.partial(fit_wholes, **sizes, axis_name=AXIS))

    def __call__(self, cues: Cues) -> tuple[Describer, Wholes]:
        """`cues` are in a random order."""
        sample = jax.tree.map(lambda x: x[:_BASIS_EXAMPLES], cues)
        describer = self._fit_shapes(sample)
        if self._config.colour:
            links = self._links(np.asarray(self._describe(describer, sample)))
            describer = describer.replace(
                tints=_predictable(sample.tints, links, self._config.colour)
            )
        described, member, cut = self._classes(describer, cues)
        if self._config.colour:
            rival = describer.replace(bulk=_decisive(sample.bulk))
            *found, rival_cut = self._classes(rival, cues)
            if rival_cut <= max(_CLEANER * cut, _HARDLY_ANY):
                describer, (described, member) = rival, found
        layouts = np.asarray(jax.jit(in_own_frame)(cues.poses, describer.layout)[1])
        wholes = self._fit(*self._shared(described, member, layouts))
        return jax.device_get(describer), self._devices.first(wholes)

    def _links(self, described: np.ndarray) -> Links:
        return link_neighbours(described, self._config.neighbours)

    def _classes(self, describer: Describer, cues: Cues) -> tuple[np.ndarray, np.ndarray, float]:
        """Each figure's description and class, and the share of links that the classes cut."""
        described = np.asarray(self._describe(describer, cues))
        rows, links = len(described), self._links(described)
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


def _predictable(tints: Any, links: Links, weight: float) -> Projection:
    """Each component of the tints counts by the share of its variance that neighbours explain.

    So a colour that goes with a kind of shape counts, and a colour that is drawn by lot does not.
    """
    projection: Projection = jax.jit(Projection.fit, static_argnums=(1, 2))(tints, LOOK_SIZE, 0)
    own = np.asarray(projection(tints))
    variances = own.var(axis=0) + _FAINTEST**2
    explained = (own * (normalize(links, "l1") @ own)).mean(axis=0).clip(0) / variances
    scales = weight * explained / np.sqrt(variances.sum())
    return projection.replace(matrix=projection.matrix * scales.astype(np.float32)[None])


def _decisive(bulk: Any) -> Projection:
    """So heavy that no neighbours lie across a clear gap in colour or size."""
    scales = _DECISIVE_WEIGHT / (bulk.std(axis=0) + _FAINTEST)
    return Projection(bulk.mean(axis=0), np.diag(scales).astype(np.float32))
