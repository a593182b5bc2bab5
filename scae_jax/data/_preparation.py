"""How a model's inputs are prepared. Each image's result depends on that image alone."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, Self

import numpy as np

from scae_jax import InputError
from scae_jax.data import _storage
from scae_jax.data._ink import white_on_black
from scae_jax.data._layouts import Example, Layout, named
from scae_jax.data._missing import is_missing, with_gaps
from scae_jax.data._ranges import BYTES, FEW_LEVELS, OVERSHOOT, UNIT, WORDS, Kind, Range, kind_of
from scae_jax.data._resizing import Pixels, padded, pixels_of

Polarity = Literal["kept", "inverted", "ink"]
_LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32).reshape(1, 1, 1, 3)
DEVIATIONS = 8  # Between the levels 0 and 255 of an example that is no image.
CLIPPED = 36  # Deviations from its mean. A spike may be all that matters.
MOST_STRAYS = 0.1  # The share of an input's values that may lie far outside the range.
EDITION = 2


@dataclasses.dataclass(frozen=True)
class Preparation:
    """Turns stored values into levels, of which 0 is black and 255 is white."""

    image_shape: tuple[int, int, int]
    layout: Layout | None = None  # Of the array that training read, if it read one.
    crops: bool = False  # Whether another shape loses its ends, or else is padded.
    pads: bool = False  # Whether a smaller image keeps its size instead, at the top left.
    kind: Kind = "bytes"  # Of the training data.
    # Its black and white, if it has a range of pictures. Other kinds of input are brought to that.
    units: Range | None = BYTES
    is_given: bool = False  # Whether the user named that range.
    scaling: tuple[Range, ...] = ()  # Each channel's black and white, if they are not the units.
    backdrop: float = 0  # The level that shows through what is transparent.
    polarity: Polarity = "kept"  # "ink" redraws any ink on any paper as white on black.
    is_negative: bool = False  # Whether training inverted its images, which "ink" does not tell.
    example: Example = "image"
    columns: tuple[str, ...] = ()  # The headings of the values, if training read a table.
    rate: int = 0  # Samples a second, if training read recordings.
    no_data: tuple[float, ...] = ()  # Missing, as NaN is, in examples that are no images.
    farthest: float = CLIPPED  # Deviations beyond which a value of theirs is a stray.
    # Of the readers. A model of the first gets its files as those read them: no-data values as
    # numbers, a fourth band as opacity, MATLAB's rows unturned, and cropped JPEGs without drafts.
    edition: int = 1

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        layout, units = stored["layout"], stored["units"]
        typed = {
            "image_shape": tuple(stored["image_shape"]),
            "layout": layout and Layout(layout[0], tuple(layout[1])),
            "units": units and Range(*units),
            "scaling": tuple(Range(*x) for x in stored["scaling"]),
            "columns": tuple(stored.get("columns", ())),
            "no_data": tuple(stored.get("no_data", ())),
        }
        return cls(**{**stored, **typed})

    def __call__(self, pixels: Pixels, given: Range | None = None, check: bool = False) -> Any:
        """The levels of NumPy or JAX images that have the right size: bytes or float32.

        `given` is their black and white, if the user says so. `check` refuses stray values.
        """
        values, opacity = pixels
        is_bytes = kind_of(values) == "bytes" and not self.scaling
        if not (is_bytes and self.units == BYTES and opacity is None and given in (None, BYTES)):
            values = self._levels(values, opacity, given, check)
        channels = values.shape[-1] if self.polarity == "ink" else self.image_shape[2]
        xp = values.__array_namespace__()
        if values.shape[-1] == 1 != channels:
            values = xp.repeat(values, 3, -1)
        elif values.shape[-1] != channels:
            values = (values * _LUMINANCE).sum(-1)[..., None]
        if is_bytes and values.dtype != np.uint8:
            values = xp.round(values).astype(np.uint8)
        if self.polarity == "ink":
            return white_on_black(values)
        return 255 - values if self.polarity == "inverted" else values

    def layout_of(self, shape: tuple[int, ...], name: str) -> Layout:
        """As in training, else as [N, H, W, C] or one image of those."""
        height, width, channels = self.image_shape
        usual = [Layout("NHWC", self.image_shape), Layout("NHW", (height, width))]
        usual += [Layout("NWC", (width, channels)), Layout("NW", (width,))] * (height == 1)
        usual += [Layout("NC", (channels,))] * (height == width == 1)
        usual += [Layout("NCHW", (channels, height, width))]
        known = [x for x in (self.layout, *usual) if x and x.image_shape[2] == channels]
        is_flat = len(shape) == 2  # Rows of colours have two usual orders.
        for layout in [self.layout] * bool(self.layout) + known * (not is_flat or channels == 1):
            if layout and layout.fits(shape):
                return layout
        ones = [Layout(x.axes.replace("N", ""), x.sizes) for x in known]
        ones += [
            Layout("HWC", (height, width, colours)) for colours in (3, 4) if self.takes(colours)
        ]
        if one := next((x for x in ones if x.sizes == shape), None):
            return one
        axes = self.layout.axes if self.layout and len(self.layout.axes) == len(shape) else "NHWC"
        if self.example == "image" and height > 1 and len(shape) in (3, 4):  # Of another size.
            layout = named(axes[: len(shape)], shape)
            if min(layout.image_shape[:2]) > 4 and self.takes(layout.image_shape[2]):
                return layout
        sides = ", ".join(map(str, self.image_shape))
        raise InputError(f"{name} must have the shape [N, {sides}], not {list(shape)}.")

    def takes(self, channels: int) -> bool:
        """Grey and colour are converted, and a fourth channel is then an opacity."""
        own = self.image_shape[2]
        is_picture = self.example == "image" and own in (1, 3)
        return channels == own or (is_picture and channels in (1, 3, 4))

    def batches(self, images: np.ndarray) -> Iterator[Pixels]:
        """[N, H, W, C] at the right size, a few megabytes at a time."""
        has_opacity = images.shape[-1] == 4 != self.image_shape[2]
        for values in (np.asarray(images[chunk]) for chunk in _storage.chunks(images)):
            size = values.shape[1:3] if self.pads else self.image_shape[:2]
            yield padded(pixels_of(values, size, self.crops, has_opacity), self.image_shape[:2])

    def levels_of(
        self, batches: Iterable[Pixels], count: int, given: Range | None = None
    ) -> np.ndarray:
        """Of a model's inputs. Always float32, so that each of its functions compiles once."""
        levels = (self(pixels, given, check=True) for pixels in batches)
        return _storage.collect(levels, (count, *self.image_shape), np.float32)

    def undone(self, levels: np.ndarray) -> np.ndarray:
        """Stored values that give these levels."""
        levels = 255 - levels if self.polarity == "inverted" else levels
        if self.units == BYTES and not self.scaling:
            return levels
        black, white = self._black_and_white()
        values = black + levels / np.float64(255) * (white - black)
        return values if self.kind == "floats" else np.rint(values).astype(np.int64)

    def distances(self, values: np.ndarray) -> np.ndarray:
        """In deviations from each channel's mean, and NaN for what is missing."""
        black, white = self._black_and_white()
        offsets = with_gaps(values, self.no_data) - (black + white) / 2
        return abs(offsets) * (DEVIATIONS / (white - black))

    def _black_and_white(self) -> np.ndarray:
        return np.transpose(self.scaling or [self.units or BYTES]).reshape(2, 1, 1, 1, -1)

    def _levels(self, values: Any, opacity: Any, given: Range | None, check: bool) -> Any:
        xp, kind = values.__array_namespace__(), kind_of(values)
        values = values.astype(np.float64 if xp is np else np.float32)
        black, white = self._black_and_white()
        if self.units:
            own = given or self._own_range(values, kind)
            scale = (own[1] - own[0]) / (self.units.white - self.units.black)
            black, white = (own[0] + (x - self.units.black) * scale for x in (black, white))
        elif given:
            black, white = np.reshape(given, (2, 1, 1, 1, 1))
        if self.example != "image":
            if check:
                self._check_measurements(values, given)
            values = xp.where(is_missing(values, self.no_data), (black + white) / 2, values)
        if opacity is not None:
            values = values + (1 - opacity) * (black + self._behind(values, opacity, white - black))
        levels = (values - black) * (255 / (white - black))
        if self.polarity == "ink":  # Its paper may have any level.
            return levels.clip(0, 255) if kind == "bytes" or given else levels.astype(np.float32)
        is_window = self.is_given or given is not None
        margin = 255 if self.scaling else OVERSHOOT * 255
        if self.example != "image":
            margin = 255 * (CLIPPED / DEVIATIONS - 0.5)
        elif check and not is_window:
            self._check(np.abs(levels - 127.5) > 127.5 + margin, values)
        margin *= bool(self.scaling) or (self.kind == kind == "floats" and not is_window)
        return xp.clip(levels, -margin, 255 + margin).astype(np.float32)

    def _own_range(self, values: Any, kind: Kind) -> tuple[Any, Any]:
        """Training's. Only an image that is plainly stored in another way gets another."""
        xp, units, each = values.__array_namespace__(), self.units or BYTES, (1, 2, 3)
        low, high = values.min(each, keepdims=True), values.max(each, keepdims=True)
        is_small = units.white <= FEW_LEVELS and not self.is_given
        if kind == self.kind and (self.is_given or kind == "bytes") and not is_small:
            return units
        if kind == "bytes":
            may_fit = is_small and (self.kind == "bytes" or units.white > 1)
            return 0, xp.where(may_fit & (high <= units.white), units.white, 255)
        own: tuple[Any, Any] = units
        if is_small:
            is_bytes = (values > 2 * FEW_LEVELS).mean(each, keepdims=True) > 0.02
            is_bytes |= kind == "integers" and self.kind == "floats"
            own = _where(is_bytes & (low >= 0), BYTES, own)
        if kind == "floats" and units.white > 1 + OVERSHOOT:
            own = _where(high <= 1 + OVERSHOOT, UNIT, own)
        if kind == "integers" and units.white <= 255:  # With fewer bits, the depth is unknown.
            own = _where(high >= 2**14, WORDS, own)
        return own

    def _behind(self, values: Any, opacity: Any, span: Any) -> Any:
        """Ink gets the paper on which it shows best."""
        if self.polarity != "ink":
            return span * self.backdrop / 255
        light, cover = (x.mean(axis=(1, 2, 3), keepdims=True) for x in (values / span, opacity))
        return span * (light < cover / 2)

    def _check_measurements(self, values: np.ndarray, given: Range | None) -> None:
        distances = self.distances(values)
        if np.isnan(distances).all(axis=(1, 2, 3)).any():
            raise InputError("An example holds only NaN or no-data values. Leave it out.")
        if not given:
            self._check(distances > self.farthest, with_gaps(values, self.no_data))

    def _check(self, is_stray: np.ndarray, values: np.ndarray) -> None:
        if (shares := is_stray.mean(axis=(1, 2, 3))).max(initial=0) > MOST_STRAYS:
            worst, (black, white) = values[shares.argmax()], self._black_and_white()
            advice = "; or with predict, say which are black and white, as in --value_range=0..4095"
            is_image = self.example == "image"
            advice = advice if is_image else ", and put NaN where nothing was measured"
            raise InputError(
                f"An {'image' if is_image else 'example'} has values from {np.nanmin(worst):.5g} "
                f"to {np.nanmax(worst):.5g}, but the model learned from "
                f"{Range(black.min(), white.max())}. Scale them to that{advice}."
            )


def _where(condition: Any, first: tuple[Any, Any], second: tuple[Any, Any]) -> tuple[Any, Any]:
    xp = condition.__array_namespace__()
    return xp.where(condition, first[0], second[0]), xp.where(condition, first[1], second[1])
