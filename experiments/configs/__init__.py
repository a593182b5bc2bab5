"""The shipped config files. Each defines `get_config`, which returns a `ConfigDict`."""

import dataclasses

from ml_collections import ConfigDict

from scae_jax import InputError, tasks

__all__ = ["defaults"]


def defaults(task: str) -> ConfigDict:
    """Every field of a task, at its default. It is locked, so a mistyped field is an error."""
    return ConfigDict(dataclasses.asdict(tasks.default_config(task))).lock()


def _check_variant(variant: str, *known: str) -> None:
    if variant and variant not in known:
        raise InputError(f"it has no variant {variant!r}, only {', '.join(map(repr, known))}.")
