"""Times the template mixture with its gradients: 11x11 templates at scales around 0.5."""

from typing import Any

import jax
import numpy as np

from benchmarks._measure import add_common_flags, compare, present
from experiments._command import make_parser, positive_integer, run_command
from scae_jax import geometry, ops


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


def main(arguments: list[str]) -> None:
    parser = make_parser("benchmarks.likelihood", __doc__)
    parser.add_argument("--batch", type=positive_integer, nargs="+", default=[128])
    parser.add_argument("--parts", type=positive_integer, default=40)
    parser.add_argument("--size", type=positive_integer, default=40, help="the image's side")
    parser.add_argument("--channels", type=positive_integer, default=1)
    add_common_flags(parser)
    flags = parser.parse_args(arguments)

    timings = []
    for batch in flags.batch:
        case = f"batch {batch}, {flags.parts} parts, {flags.size}x{flags.size}x{flags.channels}"
        inputs = _inputs(batch, flags.parts, flags.size, flags.channels)
        timings += compare(case, _value_and_gradients, inputs, flags)
    present(timings, flags.json)


if __name__ == "__main__":
    run_command(main)
