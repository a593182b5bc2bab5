"""The pure training step, written for one device of a named axis."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

AXIS = "devices"
_TINY = 3  # The entries of a colour.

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


def _train_step(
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


def train_steps(
    loss: Loss,
    optimizer: optax.GradientTransformation,
    local_batch_size: int,
    batch_of: Callable[[Any], Batch],
    state: TrainState,
    inputs: Any,
    count: Array,
) -> tuple[TrainState, Metrics]:
    """Takes `count` steps on stacked inputs, and stacks their metrics likewise.

    One program serves every count, so results do not depend on where dispatches end. It always
    loops over all inputs, and drops what the steps past `count` change: a GPU's host would wait
    at every step to read a traced count or a condition.
    """
    capacity = len(jax.tree.leaves(inputs)[0])
    if capacity == 1:  # Joining the parameters would only add a copy.
        batch = batch_of(jax.tree.map(lambda x: x[0], inputs))
        state, metrics = _train_step(loss, optimizer, local_batch_size, state, batch)
        return state, {name: value[None] for name, value in metrics.items()}

    vector, unravel = ravel_pytree(state.params)
    loss, optimizer = _flattened(loss, optimizer, unravel)
    names: list[str] = []

    def advance(state: TrainState, turn: tuple[Array, Any]) -> tuple[TrainState, Array]:
        is_wanted, inputs = turn
        after, metrics = _train_step(loss, optimizer, local_batch_size, state, batch_of(inputs))
        names[:] = metrics
        kept = jax.tree.map(lambda new, old: jnp.where(is_wanted, new, old), after, state)
        return kept, jnp.stack(list(metrics.values()))  # One array is stored with one launch.

    turns = jnp.arange(capacity) < count, inputs
    state, history = jax.lax.scan(advance, state.replace(params=vector), turns)
    return state.replace(params=unravel(state.params)), dict(zip(names, history.T, strict=True))


def _flattened(
    loss: Loss, optimizer: optax.GradientTransformation, unravel: Callable[[Array], Params]
) -> tuple[Loss, optax.GradientTransformation]:
    """For parameters in one vector, since a GPU launches a kernel for each array that it updates.

    The optimizer's state stays as it is. The compiler drops a split that is joined again.
    """

    def flat_loss(vector: Array, *arguments: Any) -> Any:
        return loss(jax.tree.map(_set_apart, unravel(vector)), *arguments)

    def update(gradients: Array, state: Any, vector: Array) -> tuple[Array, Any]:
        updates, state = optimizer.update(unravel(gradients), state, unravel(vector))
        return ravel_pytree(updates)[0], state

    return flat_loss, optax.GradientTransformation(optimizer.init, update)


def _set_apart(array: Array) -> Array:
    """Else a tiny array's gradient reads the vector during the update, which then copies it all."""
    return jax.lax.optimization_barrier(array) if array.size <= _TINY else array
