import dataclasses

import jax
import numpy as np
import pytest

from benchmarks import routing as benchmark
from scae_jax import InputError, models, ops
from scae_jax.settings import flatten
from tests.helpers import assert_close, assert_finite, random_variables, tiny_config
from tests.tasks import own

IMAGES = np.random.default_rng(0).random((2, 20, 20, 1), np.float32)
STAGES = {
    "part_encoder": own.LinearParts,
    "part_decoder": "tests.tasks.own:DimmedTemplates",
    "object_encoder": own.MeanEncoder,
    "object_decoder": own.DirectVotes,
}


def gradients(module, loss):
    variables = random_variables(module, IMAGES)
    found = jax.jit(jax.grad(lambda x: loss(module.apply(x, IMAGES))))(variables)
    assert_finite(found)
    return flatten(found["params"])


@pytest.mark.slow
@pytest.mark.parametrize("replaced", [list(STAGES)[:2], list(STAGES)[2:]])
def test_any_stage_of_the_scae_can_be_replaced_and_learns(replaced):
    config = dataclasses.replace(tiny_config("scae").model, **{x: STAGES[x] for x in replaced})
    found = gradients(
        models.Scae(config, "xla"), lambda out: models.scae_loss(out, models.ScaeLossConfig())[0]
    )
    learning = {name.split(".")[0] for name, x in found.items() if ".own" in name and np.any(x)}
    assert learning == set(replaced)


def test_the_objects_read_each_images_own_templates():
    config = dataclasses.replace(tiny_config("scae").model, part_decoder=own.OwnTemplates)
    variables = random_variables(module := models.Scae(config, "xla"), IMAGES)
    both, last = (jax.jit(module.apply)(variables, x) for x in (IMAGES, IMAGES[1:]))
    assert np.ptp(both.appearance.templates, axis=0).any()
    assert_close(both.prior_presence[1:], last.prior_presence)


@pytest.mark.parametrize(
    ("fields", "side", "name"),
    [
        ({"stem": own.Patches}, 4, "conv.own.kernel"),
        ({"conv_types": (2, 2, 3), "conv_strides": (1,), "pose_size": 2}, 2, "hidden_2.weights"),
        ({"conv_types": (2,), "pose_size": 3, "routing.vector_poses": True}, 3, "output.beta_u"),
        ({"routing.function": own.GatedMean}, 4, "output.router.own.kernel"),
        ({"routing.function": own.dynamic_routing}, 4, "hidden_0.weights"),
    ],
)
@pytest.mark.slow
def test_capsules_take_any_stem_depth_pose_size_and_routing(fields, side, name):
    module = models.EmCapsules(5, tiny_config("em_capsules").model.with_fields(fields), "xla")

    def loss(classes):
        assert classes.pose.shape == (2, 5, side, side)
        return classes.activation[:, 0].sum()

    assert np.any(gradients(module, loss)[name])


def children(generator):
    return generator.normal(size=(2, 5, 6, 3, 4, 4)), generator.random((2, 5, 6, 3))


@pytest.mark.parametrize("size", [4, 16])
def test_routing_the_public_votes_is_the_fused_routing(size):
    generator = np.random.default_rng(0)
    inputs, weights = children(generator), generator.normal(size=(3, 2, 3, 4, size, size))
    betas = generator.normal(size=(2, 4))

    @jax.jit
    def both():
        options = {"min_variance": 1.0, "final_lambda": 0.1}
        votes = ops.conv_votes(*inputs, weights, stride=2), ops.class_votes(*inputs, weights[0, 0])
        return [ops.em_route_votes(x, *betas, **options) for x in votes], [
            ops.conv_em_routing(
                *inputs, weights, *betas, stride=2, implementation="xla", **options
            ),
            ops.class_em_routing(*inputs, weights[0, 0], *betas, implementation="xla", **options),
        ]

    assert_close(*jax.tree.map(np.ravel, both()))


def test_a_child_is_shared_among_all_its_windows():
    generator = np.random.default_rng(0)
    votes = ops.conv_votes(*children(generator), np.ones((3, 3, 3, 4, 4, 4)), stride=1)
    shares = votes.softmax(generator.normal(size=votes.values.shape[:-1]))[0].sum(axis=-1)
    assert_close(np.bincount(np.ravel(votes.children), np.ravel(shares)), np.ones(5 * 6 * 3))


@pytest.mark.slow
def test_the_benchmark_times_a_routing_of_ones_own(capsys):
    flags = ["--quick", "--implementations=cpu", "--routing=tests.tasks.own:GatedMean"]
    assert benchmark.main(flags) == 0
    assert "GatedMean, 1 device(s) | cpu" in capsys.readouterr().out
    assert benchmark.main([*flags[:2], "--routing=dynamic", "--layer=signal"]) == 0
    assert "signal, batch 4, 2 iterations, 6,400 parameters, dynamic" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"stem": "tests.tasks.own:Absent"}, "Cannot import tests.tasks.own:Absent"),
        ({"stem": "Patches"}, 'a path such as "my_module:name"'),
        ({"stem": own.Patches(3)}, "must be a class"),
        ({"stem": own.dynamic_routing}, "must be a class of those"),
        ({"routing.function": lambda votes, _: (votes.values,) * 2}, "must return poses of shape"),
    ],
)
def test_a_part_that_does_not_fit_is_explained(fields, message):
    config = tiny_config("em_capsules").model
    with pytest.raises(InputError if "stem" in fields else ValueError, match=message):
        random_variables(models.EmCapsules(5, config.with_fields(fields)), IMAGES)
