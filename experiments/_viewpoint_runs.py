"""Trains and compares the models of the novel-viewpoint experiment."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from scae_jax import runs
from scae_jax.cli import format_table, output_file, save_figure, write_json
from scae_jax.plots import bars


def run_experiment(
    configs: Mapping[tuple[str, str], ConfigDict], folder: Path, data_dir: str | None
) -> int:
    """`configs` is keyed by (viewpoints, model), with each CNN just before its capsules."""
    output_file(folder / "viewpoints.json", replaces="results")
    output_file(folder / "viewpoints.png", replaces="figure")
    rows: list[dict[str, Any]] = []
    for (split, model), config in configs.items():
        workdir = folder / f"{split}-{model}"
        goal = rows[-1]["familiar_error"] if model == "capsules" else None
        try:
            until = None if goal is None else _reaches(goal)
            runs.train(config, workdir, data_dir=data_dir, until=until)
        except runs.Stopped as stop:
            return stop.status
        results = runs.summarize(workdir).results
        kept = {name: results[name] for name in ("step", "split", "familiar_error", "novel_error")}
        matched = None if goal is None else results["familiar_error"] <= goal
        rows.append({"viewpoints": split, "model": model, **kept, "matched": matched})
    _present(rows, folder)
    return 0


def _reaches(goal: float) -> Callable[[Any, Any], bool]:
    return lambda task, params: task.error(params, task.familiar(task.scored()[1])) <= goal


def _present(rows: list[dict[str, Any]], folder: Path) -> None:
    table = [
        {
            "viewpoints": row["viewpoints"],
            "model": row["model"] + (" (never matched the CNN)" if row["matched"] is False else ""),
            "steps": str(row["step"]),
            "familiar error": f"{row['familiar_error']:.1%}",
            "novel error": f"{row['novel_error']:.1%}",
        }
        for row in rows
    ]
    views = ("familiar", "novel")
    groups = [f"{row['viewpoints']}, {view}" for row in rows[::2] for view in views]
    series = {
        model: [row[f"{view}_error"] for row in rows if row["model"] == model for view in views]
        for model in ("cnn", "capsules")
    }
    write_json(folder / "viewpoints.json", {"rows": rows})
    save_figure(folder / "viewpoints.png", bars(groups, series, "Error"))
    print(f"{format_table(table)}\nSaved as viewpoints.json and viewpoints.png in {folder}.")
