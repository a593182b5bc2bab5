"""Other ways to route votes, each from its paper. All take the `Votes` of any layer.

In the equations, child i has the activation a_i and casts the vote V_ij for parent j.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.kernels.numerics import digamma, unfused
from scae_jax.kernels.shapes import check_shapes
from scae_jax.ops._votes import Routed, Votes


def dynamic_routing(
    votes: Votes, bias: Float[Array, "J D"], *, iterations: int = 3, across_windows: bool = False
) -> Routed:
    """Procedure 1 of Sabour, Frosst and Hinton (2017), with the bias of their code.

    A child's activation stands for its length. With logits b that start at 0:

        c_ij = softmax_j(b_ij)
        s_j = sum_i c_ij a_i V_ij + bias_j
        v_j = s_j |s_j| / (1 + |s_j|^2), and its length is the activation
        b_ij += a_i V_ij . v_j

    With `across_windows`, j runs over the parents of every window that holds the child.

    >>> from scae_jax.ops import class_votes
    >>> ones = jnp.ones((1, 1, 1, 1, 2, 2)), jnp.ones((1, 1, 1, 1))
    >>> votes = class_votes(*ones, jnp.eye(2)[None, None], coordinate_addition=False)
    >>> round(dynamic_routing(votes, jnp.zeros((1, 4))).activation.item(), 2)  # 4 / (1 + 4)
    0.8
    """
    activation, logits = votes.activation[..., None], _no_logits(votes)
    for _ in range(iterations):
        assignments = _assigned(logits, votes)
        if across_windows:
            assignments = votes.softmax(jnp.broadcast_to(logits, assignments.shape))
        total = votes.sum_over_children(assignments * activation) + bias[None, None]
        squared = jnp.square(total).sum(axis=-1) + (1e-9 if across_windows else 1e-12)
        pose = total * (jnp.sqrt(squared) / (1 + squared))[..., None]
        logits += activation * votes.sum_over_entries(pose)
    return Routed(pose, squared / (1 + squared), assignments)


def self_routing(votes: Votes, kernel: Float[Array, "N D J"], bias: Float[Array, "N J"]) -> Routed:
    """Hahn, Pyeon and Kim (2019): each child chooses from its own pose u_i, with no iteration.

        c_ij = softmax_j(u_i kernel_i + bias_i)
        activation_j = sum_i c_ij a_i / sum_i a_i
        pose_j = sum_i c_ij a_i V_ij / sum_i c_ij a_i

    >>> from scae_jax.ops import class_votes
    >>> children = jnp.ones((1, 1, 1, 1, 2, 2)), jnp.ones((1, 1, 1, 1))
    >>> votes = class_votes(*children, jnp.ones((1, 4, 2, 2)))
    >>> self_routing(votes, jnp.zeros((1, 4, 4)), jnp.zeros((1, 4))).activation.round(2).tolist()
    [[[0.25, 0.25, 0.25, 0.25]]]
    """
    logits = jnp.einsum("bpnd,ndj->bpnj", votes.pose, kernel, precision="highest")
    assignments = jax.nn.softmax(logits + bias[None, None])
    weights = assignments * votes.activation[..., None]
    total = weights.sum(axis=2)
    pose = votes.sum_over_children(weights) / (total[..., None] + 1e-9)
    return Routed(pose, total / (total.sum(axis=-1, keepdims=True) + 1e-9), assignments)


class _Posterior(NamedTuple):
    mean: Float[Array, "B P J D"]
    scatter: Float[Array, "B P J D"]  # The diagonal of the Wishart's inverse scale.
    load: Float[Array, "B P J"]
    log_weight: Float[Array, "B P J"]  # Expected, as is the next.
    log_precision: Float[Array, "B P J"]  # Of the determinant.


def variational_routing(
    votes: Votes, bias: Float[Array, " J"], *, iterations: int = 3, standardize: bool = True
) -> Routed:
    """Ribeiro, Leontidis and Kollias (2020): variational Bayes for a mixture of Gaussians.

    The priors are a Dirichlet of 1, and a Gaussian-Wishart of mean 0, kappa 1, unit diagonal scale
    and D + 1 degrees of freedom. With the expectations under their posterior:

        R_ij is proportional to exp(E[log pi_j] + E[log N(V_ij; mean_j, precision_j)])
        activation_j = sigmoid(bias_j - exp(E[log pi_j]) entropy_j)

    The authors normalise the logits over the batch. With `standardize` we normalise them over each
    example's parents instead, so that no example depends on another.

    >>> from scae_jax.ops import class_votes
    >>> ones = jnp.ones((1, 1, 3, 1, 2, 2)), jnp.ones((1, 1, 3, 1))
    >>> votes = class_votes(*ones, jnp.eye(2)[None, None], coordinate_addition=False)
    >>> variational_routing(votes, jnp.zeros(1)).pose.ravel().tolist()  # 3 votes, and the prior.
    [0.75, 0.75, 0.75, 0.75]
    """
    entries, assignments = votes.shape[-1], _assigned(_no_logits(votes), votes)
    fit = _update_posterior(votes, assignments)
    for _ in range(iterations - 1):
        shared = fit.log_weight + (fit.log_precision - entries / (1 + fit.load)) / 2
        sharpness = (entries + 1 + fit.load)[..., None] / (2 * fit.scatter)
        gaps = votes.sum_over_entries(sharpness, squared_from=fit.mean)
        assignments = votes.softmax(shared[:, :, None] - gaps)
        fit = _update_posterior(votes, assignments)
    entropy = (entries * math.log(2 * math.pi * math.e) - fit.log_precision) / 2
    logit = -jnp.exp(fit.log_weight) * entropy
    if standardize:
        logit = jax.nn.standardize(logit, (1, 2), variance=logit.var((1, 2), keepdims=True))
    return Routed(fit.mean, jax.nn.sigmoid(logit + bias[None, None]), assignments)


def _update_posterior(votes: Votes, assignments: Array) -> _Posterior:
    total, mean, variance = votes.moments(assignments * votes.activation[..., None])
    count, trust, entries = total[..., 0], total / (1 + total), votes.shape[-1]
    scatter = 1 + total * variance + trust * jnp.square(mean)
    halves = (entries + 1 + total - jnp.arange(entries)[None, None, None]) / 2
    log_precision = (digamma(halves) + math.log(2) - jnp.log(scatter)).sum(axis=-1)
    log_weight = digamma(1 + count) - digamma((1 + count).sum(axis=-1, keepdims=True))
    return _Posterior(trust * mean, scatter, count, log_weight, log_precision)


def inverted_attention_routing(
    votes: Votes,
    scale: Float[Array, " D"],
    bias: Float[Array, " D"],
    readout: Float[Array, " D"] | None = None,
    *,
    iterations: int = 3,
) -> Routed:
    """Tsai, Srivastava, Goh and Salakhutdinov (2020), one layer at a time. From poses p of 0:

        r_ij = softmax_j(V_ij . p_j / sqrt(D))
        p_j = scale LayerNorm(sum_i r_ij V_ij) + bias

    Their capsules have no activations, so all are 1; for classes, they are sigmoid(p_j . readout).

    >>> from scae_jax.ops import class_votes
    >>> pose, ones = jnp.eye(2).reshape(1, 1, 1, 1, 2, 2), jnp.ones((1, 1, 1, 1))
    >>> votes = class_votes(pose, ones, jnp.eye(2)[None, None], coordinate_addition=False)
    >>> inverted_attention_routing(votes, jnp.ones(4), jnp.zeros(4)).pose.round().ravel().tolist()
    [1.0, -1.0, -1.0, 1.0]
    """
    logits = _no_logits(votes)
    for _ in range(iterations):
        assignments = _assigned(logits, votes)
        total = votes.sum_over_children(assignments)
        pose = jax.nn.standardize(total, variance=total.var(-1, keepdims=True))
        pose = pose * scale[None, None, None] + bias[None, None, None]
        logits = votes.sum_over_entries(pose / math.sqrt(votes.shape[-1]))
    if readout is None:
        return Routed(pose, jnp.ones_like(pose[..., 0]), assignments)
    return Routed(pose, jax.nn.sigmoid((pose * readout[None, None, None]).sum(-1)), assignments)


def heinsen_routing(
    votes: Votes,
    bias: Float[Array, "N J D"],
    beta_use: Float[Array, "N J"],
    beta_ignore: Float[Array, "N J"],
    *,
    iterations: int = 3,
    min_variance: float = 1e-5,
) -> Routed:
    """Heinsen (2019): a parent gains by the data that it uses, and pays for what it ignores.

    Each vote gets its `bias`. From uniform R:

        use_ij = a_i R_ij, and ignore_ij = a_i - use_ij
        activation_j = sigmoid(sum_i beta_use_ij use_ij - beta_ignore_ij ignore_ij)
        mean_j and variance_j are those of the votes, weighted by use_ij
        R_ij = softmax_j(log activation_j + log N(V_ij; mean_j, variance_j))

    >>> from scae_jax.ops import class_votes
    >>> children = jnp.ones((1, 1, 1, 1, 2, 2)), jnp.ones((1, 1, 1, 1))
    >>> votes = class_votes(*children, jnp.ones((1, 2, 2, 2)))
    >>> betas = jnp.ones((1, 2)), jnp.ones((1, 2))  # Each parent uses as much as it ignores.
    >>> heinsen_routing(votes, jnp.zeros((1, 2, 4)), *betas).activation.round(2).tolist()
    [[[0.5, 0.5]]]
    """
    check_shapes(bias=(bias, " ".join(map(str, votes.shape[2:]))))
    votes = votes.replace(shifts=jnp.asarray(bias, jnp.float32))
    activation, logits = votes.activation[..., None], _no_logits(votes)
    if_ignored = jnp.einsum("bpn,nj->bpj", activation[..., 0], beta_ignore, precision="highest")
    if_used = activation * (beta_use + beta_ignore)[None, None]
    for _ in range(iterations):
        assignments = _assigned(logits, votes)
        score = unfused((if_used * assignments).sum(axis=2)) - if_ignored
        _, mean, spread = votes.moments(activation * assignments, epsilon=1e-5)
        variance = spread + min_variance
        shared = jax.nn.log_sigmoid(score) - jnp.log(variance).sum(axis=-1) / 2
        logits = shared[:, :, None] - votes.sum_over_entries(0.5 / variance, squared_from=mean)
    return Routed(mean, jax.nn.sigmoid(score), assignments)


def _no_logits(votes: Votes) -> Array:
    """Only one child's, or XLA would fold a softmax of a batch of constants."""
    return jnp.zeros((1, 1, 1, votes.shape[3]), jnp.float32)


def _assigned(logits: Array, votes: Votes) -> Float[Array, "B P N J"]:
    return jnp.broadcast_to(jax.nn.softmax(logits), votes.shape[:-1])
