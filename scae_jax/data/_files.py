"""Finds a data set's files on disk, fetches the missing ones, and reads them."""

import csv
import dataclasses
import gzip
import hashlib
import logging
import math
import os
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import platformdirs

from scae_jax import InputError
from scae_jax.data._dataset import Source, Split

_log = logging.getLogger(__name__)

_MIRRORS = {
    "mnist": ["https://storage.googleapis.com/cvdf-datasets/mnist/"],
    "fashion_mnist": ["http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"],
    "svhn": ["http://ufldl.stanford.edu/housenumbers/"],
    "cifar10": ["https://www.cs.toronto.edu/~kriz/"],
    "smallnorb": [f"https://cs.nyu.edu/~{x}/data/norb-v1.0-small/" for x in ("ylclab", "yann")],
}


@dataclasses.dataclass(frozen=True)
class OfficialFile:
    data_set: str
    name: str
    sha256: str
    gunzipped_sha256: str  # Empty if it is not known.
    gunzipped_bytes: str  # Without that, another size still shows that a file is not official.

    @property
    def urls(self) -> list[str]:
        return [mirror + self.name for mirror in _MIRRORS[self.data_set]]


def official_files(data_set: str) -> list[OfficialFile]:
    rows = csv.DictReader(Path(__file__).with_name("official_files.csv").read_text().splitlines())
    return [OfficialFile(**row) for row in rows if row["data_set"] == data_set]


@dataclasses.dataclass(frozen=True)
class Contents:
    path: Path
    data: bytes
    source: Source

    def header(self, dtype: str, count: int) -> list[int]:
        if len(self.data) < count * np.dtype(dtype).itemsize:
            raise damaged(self.path, "is truncated within its header")
        return list(np.frombuffer(self.data, dtype, count).tolist())

    def array_after(self, header_bytes: int, shape: Sequence[int], dtype: str) -> np.ndarray:
        if min(shape) < 1:
            raise damaged(self.path, "holds no examples")
        expected = header_bytes + math.prod(shape) * np.dtype(dtype).itemsize
        if len(self.data) != expected:
            problem = "is truncated" if len(self.data) < expected else "is too long"
            raise damaged(self.path, f"{problem}: {len(self.data):,} bytes, not {expected:,}")
        return np.frombuffer(self.data, dtype, offset=header_bytes).reshape(shape)

    def as_split(self, images: np.ndarray, labels: np.ndarray, classes: int) -> Split:
        """The labels are this file's, so it is blamed if they do not fit."""
        if labels.shape != (len(images),):
            raise damaged(self.path, f"has {labels.size:,} labels for {len(images):,} images")
        if not np.isin(labels, range(classes)).all():
            raise damaged(self.path, f"has labels outside its {classes} classes")
        return Split(np.ascontiguousarray(images), labels.astype(np.int32))


def resolve_data_dir(data_dir: str | os.PathLike[str] | None) -> Path:
    chosen = data_dir or os.environ.get("SCAE_DATA_DIR") or platformdirs.user_cache_dir("scae-jax")
    return Path(chosen).expanduser().resolve()


def damaged(path: Path, problem: str) -> InputError:
    return InputError(f"{path} {problem}. Replace it, or delete it to download it again.")


def find(name: str, folders: Iterable[Path]) -> Path | None:
    """The file, gzipped or not. Some unpackers write `.idx` for `-idx`."""
    stem = name.removesuffix(".gz")
    spellings = [s + suffix for s in (stem, stem.replace("-idx", ".idx")) for suffix in ("", ".gz")]
    candidates = (folder / spelling for folder in folders for spelling in spellings)
    return next((path for path in candidates if path.is_file()), None)


def obtain(data_set: str, folder: Path) -> list[Contents]:
    """Reads its files from `folder`, after downloading those that are not there."""
    files = official_files(data_set)
    missing = [file for file in files if not find(file.name, [folder])]
    for position, file in enumerate(missing):
        from scae_jax.data._download import download  # Slow to import.

        _log.info("Downloading %s", file.urls[0])
        if failure := download(file.urls, file.sha256, folder / file.name):
            wanted = "".join(f"\n  {each.urls[0]}" for each in missing[position:])
            raise InputError(
                f"Could not download {file.name}: {failure}. Put these files in {folder}, "
                f"or name another data directory with --data_dir:{wanted}"
            )
    return [read(find(file.name, [folder]) or folder / file.name, file) for file in files]


def read(path: Path, official: OfficialFile | None = None) -> Contents:
    try:
        stored = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        # By content, since browsers gunzip files without renaming them.
        data = gzip.decompress(stored) if stored[:2] == b"\x1f\x8b" else stored
    except (EOFError, OSError, zlib.error):
        raise damaged(path, "is truncated or corrupt") from None

    digest = hashlib.sha256(data).hexdigest()
    verdict = None
    if official is not None:
        known = official.gunzipped_sha256
        if digest == known or hashlib.sha256(stored).hexdigest() == official.sha256:
            verdict = True
        elif known or official.gunzipped_bytes not in ("", str(len(data))):
            verdict = False
    return Contents(path, data, Source(path.name, digest, verdict))
