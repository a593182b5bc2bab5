"""The losses of the capsule autoencoders. Neither takes labels."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from scae_jax import ops
from scae_jax.models._constellation import ConstellationOutput
from scae_jax.models._scae import ScaeOutput
from scae_jax.settings import Count, NonNegative, Settings

Terms = dict[str, Array]


class ScaeLossConfig(Settings):
    """Weights of the loss terms. The defaults are the paper's for MNIST."""

    # The weight of the log-likelihood of pixels. Constellations have no such term.
    image_likelihood: NonNegative = 1.0
    # The weight of the log-likelihood of the parts' poses under the objects' votes.
    part_likelihood: NonNegative = 1.0
    deformation: NonNegative = 10.0  # The weight of half the squared deformations.
    # The weight that draws the number of objects in an example to its target.
    prior_within: NonNegative = 1.0
    prior_within_target: NonNegative = 0.0  # That target. 0 is objects / classes.
    # The weight that makes each object present in 1 / classes of a batch.
    prior_between: NonNegative = 1.0
    posterior_within: NonNegative = 10.0  # The weight that gives an example's parts to few objects.
    # The weight that spreads a batch's parts over all objects.
    posterior_between: NonNegative = 10.0


class ConstellationLossConfig(ScaeLossConfig):
    classes: Count = 2  # How many groups the prior sparsity expects.
    posterior_within: NonNegative = 0.0
    posterior_between: NonNegative = 0.0
    # The weight that makes an object absent if it wins only one point.
    too_few_points: NonNegative = 10.0


def scae_loss(
    output: ScaeOutput, config: ScaeLossConfig, *, classes: int = 10, axis_name: str | None = None
) -> tuple[Array, Terms]:
    """The loss and its unweighted terms. The prior sparsity expects `classes` groups of images.

    If the batch is split over a mapped axis, name it, and average the results over it.

    >>> import scae_jax
    >>> model, images = scae_jax.load("mnist"), scae_jax.data.load("digits").test.images[:2] / 255
    >>> output = jax.jit(model.apply)(model.params, images)
    >>> loss, terms = scae_loss(output, ScaeLossConfig())
    >>> loss.shape, "image_excess" in terms
    ((), True)
    """
    loss, terms = _object_loss(output, config, classes, axis_name)
    if config.image_likelihood:  # Else its gradient need not be computed.
        loss -= config.image_likelihood * output.image_log_prob.mean()
    return loss, terms | {
        "image_excess": output.image_excess.mean(),
        "parts_present": output.parts.presence.sum(axis=1).mean(),
    }


def constellation_loss(
    output: ConstellationOutput, config: ConstellationLossConfig, *, axis_name: str | None = None
) -> tuple[Array, Terms]:
    """As `scae_loss`, with one more term: an object that wins a single point should be absent.

    >>> from scae_jax.models import ConstellationAutoencoder
    >>> run = jax.jit(ConstellationAutoencoder().init_with_output)
    >>> output, _ = run(jax.random.key(0), jnp.zeros((2, 11, 2)), jnp.ones((2, 11)))
    >>> loss, terms = constellation_loss(output, ConstellationLossConfig())
    >>> loss.shape, "too_few_points" in terms
    ((), True)
    """
    loss, terms = _object_loss(output, config, config.classes, axis_name)
    logits = output.objects.presence_logit
    wins = (jax.nn.one_hot(output.assignment, logits.shape[1]) * output.presence[..., None]).sum(1)
    cross_entropy = optax.sigmoid_binary_cross_entropy(logits, (wins > 1).astype(logits.dtype))
    too_few_points = jnp.where(wins > 0, cross_entropy, 0).sum(axis=1).mean()
    return loss + config.too_few_points * too_few_points, terms | {"too_few_points": too_few_points}


def _object_loss(
    output: ScaeOutput | ConstellationOutput,
    config: ScaeLossConfig,
    classes: int,
    axis_name: str | None,
) -> tuple[Array, Terms]:
    part_log_prob, deformation = output.mixture.log_prob.mean(), output.objects.deformation.mean()
    prior = ops.prior_sparsity(
        output.objects.prior_presence,
        classes,
        within_target=config.prior_within_target or None,
        axis_name=axis_name,
    )
    posterior = ops.posterior_sparsity(output.posterior_presence, axis_name=axis_name)
    loss = (
        -config.part_likelihood * part_log_prob
        + config.deformation * deformation
        + config.prior_within * prior.within
        + config.prior_between * prior.between
        + config.posterior_within * posterior.within
        - config.posterior_between * posterior.between
    )
    return loss, {
        "part_log_prob": part_log_prob,
        "deformation": deformation,
        "prior_within": prior.within,
        "prior_between": prior.between,
        "posterior_within": posterior.within,
        "posterior_between": posterior.between,
    }
