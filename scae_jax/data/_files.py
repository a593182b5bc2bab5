"""Finds a data set's files on disk, fetches the missing ones, and reads them."""

import csv
import dataclasses
import gzip
import hashlib
import logging
import os
import zlib
from collections.abc import Iterable
from pathlib import Path

import platformdirs

from scae_jax import InputError
from scae_jax.data._dataset import Source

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

    def source_if(self, has_official_size: bool) -> Source:
        """Where no checksum is known, another size still shows that a file is not official."""
        return dataclasses.replace(self.source, official=has_official_size and self.source.official)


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
        expected = official.gunzipped_sha256 if official.name.endswith(".gz") else official.sha256
        if expected:
            verdict = digest == expected
        elif hashlib.sha256(stored).hexdigest() == official.sha256:
            verdict = True
    return Contents(path, data, Source(path.name, digest, verdict))
