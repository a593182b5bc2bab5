"""The pixels of a listing, at one size and in the values that they were stored in."""

import dataclasses
import itertools
import math
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator

import numpy as np

from scae_jax._errors import InputError
from scae_jax.data import _storage
from scae_jax.data._config import Reading
from scae_jax.data._layouts import Layout, given_layout, layout_for, usual_layout
from scae_jax.data._own.decoding import LARGEST_PIXELS
from scae_jax.data._own.manifest import Entry, Listing
from scae_jax.data._own.names import some
from scae_jax.data._own.pictures import Pictures
from scae_jax.data._own.streaming import THUMBNAIL
from scae_jax.data._preparation import Preparation
from scae_jax.data._resizing import Pixels, Size, chosen_size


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
    listing: Listing, reading: Reading, name: str
) -> tuple[list[Entry], Spool, Preparation]:
    """The usable entries, their pixels, and the model's preparation or the start of one."""
    if listing.root is None:
        return _of_arrays(listing, reading, name)
    if reading.example in ("signal", "features"):
        raise InputError(
            f"{name} holds pictures, and {reading.field('example')} is {reading.example}. Give an "
            "array or a table of numbers, or use configs/em_custom.py."
        )
    pictures = Pictures([listing.root / entry.name for entry in listing.entries], reading)
    start = reading.model or _start(
        list(pictures.sizes.values()), reading.config.channels, None, reading
    )
    first = [start.image_shape[2]]

    def wrong_with(channels: int) -> str:
        first[0] = first[0] or channels
        is_colour = {channels, first[0]} <= {1, 3} and reading.example == "image"
        return (
            ""
            if channels == first[0] or is_colour
            else f"it has {channels} channels, not {first[0]}"
        )

    spool = Spool(pictures.decoded(start.image_shape[:2], start.crops, wrong_with))
    return [x for n, x in enumerate(listing.entries) if n not in pictures.problems], spool, start


def _start(
    sizes: list[Size], channels: int, layout: Layout | None, reading: Reading
) -> Preparation:
    if reading.example != "image":
        if len(set(sizes)) > 1:
            found = some(f"{height}x{width}" for height, width in sorted(set(sizes)))
            raise InputError(f"The examples differ in size: {found}. Cut or pad them to one.")
        return Preparation((*sizes[0], channels), layout, example=reading.example)
    if reading.config.stream and layout is None:
        return Preparation((THUMBNAIL, THUMBNAIL, channels))
    side, usual = reading.config.image_size, np.median(sizes, axis=0)
    size = (side, side) if side else chosen_size(usual[0], usual[1], reading.config.longest_side)
    if set(sizes) != {size}:
        ends = dict.fromkeys(end(sizes, key=math.prod) for end in (min, max))
        before = " to ".join(f"{height}x{width}" for height, width in ends)
        text = f"Images of {before} pixels are scaled to fit {size[0]}x{size[1]}."
        if side:
            reading.say(text)
        else:
            reading.warn(f"{text} {reading.field('image_size')} sets another size.")
    return Preparation((*size, channels), layout)


def _of_arrays(
    listing: Listing, reading: Reading, name: str
) -> tuple[list[Entry], Spool, Preparation]:
    is_counted = (
        len(listing.arrays) > 1 or reading.is_counted or any(x.labels for x in listing.entries)
    )
    layouts = [_layout(array, reading, name, is_counted) for array in listing.arrays]
    arrays = [layout.arrange(x) for layout, x in zip(layouts, listing.arrays, strict=True)]
    if len({array.shape[3] for array in arrays}) > 1:
        raise InputError(f"The splits of {name} differ in their number of channels.")
    start = reading.model or _start(
        [x.shape[1:3] for x in arrays], _channels(arrays[0], reading, name), layouts[0], reading
    )
    own = arrays[0].shape[3]
    if not dataclasses.replace(start, image_shape=(1, 1, start.image_shape[2] or 3)).takes(own):
        raise InputError(f"{name} has {own} channels, and {start.image_shape[2]} are needed.")
    if reading.example != "image" and any(x.shape[1:] != start.image_shape for x in arrays):
        raise InputError(f"The examples of {name} must be {list(start.image_shape)}.")
    firsts = np.cumsum([0, *map(len, arrays)])
    entries = (
        listing.entries if reading.needs_labels else [Entry(str(n)) for n in range(firsts[-1])]
    )
    entries = sorted(entries, key=lambda entry: int(entry.name))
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
                usable = np.isfinite(values).all(axis=(1, 2, 3))
                bad = chosen[chunk][~usable].tolist()
                problems.update({n: f"{name}: image {n} holds NaN or infinity" for n in bad})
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
    if reading.example == "signal" and layout.image_shape[0] > 1:
        raise InputError(f"A signal has no height. Set {reading.field('shape', 'NWC')}, or NCW.")
    if math.prod(layout.sizes) > 4 * LARGEST_PIXELS:
        raise InputError(f"{name} has over {LARGEST_PIXELS:,} pixels an image.")
    is_usual = layout.axes in ("NHW", "NHWC") and array.ndim > 2
    if not is_usual and (reading.example == "image" or array.ndim > 2):
        reading.say(f"{name} is read as {layout.axes}, of {'x'.join(map(str, layout.sizes))}.")
    return layout


def _channels(images: np.ndarray, reading: Reading, name: str) -> int:
    """0 for RGBA whose colours decide."""
    if reading.config.channels or images.shape[3] != 4 or reading.example != "image":
        return reading.config.channels or images.shape[3]
    if all(
        (images[chunk][..., 3] == images[0, 0, 0, 3]).all() for chunk in _storage.chunks(images)
    ):
        return 0 if images[0, 0, 0, 3] in (255, 1 if images.dtype.kind == "f" else 255) else 4
    raise reading.ambiguous(
        f"The fourth channel of {name} may be a band or an opacity.",
        [("channels", 4, "keeps all four"), ("channels", 3, "reads RGBA")],
    )
