"""Winograd's minimal filtering along one axis (Lavin and Gray, 2016), for any stride.

A *tile* of m outputs of an r-tap filter takes m + r - 1 products, not m r: filter and inputs are
evaluated as polynomials at that many points. A strided filter is a sum of `stride` shorter ones,
its *phases*. They use the same points, so their products are added before the last transform.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

# Rounding error is within 1e-5 of the largest output. Each further point would triple it.
_POINTS = (math.inf, 0.0, 1.0, -1.0, 0.5, -2.0, -0.5)


def _powers(points: Sequence[float], count: int) -> np.ndarray:
    """Evaluates a polynomial of `count` coefficients. At infinity that is the last of them."""
    return np.array(
        [np.eye(count)[-1] if math.isinf(x) else x ** np.arange(count) for x in points], float
    )


def _interpolation(points: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """Lagrange's polynomials, with leading coefficients of 1; and the factor that each lacks."""
    basis = np.linalg.inv(_powers(points, len(points))).T
    factors = np.array([[row[np.abs(row) > 1e-9][-1]] for row in basis])
    return (basis / factors).round(9), factors


@dataclasses.dataclass(frozen=True)
class Scheme:
    """Product p, of transformed inputs and taps, goes into sum `sum_of[p]`. Sums give outputs."""

    tile: int
    size: int
    stride: int

    @classmethod
    def cheapest(cls, outputs: int, size: int, stride: int) -> "Scheme | None":
        longest = min(outputs, len(_POINTS) + 1 - math.ceil(size / stride))
        schemes = [cls(tile, size, stride) for tile in range(2, longest + 1) if stride < size]
        return min(schemes, key=lambda scheme: scheme.cost(outputs), default=None)

    def cost(self, outputs: int) -> float:
        """Its products, as a share of the direct form's."""
        return math.ceil(outputs / self.tile) * len(self.sum_of) / (outputs * self.size)

    @property
    def span(self) -> int:
        """How many inputs a tile reads."""
        return (self.tile - 1) * self.stride + self.size

    @property
    def _phases(self) -> list[tuple[float, ...]]:
        """The points of each."""
        taps = [len(range(phase, self.size, self.stride)) for phase in range(self.stride)]
        return [_POINTS[: self.tile + count - 1] for count in taps]

    @property
    def sum_of(self) -> np.ndarray:
        return np.concatenate([np.arange(len(points)) for points in self._phases])

    @property
    def from_inputs(self) -> np.ndarray:
        inputs = np.eye(self.span)
        return np.concatenate(
            [_interpolation(x)[0] @ inputs[i :: self.stride] for i, x in enumerate(self._phases)]
        )

    @property
    def from_taps(self) -> np.ndarray:
        rows = []
        for phase, points in enumerate(self._phases):
            taps = np.eye(self.size)[phase :: self.stride]
            rows.append(_interpolation(points)[1] * _powers(points, len(taps)) @ taps)
        return np.concatenate(rows)

    @property
    def to_outputs(self) -> np.ndarray:
        return _powers(self._phases[0], self.tile).T
