import jax
import numpy as np
import pytest

from scae_jax.models.layers import drop_features
from scae_jax.training import Step
from tests.helpers import assert_close, random_variables, task_of, tiny_config


def step_of(examples):
    return Step(jax.random.split(jax.random.key(0), examples))


def test_dropout_hides_whole_channels_and_keeps_the_mean():
    found = np.asarray(drop_features(np.ones((50, 3, 2, 40)), step_of(50).keys, 0.25))
    assert (found == found[:, :1, :1]).all()
    assert np.unique(found) == pytest.approx([0, 4 / 3])
    assert found.mean() == pytest.approx(1, abs=0.04)


@pytest.mark.slow
@pytest.mark.parametrize("decoder", [0, 4])
def test_capsules_train_with_dropout_and_are_scored_without(decoder):
    plain, dropping = (
        task_of(tiny_config("em_capsules", settings))
        for share in (0, 0.5)
        for settings in [f"model.dropout={share} model.decoder={decoder} implementation=xla"]
    )
    batch = {name: rows[:4] for name, rows in plain.examples.items()}
    inputs = plain.centred(batch["image"])
    params = random_variables(plain.module, inputs)["params"]
    assert_close(*(jax.jit(task.logits)(params, inputs) for task in (plain, dropping)))
    usual, dropped = (jax.jit(x.loss)(params, batch, step_of(4))[0] for x in (plain, dropping))
    assert float(usual) != pytest.approx(float(dropped), rel=1e-5)
