import ast
import importlib
import inspect
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import scae_jax
from tests.helpers import ROOT, finish, start, tiny_arguments

# Each may import only what follows it.
LAYERS = [
    "benchmarks",
    "experiments",
    *(
        f"scae_jax.{name}"
        for name in (
            "cli",
            "_estimators",
            "configs",
            "runs",
            "extensions",
            "tasks",
            "training",
            "evaluation",
            "plots",
            "data",
            "models",
            "ops",
            "kernels",
            "geometry",
            "settings",
            "_files",
        )
    ),
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS[1:])
def test_imports_point_one_way(layer):
    forbidden = LAYERS[: LAYERS.index(layer)]
    forbidden += ["argparse", "absl"] * ("scae_jax.cli" in forbidden)
    forbidden += ["ml_collections"] * ("scae_jax.runs" in forbidden)  # Those take dataclasses.
    folder = ROOT / layer.replace(".", "/")
    for path in list(folder.rglob("*.py")) or [folder.with_suffix(".py")]:
        assert not [name for name in imports(path) if name.startswith(tuple(forbidden))], path


def is_public(name):
    owner = scae_jax
    for part in name.split(".")[1:]:
        if inspect.ismodule(owner) and part not in [
            *getattr(owner, "__all__", ()),
            "cli",
            "__path__",
        ]:
            return False
        owner = getattr(owner, part)
    return True


def test_extensions_and_the_rest_meet_only_in_public_names():
    for path in (ROOT / "scae_jax").rglob("*.py"):
        is_extension = path.is_relative_to(ROOT / "scae_jax/extensions")
        ours = [name for name in imports(path) if name.startswith("scae_jax.")]
        across = [x for x in ours if x.startswith("scae_jax.extensions") != is_extension]
        assert [name for name in across if not is_public(name)] == [], path


def test_experiments_use_only_public_names():
    importlib.import_module("scae_jax.cli")
    assert not is_public("scae_jax.runs._folder")
    for path in (ROOT / "experiments").rglob("*.py"):
        nodes = [
            node for node in ast.walk(ast.parse(path.read_text())) if type(node) is ast.Attribute
        ]
        names = [*imports(path), *(ast.unparse(node) for node in nodes)]
        ours = [name for name in names if re.fullmatch(r"scae_jax[\w.]*", name)]
        assert [name for name in ours if not is_public(name)] == [], path
        private = [
            name for name in names if re.search(r"(?<!^self)(?<!^experiments)\._[a-z]", name)
        ]
        assert private == [], path


@pytest.mark.parametrize("command", ["train", "viewpoints", "compare"])
def test_a_users_own_packages_do_not_get_in_the_way(command):
    for package in ("experiments", "benchmarks"):
        Path(package).mkdir()
        Path(package, "__init__.py").write_text("raise SystemExit('not ours')")
    assert f"usage: scae-jax {command}" in finish(start("-m", "scae_jax", command, "--help"))


@pytest.mark.slow
def test_the_library_needs_neither_experiments_nor_benchmarks():
    program = "import sys; sys.modules.update(experiments=None, benchmarks=None); "
    program += "from scae_jax import *; print(configs.get('mnist').task)"
    assert finish(start("-c", program)) == "scae\n"


def test_help_waits_for_no_jax():
    program = """
import contextlib, sys
from scae_jax import cli
for command in "demo inspect train evaluate predict export sweep fields".split():
    with contextlib.suppress(SystemExit):
        cli.call(command, ["--help"])
print("jax" in sys.modules)
"""
    assert finish(start("-c", program)).splitlines()[-1] == "False"


def test_importing_touches_no_device_and_no_tensorflow():
    program = (
        "import sys, scae_jax.tasks; from scae_jax import *; print('tensorflow' in sys.modules)"
    )
    assert finish(start("-c", program, environment={"JAX_PLATFORMS": "absent"})) == "False\n"


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_trains_outside_the_checkout(tmp_path, source):
    def run(*command):
        subprocess.run(command, check=True, cwd=tmp_path)

    pip, offline = (
        [sys.executable, "-m", "pip", "-q"],
        ["--no-deps", "--no-index", "--no-build-isolation"],
    )
    if source == "wheel":
        run(*pip, "wheel", *offline, ROOT)
        (requirement,) = tmp_path.glob("*.whl")
    elif shutil.which("git") and (ROOT / ".git").exists():
        requirement = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("needs a git checkout")
    run(*pip, "install", *offline, "--target=installed", requirement)

    options = {"environment": {"PYTHONPATH": str(tmp_path / "installed")}, "cwd": tmp_path}
    assert "installed" in finish(
        start("-c", "import scae_jax; print(scae_jax.__file__)", **options)
    )
    finish(start("-m", "experiments.train", *tiny_arguments("cnn", "run"), **options))
    assert (tmp_path / "run" / "results.json").exists()
    script = tmp_path / "installed" / "bin" / "scae-jax"
    assert "usage: scae-jax predict" in finish(start(script, "predict", "--help", **options))
    assert "no command 'trian'" in finish(start(script, "trian", **options), status=1)


@pytest.mark.parametrize("name", ["mnist_turned", "smallnorb"])
def test_predicting_waits_for_no_library_that_only_training_needs(name):
    program = (
        "import sys, numpy, scae_jax, scae_jax.cli._predictions;"
        f"model = scae_jax.load({name!r});"
        "model.predict(numpy.zeros((1, *model.image_shape), 'B'));"
        "print({'matplotlib', 'orbax', 'pyarrow', 'sklearn', 'tensorboardX'} & sys.modules.keys())"
    )
    assert finish(start("-c", program)).splitlines()[-1] == "set()"
