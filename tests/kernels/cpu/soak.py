"""Calls the CPU kernels many times, between collectives, and checks that no result changes."""

import sys

import jax
import numpy as np

from tests.ops import test_em_routing, test_template_mixture


def main(calls):
    def step(mixture, routing):
        first = test_template_mixture.value_and_gradients(mixture, "cpu")
        second = test_em_routing.value_and_gradients(
            routing, stride=1, iterations=2, implementation="cpu"
        )
        total = sum(leaf.sum() for leaf in jax.tree.leaves((first, second)))
        return jax.lax.psum(total, "devices")

    devices = jax.device_count()
    arrays = test_template_mixture.scene(), test_em_routing.inputs(grid=(3, 4), batch=3)
    arrays = jax.pmap(lambda x: x)(jax.tree.map(lambda x: np.stack([x] * devices), arrays))
    mapped = jax.pmap(step, "devices")
    wanted = np.asarray(mapped(*arrays))
    for _ in range(calls):
        assert np.array_equal(mapped(*arrays), wanted)
    print(f"{calls} identical calls on {devices} devices")


if __name__ == "__main__":
    main(int(sys.argv[1]))
