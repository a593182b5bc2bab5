"""Opens a run folder for reading. The run may still be training."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from experiments._run_folder import RunFolder
from scae_jax import InputError
from scae_jax.tasks import make_task
from scae_jax.tasks._base import Task
from scae_jax.training._devices import Devices
from scae_jax.training._step import Params
from scae_jax.training._trainer import abstract_state


@dataclasses.dataclass(frozen=True)
class TrainedRun:
    folder: RunFolder
    task: Task[Any]
    params: Params
    step: int


def open_trained_run(workdir: str | os.PathLike[str], data_dir: str | None = None) -> TrainedRun:
    folder = RunFolder(workdir)
    record = folder.read_record()
    if not folder.checkpoints.steps():
        raise InputError(f"{folder.path} has no checkpoint yet. Train it further.")
    if data_dir is None and Path(record.data_dir).is_dir():
        data_dir = record.data_dir
    # It may have been trained on another kind of device.
    config = dataclasses.replace(record.config, implementation="auto")
    task = make_task(config, data_dir, Devices())
    folder.check_same_data(task)
    like = abstract_state(task, config)
    state = folder.checkpoints.restore(folder.checkpoints.steps()[-1], like)
    return TrainedRun(folder, task, state.params, int(state.step))
