"""The words that name a config's variant. They combine, as in `em_smallnorb.py:small_paper`."""

import re
from typing import NamedTuple

from scae_jax import InputError

_WORDS = {
    "size": ("small",),
    "method": ("ours", "plain", "paper", "authors"),
    "control": ("control", "poses", "one_iteration", "pooled", "cnn", "baseline"),
}


class Variant(NamedTuple):
    """An empty word is the file's own choice."""

    size: str = ""
    method: str = ""
    control: str = ""

    @classmethod
    def parse(cls, text: str, *known: str) -> "Variant":
        """`known` are the words that this file has."""
        chosen: dict[str, str] = {}
        for word in re.findall("one_iteration|[^_,]+", text):
            if word not in known:
                raise InputError(f"it has no variant {word!r}, only {', '.join(map(repr, known))}.")
            kind = next(kind for kind, words in _WORDS.items() if word in words)
            if chosen.setdefault(kind, word) != word:
                raise InputError(f"{chosen[kind]!r} and {word!r} both name its {kind}. Choose one.")
        return cls(**chosen)
