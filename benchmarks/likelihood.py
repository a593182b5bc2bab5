"""Times the template mixture with its gradients: 11x11 templates at scales around 0.5."""

import functools
import itertools
from typing import Any

import jax
import numpy as np

from benchmarks._measure import Case, run_cases
from benchmarks._results import add_common_flags, apply_preset, positive_integer
from scae_jax import geometry, ops
from scae_jax.cli import make_parser, run_command


def _inputs(batch: int, parts: int, size: int, channels: int) -> dict[str, Any]:
    def uniform(*shape: int) -> np.ndarray:
        return generator.random(shape, np.float32)

    generator = np.random.default_rng(0)
    reach = np.array([1, 1, 1, 0.2, 0.2, 0.2], np.float32)
    return {
        "image": uniform(batch, size, size, channels),
        "templates": uniform(parts, 11, 11, channels),
        "alpha": uniform(parts, 11, 11),
        "pose": geometry.pose_from_params(
            jax.numpy.asarray((uniform(batch, parts, 6) - 0.5) * reach)
        ),
        "presence": uniform(batch, parts),
        "color": uniform(batch, parts, channels),
        "background": uniform(channels),
        "background_logit": uniform(),
    }


def _value_and_gradients(inputs: dict[str, Any], implementation: str) -> Any:
    def total(learned: dict[str, Any]) -> jax.Array:
        return ops.template_mixture_log_prob(
            inputs["image"], **learned, implementation=implementation
        ).sum()

    return jax.value_and_grad(total)({name: x for name, x in inputs.items() if name != "image"})


def make_case(batch: int = 128, parts: int = 40, size: int = 40, channels: int = 1) -> Case:
    make_inputs = functools.partial(_inputs, parts=parts, size=size, channels=channels)
    name = f"batch {batch}, {parts} parts, {size}x{size}x{channels}"
    # A kernel may skip whatever a part does not cover, so no count of arithmetic is a bound.
    return Case(name, _value_and_gradients, make_inputs, batch, product_flops=0)


def main(arguments: list[str]) -> int:
    parser = make_parser("benchmarks.likelihood", __doc__)
    parser.add_argument("--batch", type=positive_integer, nargs="+")
    parser.add_argument("--parts", type=positive_integer, nargs="+")
    parser.add_argument("--size", type=positive_integer, nargs="+", help="the image's side")
    parser.add_argument("--channels", type=positive_integer, nargs="+")
    add_common_flags(parser, repeats=5)
    flags = parser.parse_args(arguments)
    apply_preset(
        flags,
        usual={"batch": [128], "parts": [40], "size": [40], "channels": [1]},
        quick={"batch": [4], "parts": [4], "size": [16]},
        full={"batch": [128, 512], "channels": [1, 3]},
    )
    sizes = itertools.product(flags.batch, flags.parts, flags.size, flags.channels)
    return run_cases("likelihood", [make_case(*size) for size in sizes], flags)


if __name__ == "__main__":
    run_command(main)
