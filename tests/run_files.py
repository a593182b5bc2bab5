"""Looks inside run folders."""

import json

import jax
import numpy as np

from scae_jax.runs import open_run


def rows(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def results(folder):
    return json.loads((folder / "results.json").read_text())


def checkpoints(folder):
    return sorted(int(path.name) for path in (folder / "checkpoints").iterdir())


def figures(folder):
    return {path.stem for path in (folder / "figures").glob("*.png")}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def assert_same_run(folder, other):
    """Bit for bit, but for the timings."""
    found, wanted = ([row | {"seconds_per_step": 0} for row in rows(f)] for f in (folder, other))
    assert found == wanted
    assert results(folder) == results(other)
    jax.tree.map(np.testing.assert_array_equal, *(open_run(f).params for f in (folder, other)))
