"""A sweep's comparison table, as Markdown, CSV and LaTeX."""

import re
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from scae_jax._atomic import write_text
from scae_jax.cli._tables import format_table
from scae_jax.data._own.manifest import as_csv

COSTS = {"seconds_per_step": "s a step", "parameters": "parameters", "step_megabytes": "MB"}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}

Run = Mapping[str, Any]


def write_tables(groups: Mapping[str, Sequence[Run]], scores: Sequence[str], folder: Path) -> str:
    """A row for each group of seeds. Returns the Markdown."""
    rows = [_row(label, runs, scores) for label, runs in groups.items()]
    columns = {heading: [row[heading] for row in rows] for heading in rows[0]}
    markdown = format_table([{k: _for_markdown(x) for k, x in row.items()} for row in rows])
    write_text(folder / "table.md", markdown + "\n")
    write_text(folder / "table.csv", as_csv(columns))
    heading, *body = (
        " & ".join(map(_for_latex, x)) + r" \\" for x in (columns, *(r.values() for r in rows))
    )
    lines = [rf"\begin{{tabular}}{{l{'r' * (len(columns) - 1)}}}", heading, r"\hline", *body]
    write_text(folder / "table.tex", "\n".join([*lines, r"\end{tabular}", ""]))
    return markdown


def _row(label: str, runs: Sequence[Run], scores: Sequence[str]) -> dict[str, str]:
    row = {
        "settings": label or "default",
        "on": " and ".join(sorted({x["split"] for x in runs if "split" in x})),
    }
    for score in scores:
        values = [run[score] for run in runs if score in run]
        spread = f" ± {statistics.stdev(values):.4f}" if len(values) > 1 else ""
        row[score] = f"{statistics.mean(values):.4f}{spread}" if values else ""
    each = (f"{run[scores[0]]:.4f}" if scores and scores[0] in run else "diverged" for run in runs)
    row["each seed"] = " ".join(each)
    for name, heading in COSTS.items():
        values = [run[name] for run in runs if name in run]
        middle = statistics.median(values) if values else None
        row[heading] = "" if middle is None else f"{middle:.0f}" if middle > 99 else f"{middle:.3g}"
    return row


def _for_markdown(text: str) -> str:
    return re.sub(r"([\\|<*`\[])", r"\\\1", text)


def _for_latex(text: str) -> str:
    return re.sub(r"[\\~^<>|±&%$#_{}]", lambda found: _LATEX.get(found[0], f"\\{found[0]}"), text)
