"""Lists the images in a folder. Sub-folders are classes, perhaps inside `train` and `test`."""

import dataclasses
import logging
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from scae_jax._errors import InputError

_SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".jfif",
    ".tif",
    ".tiff",
    ".bmp",
    ".gif",
    ".webp",
    ".pgm",
    ".ppm",
)
_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx", "@eadir")
_TEST_FOLDERS = ("test", "testing", "val", "valid", "validation")
_TRAIN_FOLDERS = ("train", "training")

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Listing:
    paths: list[Path]
    names: list[str]
    labels: list[str] | None = None
    is_test: list[bool] | None = None


def is_picture(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def list_folder(folder: Path, with_labels: bool) -> Listing:
    files = sorted(path.relative_to(folder).as_posix() for path in _walk(folder, ()))
    names, others = [n for n in files if is_picture(n)], [n for n in files if not is_picture(n)]
    if not names:
        holds = f"only other files, such as {others[0]}" if others else "no files"
        raise InputError(
            f"{folder} has no PNG, JPEG, TIFF, BMP, GIF or WebP images: it has {holds}."
        )
    if others:
        _log.info(f"Left out {len(others):,} files that are not images, such as {others[0]}.")
    paths = [folder / name for name in names]
    if not with_labels:
        return Listing(paths, names)

    places, is_test = [PurePosixPath(name).parts[:-1] for name in names], None
    while all(places) and len({place[0] for place in places}) == 1:  # As unpacking leaves it.
        places = [place[1:] for place in places]
    tops = [place[0].lower() if place else "" for place in places]
    if set(tops) <= {*_TRAIN_FOLDERS, *_TEST_FOLDERS} and set(tops) & {*_TRAIN_FOLDERS}:
        is_test, places = [top in _TEST_FOLDERS for top in tops], [place[1:] for place in places]
    if all(places):
        labels = [unicodedata.normalize("NFC", place[0]) for place in places]
        return Listing(paths, names, labels, is_test)
    if any(places):
        loose = names[places.index(())]
        _log.warning(f"{loose} is in no class folder, so the folders are not taken as classes.")
    return Listing(paths, names, None, is_test)


def _walk(folder: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    if (real := folder.resolve()) in ancestors:  # A link back up.
        return
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}.") from None
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in _CLUTTER:
            continue
        if entry.is_dir():
            yield from _walk(Path(entry), (*ancestors, real))
        else:
            yield Path(entry)
