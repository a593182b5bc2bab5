import jax
import numpy as np
import pytest

from scae_jax import InputError
from scae_jax.settings import flatten
from scae_jax.training import OptimizerConfig
from scae_jax.training._optimizers import make_optimizer, make_schedule
from tests.helpers import assert_close, task_of, tiny_config


def test_rmsprop_is_that_of_tensorflow():
    config = OptimizerConfig(
        learning_rate=0.1, schedule="exponential", decay_rate=0.5, decay_steps=1
    )
    optimizer, params = make_optimizer(config, steps=9, batch_size=2), {"w": np.ones(3, np.float32)}
    state, square, momentum = optimizer.init(params), np.ones(3), np.zeros(3)
    for step, gradient in enumerate(np.random.default_rng(0).standard_normal((9, 3), np.float32)):
        updates, state = jax.jit(optimizer.update)({"w": gradient}, state, params)
        square = 0.9 * square + 0.1 * gradient**2
        momentum = 0.9 * momentum + 0.1 * 0.5**step * gradient / np.sqrt(square + 0.01 / 2**2)
        assert_close(updates["w"], -momentum, 1e-6)


def test_tf_adam_clips_entries_and_adds_epsilon_before_correcting():
    config = OptimizerConfig(name="tf_adam", learning_rate=0.1, epsilon=0.01, clip_value=1.0)
    optimizer, params = make_optimizer(config, steps=9, batch_size=2), {"w": np.ones(3, np.float32)}
    state, mean, square = optimizer.init(params), np.zeros(3), np.zeros(3)
    for t, gradient in enumerate(np.random.default_rng(0).standard_normal((9, 3), np.float32), 1):
        updates, state = jax.jit(optimizer.update)({"w": gradient}, state, params)
        mean = 0.9 * mean + 0.1 * gradient.clip(-1, 1)
        square = 0.999 * square + 0.001 * gradient.clip(-1, 1) ** 2
        rate = 0.1 * np.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        assert_close(updates["w"], -rate * mean / (np.sqrt(square) + 0.01))


def test_decoupled_decay_is_adamw_that_spares_biases():
    config = OptimizerConfig(name="adam", learning_rate=0.1, schedule="cosine", decoupled_decay=0.2)
    params = {"kernel": np.full((2, 2), 3, np.float32), "bias": np.full(2, 3, np.float32)}
    gradient = np.float32([-50, 0])
    gradients = {"kernel": np.stack([gradient] * 2), "bias": gradient}
    optimizer = make_optimizer(config, steps=3, batch_size=2)
    state = optimizer.init(params)
    for rate in (0.1, 0.075, 0.025):
        updates, state = jax.jit(optimizer.update)(gradients, state, params)
        assert_close(updates["kernel"], rate * np.array([[0.4, -0.6]] * 2), 1e-4)
        assert_close(updates["bias"], rate * np.array([1, 0]), 1e-4)


@pytest.mark.parametrize("stages", [(), ("encoder",)])
def test_muon_evens_out_the_kernels_of_its_stages_and_leaves_the_rest_to_adam(stages):
    random = np.random.default_rng(0)

    def uneven(*shape):
        return random.standard_normal(shape, np.float32) * np.float32([1, 1, 30, 30])

    gradients = {
        "encoder": {"conv": {"kernel": uneven(3, 3, 1, 4)}, "kernel_0": uneven(2, 9, 4)},
        "decoder": {"kernel": uneven(9, 4), "templates": uneven(9, 4)},
    }
    config = OptimizerConfig(name="muon", learning_rate=1.0, muon_stages=stages)
    optimizer = make_optimizer(config, 9, 2)
    updates, _ = jax.jit(optimizer.update)(gradients, optimizer.init(gradients), gradients)
    for name, update in flatten(updates).items():
        gradient = flatten(gradients)[name]
        if name == "decoder.templates" or (stages and name == "decoder.kernel"):
            assert_close(update / np.abs(update).max(), -np.sign(gradient))
        else:
            u, _, v = np.linalg.svd(gradient.reshape(-1, 9, 4), full_matrices=False)
            along = -u.swapaxes(1, 2) @ np.array(update).reshape(u.shape) @ v.swapaxes(1, 2)
            # Five iterations bring each singular value to within 0.35 of 1, before the scaling.
            assert np.abs(along / (0.3 * np.sqrt(9)) - np.eye(4)).max() < 0.35


def test_muon_names_a_mistyped_stage():
    optimizer = make_optimizer(OptimizerConfig(name="muon", muon_stages="encodr"), 9, 2)
    with pytest.raises(InputError, match="'encodr', and the stages are encoder"):
        optimizer.init({"encoder": {"kernel": np.ones((2, 2), np.float32)}})


def test_each_array_has_its_own_rate():
    config = OptimizerConfig(name="adam", learning_rate=0.1)
    optimizer = make_optimizer(config, 9, 2, rates=lambda _: {"fast": 7.0, "usual": 1.0})
    ones = dict.fromkeys(("fast", "usual"), np.ones((), np.float32))
    updates, _ = jax.jit(optimizer.update)(ones, optimizer.init(ones), ones)
    assert_close(updates, {"fast": -0.7, "usual": -0.1})


def test_an_scae_boosts_only_its_templates():
    task = task_of(tiny_config("scae", "optimizer.template_boost=7"))
    rates = flatten(task.rates(jax.eval_shape(task.init, jax.random.key(0))))
    boosted = {name: rate for name, rate in rates.items() if rate != 1}
    assert boosted == {"part_decoder.templates": 7, "part_decoder.alpha": 7}


def test_cosine_with_warmup():
    schedule = make_schedule(
        OptimizerConfig(learning_rate=1, schedule="cosine", warmup_steps=10), 110
    )
    assert [schedule(step) for step in (0, 10, 60, 110)] == pytest.approx([0.1, 1, 0.5, 0])
