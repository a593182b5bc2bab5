"""Finds the task that a config names."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any, TypeAlias

from ml_collections import ConfigDict

from scae_jax import extensions, tasks
from scae_jax._code import Code, Find
from scae_jax._errors import InputError
from scae_jax.tasks import RunConfig, Task
from scae_jax.tasks._base import DataSource
from scae_jax.training import Devices

TASKS: dict[str, type[Task[Any]]] = {
    "scae": tasks.ScaeTask,
    "constellation": tasks.ConstellationTask,
    "em_capsules": tasks.EmCapsulesTask,
    "em_authors": tasks.AuthorsCapsulesTask,
    "cnn": tasks.CnnTask,
    "whole_scae": extensions.WholeScaeTask,
    "extended_scae": extensions.ExtendedScaeTask,
    "extended_constellation": extensions.ConstellationSearchTask,
    "extended_em_capsules": extensions.ExtendedEmTask,
    "extended_cnn": extensions.ExtendedCnnTask,
    "pooled": extensions.PooledTask,
}
EXTENDED = "extended_"  # Before a paper's task, it names the one that adds our fields to it.

AnyConfig: TypeAlias = ConfigDict | Mapping[str, Any] | RunConfig


def task_class(name: str) -> type[Task[Any]]:
    """Of a parsed config's `task`."""
    found: type[Task[Any]] = name.target if isinstance(name, Code) else TASKS[name]
    return found


def kind_of(name: str) -> str:
    """The paper's task that does the same job."""
    return name.removeprefix("whole_").removeprefix(EXTENDED)


def parse_config(config: AnyConfig, find: Find = Code.of) -> RunConfig:
    """Checks every field. For a stored config, give a `find` that imports nothing."""
    if isinstance(config, RunConfig):
        config = dataclasses.asdict(config)
    if not isinstance(config, ConfigDict | Mapping):
        raise InputError(f'A config is a ConfigDict, such as configs.get("svhn"), not {config!r}.')
    values = config.to_dict() if isinstance(config, ConfigDict) else dict(config)
    task = values.get("task")
    if inspect.isclass(task) or (isinstance(task, str) and ":" in task):
        task = find(task) if isinstance(task, str) else Code.of(task)
        if not (inspect.isclass(task.target) and issubclass(task.target, Task)):
            raise InputError(f"The task {task} must be a subclass of scae_jax.tasks.Task.")
    elif not isinstance(task, str) or task not in TASKS:
        raise InputError(
            f'task must be one of {list(TASKS)}, or a path like "my_module:MyTask", not {task!r}.'
        )
    return task_class(task).config_class.from_dict(values | {"task": task}, find=find)


def make_task(config: RunConfig, source: DataSource, devices: Devices) -> Task[Any]:
    """Loads the data that `config` names."""
    return task_class(config.task)(config, source, devices)
