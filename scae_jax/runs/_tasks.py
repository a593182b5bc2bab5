"""Finds the task that a config names."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any, TypeAlias

from ml_collections import ConfigDict

from scae_jax import InputError, extensions, tasks
from scae_jax.settings._code import Code, Find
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
    "multi_object": extensions.MultiObjectTask,
    "extended_scae": extensions.ExtendedScaeTask,
    "extended_constellation": extensions.ConstellationSearchTask,
    "extended_em_capsules": extensions.ExtendedEmTask,
    "pooled": extensions.PooledTask,
}

AnyConfig: TypeAlias = ConfigDict | Mapping[str, Any] | RunConfig


def task_class(name: str) -> type[Task[Any]]:
    """Of a parsed config's `task`."""
    found: type[Task[Any]] = name.target if isinstance(name, Code) else TASKS[name]
    return found


def kind_of(name: str) -> str:
    """Of one of our tasks. Any other, whose code may not be at hand, is a kind of its own."""
    return TASKS[name].kind if name in TASKS else name


def extension_of(name: str) -> str:
    """Our subclass of this task, which adds fields to it; or else the task itself."""
    others = (x for x in TASKS if name in TASKS and TASKS[name] in TASKS[x].__mro__[1:])
    return next(others, name)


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
