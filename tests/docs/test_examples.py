import argparse
import importlib
import re
import shlex
import shutil
import sys
import types

import numpy as np
import pytest

from scae_jax.cli import _fields
from scae_jax.cli._main import _COMMANDS
from scae_jax.configs import defaults
from scae_jax.runs._tasks import TASKS
from scae_jax.settings import flatten
from tests.helpers import ROOT, read_config

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    """Of a tutorial, only those that its own test does not run."""
    before = "<!-- not run -->\n" * (page.parent.name == "tutorials")
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"{before}```{language}\n(.*?)```", text, re.DOTALL)


def commands():
    for page in PAGES:
        text = "".join(blocks(page, "sh")).replace("\\\n", "")
        for module, name, rest in re.findall(
            r"(?:-m ((?:exp|bench)\S+)|scae-jax ([a-z-]+) )(.*)", text
        ):
            yield module or _COMMANDS[name][0], shlex.split(rest, comments=True)


def trains(source):
    return any(call in source for call in (".fit(", "grad(", ".train(", "onnx"))


class ParsedError(Exception):
    pass


@pytest.mark.parametrize(("module", "arguments"), list(commands()))
def test_commands_name_real_flags_configs_and_fields(module, arguments, monkeypatch):
    def parse_and_stop(parser, arguments, *_):
        raise ParsedError(*parse(parser, arguments))

    parse = argparse.ArgumentParser.parse_known_args
    monkeypatch.setattr(argparse.ArgumentParser, "parse_known_args", parse_and_stop)
    with pytest.raises(ParsedError) as parsed:
        importlib.import_module(module).main(arguments)
    flags, overrides = parsed.value.args
    if module == "experiments.viewpoints":
        overrides = [re.sub("^--(cnn|capsules)", "--config", flag) for flag in overrides]
    config = getattr(flags, "config", None) or getattr(flags, "capsules", "configs/mnist.py")
    for reference in np.atleast_1d(config):
        read_config(str(reference), overrides)


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(source, id=f"{page.stem} {n}", marks=[pytest.mark.slow] * trains(source))
        for page in PAGES
        for n, source in enumerate(blocks(page, "python"))
    ],
)
def test_python_examples_run(source, monkeypatch):
    assert re.search("^assert ", source, re.MULTILINE), "An example checks what it shows."
    shutil.copytree(ROOT / "tests/stored/version_1/scae", "runs/quickstart")
    monkeypatch.setitem(sys.modules, "example", module := types.ModuleType("example"))
    exec(re.sub(r"\bsteps=\d+", "steps=2", source), vars(module))


def test_the_page_of_fields_is_current_and_explains_every_one():
    text = (ROOT / "docs/fields.md").read_text(encoding="utf-8")
    assert text == _fields.page(), "Run: scae-jax fields > docs/fields.md"
    explained = re.findall(r"^\| `([\w.]+)` .*\. +\|$", text, re.MULTILINE)
    assert {name for task in TASKS for name in flatten(defaults(task).to_dict())} == set(explained)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def exists(file, heading):
        target = page.parent / file if file else page
        if not (heading and target.exists()):
            return target.exists()
        titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
        return heading in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in titles]

    links = re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8"))
    assert not [link for link in links if not exists(*link)]
