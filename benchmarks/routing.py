"""Times both convolutional capsule layers of a smallNORB model, with their gradients."""

import functools
import itertools
from typing import Any

import jax
import numpy as np

from benchmarks._measure import add_common_flags, compare, matmul_flops_per_second, present
from experiments._command import make_parser, positive_integer, run_command
from scae_jax import ops

_TYPES = {"small": (8, 16, 16), "full": (32, 32, 32)}
_STRIDES = (2, 1)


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
            implementation=implementation,
        )
    return (pose**2).sum() + 100 * (activation**2).sum()


def _least_flops(batch: int, grid: int, types: tuple[int, ...], iterations: int) -> int:
    """The arithmetic if nothing were computed twice, taking gradients at twice the value."""
    per_vote = 128 + 16 * (6 * iterations + 3 * (iterations - 1))  # The vote, M steps, E steps.
    votes = 0
    for (children, parents), stride in zip(itertools.pairwise(types), _STRIDES, strict=True):
        grid = (grid - 3) // stride + 1
        votes += batch * grid**2 * 9 * children * parents
    return 3 * per_vote * votes


def main(arguments: list[str]) -> None:
    parser = make_parser("benchmarks.routing", __doc__)
    parser.add_argument("--model", choices=_TYPES, default="small")
    parser.add_argument("--batch", type=positive_integer, nargs="+", default=[64])
    parser.add_argument("--grid", type=positive_integer, nargs="+", default=[16], help="its side")
    parser.add_argument("--iterations", type=positive_integer, nargs="+", default=[3])
    add_common_flags(parser)
    flags = parser.parse_args(arguments)
    if min(flags.grid) < 7:
        parser.error("--grid must be at least 7, for both layers to fit")

    rate, types = matmul_flops_per_second(), _TYPES[flags.model]
    timings, floors = [], {}
    for batch, grid, iterations in itertools.product(flags.batch, flags.grid, flags.iterations):
        case = f"{flags.model}, batch {batch}, {grid}x{grid}, {iterations} iterations"
        function = jax.value_and_grad(functools.partial(_loss, iterations=iterations))
        timings += compare(case, function, _inputs(batch, grid, types), flags)
        floors[case] = _least_flops(batch, grid, types, iterations) / rate
    present(timings, flags.json, floor_seconds=floors)
    print(f"Arithmetic floors, at the {rate / 1e9:.0f} GFLOP/s of a float32 matmul:")
    for case, floor in floors.items():
        print(f"  {case}: {floor:.3g} s")


if __name__ == "__main__":
    run_command(main)
