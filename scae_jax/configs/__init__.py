"""The shipped config files. Each defines `get_config`, which returns a `ConfigDict`."""

import dataclasses
import os
from typing import Any

from ml_collections import ConfigDict

from scae_jax._errors import InputError
from scae_jax.configs._files import SHIPPED, read, shipped_name, split_reference
from scae_jax.runs._tasks import parse_config, task_class
from scae_jax.tasks import ScaeTask

__all__ = ["defaults", "get", "names"]

_PAPERS_VARIANTS: dict[str | None, str] = {
    "configs/custom.py": "plain",
    "configs/quickstart.py": "plain",
    "configs/svhn.py": "paper",
}


def get(name: str | os.PathLike[str], *, task: Any = None) -> ConfigDict:
    """A shipped config, such as "svhn" or "mnist:paper"; or that of a file, "my.py[:variant]".

    With `task`, a subclass of its task or an import path, it gains that one's fields. For a
    subclass of `tasks.ScaeTask`, a config with our object stage gives its variant with the paper's.

    >>> from scae_jax import configs
    >>> configs.get("mnist").model.parts.count, configs.get("mnist:paper").model.parts.count
    (40, 24)
    """
    path, variant = split_reference(os.fspath(name))
    if task is not None and issubclass(task_class(parse_config({"task": task}).task), ScaeTask):
        variant = variant or _PAPERS_VARIANTS.get(shipped_name(path, ""), "")
    config = read(path, variant)
    usual = defaults(config.get("task"))
    with config.unlocked():
        if task is not None:
            own = defaults(task)
            values, unchanged = config.to_dict(), usual.to_dict()
            for name, value in values.items():
                if name not in own and value == unchanged.get(name):
                    del config[name]
            del config["task"]
            usual = own
        _complete(config, usual)
    return config.lock()


def defaults(task: Any) -> ConfigDict:
    """Every field of a task, at its default. It is locked, so a mistyped field is an error.

    `task` is "scae", "whole_scae", "constellation", "em_capsules", "em_authors" or "cnn"; or a
    subclass of `tasks.Task`, or its import path.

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


def _complete(config: ConfigDict, usual: ConfigDict) -> None:
    for name, value in usual.items():
        if name not in config:
            config[name] = value
        elif isinstance(value, ConfigDict) and isinstance(config[name], ConfigDict):
            with config[name].unlocked():
                _complete(config[name], value)


def _check_variant(variant: str, *known: str) -> None:
    if variant and variant not in known:
        raise InputError(f"it has no variant {variant!r}, only {', '.join(map(repr, known))}.")
