"""A trained SCAE with our objects, which have poses and can be drawn."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike
from scipy import ndimage

from scae_jax import InputError
from scae_jax.data._affine import seen_in, upright
from scae_jax.data._levels import stored_values
from scae_jax.data._resizing import Size, resized
from scae_jax.extensions import Cutout, Separator, Wholes
from scae_jax.models import Parts
from scae_jax.runs._detections import Detections, Found
from scae_jax.runs._scae_model import ScaeModel, Segmentation
from scae_jax.training._step import Params

_LARGER = 1.5, 8  # An image whose side is so many times that of training may be a scene.
_OBJECTS_AT_ONCE = 1024


class ObjectModel(ScaeModel):
    """Each cluster is one object, which is found at its place, size and angle."""

    _host_stages, _takes_scenes = ("scenery",), False

    def detect(self, images: ArrayLike, *, several: bool | None = None) -> Detections:
        """An image that no object explains, such as a blank or noise, has no row.

        With `several`, images are scenes at the scale of training. By default, a larger image is
        read in whichever way explains it better. A list may hold images of different sizes.
        """
        groups = self._groups(images)
        sizes = [(x.shape[1], x.shape[2]) for x in groups for _ in x]
        levels = np.concatenate([self._at_size(x, self.image_shape[:2]) for x in groups])
        return self._detected(levels, sizes, lambda: self._scenes(images), several)

    def cut_out(self, images: ArrayLike) -> np.ndarray:
        """[R, h, h, C]: each object of these scenes alone, in the order of `detect`."""
        cutouts = itertools.chain(*self._separator(x / 255 for x in self._scenes(images)))
        return self._preparation.undone(self._separator.pictures(cutouts, self.image_shape[2]))

    def segment(self, images: ArrayLike) -> Segmentation:
        """In scenes, it has the inputs' pixels, and numbers each one's objects as `detect` does."""
        larger = any(self._may_be_scene(x.shape[1:3], False) for x in self._groups(images))
        found = self.detect(images) if self._takes_scenes or larger else None
        if found is None or not (self._takes_scenes or 0 in np.diff(found.image)):
            return super().segment(images)
        parts, objects = np.full((2, sum(map(len, self._groups(images))), *found.size), -1, "i2")
        for row, image in enumerate(found.image):
            places = np.argwhere(found.inside[row]) + found.box[row, 1::-1]
            gaps = places[:, None, ::-1] + 0.5 - found.parts[row, None, :, :, 2]
            parts[image, *places.T] = np.square(gaps).sum(axis=2).argmin(axis=1)
            objects[image, *places.T] = row - np.searchsorted(found.image, image)
        return Segmentation(parts, objects)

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
        presences = self._transform_levels(self._levels(images))
        names, numbers = np.unique(labels, return_inverse=True)
        if np.shape(labels) != (len(presences),) or not len(presences):
            raise InputError(f"Give some images, and one label for each, not {np.shape(labels)}.")
        votes = np.zeros((presences.shape[1], len(names)))
        np.add.at(votes, (presences.argmax(axis=1), numbers), 1)
        votes[np.arange(len(votes)), numbers[presences.argmax(axis=0)]] += 0.5
        named = {"cluster_names": names[votes.argmax(axis=1)].tolist()}
        return self._with(facts=self._stored.facts | named)

    def upright(self, images: ArrayLike) -> np.ndarray:
        """[N, H, W, C] in 0..1: each object centred, at the usual size, and turned as its class."""
        frames = self._run(self._located, self._levels(images))[2][:, 0]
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

    def _groups(self, images: Any) -> list[np.ndarray]:
        """As arrays of [N, H, W, C], in their stored values."""
        is_ragged = isinstance(images, list | tuple) and len(set(map(np.shape, images))) > 1
        groups = [np.asarray(x)[None] for x in images] if is_ragged else [images]
        return [self._arranged(stored_values(x, "images"), self._preparation) for x in groups]

    def _at_size(self, images: np.ndarray, size: Any) -> np.ndarray:
        if not np.isfinite(images).all():
            raise InputError("images must be numbers without NaN or infinity.")
        own = dataclasses.replace(
            self._preparation, image_shape=(size[0], size[1], self.image_shape[2])
        )
        return own.levels_of(own.batches(images), len(images))

    def _scenes(self, images: ArrayLike) -> list[np.ndarray]:
        return [scene for x in self._groups(images) for scene in self._at_size(x, x.shape[1:3])]

    @functools.cached_property
    def _separator(self) -> Separator:
        if "scenery" not in self._stored.params:
            raise InputError(
                "This model has not learned how its objects stand out from a background, so it "
                "cannot search scenes. Train one on them, with multi_object.py."
            )
        return Separator(self._stored.params["scenery"], self._stored.config.model.scenes)

    def _may_be_scene(self, size: Size, has_object: bool) -> bool:
        zoom = max(size) / max(*self.image_shape[:2], self._stored.config.data.canvas)
        is_photograph = has_object and zoom > _LARGER[1]  # Searching it would only take time.
        return "scenery" in self._stored.params and zoom >= _LARGER[0] and not is_photograph

    def _detected(
        self,
        levels: np.ndarray,
        sizes: Sequence[Size],
        scenes: Callable[[], list[np.ndarray]],
        several: bool | None = None,
    ) -> Detections:
        """For inputs that had these sizes. `scenes` gives their levels at those."""
        several = True if self._takes_scenes and several is None else several
        by_image = {} if several else {x.image: [x] for x in self._alone(levels, sizes)}
        apart: Iterable[Found] = ()
        if several:
            apart = self._in_scenes(scenes(), range(len(sizes)))
        elif several is None:
            apart = self._in_likely_scenes(scenes, sizes, by_image)
        for image, group in itertools.groupby(apart, lambda x: x.image):
            own, nothing = list(group), self._stored.params["objects"]["log_nothing"]
            as_one = by_image[image][0].log_prob if image in by_image else nothing
            if several or np.median([x.log_prob for x in own]) > as_one:
                by_image[image] = own
        found = [x for image in sorted(by_image) for x in by_image[image]]
        height, width = map(max, zip((1, 1), *sizes, strict=True))
        parts = self._stored.config.model.parts.count
        return Detections.of(found, self._names, parts, (height, width))

    def _alone(self, levels: np.ndarray, sizes: Sequence[Size]) -> Iterator[Found]:
        presences, log_probs, poses, masks = self._run(self._located, levels)
        least, level = self._stored.config.model.measures.found
        for row in np.flatnonzero(presences.sum(axis=1) > least).tolist():
            to_pixels, (height, width) = self._to_pixels(sizes[row]), sizes[row]
            to_input = to_pixels / [[width / 2], [height / 2]] - [0, 0, 1]
            onto = np.linalg.inv(np.vstack([to_input, [0, 0, 1]]))[None, :2]
            mask = seen_in(masks[row, None, ..., None], onto, sizes[row])[0, ..., 0] > level
            mask = _largest_filled(mask) if self._stored.params["figure"]["solid"] else mask
            if mask.any():
                placed, cutout = (
                    _composed(to_pixels, poses[row]),
                    Cutout(np.zeros(2, int), mask, np.empty(0)),
                )
                yield Found(row, presences[row], log_probs[row], placed, cutout)

    def _in_likely_scenes(
        self, scenes: Callable[[], list[np.ndarray]], sizes: Sequence[Size], single: Container[int]
    ) -> Iterable[Found]:
        """An image that a `single` object explains needs lone ones, or its pieces could pass."""
        if not (rows := [n for n, x in enumerate(sizes) if self._may_be_scene(x, n in single)]):
            return ()
        whole, doubted = scenes(), [n for n in rows if n in single]
        lone = self._separator((whole[n] / 255 for n in doubted), lone=True)
        too_few = {n for n, own in zip(doubted, lone, strict=True) if len(own) < 2}
        return self._in_scenes(whole, [n for n in rows if n not in too_few])

    def _in_scenes(self, scenes: list[np.ndarray], rows: Sequence[int]) -> Iterator[Found]:
        height, width, channels = self.image_shape
        apart = zip(rows, self._separator(scenes[n] / 255 for n in rows), strict=True)
        every = ((image, x) for image, own in apart for x in own)
        while some := list(itertools.islice(every, _OBJECTS_AT_ONCE)):
            pictures = self._separator.pictures((x for _, x in some), channels)
            levels = resized(pictures, (height, width), self._preparation.crops).astype(np.float32)
            seen = zip(some, *self._run(self._located, levels)[:3], strict=True)
            for (image, cutout), presences, log_prob, poses in seen:
                to_pixels = self._to_pixels(cutout.mask.shape)
                to_pixels[:, 2] += cutout.corner[::-1]
                yield Found(image, presences, log_prob, _composed(to_pixels, poses), cutout)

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
        poses = jnp.hstack([output.frame[:, None], output.parts.pose])
        return self._presences(output), output.mixture.log_prob, poses, output.mask

    @property
    def _names(self) -> np.ndarray:
        return np.array(self._stored.facts.get("cluster_names", range(self._objects)))

    def _decide(self, presences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        clusters, confidences = super()._decide(presences)
        return self._names[
            clusters
        ] if "cluster_names" in self._stored.facts else clusters, confidences


def _composed(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """As `geometry.compose`, on the host."""
    return np.asarray(outer[..., :2] @ inner + outer * [0, 0, 1], np.float32)


def _largest_filled(mask: np.ndarray) -> np.ndarray:
    pieces = ndimage.label(mask)[0]
    largest = 1 + np.bincount(pieces.ravel(), minlength=2)[1:].argmax()
    return np.asarray(ndimage.binary_fill_holes(pieces == largest))
