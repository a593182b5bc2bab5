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
from scae_jax.cli._tables import format_table
from scae_jax.runs._folder import RunFolder
from scae_jax.runs._lead import hand_lead_to_holder
from scae_jax.runs._loop import RunDivergedError
from scae_jax.runs._signals import Stopped
from scae_jax.runs._training import continued, train_in
from scae_jax.training import _hosts as hosts

_SCORES = (
    "lin_match",
    "lin_pred",
    "error",
    "multi_crop_error",
    "segmentation_error",
    "squared_error",
)


def run_sweep(
    reference: str,
    overrides: Sequence[str],
    grid: Mapping[str, Sequence[str]],
    seeds: Sequence[int],
    folder: Path,
    data_dir: str | None,
) -> int:
    trials = []  # All are read first, so that a mistake costs no training.
    for *values, seed in dict.fromkeys(itertools.product(*grid.values(), seeds)):
        settings = [f"{field}={value}" for field, value in zip(grid, values, strict=True)]
        flags = [f"--config.{setting}" for setting in (*settings, f"seed={seed}")]
        name = urllib.parse.quote(",".join([*settings, f"seed={seed}"]), safe="=,")
        config = read_config(reference, [*overrides, *flags])
        trials.append((" ".join(settings), config, RunFolder(folder / name)))

    runs: list[dict[str, Any]] = []
    command = command_of(reference, [*overrides, *flags])
    for label, config, run in trials:
        scores = {}
        hand_lead_to_holder(run.progress)
        try:
            own = continued(run, config, command)
            if not hosts.ask_lead(functools.partial(run.is_finished, own)):
                train_in(run, config, data_dir=data_dir, command=command)
                jax.clear_caches()
            scores = hosts.ask_lead(run.read_results)
        except Stopped as stop:
            return stop.status
        except RunDivergedError as error:
            print(f"{run.path}: {error}")
        kept = {name: scores[name] for name in ("split", *_SCORES) if scores.get(name) is not None}
        runs.append({"settings": label, "seed": config.seed, "folder": run.path.name, **kept})
    hosts.on_lead(lambda: _present(runs, folder))
    return 0


def _present(runs: list[dict[str, Any]], folder: Path) -> None:
    summaries, table = [], []
    for label, grouped in itertools.groupby(runs, lambda run: run["settings"]):
        group = list(grouped)
        for score in [name for name in _SCORES if any(name in run for run in runs)] or ["none"]:
            scored = [run for run in group if score in run]
            values = [run[score] for run in scored]
            mean = statistics.mean(values) if values else None
            deviation = statistics.stdev(values) if len(values) > 1 else None
            summaries.append(
                {"settings": label, "score": score, "mean": mean, "deviation": deviation}
            )
            each = (f"{run[score]:.4f}" if score in run else "diverged" for run in group)
            table.append(
                {
                    "settings": label or "-",
                    "score": score,
                    "on": " and ".join(sorted({run["split"] for run in scored})) or "-",
                }
                | {
                    name: "-" if x is None else f"{x:.4f}"
                    for name, x in (("mean", mean), ("deviation", deviation))
                }
                | {"each seed": " ".join(each)}
            )
    write_json(folder / "sweep.json", {"runs": runs, "summaries": summaries})
    print(f"{format_table(table)}\nSaved as {folder / 'sweep.json'}.")
