import functools
import itertools

import jax
import numpy as np
import pytest
from scipy import special, stats

from scae_jax import ops
from scae_jax.kernels.cuda.runtime import call
from scae_jax.kernels.routing_problem import make_costs
from scae_jax.ops import _em_steps as reference
from tests.helpers import (
    CUDA,
    FAST_FORMS,
    assert_close,
    assert_finite,
    assert_maps_agree,
    assert_recorded_gradients,
    largest_array,
)

# Interpreting the routing kernels takes up to a quarter of a minute for each shape.
SLOW_CUDA = pytest.param("gpu_interpreted", marks=pytest.mark.slow)
ALL = [pytest.param(x, marks=pytest.mark.slow) if "interpreted" in x else x for x in FAST_FORMS]


def inputs(seed=0, grid=(5, 6), window=(3, 3), children=3, parents=5, size=4, batch=2):
    generator = np.random.default_rng(seed)

    def normal(*shape):
        return generator.standard_normal(shape, np.float32)

    return {
        "pose": normal(batch, *grid, children, 4, 4),
        "activation": generator.random((batch, *grid, children), np.float32),
        "weights": normal(*window, children, parents, size, size) / size**0.5,
        "beta_a": normal(parents),
        "beta_u": normal(parents) / 4,
        "final_lambda": np.float32(0.8),
        "min_variance": np.float32(0.05),
        "cost_scale": np.float32(0.2),
    }


def value_and_gradients(arrays, **settings):
    op = ops.conv_em_routing if "stride" in settings else ops.class_em_routing

    def total(arrays):
        pose, activation = op(**arrays, **settings)
        return (pose**2).sum() + 100 * (activation**2).sum(), (pose, activation)

    return jax.grad(total, has_aux=True)(arrays)[::-1]


@functools.cache
def compiled(implementation, **settings):
    return jax.jit(
        functools.partial(value_and_gradients, implementation=implementation, **settings)
    )


def with_loops(a, stride, iterations):
    """The first example, one parent and one child at a time, in double precision."""
    (height, width, types), (rows, columns, _, kinds) = a["pose"].shape[1:4], a["weights"].shape[:4]
    shape = ((height - rows) // stride + 1, (width - columns) // stride + 1, kinds)
    votes = {}
    for parent, (y, x, i) in itertools.product(np.ndindex(shape), np.ndindex(rows, columns, types)):
        child = (parent[0] * stride + y, parent[1] * stride + x, i)
        weight = a["weights"][y, x, i, parent[2]].astype(float)
        vote = a["pose"][0][child].reshape(-1, len(weight)) @ weight
        votes.setdefault(parent, {})[child] = vote.ravel()

    scores = {parent: np.zeros(len(heard)) for parent, heard in votes.items()}
    pose, activation = np.zeros((*shape, 16)), np.zeros(shape)
    for t in range(iterations):
        totals = np.full((height, width, types), -np.inf)
        for parent, heard in votes.items():
            for child, score in zip(heard, scores[parent], strict=True):
                totals[child] = np.logaddexp(totals[child], score)
        for parent, heard in votes.items():
            who, v = tuple(np.transpose(list(heard))), np.array(list(heard.values()))
            r = np.exp(scores[parent] - totals[who]) * a["activation"][0][who]
            pose[parent] = r @ v / (r.sum() + 1e-9)
            variance = r @ (v - pose[parent]) ** 2 / (r.sum() + 1e-9) + a["min_variance"]
            cost = a["cost_scale"] * r.sum() * (a["beta_u"][parent[2]] + np.log(variance) / 2).sum()
            logit = a["final_lambda"] * (1 - 0.95 ** (t + 1)) * (a["beta_a"][parent[2]] - cost)
            activation[parent] = special.expit(logit)
            density = stats.norm.logpdf(v, pose[parent], np.sqrt(variance)).sum(axis=1)
            scores[parent] = special.log_expit(logit) + density
    return pose.reshape(*shape, 4, 4), activation


@pytest.mark.parametrize("implementation", ["reference", *ALL])
@pytest.mark.parametrize(
    "name", ["conv_em_routing_stride1", "conv_em_routing_stride2", "class_em_routing"]
)
def test_matches_the_published_code(recorded, name, implementation):
    arrays, settings, everything = recorded(name)
    outputs, gradients = compiled(implementation, **settings)(arrays)
    assert_close(outputs, (everything["out.pose"], everything["out.activation"]))
    assert_recorded_gradients(gradients, everything)


@pytest.mark.parametrize(
    ("shapes", "stride", "iterations"),
    [
        ({}, 1, 3),
        ({"grid": (8, 5), "window": (2, 3), "parents": 11, "children": 23, "batch": 9}, 2, 2),
        ({"grid": (7, 4), "window": (1, 1), "parents": 1}, 3, 1),
        ({"grid": (3, 4), "window": (2, 2), "parents": 8, "size": 16}, 1, 2),
    ],
    ids=["plain", "odd", "gaps", "vectors"],
)
@pytest.mark.parametrize("implementation", ALL)
def test_agrees_with_the_reference_and_with_loops(implementation, shapes, stride, iterations):
    settings = {"stride": stride, "iterations": iterations}
    for seed in range(2):
        arrays = inputs(seed, **shapes)
        wanted = compiled("reference", **settings)(arrays)
        assert_close(tuple(x[0] for x in wanted[0]), with_loops(arrays, **settings), 3e-4)
        assert_close(compiled(implementation, **settings)(arrays), wanted, 1e-3)


@pytest.mark.parametrize("implementation", ["reference", *ALL])
@pytest.mark.parametrize("coordinates", [False, True])
def test_class_routing_is_plain_routing_of_its_votes(coordinates, implementation):
    a = inputs(grid=(2, 3), window=())
    votes = np.einsum("bhwixy,ijyz->bhwijxz", a["pose"], a["weights"])
    if coordinates:
        votes[..., 0, 3] += ((np.arange(3) + 0.5) / 3)[:, None, None]
        votes[..., 1, 3] += ((np.arange(2) + 0.5) / 2)[:, None, None, None]
    plain = {name: x for name, x in a.items() if name not in ("pose", "weights")}
    plain |= {"votes": votes.reshape(2, -1, 5, 16), "activation": a["activation"].reshape(2, -1)}
    pose, activation = jax.jit(ops.em_routing)(**plain)
    op = functools.partial(
        ops.class_em_routing, coordinate_addition=coordinates, implementation=implementation
    )
    assert_close(jax.jit(op)(**a), (pose.reshape(2, 5, 4, 4), activation))


@pytest.mark.parametrize("implementation", ["reference", *ALL])
@pytest.mark.parametrize("case", ["identical votes", "one active child", "no active child", "huge"])
def test_degenerate_votes_stay_finite(case, implementation):
    a = inputs() | {"min_variance": np.float32(5e-4)}
    if case == "identical votes":
        a["pose"][:], a["weights"][:] = 1, 1
    elif case == "huge":
        a["pose"] *= 1e3
    else:
        a["activation"][:] = 0
        a["activation"][:, 2, 2, 0] = case == "one active child"
    assert_finite(compiled(implementation, stride=1, iterations=3)(a))


@pytest.mark.parametrize(
    ("implementation", "iterations"), [("cpu", 5), ("gpu_interpreted", 2), ("tpu_interpreted", 2)]
)
def test_two_overlapping_windows(implementation, iterations):
    arrays, settings = inputs(grid=(2, 3), window=(2, 2)), {"stride": 1, "iterations": iterations}
    assert_close(
        compiled(implementation, **settings)(arrays),
        compiled("reference", **settings)(arrays),
        1e-3,
    )


@pytest.mark.parametrize("implementation", [SLOW_CUDA, CUDA[1]])
@pytest.mark.parametrize(
    ("shapes", "settings"),
    [
        ({"parents": 32, "children": 8, "batch": 3}, {"stride": 1, "iterations": 3}),
        ({"parents": 48, "children": 5, "window": (2, 2)}, {"stride": 2, "iterations": 2}),
        ({"parents": 10, "children": 4, "window": (), "batch": 7}, {"iterations": 4}),
    ],
    ids=["whole warps", "tiles", "classes"],
)
def test_gpu_threads_divided_as_for_a_large_layer(implementation, shapes, settings, monkeypatch):
    """Small layers spread each parent over a whole block, which real ones seldom do."""
    monkeypatch.setattr(call, "ENOUGH_BLOCKS", 2)
    arrays = inputs(**shapes)
    found, wanted = jax.device_get(
        [compiled(name, **settings)(arrays) for name in (implementation, "reference")]
    )
    for order in ("forward", "backward", "shuffled"):
        monkeypatch.setenv("SCAE_THREAD_ORDER", order)
        assert_close(compiled(implementation, **settings)(arrays), found, 0)
    assert_close(found, wanted, 1e-3)


@pytest.mark.parametrize("implementation", ["cpu", SLOW_CUDA, CUDA[1]])
def test_the_kernel_does_not_hide_a_nan(implementation):
    a = inputs()
    a["pose"][1, 2, 2] = np.nan
    (_, activation), _ = compiled(implementation, stride=1, iterations=3)(a)
    assert np.isnan(activation).any(axis=(1, 2, 3)).tolist() == [False, True]


@pytest.mark.parametrize("stride", [1, 2])
def test_each_child_shares_one_unit_among_all_its_parents(stride):
    a = inputs(grid=(6, 7))
    costs = make_costs(a["beta_a"], a["beta_u"], 3, 0.8, 0.05, 0.2)
    votes = ops.conv_votes(a["pose"], a["activation"], a["weights"], stride=stride)
    votes, children = votes.replace(implementation="reference"), votes.children
    covered = np.ones((6, 7, 3))
    covered[5] = stride == 1
    for assignments in (
        np.asarray(x.assignments[0]) for x in jax.jit(reference.iterate)(votes, costs)
    ):
        shares = np.bincount(children.ravel(), assignments.sum(axis=-1).ravel(), covered.size)
        assert_close(shares, covered.ravel())


def test_a_planted_cluster_wins_its_parent():
    generator = np.random.default_rng(0)
    votes = generator.standard_normal((1, 60, 3, 16), np.float32)
    votes[0, :25, 1] = 0.5 + 0.05 * votes[0, :25, 1]
    activation, zeros = generator.random((1, 60), np.float32) / 2 + 0.5, np.zeros(3, np.float32)
    history = ops.em_routing_history(
        votes, activation, zeros, zeros, iterations=8, final_lambda=0.05
    )
    history = jax.device_get(history)

    assert_close(history.assignments[0], np.full((1, 60, 3), 1 / 3))
    assert history.assignments[-1, 0, :25, 1].min() > 0.99
    assert history.assignments[-1, 0, 25:, 1].max() < 0.01
    assert history.activation[-1, 0].argmax() == 1
    assert np.abs(history.pose[-1, 0, 1] - 0.5).max() < 0.05
    assert history.free_energy[-1, 0] < history.free_energy[0, 0]

    assigned, mean, variance, a = (x[1, 0].astype(float) for x in jax.tree.leaves(history)[:4])
    cost = (activation[0] @ assigned) * np.log(variance).sum(axis=1) / 2
    entropy = special.entr(a) + special.entr(1 - a)
    score = np.log(a) + stats.norm.logpdf(votes[0], mean, np.sqrt(variance)).sum(axis=-1)
    mixing = activation[0] @ (-special.entr(assigned) - assigned * score).sum(axis=1)
    switching = (a * cost - entropy / (0.05 * (1 - 0.95**2))).sum()
    assert_close(history.free_energy[1, 0], switching + mixing)


@pytest.mark.parametrize(
    ("implementation", "window"),
    [
        (None, (2, 2)),
        (None, ()),
        ("xla", (2, 2)),
        pytest.param("gpu_interpreted", (2, 2), marks=pytest.mark.slow),
        pytest.param("gpu_interpreted", (), marks=pytest.mark.slow),
        pytest.param("tpu_interpreted", (2, 2), marks=pytest.mark.slow),
    ],
)
def test_under_vmap_and_pmap(implementation, window):
    settings = {"iterations": 2} | ({"stride": 1} if window else {})
    function = functools.partial(value_and_gradients, implementation=implementation, **settings)
    assert_maps_agree(function, [inputs(seed, grid=(3, 3), window=window) for seed in range(2)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": np.ones((3, 3, 4, 5, 4, 4))}, "weights must have shape .* with I=3"),
        ({"weights": np.ones((7, 7, 3, 5, 4, 4))}, "does not fit"),
        ({"weights": np.ones((3, 3, 3, 5, 2, 2))}, "4x4 or 16x16"),
        ({"beta_u": np.ones(4)}, "beta_u must have shape"),
        ({"iterations": 0}, "iterations"),
        ({"stride": 0}, "stride"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        ops.conv_em_routing(**(inputs() | {"stride": 1} | change))


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_accelerators_get_no_kernel_and_no_gather(platform):
    function = jax.jit(functools.partial(value_and_gradients, stride=2))
    program = function.trace(inputs()).lower(lowering_platforms=(platform,)).as_text()
    assert "optimization_barrier" in program  # Rematerialisation.
    assert not any(word in program for word in ("custom_call", "gather", "scatter"))


@pytest.mark.parametrize(("kernel", "platform"), [("gpu", "cuda"), ("tpu", "tpu")])
def test_kernels_lower_and_no_array_is_as_large_as_the_votes(kernel, platform):
    # A large batch, since the partial sums that fill a GPU have much the same size at any.
    arrays = inputs(grid=(9, 9), children=8, parents=16, batch=256)
    votes = 256 * 4 * 4 * 72 * 16 * 16
    for implementation, fits in ((kernel, True), ("xla", False)):
        function = functools.partial(
            value_and_gradients, stride=2, iterations=2, implementation=implementation
        )
        assert (largest_array(function, arrays, platform) < votes / 8) == fits
