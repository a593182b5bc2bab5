"""Joins the processes of a run on many hosts."""

import argparse
import importlib.util
import os
import re
from collections.abc import Mapping
from pathlib import Path

from scae_jax import InputError


def add_cluster_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("many hosts (found without flags on TPU pods and Slurm)")
    group.add_argument("--coordinator", help="HOST:PORT of process 0")
    group.add_argument("--num_processes", type=int)
    group.add_argument("--process_id", type=int, help="from 0")


def detect_cluster(environment: Mapping[str, str]) -> str | None:
    """What started this process among others, if anything did."""
    if int(environment.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        return "slurm"
    if "tpu" not in (environment.get("JAX_PLATFORMS") or "tpu"):
        return None
    listed = _addresses_in_file(environment) or environment.get("TPU_PROCESS_ADDRESSES")
    if hosts := listed or environment.get("TPU_WORKER_HOSTNAMES"):
        slices = int(environment.get("MEGASCALE_NUM_SLICES") or 1)
        return "tpu" if "," in hosts or slices > 1 else None
    return "tpu" if _has_tpu() and _tpu_vm_has_peers() else None


def _addresses_in_file(environment: Mapping[str, str]) -> str:
    """GKE may list a slice's processes there."""
    if not (path := environment.get("TPU_PROCESS_ADDRESSES_PATH")):
        return ""
    try:
        addresses = Path(path).read_text(encoding="utf-8").strip()
    except OSError as error:
        raise InputError(f"Cannot read TPU_PROCESS_ADDRESSES_PATH: {error}") from None
    if not addresses:
        raise InputError(f"{path}, which TPU_PROCESS_ADDRESSES_PATH names, lists no process.")
    return addresses


def _has_tpu() -> bool:
    has_chip = Path("/dev/accel0").exists() or Path("/dev/vfio/0").exists()
    return has_chip and importlib.util.find_spec("libtpu") is not None


def _tpu_vm_has_peers() -> bool:
    """A VM lists them only in its metadata. JAX has no public way to read that without joining."""
    from jax._src.clusters.cloud_tpu_cluster import GceTpuCluster

    try:
        return GceTpuCluster.is_env_present() and GceTpuCluster.get_process_count() > 1
    except OSError:  # A hosted notebook may have no metadata.
        return False


def slurm_gpus(environment: Mapping[str, str]) -> list[int] | None:
    """This task's share of the GPUs that it sees. None leaves it to JAX, which takes only one."""
    visible = environment.get("CUDA_VISIBLE_DEVICES")
    if "JAX_LOCAL_DEVICE_IDS" in environment or "SLURM_STEP_TASKS_PER_NODE" not in environment:
        return None
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", environment["SLURM_STEP_TASKS_PER_NODE"])
    by_node = [int(tasks) for tasks, nodes in groups for _ in range(int(nodes or 1))]  # 2(x3),1
    tasks = by_node[int(environment.get("SLURM_NODEID", 0))]
    if not visible:
        return [] if tasks == 1 else None  # To JAX, an empty list is no restriction.
    count = len(visible.split(","))
    asked = environment.get("SLURM_GPUS_PER_TASK", "").rpartition(":")[2]  # 2, or a100:2
    if count < tasks or asked == str(count) or _is_bound(environment):  # It sees only its own.
        return list(range(count))
    share, task = count // tasks, int(environment["SLURM_LOCALID"])
    return list(range(task * share, (task + 1) * share))


def _is_bound(environment: Mapping[str, str]) -> bool:
    """By --gpu-bind or --tres-bind, as in "verbose,per_task:2" or "gres/gpu:closest"."""
    by_tres = re.findall(r"gpu:([^+]*)", environment.get("SLURM_TRES_BIND", ""))
    binding = environment.get("SLURM_GPU_BIND") or "".join(by_tres)
    return bool(set(binding.split(",")) - {"", "verbose", "none"})


def join_cluster(flags: argparse.Namespace) -> None:
    """Call this before anything uses a device. It silences every process but the lead."""
    given = flags.coordinator, flags.num_processes, flags.process_id
    by_flags = given != (None, None, None)
    if by_flags and (None in given or ":" not in given[0] or not 0 <= given[2] < given[1]):
        raise InputError(
            "Give --coordinator=HOST:PORT, --num_processes=N and a --process_id from 0 to N - 1."
        )
    detected = None if by_flags else detect_cluster(os.environ)
    if not by_flags and not detected:
        return

    import jax

    from scae_jax.training._hosts import silence_all_but_lead

    if jax.distributed.is_initialized():  # By an earlier command in this process.
        return
    jax.config.update("jax_enable_preemption_service", False)  # The trainer answers SIGTERM itself.
    if by_flags:
        print(f"Waiting for {given[1]} processes at {given[0]}...", flush=True)
        is_local = given[0].startswith(("127.", "localhost:"))
        jax.distributed.initialize(
            *given,
            cluster_detection_method="deactivate",
            coordinator_bind_address=given[0] if is_local else None,
        )
    elif detected == "slurm":
        gpus = slurm_gpus(os.environ)
        jax.distributed.initialize(cluster_detection_method="slurm", local_device_ids=gpus)
    else:
        if addresses := _addresses_in_file(os.environ):  # JAX 0.10 does not look there.
            os.environ["TPU_PROCESS_ADDRESSES"] = addresses
        jax.distributed.initialize()
    if jax.default_backend() == "gpu" and jax.process_count() > 1:
        # GPU hosts share out the tuning of a program as they compile it. Only process 0 fills its
        # cache, so after a restart it would compile nothing, and the others would wait for it.
        jax.config.update("jax_enable_compilation_cache", False)
    silence_all_but_lead()
