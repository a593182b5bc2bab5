"""The pixels of a listing, at one size and in the values that they were stored in."""

import dataclasses
import functools
import itertools
import math
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from scae_jax import InputError
from scae_jax.data import _storage
from scae_jax.data._config import Reading
from scae_jax.data._layouts import Layout, given_layout, layout_for, parse_shape, usual_layout
from scae_jax.data._missing import parse_no_data, with_gaps
from scae_jax.data._own.decoding import LARGEST_PIXELS, decode_for, no_data_of, size_of
from scae_jax.data._own.manifest import Entry, Listing
from scae_jax.data._own.names import some
from scae_jax.data._own.pictures import is_large, read_each
from scae_jax.data._own.recordings import is_recording, rate_of, read_recording, size_of_recording
from scae_jax.data._preparation import EDITION, Preparation
from scae_jax.data._resizing import Pixels, Size, chosen_size
from scae_jax.data._room import check_length


class Spool:
    """Batches of pixels that can be gone through many times, on disk if they are large."""

    def __init__(self, batches: Iterable[Pixels]) -> None:
        self._file = tempfile.SpooledTemporaryFile(_storage.LARGEST_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._starts = []

        def form(pixels: Pixels) -> object:
            return pixels.values.shape[1:], pixels.values.dtype, pixels.opacity is None

        for _, alike in itertools.groupby(batches, form):
            while some := _up_to_a_chunk(alike):
                values, opacity = zip(*some, strict=True)
                joined = None if opacity[0] is None else np.concatenate(opacity)
                self._starts.append(self._file.tell())
                pickle.dump(Pixels(np.concatenate(values), joined), self._file)

    def __iter__(self) -> Iterator[Pixels]:
        for start in self._starts:
            self._file.seek(start)
            yield pickle.load(self._file)


def _up_to_a_chunk(batches: Iterator[Pixels]) -> list[Pixels]:
    some, size = [], 0
    for pixels in batches:
        some.append(pixels)
        if (size := size + pixels.values.size) >= _storage.CHUNK_VALUES:
            break
    return some


def read_images(
    listing: Listing,
    reading: Reading,
    name: str,
    sketch: Callable[[Pixels], Pixels] | None = None,
) -> tuple[list[Entry], Spool, Preparation]:
    """The usable entries, their pixels, and the model's preparation or the start of one.

    Of each file, only any `sketch` is held.
    """
    if reading.config.no_data and reading.example == "image":
        raise InputError(f"{reading.field('no_data')} is for signals, bands and features.")
    if listing.root is None:
        return _of_arrays(listing, reading, name)
    paths = {row: listing.root / entry.name for row, entry in enumerate(listing.entries)}
    are_signals = any(is_recording(entry.name) for entry in listing.entries)
    if reading.example not in (("signal",) if are_signals else ("image", "bands")):
        kind, config = ("recordings", "em_signals") if are_signals else ("pictures", "em_custom")
        raise InputError(
            f"{name} holds {kind}, and {reading.field('example')} is {reading.example}. Give an "
            f"array or a table of numbers, or use configs/{config}.py."
        )
    problems = dict[int, str]()
    sizes = dict(read_each(size_of_recording if are_signals else size_of, paths, problems))
    reading.settle(problems, len(paths), final=False)
    first, found = paths[min(sizes)], [max(sizes.values())] if are_signals else [*sizes.values()]
    start = reading.model or _start(found, reading.config.channels, None, reading)
    if are_signals and not reading.model:
        start = dataclasses.replace(start, rate=rate_of(first))
    check_length(start)
    start = _with_no_data(start, no_data_of(first), reading)
    read = functools.partial(read_recording if are_signals else decode_for, preparation=start)
    large = {row for row, size in sizes.items() if is_large(size)}

    def batches(wanted: int) -> Iterator[Pixels]:
        for row, pixels in read_each(read, {n: paths[n] for n in sizes}, problems, large):
            channels = pixels.values.shape[-1]
            wanted = wanted or channels
            if channels == wanted or ({channels, wanted} == {1, 3} and reading.example == "image"):
                yield sketch(pixels) if sketch else pixels
            else:
                problems[row] = f"{paths[row]}: it has {channels} channels, not {wanted}"

    spool = Spool(batches(start.image_shape[2]))
    reading.settle(problems, len(paths))
    return [x for n, x in enumerate(listing.entries) if n not in problems], spool, start


def sizes_of(listing: Listing, names: list[str], reading: Reading) -> list[Size]:
    """Of the images of these files or rows, as they are stored."""
    if listing.root is not None:
        return [size_of(listing.root / name) for name in names]
    arrays = _arranged(listing, reading, "")[1]
    sizes = [array.shape[1:3] for array in arrays for _ in range(len(array))]
    return [sizes[int(name)] for name in names]


def _with_no_data(start: Preparation, declared: tuple[float, ...], reading: Reading) -> Preparation:
    given = {*start.no_data, *declared, *parse_no_data(reading.config.no_data)}
    no_data = tuple(sorted(filter(math.isfinite, given)))
    return start if start.example == "image" else dataclasses.replace(start, no_data=no_data)


def _start(
    sizes: list[Size], channels: int, layout: Layout | None, reading: Reading
) -> Preparation:
    begun = functools.partial(Preparation, layout=layout, example=reading.example, edition=EDITION)
    if reading.example != "image":
        if len(set(sizes)) > 1:
            found = some(f"{height}x{width}" for height, width in sorted(set(sizes)))
            raise InputError(
                f"The examples differ in size: {found}. Cut them to one, or pad them with NaN."
            )
        return begun((*sizes[0], channels))
    if reading.config.full_size:
        height, width = np.max(sizes, axis=0).tolist()
        return begun((height, width, channels), pads=True)
    side, usual = reading.config.image_size, np.median(sizes, axis=0)
    if reading.config.stream and layout is None:
        return begun((side, side, channels), crops=True)
    size = (side, side) if side else chosen_size(usual[0], usual[1], reading.config.longest_side)
    if set(sizes) != {size}:
        ends = dict.fromkeys(end(sizes, key=math.prod) for end in (min, max))
        before = " to ".join(f"{height}x{width}" for height, width in ends)
        text = f"Images of {before} pixels are scaled to fit {size[0]}x{size[1]}."
        if side:
            reading.say(text)
        else:
            reading.warn(f"{text} {reading.field('image_size')} sets another size.")
    return begun((*size, channels))


def _arranged(
    listing: Listing, reading: Reading, name: str
) -> tuple[list[Layout], list[np.ndarray]]:
    has_labels = any(entry.labels for entry in listing.entries)
    is_counted = len(listing.arrays) > 1 or reading.is_counted or has_labels
    layouts = [_layout(array, reading, name, is_counted) for array in listing.arrays]
    return layouts, [layout.arrange(x) for layout, x in zip(layouts, listing.arrays, strict=True)]


def _of_arrays(
    listing: Listing, reading: Reading, name: str
) -> tuple[list[Entry], Spool, Preparation]:
    layouts, arrays = _arranged(listing, reading, name)
    if len({array.shape[3] for array in arrays}) > 1:
        raise InputError(f"The splits of {name} differ in their number of channels.")
    sizes = [array.shape[1:3] for array in arrays]
    start = reading.model or _start(sizes, _channels(arrays[0], reading, name), layouts[0], reading)
    check_length(start)
    start = _with_no_data(start, listing.no_data, reading)
    own = arrays[0].shape[3]
    if not dataclasses.replace(start, image_shape=(1, 1, start.image_shape[2] or 3)).takes(own):
        raise InputError(f"{name} has {own} channels, and {start.image_shape[2]} are needed.")
    if reading.example != "image" and any(x.shape[1:] != start.image_shape for x in arrays):
        raise InputError(f"The examples of {name} must be {list(start.image_shape)}.")
    firsts = np.cumsum([0, *map(len, arrays)])
    every = (Entry(str(row)) for row in range(firsts[-1]))
    entries = sorted(listing.entries if reading.needs_labels else every, key=lambda x: int(x.name))
    rows, problems = np.array([int(entry.name) for entry in entries]), dict[int, str]()
    if rows[-1] >= firsts[-1]:
        raise InputError(
            f"The manifest lists row {rows[-1]}, but {name} has {firsts[-1]:,}, from 0."
        )

    def batches() -> Iterator[Pixels]:
        for array, first in zip(arrays, firsts, strict=False):
            chosen = rows[(rows >= first) & (rows < first + len(array))]
            for chunk in _storage.chunks(array, len(chosen)):
                values = array[chosen[chunk] - first]
                if reading.example == "image":
                    usable, fault = np.isfinite(values).all(axis=(1, 2, 3)), "NaN or infinity"
                else:
                    values, fault = with_gaps(values, start.no_data), "only NaN or no-data values"
                    usable = ~np.isnan(values).all(axis=(1, 2, 3))
                bad = chosen[chunk][~usable].tolist()
                problems.update({n: f"{name}: image {n} holds {fault}" for n in bad})
                yield from start.batches(values[usable])

    spool = Spool(batches())
    reading.settle(problems, len(entries))
    return [entry for entry in entries if int(entry.name) not in problems], spool, start


def _layout(array: np.ndarray, reading: Reading, name: str, is_counted: bool) -> Layout:
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} holds values of type {array.dtype}, not pixels.")
    if not array.size:
        raise InputError(f"{name} is empty: its shape is {list(array.shape)}.")
    if reading.config.shape:
        layout = given_layout(array.shape, reading.config.shape, name)
    elif reading.model:
        layout = reading.model.layout_of(array.shape, name)
    elif reading.example != "image":
        layout = layout_for(reading.example, array.shape, name, reading.field("shape"))
    else:
        layout = usual_layout(array.shape, name, reading.field("shape"), counted=is_counted)
    is_flat = array.ndim == 2 and layout.axes in ("NHW", "NHWC")
    if is_flat and name.lower().endswith(".mat") and _is_by_columns(reading):
        layout = Layout("N" + layout.axes[:0:-1], layout.sizes[::-1])
        reading.say(
            f"MATLAB flattens an image column by column, so {name} is read in that way. "
            f"{reading.field('shape', 'NHW')} reads squares row by row."
        )
    if reading.example == "signal" and layout.image_shape[0] > 1:
        raise InputError(f"A signal has no height. Set {reading.field('shape', 'NWC')}, or NCW.")
    if math.prod(layout.sizes) > 4 * LARGEST_PIXELS:
        raise InputError(f"{name} has over {LARGEST_PIXELS:,} pixels an image.")
    is_usual = layout.axes in ("NHW", "NHWC") and array.ndim > 2
    if not is_usual and (reading.example == "image" or array.ndim > 2):
        reading.say(f"{name} is read as {layout.axes}, of {'x'.join(map(str, layout.sizes))}.")
    return layout


def _is_by_columns(reading: Reading) -> bool:
    """Unless the axes are named, or a model's own layout is followed."""
    given, model = parse_shape(reading.config.shape), reading.model
    if model and (model.edition == 1 or (model.layout and not given)):
        return False
    return not (given and isinstance(given, str))


def _channels(images: np.ndarray, reading: Reading, name: str) -> int:
    """0 for RGBA whose colours decide."""
    if reading.config.channels or images.shape[3] != 4 or reading.example != "image":
        return reading.config.channels or images.shape[3]
    alpha = images[0, 0, 0, 3]
    if all((images[chunk][..., 3] == alpha).all() for chunk in _storage.chunks(images)):
        return 0 if alpha in (255, 1 if images.dtype.kind == "f" else 255) else 4
    raise reading.ambiguous(
        f"The fourth channel of {name} may be a band or an opacity.",
        [("channels", 4, "keeps all four"), ("channels", 3, "reads RGBA")],
    )
