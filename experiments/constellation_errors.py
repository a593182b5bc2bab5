"""Says where a model of constellations errs, and whether its loss or its encoder is to blame.

The encoder is shown each true constellation alone, and the votes for all of them are pooled. If
those explain the points better than the model's own answer does, its loss prefers the right
grouping, and the encoder has failed to find it. The truth only serves this diagnosis.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

import scae_jax
from scae_jax import evaluation, ops
from scae_jax.cli import format_table, make_parser, run_command

_SHAPES = 3


def authors_error(assignment: np.ndarray, owner: np.ndarray, presence: np.ndarray) -> float:
    """By the released code's rule, which can only lose right points.

    If an example's points, absent ones too, go to n objects, it counts only objects 0 to n - 1.
    """
    used = np.array([len(set(row)) for row in assignment])
    counted = presence * (assignment < used[:, None])
    right = (1 - evaluation.segmentation_error(assignment, owner, counted)) * counted.sum()
    return float(1 - right / presence.sum())


def _explained(module: Any, params: Any, drawn: Any) -> dict[str, Array]:
    def run(presence: Array) -> Any:
        return module.apply({"params": params}, drawn.points, presence)

    def alone(shape: int) -> tuple[Array, Array, Array]:
        presence = drawn.presence * (drawn.owner == shape)
        objects = run(presence).objects
        weight = objects.vote_presence * presence.max(axis=1)[:, None, None]
        return objects.votes[..., 2], objects.scale, weight

    own, batch = run(drawn.presence), len(drawn.points)
    votes, *rest = map(jnp.hstack, zip(*map(alone, range(_SHAPES)), strict=True))
    rest = [x.reshape(batch, -1) for x in rest]
    pooled = ops.point_mixture(drawn.points, drawn.presence, votes.reshape(batch, -1, 2), *rest)
    return {
        "own": own.assignment,
        "pooled": pooled.winner // own.objects.scale.shape[-1],
        "gain": pooled.log_prob - own.mixture.log_prob,
    }


def diagnosis(run: Any) -> dict[str, float]:
    keys = jax.random.split(jax.random.key(1), run.task.config.evaluation.examples)
    drawn = jax.jit(run.task.draw)(keys)
    explain = jax.jit(functools.partial(_explained, run.task.module))
    found = jax.device_get(explain(run.params, drawn))
    own, owner, presence = found["own"], np.asarray(drawn.owner), np.asarray(drawn.presence)
    seen = [[x[kept > 0] for x, kept in zip(y, presence, strict=True)] for y in (own, owner)]
    objects, shapes = (np.array([len(set(x)) for x in rows]) for rows in seen)
    pairs = np.array([len(set(zip(*x, strict=True))) for x in zip(*seen, strict=True)])
    is_wrong = (pairs > shapes) | (pairs > objects)

    def error(rows: np.ndarray) -> float:
        return evaluation.segmentation_error(own[rows], owner[rows], presence[rows])

    return {
        "Error": error(shapes > 0),
        "By the authors' metric": authors_error(own, owner, presence),
        **{f"Examples with {n} of the shapes": error(shapes == n) for n in range(1, _SHAPES + 1)},
        "Shown one at a time": evaluation.segmentation_error(found["pooled"], owner, presence),
        "Wrong examples that this explains better": float(np.mean(found["gain"][is_wrong] > 0)),
    }


def main(arguments: list[str]) -> None:
    parser = make_parser("experiments.constellation_errors", __doc__)
    parser.add_argument("--workdirs", nargs="+", required=True, help="runs of constellation.py")
    runs = {name: scae_jax.runs.open_run(name) for name in parser.parse_args(arguments).workdirs}
    if others := [name for name, x in runs.items() if x.task.config.task != "constellation"]:
        raise scae_jax.InputError(f"{others[0]} is no run of constellation.py. Name one that is.")
    columns = {name: diagnosis(run) for name, run in runs.items()}
    rows = [
        {"%": row} | {name: f"{100 * x[row]:.1f}" for name, x in columns.items()}
        for row in next(iter(columns.values()))
    ]
    print(format_table(rows))


if __name__ == "__main__":
    run_command(main)
