import dataclasses

import jax
import numpy as np
import pytest

from benchmarks import routing as benchmark
from experiments import dynamic_routing
from scae_jax import InputError, models, ops
from scae_jax.settings import flatten
from tests.helpers import ROOT, assert_close, assert_finite, random_variables, tiny_config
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


@pytest.mark.parametrize(
    ("fields", "side", "name"),
    [
        ({"stem": own.Patches}, 4, "conv.own.kernel"),
        ({"conv_types": (2, 2, 3), "conv_strides": (1,), "pose_size": 2}, 2, "hidden_2.weights"),
        ({"conv_types": (2,), "pose_size": 3, "routing.vector_poses": True}, 3, "output.beta_u"),
        ({"routing.function": own.GatedMean}, 4, "output.router.own.kernel"),
        ({"routing.function": dynamic_routing.route}, 4, "hidden_0.weights"),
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


def test_dynamic_routing_is_short_and_sends_children_where_they_agree():
    assert len((ROOT / "experiments/dynamic_routing.py").read_text().splitlines()) < 60
    weights = np.zeros((2, 2, 2, 2), np.float32)
    weights[:, 0], weights[:, 1] = np.eye(2), [np.eye(2), -np.eye(2)]
    pose = np.full((1, 1, 1, 2, 2, 2), 0.5)
    votes = ops.class_votes(pose, np.ones((1, 1, 1, 2)), weights, coordinate_addition=False)
    once, twice = (
        dynamic_routing.route(votes, models.RoutingConfig(iterations=n))[1] for n in (1, 2)
    )
    total = 2 / (1 + np.exp(-0.5))  # Two votes of length 1, which agreed by 0.5 with their parent.
    assert_close(
        (once[0, 0], twice[0, 0]), (np.array([0.5, 0]), np.array([1 - 1 / (1 + total**2), 0]))
    )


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
        ({"stem": dynamic_routing.route}, "must be a class of those"),
        ({"routing.function": lambda votes, _: (votes.values,) * 2}, "must return poses of shape"),
    ],
)
def test_a_part_that_does_not_fit_is_explained(fields, message):
    config = tiny_config("em_capsules").model
    with pytest.raises(InputError if "stem" in fields else ValueError, match=message):
        random_variables(models.EmCapsules(5, config.with_fields(fields)), IMAGES)
