from pathlib import Path

import jax
import numpy as np
import pytest

import scae_jax
from scae_jax import models
from tests import run_files as runs
from tests.helpers import assert_close, assert_finite, random_variables, tiny_config
from tests.tasks import own

KINDS = "uniform", "dynamic", "self", "variational", "inverted_attention", "heinsen"
IMAGES = np.random.default_rng(0).random((2, 20, 20, 1), np.float32)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_passes_gradients_down_and_keeps_examples_apart(kind):
    config = tiny_config("em_capsules", f"model.routing.kind={kind} model.conv_types=2,").model
    module = models.EmCapsules(5, config, "xla")
    variables = random_variables(module, IMAGES)

    def first(variables, images):
        return module.apply(variables, images).activation[0, 0]

    found, by_image = jax.jit(jax.grad(first, (0, 1)))(variables, IMAGES)
    assert_finite(found)
    assert np.any(found["params"]["hidden_0"]["weights"])
    assert (np.any(by_image[0]), np.any(by_image[1])) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize("function", [None, own.GatedMean])
def test_assignments_and_the_report_come_from_any_routing(function):
    fields = {"model.routing.function": function, "evaluation.affine": True}
    model = scae_jax.train(tiny_config("em_capsules").with_fields(fields), "run")
    results = runs.results(Path("run"))
    shares = model.assignments(np.random.default_rng(0).random((3, *model.image_shape)))
    assert list(shares) == list(results["routing"]) == ["hidden_0", "hidden_1", "output"]
    assert_close(shares["output"].sum(axis=-1), np.ones(shares["output"].shape[:-1]))
    assert shares["output"].shape[::3] == (3, 10)
    for layer in results["routing"].values():
        assert set(layer) == {"from_uniform", "by_image", "dead", "poses_follow"}
        assert all(0 <= x <= 1 for x in layer.values())
    assert 0 < results["winner_share"] < 1
    assert 0 < results["affine_error"] <= 1
    assert results["verdict"][-1].startswith("Routing")
