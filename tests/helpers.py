import math
import os
import re
import subprocess
import sys
from pathlib import Path

import chex
import jax
import numpy as np
import pytest

from scae_jax.cli._overrides import read_config
from scae_jax.runs._tasks import make_task
from scae_jax.training import Devices

ROOT = Path(__file__).parent.parent
IMPLEMENTATIONS = ["reference", "xla", "cpu", "gpu_interpreted", "tpu_interpreted"]
ON_HARDWARE = [
    pytest.param(name, marks=getattr(pytest.mark, platform), id=f"{name} on a {platform}")
    for platform in ("gpu", "tpu")
    for name in ("xla", platform)
]
CUDA = ["gpu_interpreted", pytest.param("gpu", marks=pytest.mark.gpu)]
FAST_FORMS = [*IMPLEMENTATIONS[1:], *ON_HARDWARE]

_BRIEF = "steps=6 batch_size=8 log_every=2 eval_every=0 checkpoint_every=0"
_DIGITS = "data.name=digits data.canvas=0 data.max_shift=2 evaluation.max_examples=50"
TINY = {
    "scae": (
        "configs/mnist.py:paper",
        f"{_BRIEF} {_DIGITS} model.parts.count=4 model.parts.channels=4 model.parts.strides=3,3 "
        "model.parts.template_size=5 model.parts.special_features=2 model.encoder.blocks=0 "
        "model.encoder.hidden=4 model.encoder.out=4 model.objects.count=3 model.objects.hidden=4 "
        "model.objects.features=4 optimizer.name=adam optimizer.learning_rate=0.003",
    ),
    "whole_scae": (
        "configs/svhn.py",
        f"{_BRIEF} {_DIGITS} model.parts.count=4 model.parts.channels=4 model.parts.strides=3,3 "
        "model.parts.template_size=5 model.parts.resolution=16 model.objects.examples=200 "
        "model.objects.deformations=4",
    ),
    "constellation": (
        "configs/constellation.py",
        f"{_BRIEF} evaluation.examples=50 model.encoder.blocks=1 model.encoder.hidden=4 "
        "model.encoder.heads=2 model.encoder.out=4 model.objects.hidden=4 model.objects.features=4",
    ),
    "em_capsules": (
        "configs/em_mnist.py",
        f"{_BRIEF} {_DIGITS} model.channels=4 model.primary_types=2 model.conv_types=2,2 "
        "model.routing.iterations=2",
    ),
    "em_authors": (
        "configs/em_mnist.py:authors",
        f"{_BRIEF} {_DIGITS} model.channels=4 model.primary_types=2 model.conv_types=2,2 "
        "model.iterations=2",
    ),
    "cnn": (
        "configs/cnn_smallnorb.py",
        f"{_BRIEF} {_DIGITS} model.channels=2,2 model.hidden=8 optimizer.schedule=constant",
    ),
}


def flags(settings):
    return [f"--config.{setting}" for setting in settings.split()]


def tiny_config(task, settings=""):
    path, shrink = TINY[task]
    return read_config(path, flags(f"{shrink} {settings}"))


def task_of(config, data=None, devices=None):
    return make_task(config, data, devices or Devices())


def tiny_arguments(task, workdir, settings=""):
    path, shrink = TINY[task]
    return [f"--config={path}", f"--workdir={workdir}", *flags(f"{shrink} {settings}")]


def start(*arguments, environment=None, launcher=(), cwd=None):
    """Starts Python in a child process that can import the project and these tests."""
    return subprocess.Popen(
        [*launcher, sys.executable, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(ROOT)} | (environment or {}),
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process, status=0, timeout=240):
    try:
        output, _ = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert process.returncode == status, output
    return output


def assert_close(found, wanted, tolerance=1e-4):
    """Each array, to a share of its largest value."""
    found, wanted = jax.tree.map(np.asarray, (found, wanted))
    chex.assert_trees_all_equal_shapes(found, wanted)
    scales = jax.tree.map(lambda x: np.float64(max(np.abs(x).max(), 1e-3)), wanted)
    shares = [jax.tree.map(np.divide, tree, scales) for tree in (found, wanted)]
    chex.assert_trees_all_close(*shares, rtol=0, atol=tolerance)
    assert_finite(found)


assert_finite = chex.assert_tree_all_finite


def assert_recorded_gradients(gradients, everything):
    wanted = {key[5:]: value for key, value in everything.items() if key.startswith("grad.")}
    assert_close({name: gradients[name] for name in wanted}, wanted)


def assert_maps_agree(function, examples):
    """`function` under vmap and pmap gives what it gives on each of `examples` alone."""

    def stack(*leaves):
        return np.stack(leaves)

    wanted = jax.tree.map(stack, *map(jax.jit(function), examples))
    one_each = {"n_devices": len(examples), "broadcast_args_to_devices": False, "reduce_fn": None}

    @chex.variants(with_jit=True, with_pmap=True)
    def checks(case):
        is_mapped = case.variant.type is chex.ChexVariantType.WITH_PMAP
        mapped = case.variant(function if is_mapped else jax.vmap(function), **one_each)
        assert_close(mapped(jax.tree.map(stack, *examples)), wanted)

    for check in checks:
        check(chex.TestCase())


def largest_array(function, arguments, platform):
    """The most numbers in any array of the program, outside its kernels."""
    program = jax.jit(function).trace(arguments).lower(lowering_platforms=(platform,)).as_text()
    assert "callback" not in program
    shapes = set(re.findall(r"tensor<([\dx]+)xf32>", program))
    return max(math.prod(map(int, shape.split("x"))) for shape in shapes)


def random_variables(module, *inputs):
    """Without compiling `init`, and with no bias at 0, where it would hide a mistake."""
    generator = np.random.default_rng(0)
    shapes = jax.eval_shape(module.init, jax.random.key(0), *inputs)
    return jax.tree.map(lambda x: np.array(generator.normal(0, 0.3, x.shape), np.float32), shapes)
