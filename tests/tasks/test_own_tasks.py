import dataclasses
import json
import pickle
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest

import scae_jax
from scae_jax import InputError, cli, configs
from tests import run_files as runs
from tests.helpers import ROOT, TINY, assert_close, finish, flags, start
from tests.tasks import own

DIGITS = scae_jax.data.load("digits").train.at_most(60)
STORED = ROOT / "tests/stored/version_1"


def tiny(task, settings=""):
    path, shrink = TINY[task]
    return cli.load_config(path, flags(f"{shrink} {settings}"))


def line(task=own.Line, **fields):
    config = configs.defaults(task)
    config.update({"steps": 60, "batch_size": 8, "eval_every": 30, "log_every": 10} | fields)
    config.optimizer.update(name="adam", learning_rate=0.2)
    return config


def test_a_task_of_ones_own_gets_devices_checkpoints_resuming_and_a_report(capsys):
    scae_jax.train(line(steps=25), "halves")
    assert re.findall("WARNING.*", capsys.readouterr().out) == ["WARNING at step 10: It is steep."]
    with ThreadPoolExecutor() as thread:  # Where no signal handler can be set.
        thread.submit(scae_jax.train, line(), "halves").result()
    model = scae_jax.train(line("tests.tasks.own:Line"), "whole")
    assert model.apply(model.params, np.ones((1, 1))) == pytest.approx(3, abs=0.2)
    assert_close(scae_jax.load("halves", trust=own.Line).params, model.params, 0)

    run = scae_jax.runs.summarize("whole")
    assert (run.config.slope, len(run.record["devices"]["kinds"])) == (3, 4)
    assert run.results["slope"] == run.metrics[-1]["eval/slope"] == model.params["kernel"]
    assert "<h2>&lt;b&gt;fit</h2>" in Path("whole/report.html").read_text()
    assert scae_jax.runs.evaluate("whole", trust=[own.Line]) == run.results
    assert_close(pickle.loads(pickle.dumps(model)).params, model.params, 0)
    with pytest.raises(InputError, match=r"slope was 3\.0, and is now 2\.0"):
        scae_jax.train(line(slope=2.0), "whole")


@pytest.mark.slow
def test_the_command_imports_a_task_from_the_current_folder():
    Path("mine.py").write_text("from tests.tasks.own import Line as Mine")
    Path("config.py").write_text(
        "from scae_jax import configs\ndef get_config(): return configs.defaults('mine:Mine')"
    )
    program = "-P", "-m", "scae_jax"  # As the installed script, which starts without that folder.
    finish(start(*program, "train", "--config=config.py", "--config.steps=2", "--workdir=run"))
    assert "--trust=mine:Mine" in finish(start(*program, "export", "--workdir=run"), status=1)
    finish(start(*program, "export", "--workdir=run", "--trust=mine:Mine"))


@pytest.mark.parametrize("field", ["task", "stem", "function"])
def test_a_stored_file_imports_nothing(field, monkeypatch):
    def planted(text):
        about = json.loads(text)
        config = about["config"]
        section = {"task": config, "stem": config["model"], "function": config["model"]["routing"]}
        section[field][field] = "planted:anything"
        return json.dumps(about).encode()

    Path("planted.py").write_text("")
    monkeypatch.syspath_prepend(".")
    Path("run/checkpoints/6").mkdir(parents=True)
    Path("run/config.json").write_bytes(planted((STORED / "em_capsules/config.json").read_bytes()))
    with np.load(STORED / "em_capsules/model.npz") as file:
        about = np.frombuffer(planted(file["about"].tobytes()), np.uint8)
        np.savez("run/model.npz", **dict(file) | {"about": about})

    for attempt in (
        lambda: scae_jax.load("run"),
        lambda: scae_jax.load("run/model.npz", trust=own.Line),
        lambda: scae_jax.runs.evaluate("run"),
        lambda: scae_jax.train(tiny("cnn", "init_from=run"), "other"),
    ):
        with pytest.raises(InputError, match="needs the code planted:anything"):
            attempt()
    with pytest.raises(InputError, match="holds a different run"):
        scae_jax.train(tiny("em_capsules"), "run")
    assert "planted:anything" in str(scae_jax.runs.summarize("run").config)
    assert "planted" not in sys.modules


def test_a_classifier_of_ones_own_learns_from_arrays_in_memory():
    config = configs.defaults(own.Linear)
    config.update(steps=60, batch_size=8)
    config.optimizer.update(name="adam", learning_rate=0.01)
    images, names = DIGITS.images[..., 0] / 255, np.where(DIGITS.labels % 2, "odd", "even")
    model = scae_jax.train(config, "run", data=(images, names))
    assert np.mean(model.predict(images) == names) > 0.85
    assert_close(scae_jax.load("run", trust=own.Linear).transform(images), model.transform(images))

    with pytest.raises(InputError, match="trained on data in memory"):
        scae_jax.runs.evaluate("run", trust=own.Linear)
    with pytest.raises(InputError, match=r"data differs .* read from memory"):
        scae_jax.train(config, "run", data=(images[::-1], names))
    before = runs.results(Path("run"))
    assert scae_jax.runs.evaluate("run", data=(images, names), trust=own.Linear) == before


@pytest.mark.slow
def test_an_object_stage_of_ones_own_loads_as_a_clusterer():
    config, images = configs.defaults(own.LayoutTask), DIGITS.images
    config.update(steps=20, batch_size=8, log_every=5, clusters=3)
    config.optimizer.update(name="adam", learning_rate=0.01)
    trained = scae_jax.train(config, "run", data=(images, DIGITS.labels))
    model, run = scae_jax.load("run", trust=own.LayoutTask), scae_jax.runs.summarize("run")
    assert run.metrics[-1]["loss"] < run.metrics[0]["loss"]
    assert isinstance(model, scae_jax.ScaeModel)
    assert model.centres.shape == (3, 5)
    np.testing.assert_array_equal(model.predict(images), trained.predict(images))
    assert set(model.predict(images)) == {0, 1, 2}
    assert model.segment(images).part.shape == (60, 28, 28)
    assert {"templates", "objects"} <= {x.stem for x in Path("run/figures").iterdir()}


@pytest.mark.slow
def test_a_linear_classifier_fails_on_moved_digits_though_it_learns_centred_ones():
    config = configs.defaults(own.Linear)
    config.update(steps=300, batch_size=32, data={"name": "digits", "canvas": 40})
    config.evaluation.update(affine=True, max_examples=300)
    config.optimizer.update(name="adam", learning_rate=0.01)
    scae_jax.train(config, "run")
    results = scae_jax.runs.summarize("run").results
    assert results["error"] < 0.2
    assert 0.6 < results["affine_error"] < 0.95


def test_a_task_names_the_class_of_its_model():
    class OwnModel(scae_jax.Model):
        pass

    class Mine(own.Line):
        model_class = OwnModel

    assert type(scae_jax.train(line(Mine, steps=1), "run")) is OwnModel
    assert type(scae_jax.load("run", trust=Mine)) is OwnModel


def test_state_that_gradients_do_not_train_is_revised_and_resumed():
    class Config(own.LineConfig):
        revise_every = 10

    class Counting(own.Line):
        config_class = Config

        def init_state(self):
            return np.float32(0)

        def revise(self, params, state):
            return state + 1

        def loss(self, params, batch, step):
            return super().loss(params, batch, step)[0], {"revisions": step.state}

    for steps in 20, 40:
        scae_jax.train(line(Counting, steps=steps, eval_every=0), "run")
    assert [row["revisions"] for row in scae_jax.runs.summarize("run").metrics] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("pictures", "set config.data.path"),
        ((DIGITS.images, DIGITS.labels[1:]), "labels has the shape"),
        ((DIGITS.images,), r"must be \(images, labels\)"),
        (scae_jax.data.Dataset(*[scae_jax.data.Split(DIGITS.images / 255)] * 2, 0, ()), "uint8"),
    ],
)
def test_data_that_cannot_be_used(data, message):
    with pytest.raises(InputError, match=message):
        scae_jax.train(tiny("cnn"), "run", data=data)


@pytest.mark.slow
@pytest.mark.parametrize(("classes", "has_new_head"), [(10, False), (3, True), ("named", True)])
def test_fine_tuning_keeps_frozen_stages_and_renews_the_head_for_other_classes(
    classes, has_new_head
):
    config, source = (
        tiny("cnn", "freeze=conv_0,hidden steps=2 seed=1"),
        scae_jax.load(STORED / "cnn"),
    )
    config.init_from = str(STORED / "cnn")
    config.optimizer.update(learning_rate=1e-4, weight_decay=0.1)
    labels = DIGITS.labels.astype(str) + "th" if classes == "named" else DIGITS.labels % classes
    tuned = scae_jax.train(config, "run", data=(DIGITS.images, labels))

    def change(stage):
        before, after = (model.params[stage]["kernel"][..., :3] for model in (source, tuned))
        return np.abs(after - before).max()

    assert change("conv_0") == change("hidden") == 0 < change("conv_1") < 1e-3
    assert (change("output") > 0.1) == has_new_head
    assert not tuned.config.init_from


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("freeze=hiden", "the stages are conv_0, conv_1, hidden, output"),
        ("freeze=hidden model.hidden=9 init_from={}", "hidden, which is frozen.*model.hidden=8"),
        ("init_from=mnist", "no stage of it fits.*task=extended_scae"),
        ("init_from=absent.npz", "There is no model absent.npz"),
    ],
)
def test_a_start_that_does_not_fit_is_explained(settings, message):
    with pytest.raises(InputError, match=message):
        scae_jax.train(tiny("cnn", settings.format(STORED / "cnn")), "run")


@pytest.mark.exhaustive
def test_new_objects_train_on_the_frozen_parts_of_a_shipped_model():
    shipped = scae_jax.load("mnist")
    config = shipped.config
    config.update(steps=2, batch_size=8, init_from="mnist", freeze=("part_encoder", "part_decoder"))
    config.data.validation_size = 0
    config.evaluation.update(affine=False, untrained_baseline=False)
    config.model.object_decoder = own.DirectVotes
    model = scae_jax.train(config, "run", data=DIGITS.images)
    assert_close(*(m.parts(DIGITS.images).pose for m in (model, shipped)), 0)
    again = scae_jax.load("run", trust=own.DirectVotes)
    np.testing.assert_array_equal(again.predict(DIGITS.images), model.predict(DIGITS.images))
    assert set(model.figures(DIGITS.images)) == {
        "parts",
        "objects",
        "templates",
        "reconstructions",
        "tsne",
    }


def test_a_shipped_config_takes_a_subclass_of_its_task():
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Config(scae_jax.tasks.ScaeRunConfig):
        extra: float = 0.5

    class Mine(scae_jax.tasks.ScaeTask):
        config_class = Config

    config = configs.get("svhn", task=Mine)
    assert (config.extra, config.model) == (0.5, configs.get("svhn:plain").model)
    with pytest.raises(InputError, match=r"sets model\..*subclass of ExtendedEmTask"):
        configs.get("em_custom", task=scae_jax.tasks.EmCapsulesTask)


def test_the_model_of_a_constellation_run_opens():
    model = scae_jax.load(STORED / "constellation")
    points = np.random.default_rng(0).uniform(-1, 1, (2, 11, 2))
    output = jax.jit(model.apply)(model.params, points, np.ones((2, 11)))
    assert output.assignment.shape == (2, 11)
