"""Which axes of an array are examples, rows, columns and channels."""

import math
import re
from typing import Literal, NamedTuple

import numpy as np

from scae_jax import InputError

Example = Literal["image", "signal", "bands", "features"]
_MOST_COLOURS = 4
_MNIST_PIXELS = 784
_SHAPES = {
    "signal": "signals are [N, length] or [N, length, channels]",
    "bands": "patches are [N, H, W, bands], and a scene is [H, W, bands] with a map of labels",
    "features": "features are [N, H, W, C], [N, positions, C] or [N, C]",
}


class Layout(NamedTuple):
    axes: str  # Such as "NCHW". Those that it lacks have the size 1.
    sizes: tuple[int, ...]  # Of the axes but N. A flat row is folded to these.

    @property
    def image_shape(self) -> tuple[int, int, int]:
        sizes = dict(zip(self.axes.replace("N", ""), self.sizes, strict=True))
        return sizes.get("H", 1), sizes.get("W", 1), sizes.get("C", 1)

    def fits(self, shape: tuple[int, ...]) -> bool:
        is_flat = self.axes[0] == "N" and shape[1:] == (math.prod(self.sizes),)
        return is_flat or (len(shape) == len(self.axes) and named(self.axes, shape) == self)

    def arrange(self, array: np.ndarray) -> np.ndarray:
        """A view as [N, H, W, C]."""
        array = array.reshape(len(array), *self.sizes) if array.ndim < len(self.axes) else array
        every = self.axes + "".join(axis for axis in "NHWC" if axis not in self.axes)
        return array[(..., *[None] * (4 - array.ndim))].transpose([every.index(x) for x in "NHWC"])


def named(axes: str, shape: tuple[int, ...]) -> Layout:
    return Layout(axes, tuple(size for axis, size in zip(axes, shape, strict=True) if axis != "N"))


def parse_shape(text: str) -> str | Layout:
    """The letters of the axes, or the layout of an image of given sizes. Empty if neither."""
    letters = re.sub(r"[\s,()\[\]]", "", text.upper())
    if not text or ("W" in letters and sorted(letters) == sorted(set(letters) & set("NHWC"))):
        return letters
    texts = re.split(r"\s*[xX*,\s]\s*", text.strip("()[] "))
    if len(texts) in (2, 3) and all(re.fullmatch("[1-9][0-9]{0,8}", size) for size in texts):
        sizes = tuple(map(int, texts))
        is_planar = len(sizes) == 3 and sizes[0] <= _MOST_COLOURS < sizes[2]
        return Layout("NCHW" if is_planar else "NHWC"[: len(sizes) + 1], sizes)
    raise InputError(
        "shape must name an array's axes, as in NHWC or HW, or the size of one image, as in 20x30 "
        f"or 20x30x3, not {text!r}."
    )


def given_layout(shape: tuple[int, ...], text: str, name: str) -> Layout:
    given = parse_shape(text)
    if isinstance(given, str):
        if len(given) == len(shape):
            return named(given, shape)
        if sorted(given) == sorted("NHW") and len(shape) == 2 and given[0] == "N":
            square = Layout(given, (math.isqrt(shape[1]),) * 2)
            if square.fits(shape):
                return square
    elif shape == given.sizes:
        return Layout(given.axes[1:], shape)
    elif given.fits(shape):
        return given
    elif shape[1:] == (*given.sizes, 1):
        return named("NHWC", shape)
    raise InputError(f"{name} has the shape {list(shape)}, which cannot be {text}.")


def usual_layout(shape: tuple[int, ...], name: str, field: str, *, counted: bool) -> Layout:
    """The one convention that fits. `counted` says that the first axis is known to be N."""
    match shape:
        case (_, a, b, c):
            is_last = c == 1 or (a == b > 1) or (c <= _MOST_COLOURS < min(b, b if a == 1 else a))
            is_first = c > 1 and (b == c or a <= _MOST_COLOURS < min(b, c))
            if is_last != is_first and (counted or not shape[0] == a > _MOST_COLOURS >= b):
                return named("NHWC" if is_last else "NCHW", shape)
            readings = ["NHWC", "NCHW", *["HWCN"] * (not counted)]
        case (count, a, b):
            is_plain = b > _MOST_COLOURS and (a == 1 or a > _MOST_COLOURS)
            if is_plain and (counted or not (count == a != b or count == 3)):
                return named("NHW", shape)
            readings = ["NHW", "NWC", "NCW", *["HWN", "HWC", "CHW"] * (not counted)]
        case (count, values):
            side, third = math.isqrt(values), math.isqrt(values // 3)
            square = [f"{side}x{side}"] * (side**2 == values > 1)
            may_be_one = not counted and values != _MNIST_PIXELS and 0.5 <= count / values <= 2
            if square and not may_be_one:
                return given_layout(shape, square[0], name)
            coloured = [f"{third}x{third}x3", f"3x{third}x{third}"] * (3 * third**2 == values)
            readings = [*square, *coloured, "NW", *["HW"] * (not counted)]
        case (_,):
            readings = ["W"]
        case _:
            raise InputError(f"{name} has the shape {list(shape)}, but needs 1 to 4 axes.")
    lines = [f"{name} has the shape {list(shape)}, which can be read in several ways. Say which:"]
    for text in readings:
        size = given_layout(shape, text, name).image_shape
        count, sides = math.prod(shape) // math.prod(size), "x".join(map(str, size))
        lines.append(f"{field}={text} for {count:,} of {sides} (height, width, channels)")
    if len(shape) == 2:
        lines.append(f"{field}=HEIGHTxWIDTH for rows that are flattened images of that size")
    raise InputError("\n  ".join(lines))


def layout_for(example: Example, shape: tuple[int, ...], name: str, field: str) -> Layout:
    """Of examples that are no images. The first axis counts them."""
    match example, shape:
        case "signal", (_, _):
            found = ["NW"]
        case "signal", (_, a, b):
            found = ["NCW"] if a == 1 else ["NWC"] if b <= a else ["NWC", "NCW"]
        case "signal", (_, 1, _, _):
            found = ["NHWC"]
        case "features", (_, a, b):
            found = ["NWC"] if b >= a else ["NWC", "NCW"]
        case "bands" | "features", (_, _):
            found = ["NC"]
        case "bands" | "features", (_, a, b, c):
            found = ["NHWC"] if a == b else ["NCHW"] if b == c else ["NHWC", "NCHW"]
        case _:
            raise InputError(f"{name} has the shape {list(shape)}, but {_SHAPES[example]}.")
    if len(found) > 1:
        raise InputError(
            f"{name} has the shape {list(shape)}, so its channels may be last or first. Say which: "
            + " or ".join(f"{field}={axes}" for axes in found)
        )
    return named(found[0], shape)
