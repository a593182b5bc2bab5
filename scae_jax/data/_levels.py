"""Prepared images that remember the values which they came from."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scae_jax import InputError
from scae_jax.data._preparation import Preparation


class Levels(np.ndarray):
    """What `data.load` gives for data that is not bytes.

    A model takes values as its training data stored them. It would take these, which are in 0..255
    already, for such values; so it turns them back first. What is computed from them is plain.
    """

    preparation: Preparation | None

    def __array_finalize__(self, source: Any) -> None:
        self.preparation = getattr(source, "preparation", None)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(function, types, args, kwargs)
        is_joined = function in (np.concatenate, np.stack)
        return marked(result, self.preparation) if is_joined else result


def marked(images: np.ndarray, preparation: Preparation | None) -> np.ndarray:
    if preparation is None:
        return images
    levels = np.asarray(images).view(Levels)
    levels.preparation = preparation
    return levels


def stored_values(images: ArrayLike, name: str) -> np.ndarray:
    """A plain array of numbers."""
    try:
        array = np.asarray(images)
    except ValueError:
        raise InputError(f"{name} must be one array, so its images need one shape.") from None
    if array.dtype.kind not in "buif" and array.dtype.name != "bfloat16":
        raise InputError(f"{name} holds values of type {array.dtype}, not pixels.")
    # As rasterio and netCDF4 give no-data.
    if isinstance(images, np.ma.MaskedArray) and images.mask.any():
        return np.where(images.mask, np.float32(np.nan), array)
    if not (isinstance(images, Levels) and (preparation := images.preparation)):
        return array
    is_shared = len(preparation.scaling) < 2
    if not is_shared and array.shape[-1] != preparation.image_shape[2]:
        return array
    return preparation.undone(array).reshape(array.shape)
