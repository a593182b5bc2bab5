"""A trained SCAE with our objects, which have poses and can be drawn."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike
from scipy import ndimage

from scae_jax import InputError
from scae_jax.data._affine import seen_in, upright
from scae_jax.data._levels import stored_values
from scae_jax.data._resizing import Size
from scae_jax.extensions import Wholes
from scae_jax.models import Parts
from scae_jax.runs._scae_model import ScaeModel
from scae_jax.training._step import Params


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
    mask: np.ndarray  # [R, H, W]
    parts: np.ndarray  # [R, M, 2, 3]: from each part's template, which spans -1..1, to pixels.

    def __len__(self) -> int:
        return len(self.image)


class ObjectModel(ScaeModel):
    """Each cluster is one object, which is found at its place, size and angle."""

    def detect(self, images: ArrayLike) -> Detections:
        """An image that no object explains, such as a blank or noise, has no row."""
        size = self._arranged(stored_values(images, "images"), self._preparation).shape[1:3]
        levels, parts = self._levels(images), self._stored.config.model.parts.count
        rows = list(self._detected(levels, [size] * len(levels)))
        shapes = (), (), (), (2, 3), (), (), (4,), size, (parts, 2, 3)
        empty = [np.zeros((0, *shape), int) for shape in shapes]
        return Detections(*(map(np.array, zip(*rows, strict=True)) if rows else empty))

    def score_samples(self, images: ArrayLike) -> np.ndarray:
        """[N]: the log-likelihood of each image's description, up to a constant. Low is strange."""
        return np.asarray(self._run(self._located, self._levels(images))[1])

    def typical(self, images: ArrayLike) -> np.ndarray:
        """The index of each cluster's best explained member, for the clusters that have one."""
        presences, scores, *_ = self._run(self._located, self._levels(images))
        order = np.argsort(-scores, kind="stable")
        return np.asarray(order[np.unique(presences.argmax(axis=1)[order], return_index=True)[1]])

    def name_clusters(self, images: ArrayLike, labels: ArrayLike) -> Self:
        """A model that predicts labels. Each cluster takes the commonest of those in it.

        One with none of these images takes the label of the image in which it is most present.
        """
        presences, (names, numbers) = self.transform(images), np.unique(labels, return_inverse=True)
        if np.shape(labels) != (len(presences),) or not len(presences):
            raise InputError(f"Give some images, and one label for each, not {np.shape(labels)}.")
        votes = np.zeros((presences.shape[1], len(names)))
        np.add.at(votes, (presences.argmax(axis=1), numbers), 1)
        votes[np.arange(len(votes)), numbers[presences.argmax(axis=0)]] += 0.5
        named = {"cluster_names": names[votes.argmax(axis=1)].tolist()}
        return self._with(facts=self._stored.facts | named)

    def upright(self, images: ArrayLike) -> np.ndarray:
        """[N, H, W, C] in 0..1: each object centred, at the usual size, and turned as its class."""
        frames = self._run(self._located, self._levels(images))[2]
        given = np.asarray(self._inputs(self._preparing(polarity="kept")._levels(images)))
        return upright(given, frames)

    def draw(
        self,
        clusters: ArrayLike,
        *,
        angle: ArrayLike = 0.0,
        pose: ArrayLike = ((1, 0, 0), (0, 1, 0)),
        deformation: ArrayLike = (),
    ) -> np.ndarray:
        """[..., h, w, 1]: the ink of these numbered objects. The arguments broadcast together.

        `deformation` is [..., R] standard deviations along an object's first ways to bend, widest
        first. It is then turned anticlockwise by `angle` degrees, and put in the [..., 2, 3] `pose`
        on a canvas that spans -1..1.
        """
        wholes, amounts = self._wholes(clusters), np.array(deformation, float, ndmin=1)
        if amounts.shape[-1] > (most := wholes.variances.shape[-1]):
            raise InputError(f"These objects have {most} deformations, not {amounts.shape[-1]}.")
        bends = wholes.bends * np.sqrt(wholes.variances)[..., None, None, None]
        bends = np.flip(bends, -4)[..., : amounts.shape[-1], :, :, :]
        layout = wholes.layout + np.einsum("...r,...rmij->...mij", amounts, bends)
        cosine, sine = np.cos(np.radians(angle)), np.sin(np.radians(angle))
        turn = np.stack([cosine, sine, 0 * sine, -sine, cosine, 0 * sine], -1)
        placed = _composed(np.asarray(pose), turn.reshape(*sine.shape, 2, 3))
        whole = _composed(placed, layout[..., -1, :, :])
        poses = _composed(whole[..., None, :, :], layout[..., :-1, :, :])
        looks = np.broadcast_to(wholes.looks, (*poses.shape[:-2], wholes.looks.shape[-1]))
        rows = np.concatenate([poses.reshape(*poses.shape[:-2], 6), looks], axis=-1)
        drawn = self._map(self._drawn, rows.reshape(-1, *rows.shape[-2:]))
        return np.asarray(drawn.reshape(*rows.shape[:-2], *drawn.shape[1:]))

    def sample(self, clusters: ArrayLike, seed: int = 0) -> np.ndarray:
        """As `draw`, each with a deformation and a view that are drawn as its object has them."""
        wholes, random = self._wholes(clusters), np.random.default_rng(seed)
        views = (wholes.log_views + random.gumbel(size=wholes.log_views.shape)).argmax(axis=-1)
        amounts = random.normal(size=wholes.variances.shape)
        return self.draw(clusters, pose=wholes.views[views], deformation=amounts)

    def _wholes(self, clusters: ArrayLike) -> Any:
        numbers, own = np.asarray(clusters), self._stored.params["objects"]
        if numbers.dtype.kind not in "iu" or not np.isin(numbers, range(self._objects)).all():
            raise InputError(f"clusters must be whole numbers from 0 to {self._objects - 1}.")
        shared = "views", "log_nothing"
        return Wholes(**{name: x if name in shared else x[numbers] for name, x in own.items()})

    def _drawn(self, params: Params, rows: Array) -> Array:
        """Each part's row holds its pose, its presence and its special features."""
        size = self._inputs(jnp.zeros((1, *self.image_shape))).shape[1:3]
        parts = Parts(rows[..., :6].reshape(*rows.shape[:2], 2, 3), rows[..., 6], rows[..., 7:])
        return jnp.asarray(self._module.apply({"params": params}, parts, size, method="draw"))

    def _detected(self, levels: np.ndarray, sizes: Sequence[Size]) -> Iterator[tuple[Any, ...]]:
        """The rows of `Detections`, for inputs that had these sizes."""
        presences, _, frames, parts, masks = self._run(self._located, levels)
        clusters, is_solid = self._decide(presences)[0], self._stored.params["figure"]["solid"]
        for row in np.flatnonzero(presences.sum(axis=1) > 0.5).tolist():
            to_pixels, (height, width) = self._to_pixels(sizes[row]), sizes[row]
            to_input = to_pixels / [[width / 2], [height / 2]] - [0, 0, 1]
            onto = np.linalg.inv(np.vstack([to_input, [0, 0, 1]]))[None, :2]
            mask = seen_in(masks[row, None, ..., None], onto, sizes[row])[0, ..., 0] > 0.4
            mask = _largest_filled(mask) if is_solid else mask
            for down, across in ndimage.find_objects(mask.astype(np.uint8)):
                pose, own = (_composed(to_pixels, x[row]) for x in (frames, parts))
                mirrored = np.linalg.det(pose[:, :2]) < 0
                (a, b), (c, d) = pose[:, :2] * [-1 if mirrored else 1, 1]
                angle, score = np.degrees(np.arctan2(b - c, a + d)), presences[row].max()
                box = across.start, down.start, across.stop, down.stop
                yield row, clusters[row], score, pose, angle, mirrored, box, mask, own

    def _to_pixels(self, size: Size) -> np.ndarray:
        """[2, 3]: from the model's canvas, in -1..1, to the pixels of an input of this size."""
        given, prepared = np.array(size[::-1]), np.array(self.image_shape[1::-1])
        canvas, crops = self._stored.config.data.canvas or prepared, self._preparation.crops
        scaled = given * (max if crops else min)(prepared / given)
        scaled = scaled if crops else scaled.round().clip(1)
        start = (prepared - canvas) // 2 - (prepared - scaled) // 2
        zoom = given / scaled
        return np.column_stack([np.diag(zoom * canvas / 2), zoom * (start + canvas / 2)])

    def _located(self, output: Any) -> tuple[Array, ...]:
        places = output.frame, output.parts.pose, output.mask
        return self._presences(output), output.mixture.log_prob, *places

    def _decide(self, presences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        clusters, confidences = super()._decide(presences)
        names = self._stored.facts.get("cluster_names")
        return np.array(names)[clusters] if names else clusters, confidences


def _composed(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """As `geometry.compose`, on the host."""
    return np.asarray(outer[..., :2] @ inner + outer * [0, 0, 1], np.float32)


def _largest_filled(mask: np.ndarray) -> np.ndarray:
    pieces = ndimage.label(mask)[0]
    largest = 1 + np.bincount(pieces.ravel(), minlength=2)[1:].argmax()
    return np.asarray(ndimage.binary_fill_holes(pieces == largest))
