"""Decodes many files, and names those that cannot be used."""

import concurrent.futures
import logging
import math
import warnings
from collections.abc import Callable, Container, Iterator, Mapping
from pathlib import Path
from typing import Any

import joblib
from PIL import Image, UnidentifiedImageError
from tqdm.auto import tqdm

from scae_jax.data._own.decoding import TOO_LARGE
from scae_jax.data._resizing import Size

_AT_ONCE = 256
_SHARED_PIXELS = 2**24  # Larger files are decoded one at a time.

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # What it cannot read is reported here.


def read_each(
    read: Callable[[Path], Any],
    paths: Mapping[int, Path],
    problems: dict[int, str],
    large: Container[int] = (),
) -> Iterator[tuple[int, Any]]:
    """Each row with what its file gives. Those that cannot be read join `problems` instead."""
    rows, threads = list(paths), concurrent.futures.ThreadPoolExecutor(joblib.cpu_count())
    try:
        with warnings.catch_warnings(action="ignore"):
            for n, row in enumerate(tqdm(rows, "Reading", delay=1, leave=False, disable=None)):
                if n % _AT_ONCE == 0:
                    small = (x for x in rows[n : n + _AT_ONCE] if x not in large)
                    tasks = {x: threads.submit(attempt, read, paths[x]) for x in small}
                result = attempt(read, paths[row]) if row in large else tasks[row].result()
                if isinstance(result, str):
                    problems[row] = f"{paths[row]}: {result}"
                else:
                    yield row, result
    finally:  # Ctrl-C need not wait for the rest.
        threads.shutdown(cancel_futures=True)


def is_large(size: Size) -> bool:
    return math.prod(size) > _SHARED_PIXELS


def attempt(read: Callable[[Path], Any], path: Path) -> Any:
    """The result or, as text, what is wrong with the file."""
    try:
        return read(path) if path.is_file() else "there is no such file"
    except UnidentifiedImageError:
        return "it is not an image, or its header is damaged"
    except Image.DecompressionBombError:
        return TOO_LARGE
    except Exception as error:  # Each decoder fails in its own way.
        cause = str(getattr(error, "strerror", None) or error) or "it is damaged"
        lacks_codec = isinstance(error, ImportError) or "'imagecodecs' package" in cause
        return cause + '. In a checkout, pip install ".[rasters]"' * lacks_codec
