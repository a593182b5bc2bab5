"""Trains the runs of a sweep, and gathers their scores."""

import argparse
import functools
import itertools
import statistics
import urllib.parse
from collections.abc import Mapping, Sequence
from typing import Any

import jax

from scae_jax._files.paths import locate
from scae_jax.cli._overrides import command_of, read_config
from scae_jax.cli._sweep_tables import COSTS, SCORES, check_outputs, present
from scae_jax.configs._files import split_reference
from scae_jax.runs import Stopped
from scae_jax.runs._folder import RunFolder
from scae_jax.runs._metrics_log import read_rows
from scae_jax.runs._record import Record
from scae_jax.runs._training import train_in
from scae_jax.training import _hosts as hosts
from scae_jax.training._trainer import DivergedError


def run_sweep(
    flags: argparse.Namespace, overrides: Sequence[str], grid: Mapping[str, Sequence[str]]
) -> int:
    reference, folder = flags.config, locate(flags.workdir)
    cells = (list(map("{}={}".format, grid, x)) for x in itertools.product(*grid.values()))
    joint = "_" if split_reference(reference)[1] else ":"
    rows = [(settings, reference, settings) for settings in cells]  # Each begins with its label.
    rows += [([name], reference, settings) for name, *settings in flags.row]
    rows += [([name], f"{reference}{joint}{name}", []) for name in flags.controls]
    trials = {}  # All are read first, so that a mistake costs no training.
    for (words, own, settings), seed in itertools.product(rows, flags.seeds):
        given = [*overrides, *(f"--config.{setting}" for setting in (*settings, f"seed={seed}"))]
        name = urllib.parse.quote(",".join([*words, f"seed={seed}"]), safe="=,")
        trials[name] = " ".join(words), read_config(own, given), command_of(own, given)

    hosts.on_lead(lambda: check_outputs(folder))
    # Runs that have begun come first, so that other data is refused before any of it is trained on.
    order = hosts.ask_lead(lambda: sorted(trials, key=lambda name: not (folder / name).exists()))

    runs: dict[str, dict[str, Any]] = {}
    for name in order:
        (label, config, command), scores, run = trials[name], {}, RunFolder(folder / name)
        try:
            train_in(run, config, data_dir=flags.data_dir, command=command)  # It decides on reuse.
            jax.clear_caches()
            scores = hosts.ask_lead(functools.partial(_scores_and_costs, run))
        except Stopped as stop:
            return stop.status
        except DivergedError as error:
            print(f"{run.path}: {error}")
        runs[name] = {"settings": label, "seed": config.seed, "folder": run.path.name, **scores}
    hosts.on_lead(lambda: present([runs[name] for name in trials], folder))
    return 0


def _scores_and_costs(run: RunFolder) -> dict[str, Any]:
    found = run.read_results() | Record.read(run.path).contents.get("costs", {})
    found["affine_lin_match"] = found.get("affine", {}).get("lin_match")
    rows = read_rows(run.path / "metrics.jsonl")
    if times := [row["seconds_per_step"] for row in rows if "seconds_per_step" in row]:
        found["seconds_per_step"] = statistics.median(times)
    return {name: found[name] for name in ("split", *SCORES, *COSTS) if found.get(name) is not None}
