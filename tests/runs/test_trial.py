import json
import logging
import signal
from pathlib import Path

import jax
import platformdirs
import pytest

from experiments import train
from scae_jax import InputError
from scae_jax.runs import Stopped, _tasks, _trial, _trial_memory
from scae_jax.training import Devices
from tests.helpers import finish, start, tiny_arguments
from tests.runs import trials
from tests.runs.trials import Toy
from tests.training.test_hosts import free_port


@pytest.fixture(autouse=True)
def _toy_and_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(_trial, "why_not", lambda name: None)
    monkeypatch.setitem(_tasks.TASKS, "toy", Toy)
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda _: tmp_path / "cache")


@pytest.fixture
def choose(monkeypatch):
    def with_faults(faults="", **options):
        monkeypatch.setattr(Toy, "faults", faults)
        return trials.choose(Devices(jax.devices()[:2]), **options)

    return with_faults


@pytest.mark.slow
@pytest.mark.parametrize(
    ("faults", "wanted", "why"),
    [
        ("", "gpu", "agree with xla, and a step takes 1.00 ms against its 3.00 ms"),
        ("unstable", "gpu", "agree with xla"),
        ("crowded", "gpu", "on a batch of 2"),
        ("gradient", "xla", "the gradient of small differs by 5.0%"),
        *(
            pytest.param(f"gradient {also}", "xla", "gradient of small", marks=pytest.mark.slow)
            for also in ("unstable", "crowded")
        ),
        ("term", "xla", "term differs by 5.0%"),
        ("nan", "xla", "The loss is nan"),
        ("raising", "xla", "ImportError: no NVRTC"),
    ],
)
def test_faster_kernels_win_only_if_they_agree(choose, caplog, faults, wanted, why):
    with caplog.at_level(logging.INFO, "scae_jax"):
        found, reason = choose(faults)
    assert found == wanted
    assert why in reason
    assert f"Chose the {wanted} implementation: {reason}" in caplog.text


@pytest.mark.slow
def test_slower_kernels_lose_and_that_is_remembered_until_something_changes(choose, monkeypatch):
    assert choose(seconds=(3, 1))[0] == "xla"
    found, reason = choose(steps=7, seed=1)
    assert (found, "remembered" in reason) == ("xla", True)
    assert choose(width=4)[0] == choose(batch_size=4)[0] == "gpu"

    Path("ops").mkdir()
    Path("ops/kernel.cu").write_text("mended")
    monkeypatch.setattr(_trial_memory, "_KERNELS", Path("ops"))
    assert choose()[0] == "gpu"


@pytest.mark.slow
def test_a_harmless_failure_or_a_request_to_stop_is_not_held_against_the_kernels(choose):
    assert choose("raising")[0] == "xla"
    with pytest.raises(KeyboardInterrupt):
        choose("interrupted")
    with pytest.raises(Stopped) as stopped:
        choose("preempted")
    assert stopped.value.status == 128 + signal.SIGTERM
    assert choose()[0] == "gpu"


def test_kernels_that_poison_the_device_are_not_tried_again(choose, monkeypatch):
    monkeypatch.setattr(_trial, "_still_work", lambda devices: False)
    with pytest.raises(InputError, match="Start it again, and it will use xla"):
        choose("raising")
    found, reason = choose()
    assert (found, "no NVRTC" in reason) == ("xla", True)


def test_kernels_that_cannot_load_lose(choose, monkeypatch):
    monkeypatch.setattr(_trial, "why_not", lambda name: "JAX has changed")
    assert choose() == ("xla", "the gpu kernels cannot be used: JAX has changed")


def test_a_named_implementation_is_not_tried(choose):
    assert choose("raising", implementation="gpu") == ("gpu", "it was named")


def test_a_cache_that_cannot_be_written(choose):
    Path("cache").touch()
    assert choose()[0] == "gpu"


@pytest.mark.slow
def test_kernels_that_kill_the_process_are_not_tried_again():
    program = "-m", "tests.runs.trials", "cache", "fatal"
    finish(start(*program), status=-signal.SIGKILL)
    assert "xla: the last trial of the gpu kernels never ended" in finish(start(*program))


@pytest.mark.slow
def test_hosts_that_would_disagree_choose_alike():
    address, environment = f"127.0.0.1:{free_port()}", {"JAX_NUM_CPU_DEVICES": "2"}
    program = "-m", "tests.runs.trials"
    hosts = [
        start(*program, f"cache{rank}", faults, address, rank, environment=environment)
        for rank, faults in enumerate(["", "raising"])
    ]
    for output in map(finish, hosts):
        assert "xla: on host 1, the gpu kernels failed" in output
        assert "gpu: on host 0, the gpu kernels agree" in output


@pytest.mark.parametrize(
    "task",
    [
        pytest.param("cnn", marks=pytest.mark.slow),
        *(pytest.param(x, marks=pytest.mark.exhaustive) for x in ("scae", "em_capsules")),
    ],
)
def test_a_run_on_real_kernels_records_the_choice_and_keeps_auto(task):
    with trials.on_a_cpu("cpu", 1, 2):
        assert train.main(tiny_arguments(task, "run")) == 0
    record = json.loads(Path("run/config.json").read_text())
    assert (record["config"]["implementation"], record["implementation"]) == ("auto", "cpu")
    assert "the cpu kernels agree with xla" in record["implementation_reason"]
