"""Decides which files under a folder are data."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pathspec

from scae_jax import InputError
from scae_jax.data._config import Reading
from scae_jax.data._own.names import counted, fold, some

# What inspect writes.
OUR_OUTPUTS = re.compile(r"(.*/)?(contact_sheet\.png|manifest(-\d+)?\.csv)")
_CLUTTER = "thumbs.db", "desktop.ini", "__macosx", "@eadir"
_OF_A_RUN = "checkpoints", "metrics.jsonl", "report.html"


def select_files(folder: Path, reading: Reading) -> list[str]:
    """Their paths from the folder, in order."""
    files = [name for name in sorted(walk(folder)) if not OUR_OUTPUTS.fullmatch(name)]
    records = [n.removesuffix("config.json") for n in files if f"/{n}".endswith("/config.json")]
    # A run's pictures are its figures. The data's own folder may be a run folder too.
    runs = tuple(
        run or "figures/"
        for run in records
        if any(os.path.lexists(folder / run / own) for own in _OF_A_RUN)
    )
    if runs:
        reading.say(f"Left out the run folders in the data: {some(runs)}.")
    return matching([name for name in files if not name.startswith(runs)], reading)


def matching(names: Sequence[str], reading: Reading) -> list[str]:
    """Those that `include` and `exclude` leave."""
    names = list(names)
    for field in ("include", "exclude"):
        if not (text := getattr(reading.config, field)):
            continue
        lines = [fold(x).strip().replace("\\", "/").removeprefix("./") for x in text.split(",")]
        try:
            patterns = pathspec.GitIgnoreSpec.from_lines(lines)
        except (ValueError, re.error):
            raise InputError(f"{reading.field(field)} has a pattern that is not valid.") from None
        kept = [name for name in names if patterns.match_file(fold(name)) == (field == "include")]
        if names and not kept:
            raise InputError(f"{reading.field(field, text)} leaves none of {some(names)}.")
        if len(kept) < len(names):
            reading.say(
                f"{reading.field(field)} left out {counted(len(names) - len(kept), 'file')}."
            )
        elif field == "exclude":
            reading.warn(f"{reading.field(field, text)} matches no file.")
        names = kept
    return names


def walk(folder: Path, depth: int | None = None, _above: tuple[Path, ...] = ()) -> Iterator[str]:
    """The files that are not hidden, as paths from the folder.

    With a `depth` it is a search, which passes over folders that cannot be listed.
    """
    if (real := folder.resolve()) in _above:  # A link back up.
        return
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        if depth is not None:
            return
        raise InputError(f"Cannot list {folder}: {error.strerror}.") from None
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in _CLUTTER:
            continue
        if not os.path.isdir(entry):  # noqa: PTH112 - the others raise at a loop of links.
            yield entry.name
        elif depth != 0:
            inside = walk(Path(entry), depth and depth - 1, (*_above, real))
            yield from (f"{entry.name}/{name}" for name in inside)
