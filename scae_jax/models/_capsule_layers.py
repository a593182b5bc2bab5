"""Flax layers of matrix capsules, for use in any network."""

import inspect
import math
from typing import Any, Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax import ops
from scae_jax.kernels.routing_problem import lambda_shares, make_costs
from scae_jax.models._routers import Router
from scae_jax.models.layers import fan_in_normal
from scae_jax.ops._em_routing import solve
from scae_jax.ops._em_steps import route as em_routed
from scae_jax.ops._matmuls import shared_matmul
from scae_jax.ops._pose_norm import normalize_poses
from scae_jax.settings import Count, OwnCode, Positive, Settings


class Capsules(NamedTuple):
    pose: Float[Array, "*batch n n"]
    activation: Float[Array, "*batch"]

    @property
    def logits(self) -> Float[Array, "*batch"]:
        """Of the activations. They stay finite where those are saturated."""
        on, tiny = self.activation, 1e-7
        return jnp.log(on + tiny) - jnp.log(jnp.maximum(1 - on, tiny))


# Users' files hold this name.
jax.export.register_namedtuple_serialization(Capsules, serialized_name="scae_jax.Capsules")


class RoutingConfig(Settings):
    """A layer's activations are sigmoid(beta_a - sharpness x load x (2 beta_u + log variance)).

    Load is a parent's total assignment over what an even share would be, and the log variance
    is the mean over a pose. So the betas and the sharpness mean the same in a layer of any size,
    and at any number of iterations.

    Scaling each child's pose to a root mean square of 1 is our extension. With it, and a variance
    floor near 1, three iterations take hundreds of steps to get going, not many thousands. For the
    paper's routing, turn it off and set the floor to 5e-4.

    `function` replaces any `kind`. It takes `ops.Votes` and this config, and returns `ops.Routed`,
    or just the parents' poses and activations. To learn parameters, make it a Flax module class.
    """

    # `uniform` is the control: EM without its E step.
    kind: Literal[
        "em", "uniform", "dynamic", "self", "variational", "inverted_attention", "heinsen"
    ] = "em"
    iterations: Count = 3  # The rounds of routing.
    # Scales each child's pose to a root mean square of 1, which is our extension.
    normalize_poses: bool = True
    min_variance: Positive = 1.0  # Is added to the variance of votes.
    sharpness: Positive = 4.0  # How steeply an activation follows the agreement of its votes.
    weight_deviation: Positive = 0.5  # The deviation of the first weights, for 4x4 poses.
    vector_poses: bool = False  # Treats a pose as a vector, as in the paper's ablation.
    # Dynamic routing has no bias, scales no votes, and shares a child among all its windows.
    bare: bool = False
    function: OwnCode = None  # A routing of your own, in place of `kind`.

    @property
    def is_em(self) -> bool:
        return self.function is None and self.kind in ("em", "uniform")


class PrimaryCapsules(nn.Module):
    """A linear pose and a sigmoid activation for each type, from each position's features."""

    types: int
    implementation: str | None = None
    pose_size: int = 4

    @nn.compact
    def __call__(self, features: Float[Array, "B H W C"]) -> Capsules:
        batch, height, width, channels = features.shape
        size, entries = self.pose_size, self.pose_size**2 * self.types
        kernel = self.param("kernel", fan_in_normal(channels), (channels, entries + self.types))
        rows = features.reshape(batch, -1, channels)
        outputs = shared_matmul(rows, kernel, implementation=self.implementation)
        pose, logit = jnp.split(outputs.reshape(batch, height, width, -1), [entries], -1)
        return Capsules(pose.reshape(*logit.shape, size, size), nn.sigmoid(logit))


def _as_voters(children: Capsules, config: RoutingConfig, implementation: str | None) -> Capsules:
    if not config.normalize_poses:
        return children
    pose = normalize_poses(children.pose, implementation=implementation)
    return Capsules(pose, children.activation)


def _weights(layer: nn.Module, config: RoutingConfig, shape: tuple[int, ...], side: int) -> Array:
    size = side**2 if config.vector_poses else side
    deviation = config.weight_deviation * math.sqrt(4 / size)
    return layer.param("weights", fan_in_normal(deviation**-2), (*shape, size, size))


def _em_arguments(
    layer: nn.Module, config: RoutingConfig, parents: int, even_share: float, side: int
) -> dict[str, Any]:
    """Creates a layer's betas, and returns them with the other arguments of EM routing."""
    # Cancels the log variance of unrelated votes, so that about half the capsules start active.
    neutral = -0.5 * math.log(4 * config.weight_deviation**2 + config.min_variance)
    starts_off = isinstance(layer, ClassCapsules) and layer.starts_off
    beta_a, beta_u = (-3.0, neutral - 1 / 8) if starts_off else (0.0, neutral)
    iterations = 1 if config.kind == "uniform" else config.iterations
    return {
        "beta_a": layer.param("beta_a", nn.initializers.constant(beta_a), (parents,)),
        "beta_u": layer.param("beta_u", nn.initializers.constant(beta_u), (parents,)),
        "iterations": iterations,
        "final_lambda": 1 / lambda_shares(iterations)[-1],  # The last lambda is 1.
        "min_variance": config.min_variance,
        "cost_scale": config.sharpness / (side**2 / 2 * even_share),
    }


def is_watched(layer: nn.Module) -> bool:
    """With `mutable=["routing"]`, each layer keeps its `ops.Routed` and its voters' activations."""
    return layer.is_mutable_collection("routing") and not layer.is_initializing()


def _route(
    layer: nn.Module, votes: ops.Votes, config: RoutingConfig, even_share: float, voters: int
) -> Capsules:
    *_, parents, entries = votes.shape
    if not votes.suit_kernels:  # Else every sum would cast them again, in plain JAX.
        votes = votes.replace(stored=votes.values)
    if config.function:
        routed = _route_with_own(layer, votes, config)
    elif config.is_em:
        arguments = _em_arguments(layer, config, parents, even_share, math.isqrt(entries))
        routed = (em_routed if is_watched(layer) else solve)(votes, make_costs(**arguments))
    else:
        fields = config.kind, config.iterations, config.min_variance, voters, config.bare
        routed = Router(*fields, name="router")(votes)
    if is_watched(layer):
        layer.sow("routing", "routed", (routed, votes.activation))
    return Capsules(*votes.on_grid(*routed[:2]))


def _route_with_own(layer: nn.Module, votes: ops.Votes, config: RoutingConfig) -> Any:
    own, (batch, positions, _, parents, entries) = config.function, votes.shape
    route = own.build(name="router") if inspect.isclass(own.target) else own.target
    pose, activation, *assignments = route(votes, config)
    wanted = (batch, positions, parents)
    if (pose.shape, activation.shape) != ((*wanted, entries), wanted):
        raise ValueError(
            f"{own} must return poses of shape {[*wanted, entries]} and activations "
            f"of shape {list(wanted)}, not {list(pose.shape)} and {list(activation.shape)}."
        )
    if assignments or not is_watched(layer):
        return ops.Routed(pose, activation, *assignments or [None])

    # It gives none, so a vote's weight is taken to be how far it moves its parent's pose.
    module, state = route.unbind() if isinstance(route, nn.Module) else (None, {})

    def poses(values: Array) -> Any:
        other = votes.replace(stored=values)
        return (module.apply(state, other, config) if module else route(other, config))[0]

    pulls = jnp.linalg.norm(jax.vjp(poses, votes.values)[1](jnp.ones_like(pose))[0], axis=-1)
    return ops.Routed(pose, activation, pulls / (pulls.sum(axis=-1, keepdims=True) + 1e-30))


class ConvCapsules(nn.Module):
    """Convolutional capsules over VALID windows."""

    types: int
    kernel_size: int | tuple[int, int] = 3  # Or rows and columns, such as (1, 3) for a signal.
    stride: int = 1
    routing: RoutingConfig = RoutingConfig()
    implementation: str | None = None

    @nn.compact
    def __call__(self, children: Capsules) -> Capsules:
        _, height, width, child_types = children.activation.shape
        size, stride = self.kernel_size, self.stride
        down, across = size if isinstance(size, tuple) else (size, size)
        rows, columns = (max(1, n // stride + 1) for n in (height - down, width - across))
        even_share = height * width * child_types / (rows * columns * self.types)
        config, side = self.routing, children.pose.shape[-1]
        weights = _weights(self, config, (down, across, child_types, self.types), side)
        voters = _as_voters(children, config, self.implementation)
        votes = ops.conv_votes(*voters, weights, stride=stride, implementation=self.implementation)
        return _route(self, votes, config, even_share, down * across * child_types)


class ClassCapsules(nn.Module):
    """One capsule per class, which hears every position."""

    classes: int
    coordinate_addition: bool = True
    routing: RoutingConfig = RoutingConfig()
    implementation: str | None = None
    # A class then needs many children to come on. From half on, a loss that wants most classes off
    # teaches a cost for each child, and the class that no child chose is the active one.
    starts_off: bool = True

    def __call__(self, children: Capsules) -> Capsules:
        return self._apply(children, explain=False)

    def explain(self, children: Capsules) -> tuple[Array, Array, ops.RoutingHistory]:
        """The votes [B, N, J, D], their children's activations [B, N], and their EM routing."""
        return self._apply(children, explain=True)

    @nn.compact
    def _apply(self, children: Capsules, explain: bool) -> Any:
        config, side = self.routing, children.pose.shape[-1]
        weights = _weights(self, config, (children.activation.shape[-1], self.classes), side)
        inputs = *_as_voters(children, config, self.implementation), weights
        even_share = math.prod(children.activation.shape[1:]) / self.classes
        votes = ops.class_votes(
            *inputs,
            coordinate_addition=self.coordinate_addition,
            implementation=self.implementation,
        )
        if not explain:
            return _route(self, votes, config, even_share, children.activation.shape[-1])
        plain = votes.values[:, 0], votes.activation[:, 0]
        arguments = _em_arguments(self, config, self.classes, even_share, side)
        return *plain, ops.em_routing_history(*plain, **arguments)
