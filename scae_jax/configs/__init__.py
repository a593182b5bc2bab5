"""The shipped config files. Each defines `get_config`, which returns a `ConfigDict`."""

import dataclasses
import os
from typing import Any

from ml_collections import ConfigDict

from scae_jax import InputError
from scae_jax.configs._files import SHIPPED, read, split_reference
from scae_jax.runs._tasks import parse_config, task_class
from scae_jax.settings import flatten
from scae_jax.tasks import ScaeTask

__all__ = ["defaults", "get", "names"]


def get(name: str | os.PathLike[str], *, task: Any = None) -> ConfigDict:
    """A shipped config, such as "svhn" or "mnist:paper"; or that of a file, "my.py[:variant]".

    With `task`, such as "extended_scae" or a subclass of its task, it gains that one's fields. For
    a subclass of `tasks.ScaeTask`, a config with our object stage gives its variant `plain`.

    >>> from scae_jax import configs
    >>> configs.get("mnist").model.parts.count, configs.get("mnist:paper").model.parts.count
    (40, 24)
    """
    path, variant = split_reference(os.fspath(name))
    config = read(path, variant)
    if task is None:
        return _completed(config, defaults(config.get("task")))
    own, wanted = (task_class(defaults(x).task) for x in (config.task, task))
    if own.solves_stages and issubclass(wanted, ScaeTask):
        config = read(path, "plain")
    return for_task(config, task)


def for_task(config: ConfigDict, task: Any) -> ConfigDict:
    """Gives a config the fields of another task. It loses none that it has set."""
    usual, own = flatten(defaults(config.task).to_dict()), defaults(task)
    lacking = usual.keys() - flatten(own.to_dict()).keys()
    for name, value in flatten(config.to_dict()).items():
        if name in lacking and value != usual[name]:
            raise InputError(
                f"This config sets {name}, which {own.task} lacks. Make that a subclass of "
                f"{task_class(config.task).__name__}, or use the config's variant :plain."
            )
    return _completed(config, own, drop=True)


def defaults(task: Any) -> ConfigDict:
    """Every field of a task, at its default. It is locked, so a mistyped field is an error.

    `task` is a name that docs/fields.md lists, such as "scae" or "em_capsules"; or a subclass of
    `tasks.Task`, or its import path.

    >>> from scae_jax import configs
    >>> configs.defaults("em_capsules").model.conv_types
    (32, 32)
    """
    return ConfigDict(dataclasses.asdict(parse_config({"task": task}))).lock()


def names() -> list[str]:
    """Of the shipped configs.

    >>> "svhn" in names()
    True
    """
    return [file.stem for file in sorted(SHIPPED.glob("[!_]*.py"))]


def _completed(config: ConfigDict, usual: ConfigDict, *, drop: bool = False) -> ConfigDict:
    """In place, so that its fields still follow one another."""
    with config.unlocked():
        for name in [x for x in config if x == "task" or x not in usual] if drop else ():
            del config[name]
        for name, value in usual.items():
            if name not in config:
                config[name] = value
            elif isinstance(value, ConfigDict) and isinstance(config[name], ConfigDict):
                _completed(config[name], value, drop=drop)
    return config.lock()
