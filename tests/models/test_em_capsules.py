import math

import jax
import numpy as np
import pytest

from scae_jax import data, models
from scae_jax.runs._tasks import task_class
from scae_jax.training import Devices, Step
from scae_jax.training._trainer import Trainer, initial_state
from tests.helpers import assert_close, flags, random_variables, read_config, task_of, tiny_config

STEREO = np.zeros((1, 32, 32, 2), np.float32)


def parameters(config, settings=""):
    config = read_config(f"configs/{config}", flags(settings))
    module = task_class(config.task).make_module(config, {"class_names": range(5)})
    return sum(math.prod(x.shape) for x in jax.tree.leaves(random_variables(module, STEREO)))


def test_parameter_counts_are_the_papers():
    assert parameters("em_smallnorb.py") == parameters("em_smallnorb.py:paper") == 316_650
    assert parameters("em_smallnorb.py:small") == 68_618
    assert round(parameters("cnn_smallnorb.py"), -5) == 4_300_000  # The paper cuts 4.25M to 4.2M.
    assert parameters("em_smallnorb.py:small", "model.routing.vector_poses=true") > 900_000


@pytest.mark.parametrize("shape", [(28, 28, 1), (32, 32, 3), (48, 48, 2), (64, 64, 1), (5, 41, 3)])
def test_any_image_size(shape):
    images, model = np.zeros((2, *shape), np.float32), models.EmCapsules(7)
    capsules, _ = jax.eval_shape(model.init_with_output, jax.random.key(0), images)
    assert (capsules.pose.shape, capsules.activation.shape) == ((2, 7, 4, 4), (2, 7))


def test_layers_start_about_half_active_and_explain_their_own_routing():
    def network(features):
        children = models.PrimaryCapsules(8).init_with_output(key, features)[0]
        hidden = models.ConvCapsules(8, stride=2).init_with_output(key, children)[0]
        classes, variables = models.ClassCapsules(5).init_with_output(key, hidden)
        return (
            hidden,
            classes,
            models.ClassCapsules(5).apply(variables, hidden, method="explain")[2],
        )

    key, features = (
        jax.random.key(0),
        np.random.default_rng(0).standard_normal((2, 7, 9, 6), np.float32),
    )
    hidden, classes, history = jax.jit(network)(features)
    assert 0.3 < hidden.activation.mean() < 0.7
    assert_close(history.activation[-1], classes.activation)


def test_losses():
    activation, labels = np.float32([[0.7, 0.6, 0.05]]), np.array([0])
    assert_close(models.spread_loss(activation, labels, 0.3), np.array([0.2**2]))
    assert_close(models.margin_loss(activation, labels), np.array([0.2**2 + 0.5 * 0.5**2]))
    assert_close(models.spread_margin(np.array([0, 1])), np.array([0.214, 0.896]), 1e-3)


def test_every_switch_changes_the_loss_that_is_computed():
    def program(settings):
        task = task_of(tiny_config("em_capsules", f"implementation=reference {settings}"))
        batch, key = {name: x[:2] for name, x in task.examples.items()}, jax.random.key(0)
        arguments = jax.eval_shape(task.init, key), batch, Step(jax.random.split(key))
        return jax.jit(task.loss).lower(*arguments).as_text()

    switches = [
        "",
        "loss.kind=margin",
        "loss.kind=cross_entropy",
        "model.coordinate_addition=false",
    ]
    switches += ["model.routing.normalize_poses=false", "model.routing.iterations=1"]
    assert len(set(map(program, switches))) == len(switches)


def trained_on_64_digits(settings, marked=False):
    """The task, its parameters and the digits. `marked` gives their labels as multi-label data."""
    sizes = "model.channels=16 model.primary_types=4 model.conv_types=8,8 data.max_shift=0"
    config = tiny_config("em_capsules", f"{sizes} {settings} steps=300 batch_size=16 log_every=100")
    digits = data.load("digits").train.at_most(64)
    labels = np.eye(10, dtype=bool)[digits.labels] if marked else digits.labels
    few, devices = data.Split(digits.images[:, 4:24, 4:24], labels), Devices(jax.devices()[:1])
    task = task_of(config, data.Dataset(few, few, 10, ()), devices)
    trainer = Trainer(task, config, devices)
    list(trainer.run(initial_state(task, config)))
    return task, trainer.state.params, few


@pytest.mark.slow
@pytest.mark.parametrize("iterations", [1, 2, 3])
def test_64_images_can_be_overfitted(iterations):
    task, params, few = trained_on_64_digits(f"model.routing.iterations={iterations}")
    assert task.error(params, few) < 0.05


@pytest.mark.parametrize(
    ("kind", "marked"),
    [
        ("spread", True),
        pytest.param("margin", False, marks=pytest.mark.slow),
        pytest.param("spread", False, marks=pytest.mark.slow),
        pytest.param("cross_entropy", False, marks=pytest.mark.slow),
    ],
)
def test_the_active_class_is_the_one_that_gets_the_votes(kind, marked):
    task, params, few = trained_on_64_digits(f"loss.kind={kind}", marked)
    explain = jax.jit(lambda *inputs: task.module.apply(*inputs, method="explain"))
    _, children, history = explain({"params": params}, task.centred(few.images))
    loads = np.einsum("bnj,bn->bj", history.assignments[-1], children)
    shares = loads / loads.sum(axis=1, keepdims=True)
    assert np.corrcoef(shares.ravel(), history.activation[-1].ravel())[0, 1] > 0.7
