"""The stages that only the CUDA kernels fuse, against the models' plain form."""

import functools

import jax
import numpy as np
import pytest

from scae_jax.kernels.cuda.runtime import call
from scae_jax.models import ObjectConfig, ObjectDecoder, ObjectEncoderConfig
from scae_jax.models._object_encoder import _Block
from scae_jax.ops._set_attention import attend_in_blocks
from tests.helpers import CUDA, assert_close, assert_maps_agree, random_variables


def outputs_and_gradients(function, inputs):
    """With a fixed, uneven cotangent for every output."""
    outputs, backward = jax.vjp(function, inputs)
    cotangents = jax.tree.map(
        lambda x: np.cos(np.arange(x.size, dtype="f")).reshape(x.shape), outputs
    )
    return outputs, backward(cotangents)


def assert_agrees(function, inputs, implementation):
    fused, plain = (
        jax.jit(functools.partial(outputs_and_gradients, functools.partial(function, name)))
        for name in (implementation, "xla")
    )
    assert "scae_cuda_kernel" in str(fused.trace(inputs).jaxpr)
    wanted = plain(inputs)
    with pytest.MonkeyPatch.context() as patch:
        for order in ("forward", "backward", "shuffled"):
            patch.setenv("SCAE_THREAD_ORDER", order)
            assert_close(fused(inputs), wanted, 2e-4)


def block_case(batch, elements, features, heads, form="bias", seed=0):
    generator = np.random.default_rng(seed)
    x = generator.standard_normal((batch, elements, features), np.float32)
    presence = generator.random((batch, elements), np.float32)
    presence[0, 0] = 0
    block = _Block(ObjectEncoderConfig(hidden=features, heads=heads), "float32")

    def function(implementation, inputs):
        variables, x, presence = inputs
        variables["params"]["attention"]["key"]["bias"] = np.ones(
            -(-features // heads) * heads, "f"
        )
        return attend_in_blocks(
            lambda params, *arrays: block.apply({"params": params}, *arrays),
            [variables["params"]],
            x,
            presence,
            form=form,
            fusable_heads=heads,
            implementation=implementation,
        )

    # The key's bias is held fixed above: its gradient is zero, up to rounding.
    return function, (random_variables(block, x, presence, presence), x, presence)


@pytest.mark.parametrize("implementation", CUDA)
@pytest.mark.parametrize(
    ("sizes", "enough_blocks"),
    [((3, 7, 5, 2), 2), pytest.param((2, 35, 70, 3, "released"), 264, marks=pytest.mark.slow)],
    ids=["odd", "wide"],
)
def test_set_block(sizes, enough_blocks, implementation, monkeypatch):
    monkeypatch.setattr(call, "ENOUGH_BLOCKS", enough_blocks)
    assert_agrees(*block_case(*sizes), implementation)


def decoder_case(votes, normalize=False, bias=0.0, seed=0, **settings):
    generator = np.random.default_rng(seed)
    config = ObjectConfig(count=35, features=3, hidden=4, **settings)
    x = generator.standard_normal((35, 3, 5), np.float32)
    pose = generator.uniform(-0.7, 0.7, (3, votes, 6)).astype(np.float32)
    variables = random_variables(ObjectDecoder(config, votes), x)
    variables["params"]["bias"][:, :, 6:] += bias * generator.choice(
        [-1, 0, 1], (35, 2 * votes + 1)
    )

    def function(implementation, inputs):
        variables, x, presence = inputs
        keys = jax.random.split(jax.random.key(0), 3)
        objects, mixture = ObjectDecoder(config, votes, implementation).apply(
            variables, x, keys, pose, presence, normalize, method="explain"
        )
        return objects, mixture.log_prob, mixture.posterior

    return function, (variables, x, generator.random((3, votes), np.float32))


@pytest.mark.parametrize("implementation", CUDA)
@pytest.mark.parametrize(
    "settings",
    [
        {"votes": 35},
        pytest.param(
            {"votes": 3, "normalize": True, "similarity": True, "deformations": False},
            marks=pytest.mark.slow,
        ),
        pytest.param({"votes": 35, "bias": 60.0}, marks=pytest.mark.slow),
    ],
    ids=["affine", "similarity", "saturated"],
)
def test_object_mixture(settings, implementation):
    assert_agrees(*decoder_case(**settings), implementation)


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", [functools.partial(block_case, 3, 7, 5, 2), functools.partial(decoder_case, 35)]
)
def test_under_vmap_and_pmap(case):
    function = functools.partial(case()[0], "gpu_interpreted")
    examples = [case(seed=seed)[1] for seed in range(2)]
    assert_maps_agree(functools.partial(outputs_and_gradients, function), examples)
