import dataclasses
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks._tracing import trace_dispatch
from scae_jax import InputError, data
from scae_jax.tasks import Task
from scae_jax.training import Devices, ExampleMap, OptimizerConfig, Step
from scae_jax.training._config import TrainingConfig
from scae_jax.training._feed import example_indices
from scae_jax.training._trainer import DivergedError, Trainer, initial_state
from tests.helpers import assert_close, task_of, tiny_config

BRIEF = TrainingConfig(steps=11, batch_size=8, log_every=5, eval_every=0, checkpoint_every=0)


class NoisyMean:
    """The least that exercises examples, keys and steps."""

    def __init__(self, fails_at=-1):
        self.examples = {"x": np.random.default_rng(0).random((21, 2, 3), np.float32)}
        self.fails_at = fails_at

    def init(self, key):
        return {"mean": jnp.zeros((1, 2, 3))}

    init_state, rates = Task.init_state, Task.rates

    def loss(self, params, batch, step):
        noisy = batch["x"] * jax.vmap(jax.random.normal)(step.keys)[:, None, None]
        return jnp.square(noisy - params["mean"]).mean() / (step.number != self.fails_at), {}


def train(objective, config, devices=1, state=None):
    trainer = Trainer(objective, config, Devices(jax.devices()[:devices]))
    reports = list(trainer.run(state or initial_state(objective, config)))
    return {report.step: report.metrics for report in reports}, trainer.state


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("cnn", ""),
        *(
            pytest.param(x, "", marks=pytest.mark.slow)
            for x in ("scae", "em_capsules", "constellation")
        ),
    ],
)
def test_four_devices_give_the_losses_of_one(task, settings):
    config = tiny_config(task, settings)
    objective = task_of(config)
    state = initial_state(objective, config)
    (one, end), (four, _) = (train(objective, config, devices, state) for devices in (1, 4))
    assert_close(four, one, 2e-4)
    assert not np.array_equal(*(jax.tree.leaves(s.params)[0] for s in (state, end)))


@pytest.mark.parametrize(
    "change",
    [
        {"resident_megabytes": 0},
        {"steps_per_dispatch": 4},
        {"steps_per_dispatch": 3, "resident_megabytes": 0},
    ],
)
def test_streaming_and_longer_dispatches_change_nothing(change):
    wanted, end = train(NoisyMean(), BRIEF)
    found, state = train(NoisyMean(), dataclasses.replace(BRIEF, **change), devices=4)
    assert {5, 10, 11} <= set(found)
    assert_close(found, {step: wanted[step] for step in found}, 1e-6)
    assert_close(state, end, 1e-6)


@pytest.mark.parametrize(("log_every", "trips"), [(100, 20), (50, 10), (23, 12), (7, 7)])
def test_the_loop_has_a_known_trip_count_that_fits_the_pauses(log_every, trips):
    config = dataclasses.replace(BRIEF, steps=1000, log_every=log_every, steps_per_dispatch=20)
    traced = trace_dispatch(NoisyMean(), config, Devices())
    program = traced.lower().compile().as_text()
    counts = re.findall(r'"known_trip_count":\{"n":"(\d+)"', program)
    assert str(trips) in counts
    assert len(counts) == program.count(" while(")
    assert " conditional(" not in program


def test_a_loop_over_one_vector_updates_each_array_as_single_steps_do():
    class WithTemplates(NoisyMean):
        def init(self, key):
            return super().init(key) | {"decoder": {"templates": jnp.ones((2, 2))}}

        def rates(self, params):
            return {"mean": 1.0, "decoder": {"templates": 30.0}}

        def loss(self, params, *arguments):
            loss, _ = super().loss(params, *arguments)
            return loss * params["decoder"]["templates"].mean(), {"z": loss, "a": -loss}

    optimizer = OptimizerConfig(name="adam", weight_decay=0.1, clip_norm=0.1)
    config = dataclasses.replace(BRIEF, optimizer=optimizer)
    wanted, end = train(WithTemplates(), config)
    found, state = train(WithTemplates(), dataclasses.replace(config, steps_per_dispatch=5))
    assert_close((found[11], state), (wanted[11], end), 1e-6)


def test_where_dispatches_end_changes_no_bit():
    config = dataclasses.replace(BRIEF, log_every=4, steps_per_dispatch=4)
    objective = NoisyMean(fails_at=config.steps)  # Only a step that is dropped can see it.
    _, whole = train(objective, config)
    _, part = train(objective, dataclasses.replace(config, steps=5))
    _, resumed = train(objective, dataclasses.replace(config, checkpoint_every=7), state=part)
    assert (part.step, resumed.step) == (5, 11)
    assert_close(resumed, whole, 0)


def test_revisions_come_between_steps_and_again_after_resuming():
    class Revising(TrainingConfig):
        revise_every = 4

    class Counting(NoisyMean):
        def init_state(self):
            return {"revisions": np.int32(0)}

        def revise(self, params, state):
            return {"revisions": state["revisions"] + 1}

    config = Revising(**vars(BRIEF) | {"steps_per_dispatch": 3})
    _, part = train(Counting(), dataclasses.replace(config, steps=8))
    _, resumed = train(Counting(), config, state=part)
    assert (part.task_state["revisions"], resumed.task_state["revisions"]) == (1, 2)
    assert_close(resumed, train(Counting(), config)[1], 0)


def test_seeds_and_steps_have_their_own_noise():
    objective = NoisyMean()
    objective.examples["x"][:] = 1
    runs = [train(objective, dataclasses.replace(BRIEF, seed=seed))[0] for seed in (0, 1)]
    assert len({round(row["loss"], 3) for run in runs for row in run.values()}) > 18


@pytest.mark.parametrize("steps_per_dispatch", [1, 5])
def test_a_loss_that_is_not_finite_names_its_step(steps_per_dispatch):
    with pytest.raises(DivergedError, match="inf at step 7"):
        train(
            NoisyMean(fails_at=6), dataclasses.replace(BRIEF, steps_per_dispatch=steps_per_dispatch)
        )


def test_compilations_and_arrays_do_not_pile_up(caplog):
    config, live = dataclasses.replace(BRIEF, steps=203, steps_per_dispatch=3), []
    with jax.log_compiles():
        trainer = Trainer(NoisyMean(), config, Devices())
        for report in trainer.run(initial_state(NoisyMean(), config)):
            if report.paused:
                assert trainer.state.step == report.step
                live.append((caplog.text.count("Compiling"), len(jax.live_arrays())))
    assert live[0][0] == live[-1][0] > 0
    assert live[-1][1] <= live[0][1] + 10  # Prefetching holds a few.


def test_a_batch_that_does_not_divide():
    with pytest.raises(InputError, match=r"batch_size 10 .* 4 devices\. Use 8 or 12"):
        train(NoisyMean(), dataclasses.replace(BRIEF, batch_size=10), devices=4)


def test_each_epoch_has_every_example_once_in_a_new_order():
    epochs = np.concatenate([example_indices(0, 10, n, n + 15) for n in (0, 15)]).reshape(3, 10)
    assert (np.sort(epochs) == np.arange(10)).all()
    assert len(np.unique(epochs, axis=0)) == 3


def test_evaluation_counts_every_example_once():
    function = ExampleMap(lambda scale, x: {"y": x * scale}, Devices(), batch_size=6)
    for count in (1, 8, 19):
        assert function(np.int32(2), np.arange(count))["y"].tolist() == list(range(0, 2 * count, 2))


def test_labels_never_reach_unsupervised_training():
    digits, config = data.load("digits"), tiny_config("scae")
    examples = []
    for labels in (digits.train.labels, digits.train.labels[::-1]):
        relabelled = dataclasses.replace(digits, train=data.Split(digits.train.images, labels))
        task = task_of(config, relabelled)
        assert task.dataset.train.labels is labels
        params, keys = (
            jax.eval_shape(task.init, jax.random.key(0)),
            jax.random.split(jax.random.key(0)),
        )
        batch = {name: x[:2] for name, x in task.examples.items()}
        loss = jax.jit(task.loss).lower(params, batch, Step(keys, state=task.init_state()))
        examples.append((loss.as_text(), {name: x.tobytes() for name, x in task.examples.items()}))
    assert examples[0] == examples[1]


def test_a_cpu_holds_only_one_large_workspace(monkeypatch):
    def steps_ahead():
        trainer = Trainer(NoisyMean(), dataclasses.replace(BRIEF, steps_per_dispatch=1), Devices())
        reports = trainer.run(initial_state(NoisyMean(), BRIEF))
        ahead, paused = zip(
            *((trainer.state.step - x.step, x.paused) for x in reports), strict=True
        )
        assert np.flatnonzero(paused).tolist() == [4, 9, 10]
        return max(ahead)

    assert steps_ahead() == 1
    monkeypatch.setattr("scae_jax.training._trainer._LARGE_WORKSPACE", 0)
    assert steps_ahead() == (jax.default_backend() != "cpu")
