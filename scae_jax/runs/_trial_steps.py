"""Runs a task's real training step on this host's devices, to compare implementations."""

import dataclasses
import math
from time import perf_counter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from scae_jax.tasks import Task
from scae_jax.training._config import TrainingConfig
from scae_jax.training._step import Params, TrainState
from scae_jax.training._trainer import Trainer

_STEPS_PER_DISPATCH, _TIMED_DISPATCHES = 4, 3

_ROUNDING = 2.0**-21  # A few of float32's last bits.
_NOISE_MARGIN = 10
# Shares of a value: what may differ on top of the noise, and what may at most with it.
_TOLERANCE, _REDUCED_PRECISION_TOLERANCE, _LARGEST_ERROR = 2e-3, 3e-2, 0.25
_NEGLIGIBLE = 1e-5  # Of a small value.

# It leaves the parameters alone, so that differences cannot grow from step to step.
_SUM_GRADIENTS = optax.flatten(
    optax.GradientTransformation(
        jnp.zeros_like, lambda gradient, total, _: (jnp.zeros_like(gradient), total + gradient)
    )
)


@dataclasses.dataclass(frozen=True)
class Outcome:
    terms: dict[str, float]
    gradients: dict[str, np.ndarray]


class Steps:
    """The trainer's own program, with an optimizer that only adds up gradients."""

    def __init__(self, task: Task[Any], batch_per_device: int) -> None:
        config = TrainingConfig(
            steps=_STEPS_PER_DISPATCH * (1 + _TIMED_DISPATCHES),
            batch_size=batch_per_device * len(task.devices),
            log_every=_STEPS_PER_DISPATCH,
            steps_per_dispatch=_STEPS_PER_DISPATCH,
            resident_megabytes=task.config.resident_megabytes,
        )
        self._task_state = task.init_state()
        self._trainer = Trainer(task, config, task.devices, _SUM_GRADIENTS)

    def outcome(self, params: Params) -> Outcome:
        reports = self._start(params)
        # An accuracy jumps when rounding breaks a tie.
        terms = {name: x for name, x in next(reports).metrics.items() if name != "accuracy"}
        rest, gradients = np.asarray(self._trainer.state.optimizer, np.float64), {}
        for path, leaf in jax.tree.leaves_with_path(params):
            name = jax.tree_util.keystr(path, simple=True, separator=".")
            gradients[name], rest = np.split(rest, [leaf.size])
        return Outcome(terms, gradients)

    def seconds_per_step(self, params: Params) -> float:
        ends = [perf_counter() for _ in self._start(params)]
        return float(np.diff(ends).min()) / _STEPS_PER_DISPATCH

    def _start(self, params: Params) -> Any:
        key = jax.random.key_data(jax.random.key(0))
        total = np.zeros(sum(leaf.size for leaf in jax.tree.leaves(params)), np.float32)
        return self._trainer.run(TrainState(jnp.int32(0), key, params, total, self._task_state))


def disagreement(found: Outcome, reference: Steps, params: Params, precision: str) -> str | None:
    """What in `found` differs from the reference by more than rounding explains.

    Routing with a tiny variance amplifies rounding a thousandfold, and other steps hardly at all.
    So the reference also runs with its parameters changed in their last bits, which measures that.
    """
    tolerance = _TOLERANCE if precision == "float32" else _REDUCED_PRECISION_TOLERANCE
    generator = np.random.default_rng(0)
    rounded = jax.tree.map(
        lambda x: np.asarray(x * generator.normal(1, _ROUNDING, x.shape), x.dtype), params
    )
    wanted, noisy = reference.outcome(params), reference.outcome(rounded)
    length = math.hypot(*map(np.linalg.norm, wanted.gradients.values()))
    # A small value may be nothing but noise, as is the gradient of a bias before a softmax.
    for kind, label, small in ("terms", "", 1.0), ("gradients", "the gradient of ", length / 100):
        for name, value in getattr(wanted, kind).items():
            size = float(np.linalg.norm(value))
            error, noise = (np.linalg.norm(getattr(x, kind)[name] - value) for x in (found, noisy))
            allowed = tolerance * size + _NOISE_MARGIN * noise + _NEGLIGIBLE * small
            if not error <= min(allowed, _LARGEST_ERROR * max(size, small)):
                return f"{label}{name} differs by {error / max(size, _NEGLIGIBLE * small):.1%}"
    return None
