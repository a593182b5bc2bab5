"""The object mixture on NVIDIA GPUs: two kernels each way replace dozens of tiny launches."""

from typing import Any

from jaxtyping import Array

from scae_jax.kernels.cuda.runtime.call import Shapes, cuda_call, divide_up
from scae_jax.kernels.cuda.runtime.program import THREADS, WARP, Kernel
from scae_jax.kernels.passes import Arrays, Specs, from_passes, through_kernels

_SCORES, _SCORES_BACKWARD = (
    Kernel.read(__package__, name, "objects.cuh")
    for name in ("vote_scores", "vote_scores_backward")
)
_POSTERIOR, _POSTERIOR_BACKWARD = (
    Kernel.read(__package__, name, "shares.cuh") for name in ("posterior", "posterior_backward")
)


def score_votes(learned: Arrays, fixed: Arrays, **form: Any) -> Arrays:
    return through_kernels(_scores_forward, _scores_backward, learned, fixed, **form)


def _over_objects(kernel: Kernel, inputs: Arrays, outputs: Shapes, **form: Any) -> Arrays:
    objects, batch, _ = inputs["outputs"].shape
    form |= {"OBJECTS": objects, "EXAMPLES": batch, "VOTES": inputs["pose"].shape[1]}
    blocks = divide_up(objects * batch * WARP, THREADS)
    return cuda_call(kernel, blocks, inputs, outputs, **form)


def _scores_forward(arrays: Arrays, **form: bool) -> Arrays:
    shape = (*arrays["noise"].shape[:2], arrays["pose"].shape[1])
    outputs = {"joint": shape, "vote_presence": shape, "deformation": shape[:2]}
    return _over_objects(_SCORES, arrays, outputs, **form)


def _scores_backward(arrays: Arrays, wanted: Specs, **form: bool) -> Arrays:
    outputs = dict.fromkeys(wanted, arrays["outputs"].shape)
    found = _over_objects(_SCORES_BACKWARD, arrays, outputs, **form)
    return found | {"d_offsets": found["d_offsets"].sum(axis=1)}


def _over_parts(kernel: Kernel, interpret: bool, inputs: Arrays, outputs: Shapes) -> Arrays:
    batch, objects, parts = next(iter(inputs.values())).shape
    sizes = {"OBJECTS": objects, "EXAMPLES": batch, "PARTS": parts}
    blocks = divide_up(batch * parts * WARP, THREADS)
    return cuda_call(kernel, blocks, inputs, outputs, interpret=interpret, **sizes)


def _posterior_forward(joint: Array, interpret: bool) -> tuple[tuple[Array, Array], Array]:
    outputs = {"log_likelihood": joint.shape[::2], "posterior": joint.shape}
    found = _over_parts(_POSTERIOR, interpret, {"joint": joint}, outputs)
    return (found["log_likelihood"], found["posterior"]), found["posterior"]


def _posterior_backward(
    interpret: bool, shares: Array, cotangents: tuple[Array, Array]
) -> tuple[Array]:
    inputs = {"posterior": shares, "d_log_likelihood": cotangents[0], "d_posterior": cotangents[1]}
    found = _over_parts(_POSTERIOR_BACKWARD, interpret, inputs, {"d_joint": shares.shape})
    return (found["d_joint"],)


# Of `joint` [B, K, M]: each part's log-likelihood, with the outlier, and each object's share.
posterior = from_passes(_posterior_forward, _posterior_backward, 1)
