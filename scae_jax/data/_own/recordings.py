"""Reads .wav and .arff files, with SciPy."""

import html
import io
from pathlib import Path

import numpy as np
import scipy

from scae_jax import InputError
from scae_jax.data._missing import with_gaps
from scae_jax.data._preparation import DEVIATIONS, Preparation
from scae_jax.data._resizing import Pixels, Size


def is_recording(name: str) -> bool:
    return name.lower().endswith(".wav")


def rate_of(path: Path) -> int:
    return int(scipy.io.wavfile.read(path)[0])


def size_of_recording(path: Path) -> Size:
    return 1, len(scipy.io.wavfile.read(path)[1])


def read_recording(path: Path, preparation: Preparation) -> Pixels:
    """In -1..1, whatever the depth of its samples. After its end they are missing."""
    (rate, stored), length = scipy.io.wavfile.read(path), preparation.image_shape[1]
    if rate != (wanted := preparation.rate or rate):
        raise ValueError(f"it has {rate:,} samples a second, not {wanted:,}; resample it")
    if len(stored) > length:
        raise ValueError(f"it has {len(stored):,} samples; cut it to the model's {length:,}")
    is_large = any(x.white - x.black > 2 * DEVIATIONS for x in preparation.scaling)
    if is_large and not preparation.rate:
        raise ValueError("it is read in -1..1, and the model learned from larger values")
    if not stored.size:
        raise ValueError("it has no samples")
    samples = stored.astype(np.float32).reshape(len(stored), -1)
    if stored.dtype.kind != "f":
        samples = samples / 2.0 ** (8 * stored.itemsize - 1) - (stored.dtype.kind == "u")
    padded = np.pad(samples, [(0, length - len(samples)), (0, 0)], constant_values=np.nan)
    return Pixels(with_gaps(padded, preparation.no_data)[None, None])


def arff_columns(path: Path) -> dict[str, np.ndarray]:
    """As a table's. The rows of a relational attribute are channels, as in the UEA archive."""
    try:
        # SciPy takes only ASCII.
        text = path.read_text("utf-8-sig").encode("ascii", "xmlcharrefreplace").decode()
        rows, about = scipy.io.arff.loadarff(io.StringIO(text))
        columns = dict[str, np.ndarray]()
        for name, kind in zip(about.names(), about.types(), strict=True):
            if kind == "relational":
                values = np.array([x.tolist() for x in rows[name]], float)
                places = np.ndindex(values.shape[1:])
                columns |= {f"ch{c}_t{t}": values[:, c, t] for c, t in places}
            elif kind == "numeric":
                columns[html.unescape(name)] = rows[name]
            else:
                columns[html.unescape(name)] = np.vectorize(html.unescape)(rows[name].astype(str))
    except Exception as error:  # Its parser fails in many ways.
        cause = str(error) or "it has no header"
        raise InputError(f"Cannot read {path} ({cause}). In Weka, save it as CSV.") from None
    return columns
