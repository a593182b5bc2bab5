"""What every reader of users' images is asked for, and returns."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from scae_jax._errors import InputError
from scae_jax.data import _storage

LARGEST_PICTURE_PIXELS = 64_000_000
_LONGEST_CHOSEN_SIDE = 64
_NAMED = 5

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Wanted:
    size: tuple[int, int] | None = None  # Height and width; None follows the data.
    channels: int = 0  # 0 follows the data.
    skip_corrupt: bool = False
    skip_flag: str = ""  # How the user asks for that.

    def size_for(self, height: float, width: float) -> tuple[int, int]:
        scale = min(1, _LONGEST_CHOSEN_SIDE / max(height, width))
        return self.size or (max(1, round(height * scale)), max(1, round(width * scale)))

    def settle(self, problems: Mapping[int, str], total: int, *, final: bool = True) -> None:
        """Stops at images that cannot be used; or, if they are to be skipped, counts them."""
        listed = "".join(f"\n  {problem}" for problem in list(problems.values())[:_NAMED])
        listed += f"\n  and {len(problems) - _NAMED:,} more" if len(problems) > _NAMED else ""
        if len(problems) == total:
            raise InputError(f"No image can be used:{listed}")
        if problems and not self.skip_corrupt:
            advice = f", or skip them with {self.skip_flag}" if self.skip_flag else ""
            raise InputError(f"Some images cannot be used. Mend or remove them{advice}:{listed}")
        if problems and final:
            _log.warning(f"Skipped {len(problems):,} of {total:,} images:{listed}")


@dataclasses.dataclass(frozen=True)
class Collection:
    images: np.ndarray  # [N, H, W, C], uint8.
    names: np.ndarray  # Each image's file, or its row in an array.
    labels: np.ndarray | None = None  # Whole numbers or text.
    is_test: np.ndarray | None = None

    @classmethod
    def of_rows(
        cls, images: np.ndarray, rows: np.ndarray, *columns: Sequence[object] | np.ndarray | None
    ) -> "Collection":
        """`images` are those `rows` of an input that has these names, labels and test marks."""
        names, *rest = (None if x is None else np.asarray(x)[rows] for x in columns)
        return cls(images, np.asarray(names), *rest)

    def invert(self) -> None:
        for chunk in _storage.chunks(self.images):
            np.invert(self.images[chunk], out=self.images[chunk])


def border(images: np.ndarray) -> np.ndarray:
    """The outermost pixels of [..., H, W, C], as [..., pixels, C]."""
    sides = [np.take(images, end, axis) for axis in (-3, -2) for end in (0, -1)]
    return np.concatenate(sides, axis=-2)


def has_background(images: np.ndarray, shade: Literal["light", "dark"]) -> bool:
    """Whether most images have a plain border of this shade, around something that is not."""
    sample = images[:: max(1, len(images) // 500)].mean(axis=-1, keepdims=True, dtype=np.float32)
    sample = sample / 255 if shade == "light" else 1 - sample / 255
    low, paper, high = np.quantile(border(sample), [0.35, 0.6, 0.85], axis=(1, 2))
    is_plain = (paper > 0.6) & (high - low < 0.1)
    darker, lighter = paper - sample.min(axis=(1, 2, 3)), sample.max(axis=(1, 2, 3)) - paper
    return bool(np.mean(is_plain & (darker > lighter)) > 0.5)
