"""Fills a real disk under a run. It needs a mount namespace of its own, to make that disk in."""

import contextlib
import subprocess
import sys
from pathlib import Path

import pytest

from experiments import train
from scae_jax.cli import run_command
from scae_jax.runs._journal import Journal
from tests import run_files as runs
from tests.helpers import tiny_arguments


def run(folder, settings):
    """The exit status, or the message."""
    sys.argv[1:] = tiny_arguments("cnn", folder, f"steps=300 log_every=1 {settings}")
    with pytest.raises(SystemExit) as stop:
        run_command(train.main)
    return stop.value.code


def fill_disk_at(step, note=Journal.note_metrics):
    def note_and_fill(journal, progress):
        note(journal, progress)
        if progress.step == step:
            journal.finish_saving()
            with contextlib.suppress(OSError):
                Path("small/filler").write_bytes(bytes(2**23))

    Journal.note_metrics = note_and_fill


if __name__ == "__main__":
    Path("small").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "none", "small"], check=True)
    for step, every, failing in ((110, 100, "small/run/"), (204, 204, "Cannot save step 204")):
        fill_disk_at(step)
        message = run("small/run", f"checkpoint_every={every}")
        assert failing in message, message
        assert "No space left" in message, message
        assert "No space left" in run("small/run", "")  # While it is still full.
        assert runs.checkpoints(Path("small/run")) == [100]
        Path("small/filler").unlink()
    fill_disk_at(None)
    assert run("small/run", "") == run("roomy", "") == 0
    runs.assert_same_run(Path("small/run"), Path("roomy"))
