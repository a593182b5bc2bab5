import doctest
import importlib
import inspect
import shutil

import pytest

import scae_jax
from tests.helpers import ROOT

MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "scae_jax").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.slow
@pytest.mark.parametrize("name", MODULES)
def test_the_examples_in_docstrings_give_what_they_show(name):
    shutil.copytree(ROOT / "tests/stored/version_1/scae", "runs/quickstart")
    results = doctest.testmod(importlib.import_module(name), optionflags=doctest.ELLIPSIS)
    assert results.attempted > 0 == results.failed


def test_every_public_function_has_an_example():
    packages = filter(inspect.ismodule, (getattr(scae_jax, x) for x in scae_jax.__all__))
    functions = {
        f"{package.__name__}.{name}": getattr(package, name)
        for package in packages
        for name in package.__all__
    }
    assert len(functions) > 50
    assert not [
        name
        for name, x in functions.items()
        if inspect.isfunction(inspect.unwrap(x)) and ">>> " not in (x.__doc__ or "")
    ]
