"""The object mixture on NVIDIA GPUs: two kernels each way replace dozens of tiny launches."""

import dataclasses
from collections.abc import Mapping, Sequence

import jax
from jaxtyping import Array, Float

from scae_jax._shapes import check_shapes
from scae_jax.kernels.cuda.runtime.call import cuda_call, divide_up
from scae_jax.kernels.cuda.runtime.program import THREADS, WARP, Kernel
from scae_jax.kernels.passes import Arrays, from_passes

_SCORES, _SCORES_BACKWARD = (
    Kernel.read(__package__, name, "objects.cuh")
    for name in ("vote_scores", "vote_scores_backward")
)
_POSTERIOR, _POSTERIOR_BACKWARD = (
    Kernel.read(__package__, name, "shares.cuh") for name in ("posterior", "posterior_backward")
)


@dataclasses.dataclass(frozen=True)
class _Form:
    similarity: bool
    deformations: bool
    interpret: bool


def score_votes(
    outputs: Float[Array, "K B W"],
    offsets: Float[Array, "K W"],
    noise: Float[Array, "B K N+1"],
    pose: Float[Array, "B N 6"],
    *,
    similarity: bool,
    deformations: bool,
    interpret: bool,
) -> Arrays:
    """Gives `joint` and `vote_presence` [B, K, N], and each object's `deformation` [B, K].

    `joint` is the log of a vote's presence times the density that it gives its part's pose.
    `offsets` are added to `outputs`, whose W = 8 N + 7 columns are as in objects.cuh.
    """
    votes = pose.shape[1]
    check_shapes(
        outputs=(outputs, f"K B {8 * votes + 7}"),
        offsets=(offsets, f"K {8 * votes + 7}"),
        noise=(noise, f"B K {votes + 1}"),
        pose=(pose, "B N 6"),
    )
    fixed = jax.lax.stop_gradient({"noise": noise, "pose": pose})
    form = _Form(similarity, deformations, interpret)
    return _scores(form, {"outputs": outputs, "offsets": offsets}, fixed)


def _over_objects(
    kernel: Kernel, form: _Form, inputs: Arrays, outputs: Mapping[str, Sequence[int]]
) -> Arrays:
    objects, batch, _ = inputs["outputs"].shape
    return cuda_call(
        kernel,
        blocks=divide_up(objects * batch * WARP, THREADS),
        inputs=inputs,
        outputs=outputs,
        interpret=form.interpret,
        OBJECTS=objects,
        EXAMPLES=batch,
        VOTES=inputs["pose"].shape[1],
        SIMILARITY=form.similarity,
        DEFORMATIONS=form.deformations,
    )


def _scores_forward(form: _Form, learned: Arrays, fixed: Arrays) -> tuple[Arrays, Arrays]:
    shape = (*fixed["noise"].shape[:2], fixed["pose"].shape[1])
    outputs = {"joint": shape, "vote_presence": shape, "deformation": shape[:2]}
    return _over_objects(_SCORES, form, learned | fixed, outputs), learned | fixed


def _scores_backward(form: _Form, saved: Arrays, cotangents: Arrays) -> tuple[Arrays, None]:
    inputs = saved | {f"d_{name}": x for name, x in cotangents.items()}
    outputs = dict.fromkeys(("d_outputs", "d_offsets"), saved["outputs"].shape)
    found = _over_objects(_SCORES_BACKWARD, form, inputs, outputs)
    return {"outputs": found["d_outputs"], "offsets": found["d_offsets"].sum(axis=1)}, None


_scores = from_passes(_scores_forward, _scores_backward, 0)


def _over_parts(
    kernel: Kernel, interpret: bool, inputs: Arrays, outputs: Mapping[str, Sequence[int]]
) -> Arrays:
    batch, objects, parts = next(iter(inputs.values())).shape
    return cuda_call(
        kernel,
        blocks=divide_up(batch * parts * WARP, THREADS),
        inputs=inputs,
        outputs=outputs,
        interpret=interpret,
        EXAMPLES=batch,
        OBJECTS=objects,
        PARTS=parts,
    )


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
