"""Every public op and layer, in each of JAX's ways to split a batch over devices."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from benchmarks._stand_ins import stand_in
from scae_jax import geometry, models, ops
from tests.helpers import (
    IMPLEMENTATIONS,
    ON_HARDWARE,
    assert_close,
    random_variables,
    read_config,
    task_of,
)

BATCH = 4


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def unit(*shape):
    return np.random.default_rng(shape).uniform(0.2, 0.9, shape).astype(np.float32)


def children(side=3):
    return normal(BATCH, side, side, 2, 4, 4), unit(BATCH, side, side, 2)


def scene():
    pose = normal(BATCH, 2, 2, 3) / 8 + np.eye(2, 3, dtype=np.float32) / 2
    shared = unit(2, 3, 3, 1), normal(2, 3, 3), unit(1), normal()
    return shared, (pose, unit(BATCH, 2), unit(BATCH, 2, 1))


def betas():
    return normal(3), unit(3)


def of_module(module, *examples, wrap=lambda *arrays: arrays, pick=lambda result: result):
    def function(variables, examples):
        return pick(module.apply(variables, *wrap(*examples)))

    return function, random_variables(module, *wrap(*examples)), examples


def as_capsules(*arrays):
    return (models.Capsules(*arrays),)


# Each case gives a function of (shared arrays, examples), and those two.
def conv_routing(name):
    options = {"stride": 1, "iterations": 2, "min_variance": 0.1, "implementation": name}
    shared = normal(2, 2, 2, 3, 4, 4), *betas()
    return lambda s, e: ops.conv_em_routing(*e, *s, **options), shared, children()


def class_routing(name):
    options = {"iterations": 2, "min_variance": 0.1, "implementation": name}
    shared = normal(2, 3, 4, 4), *betas()
    return lambda s, e: ops.class_em_routing(*e, *s, **options), shared, children(2)


def vote_sums(name):
    def function(s, e):
        votes = ops.conv_votes(*e, s[0], stride=1, implementation=name)
        return ops.heinsen_routing(votes, *s[1:], iterations=2, min_variance=0.1)

    return function, (normal(2, 2, 2, 3, 4, 4), normal(8, 3, 16), *normal(2, 8, 3)), children()


def template_mixture(name):
    def function(s, e):
        return ops.template_mixture_log_prob(e[3], *s[:2], *e[:3], *s[2:], implementation=name)

    shared, examples = scene()
    return function, shared, (*examples, unit(BATCH, 5, 6, 1))


def primary_capsules(name):
    return of_module(models.PrimaryCapsules(2, name), normal(BATCH, 2, 2, 3))


def em_capsules(name):
    routing = models.RoutingConfig(iterations=2)
    config = models.EmCapsulesConfig(channels=2, primary_types=2, conv_types=(2,), routing=routing)
    return of_module(models.EmCapsules(3, config, name), normal(BATCH, 6, 6, 1))


ENCODER = models.ObjectEncoderConfig(blocks=1, hidden=4, out=4)
OBJECTS = models.ObjectConfig(count=2, features=2, hidden=4)


def with_keys(*arrays):
    """Noise that depends on the example alone."""
    seeds = jnp.asarray(1000 * arrays[0].reshape(len(arrays[0]), -1)[:, 0]).astype(jnp.int32)
    return *arrays, jax.vmap(jax.random.key)(seeds)


def scae(name):
    parts = models.PartConfig(
        count=3, template_size=3, special_features=2, channels=16, strides=(1, 1), target="sobel"
    )
    return of_module(
        models.Scae(models.ScaeConfig(parts=parts, encoder=ENCODER, objects=OBJECTS), name),
        unit(BATCH, 10, 10, 1),
        wrap=with_keys,
        pick=lambda x: (x.image_log_prob / 100, x.mixture.log_prob, x.prior_presence),
    )


def constellations(name):
    config = models.ConstellationConfig(encoder=ENCODER, objects=OBJECTS)
    module, examples = models.ConstellationAutoencoder(config, name), (normal(BATCH, 5, 2),)
    return of_module(module, *examples, unit(BATCH, 5), pick=lambda x: x.mixture.log_prob)


def votes_and_their_routing(_):
    def function(s, e):
        conv, classes = ops.conv_votes(*e, s[0], stride=1), ops.class_votes(*e, s[1])
        plain = classes.values[:, 0], classes.activation[:, 0], *s[2:]
        return (
            ops.em_route_votes(conv, *s[2:], min_variance=0.1),
            conv.softmax(conv.values[..., 0]),
            ops.em_routing(*plain, min_variance=0.1),
            ops.em_routing_history(*plain, min_variance=0.1).assignments[-1],
        )

    return function, (normal(2, 2, 2, 3, 4, 4), normal(2, 3, 4, 4), *betas()), children()


def mixtures(_):
    def function(s, e):
        pose, presence, votes, scale = e
        of_parts = ops.part_pose_mixture(pose, presence, votes, s * scale, scale, normalize=True)
        of_points = ops.point_mixture(pose, presence, votes[:, 0], s * scale[:, 0], scale[:, 1])
        return [(x.log_prob, x.posterior) for x in (of_parts, of_points)]

    examples = normal(BATCH, 3, 2), unit(BATCH, 3), normal(BATCH, 2, 3, 2), unit(BATCH, 2, 3)
    return function, unit(), examples


def pictures(_):
    def function(s, e):
        drawn = ops.render_templates((5, 6), *s[:2], *e[:3], *s[2:])
        return drawn, ops.sobel_target(e[3]), geometry.pose_from_params(e[0].reshape(-1, 2, 6))

    shared, examples = scene()
    return function, shared, (*examples, unit(BATCH, 5, 6, 1))


def authors_capsules(_):
    config = models.AuthorsCapsulesConfig(
        channels=2, primary_types=2, conv_types=(2, 2), iterations=2
    )
    return of_module(models.AuthorsCapsules(3, config), normal(BATCH, 20, 20, 1))


def cnn(_):
    module = models.Cnn(3, models.CnnConfig(channels=(2,), hidden=4))
    return of_module(module, unit(BATCH, 8, 8, 1), wrap=with_keys)


def loss_of(function):
    def loss(shared, examples):
        return sum(jnp.sin(x).sum() for x in jax.tree.leaves(function(shared, examples)))

    return loss


def mesh_of(kind):
    """The second axis holds copies of the batch, as it would beside a sharded model."""
    shape = (2, 2 if jax.device_count() >= 4 else 1) if jax.device_count() > 1 else (1, 1)
    return jax.make_mesh(shape, ("batch", "model"), (kind, kind))


def with_shard_map(loss, shared, examples):
    def summed(shared, examples):
        return jax.lax.psum(loss(shared, examples), "batch")

    specs = {"in_specs": (P(), P("batch")), "out_specs": P()}
    mapped = jax.shard_map(summed, mesh=mesh_of(AxisType.Auto), **specs)
    return jax.jit(jax.value_and_grad(mapped, (0, 1)))(shared, examples)


def without_gathering(function, *arguments):
    compiled = function.lower(*arguments).compile()
    assert "all-gather" not in compiled.as_text()
    value, gradients = compiled(*arguments)
    assert gradients[1][0].sharding.shard_shape(gradients[1][0].shape)[0] == BATCH // min(
        2, jax.device_count()
    )
    return value, gradients


def with_automatic_axes(loss, shared, examples):
    """Only `jit` is told of the shardings, so nothing in the trace shows them."""
    shardings = tuple(NamedSharding(mesh_of(AxisType.Auto), spec) for spec in (P(), P("batch")))
    step = jax.jit(
        jax.value_and_grad(loss, (0, 1)), in_shardings=shardings, out_shardings=(None, shardings)
    )
    return without_gathering(step, shared, examples)


def with_explicit_axes(loss, shared, examples):
    with jax.set_mesh(mesh_of(AxisType.Explicit)):
        arguments = jax.device_put((shared, examples), (P(), P("batch")))
        return without_gathering(jax.jit(jax.value_and_grad(loss, (0, 1))), *arguments)


def with_pmap(loss, shared, examples):
    def step(shared, examples):
        value, (d_shared, d_examples) = jax.value_and_grad(loss, (0, 1))(shared, examples)
        return *jax.lax.psum((value, d_shared), "batch"), d_examples

    count = min(2, jax.device_count())
    split = jax.tree.map(lambda x: x.reshape(count, -1, *x.shape[1:]), examples)
    found = jax.device_get(jax.pmap(step, "batch", in_axes=(None, 0))(shared, split))
    value, d_shared = jax.tree.map(lambda x: x[0], found[:2])
    return value, (d_shared, jax.tree.map(np.concatenate, found[2]))


WAYS = [with_shard_map, with_automatic_axes, with_explicit_axes, with_pmap]


@functools.cache
def unsplit(case):
    function, shared, examples = case("xla")
    return jax.jit(jax.value_and_grad(loss_of(function), (0, 1)))(shared, examples)


def check(case, implementation, way):
    function, shared, examples = case(implementation)
    assert_close(way(loss_of(function), shared, examples), unsplit(case), 1e-3)


def slow(*values):
    return [pytest.param(x, marks=pytest.mark.slow) for x in values]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("implementation", [None, *slow(*IMPLEMENTATIONS), *ON_HARDWARE])
@pytest.mark.parametrize("case", [conv_routing, template_mixture])
def test_ops_with_kernels(case, implementation, way):
    check(case, implementation, way)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("implementation", [*slow(None, "xla", "gpu_interpreted"), *ON_HARDWARE])
def test_the_sums_over_votes(implementation, way):
    check(vote_sums, implementation, way)


@pytest.mark.parametrize("way", WAYS[:3])
@pytest.mark.parametrize("implementation", [*slow(None, "gpu_interpreted"), *ON_HARDWARE])
@pytest.mark.parametrize("case", [em_capsules, scae])
def test_models_with_kernels(case, implementation, way):
    check(case, implementation, way)


@pytest.mark.parametrize("way", WAYS[:3])
@pytest.mark.parametrize(
    "case", [primary_capsules, mixtures, *slow(votes_and_their_routing, pictures)]
)
def test_other_ops(case, way):
    check(case, None, way)


@pytest.mark.exhaustive
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("case", "implementation"),
    [
        *((x, name) for x in (class_routing, em_capsules, scae) for name in IMPLEMENTATIONS),
        *((constellations, name) for name in (None, "gpu_interpreted")),
        *((x, None) for x in (votes_and_their_routing, mixtures, pictures, authors_capsules, cnn)),
    ],
)
def test_all_the_rest(case, implementation, way):
    check(case, implementation, way)


@pytest.mark.parametrize("way", [with_shard_map, with_explicit_axes])
def test_sparsity_is_of_the_whole_batch(way):
    def loss(gain, examples, axis_name=None):
        p = gain * examples[0]
        prior = ops.prior_sparsity(p, 3, axis_name=axis_name)
        return prior.between + ops.posterior_sparsity(p, axis_name=axis_name).between

    def share(*arguments):
        return loss(*arguments, "batch") / jax.lax.axis_size("batch")

    arguments = unit(), (unit(BATCH, 5),)
    found = way(share if way is with_shard_map else loss, *arguments)
    assert_close(found, jax.value_and_grad(loss, (0, 1))(*arguments))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mnist.py", "custom.py", "svhn.py:paper", "em_custom.py"])
def test_whole_configs_trace_with_explicit_axes(name):
    config = read_config(f"configs/{name}", [])
    task = task_of(config, stand_in(config))
    images = np.zeros((BATCH, 48, 48, 3), np.float32)
    variables = jax.eval_shape(task.module.init, jax.random.key(0), images)

    def loss(variables, images):
        results = jax.tree.leaves(task.module.apply(variables, *with_keys(images)))
        return sum(x.sum() for x in results if x.dtype == np.float32)

    with jax.set_mesh(mesh_of(AxisType.Explicit)):
        _, gradient = jax.eval_shape(
            jax.grad(loss, (0, 1)), variables, jax.device_put(images, P("batch"))
        )
    assert gradient.sharding.spec[0] == "batch"


@pytest.mark.parametrize("implementation", [None, *IMPLEMENTATIONS])
def test_a_forgotten_sum_over_devices_is_refused(implementation):
    function, shared, examples = conv_routing(implementation)
    specs = {"in_specs": (P(), P("batch")), "out_specs": P()}
    mapped = jax.shard_map(loss_of(function), mesh=mesh_of(AxisType.Auto), **specs)
    with pytest.raises(ValueError, match="out_specs which require replication"):
        jax.eval_shape(mapped, shared, examples)


def test_a_gradient_runs_each_kernel_once():
    function, shared, examples = conv_routing("cpu")
    split = jax.device_put(examples, NamedSharding(mesh_of(AxisType.Auto), P("batch")))
    for arrays in (examples, split):
        step = jax.jit(jax.value_and_grad(loss_of(function)))
        program = step.lower(shared, arrays).compile().as_text()
        assert program.count('custom_call_target="scae_routing') == 2


def test_explicit_axes_outside_jit():
    function, shared, examples = primary_capsules(None)
    with jax.set_mesh(mesh_of(AxisType.Explicit)):
        found = function(shared, jax.device_put(examples, P("batch")))
    assert found.pose.sharding.spec[0] == "batch"
    assert_close(found, function(shared, examples))


@pytest.mark.parametrize("devices", [1, 4])
@pytest.mark.parametrize("case", [conv_routing, template_mixture, primary_capsules])
def test_a_second_derivative_names_the_implementation_that_has_one(case, devices, monkeypatch):
    def curvature(implementation, outer, inner):
        function, shared, examples = case(implementation)

        def along_a_line(step):
            return loss_of(function)(shared, (step * examples[0], *examples[1:]))

        return jax.jit(outer(inner(along_a_line))).lower(1.0).out_info

    monkeypatch.setattr(jax, "device_count", lambda: devices)
    for modes in itertools.product((jax.jacfwd, jax.grad), repeat=2):
        with pytest.raises(NotImplementedError, match="implementation='xla'"):
            curvature(None, *modes)
    assert curvature("xla", jax.jacfwd, jax.grad).shape == ()


@pytest.mark.parametrize("devices", [1, 4])
def test_a_gradient_passes_through_vmap_and_checkpoint(devices, monkeypatch):
    def gradient(implementation):
        function, shared, (features,) = primary_capsules(implementation)
        each = jax.vmap(jax.checkpoint(loss_of(function)), (None, 0))
        return jax.jit(jax.grad(lambda *x: each(*x).sum(), (0, 1)))(shared, (features[:, None],))

    monkeypatch.setattr(jax, "device_count", lambda: devices)
    assert_close(gradient(None), gradient("xla"))
