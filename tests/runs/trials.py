"""A small task whose kernels misbehave on demand. As a program, it is one host of a trial."""

import contextlib
import dataclasses
import itertools
import os
import signal
import sys
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import platformdirs

from scae_jax.runs import _trial, _trial_steps
from scae_jax.tasks import RunConfig, Task
from scae_jax.training import Devices


@dataclasses.dataclass(frozen=True, kw_only=True)
class ToyConfig(RunConfig):
    width: int = 3


class Toy(Task):
    config_class = ToyConfig
    make_module = None
    faults = ""

    @property
    def examples(self):
        return {"x": np.random.default_rng(0).random((64, self.config.width), np.float32)}

    def init(self, key):
        return {name: jax.random.normal(key, (1, self.config.width)) for name in ("big", "small")}

    def loss(self, params, batch, step):
        x, big, small, faults = batch["x"], params["big"], params["small"], self.faults.split()
        gain, term = 30_000 if "unstable" in faults else 1, x.mean()
        if self.config.implementation == "xla":
            if "crowded" in faults and len(x) > 2:
                raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        elif "raising" in faults:
            raise ImportError("no NVRTC")
        elif "interrupted" in faults:
            raise KeyboardInterrupt
        elif "preempted" in faults:
            signal.raise_signal(signal.SIGTERM)
        elif "fatal" in faults:
            os.kill(os.getpid(), signal.SIGKILL)
        else:
            big = big * (1 + 2e-7)  # Kernels round differently.
            if "gradient" in faults:
                small = small + 0.05 * (small - jax.lax.stop_gradient(small))
            term = term * (1.05 if "term" in faults else 1)
            x = x * (jnp.nan if "nan" in faults else 1)
        loss = (x * jnp.sin(gain * big)).mean() / gain + 1e-3 * (x * small).mean()
        return loss, {"term": term}


@contextlib.contextmanager
def on_a_cpu(kernels, kernel_seconds, xla_seconds):
    """The kernels are timed first, each side by the ends of four dispatches of four steps."""
    ticks = itertools.accumulate([4 * kernel_seconds] * 4 + [4 * xla_seconds] * 4)
    with (
        mock.patch.dict(_trial._KERNELS, cpu=kernels),
        mock.patch.object(_trial_steps, "perf_counter", side_effect=ticks),
    ):
        yield


def choose(devices, seconds=(0.001, 0.003), **fields):
    config = ToyConfig(**{"task": "toy", "batch_size": 8 * len(devices)} | fields)
    with on_a_cpu("gpu", *seconds):
        chosen, reason = _trial.choose_implementation(Toy(config, None, devices))
    return chosen.config.implementation, reason


if __name__ == "__main__":
    cache, Toy.faults, *cluster = sys.argv[1:]
    platformdirs.user_cache_path = lambda _: Path(cache)
    if cluster:
        address, rank = cluster
        jax.distributed.initialize(
            address, 2, int(rank), None, "deactivate", coordinator_bind_address=address
        )
    print(*choose(Devices()), sep=": ")
    if cluster:
        Toy.faults = ""
        print(*choose(Devices(), width=4), sep=": ")
