"""Finds a data set's files on disk, fetches the missing ones, and reads them."""

import dataclasses
import gzip
import hashlib
import logging
import os
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import platformdirs

from scae_jax._errors import InputError
from scae_jax.data._dataset import Source

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class OfficialFile:
    name: str
    mirrors: tuple[str, ...]
    sha256: str
    gunzipped_sha256: str | None = None

    @property
    def urls(self) -> list[str]:
        return [mirror + self.name for mirror in self.mirrors]


@dataclasses.dataclass(frozen=True)
class Contents:
    path: Path
    data: bytes
    source: Source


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


def obtain(files: Sequence[OfficialFile], folder: Path) -> list[Contents]:
    """Reads `files` from `folder`, after downloading those that are not there."""
    missing = [file for file in files if not find(file.name, [folder])]
    if missing:
        _fetch(missing, folder)
    return [read(find(file.name, [folder]) or folder / file.name, file) for file in files]


def _fetch(missing: Sequence[OfficialFile], folder: Path) -> None:
    from scae_jax.data._download import DownloadError, download  # Slow to import.

    for position, file in enumerate(missing):
        _log.info("Downloading %s", file.urls[0])
        try:
            download(file.urls, file.sha256, folder / file.name)
        except DownloadError as error:
            wanted = "".join(f"\n  {each.urls[0]}" for each in missing[position:])
            raise InputError(
                f"Could not download {file.name}: {error}. Put these files in {folder}, "
                f"or name another data directory with --data_dir:{wanted}"
            ) from None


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
        if expected is not None:
            verdict = digest == expected
        elif hashlib.sha256(stored).hexdigest() == official.sha256:
            verdict = True
    return Contents(path, data, Source(path.name, digest, verdict))
