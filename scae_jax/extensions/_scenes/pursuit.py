"""Explains a piece of foreground by objects, one after another.

Objects T, each a sprite that is placed and bent, are chosen to lower

    sum over the pixels that are not hidden of (ink - min(1, sum of T))^2 + the objects' costs.

So each explains its ink away. The search over sprites and places runs in batches on the device.
"""

from collections.abc import Generator, Iterable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import ndimage

from scae_jax.extensions._scenes.scenery import Scenery
from scae_jax.extensions._wholes.algebra import dot
from scae_jax.extensions._wholes.measures import SceneMeasures

_BATCHES = 2, 8, 32
_FEW = 5  # Only a heap of at most so many objects is taken apart again.

Result = TypeVar("Result")
Job = Generator[np.ndarray, Any, Result]  # It yields windows to search, and is sent what is found.


class Placed(NamedTuple):
    corner: np.ndarray
    ink: np.ndarray
    cost: float


class Pursuit:
    def __init__(self, scenery: Scenery, measures: SceneMeasures) -> None:
        self._measures, self._sprites = measures, np.asarray(scenery.sprites)
        self._size, self.side = scenery.size / scenery.zoom(measures), self._sprites.shape[1]
        self._reach, powers = int(measures.reach * self._size), self._sprites[..., None] ** [1, 2]
        self._energy = np.median(powers[..., 1].sum(axis=(1, 2)))
        self.price, self.margin = measures.price * self._energy, self.side + 2 * self._reach
        rows = powers.reshape(len(powers), -1).astype(np.float32)
        codes = np.linalg.eigh(rows @ rows.T)[1][:, -measures.rank :]
        self._bank = jax.device_put(((rows.T @ codes).reshape(*powers.shape[1:], -1), codes))
        bumps = np.linspace(-2.5, 2.5, self.side) - np.array([[-1.5], [0], [1.5]])
        bumps = np.exp(-np.square(bumps, dtype=np.float32) / 2)
        self._bumps = np.einsum("ay,bx->abyx", bumps, bumps).reshape(1, 9, self.side, self.side)

    def __call__(self, pieces: Iterable[tuple[np.ndarray, np.ndarray]]) -> list[list[Placed]]:
        """Each piece is its ink, and how much each pixel counts. Both have the `margin` around."""
        waiting, active, done = enumerate(pieces), list[Any](), dict[int, list[Placed]]()

        def advance(number: int, job: Job[list[Placed]], found: Any = None) -> None:
            try:
                active.append((number, job, job.send(found)))
            except StopIteration as end:
                done[number] = end.value

        while True:
            while len(active) < _BATCHES[-1] and (new := next(waiting, None)):
                advance(new[0], self._explained(*new[1]))
            if not active:
                return [done[number] for number in range(len(done))]
            asking, active = active, []
            batch = next(size for size in _BATCHES if size >= len(asking))
            windows = np.stack([asking[n % len(asking)][2] for n in range(batch)])
            places, gains = jax.device_get(_best(windows, *self._bank))
            for (number, job, _), *found in zip(asking, places, gains, strict=False):
                advance(number, job, found)

    def _explained(self, ink: np.ndarray, care: np.ndarray) -> Job[list[Placed]]:
        tries = []
        for start in range(self._measures.starts):
            drawn, objects = np.zeros_like(ink), []
            if start:  # The first object is taken from one side.
                angle = 2 * np.pi * start / (self._measures.starts - 1)
                along = np.tensordot([np.sin(angle), np.cos(angle)], np.indices(ink.shape), 1)
                tilted = ink * (1 + (along - along[ink > 0].max()) / self._size / 2).clip(0)
                objects += yield from self._added(tilted, care, drawn, self._seeds(tilted**2)[0])
            left, near = ink.copy(), self._reach
            while (rest := np.square((left - drawn).clip(0))).sum() > self.price:
                for seed in self._seeds(rest):
                    around, more = self._at(seed - self.side // 2), []
                    if np.square((left[around] - drawn[around]).clip(0)).sum() > self.price:
                        more = yield from self._added(ink, care, drawn, seed)
                    left[tuple(map(slice, seed - near, seed + near + 1))] *= bool(more)
                    objects += more
            for _ in range(2 * len(objects) * (len(objects) > 1)):  # Each again, beside the rest.
                for corner, own, _ in objects[:1]:
                    drawn[self._at(corner)] -= own
                    again = yield from self._added(ink, care, drawn, corner + self.side // 2)
                    objects = objects[1:] + again
            misfit = np.sum(care * np.square(ink - drawn.clip(0, 1)))
            tries.append((misfit + sum(x.cost for x in objects), objects))
            if not 1 < len(objects) <= _FEW or misfit < self.price / 2:
                break
        return min(tries, key=lambda x: x[0])[1]

    def _seeds(self, rest: np.ndarray) -> np.ndarray:
        """Its peaks, from the highest."""
        mass = ndimage.gaussian_filter(rest, self._size / 4, truncate=2) * (rest > 0)
        peaks = np.argwhere((mass == ndimage.maximum_filter(mass, self.side)) & (rest > 0))
        return np.asarray(peaks[np.argsort(-mass[tuple(peaks.T)], kind="stable")])

    def _added(self, ink: Any, care: Any, drawn: Any, seed: np.ndarray) -> Job[list[Placed]]:
        """The best object near a seed, if it is worth its cost. It is added to `drawn`."""
        corner = np.clip(seed - self.margin // 2, 0, np.subtract(ink.shape, self.margin))
        wide, (count, bend, warp) = self._at(corner, self.margin), self._measures.bending
        free = 1 - drawn[wide].clip(0, 1)
        weights = np.dstack([2 * (ink[wide] - 1 + free), -free]) * (care[wide] * free)[..., None]
        place, gains = yield weights.astype(np.float32)
        corner += divmod(place, 2 * self._reach + 1)
        wanted, counts, others = (x[self._at(corner)] for x in (ink, care, drawn))
        others = others.clip(0, 1)

        def gain(own: np.ndarray) -> Any:
            new = np.minimum(own, 1 - others)
            lost = self._measures.overlap * own * others
            return (counts * new * (2 * (wanted - others) - new) - lost).sum(axis=(-2, -1))

        likely = self._sprites[np.argsort(-gains)[: int(count)]]
        own = likely[gain(likely).argmax()]
        warps = np.stack(np.gradient(own))[:, None] * self._bumps
        ways = np.concatenate([likely - own, *warps]).reshape(-1, own.size)
        stiffness = np.where(np.arange(len(ways)) < len(likely), bend * self._energy, warp)
        seen = ways * (counts * (1 - others)).ravel()
        amounts = np.linalg.solve(seen @ ways.T + np.diag(stiffness), seen @ (wanted - own).ravel())
        own = (own + (amounts @ ways).reshape(own.shape)).clip(0, 1).astype(np.float32)
        if gain(own) <= (cost := self.price + stiffness @ np.square(amounts)):
            return []
        drawn[self._at(corner)] += own
        return [Placed(corner, own, cost)]

    def _at(self, corner: np.ndarray, side: int = 0) -> tuple[slice, ...]:
        return tuple(map(slice, corner, corner + (side or self.side)))


@jax.jit
def _best(
    windows: Float[Array, "B w w 2"], basis: Float[Array, "h h 2 R"], codes: Float[Array, "S R"]
) -> tuple[Array, Array]:
    """The best place in each window, and about what each sprite gains there."""
    options: Any = {"dimension_numbers": ("NHWC", "HWIO", "NHWC"), "precision": "highest"}
    read = jax.lax.conv_general_dilated(windows, basis, (1, 1), "VALID", **options)
    read = read.reshape(len(windows), -1, codes.shape[1])
    places = dot("bpr,sr->bps", read, codes).max(axis=2).argmax(axis=1)
    return places, dot("br,sr->bs", read[jnp.arange(len(read)), places], codes)
