"""Attacks trained classifiers, and presents how they hold up."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from tqdm import tqdm

from scae_jax import InputError
from scae_jax.cli import format_table, save_figure, write_json
from scae_jax.evaluation import gradient_sign_attack
from scae_jax.plots import curves
from scae_jax.runs import open_run
from scae_jax.tasks import ClassifierTask

_REACH = {"untargeted": 1.0, "targeted": 0.5}
_SCORE = {"untargeted": "accuracy", "targeted": "success"}


@dataclasses.dataclass(frozen=True)
class Budget:
    examples: int
    points: int
    bim_steps: int
    largest_epsilon: float
    loss: str


class _Classifier:
    """A trained run, as a function of stored images scaled to 0..1."""

    def __init__(self, workdir: str, data_dir: str | None, loss: str) -> None:
        run = open_run(workdir, data_dir=data_dir)
        if not isinstance(run.task, ClassifierTask):
            raise InputError(f"{workdir} is not a classifier. Name an EM capsules or CNN run.")
        if run.task.splits.dataset.is_multi_label:
            raise InputError(f"{workdir} is multi-label. Name a run with one class for each image.")
        self.name, self.task, self._params = workdir, run.task, run.params
        self.predict = functools.partial(run.task.map(self._predict), run.params)
        own = functools.partial(run.task.example_losses, step=jnp.asarray(run.step))
        self._options: dict[str, Any] = {"loss": own} if loss == "training" else {}
        self._attack_map = run.task.map(self._attack)

    def attack(self, images: np.ndarray, labels: np.ndarray, **settings: Any) -> np.ndarray:
        return np.asarray(self._attack_map((self._params, settings), images, labels))

    def _logits(self, params: Any, images: Array) -> Array:
        return self.task.logits(params, self.task.centred(images * 255))

    def _predict(self, params: Any, images: Array) -> Array:
        return self._logits(params, images).argmax(axis=-1)

    def _attack(self, shared: tuple[Any, dict[str, Any]], images: Array, labels: Array) -> Array:
        params, settings = shared
        logits_of = functools.partial(self._logits, params)
        return gradient_sign_attack(logits_of, images, labels, **settings, **self._options)


def measure(
    workdirs: Sequence[str],
    transfer_from: str | None,
    data_dir: str | None,
    budget: Budget,
    output: Path,
) -> None:
    models = [_Classifier(workdir, data_dir, budget.loss) for workdir in workdirs]
    matches = [(model, [model]) for model in models]
    if transfer_from:
        matches.append((_Classifier(transfer_from, data_dir, budget.loss), models))
    if len({attacker.task.sources for attacker, _ in matches}) > 1:
        raise InputError("These runs were trained on different data. Compare runs on the same.")

    test = models[0].task.splits.held_out("test")[1].at_most(budget.examples)
    images, labels = test.images.astype(np.float32) / 255, np.asarray(test.labels)
    classes = models[0].task.classes
    wrong = (labels + np.random.RandomState(0).randint(1, classes, len(labels))) % classes
    methods = {"FGSM": 1, "BIM": budget.bim_steps}
    trials = itertools.product(matches, _REACH, methods, range(budget.points + 1))

    rows = []
    for (attacker, victims), goal, method, point in tqdm(list(trials), "Attacking", disable=None):
        epsilon = budget.largest_epsilon * _REACH[goal] * point / budget.points
        targeted = goal == "targeted"
        aims = wrong if targeted else labels
        settings = {"epsilon": np.float32(epsilon), "steps": methods[method], "targeted": targeted}
        attacked = attacker.attack(images, aims, **settings) if point else images
        rows += [
            {
                "model": victim.name,
                "made_with": attacker.name,
                "goal": goal,
                "method": method,
                "epsilon": epsilon,
                _SCORE[goal]: float(np.mean(victim.predict(attacked) == aims)),
            }
            for victim in victims
        ]
    record = {"examples": len(test), "bim_steps": budget.bim_steps, "loss": budget.loss}
    write_json(output / "robustness.json", record | {"rows": rows})
    _present(rows, output)


def _present(rows: list[dict[str, Any]], output: Path) -> None:
    panels: dict[str, dict[str, dict[float, float]]] = {}
    for row in rows:
        title = f"{row['method']}, {row['goal']}: {_SCORE[row['goal']]}"
        transferred = f" from {row['made_with']}" if row["made_with"] != row["model"] else ""
        line = panels.setdefault(title, {}).setdefault(row["model"] + transferred, {})
        line[row["epsilon"]] = row[_SCORE[row["goal"]]]
    for title, lines in panels.items():
        table = [
            {f"{title} at epsilon": name} | {f"{x:.3g}": f"{y:.1%}" for x, y in points.items()}
            for name, points in lines.items()
        ]
        print(format_table(table), end="\n\n")
    save_figure(output / "robustness.png", curves(panels, "Epsilon"))
    print(f"Saved as robustness.json and robustness.png in {output}.")
