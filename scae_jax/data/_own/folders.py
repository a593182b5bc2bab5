"""What the folders that hold images mean."""

import collections
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import PurePosixPath

from scae_jax import InputError
from scae_jax.data._config import Reading
from scae_jax.data._own.manifest import Entry
from scae_jax.data._own.names import (
    PICTURES,
    TRAIN,
    counted,
    is_derived,
    plain,
    some,
    splits_of,
    take_split,
    words,
)

_MEANINGS = "split", "class", "group", "any"

Place = tuple[str, ...]  # The folders that lead to a file.


def read_folders(names: Sequence[str], reading: Reading) -> list[Entry]:
    levels = re.split(r"\s*[/\\,]\s*", reading.config.layout.lower().strip("/ "))
    if reading.config.layout and (not set(levels) <= set(_MEANINGS) or levels.count("split") > 1):
        raise InputError(
            f"{reading.field('layout', reading.config.layout)} must give each level of folders "
            f"one of {', '.join(_MEANINGS)}, as in split/class/group."
        )
    places = list(map(place_of, names))
    if not reading.config.layout or "split" in levels:
        places = _with_split_folders(places)
    if not reading.config.layout:
        levels = _usual_levels(names, places, reading)
    if set(levels) - {"any"}:
        reading.say(f"The folders are read as {reading.field('layout', '/'.join(levels))}.")

    def read(meaning: str, place: Place) -> str:
        depths = [depth for depth, level in enumerate(levels) if level == meaning]
        return "/".join(place[n] for n in depths) if depths and depths[-1] < len(place) else ""

    folders = {read("split", place) for place in places} - {""}
    splits = splits_of(folders)
    if unknown := sorted(folders - splits.keys()):
        raise InputError(f"Split folders are named train, validation or test, not {some(unknown)}.")
    entries = []
    for name, place in zip(names, places, strict=True):
        label, split = read("class", place), splits.get(read("split", place), "")
        entries.append(Entry(name, (label,) if label else None, split, read("group", place)))
    if splits and (loose := [entry.name for entry in entries if not entry.split]):
        reading.warn(f"Left out what is in none of {some(sorted(splits))}: {some(loose)}.")
    return _without_stand_in_classes([entry for entry in entries if entry.split or not splits])


def place_of(name: str) -> Place:
    return tuple(unicodedata.normalize("NFC", name).split("/")[:-1])


def split_level(places: Sequence[Place]) -> int | None:
    """The first level that has folders named for two splits, with nothing else between them."""
    for depth in range(max(map(len, places))):
        splits = splits_of(place[depth] for place in places if len(place) > depth)
        if len(set(splits.values())) > 1 and len({take_split(name)[1] for name in splits}) == 1:
            return depth
    return None


def _with_split_folders(places: list[Place]) -> list[Place]:
    """`cats_train` stands for `train/cats`, and so does `cats` beside `test/cats`."""
    depth = len(os.path.commonprefix(places))  # noqa: RUF071 - of tuples: the folders around all.
    tops = {place[depth] for place in places if len(place) > depth}
    splits, rests = splits_of(tops), {name: take_split(name)[1] for name in tops}
    inner = {place[depth + 1] for place in places if place[depth + 1 :] and place[depth] in splits}
    if inner and inner <= tops - splits.keys() and TRAIN not in splits.values():
        moves: dict[Place, Place] = {(name,): (TRAIN, name) for name in tops - splits.keys()}
    elif splits.keys() == tops and 1 < len(set(rests.values())) < len(tops) and all(rests.values()):
        moves = {(name,): (splits[name], rests[name]) for name in tops}
    else:
        return places
    parts = ((place[:depth], place[depth : depth + 1], place[depth + 1 :]) for place in places)
    return [(*above, *moves.get(top, top), *below) for above, top, below in parts]


def _usual_levels(names: Sequence[str], places: list[Place], reading: Reading) -> list[str]:
    """Split folders and class folders. A folder that is alone in its parent says nothing."""
    levels, split = ["any"] * max(map(len, places)), split_level(places)
    children = collections.defaultdict[Place, set[str]](set)
    for place in places:
        for depth in range(len(place) + 1):
            children[place[:depth]].add(place[depth] if depth < len(place) else "")
    telling = sorted({len(x) for x, own in children.items() if len(own) > 1} - {split})
    if split is not None:
        levels[split] = "split"
        folders = {place[split] for place in places if len(place) > split}
        if others := sorted(folders - splits_of(folders).keys()):
            as_classes = "/".join([*levels[:split], "class"])
            raise reading.ambiguous(
                f"Beside the folders of splits lies {some(others)}, which is none.",
                [
                    ("exclude", ",".join(f"{x}/" for x in others[:9]), "leaves it out"),
                    ("layout", as_classes, "takes all of these folders as classes"),
                ],
            )
        if not telling:  # One class in each split, or a folder such as train/images.
            inner = {n: {p[n] for p in places if len(p) > n} for n in range(split + 1, len(levels))}
            telling = [n for n, own in inner.items() if len(own) > 1 and not splits_of(own)][:1]

    def layout(*meanings: str) -> list[str]:
        return [dict(zip(telling, meanings, strict=False)).get(n, x) for n, x in enumerate(levels)]

    _refuse_derived(names, "/".join(layout("class")) or "any", reading)
    if len(telling) < 2:
        return layout("class")

    def classes(meanings: list[str]) -> str:
        depths = [n for n, meaning in enumerate(meanings) if meaning == "class"]
        found = sorted({"/".join(p[n] for n in depths) for p in places if len(p) > depths[-1]})
        return f"gives {len(found):,} classes ({some(found)})"

    remarks = {
        ("class", "any"): "",
        ("class", "group"): ", and keeps each inner folder in one split",
        ("class", "class"): ", one for each inner folder",
        ("group", "class"): ", and keeps each outer folder in one split",
        ("any", "class"): ", and joins inner folders of one name",
    }
    example = next(p for p in places if len(p) > telling[1])[: telling[1] + 1]
    outer = {place[telling[0]] for place in places if len(place) > telling[0]}
    unwanted = min(outer - splits_of(outer).keys() or outer) if splits_of(outer) else example[-1]
    layouts = [("layout", "/".join(layout(*x)), classes(layout(*x)) + remarks[x]) for x in remarks]
    raise reading.ambiguous(
        f"Folders lie inside others, as in {'/'.join(example)}, so either may be the classes. If "
        "some are splits, rename them to train, validation and test.",
        [*layouts, ("exclude", f"{unwanted}/", "leaves out folders that are no data")],
    )


def without_masks(names: Sequence[str], reading: Reading) -> list[str]:
    """Those that are named as masks or thumbnails of an image beside them, or one folder up."""
    originals = {
        (place_of(name), key) for name in names for key, marks in [_marks(name)] if not marks
    }

    def is_mask(name: str) -> bool:
        (key, marks), place = _marks(name), place_of(name)
        is_asked_for = any(mark.strip("*./") in reading.config.include for mark in marks)
        is_paired = bool({(place, key), (place[:-1], key)} & originals)
        return bool(marks) and is_paired and not is_asked_for

    if masks := list(filter(is_mask, names)):
        reading.warn(
            f"Left out {counted(len(masks), 'image')}, named as masks or thumbnails: "
            f"{some(masks)}. {reading.field('include')} can name them."
        )
    return sorted(set(names) - set(masks))


def _marks(name: str) -> tuple[str, list[str]]:
    """The rest of a file's name, and a pattern for each part of its path that says "mask"."""
    stem = words(PurePosixPath(name).stem)
    marks = [f"{folder}/" for folder in place_of(name) if any(map(is_derived, words(folder)))]
    marks += [f"*{word}*.*" for word in stem if is_derived(word)]
    return " ".join(word for word in stem if not is_derived(word)), marks


def _refuse_derived(names: Sequence[str], layout: str, reading: Reading) -> None:
    """Elsewhere, such files may as well be a class. So may any folder beside `images`."""
    originals, derived = set(), collections.defaultdict[str, list[str]](list)
    beside = {x[:-1] for x in set(map(place_of, names)) if x and plain(x[-1]) in PICTURES}
    for name in names:
        (key, marks), place = _marks(name), place_of(name)
        if place and place[:-1] in beside and plain(place[-1]) not in PICTURES:
            marks.append(f"{place[-1]}/")
        if marks:
            derived[marks[0]].append(key)
        else:
            originals.add(key)
    found = [x for x, keys in derived.items() if 2 * sum(k in originals for k in keys) > len(keys)]
    if found := found or _endings(names):
        raise reading.ambiguous(
            f"The files of {some(found)} are named after other images, as masks or thumbnails are.",
            [("exclude", ",".join(found), "leaves them out"), ("layout", layout, "reads them too")],
        )


def _endings(names: Sequence[str]) -> list[str]:
    """Patterns for words that are added to most images' names, as in 7_albedo.png beside 7.png."""
    stems = {name.rpartition(".")[0] for name in names}
    added = {
        stem: stem[cut.start() :]
        for stem in stems
        for cut in re.finditer(r"[-_. ](?=[^\W\d][^/]*$)", stem)
        if stem[: cut.start()] in stems
    }
    fewest = max((len(stems) - len(added)) / 2, 1)
    return sorted(f"*{x}.*" for x, n in collections.Counter(added.values()).items() if n > fewest)


def _without_stand_in_classes(entries: list[Entry]) -> list[Entry]:
    """As in test/unknown/, for loaders that demand a class folder."""
    classes = collections.defaultdict[str, set[object]](set)
    for entry in entries:
        classes[entry.split].add(entry.labels)
    trained = classes[TRAIN]
    unknown = {
        x for x, own in classes.items() if len(own) == 1 < len(trained) and not own & trained
    }
    return [entry._replace(labels=None) if entry.split in unknown else entry for entry in entries]
