"""Times routing with its gradients: in a smallNORB model's convolutional layers, or in others."""

import functools
import itertools
import typing
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from benchmarks._measure import Case, run_cases
from benchmarks._results import add_common_flags, apply_preset, positive_integer
from scae_jax import models, ops
from scae_jax.cli import make_parser, run_command

_TYPES = {"small": (8, 16, 16), "full": (32, 32, 32)}
_STRIDES = (2, 1)
_KINDS = typing.get_args(typing.get_type_hints(models.RoutingConfig)["kind"])

Layer = Callable[..., nn.Module]  # From a routing and an implementation.
_UNUSUAL: dict[str, tuple[tuple[int, ...], Layer]] = {  # An example's children, and their layer.
    "signal": ((1, 255, 8), functools.partial(models.ConvCapsules, 16, (1, 3), 2)),
    "odd": ((14, 14, 7), functools.partial(models.ConvCapsules, 11, 3, 2)),
    "classes": ((4, 4, 16), functools.partial(models.ClassCapsules, 1000, True)),
}


def _inputs(batch: int, grid: int, types: tuple[int, ...]) -> dict[str, Any]:
    generator = np.random.default_rng(0)

    def normal(*shape: int) -> np.ndarray:
        return generator.standard_normal(shape, np.float32)

    return {
        "pose": normal(batch, grid, grid, types[0], 4, 4),
        "activation": generator.random((batch, grid, grid, types[0]), np.float32),
        "layers": [
            (normal(3, 3, children, parents, 4, 4), normal(parents), normal(parents))
            for children, parents in itertools.pairwise(types)
        ],
    }


def _loss(inputs: dict[str, Any], *, iterations: int, implementation: str) -> jax.Array:
    pose, activation = inputs["pose"], inputs["activation"]
    for layer, stride in zip(inputs["layers"], _STRIDES, strict=True):
        pose, activation = ops.conv_em_routing(
            pose,
            activation,
            *layer,
            stride=stride,
            iterations=iterations,
            min_variance=1.0,  # With a tiny floor, rounding alone changes gradients by a percent.
            implementation=implementation,
        )
    return (pose**2).sum() + 100 * (activation**2).sum()


def _product_flops(batch: int, grid: int, types: tuple[int, ...]) -> int:
    """A 4x4 product for each vote, and one for each of its two gradients."""
    votes = 0
    for (children, parents), stride in zip(itertools.pairwise(types), _STRIDES, strict=True):
        grid = (grid - 3) // stride + 1
        votes += batch * grid**2 * 9 * children * parents
    return 3 * 2 * 4**3 * votes


def make_case(model: str = "small", batch: int = 64, grid: int = 16, iterations: int = 3) -> Case:
    return Case(
        f"{model}, batch {batch}, {grid}x{grid}, {iterations} iterations",
        jax.value_and_grad(functools.partial(_loss, iterations=iterations)),
        functools.partial(_inputs, grid=grid, types=_TYPES[model]),
        batch,
        _product_flops(batch, grid, _TYPES[model]),
    )


def _layers_case(
    name: str,
    routing: str,
    iterations: int,
    shape: tuple[int, ...],
    layers: Sequence[Layer],
    product_flops: float = 0,
) -> Case:
    """Those layers on children of that shape, with any kind of routing or a user's."""
    named: dict[str, Any] = {"function" if ":" in routing else "kind": routing}
    config = models.RoutingConfig(**named, iterations=iterations, normalize_poses=False)

    def network(implementation: str | None) -> list[nn.Module]:
        return [layer(config, implementation) for layer in layers]

    def make_inputs(batch: int) -> Any:
        generator, own = np.random.default_rng(0), (batch, *shape[1:])
        pose = generator.standard_normal((*own, 4, 4), np.float32)
        children = models.Capsules(*map(jax.numpy.asarray, (pose, generator.random(own))))
        return jax.jit(_Stack(network(None)).init)(jax.random.key(0), children), children

    def loss(inputs: Any, *, implementation: str) -> jax.Array:
        parents: Any = _Stack(network(implementation)).apply(*inputs)
        # Not their squares, which a routing that normalises poses would hold constant.
        return jax.numpy.sin(parents.pose).sum() + 100 * jax.numpy.sum(parents.activation**2)

    count = sum(x.size for x in jax.tree.leaves(jax.eval_shape(lambda: make_inputs(1))[0]))
    title = f"{name}, {count:,} parameters, {routing}"
    return Case(title, jax.value_and_grad(loss), make_inputs, shape[0], product_flops)


class _Stack(nn.Module):
    layers: Sequence[nn.Module]

    def __call__(self, capsules: models.Capsules) -> models.Capsules:
        for layer in self.layers:
            capsules = layer(capsules)
        return capsules


def own_case(routing: str, model: str, batch: int, grid: int, iterations: int) -> Case:
    """The layers of `make_case`, with that routing."""
    usual, (children, *types) = make_case(model, batch, grid, iterations), _TYPES[model]
    pairs = zip(types, _STRIDES, strict=True)
    layers = [functools.partial(models.ConvCapsules, count, 3, stride) for count, stride in pairs]
    shape = (batch, grid, grid, children)
    return _layers_case(usual.name, routing, iterations, shape, layers, usual.product_flops)


def _unusual_case(name: str, routing: str, batch: int, iterations: int) -> Case:
    children, layer = _UNUSUAL[name]
    title = f"{name}, batch {batch}, {iterations} iterations"
    return _layers_case(title, routing, iterations, (batch, *children), [layer])


def main(arguments: list[str]) -> int:
    parser = make_parser("benchmarks.routing", __doc__)
    parser.add_argument("--model", nargs="+", choices=_TYPES)
    parser.add_argument("--batch", type=positive_integer, nargs="+")
    parser.add_argument("--grid", type=positive_integer, nargs="+", help="primary capsules a side")
    parser.add_argument("--iterations", type=positive_integer, nargs="+")
    parser.add_argument(
        "--routing",
        nargs="*",
        default=_KINDS,
        metavar="KIND",
        help="those to time beside EM's op; or MODULE:NAME, for your own",
    )
    parser.add_argument("--layer", nargs="+", choices=_UNUSUAL, help="times these instead")
    add_common_flags(parser, repeats=5)
    flags = parser.parse_args(arguments)
    apply_preset(
        flags,
        usual={"model": ["small"], "batch": [64], "grid": [16], "iterations": [3]},
        quick={"batch": [4], "grid": [7], "iterations": [2]},
        full={"model": ["small", "full"], "iterations": [1, 3]},
    )
    if min(flags.grid) < 7:
        parser.error("--grid must be at least 7, for both layers to fit")
    if flags.layer:
        chosen = itertools.product(flags.layer, flags.routing, flags.batch, flags.iterations)
        return run_cases("routing", list(itertools.starmap(_unusual_case, chosen)), flags)
    sizes = list(itertools.product(flags.model, flags.batch, flags.grid, flags.iterations))
    own = [own_case(function, *size) for function in flags.routing for size in sizes]
    return run_cases("routing", [make_case(*size) for size in sizes] + own, flags)


if __name__ == "__main__":
    run_command(main)
