"""Trains the runs of a sweep, and gathers their scores."""

import functools
import itertools
import statistics
import urllib.parse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from scae_jax.cli._overrides import command_of, read_config
from scae_jax.cli._sweep_tables import COSTS, SCORES, check_outputs, present
from scae_jax.configs._files import split_reference
from scae_jax.runs._folder import RunFolder
from scae_jax.runs._loop import RunDivergedError
from scae_jax.runs._metrics_log import read_rows
from scae_jax.runs._signals import Stopped
from scae_jax.runs._training import train_in
from scae_jax.training import _hosts as hosts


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

    hosts.on_lead(lambda: check_outputs(folder))
    # Runs that have begun come first, so that other data is refused before any of it is trained on.
    order = hosts.ask_lead(lambda: sorted(trials, key=lambda name: not (folder / name).exists()))

    runs: dict[str, dict[str, Any]] = {}
    for name in order:
        (label, config, command), scores, run = trials[name], {}, RunFolder(folder / name)
        try:
            train_in(run, config, data_dir=data_dir, command=command)  # It alone decides on reuse.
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
            for name in ("split", *SCORES, *COSTS)
            if scores.get(name) is not None
        }
        runs[name] = {"settings": label, "seed": config.seed, "folder": run.path.name, **kept}
    hosts.on_lead(lambda: present([runs[name] for name in trials], folder))
    return 0


def _costs(run: RunFolder) -> dict[str, float]:
    rows, record = read_rows(run.path / "metrics.jsonl"), run.record()
    costs: dict[str, float] = record.contents.get("costs", {}) if record else {}
    times = [row["seconds_per_step"] for row in rows if "seconds_per_step" in row]
    return costs | ({"seconds_per_step": statistics.median(times)} if times else {})
