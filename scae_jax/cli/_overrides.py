"""Applies `--config.field=value` flags to a config, with ml-collections' `config_flags`."""

import functools
import operator
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from absl import flags
from ml_collections import ConfigDict, config_flags

from scae_jax import InputError
from scae_jax.settings import flatten, unknown_field

if TYPE_CHECKING:
    from scae_jax.runs._record import Command
    from scae_jax.tasks import RunConfig

_PREFIX = "--config."
_BARE = "\0"  # Stands for a flag without a value. No argument can hold it.


def load_config(reference: str, overrides: Sequence[str] = ()) -> ConfigDict:
    """`configs.get(reference)`, changed by flags such as "--config.steps=100"."""
    from scae_jax import configs

    return overridden(configs.get(reference), overrides)


def overridden(config: ConfigDict, overrides: Sequence[str]) -> ConfigDict:
    from scae_jax import configs
    from scae_jax.runs._tasks import extension_of

    def fields(task: Any) -> dict[str, Any]:
        return flatten(configs.defaults(task).to_dict())

    pairs, extended = list(_pairs(overrides)), extension_of(config.task)
    usual = fields(config.task)
    lacking = {_field_of(path) for path, _ in pairs} - usual.keys()
    if lacking & fields(extended).keys():
        config, usual = configs.for_task(config, extended), fields(extended)
    for path, text in pairs:
        _override(config, path, text, usual)
    return config


def read_config(reference: str, overrides: Sequence[str] = ()) -> "RunConfig":
    """The same, checked and frozen."""
    from scae_jax.runs._tasks import parse_config

    return parse_config(load_config(reference, overrides))


def _override(config: ConfigDict, path: str, text: str, usual: dict[str, Any]) -> None:
    name = _field_of(path)
    if name not in usual:
        raise unknown_field(name, usual)
    if name == "task":
        raise InputError("task comes with the config file. Choose another --config.")
    *sections, leaf = name.split(".")
    section = functools.reduce(operator.getitem, sections, config)
    example = "" if usual[name] is None else usual[name]
    if text == _BARE and not isinstance(example, bool):
        raise InputError(f"{name} needs a value, as in {_PREFIX}{name}={example or 'VALUE'}.")
    if path != name and not isinstance(example, tuple):
        raise InputError(f"{name} is one value, so it takes no index.")
    if path == name:
        text = _respelled(text, example)

    # config_flags goes by the type of what a field holds, and can index only a list.
    _put(section, leaf, example if path == name else list(section[leaf]))
    arguments, known = ["", f"{_PREFIX}{path}={text}"], flags.FlagValues()
    try:
        config_flags.DEFINE_config_dict("config", config, flag_values=known, sys_argv=arguments)
        known(arguments)
    except IndexError:
        raise InputError(f"{name} has {len(section[leaf])} values, so it has no {path}.") from None
    except (flags.Error, ValueError, SyntaxError):
        raise InputError(f"{name} needs a value like {example!r}, not {text!r}.") from None
    if path != name:
        _put(section, leaf, tuple(section[leaf]))


def _put(section: ConfigDict, leaf: str, value: Any) -> None:
    with section.ignore_type():
        section[leaf] = None  # Or a list would be cast back to the tuple that it replaces.
        section[leaf] = value


def _field_of(path: str) -> str:
    return re.sub(r"\[-?\d+\]$", "", path)


def command_of(reference: str, overrides: Sequence[str]) -> "Command | None":
    """None for a config file of the user's own, whose changes are meant."""
    from scae_jax.configs._files import shipped_name, split_reference
    from scae_jax.runs._record import Command

    name = shipped_name(*split_reference(reference))
    named = (_field_of(path) for path, _ in _pairs(overrides))
    return Command(name, frozenset(named)) if name else None


def _pairs(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Understands `--config.a=1`, `--config.a 1`, `--config.flag` and `--noconfig.flag`."""
    remaining = list(arguments)
    while remaining:
        flag, has_value, text = remaining.pop(0).partition("=")
        if flag.startswith("--noconfig.") and not has_value:
            flag, text = flag.replace("--no", "--", 1), "false"
        elif not flag.startswith(_PREFIX):
            raise InputError(
                f"Unknown argument {flag}. Fields are set as --config.steps=100; see --help."
            )
        elif not has_value:
            text = remaining.pop(0) if remaining and not remaining[0].startswith("--") else _BARE
        yield flag.removeprefix(_PREFIX), text


def _respelled(text: str, example: Any) -> str:
    """In config_flags' spelling: it lacks `3e5`, a tuple of one, and names without quotes."""
    if isinstance(example, bool):
        return "true" if text == _BARE else text
    if isinstance(example, tuple):
        is_names = all(isinstance(x, str) for x in example)
        parts = [x.strip(" '\"") for x in text.strip("()").split(",") if x.strip()]
        return repr(tuple(parts)) if is_names else f"({','.join(parts)},)" if parts else "()"
    if isinstance(example, int) and re.fullmatch(r"[\d.]+e\d+", text) and float(text).is_integer():
        return str(int(float(text)))
    return text
