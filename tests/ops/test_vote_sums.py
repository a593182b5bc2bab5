import functools

import jax
import numpy as np
import pytest

from scae_jax import ops
from scae_jax.kernels.cuda.runtime import call
from scae_jax.kernels.xla import routing as xla
from tests.helpers import CUDA, assert_close, assert_maps_agree, largest_array
from tests.ops.test_em_routing import ALL, SLOW_CUDA


def inputs(seed=0, grid=(3, 4), window=(2, 2), children=3, parents=5, side=4, size=4, batch=2):
    generator = np.random.default_rng(seed)

    def normal(*shape):
        return generator.standard_normal(shape, np.float32)

    arrays = {
        "pose": normal(batch, *grid, children, side, side),
        "activation": generator.random((batch, *grid, children), np.float32),
        "weights": normal(*window, children, parents, size, size) / size**0.5,
    }
    b, p, n, j, d = votes_of(arrays, None).shape
    return arrays | {"r": normal(b, p, n, j), "x": normal(b, p, j, d), "mean": normal(b, p, j, d)}


def votes_of(a, implementation):
    children = a["pose"], a["activation"], a["weights"]
    if a["weights"].ndim == 4:
        return ops.class_votes(*children, implementation=implementation)
    stride = 1 + (a["pose"].shape[1] > 4)
    return ops.conv_votes(*children, stride=stride, implementation=implementation)


def all_sums(implementation, a):
    votes = votes_of(a, implementation).replace(shifts=a.get("shifts"))
    return [
        method(weights, squared_from=mean)
        for mean in (None, a["mean"])
        for method, weights in ((votes.sum_over_children, a["r"]), (votes.sum_over_entries, a["x"]))
    ]


def sums_and_gradients(implementation, arrays):
    """Each cotangent is the same whatever the sums are, and differs from entry to entry."""
    sums, backward = jax.vjp(functools.partial(all_sums, implementation), arrays)
    return sums, backward(
        [np.cos(np.arange(x.size, dtype="f").reshape(x.shape)) + 0 * x for x in sums]
    )


def run(implementation, arrays):
    return jax.device_get(jax.jit(functools.partial(sums_and_gradients, implementation))(arrays))


def with_shifts(arrays):
    shape = votes_of(arrays, None).shape[2:]
    return arrays | {"shifts": np.random.default_rng(1).standard_normal(shape, np.float32)}


def test_the_reference_is_what_the_manual_says():
    a = inputs()
    votes = np.asarray(votes_of(a, "reference").values)
    assert_close(votes[1, 4, 7, 2], (a["pose"][1, 2, 1, 1] @ a["weights"][1, 0, 1, 2]).ravel())
    wanted = [
        np.einsum(formula, weights, values)
        for values in (votes, (votes - a["mean"][:, :, None]) ** 2)
        for formula, weights in (("bpnj,bpnjd->bpjd", a["r"]), ("bpjd,bpnjd->bpnj", a["x"]))
    ]
    assert_close(run("reference", a)[0], wanted)


CASES = {
    "plain": inputs,
    "odd": lambda: with_shifts(
        inputs(grid=(6, 5), window=(2, 3), parents=27, children=11, batch=9)
    ),
    "classes": lambda: inputs(window=(), parents=16),
    "vectors": lambda: with_shifts(inputs(grid=(1, 5), window=(1, 3), parents=8, size=16)),
    "3x3": lambda: inputs(window=(), side=3, size=3),
}


@pytest.mark.parametrize(
    "case", ["plain", *(pytest.param(x, marks=pytest.mark.slow) for x in list(CASES)[1:])]
)
@pytest.mark.parametrize("implementation", ALL)
def test_sums_and_gradients_agree_with_the_reference(implementation, case):
    arrays = CASES[case]()
    assert_close(run(implementation, arrays), run("reference", arrays))


@pytest.mark.parametrize("implementation", [SLOW_CUDA, CUDA[1]])
def test_gpu_threads_divided_as_for_a_large_layer(implementation, monkeypatch):
    monkeypatch.setattr(call, "ENOUGH_BLOCKS", 2)
    arrays = with_shifts(inputs(parents=48, children=5, batch=3))
    found = run(implementation, arrays)
    for order in ("backward", "shuffled"):
        monkeypatch.setenv("SCAE_THREAD_ORDER", order)
        assert_close(run(implementation, arrays), found, 0)
    assert_close(found, run("reference", arrays))


def test_xla_takes_a_large_layer_in_blocks(monkeypatch):
    monkeypatch.setattr(xla, "MOST_AT_ONCE", 0)
    arrays = with_shifts(inputs(window=(), children=4))
    assert_close(run("xla", arrays), run("reference", arrays))
    largest = largest_array(functools.partial(sums_and_gradients, "xla"), arrays, "tpu")
    assert largest <= np.prod(votes_of(arrays, None).shape) / 2


@pytest.mark.parametrize(("implementation", "platform"), [(None, "cpu"), ("gpu", "cuda")])
@pytest.mark.parametrize("routing", ["variational", "heinsen"])
def test_kernels_leave_no_array_as_large_as_the_votes(routing, implementation, platform):
    a = inputs(grid=(9, 9), window=(3, 3), children=8, parents=16, batch=128)
    *_, n, j, d = shape = votes_of(a, None).shape
    own = [np.zeros(j)] if routing == "variational" else [np.zeros((n, j, d)), *np.zeros((2, n, j))]

    def loss(a):
        route = getattr(ops, f"{routing}_routing")
        return route(votes_of(a, implementation), *own, iterations=2).pose.sum()

    assert largest_array(jax.grad(loss), a, platform) < np.prod(shape) / 8


def test_moments_are_the_two_sums_over_children():
    def outputs(find, a):
        found = find(votes_of(a, "reference"), a["r"] ** 2 / 9, 0.3)
        return sum(jax.numpy.sin(x).sum() for x in found), found

    def by_sums(votes, r, epsilon):
        total = r.sum(axis=2)[..., None]
        mean = votes.sum_over_children(r) / (total + epsilon)
        return total, mean, votes.sum_over_children(r, mean) / (total + epsilon)

    gradient = jax.jit(jax.grad(outputs, 1, has_aux=True), static_argnums=0)
    assert_close(gradient(ops.Votes.moments, inputs()), gradient(by_sums, inputs()))


@pytest.mark.parametrize(
    "implementation", [None, pytest.param("xla", marks=pytest.mark.slow), SLOW_CUDA]
)
def test_under_vmap_and_pmap(implementation):
    function = functools.partial(sums_and_gradients, implementation)
    assert_maps_agree(function, [inputs(seed) for seed in range(2)])


def test_an_axis_of_one_is_repeated_and_any_other_misfit_is_named():
    votes = votes_of(a := inputs(), "reference")
    assert_close(votes.sum_over_children(np.ones((1, 1, 1, 1))), votes.values.sum(axis=2))
    with pytest.raises(ValueError, match=r"weights must have shape \[B P N J\] = \[2, 6, 12, 5\]"):
        votes.sum_over_children(votes.activation)
    with pytest.raises(ValueError, match=r"squared_from must have shape \[B P J D\]"):
        votes.sum_over_entries(a["x"], a["r"])
    with pytest.raises(ValueError, match=r"bias must have shape \[12, 5, 16\]"):
        ops.heinsen_routing(votes, np.zeros((3, 5, 16)), *np.zeros((2, 12, 5)))
