"""A sweep's scores, as JSON, and their comparison as Markdown, CSV and LaTeX."""

import itertools
import json
import re
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from scae_jax._files.atomic import write_text
from scae_jax._files.outputs import write_json
from scae_jax.cli._command import output_file
from scae_jax.cli._tables import format_table
from scae_jax.data._own.manifest import as_csv

SCORES = (
    "lin_match",
    "lin_match_all_splits",
    "affine_lin_match",
    "lin_pred",
    "error",
    "multi_crop_error",
    "familiar_error",
    "novel_error",
    "affine_error",
    "winner_share",
    "segmentation_error",
    "squared_error",
)
_SUMMARY, _TABLES = "sweep.json", ("table.md", "table.csv", "table.tex")
COSTS = {"seconds_per_step": "s a step", "parameters": "parameters", "step_megabytes": "MB"}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}

Run = Mapping[str, Any]


def check_outputs(folder: Path) -> None:
    """People edit tables, so each must be just what the last sweep's scores give."""
    path = output_file(folder / _SUMMARY, replaces="results")
    runs = json.loads(path.read_bytes() or "{}").get("runs") if path.exists() else None
    for name, text in (_tables(runs) if runs else dict.fromkeys(_TABLES, "")).items():
        output_file(folder / name, replaces=text.encode(errors="backslashreplace"))


def present(runs: Sequence[Run], folder: Path) -> None:
    tables = _tables(runs)
    print(tables["table.md"], end="")
    summaries = [
        {"settings": label, "score": score, **_summary(group, score)}
        for label, group in _groups(runs).items()
        for score in _scores(runs) or ["none"]
    ]
    check_outputs(folder)  # Again, for hours may have passed.
    for name, text in tables.items():
        write_text(folder / name, text)
    write_json(folder / _SUMMARY, {"runs": runs, "summaries": summaries})
    print(f"Saved in {folder}, as sweep.json, table.md, table.csv and table.tex.")


def _summary(runs: Sequence[Run], score: str) -> dict[str, float | None]:
    values = [run[score] for run in runs if score in run]
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": statistics.mean(values) if values else None, "deviation": deviation}


def _groups(runs: Sequence[Run]) -> dict[str, list[Run]]:
    return {label: list(own) for label, own in itertools.groupby(runs, lambda x: x["settings"])}


def _scores(runs: Sequence[Run]) -> list[str]:
    return [name for name in SCORES if any(name in run for run in runs)]


def _tables(runs: Sequence[Run]) -> dict[str, str]:
    """By the names of their files. Each has a row for each group of seeds."""
    rows = [_row(label, group, _scores(runs)) for label, group in _groups(runs).items()]
    columns = {heading: [row[heading] for row in rows] for heading in rows[0]}
    markdown = format_table([{k: _for_markdown(x) for k, x in row.items()} for row in rows])
    heading, *body = (
        " & ".join(map(_for_latex, x)) + r" \\" for x in (columns, *(r.values() for r in rows))
    )
    lines = [rf"\begin{{tabular}}{{l{'r' * (len(columns) - 1)}}}", heading, r"\hline", *body]
    latex = "\n".join([*lines, r"\end{tabular}", ""])
    return dict(zip(_TABLES, (markdown + "\n", as_csv(columns), latex), strict=True))


def _row(label: str, runs: Sequence[Run], scores: Sequence[str]) -> dict[str, str]:
    splits = sorted({run["split"] for run in runs if "split" in run})
    row = {"settings": label or "default", "on": " and ".join(splits)}
    for score in scores:
        row[score] = " ± ".join(f"{x:.4f}" for x in _summary(runs, score).values() if x is not None)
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
