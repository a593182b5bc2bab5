import argparse
import http.server
import os
import signal
import socket
import threading
import time
from pathlib import Path

import jax
import pytest
from jax._src import clusters
from jax._src.clusters import cloud_tpu_cluster

from experiments import train
from scae_jax import InputError
from scae_jax.cli import _cluster
from scae_jax.cli._cluster import detect_cluster, join_cluster
from scae_jax.training import _hosts
from tests import run_files as runs
from tests.helpers import assert_close, finish, start, tiny_arguments

SETTINGS = "steps=12 checkpoint_every=4 eval_every=6"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def two_hosts(task, settings=SETTINGS, lead=("experiments.train",), slurm=False, holder=0):
    """The host that is not the `holder` gets a folder of its own, which it must never touch."""
    address, processes = f"127.0.0.1:{free_port()}", []
    for rank, program in enumerate([lead, ["experiments.train"]]):
        folder = "run" if rank == holder else "unused"
        flags = [f"--coordinator={address}", "--num_processes=2", f"--process_id={rank}"]
        environment = {"JAX_NUM_CPU_DEVICES": "2"}
        if slurm:
            flags, port = [], address.partition(":")[2]
            job = {"JOB_ID": 1, "STEP_NODELIST": "localhost", "NTASKS": 2, "STEP_NUM_TASKS": 2}
            job |= {"PROCID": rank, "NODEID": rank, "LOCALID": 0, "STEP_TASKS_PER_NODE": "1(x2)"}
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
def test_two_hosts_match_one_and_resume_after_a_kill_with_their_numbers_swapped():
    lead, other = two_hosts("cnn", lead=("tests.runs.interrupted", "SIGKILL"))
    finish(lead, status=-signal.SIGKILL)
    other.kill()
    other.communicate()

    outputs = list(map(finish, two_hosts("cnn", slurm=True, holder=1)))
    assert "Resuming from step 4 in run on 4 x cpu of 2 hosts" in outputs[1]
    assert "step" not in outputs[0]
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
        ({"TPU_WORKER_HOSTNAMES": "one", "MEGASCALE_NUM_SLICES": "2"}, "tpu"),
    ],
)
def test_clusters_are_recognised(environment, found):
    assert detect_cluster(environment) == found


@pytest.mark.parametrize(
    ("workers", "slices", "found"),
    [("a:0:one", 1, None), ("a:0:one,b:1:two", 1, "tpu"), ("one", 2, "tpu"), (None, 1, None)],
    ids=["single", "pod", "multislice", "no metadata"],
)
def test_a_tpu_vm_joins_only_if_it_has_peers(monkeypatch, workers, slices, found):
    attributes = {"agent-worker-number": "0", "worker-network-endpoints": workers}
    attributes["tpu-env"] = f"MEGASCALE_NUM_SLICES: '{slices}'"

    class Metadata(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if workers:
                self.send_response(200)
                self.end_headers()
                self.wfile.write(attributes[self.path.rpartition("/")[2]].encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Metadata) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("GCE_METADATA_IP", f"127.0.0.1:{server.server_port}")
        monkeypatch.delenv("TPU_SKIP_MDS_QUERY", raising=False)
        monkeypatch.setattr(_cluster, "_has_tpu", lambda: True)
        monkeypatch.setattr(cloud_tpu_cluster, "running_in_cloud_tpu_vm", True)
        assert detect_cluster({}) == found
        server.shutdown()


def test_a_slice_that_gke_lists_in_a_file(monkeypatch):
    def initialize():
        joined.append(cloud_tpu_cluster.GkeTpuCluster._get_worker_list_in_slice())

    joined, flags = [], argparse.Namespace(coordinator=None, num_processes=None, process_id=None)
    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setattr(_hosts, "silence_all_but_lead", lambda: None)
    environment = {"TPU_PROCESS_ADDRESSES_PATH": "hosts", "TPU_WORKER_HOSTNAMES": "localhost"}
    monkeypatch.setattr(os, "environ", environment)
    with pytest.raises(InputError, match="Cannot read TPU_PROCESS_ADDRESSES_PATH"):
        join_cluster(flags)
    for hosts in "one:8471\n", "one:8471,two:8471\n":
        Path("hosts").write_text(hosts)
        join_cluster(flags)
    assert joined == [["one:8471", "two:8471"]]


@pytest.fixture
def join_slurm(monkeypatch):
    """Joins as far as JAX's own reading of the job, and returns the GPUs that it would open."""
    opened = []

    def initialize(cluster_detection_method, local_device_ids=None):
        detect = clusters.ClusterEnv.auto_detect_unset_distributed_params
        opened.append(detect(None, None, None, local_device_ids, cluster_detection_method, 1)[3])

    def join(visible=None, **job):
        job |= {"JOB_ID": 1, "STEP_NODELIST": "localhost", "NTASKS": 8, "STEP_NUM_TASKS": 8}
        job = {"PROCID": 0, "NODEID": 0, "LOCALID": 0} | job
        environment = {f"SLURM_{name}": str(value) for name, value in job.items()}
        environment |= {"CUDA_VISIBLE_DEVICES": visible} if visible else {}
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", environment)
            join_cluster(argparse.Namespace(coordinator=None, num_processes=None, process_id=None))
        return opened.pop() or "all"

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setattr(_hosts, "silence_all_but_lead", lambda: None)
    return join


@pytest.mark.parametrize(
    ("tasks", "visible", "job", "wanted"),
    [
        ("1(x8)", "0,1,2,3", {"NODEID": 7}, [0, 1, 2, 3]),
        ("1(x8)", None, {}, "all"),
        ("4(x2)", "0,1,2,3", {"LOCALID": 2}, [2]),
        ("4(x2)", None, {"LOCALID": 2}, [2]),
        ("2(x4)", "4,5,6,7", {"LOCALID": 1}, [2, 3]),
        ("3(x2),2", "0,1,2,3,4,5", {"NODEID": 2, "LOCALID": 1}, [3, 4, 5]),
        ("4(x2)", "2", {"LOCALID": 2}, [0]),
        ("2(x4)", "2,3", {"LOCALID": 1, "GPUS_PER_TASK": "a100:2"}, [0, 1]),
        ("2(x4)", "2,3", {"LOCALID": 1, "GPU_BIND": "verbose,per_task:2"}, [0, 1]),
        ("2(x4)", "0,1,2,3", {"LOCALID": 1, "TRES_BIND": "gres/gpu:closest"}, [0, 1, 2, 3]),
        ("2(x4)", "0,1,2,3", {"LOCALID": 1, "GPU_BIND": "verbose,none"}, [2, 3]),
        ("2(x4)", "0,1,2,3", {"LOCALID": 1, "TRES_BIND": "gres/gpu:none+gres/nic:closest"}, [2, 3]),
    ],
)
def test_slurm_tasks_share_out_all_gpus_of_their_node(join_slurm, tasks, visible, job, wanted):
    assert join_slurm(visible, STEP_TASKS_PER_NODE=tasks, **job) == wanted


@pytest.mark.parametrize(("platform", "cached"), [("gpu", False), ("tpu", True)])
def test_gpu_hosts_all_compile_for_themselves(join_slurm, monkeypatch, platform, cached):
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    monkeypatch.setattr(jax, "process_count", lambda: 8)
    try:
        join_slurm()
        assert jax.config.jax_enable_compilation_cache == cached
    finally:
        jax.config.update("jax_enable_compilation_cache", True)


def test_incomplete_flags():
    with pytest.raises(InputError, match="--process_id from 0"):
        train.main(["--config=configs/mnist.py", "--num_processes=2"])


@pytest.mark.exhaustive
def test_two_hosts_solve_for_objects_as_good_as_ones():
    for process in two_hosts("whole_scae", "evaluation.max_examples=0"):
        finish(process)
    assert train.main(tiny_arguments("whole_scae", "alone", "evaluation.max_examples=0")) == 0
    ours, alone = (runs.results(Path(name))["lin_match"] for name in ("run", "alone"))
    assert 0.4 < ours == pytest.approx(alone, abs=0.1)
