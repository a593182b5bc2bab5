"""Users' names in figures."""

import contextlib
import functools
from collections.abc import Sequence

import matplotlib
from matplotlib import font_manager
from matplotlib.axis import Axis

_LONGEST, _MOST_TICKS = 40, 30


def literal(name: object) -> str:
    """Matplotlib reads $ as mathematics, and hides labels that start with an underscore."""
    text = str(name).encode(errors="replace").decode()
    text = text if len(text) <= _LONGEST else "…" + text[1 - _LONGEST :]
    return " " + text.replace("$", r"\$")


def name_ticks(axis: Axis, names: Sequence[object], rotation: float = 0) -> None:
    every = 1 + (len(names) - 1) // _MOST_TICKS
    labels = map(literal, legible(names)[::every])
    axis.set_ticks(range(0, len(names), every), labels, rotation=rotation)


def legible(names: Sequence[object]) -> list[object]:
    """A name that no installed font can draw becomes its number, which `key_to` explains."""
    return [name if all(map(_can_draw, str(name))) else f"#{n}" for n, name in enumerate(names)]


def key_to(names: Sequence[object]) -> list[str]:
    """No line, if figures can show every name."""
    pairs = [f"{x} is {name}" for x, name in zip(legible(names), names, strict=True) if x != name]
    return [f"No installed font has some letters, so in figures {', '.join(pairs)}."] * bool(pairs)


@functools.cache
def _can_draw(letter: str) -> bool:
    """Matplotlib falls back only on the fonts that it is told of, so this adds one if needed."""
    usual = font_manager.findfont(font_manager.FontProperties())
    if letter.isspace() or font_manager.get_font(usual).get_char_index(ord(letter)):
        return True
    for font in font_manager.fontManager.ttflist:
        with contextlib.suppress(OSError, RuntimeError):  # Its list of fonts may be stale.
            is_real = "Last Resort" not in font.name  # That one has a box for every letter.
            if is_real and font_manager.get_font(font.fname).get_char_index(ord(letter)):
                families = dict.fromkeys([*matplotlib.rcParams["font.family"], font.name])
                matplotlib.rcParams["font.family"] = list(families)
                return True
    return False
