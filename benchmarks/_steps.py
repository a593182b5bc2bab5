"""The work of `train_step`, which runs each of these functions in a new process."""

import functools
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import jax
import numpy as np

from benchmarks import _counts
from benchmarks._child import peak_host_bytes
from benchmarks._results import DISAGREES, Row, failure
from benchmarks._roofline import Roofline
from benchmarks._stand_ins import stand_in
from scae_jax.cli._command import keep_freed_memory
from scae_jax.runs._loop import release_freed_memory
from scae_jax.runs._tasks import make_task
from scae_jax.tasks import RunConfig, Task
from scae_jax.training import Devices, Step
from scae_jax.training._step import TrainState
from scae_jax.training._trainer import Trainer, initial_state

_WARM_UP_DISPATCHES = 2
_CHECKED_BATCH = 4
_TOLERANCE = {"float32": 1e-3, "tf32": 5e-3, "bfloat16": 2e-2}


def _task(config: RunConfig, name: str, data_dir: str | None, devices: Devices) -> Task[Any]:
    config = config.with_fields({"implementation": name})
    return make_task(config, data_dir or stand_in(config), devices)


def _loss(task: Task[Any], size: int, params: Any) -> Any:
    batch: Any = {name: x[np.arange(size) % len(x)] for name, x in task.examples.items()}
    keys = jax.random.split(jax.random.key(0), size)
    return task.loss(
        params, batch, Step(keys, state=jax.tree.map(jax.numpy.asarray, task.init_state()))
    )


def least_work(reference: Task[Any], params: Any) -> tuple[float, int]:
    """A step's arithmetic and values, as `Roofline.floor_seconds` takes them."""
    size = reference.config.batch_size
    flops = _counts.least_product_flops(lambda x: _loss(reference, size, x)[0], params)
    return flops, sum(x.size for x in jax.tree.leaves(params))


def check(
    config: RunConfig, names: Sequence[str], data_dir: str | None
) -> tuple[dict[str, str | None], float | None]:
    """What, if anything, is wrong with each one's loss terms; and the least time of a step."""
    reference = _task(config, "reference", data_dir, Devices())
    params = initial_state(reference, config).params

    def terms(task: Task[Any]) -> Any:
        return jax.tree.leaves(jax.jit(functools.partial(_loss, task, _CHECKED_BATCH))(params))

    wanted, tolerance = terms(reference), _TOLERANCE[config.precision]
    problems: dict[str, str | None] = {}
    for name in names:
        try:
            found = terms(_task(config, name, data_dir, Devices()))
            problems[name] = None if np.allclose(found, wanted, tolerance, 1e-5) else DISAGREES
        except Exception as error:
            problems[name] = failure(error)

    roofline = Roofline.of(jax.local_devices()[0], config.precision)
    return problems, roofline.floor_seconds(*least_work(reference, params)) if roofline else None


def endless_trainer(
    config: RunConfig, name: str, data_dir: str | None, devices: Devices, **fields: int
) -> tuple[Trainer, TrainState]:
    """It never scores, saves or ends."""
    endless = {"steps": 10**9, "log_every": 10**9, "eval_every": 0, "checkpoint_every": 0}
    task = _task(config.with_fields(endless | fields), name, data_dir, devices)
    return Trainer(task, task.config, devices), initial_state(task, task.config)


def time(row: Row, config: RunConfig, count: int, repeats: int, data_dir: str | None) -> Row:
    keep_freed_memory()
    jax.config.update("jax_enable_compilation_cache", False)
    devices = Devices(jax.local_devices()[:count])
    trainer, state = endless_trainer(config, row.implementation, data_dir, devices)
    release_freed_memory()

    start, step = perf_counter(), 0
    for index, progress in enumerate(trainer.run(state)):
        if index == 0:
            row.compile_seconds = perf_counter() - start - progress.seconds
            release_freed_memory()
        if index >= _WARM_UP_DISPATCHES:
            row.seconds.append(progress.seconds / (progress.step - step))
        step = progress.step
        if len(row.seconds) == repeats:
            break
    memory = jax.local_devices()[0].memory_stats() or {}
    row.megabytes = memory.get("peak_bytes_in_use", peak_host_bytes()) / 1e6
    return row
