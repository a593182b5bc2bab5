"""Joins the processes of a run on many hosts."""

import argparse
import importlib.util
import logging
import os
import sys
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
    if hosts := environment.get("TPU_PROCESS_ADDRESSES") or environment.get("TPU_WORKER_HOSTNAMES"):
        return "tpu" if "," in hosts else None
    # A TPU VM lists its peers only in its metadata, which JAX reads.
    has_chip = Path("/dev/accel0").exists() or Path("/dev/vfio/0").exists()
    may_ask = "TPU_SKIP_MDS_QUERY" not in environment
    return "tpu" if has_chip and may_ask and importlib.util.find_spec("libtpu") else None


def join_cluster(flags: argparse.Namespace) -> None:
    """Call this before anything uses a device. It silences every process but the first."""
    given = flags.coordinator, flags.num_processes, flags.process_id
    by_flags, detected = given != (None, None, None), detect_cluster(os.environ)
    if by_flags and (None in given or ":" not in given[0] or not 0 <= given[2] < given[1]):
        raise InputError(
            "Give --coordinator=HOST:PORT, --num_processes=N and a --process_id from 0 to N - 1."
        )
    if not by_flags and not detected:
        return

    import jax

    jax.config.update("jax_enable_preemption_service", False)  # The trainer answers SIGTERM itself.
    if by_flags:
        print(f"Waiting for {given[1]} processes at {given[0]}...", flush=True)
        is_local = given[0].startswith(("127.", "localhost:"))
        jax.distributed.initialize(
            *given,
            cluster_detection_method="deactivate",
            coordinator_bind_address=given[0] if is_local else None,
        )
    else:
        jax.distributed.initialize(
            cluster_detection_method="slurm" if detected == "slurm" else None
        )
    if jax.process_index():
        sys.stdout = Path(os.devnull).open("w")  # noqa: SIM115
        logging.getLogger("scae_jax").setLevel(logging.ERROR)
