"""A folder of examples, with the labels that its folders and its tables give."""

import contextlib
import dataclasses
import re
from pathlib import Path

from scae_jax import InputError
from scae_jax.data._config import NONE, Reading
from scae_jax.data._own.converters import refuse_convertible
from scae_jax.data._own.decoding import is_bare_picture, is_picture
from scae_jax.data._own.folders import place_of, read_folders, without_masks
from scae_jax.data._own.manifest import Entry, Listing
from scae_jax.data._own.names import PICTURES, counted, some, splits_of, take_split
from scae_jax.data._own.recordings import is_recording
from scae_jax.data._own.selection import select_files
from scae_jax.data._own.table_sets import list_tables, open_table
from scae_jax.data._own.tables import TABLES

_UNDECODED = re.compile(r".*\.(hei[cf]|jxl|dcm|dng|cr[23]|nef|arw|exr|svg|eps|nii)", re.I)
_ANNOTATIONS = re.compile(r"(?i).*(label|annotation|instances)[^/]*\.(json|xml|xlsx?|np[yz]|mat)")
_MOST_TRIED = 10  # Of the tables that may list the files.


def list_folder(folder: Path, reading: Reading, table: Path | None = None) -> Listing:
    """`table` is one that the user names for the labels."""
    files = select_files(folder, reading)
    names = [name for name in files if is_picture(name) or is_bare_picture(folder / name)]
    if reading.example == "signal" or not names:
        names = list(filter(is_recording, files)) or names
    if table:
        listing = list_tables({table: ""}, folder, reading, are_inside=False)
        return _with_folders(listing, names, reading, take_split(table.stem)[0])
    others = sorted({*files} - {*names})
    is_open = not reading.config.layout and (reading.needs_labels or not names)
    if is_open and (tables := _usual_tables(others, bool(names))):
        return _of_tables(folder, tables, names, reading)
    if not names:
        for name in others:
            refuse_convertible(folder / name)
        holds = f"only other files, such as {some(others)}" if others else "no files"
        advice = " To read a table or an array, name that file." * bool(others)
        raise InputError(f"{folder} has no images that Pillow opens: it has {holds}.{advice}")
    entries = list(map(Entry, names))
    if reading.needs_labels:
        entries = read_folders(without_masks(names, reading), reading)
        is_open &= reading.config.label_column != NONE
        bare = {entry.name for entry in entries if entry.labels is None} if is_open else set()
        if bare and (tables := _label_tables(folder, others, bare, reading)):
            return _of_tables(folder, tables, names, reading)
    if undecoded := list(filter(_UNDECODED.fullmatch, others)):
        reading.warn(f"Left out images that Pillow cannot open: {some(undecoded)}. Convert them.")
    if others := [name for name in others if not _UNDECODED.fullmatch(name)]:
        reading.say(f"Left out what is not an image: {some(others)}.")
    if not reading.needs_labels:
        return Listing(entries, folder)
    if tables_here := [name for name in others if name.lower().endswith(TABLES[:3])]:
        reading.warn(
            f"No table is read ({some(tables_here)}). If one lists the labels of all images, "
            f"name it with {reading.field('labels')}."
        )
    reading.refuse_fields("a folder", "image_column", "split_column", "label_separator", "shape")
    for column, blank in ("label_column", {"labels": None}), ("group_column", {"group": ""}):
        if getattr(reading.config, column) == NONE:
            entries = [entry._replace(**blank) for entry in entries]
        else:
            reading.refuse_fields("a folder", column)
    return Listing(entries, folder)


def _usual_tables(files: list[str], has_images: bool) -> dict[str, str]:
    """With their splits: Hugging Face's metadata, one in each split's folder, or one for each."""
    tables = [name for name in files if name.lower().endswith(TABLES[:3])]
    folders = splits_of(folder for name in tables for folder in place_of(name))
    inside = {name: folders.get("".join(place_of(name)[-1:]), "") for name in tables}
    if metadata := [name for name in tables if Path(name).stem.lower() == "metadata"]:
        return {name: inside[name] for name in metadata}
    held = [name for name in tables if inside[name]]
    if held and len(held) == len({place_of(name) for name in held}) and has_images:
        return {name: inside[name] for name in held}
    tables = [name for x in TABLES[::-1] for name in files if name.lower().endswith(x)]
    # An archive may hold each table in several formats.
    tables = list({Path(name).stem: name for name in tables if "/" not in name}.values())
    named = splits_of(Path(name).stem for name in tables)
    found = {name: named[Path(name).stem] for name in tables if Path(name).stem in named}
    return found if "train" in found.values() and len(set(found.values())) == len(found) else {}


def _label_tables(
    folder: Path, files: list[str], bare: set[str], reading: Reading
) -> dict[str, str]:
    """The table that lists these `bare` images, which no folder labels. It names no split."""
    stems = {Path(name).stem for name in bare}
    beside = [x for x in files if x.endswith((".txt", ".xml", ".json")) and Path(x).stem in stems]
    beside = beside if 2 * len(beside) > len(bare) else []
    tables = [x for x in files if x.lower().endswith(TABLES) and Path(x).stem not in stems]
    tables = [x for x in tables if "submission" not in x.lower()]  # A contest's mock answers.
    found = [x for x in tables[:_MOST_TRIED] if _lists_any(folder, x, bare, reading)]
    no_labels = "label_column", NONE, "for no labels"
    if len(found) > 1:
        readings = [*(("labels", folder / name, "") for name in found), no_labels]
        raise reading.ambiguous(f"Several tables in {folder} list its images.", readings)
    unread = beside or list(filter(_ANNOTATIONS.fullmatch, files))
    if unread and not found:
        raise reading.ambiguous(
            f"{some(unread)} may hold YOLO, VOC or COCO labels, which only multi_object.py reads.",
            [("labels", "labels.csv", "for a table of file,label that you write"), no_labels],
        )
    return dict.fromkeys(found, "")


def _lists_any(folder: Path, table: str, names: set[str], reading: Reading) -> bool:
    quiet = dataclasses.replace(reading, needs_labels=False, notes=[])
    with contextlib.suppress(InputError):
        if open_table(folder / table, quiet).headings[1:3] != ["prediction", "confidence"]:  # Ours.
            listing = list_tables({folder / table: ""}, folder, quiet)
            return 2 * len(names & {entry.name for entry in listing.entries}) > len(names)
    return False


def _of_tables(folder: Path, tables: dict[str, str], names: list[str], reading: Reading) -> Listing:
    try:
        listing = list_tables({folder / x: split for x, split in tables.items()}, folder, reading)
        return _with_folders(listing, names, reading, take_split(Path(min(tables)).stem)[0])
    except InputError as error:
        unless = f"If no table lists the data, set {reading.field('exclude', ','.join(tables))}."
        raise InputError(f"{error}\n{unless}") from None


def _with_folders(listing: Listing, names: list[str], reading: Reading, split: str) -> Listing:
    """Folders give the classes that the tables lack, and the splits that they do not list.

    `split` is the one that the table is named for.
    """
    if listing.root is None or not reading.needs_labels:
        return listing
    entries = listing.entries
    if not reading.config.label_column and all(entry.labels is None for entry in entries):
        labels = {x.name: x.labels for x in read_folders([x.name for x in entries], reading)}
        entries = [entry._replace(labels=labels.get(entry.name)) for entry in entries]
    left = {*names} - {entry.name for entry in entries}
    folders = {x for name in names for x in place_of(name) if take_split(x)[1] in ("", *PICTURES)}
    splits = splits_of(folders) if reading.config.split_column != NONE else {}

    def split_of(name: str) -> str:
        return next((splits[x] for x in place_of(name) if x in splits), "")

    listed = [x._replace(split=x.split or split_of(x.name) or split) for x in entries]
    taken = {x.split for x in listed} | {split_of(x.name) for x in listed}
    unlisted = {*map(split_of, left)} - {"", *taken}
    for other in sorted(unlisted) if all(entry.split for entry in listed) else ():
        own = sorted(name for name in left if split_of(name) == other)
        found = read_folders(without_masks(own, reading), reading)
        if other == "train" or any(entry.labels for entry in found):
            entries = listed = listed + [entry._replace(split=other) for entry in found]
            left -= {*own}
    if left:
        images = counted(len(left), "image")
        reading.warn(f"Left out {images} that no table lists: {some(sorted(left))}.")
    return Listing(entries, listing.root)
