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
    fields = {"model.routing.function": function}
    model = scae_jax.train(tiny_config("em_capsules").with_fields(fields), "run")
    results = runs.results(Path("run"))
    shares = model.assignments(np.random.default_rng(0).random((3, *model.image_shape)))
    assert list(shares) == list(results["routing"]) == ["hidden_0", "hidden_1", "output"]
    assert_close(shares["output"].sum(axis=-1), np.ones(shares["output"].shape[:-1]))
    assert shares["output"].shape[::3] == (3, 10)
    for layer in results["routing"].values():
        assert set(layer) == {"from_uniform", "by_image", "dead", "poses_follow"}
    last = results["routing"]["output"]
    if function:  # A mean shares every child evenly.
        assert_close(shares["output"], np.full(shares["output"].shape, 0.1))
        assert results["winner_share"] == pytest.approx(0.1)
        assert last["from_uniform"] == pytest.approx(0, abs=1e-5)
        assert results["verdict"][-1].startswith("Routing DOES NOTHING")
    else:
        assert min(last["from_uniform"], last["by_image"]) > 0.01
        assert results["verdict"][-1].startswith("Routing")
        assert "DOES NOTHING" not in results["verdict"][-1]
