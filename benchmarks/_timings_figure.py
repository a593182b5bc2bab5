"""Benchmark timings of several machines."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from scae_jax.plots._names import literal

_MARKERS = "osD^v"


def timings(rows: Sequence[Sequence[str]], series: Mapping[str, Sequence[float | None]]) -> Figure:
    """One line for each row, named by its parts, with each machine's seconds as a dot on it."""
    figure = Figure((11, 1.6 + 0.3 * len(rows)), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="Median seconds", ylim=(len(rows) - 0.5, -0.5))
    for index, (name, seconds) in enumerate(series.items()):
        lines = [line for line, value in enumerate(seconds) if value is not None]
        marker = _MARKERS[index % len(_MARKERS)]
        axes.plot([seconds[line] or 0 for line in lines], lines, marker, label=literal(name))
    axes.set_yticks(range(len(rows)), [" | ".join(row) for row in rows], parse_math=False)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=2)
    return figure
