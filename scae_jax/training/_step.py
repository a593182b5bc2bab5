"""The pure training step, written for one device of a named axis."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

AXIS = "devices"

Params = Any
Batch = Mapping[str, Array]
Metrics = dict[str, Array]
Loss = Callable[..., tuple[Array, Metrics]]  # As `Objective.loss`.


class Step(flax.struct.PyTreeNode):
    """What a loss may know of the step that it is computed for."""

    keys: Array  # A random key for each example, the same on any number of devices.
    number: Any = 0  # From 0.
    state: Any = None  # The task's own, as `init_state` or `revise` last returned it.
    axis_name: str | None = flax.struct.field(pytree_node=False, default=None)  # Of the devices.


class Objective(Protocol):
    """What the trainer needs of a model. `Task` explains each."""

    @property
    def examples(self) -> Mapping[str, np.ndarray]: ...

    def init(self, key: Array) -> Params: ...

    def init_state(self) -> Any: ...

    def loss(self, params: Params, batch: Batch, step: Step) -> tuple[Array, Metrics]: ...

    def rates(self, params: Params) -> Params: ...

    def revise(self, params: Params, state: Any) -> Any: ...


class TrainState(flax.struct.PyTreeNode):
    step: Array
    key: Array  # Raw key data, which never changes: all randomness is folded from it.
    params: Params
    optimizer: optax.OptState
    task_state: Any = None


def example_keys(key: Array, indices: Array) -> Array:
    return jax.vmap(jax.random.fold_in, (None, 0))(key, indices)


def train_step(
    loss_of: Loss,
    optimizer: optax.GradientTransformation,
    local_batch_size: int,
    state: TrainState,
    batch: Batch,
) -> tuple[TrainState, Metrics]:
    positions = jax.lax.axis_index(AXIS) * local_batch_size + jnp.arange(local_batch_size)
    step_key = jax.random.fold_in(jax.random.wrap_key_data(state.key), state.step)
    step = Step(example_keys(step_key, positions), state.step, state.task_state, AXIS)
    with_gradients = jax.value_and_grad(loss_of, has_aux=True)
    (loss, metrics), gradients = with_gradients(state.params, batch, step)
    metrics = {"loss": loss, **metrics}
    if jax.lax.axis_size(AXIS) > 1:  # A CPU would otherwise copy every gradient.
        gradients, metrics = jax.lax.pmean((gradients, metrics), AXIS)
    with jax.named_scope("optimizer"):
        updates, optimizer_state = optimizer.update(gradients, state.optimizer, state.params)
        params = optax.apply_updates(state.params, updates)
    return state.replace(step=state.step + 1, params=params, optimizer=optimizer_state), metrics


def repeat_step(
    step: Callable[[TrainState, Any], tuple[TrainState, Metrics]],
    state: TrainState,
    inputs: Any,
    count: Array,
    capacity: int,
) -> tuple[TrainState, Metrics]:
    """Takes `count` steps on inputs stacked `capacity` deep, and stacks their metrics likewise.

    One program serves every count, so results do not depend on where dispatches end. It always
    loops `capacity` times, and drops what the steps past `count` change: a GPU's host would wait
    at every step to read a traced count or a condition.
    """
    if capacity == 1:
        state, metrics = step(state, jax.tree.map(lambda x: x[0], inputs))
        return state, {name: value[None] for name, value in metrics.items()}

    names: list[str] = []

    def advance(state: TrainState, turn: tuple[Array, Any]) -> tuple[TrainState, Array]:
        is_wanted, inputs = turn
        after, metrics = step(state, inputs)
        names[:] = metrics
        kept = jax.tree.map(lambda new, old: jnp.where(is_wanted, new, old), after, state)
        return kept, jnp.stack(list(metrics.values()))  # One array is stored with one launch.

    state, history = jax.lax.scan(advance, state, (jnp.arange(capacity) < count, inputs))
    return state, dict(zip(names, history.T, strict=True))
