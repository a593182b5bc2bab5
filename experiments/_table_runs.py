"""Trains a table's rows, as one sweep for each of its configs."""

import argparse
import itertools
import json
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax

from experiments._affnist import affnist_accuracy, read_affnist
from experiments._published import TABLES, Row, Table
from scae_jax import InputError
from scae_jax.cli import call, format_table, load_config, output_folder, write_text


def run_table(flags: argparse.Namespace, overrides: Sequence[str]) -> int:
    table, seeds = TABLES[flags.table], list(dict.fromkeys(flags.seeds))
    overrides = ["--config.evaluation.affine"] * (flags.table == "scae_2") + [*overrides]
    affnist = read_affnist(flags.affnist) if flags.affnist else None
    print(_cost(table, overrides, len(seeds), not flags.untimed), flush=True)
    if flags.cost:
        return 0

    folder = output_folder(flags.workdir or Path("runs", flags.table))
    lines: list[dict[str, str]] = []
    for config, rows in table.items():
        own = folder / config.replace(".py", "").replace(":", "-")
        arguments = [f"--config=configs/{config}", f"--workdir={own}", *overrides]
        arguments += [f"--data_dir={flags.data_dir}"] * bool(flags.data_dir)
        arguments += [word for row in rows[1:] for word in ("--row", row.name, *row.fields)]
        if status := call("sweep", [*arguments, "--seeds", *map(str, seeds)]):
            return status
        if jax.process_index():
            continue
        runs = json.loads((own / "sweep.json").read_bytes())["runs"]
        for run in runs:
            if affnist and "split" in run:  # Otherwise it diverged.
                run["affnist"] = affnist_accuracy(own / run["folder"], *affnist)
        for number, row in enumerate(rows):
            lines += _lines(row, runs[number * len(seeds) :][: len(seeds)])
    if lines:
        print(text := format_table(lines) + "\n")
        print(f"Saved as {_saved(folder, text)}.")
    return 0


def _cost(table: Table, overrides: Sequence[str], seeds: int, is_timed: bool) -> str:
    def steps_of(name: str, row: Row) -> int:
        fields = [*overrides, *(f"--config.{field}" for field in row.fields)]
        return int(load_config(f"configs/{name}", fields).steps)

    steps = {name: seeds * sum(steps_of(name, x) for x in rows) for name, rows in table.items()}
    text = (
        f"{seeds * sum(map(len, table.values()))} runs have {sum(steps.values()):,} steps in all."
    )
    if not is_timed:
        return text
    hours = sum(count * _step_seconds(name, overrides) for name, count in steps.items()) / 3600
    return f"{text} From their start, those take about {hours:,.1f} hours here, on one device."


def _step_seconds(name: str, overrides: Sequence[str]) -> float:
    """Of the fastest implementation, on made-up data."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "times.json")
        call("time-step", [f"--config=configs/{name}", "--repeats=3", f"--json={path}", *overrides])
        rows = json.loads(path.read_bytes())["rows"]
    if not (times := [statistics.median(row["seconds"]) for row in rows if row["seconds"]]):
        raise InputError(f"No step of {name} could be timed, for the reason above. Try --untimed.")
    return float(min(times))


def _lines(row: Row, runs: list[dict[str, Any]]) -> Iterator[dict[str, str]]:
    for score in dict.fromkeys([*row.published, "affnist", "affine_lin_match"]):
        theirs = row.published.get(score)
        values = [100 * run[score] for run in runs if score in run]
        each = (f"{100 * run[score]:.2f}" if score in run else "-" for run in runs)
        if values or theirs is not None:
            yield {
                "Row": row.name,
                "Score, %": {"affine_lin_match": "affnist stand-in"}.get(score, score),
                "Published": "" if theirs is None else f"{theirs:g}",
                "Here": f"{statistics.mean(values):.2f}" if values else "",
                "Each seed": " ".join(each),
            }


def _saved(folder: Path, text: str) -> Path:
    """An earlier table may hold a user's edits, so none is replaced."""
    paths = (folder / f"table{f'-{n}' * (n > 1)}.md" for n in itertools.count(1))
    path = next(x for x in paths if not x.exists() or x.read_bytes() == text.encode())
    write_text(path, text)
    return path
