import json
import os
import signal
from pathlib import Path

import pytest

from tests import run_files as runs
from tests.helpers import finish, start, tiny_arguments

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals, and fork")

SETTINGS = "steps=20 log_every=3 checkpoint_every=4 eval_every=6"


def train(folder, *program, status=0):
    arguments = tiny_arguments("cnn", folder, SETTINGS)
    return finish(start("-m", *(program or ["experiments.train"]), *arguments), status)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    train(folder)
    return folder


@pytest.mark.slow
def test_resumes_bit_for_bit_after_a_kill_during_a_save(tmp_path, undisturbed):
    train(tmp_path, "tests.runs.interrupted", "SIGKILL", status=-signal.SIGKILL)
    assert runs.rows(tmp_path)[-1]["step"] == 6
    with (tmp_path / "metrics.jsonl").open("a") as log:
        log.write('{"step": 9, "lo')
    assert "Resuming from step 4" in train(tmp_path)
    runs.assert_same_run(tmp_path, undisturbed)


@pytest.mark.slow
def test_ctrl_c_and_sigterm_save_first(tmp_path, undisturbed):
    for number, step in ((signal.SIGINT, 9), (signal.SIGTERM, 17)):
        output = train(tmp_path, "tests.runs.interrupted", number.name, status=128 + number)
        assert f"saved at step {step}" in output
    assert "Resuming from step 17" in train(tmp_path)
    runs.assert_same_run(tmp_path, undisturbed)


@pytest.mark.exhaustive
def test_a_hundred_kills_at_random_moments_change_no_bit():
    settings = "steps=1500 log_every=3 checkpoint_every=10 eval_every=250"
    finish(start("-m", "experiments.train", *tiny_arguments("cnn", "unbroken", settings)))
    arguments = tiny_arguments("cnn", "killed", settings)
    output = finish(start("-m", "tests.runs.killed_often", 100, *arguments), timeout=1200)
    landed = json.loads(output.splitlines()[-1])
    print(landed)
    assert landed["saving"] >= 20
    assert landed["reporting"]
    assert "damaged" not in output
    runs.assert_same_run(Path("killed"), Path("unbroken"))
