"""The GPU check's training steps, each compiled, timed and profiled in a process of its own."""

import collections
import itertools
import multiprocessing
import statistics
import tempfile
import time
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import jax

from benchmarks._results import failure
from benchmarks._steps import endless_trainer
from scae_jax.tasks import RunConfig
from scae_jax.training import Devices
from scae_jax.training._trainer import Progress

_TIMED, _PROFILED, _LISTED = 5, 2, 40  # Dispatches, dispatches and kernels.


def timed_steps(config: RunConfig, implementation: str, deadline: float) -> dict[str, Any]:
    """A profile that fails leaves the timing as it is."""
    context, result = multiprocessing.get_context("spawn"), dict[str, Any]()
    pipe, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(theirs, config, implementation))
    process.start()
    theirs.close()  # So that the child's death ends the pipe.
    try:
        while not result.keys() & {"problem", "profile"}:
            in_time = pipe.poll(max(0, deadline - time.monotonic()))
            result |= pipe.recv() if in_time else {"problem": "Its time ran out."}
    except (EOFError, OSError):
        result["problem"] = "Its process died."
    finally:
        process.kill()
        process.join()
    return result | {"passed": "median_seconds" in result}


def _serve(pipe: Connection, config: RunConfig, implementation: str) -> None:
    try:
        start, devices = time.perf_counter(), Devices(jax.local_devices()[:1])
        # With a pause after each dispatch, the profile holds only whole ones.
        length = config.steps_per_dispatch or 20
        trainer, state = endless_trainer(
            config, implementation, None, devices, log_every=length, steps_per_dispatch=length
        )
        reports = trainer.run(state)
        loss = next(reports).metrics["loss"]
        pipe.send({"loss": loss, "start_seconds": time.perf_counter() - start})
        seconds = [report.seconds / length for report in itertools.islice(reports, 1, 1 + _TIMED)]
        median = statistics.median(seconds)
        rate = config.batch_size / median
        pipe.send({"seconds": seconds, "median_seconds": median, "examples_per_second": rate})
        pipe.send({"profile": _profile(reports, _PROFILED * length)})
    except Exception as error:
        pipe.send({"problem": failure(error), "traceback": traceback.format_exc()})


def _profile(reports: Iterator[Progress], steps: int) -> list[dict[str, Any]]:
    """The kernels that took longest, for each step. On a CPU, whatever its threads did."""
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            list(itertools.islice(reports, _PROFILED))
        profile = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    durations = collections.defaultdict(list)
    wanted = "Stream" if jax.default_backend() == "gpu" else "XLA"
    for line in (line for plane in profile.planes for line in plane.lines if wanted in line.name):
        for event in line.events:
            durations[event.name[:120]].append(event.duration_ns)
    longest = sorted(durations.items(), key=lambda item: -sum(item[1]))[:_LISTED]
    return [
        {"kernel": name, "launches": len(times) / steps, "microseconds": sum(times) / 1e3 / steps}
        for name, times in longest
    ]
