"""Runs a sweep, and sums it up."""

import functools
import itertools
import statistics
import urllib.parse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from scae_jax._outputs import write_json
from scae_jax.cli._overrides import command_of, read_config
from scae_jax.cli._sweep_tables import COSTS, write_tables
from scae_jax.configs._files import split_reference
from scae_jax.runs._folder import RunFolder
from scae_jax.runs._lead import hand_lead_to_holder
from scae_jax.runs._loop import RunDivergedError
from scae_jax.runs._metrics_log import read_rows
from scae_jax.runs._signals import Stopped
from scae_jax.runs._training import continued, train_in
from scae_jax.training import _hosts as hosts

_SCORES = (
    "lin_match",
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


def run_sweep(
    reference: str,
    overrides: Sequence[str],
    grid: Mapping[str, Sequence[str]],
    controls: Sequence[str],
    seeds: Sequence[int],
    folder: Path,
    data_dir: str | None,
) -> int:
    rows = [
        (reference, [f"{x}={y}" for x, y in zip(grid, values, strict=True)])
        for values in itertools.product(*grid.values())
    ]
    rows += [
        (f"{reference}{'_' if split_reference(reference)[1] else ':'}{x}", []) for x in controls
    ]
    trials = {}  # All are read first, so that a mistake costs no training.
    for (own, settings), seed in itertools.product(rows, seeds):
        flags = [*overrides, *(f"--config.{setting}" for setting in (*settings, f"seed={seed}"))]
        settings = settings if own == reference else [own.removeprefix(reference)[1:]]
        name = urllib.parse.quote(",".join([*settings, f"seed={seed}"]), safe="=,")
        trials[name] = " ".join(settings), read_config(own, flags), command_of(own, flags)

    runs: list[dict[str, Any]] = []
    for name, (label, config, command) in trials.items():
        scores, run = {}, RunFolder(folder / name)
        hand_lead_to_holder(run.progress)
        try:
            kept_config = continued(run, config, command)
            if not hosts.ask_lead(functools.partial(run.is_finished, kept_config)):
                train_in(run, config, data_dir=data_dir, command=command)
                jax.clear_caches()
            scores = hosts.ask_lead(run.read_results) | hosts.ask_lead(
                functools.partial(_costs, run)
            )
        except Stopped as stop:
            return stop.status
        except RunDivergedError as error:
            print(f"{run.path}: {error}")
        kept = {
            name: scores[name]
            for name in ("split", *_SCORES, *COSTS)
            if scores.get(name) is not None
        }
        runs.append({"settings": label, "seed": config.seed, "folder": run.path.name, **kept})
    hosts.on_lead(lambda: _present(runs, folder))
    return 0


def _costs(run: RunFolder) -> dict[str, float]:
    rows, record = read_rows(run.path / "metrics.jsonl"), run.record()
    costs: dict[str, float] = record.contents.get("costs", {}) if record else {}
    times = [row["seconds_per_step"] for row in rows if "seconds_per_step" in row]
    return costs | ({"seconds_per_step": statistics.median(times)} if times else {})


def _present(runs: list[dict[str, Any]], folder: Path) -> None:
    groups = {label: list(own) for label, own in itertools.groupby(runs, lambda x: x["settings"])}
    scores, summaries = [name for name in _SCORES if any(name in run for run in runs)], []
    for (label, group), score in itertools.product(groups.items(), scores or ["none"]):
        values = [run[score] for run in group if score in run]
        mean = statistics.mean(values) if values else None
        deviation = statistics.stdev(values) if len(values) > 1 else None
        summaries.append({"settings": label, "score": score, "mean": mean, "deviation": deviation})
    write_json(folder / "sweep.json", {"runs": runs, "summaries": summaries})
    print(write_tables(groups, scores, folder))
    print(f"Saved in {folder}, as sweep.json, table.md, table.csv and table.tex.")
