"""Fits a preparation to the training images, and applies it to all."""

import collections
import dataclasses
from collections.abc import Iterable

import numpy as np

from scae_jax.data import _storage
from scae_jax.data._config import Reading
from scae_jax.data._dataset import sample_rows
from scae_jax.data._ink import border, is_clean, is_dark_on_light
from scae_jax.data._preparation import EDITION, Preparation
from scae_jax.data._ranges import BYTES, Kind, Range, extent_of, kind_of, parse_range, usual_range
from scae_jax.data._resizing import Pixels, among
from scae_jax.data._standardising import standardising

_GREY_TOLERANCE = 3 / 255  # Lossy formats tint grey pixels a little.
_WELL_USED = 0.25  # Of a range, by each channel. With less, the channels are scaled each alone.
_SAMPLE, _ALMOST_BLACK = 500, 64


def fitted_to(
    batches: Iterable[Pixels], rows: np.ndarray, start: Preparation, reading: Reading
) -> Preparation:
    """To the training `rows` of `batches`, which is gone through again and again, and never held.

    In `start`, 0 channels follow the images.
    """
    start = _with_channels(start, among(batches, rows))
    if start.example != "image":
        return standardising(start, batches, rows)
    fitted = _with_ranges(start, among(batches, rows), reading)
    fitted = dataclasses.replace(fitted, backdrop=_backdrop(fitted, among(batches, rows)))
    lights, on_paper = list[float](), list[bool]()
    for levels in map(fitted, among(batches, rows[:: max(1, len(rows) // _SAMPLE)])):
        lights += levels.max(axis=(1, 2, 3)).tolist()
        on_paper += is_dark_on_light(levels).tolist() if reading.config.invert == "auto" else []
    if not fitted.scaling and (lightest := np.median(lights)) < _ALMOST_BLACK:
        reading.warn(
            f"Most images are almost black: they reach {lightest:.0f} of 255. If they should not "
            f"be, say which values are black and white with {reading.field('value_range')}."
        )
    if is_on_paper := 2 * sum(on_paper) > len(on_paper):
        reading.say(
            "The images are dark on light, so they are inverted; data.invert=no stops this."
        )
    if is_on_paper or reading.config.invert == "yes":
        fitted = dataclasses.replace(fitted, polarity="inverted", is_negative=True)
    return _with_paper(fitted, among(batches, rows))


def _with_paper(preparation: Preparation, batches: Iterable[Pixels]) -> Preparation:
    """A model that has seen nothing but clean drawings gets any other input redrawn as one."""
    height, _, channels = preparation.image_shape
    is_ink = channels == 1 and height > 1 and not preparation.scaling
    is_ink = is_ink and all(is_clean(preparation(pixels)).all() for pixels in batches)
    return dataclasses.replace(preparation, polarity="ink") if is_ink else preparation


def preparation_of_levels(images: np.ndarray) -> Preparation:
    """For training images that are in 0..255 as they come."""
    plain = Preparation((images.shape[1], images.shape[2], images.shape[3]), edition=EDITION)
    backdrop = _backdrop(plain, [Pixels(images[sample_rows(len(images), _SAMPLE)])])
    batches = (Pixels(images[chunk]) for chunk in _storage.chunks(images))
    return _with_paper(dataclasses.replace(plain, backdrop=backdrop), batches)


def tint_of(values: np.ndarray) -> float:
    """How far the most colourful pixel is from grey, as a share of white."""
    colours = values.astype(np.float32)
    full = 255 if values.dtype == np.uint8 else np.abs(colours).max() or 1
    return float(np.abs(colours - colours[..., values.shape[-1] // 2, None]).max() / full)


def _with_channels(start: Preparation, batches: Iterable[Pixels]) -> Preparation:
    height, width, channels = start.image_shape
    for values, _ in () if channels else batches:
        if values.shape[-1] != 3 or start.example != "image" or tint_of(values) > _GREY_TOLERANCE:
            channels = max(channels, values.shape[-1])
    return dataclasses.replace(start, image_shape=(height, width, channels or 1))


def _with_ranges(start: Preparation, batches: Iterable[Pixels], reading: Reading) -> Preparation:
    """Bytes beside deeper files are still bytes, so the deeper ones decide."""
    height, _, channels = start.image_shape
    ends = collections.defaultdict[Kind, list[np.ndarray]](list)
    for values, _ in batches:
        rows = values.reshape(len(values), -1, channels if values.shape[-1] == channels else 1)
        if values.dtype == np.uint8:
            own = np.stack([rows.min(axis=1), rows.max(axis=1)]).repeat(2, axis=0)
        else:
            own = np.quantile(rows, [0, 0.01, 0.99, 1], axis=1, method="nearest")
        ends[kind_of(values)].append(np.broadcast_to(own.T, (channels, len(rows), 4)))
    kind = max(ends, key=lambda kind: (kind != "bytes", sum(x.size for x in ends[kind])))
    by_channel = np.concatenate(ends[kind], axis=1).astype(float)
    lows, highs = by_channel[..., 0], by_channel[..., 3]
    stored = f"The values are {kind} from {lows.min():.5g} to {highs.max():.5g}"
    if given := parse_range(reading.config.value_range):
        reading.say(f"{stored}, and {given} is black to white. Any beyond it are clipped.")
        return dataclasses.replace(start, kind=kind, units=given, is_given=True)

    extents = list(map(extent_of, by_channel))
    whole = Range(min(x.black for x in extents), max(x.white for x in extents))
    whole = Range(0, highs.max()) if kind == "bytes" else whole
    faintest = highs.max(axis=0).min(initial=np.inf, where=highs.max(axis=0) > 0)
    is_picture = kind == "bytes" or (channels <= 3 and height > 1)
    units = usual_range(kind, whole, faintest) if is_picture else None
    if len(ends) > 1:  # The other kinds need a range to be brought to.
        units = units or Range(whole.black, max(whole.white, whole.black + 1))
    spans = [white - black for black, white in extents if white > black]
    least = _WELL_USED * (units.white - units.black) if units else np.inf
    is_well_used = min(spans, default=least) >= least
    if units and (kind == "bytes" or len(ends) > 1 or units == BYTES or is_well_used):
        reading.say(f"{stored}, and {units} is black to white.")
        return dataclasses.replace(start, kind=kind, units=units)
    reading.say(f"{stored}. Each channel is scaled by its own range in the training images.")
    scaling = tuple(
        Range(low, high if high > low else low + (abs(low) or 1)) for low, high in extents
    )
    return dataclasses.replace(start, kind=kind, units=units, scaling=scaling)


def _backdrop(preparation: Preparation, batches: Iterable[Pixels]) -> float:
    """One on which every drawing shows. If none is transparent, it is like their own grounds."""
    lights, covers, grounds = [], [], list[float]()
    for values, opacity in batches:
        if opacity is not None and (shows := opacity.min(axis=(1, 2, 3)) < 1).any():
            lights += preparation(Pixels(values[shows])).mean(axis=(1, 2, 3)).tolist()
            covers += opacity[shows].mean(axis=(1, 2, 3)).tolist()
        elif len(grounds) < _SAMPLE:
            grounds += border(preparation(Pixels(values[:_SAMPLE]))).mean(axis=(1, 2)).tolist()
    shades = [light / cover for light, cover in zip(lights, covers, strict=True) if cover]
    if not shades:
        return 255 * bool(grounds and np.median(grounds) > 127)
    has_black, has_white = min(shades) < 25, max(shades) > 230
    if has_black or has_white:
        return 128 if has_black and has_white else 255 * has_black
    return 255 * (sum(lights) < 255 / 3 * sum(covers))


def prepare_all(batches: Iterable[Pixels], count: int, preparation: Preparation) -> np.ndarray:
    """As bytes, if that loses nothing but the fractions of redrawn ink."""
    plain = dataclasses.replace(preparation, polarity="kept")

    def is_whole(levels: np.ndarray) -> bool:
        return levels.dtype == np.uint8 or np.abs(levels - levels.round().clip(0, 255)).max() < 1e-3

    are_bytes = not preparation.scaling and (
        preparation.kind == "bytes" or all(is_whole(plain(x)) for x in batches)
    )
    levels = (x.round() if are_bytes else x for x in map(preparation, batches))
    dtype = np.uint8 if are_bytes else np.float32
    return _storage.collect(levels, (count, *preparation.image_shape), dtype)
