"""The objects that a model finds, in its inputs' own pixels."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from scae_jax.data._resizing import Size
from scae_jax.extensions import Cutout


class Found(NamedTuple):
    image: int
    presences: np.ndarray
    log_prob: float
    poses: np.ndarray  # Its own and then its parts', to the input's pixels.
    cutout: Cutout


@dataclasses.dataclass(frozen=True)
class Detections:
    """A row for each object. Places are (x, y) in the input's pixels, from its top left corner."""

    image: np.ndarray  # [R]: the index of its image.
    cluster: np.ndarray  # [R]: its number, or its name if clusters are named.
    score: np.ndarray  # [R]: its presence.
    pose: np.ndarray  # [R, 2, 3]: from the object's own canvas, which spans -1..1, to pixels.
    angle: np.ndarray  # [R]: degrees anticlockwise from its upright form, in -180..180.
    mirrored: np.ndarray  # [R]: whether that form is mirrored, left to right, before it is turned.
    box: np.ndarray  # [R, 4]: xmin, ymin, xmax, ymax. The last two lie just beyond the mask.
    parts: np.ndarray  # [R, M, 2, 3]: from each part's template, which spans -1..1, to pixels.
    inside: tuple[np.ndarray, ...]  # Each one's mask within its box.
    size: Size  # The height and width of the largest input.

    @classmethod
    def of(cls, found: Sequence[Found], names: np.ndarray, parts: int, size: Size) -> Self:
        presences = np.reshape([x.presences for x in found], (-1, len(names)))
        poses = np.reshape([x.poses for x in found], (-1, 1 + parts, 2, 3))
        (a, b), (c, d) = poses[:, 0, :, :2].transpose(1, 2, 0)
        sign = np.sign(a * d - b * c)
        return cls(
            image=np.array([x.image for x in found], int),
            cluster=names[presences.argmax(axis=1)],
            score=presences.max(axis=1),
            pose=poses[:, 0],
            angle=np.degrees(np.arctan2(b - sign * c, sign * a + d)),
            mirrored=sign < 0,
            box=np.array([x.cutout.box for x in found], int).reshape(-1, 4),
            parts=poses[:, 1:],
            inside=tuple(x.cutout.inside for x in found),
            size=size,
        )

    def __len__(self) -> int:
        return len(self.image)

    @functools.cached_property
    def mask(self) -> np.ndarray:
        """[R, H, W]. For many objects in large images, `inside` takes far less memory."""
        masks = np.zeros((len(self), *self.size), bool)
        for mask, (left, top, right, bottom), own in zip(masks, self.box, self.inside, strict=True):
            mask[top:bottom, left:right] = own
        return masks
