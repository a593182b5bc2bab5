"""Reads lines of print with a model of multi_object.py, and gives the share of characters wrong.

The .npz has x_train, x_test, text_train and text_test. Each cluster is named from the training
text, as one character or none. Spaces are not scored. The baselines cut the lines otherwise, and
use the same clusters, named anew.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

import scae_jax
from scae_jax.cli import make_parser, run_command

_ROUNDS, _SKIPPING = 8, 4.0  # The cost of a character that has no object.


def aligned(costs: np.ndarray, extra: np.ndarray, missing: float) -> tuple[float, list[int]]:
    """The cheapest edit of [objects, characters]; and each object's character, or -1."""
    ramp = missing * np.arange(costs.shape[1] + 1)
    table = [ramp]
    for row, dropping in zip(costs, extra, strict=True):
        best = np.minimum(table[-1] + dropping, np.append(np.inf, table[-1][:-1] + row))
        table.append(np.minimum.accumulate(best - ramp) + ramp)
    (n, m), places = costs.shape, [-1] * len(costs)
    while n and m:
        paired = table[n - 1][m - 1] + costs[n - 1, m - 1]
        move = np.argmin([paired, table[n - 1][m] + extra[n - 1], table[n][m - 1] + missing])
        places[n - 1] = m - 1 if move == 0 else -1
        n, m = n - (move < 2), m - (move != 1)
    return float(table[-1][-1]), places


def names_of(lines: Sequence[np.ndarray], texts: Sequence[str], clusters: int) -> list[str]:
    """By hard EM, which starts from the characters at about the same place in each line."""
    letters = [*sorted(set("".join(texts))), ""]
    numbers = [np.array([letters.index(x) for x in text]) for text in texts]
    counts = np.zeros((clusters, len(letters)))
    for line, text in zip(lines, numbers, strict=True):
        gaps = np.linspace(0, len(text) - 1, len(line))[:, None] - np.arange(len(text))
        np.add.at(counts, (line[:, None], text), np.exp(-np.square(gaps) / 4))
    counts[:, -1] = counts.sum(axis=1) / 20
    for _ in range(_ROUNDS):
        costs = -np.log((counts + 0.02) / (counts + 0.02).sum(axis=1, keepdims=True))
        counts = np.zeros_like(counts)
        for line, text in zip(lines, numbers, strict=True):
            places = aligned(costs[line][:, text], costs[line, -1] + 1, _SKIPPING)[1]
            np.add.at(counts, (line, np.append(text, -1)[places]), 1)
    return [letters[x] for x in counts.argmax(axis=1)]


def character_error(read: Sequence[str], texts: Sequence[str]) -> float:
    differences = (
        np.not_equal.outer([*map(ord, a)], [*map(ord, b)]) for a, b in zip(read, texts, strict=True)
    )
    return sum(aligned(x, np.ones(len(x)), 1)[0] for x in differences) / sum(map(len, texts))


def main(arguments: list[str]) -> None:
    parser = make_parser("experiments.read_lines", __doc__)
    parser.add_argument("--models", nargs="+", required=True, help="runs that differ in their seed")
    parser.add_argument("--data", required=True, help="the .npz that they were trained on")
    flags = parser.parse_args(arguments)
    arrays, models = np.load(flags.data), [scae_jax.load(x) for x in flags.models]
    measures = scae_jax.extensions.WholeScaeConfig.from_dict(
        models[0].config.model.to_dict()
    ).scenes
    separator = scae_jax.extensions.Separator(jax.device_get(models[0].params["scenery"]), measures)
    pages = scae_jax.data.load(flags.data, full_size=True, label_column="none", invert="auto")
    scenes = [x / np.float32(255) for x in (*pages.train.images, *pages.test.images)]
    train, test = ([x.replace(" ", "") for x in arrays[f"text_{n}"]] for n in ("train", "test"))
    for method, found in {
        "This model": list(separator(scenes)),
        "A threshold": [separator.baseline(x, False) for x in scenes],
        "A watershed": [separator.baseline(x, True) for x in scenes],
    }.items():
        cutouts = itertools.chain(*(sorted(x, key=lambda own: own.corner[1]) for x in found))
        pictures = separator.pictures(cutouts, scenes[0].shape[2]) / np.float32(255)
        for name, model in zip(flags.models, models, strict=True):
            clusters = _clusters(model, pictures)
            lines = np.split(clusters, np.cumsum([len(x) for x in found])[:-1])
            names = names_of(lines[: len(train)], train, len(model.centres))
            read = ["".join(names[x] for x in line) for line in lines[len(train) :]]
            print(f"{method}, {name}: {character_error(read, test):.1%} of test characters wrong.")


def _clusters(model: Any, pictures: np.ndarray) -> np.ndarray:
    def run(params: Any, batch: Any) -> Any:
        return model.module.apply({"params": params}, batch).posterior_presence.argmax(axis=1)

    mapped = scae_jax.training.ExampleMap(run, scae_jax.training.Devices(), 64)
    return np.asarray(mapped(model.params, pictures))


if __name__ == "__main__":
    run_command(main)
