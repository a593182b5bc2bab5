"""Reads .wav and .arff files, with SciPy."""

import io
from pathlib import Path

import numpy as np
from scipy.io import arff, wavfile

from scae_jax._errors import InputError


def is_recording(name: str) -> bool:
    return name.lower().endswith(".wav")


def read_wav(path: Path) -> tuple[int, np.ndarray]:
    """Its samples a second, and [length, channels] in -1..1, whatever their depth."""
    rate, stored = wavfile.read(path)
    if not stored.size:
        raise ValueError("it has no samples")
    samples = stored.astype(np.float32).reshape(len(stored), -1)
    if stored.dtype.kind != "f":
        samples = samples / 2.0 ** (8 * stored.itemsize - 1) - (stored.dtype.kind == "u")
    return rate, samples


def arff_columns(path: Path) -> dict[str, np.ndarray]:
    """As a table's. The rows of a relational attribute are channels, as in the UEA archive."""
    try:
        text = path.read_text("utf-8-sig", "replace")
        rows, about = arff.loadarff(io.StringIO(text))
        columns = {}
        for name, kind in zip(about.names(), about.types(), strict=True):
            if kind == "relational":
                values = np.array([x.tolist() for x in rows[name]], float)
                places = np.ndindex(values.shape[1:])
                columns |= {f"ch{c}_t{t}": values[:, c, t] for c, t in places}
            else:
                columns[name] = rows[name].astype(float if kind == "numeric" else str)
    except Exception as error:  # Its parser fails in many ways.
        cause = str(error) or "it has no header"
        raise InputError(f"Cannot read {path} ({cause}). In Weka, save it as CSV.") from None
    return columns
