import signal
import socket
import time
from pathlib import Path

import pytest

from experiments import train
from experiments._cluster import detect_cluster
from scae_jax import InputError
from tests.commands import runs
from tests.helpers import CONSISTENT, assert_close, finish, start, tiny_arguments

SETTINGS = "steps=12 checkpoint_every=4 eval_every=6"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def two_hosts(task, settings=SETTINGS, lead=("experiments.train",), slurm=False):
    """The second host gets a folder of its own, which it must never touch."""
    address, processes = f"127.0.0.1:{free_port()}", []
    for rank, (program, folder) in enumerate([(lead, "run"), (["experiments.train"], "unused")]):
        flags = [f"--coordinator={address}", "--num_processes=2", f"--process_id={rank}"]
        environment = {"JAX_NUM_CPU_DEVICES": "2"}
        if slurm:
            flags, port = [], address.partition(":")[2]
            job = {"JOB_ID": 1, "STEP_NODELIST": "localhost", "NTASKS": 2, "STEP_NUM_TASKS": 2}
            job |= {"PROCID": rank, "LOCALID": rank}
            environment |= {f"SLURM_{name}": str(value) for name, value in job.items()}
            environment |= {"JAX_COORDINATOR_PORT": port, "JAX_COORDINATOR_BIND_ADDRESS": address}
        arguments = [*tiny_arguments(task, folder, settings), *flags]
        processes.append(start("-m", *program, *arguments, environment=environment))
    return processes


def assert_same_losses(folder, other):
    found, wanted = (
        [row | {"seconds_per_step": 0} for row in runs.rows(Path(f))] for f in (folder, other)
    )
    assert_close(found, wanted, 1e-3)


@pytest.mark.slow
def test_two_hosts_match_one_and_resume_after_a_kill():
    lead, other = two_hosts("cnn", lead=("tests.commands.interrupted", "SIGKILL"))
    finish(lead, status=-signal.SIGKILL)
    other.kill()
    other.communicate()

    outputs = list(map(finish, two_hosts("cnn", slurm=True)))
    assert "Resuming from step 4 in run on 4 x cpu of 2 hosts" in outputs[0]
    assert "step" not in outputs[1]
    assert not Path("unused").exists()
    for folder in ("run", "alone"):  # One host continues what two began.
        train.main(tiny_arguments("cnn", folder, f"{SETTINGS} steps=14"))
    assert_same_losses("run", "alone")


@pytest.mark.exhaustive
def test_losses_between_examples_span_the_hosts():
    list(map(finish, two_hosts("scae", "steps=12")))
    train.main(tiny_arguments("scae", "alone", "steps=12"))
    assert_same_losses("run", "alone")


@pytest.mark.slow
def test_a_signal_to_one_host_stops_both_and_a_refusal_reaches_both():
    hosts = two_hosts("cnn", "steps=1000000 checkpoint_every=4")
    while not Path("run/checkpoints").exists() and hosts[0].poll() is None:
        time.sleep(0.1)
    hosts[1].terminate()
    outputs = [finish(host, 128 + signal.SIGTERM) for host in hosts]
    assert "Stopped and saved" in outputs[0]
    for host in two_hosts("cnn", "model.hidden=9"):
        assert "holds a different run" in finish(host, status=1)


@pytest.mark.parametrize(
    ("environment", "found"),
    [
        ({"SLURM_STEP_NUM_TASKS": "8"}, "slurm"),
        ({"SLURM_NTASKS": "8", "JAX_PLATFORMS": "cpu"}, None),  # A batch script, without srun.
        ({"TPU_WORKER_HOSTNAMES": "one,two"}, "tpu"),
        ({"TPU_WORKER_HOSTNAMES": "one,two", "JAX_PLATFORMS": "cpu"}, None),
        ({"TPU_WORKER_HOSTNAMES": "localhost"}, None),
    ],
)
def test_clusters_are_recognised(environment, found):
    assert detect_cluster(environment) == found


def test_incomplete_flags():
    with pytest.raises(InputError, match="--process_id from 0"):
        train.main(["--config=configs/mnist.py", "--num_processes=2"])


@pytest.mark.slow
def test_two_hosts_form_the_same_groups_as_one():
    for process in two_hosts("scae", CONSISTENT):
        finish(process)
    assert train.main(tiny_arguments("scae", "alone", CONSISTENT)) == 0
    assert runs.rows(Path("run"))[-1]["membership"] > 0
    assert_same_losses("run", "alone")
