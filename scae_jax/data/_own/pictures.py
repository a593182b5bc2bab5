"""Decodes many files, and names those that cannot be used."""

import concurrent.futures
import logging
import math
import warnings
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path
from typing import Any

import joblib
from PIL import Image, UnidentifiedImageError
from tqdm.auto import tqdm

from scae_jax.data._config import Reading
from scae_jax.data._own.decoding import TOO_LARGE
from scae_jax.data._resizing import Pixels, Size

_AT_ONCE = 256
_SHARED_PIXELS = 2**24  # Larger files are decoded one at a time.

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # What it cannot read is reported here.


class Pictures:
    def __init__(
        self, paths: Sequence[Path], size_of: Callable[[Path], Size], reading: Reading
    ) -> None:
        self._paths, self._reading, self.problems = paths, reading, dict[int, str]()
        self.sizes: dict[int, Size] = dict(self._each(size_of, range(len(paths))))
        reading.settle(self.problems, len(paths), final=False)

    def decoded(
        self, read: Callable[[Path], Pixels], takes: Callable[[int], str]
    ) -> Iterator[Pixels]:
        """`takes` says what is wrong with a number of channels. Such files join `problems`."""
        large = {row for row, own in self.sizes.items() if is_large(own)}
        for row, pixels in self._each(read, list(self.sizes), large):
            if problem := takes(pixels.values.shape[-1]):
                self.problems[row] = f"{self._paths[row]}: {problem}"
            else:
                yield pixels
        self._reading.settle(self.problems, len(self._paths))

    def _each(
        self, read: Callable[[Path], Any], rows: Sequence[int], alone: Container[int] = ()
    ) -> Iterator[tuple[int, Any]]:
        with (
            warnings.catch_warnings(action="ignore"),
            concurrent.futures.ThreadPoolExecutor(joblib.cpu_count()) as threads,
            concurrent.futures.ThreadPoolExecutor(1) as single,
            tqdm(total=len(rows), desc="Reading", delay=1, leave=False, disable=None) as bar,
        ):
            for start in range(0, len(rows), _AT_ONCE):
                tasks = {}
                for row in rows[start : start + _AT_ONCE]:
                    pool = single if row in alone else threads
                    tasks[row] = pool.submit(attempt, read, self._paths[row])
                try:
                    for row, task in tasks.items():
                        if isinstance(result := task.result(), str):
                            self.problems[row] = f"{self._paths[row]}: {result}"
                        else:
                            yield row, result
                finally:  # Ctrl-C need not wait for the rest.
                    for task in tasks.values():
                        task.cancel()
                bar.update(len(tasks))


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
