"""Uses every command on a bucket. It runs in a network namespace that has only loopback."""

import contextlib
import fcntl
import io
import json
import socket
import struct
from pathlib import Path

import numpy as np
import pytest

import scae_jax
from experiments import evaluate, export, sweep, train
from scae_jax import InputError
from scae_jax._files.paths import locate
from tests import offline
from tests import run_files as runs
from tests.helpers import tiny_arguments
from tests.runs.bucket import Bucket

RUN = "gs://bucket/runs/é 1"
_SET_FLAGS, _UP = 0x8914, 1


def run(folder, steps, *flags):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        arguments = tiny_arguments("cnn", folder, f"steps={steps} checkpoint_every=2")
        assert train.main([*arguments, *flags]) == 0
    return output.getvalue()


def check(bucket):
    def names(part):
        return [name for name in bucket.files if part in name]

    bucket.refuses = lambda name: "checkpoints/4/state" in name  # In the middle of an upload.
    with pytest.raises(InputError, match="Cannot save step 4"):
        run(RUN, 8)
    assert names("checkpoints/4/")
    bucket.refuses = lambda name: False
    assert "Resuming from step 2" in run(RUN, 8, "--profile")
    assert names("profile/")
    assert len(names("tfevents")) == 1

    damaged = max(names("checkpoints/8/"), key=lambda name: len(bucket.files[name]))
    bucket.files[damaged] = bucket.files[damaged][::-1]
    assert "Resuming from step 6" in run(RUN, 10)
    assert {name.split("/")[3] for name in names("checkpoints/")} == {"8", "8.damaged", "10"}
    run("disk", 10)
    runs.assert_same_run(locate(RUN), Path("disk"))
    assert "is finished" in run(RUN, 10)

    bucket.files.pop(*names("results.json"))  # Unknown to the client and its caches.
    assert not (locate(RUN) / "results.json").exists()
    evaluate.main([f"--workdir={RUN}"])
    assert runs.results(locate(RUN)) == runs.results(Path("disk"))

    export.main([f"--workdir={RUN}", "--output=gs://bucket/exported.npz"])
    images = scae_jax.data.load("digits").test.images[:5]
    wanted = scae_jax.load("disk").transform(images)
    for name in (RUN, "gs://bucket/exported.npz"):
        np.testing.assert_array_equal(scae_jax.load(name).transform(images), wanted)

    assert sweep.main([*tiny_arguments("cnn", "gs://bucket/sweep"), "--seeds", "0"]) == 0
    assert json.loads(bucket.files["sweep/sweep.json"])["runs"][0]["error"] > 0
    diverging = "checkpoint_every=0 log_every=1 optimizer.learning_rate=1e30"
    with pytest.raises(InputError, match="Nothing was saved"):
        train.main(tiny_arguments("cnn", "gs://bucket/diverged", diverging))
    assert json.loads(bucket.files["diverged/metrics.jsonl"])["step"] == 1
    with pytest.raises(InputError, match="Check that the bucket exists"):
        run("gs://mistyped/run", 2)
    assert [path.name for path in Path().iterdir()] == ["disk"]


if __name__ == "__main__":
    offline.forbid_other_hosts()
    with socket.socket() as any_socket:  # Loopback starts down.
        fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    check(Bucket())
