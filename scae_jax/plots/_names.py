"""Users' names in figures."""

from collections.abc import Sequence

from matplotlib.axis import Axis

_LONGEST, _MOST_TICKS = 40, 30


def literal(name: object) -> str:
    """Matplotlib reads $ as mathematics, and hides labels that start with an underscore."""
    text = str(name).encode(errors="replace").decode()
    text = text if len(text) <= _LONGEST else "…" + text[1 - _LONGEST :]
    return " " + text.replace("$", r"\$")


def name_ticks(axis: Axis, names: Sequence[object], rotation: float = 0) -> None:
    every = 1 + (len(names) - 1) // _MOST_TICKS
    axis.set_ticks(range(0, len(names), every), map(literal, names[::every]), rotation=rotation)
