"""What folders, columns and arrays are called, by convention."""

import re
import unicodedata
from collections.abc import Iterable

TRAIN, VALIDATION, TEST = SPLITS = "train", "validation", "test"
_EVALUATION = "evaluation"  # The test set, unless there is another.
_SPLIT_OF = {
    **dict.fromkeys(("train", "training", "trainval", "tr"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev", "publictest"), VALIDATION),
    **dict.fromkeys(("test", "testing", "holdout", "te", "t10k"), TEST),
    **dict.fromkeys(("eval", "evaluation"), _EVALUATION),
}
_JOINED = re.compile(rf"([xy])?({'|'.join(_SPLIT_OF)})(?:set|data|(images|labels|x|y))?")
_FILLERS = "set", "data", "dataset", "split"
PICTURES = "image", "images", "img", "imgs", "jpegimages"
_DERIVED = re.compile(
    r"(mask|thumb|thumbnail|annotation|seg|segmentation|gt|truth|label|map|trimap|depth)s?"
)


def words(name: str) -> list[str]:
    """In lower case, however they were joined."""
    return re.findall(r"[^\W\d_]+|\d+", fold(re.sub("(?<=[a-z])(?=[A-Z])", " ", name)))


def plain(name: str) -> str:
    return "".join(words(name))


def fold(name: str) -> str:
    """Equal for names that some file system takes as one."""
    return unicodedata.normalize("NFC", name).casefold()


def take_split(name: str) -> tuple[str, str]:
    """The split that a name mentions, if any, and the rest: "cats" for `cats_train`."""
    splits, rest = set(), list[str]()
    for word in [plain(name)] if plain(name) in _SPLIT_OF else words(name):
        if parts := _JOINED.fullmatch(word):
            splits.add(_SPLIT_OF[parts[2]])
            rest += filter(None, (parts[1], parts[3]))
        elif word not in _FILLERS and not word.isdecimal():
            rest.append(word)
    return (splits.pop(), "_".join(rest)) if len(splits) == 1 else ("", "_".join(words(name)))


def splits_of(names: Iterable[str]) -> dict[str, str]:
    """The split of each name that mentions one."""
    found = {name: split for name in set(names) if (split := take_split(name)[0])}
    evaluation = VALIDATION if TEST in found.values() else TEST
    return {name: evaluation if split == _EVALUATION else split for name, split in found.items()}


def is_derived(word: str) -> bool:
    """Whether it names what lies beside pictures without being one, such as masks."""
    return bool(_DERIVED.fullmatch(word))


def some(names: Iterable[object], most: int = 3) -> str:
    """A few of the names, for a message."""
    listed = [text if len(text := str(name)) < 80 else f"{text[:77]}..." for name in names]
    return ", ".join(listed[:most]) + f" and {len(listed) - most:,} more" * (len(listed) > most)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
