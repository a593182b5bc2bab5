"""The training loop."""

import dataclasses
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from scae_jax import InputError
from scae_jax.training import _hosts
from scae_jax.training._config import TrainingConfig
from scae_jax.training._devices import Devices, compiler_options
from scae_jax.training._feed import Feed, prefetch
from scae_jax.training._optimizers import make_optimizer
from scae_jax.training._step import Objective, Params, TrainState, train_steps

_ACCELERATOR_STEPS_PER_DISPATCH = 20
_LARGE_WORKSPACE = 100e6  # Bytes.


class DivergedError(InputError):
    """Training reached a number that is not finite."""


@dataclasses.dataclass(frozen=True)
class Progress:
    step: int
    metrics: dict[str, float]  # Of that step.
    seconds: float  # Spent training since the last report.
    paused: bool  # If so, nothing is in flight, and `Trainer.state` is that of `step`.
    stopping: bool  # `should_stop` said so, and the next pause is the end.


def _optimizer(objective: Objective, config: TrainingConfig) -> optax.GradientTransformation:
    def rates(params: Params) -> Params:
        return _where_frozen(config, lambda _: 0.0, objective.rates(params))

    return make_optimizer(config.optimizer, config.steps, config.batch_size, rates)


def _where_frozen(config: TrainingConfig, change: Callable[[Any], Any], params: Params) -> Params:
    if unknown := [stage for stage in config.freeze if stage not in params]:
        raise InputError(f"freeze names {unknown[0]!r}, and the stages are {', '.join(params)}.")
    frozen = {stage: jax.tree.map(change, params[stage]) for stage in config.freeze}
    return {**params, **frozen} if frozen else params


def _initialize(objective: Objective, config: TrainingConfig, seed: int) -> TrainState:
    init_key, key = jax.random.split(jax.random.key(seed))
    params = _where_frozen(config, lambda x: x, objective.init(init_key))  # To check the names.
    moments = _optimizer(objective, config).init(params)
    task_state = jax.tree.map(jnp.asarray, objective.init_state())
    return TrainState(jnp.int32(0), jax.random.key_data(key), params, moments, task_state)


def initial_state(objective: Objective, config: TrainingConfig) -> TrainState:
    # It runs once, and optimising it takes a CPU ten times longer than running it unoptimised.
    options = compiler_options(jax.default_backend(), xla_backend_optimization_level=0)
    initialize = functools.partial(_initialize, objective, config)
    return jax.jit(initialize, compiler_options=options)(config.seed)


def abstract_state(objective: Objective, config: TrainingConfig) -> TrainState:
    """The state's shapes and types, without computing it."""
    return jax.eval_shape(functools.partial(_initialize, objective, config), 0)


def _intervals(config: TrainingConfig) -> list[int]:
    """The steps between pauses of each kind."""
    kinds = config.log_every, config.eval_every, config.checkpoint_every, config.revise_every
    return [interval for interval in kinds if interval]


def _capacity(config: TrainingConfig, platform: str) -> int:
    """Steps in a dispatch. One that a pause cuts short takes as long, so this fits the pauses."""
    usual = 1 if platform == "cpu" else _ACCELERATOR_STEPS_PER_DISPATCH
    interval = min(_intervals(config))
    most = min(config.steps_per_dispatch or usual, interval)
    return min(range(most, (most - 1) // 2, -1), key=lambda capacity: -interval % capacity)


class Trainer:
    def __init__(
        self,
        objective: Objective,
        config: TrainingConfig,
        devices: Devices,
        optimizer: optax.GradientTransformation | None = None,
    ) -> None:
        self._objective, self._config, self._devices = objective, config, devices
        local_batch_size = devices.local_batch_size(config.batch_size)
        optimizer = optimizer or _optimizer(objective, config)
        self._capacity = _capacity(config, devices.platform)
        self.feed = Feed(objective.examples, devices, config, self._capacity)

        def loss(params: Params, *arguments: Any) -> Any:
            return objective.loss(_where_frozen(config, jax.lax.stop_gradient, params), *arguments)

        def dispatch(state: TrainState, resident: Any, inputs: Any, count: jax.Array) -> Any:
            batch_of = functools.partial(self.feed.batch, resident)
            return train_steps(loss, optimizer, local_batch_size, batch_of, state, inputs, count)

        # A CPU's step is in our kernels, so XLA's hundreds of small loops need little polish.
        self.dispatch = devices.map(dispatch, donated=(0,), xla_backend_optimization_level=1)
        self._compiled: Any = None
        self._state: Any = None

    @property
    def state(self) -> TrainState:
        """A host copy of the latest state, which is certain to be finite."""
        state: TrainState = self._devices.first(self._state)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
            raise DivergedError(f"The parameters are not finite after step {state.step}.")
        return state

    @functools.cached_property
    def _workspace(self) -> int:
        return int(self._compiled.memory_analysis().temp_size_in_bytes)

    def costs(self) -> dict[str, float]:
        """Once it has run. Memory is the compiler's count for one device, less resident data."""
        devices = len(self._devices)
        state, params = (jax.tree.leaves(x) for x in (self._state, self._state.params))
        held = self._workspace + sum(x.nbytes for x in state) / devices
        return {"parameters": sum(x.size for x in params) // devices, "step_megabytes": held / 1e6}

    def run(
        self, state: TrainState, should_stop: Callable[[], bool] = lambda: False
    ) -> Iterator[Progress]:
        """Trains from `state` to the configured step, reporting after every dispatch.

        It pauses wherever a log row, evaluation, checkpoint or revision is due, and before it ends.
        Otherwise the next dispatch is usually running when one is reported.
        """
        plan = self._plan(int(state.step))
        self._state = self._devices.replicate(state)
        del state
        in_flight: list[tuple[range, Any]] = []
        clock = None
        for steps, *inputs in prefetch(self._inputs, plan):
            if self._compiled is None:
                self._compiled = self.dispatch.lower(self._state, *inputs).compile()
            # On a CPU, a dispatch that waits its turn already holds a workspace of its own.
            runs_ahead = self._devices.platform != "cpu" or self._workspace < _LARGE_WORKSPACE
            clock = clock or time.perf_counter()
            self._revise_if_due(steps.start)
            self._state, metrics = self._compiled(self._state, *inputs)
            in_flight.append((steps, metrics))
            pausing, stopping = self._next_pause(steps.start) == steps.stop, should_stop()
            if self._devices.hosts > 1:  # They must all stop at the same step.
                stopping = pausing and bool(_hosts.gather(stopping).any())
            pausing = pausing or stopping
            while len(in_flight) > (1 if runs_ahead and not pausing else 0):
                done, metrics = in_flight.pop(0)
                last = self._check(done, metrics)
                seconds = time.perf_counter() - clock
                yield Progress(done.stop, last, seconds, pausing and not in_flight, stopping)
                clock = time.perf_counter()
            if stopping:
                return

    def _revise_if_due(self, step: int) -> None:
        """After that step's checkpoint, so that a run resumed from it does the same."""
        interval = self._config.revise_every
        if step and interval and step % interval == 0:
            state = self.state
            revised = _hosts.from_lead(self._objective.revise(state.params, state.task_state))
            self._state = self._devices.replicate(state.replace(task_state=revised))

    def _next_pause(self, step: int) -> int:
        return min(self._config.steps, *((step // n + 1) * n for n in _intervals(self._config)))

    def _plan(self, step: int) -> Iterator[range]:
        while step < self._config.steps:
            stop = min(step + self._capacity, self._next_pause(step))
            yield range(step, stop)
            step = stop

    def _inputs(self, steps: range) -> tuple[Any, ...]:
        """These steps, and what their dispatch takes after the state."""
        count = self._devices.replicate(np.int32(len(steps)))
        return steps, self.feed.resident, self.feed.inputs(steps.start), count

    def _check(self, steps: range, metrics: Any) -> dict[str, float]:
        """Waits for a dispatch, and returns the metrics of its last step."""
        history = self._devices.first(metrics)
        for step, loss in zip(steps, history["loss"], strict=False):
            if not np.isfinite(loss):
                raise DivergedError(f"The loss is {loss} at step {step + 1}.")
        return {name: float(values[len(steps) - 1]) for name, values in history.items()}
