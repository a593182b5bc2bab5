"""Lists every config field with its default and its meaning, in Markdown."""

import collections
import dataclasses
import inspect
import re
import typing
from collections.abc import Iterator

from scae_jax.cli._command import make_parser
from scae_jax.cli._tables import format_table
from scae_jax.settings import Settings

_INTRODUCTION = """# Config fields

`scae-jax fields` writes this page from the code. Set a field with `--config.NAME=VALUE`, or on the
config in Python. These are the defaults of each *task*, which is a kind of model together with its
data and its loss. A [config file](configs.md) changes some of them, and a run's `config.json` holds
the values that it used.

A task named `extended_...` is a paper's task with our fields added. A flag that sets one of those
turns the paper's task into it; in Python, pass its name as `task` to `configs.get`.
[Models](models.md) explains the terms, and [Your own images](your-data.md) the `data` fields.
"""
# A field's comment stands on the lines above it, or at the end of its own.
_FIELD = re.compile(r"((?:^    # .*\n)*)^    (\w+): .*?(?:  # (.*))?$", re.MULTILINE)
_HEADINGS = "Field", "Default", "Choices", "Meaning"

Row = tuple[str, str, str, str]


def main(arguments: list[str]) -> None:
    make_parser("scae_jax fields", __doc__).parse_args(arguments)
    print(page(), end="")


def page() -> str:
    from scae_jax.runs._tasks import TASKS, parse_config

    users = collections.defaultdict(list)
    for task in TASKS:
        for row in _rows(parse_config({"task": task})):
            users[row].append(f"`{task}`")
    sections = collections.defaultdict(list)
    for row, tasks in users.items():
        sections[tuple(tasks)].append(row)

    parts = [_INTRODUCTION]
    for names in sorted(sections, key=len, reverse=True):
        title = "every task" if len(names) == len(TASKS) else ", ".join(names)
        table = format_table([dict(zip(_HEADINGS, row, strict=True)) for row in sections[names]])
        table = re.sub("-{4,}", "---", re.sub(" +", " ", table))  # Too wide to align.
        parts.append(f"## For {title}\n\n{table}\n")
    return "\n".join(parts)


def _rows(settings: Settings, prefix: str = "") -> Iterator[Row]:
    hints = typing.get_type_hints(type(settings), include_extras=True)
    comments = {
        name: " ".join([*re.findall("# (.*)", above), beside]).strip()
        for owner in reversed(type(settings).__mro__[:-1])
        for above, name, beside in _FIELD.findall(inspect.getsource(owner))
        if above or beside
    }
    for name in (field.name for field in dataclasses.fields(settings)):
        value = getattr(settings, name)
        if isinstance(value, Settings):
            yield from _rows(value, f"{prefix}{name}.")
            continue
        is_choice = typing.get_origin(hints[name]) is typing.Literal
        choices = typing.get_args(hints[name]) if is_choice else []
        shown = "" if name == "task" or value in ("", None, ()) else f"`{value}`"
        listed = ", ".join(f"`{x}`" for x in choices)
        yield f"`{prefix}{name}`", shown, listed, comments.get(name, "")
