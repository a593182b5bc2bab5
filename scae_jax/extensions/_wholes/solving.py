"""Fits the description and the objects to the training images.

Neighbours show which directions of a description are noise. The graph of them is divided into
classes, each class is turned to one view, and its object is fitted. Every choice on the way, of
the cues' weights, the views and the colours, goes to the division of the higher merit.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from scae_jax.evaluation import Links
from scae_jax.extensions._wholes.algebra import dot
from scae_jax.extensions._wholes.description import Describer, Projection, Reduced
from scae_jax.extensions._wholes.model import WholeScaeConfig, presences
from scae_jax.extensions._wholes.neighbours import Neighbours
from scae_jax.extensions._wholes.objects import CHUNK, Wholes, align, fit_wholes
from scae_jax.extensions._wholes.views import changes
from scae_jax.training import Devices, ExampleMap

# The cues' weights, for things that differ in their whole shape or in what lies within it. Among
# clutter only the second is tried, since the first would cluster the clutter.
_EMPHASES = (
    {"poses": 0.2, "textures": 0.3, "outline": 0.4, "middle": 0.01, "flanks": 1.0, "grain": 0.35},
    {"poses": 0.15, "textures": 0.15, "outline": 0.5, "middle": 1.0, "flanks": 0.01, "grain": 0.01},
)
_BASIS_VIEWS, _TRIED_IMAGES, _TRIED_VIEWS = 4000, 5000, 100_000
_PAIRS, _RIDGE = 5, 1.5  # The neighbours that show the noise; and the even noise that joins it.
# Weak links to farther neighbours, of about these ranks, join islands that are alike.
_FAR, _FAR_WEIGHT = (16, 24, 32, 48, 64, 96, 128, 192, 256), 0.2
_FAINTEST = 0.02  # A smaller deviation of a colour, or of the logarithm of a size, is noise.
_LOOKS, _BULK = 1.5, 3.0  # The weight of a tint; and the factor for the whole's colour and size.
# Colours must lead shapes by this merit, as most data has several; and have the merit of real gaps.
_DECISIVE, _GAPPED = 0.5, 0.75
_UNEVEN = 0.6  # The share of neighbours that lie at the commonest third of the angles.
_UNEVEN_WITHOUT_CLASSES = 0.45  # Images that resemble no others meet at many angles by chance.
_STRAYS, _BEYOND = 0.01, 1.5  # No object is this far below the worst share, as from the median.
_LAST_TRIES = 3  # The division that is kept is the best of so many.
_MOST_PROPOSED = 30
_CHEAP = 0.1  # A class that loses less than this share of its links counts as clean.


class Solution(NamedTuple):
    describer: Describer
    wholes: Wholes
    presences: np.ndarray  # In the training images.
    links: Links


class _Choice(NamedTuple):
    merit: float
    describer: Describer
    views: np.ndarray  # Each view's number, or 0 in place of one that is not searched.
    turns: Any = None  # The views in which neighbours are nearest.


class Solver:
    def __init__(self, config: WholeScaeConfig, clusters: int, seed: int, devices: Devices) -> None:
        self._config, self._clusters, self._devices = config.objects, clusters, devices
        self._key, objects = jax.random.key(seed), config.objects
        self._near = Neighbours(devices, objects.neighbours, among=_FAR)
        self._describe = ExampleMap(jax.vmap(Describer.__call__, (None, 0, 0, 0)), devices, CHUNK)
        self._explain = ExampleMap(Wholes.explain, devices, CHUNK)
        self._fit_cues = devices.jit(Describer.fit, names=objects.cues, measures=config.measures)
        self._reduce = devices.map(jax.vmap(Describer.reduce, (None, 0)))
        self._presences = devices.jit(presences, measures=config.measures)
        self._divide = devices.jit(Links.divide, classes=clusters, most_groups=objects.rigid)
        self._align, self._learn = devices.jit(align, count=clusters), devices.jit(_learned)
        sizes: dict[str, Any] = {"count": clusters, "deformations": objects.deformations}
        self._fit = devices.map(functools.partial(fit_wholes, **sizes, axis_name=devices.axis_name))

    def reduce(self, read: Callable[..., Any], images: Any, views: int) -> tuple[Any, Any, Any]:
        """The first arguments of a call. `read` maps the arrays of `images` to their `Cues`."""
        cues = read(*(x[: -(-_BASIS_VIEWS // views)] for x in images))
        describer = jax.device_get(self._fit_cues(jax.tree.map(np.concatenate, cues)))
        copies = self._devices.replicate(describer)
        reduced, heights = read(*images, keep=lambda x: (self._reduce(copies, x), x.height))
        return describer, reduced, heights

    def __call__(
        self, describer: Describer, reduced: Any, heights: Any, views: Any, is_cluttered: bool
    ) -> Solution:
        """`reduced` and `heights` hold [N, V, ...] on the host, for images in a random order."""
        tried = jax.tree.map(lambda x: x[: min(_TRIED_IMAGES, _TRIED_VIEWS // len(views))], reduced)
        _, describer, kept, _ = self._chosen(describer, tried, views, _EMPHASES[is_cluttered:])
        described = self._described(describer, reduced)
        links = self._links(described[:, kept])
        agreed = self._devices.agreed
        member = self._members(links)
        shorter = _within(links.near, np.bincount(member).min())
        if (shorter.weights != links.weights).any():
            links, member = shorter, self._members(shorter)
        describer, kept = agreed((jax.device_get(describer), np.unique(kept)))
        described, views, rows = described[:, kept], views[kept], np.arange(len(member))
        view = agreed(np.asarray(self._align(described, member, heights[:, kept])))
        parts = (x[rows, kept[view]] for x in (reduced.layout, reduced.looks))
        shared = self._shared(described[rows, view], member, view, *parts)
        wholes = self._devices.first(self._fit(*shared, self._devices.replicate(views)))
        joint = self._explain(wholes, described)
        worst, usual = np.quantile(joint.max(axis=(1, 2)), [_STRAYS, 0.5])
        # New images score lower, by about the fitted numbers for each image (Akaike, 1974).
        optimism = (wholes.axes.size + describer.mixed.matrix.size) / len(member)
        wholes = wholes.replace(
            log_nothing=np.float32(usual - _BEYOND * (usual - worst) - optimism)
        )
        return Solution(describer, wholes, np.asarray(self._presences(wholes, joint)), links)

    def cuts(self, links: Links) -> np.ndarray:
        """For each number of classes from 1, the mean share of a class's links that leave it."""
        most = min(_MOST_PROPOSED, max(3, len(links.near) // 10))
        return np.asarray(self._devices.jit(Links.cuts, most=most)(links, self._key))

    def _chosen(self, describer: Describer, tried: Any, views: Any, emphases: Any) -> _Choice:
        config, bulk = self._config, tried.bulk[:, 0]

        def learned(emphasis: dict[str, float], kept: np.ndarray) -> _Choice:
            sizes = {name: x.matrix.shape[1] for name, x in sorted(describer.by_cue.items())}
            weights = np.concatenate([np.full(n, emphasis[x], "f4") for x, n in sizes.items()])
            rows = tried.shape[:, kept] * weights
            pairs = [x[:, : -len(_FAR)][:, :_PAIRS] for x in self._near(rows)]
            found = self._learn(describer, rows, weights, pairs, (tried.tints[:, 0], bulk))
            return _Choice(merit(found, kept, 0), found, kept, pairs[1])

        def merit(describer: Describer, kept: np.ndarray, colour: float) -> float:
            links = self._links(self._described(_coloured(describer, colour), tried)[:, kept])
            return float(self._devices.agreed(self._divide(links, self._key).merit))

        choices = [(learned(x, np.arange(len(views))), x) for x in emphases]
        best, emphasis = max(choices, key=lambda x: x[0].merit)
        # With spare clusters, sorting by angle has merit too. So an even spread of angles stays.
        counts = np.bincount(best.turns.ravel() % config.angles, minlength=config.angles)
        commonest = np.sort(counts)[-(len(counts) // 3) :].sum() / counts.sum()
        is_even = commonest < (_UNEVEN if best.merit > 0 else _UNEVEN_WITHOUT_CLASSES)
        fields = "yes" if is_even else config.turns, config.mirrors
        for field, is_ruled_out in zip(fields, changes(views), strict=True):
            if field == "auto" and is_ruled_out[best.views].any():
                fewer = learned(emphasis, np.where(is_ruled_out, 0, best.views))
                best = max(fewer, best, key=lambda x: x.merit)
        # So heavy that no neighbours lie across a clear gap in colour or size.
        heavy = Projection(bulk.mean(axis=0), jnp.diag(_LOOKS / (bulk.std(axis=0) + _FAINTEST)))
        options = [best._replace(describer=_coloured(best.describer, 0))]
        decisive = best.describer.replace(bulk=heavy), max(best.merit + _DECISIVE, _GAPPED)
        for option, least in (best.describer, best.merit), decisive:
            found = merit(option, best.views, config.colour) if config.colour else -np.inf
            if found > least:
                options.append(_Choice(found, _coloured(option, config.colour), best.views))
        return max(options, key=lambda x: x.merit)

    def _members(self, links: Links) -> np.ndarray:
        found = (self._divide(links, key) for key in jax.random.split(self._key, _LAST_TRIES))
        best = max(found, key=lambda x: float(x.merit))
        return np.asarray(self._devices.agreed(np.asarray(best.members)))

    def _described(self, describer: Describer, reduced: Reduced) -> np.ndarray:
        return np.asarray(self._describe(describer, reduced.shape, reduced.tints, reduced.bulk))

    def _links(self, described: np.ndarray) -> Links:
        return _within(self._near(described)[0], len(described) // self._clusters)

    def _shared(self, *arrays: np.ndarray) -> Any:
        """Among the devices, filled up with rows of -1."""
        devices = self._devices
        missing = -len(arrays[0]) % (CHUNK * len(devices))
        filled = (
            np.concatenate([x, np.full((missing, *x.shape[1:]), -1, x.dtype)]) for x in arrays
        )
        shares = [x.reshape(len(devices), -1, *x.shape[1:])[devices.share] for x in filled]
        return devices.scatter(shares)


def best_count(cuts: np.ndarray) -> int:
    """That after which the next few classes cut the most links, against the last few."""
    costs, few = np.diff(cuts * np.arange(1, len(cuts) + 1)) + _CHEAP, min(4, len(cuts) - 2)
    counts = range(2, len(cuts) - few + 1)
    return max(counts, key=lambda n: costs[n - 1 :][:few].mean() / costs[: n - 1][-few:].mean())


def _within(near: np.ndarray, smallest: int) -> Links:
    """Without the far links that must leave a class of this size, and so would count against it."""
    far = _FAR_WEIGHT * (3 * np.array(_FAR) <= smallest)
    return Links(near, np.concatenate([np.ones(near.shape[1] - len(far)), far], dtype="f4"))


def _coloured(describer: Describer, weight: float) -> Describer:
    tints, bulk = (x.scaled(weight) for x in (describer.tints, describer.bulk))
    return describer.replace(tints=tints, bulk=bulk)


def _learned(
    describer: Describer,
    rows: Float[Array, "N V C"],
    weights: Float[Array, " C"],
    pairs: list[Int[Array, "N k"]],
    looks: tuple[Array, Array],
) -> Describer:
    """Weighs each direction by how little neighbours differ along it: a linear discriminant.

    So a colour that goes with a kind of shape counts, and a colour that is drawn by lot does not.
    """
    (near, view), numbers, size = pairs, jnp.arange(len(rows)), rows.shape[2]
    gaps = (rows[numbers[:, None], view] - rows[near, 0]).reshape(-1, size)
    noise = dot("ni,nj->ij", gaps, gaps) / len(gaps)
    variances, axes = jnp.linalg.eigh(noise)
    whitening = axes * jax.lax.rsqrt(variances + _RIDGE * variances.mean() + 1e-8)[None]
    sample = rows[numbers, numbers % rows.shape[1]]
    main = Projection.fit(dot("nc,ce->ne", sample, whitening), describer.mixed.matrix.shape[1], 0)
    matrix = weights[:, None] * dot("ce,ed->cd", whitening, main.matrix)

    def predictable(projection: Projection, values: Array) -> Projection:
        own = projection(values)
        deviations = own.std(axis=0) + _FAINTEST
        explained = (own * own[near].mean(axis=1)).mean(axis=0).clip(0) / deviations**2
        return projection.scaled(_LOOKS * explained**2 / deviations)

    tints, bulk = map(predictable, (describer.tints, describer.bulk), looks)
    mixed = Projection(sample.mean(axis=0) / weights, matrix)
    return describer.replace(mixed=mixed, tints=tints, bulk=bulk.scaled(_BULK))
