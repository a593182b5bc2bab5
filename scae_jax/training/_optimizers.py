"""Optimizers and learning-rate schedules."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal

import jax
import optax
from jaxtyping import Array

from scae_jax import InputError
from scae_jax.settings import Count, CountOrZero, Fraction, Names, NonNegative, Positive, Settings

Rates = Callable[[Any], Any]

_MUON_RMS = 0.3  # Of an update, in units of the rate. It is about Adam's, so one rate suits both.


class OptimizerConfig(Settings):
    # `tf_adam` and `rmsprop` are TensorFlow 1's, and the latter has a momentum of 0.9.
    # `muon` is Muon for the kernels of layers, and Adam for all else.
    name: Literal["rmsprop", "adam", "tf_adam", "muon"] = "rmsprop"
    learning_rate: Positive = 1e-4  # The largest rate of the schedule.
    # Keeps a division finite. 0 is 0.01 / batch^2 for RMSProp, and 1e-8 for Adam.
    epsilon: NonNegative = 0.0
    # How the rate changes. A cosine falls to 0 at the last step.
    schedule: Literal["constant", "cosine", "exponential"] = "constant"
    warmup_steps: CountOrZero = 0  # The steps over which the rate first rises.
    # The factor by which the exponential schedule falls in `decay_steps`.
    decay_rate: Fraction = 0.96
    decay_steps: Count = 20_000  # See `decay_rate`.
    weight_decay: NonNegative = 0.0  # An L2 penalty on every parameter.
    # Each step shrinks the arrays of two or more axes by this times the rate, as AdamW does.
    decoupled_decay: NonNegative = 0.0
    clip_norm: NonNegative = 0.0  # The largest norm of the whole gradient. 0 sets no limit.
    clip_value: NonNegative = 0.0  # The largest entry of the gradient, after `clip_norm`; or 0.
    template_boost: Positive = 1.0  # A factor on the rate of an SCAE's templates and their opacity.
    # Keeps Muon to the kernels of these stages, named by their keys in `params`.
    muon_stages: Names = ()


def make_schedule(config: OptimizerConfig, steps: int) -> optax.Schedule:
    rate = config.learning_rate
    schedule = {
        "constant": optax.constant_schedule(rate),
        "cosine": optax.cosine_decay_schedule(rate, max(1, steps - config.warmup_steps)),
        "exponential": optax.exponential_decay(rate, config.decay_steps, config.decay_rate),
    }[config.schedule]
    if not config.warmup_steps:
        return schedule
    warmup = optax.linear_schedule(rate / config.warmup_steps, rate, config.warmup_steps)
    return optax.join_schedules([warmup, schedule], [config.warmup_steps])


def make_optimizer(
    config: OptimizerConfig, steps: int, batch_size: int, rates: Rates | None = None
) -> optax.GradientTransformation:
    """`rates` gives, for the parameters, a factor on the learning rate of each array."""
    schedule = make_schedule(config, steps)
    if config.name == "adam":
        core = optax.adam(schedule, eps=config.epsilon or 1e-8)
    elif config.name == "muon":
        core = optax.contrib.muon(
            schedule,
            eps=config.epsilon or 1e-8,
            consistent_rms=_MUON_RMS,
            muon_weight_dimension_numbers=functools.partial(_muon_axes, config.muon_stages),
        )
    elif config.name == "tf_adam":
        # TensorFlow 1 adds epsilon before it corrects the bias, which slows tiny gradients.
        def epsilon(count: Array) -> Array:
            return (config.epsilon or 1e-8) * jax.lax.rsqrt(1 - 0.999 ** (count + 1.0))

        core = optax.inject_hyperparams(optax.adam, ("b1", "b2", "eps_root"))(schedule, eps=epsilon)
    else:
        # TensorFlow 1's: the accumulator starts at 1, epsilon is inside the root, and the rate
        # is applied before the momentum.
        core = optax.rmsprop(
            schedule,
            decay=0.9,
            momentum=0.9,
            eps=config.epsilon or 0.01 / batch_size**2,
            initial_scale=1.0,
            eps_in_sqrt=True,
        )
    clip = optax.clip_by_global_norm(config.clip_norm) if config.clip_norm else optax.identity()
    update = optax.chain(  # Checkpoints know these three by their places.
        optax.chain(clip, optax.clip(config.clip_value)) if config.clip_value else clip,
        optax.add_decayed_weights(config.weight_decay) if config.weight_decay else optax.identity(),
        core,
    )

    def scale(updates: Any, params: Any) -> Any:
        return jax.tree.map(operator.mul, updates, rates(params)) if rates else updates

    # One long vector compiles much faster than a hundred arrays, but Muon needs their shapes.
    update = update if config.name == "muon" else optax.flatten(update)
    if decay := config.decoupled_decay:
        shrink = optax.add_decayed_weights(lambda step: -decay * schedule(step), _matrices)
        update = optax.chain(update, shrink)
    return optax.chain(update, optax.stateless(scale))


def _muon_axes(stages: Sequence[str], params: Any) -> Any:
    """Muon (Jordan et al., 2024) takes the kernels of `stages`, or of all if none is named."""
    if unknown := [stage for stage in stages if stage not in params]:
        raise InputError(
            f"optimizer.muon_stages names {unknown[0]!r}, and the stages are {', '.join(params)}."
        )

    def axes(path: tuple[Any, ...], array: Array) -> Any:
        names = jax.tree_util.keystr(path, simple=True, separator="/").split("/")
        if "kernel" not in names[-1] or array.ndim < 2 or (stages and names[0] not in stages):
            return None
        # A convolution reads its whole window. Other leading axes count capsules.
        return optax.contrib.MuonDimensionNumbers((0, 1, 2) if array.ndim == 4 else -2, -1)

    return jax.tree.map_with_path(axes, params)


def _matrices(params: Any) -> Any:
    return jax.tree.map(lambda x: x.ndim > 1, params)
