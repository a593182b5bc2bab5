"""Runs each tutorial as it is written. A passing test's folder has the page's pictures anew."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT

TUTORIALS = sorted((ROOT / "docs/tutorials").glob("*.md"))
BLOCK = re.compile(r"(?<!<!-- not run -->\n)```(python|sh)\n(.*?)```", re.DOTALL)


def pictures(page):
    return re.findall(r"!\[.*?\]\((.*?)\)", page.read_text(encoding="utf-8"))


def as_python(language, source):
    """A block whose first line is a file's name is saved under that name."""
    if language == "sh":
        return f"import subprocess; subprocess.run(['sh', '-ec', {source!r}], check=True)\n"
    if named := re.match(r"# (\w+\.py)\n", source):
        return f"import pathlib; pathlib.Path({named[1]!r}).write_text({source!r})\n"
    return source


@pytest.mark.slow
@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorial_runs_and_draws_its_pictures(page):
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    script = "".join(as_python(*block) for block in blocks)
    assert re.search("^assert ", script, re.MULTILINE), "A tutorial checks what it shows."
    environment = {name: x for name, x in os.environ.items() if name != "XLA_FLAGS"}  # As a user's.
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    subprocess.run([sys.executable, "-c", script], env=environment, check=True, timeout=1800)
    drawn = {path.name for path in Path().rglob("*.png")}
    assert {Path(name).name for name in pictures(page)} <= drawn


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorial_has_small_pictures(page):
    sizes = [(page.parent / name).stat().st_size for name in pictures(page)]
    assert sizes
    assert max(sizes) < 150_000
