"""Checkpoints and outputs, when disks are slow, full or faulty."""

import errno
import os
import shutil
import stat
import threading
from pathlib import Path

import jax
import numpy as np
import pytest
from orbax.checkpoint import v1 as ocp

import scae_jax
from experiments import evaluate, export, train
from scae_jax import InputError
from scae_jax.cli import write_text
from scae_jax.runs import open_run
from scae_jax.runs._journal import Journal
from scae_jax.runs._model_file import StoredModel
from scae_jax.training import _orbax
from scae_jax.training._checkpoints import Checkpoints
from scae_jax.training._step import TrainState
from tests import run_files as runs
from tests.helpers import ROOT, assert_close, finish, start, tiny_arguments
from tests.offline import without_network

SETTINGS = "checkpoint_every=2 data.validation_size=50"
RELEASED = ROOT / "tests/stored/version_1/cnn"


def run_to_the_end(folder, settings=""):
    assert train.main(tiny_arguments("cnn", folder, f"{SETTINGS} {settings}")) == 0


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished") / "run"
    run_to_the_end(folder)
    return folder


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def flip(path, place):
    contents = bytearray(path.read_bytes())
    contents[place // 8] ^= 1 << place % 8
    path.write_bytes(contents)


def damage(checkpoint):
    for path in checkpoint.rglob("d/*"):
        flip(path, path.stat().st_size * 4)


def test_training_goes_on_during_a_save_and_stops_if_it_fails(monkeypatch):
    save, note, trained_on = _orbax.save, Journal.note_metrics, threading.Event()

    def note_and_tell(journal, progress):
        note(journal, progress)
        if progress.step == 4:
            trained_on.set()

    def slow_then_full(folder, step, arrays):
        assert trained_on.wait(60)
        if step == 6:  # The last, which only the end of the run waits for.
            raise OSError(errno.ENOSPC, "No space left on device")
        save(folder, step, arrays)

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "note_metrics", note_and_tell)
        patch.setattr(_orbax, "save", slow_then_full)
        with pytest.raises(InputError, match=r"Cannot save step 6 .* No space left"):
            run_to_the_end("run")
    assert runs.checkpoints(Path("run")) == [2, 4]
    assert not Path("run/report.html").exists()


def random_state(step):
    params = np.random.default_rng(step).random(500, np.float32)
    return TrainState(np.array(step), np.uint32([0, 1]), params, ())


def test_a_save_that_fails_half_way_leaves_nothing(monkeypatch):
    def begin_and_fail(*arguments, **options):
        Path("saved/2.orbax-checkpoint-tmp/state").mkdir(parents=True)
        raise OSError(errno.ENOSPC, "No space left on device")

    checkpoints = Checkpoints(Path("saved"))
    checkpoints.save(random_state(1))
    monkeypatch.setattr(ocp.training.Checkpointer, "save", begin_and_fail)
    with pytest.raises(InputError, match="No space left"):
        checkpoints.save(random_state(2))
    assert list(Path("saved").iterdir()) == [Path("saved/1")]


def test_a_flipped_bit_in_any_file_of_a_checkpoint_is_noticed_or_harmless(caplog):
    checkpoints, generator = Checkpoints(Path("saved")), np.random.default_rng(0)
    for step in (1, 2):
        checkpoints.save(random_state(step))
    Path("saved/2/.DS_Store").write_text("Another program's file is no damage.")
    assert checkpoints.restore_latest(random_state(0)).step == 2
    for path in [path for path in Path("saved/2").rglob("[!.]*") if path.is_file()]:
        for place in generator.permutation(8 * path.stat().st_size)[:8]:
            flip(path, place)
            found = checkpoints.restore_latest(random_state(0))
            assert_close(found, random_state(int(found.step)), 0)
            flip(path, place)
    assert "2 is damaged" in caplog.text


@pytest.mark.parametrize("harm", [lambda path: path.write_bytes(b"{"), Path.unlink])
def test_an_older_checkpoint_that_is_damaged_or_half_removed_is_pruned(harm):
    checkpoints = Checkpoints(Path("saved"))
    for step in (1, 2):
        checkpoints.save(random_state(step))
    for path in [path for path in Path("saved/1").rglob("*") if path.is_file()]:
        harm(path)
    checkpoints.save(random_state(3))
    assert checkpoints.steps() == [2, 3]


def test_training_goes_on_from_before_a_damaged_checkpoint(run, finished, caplog):
    damage(run / "checkpoints/6")
    assert open_run(run).step == 4
    assert "6 is damaged" in caplog.text
    with pytest.raises(InputError, match="6 is damaged, and scoring step 4 would replace"):
        evaluate.main([f"--workdir={run}"])
    run_to_the_end(run)
    runs.assert_same_run(run, finished)
    assert {path.name for path in (run / "checkpoints").iterdir()} == {"4", "6", "6.damaged"}


def test_with_no_intact_checkpoint_nothing_starts_again():
    shutil.copytree(RELEASED, "run")  # It has no checksums.
    Path("run/checkpoints/6/state/manifest.ocdbt").write_bytes(b"")
    before = runs.contents(Path("run"))
    with pytest.raises(InputError, match=r"Every checkpoint .* is damaged"):
        train.main(tiny_arguments("cnn", "run", "steps=8"))
    assert runs.contents(Path("run")) == before


def test_a_flipped_bit_never_changes_an_exported_model():
    path = Path(shutil.copy(RELEASED / "model.npz", "model.npz"))
    wanted, bits, refusals = vars(StoredModel.read(path)), 8 * path.stat().st_size, []
    directory = 8 * path.read_bytes().index(b"PK\1\2")  # Which no checksum covers.
    for place in [*range(0, directory, 997), *range(directory, bits, 29)]:
        flip(path, place)
        try:
            jax.tree.map(np.testing.assert_array_equal, vars(StoredModel.read(path)), wanted)
        except InputError as error:
            refusals.append(str(error))
        flip(path, place)
    assert refusals
    assert all("damaged" in message for message in refusals)


def test_a_run_with_a_damaged_model_file_opens_from_its_checkpoint(run, caplog):
    wanted = scae_jax.load(run)._stored.params
    flip(run / "model.npz", 4 * (run / "model.npz").stat().st_size)
    jax.tree.map(np.testing.assert_array_equal, scae_jax.load(run)._stored.params, wanted)
    assert "model.npz is damaged" in caplog.text


def test_test_scores_outlive_later_commands(run, capsys):
    evaluate.main([f"--workdir={run}", "--split=test"])
    before = runs.contents(run)
    assert runs.results(run)["split"] == "test"
    run_to_the_end(run)
    assert "is finished at step 6" in capsys.readouterr().out
    assert runs.contents(run) == before

    run_to_the_end(run, "evaluation.max_examples=20")
    assert runs.results(run)["examples"] == {"validation": 20}
    assert (run / "results_test.json").read_bytes() == before[run / "results.json"]


@pytest.mark.skipif(os.name == "nt", reason="links need privileges on Windows")
@pytest.mark.parametrize("exists", [True, False])
def test_an_output_is_written_through_a_link(exists):
    target = Path("elsewhere/model.npz")
    if exists:
        target.parent.mkdir()
        target.touch(0o600)
    Path("link.npz").symlink_to(target)
    export.main([f"--workdir={RELEASED}", "--output=link.npz"])
    assert Path("link.npz").is_symlink()
    assert scae_jax.load(target).image_shape
    assert not exists or stat.S_IMODE(target.stat().st_mode) == 0o600


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such pipes")
def test_a_pipe_stays_a_pipe():
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_text(Path("pipe"), "through")
        assert reader.read() == "through"


@pytest.mark.slow
def test_a_full_disk_stops_the_run_and_it_resumes_once_there_is_room():
    launcher = [*without_network(), "--mount"]
    output = finish(start("-m", "tests.runs.on_a_small_disk", launcher=launcher))
    assert "Traceback" not in output


@pytest.mark.slow
def test_a_damaged_checkpoint_takes_two_lines_to_report():
    shutil.copytree(RELEASED.with_name("scae"), "run")
    for path in Path("run/checkpoints/6/state/ocdbt.process_0/d").iterdir():
        path.write_bytes(path.read_bytes()[:100])
    output = finish(start("-m", "scae_jax", "evaluate", "--workdir=run"), status=1)
    assert [line.split()[0] for line in output.splitlines()] == ["The", "Error:"]


@pytest.mark.slow
def test_the_reads_that_outlive_a_failed_one_print_nothing():
    """Whether any does is a race, which one load in a few loses. So there are many loads."""
    shutil.copytree(RELEASED.with_name("scae") / "checkpoints/6", "6")
    for path in Path("6/state/ocdbt.process_0/d").iterdir():
        path.write_bytes(path.read_bytes()[:100])
    program = """
import pathlib, pytest
from scae_jax.training import _orbax
for _ in range(60):
    pytest.raises(Exception, _orbax.load, pathlib.Path("6"))
"""
    assert "Traceback" not in finish(start("-c", program))
