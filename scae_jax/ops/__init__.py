"""The mathematics of capsules, as pure functions of arrays."""

from scae_jax.ops._em_routing import (
    RoutingHistory,
    class_em_routing,
    conv_em_routing,
    em_route_votes,
    em_routing,
    em_routing_history,
    uniform_routing,
)
from scae_jax.ops._pose_mixtures import MixtureResult, part_pose_mixture, point_mixture
from scae_jax.ops._routings import (
    dynamic_routing,
    heinsen_routing,
    inverted_attention_routing,
    self_routing,
    variational_routing,
)
from scae_jax.ops._sobel import sobel_target
from scae_jax.ops._sparsity import Sparsity, posterior_sparsity, prior_sparsity
from scae_jax.ops._template_mixture import Rendering, render_templates, template_mixture_log_prob
from scae_jax.ops._votes import Routed, Votes, class_votes, conv_votes

__all__ = [
    "MixtureResult",
    "Rendering",
    "Routed",
    "RoutingHistory",
    "Sparsity",
    "Votes",
    "class_em_routing",
    "class_votes",
    "conv_em_routing",
    "conv_votes",
    "dynamic_routing",
    "em_route_votes",
    "em_routing",
    "em_routing_history",
    "heinsen_routing",
    "inverted_attention_routing",
    "part_pose_mixture",
    "point_mixture",
    "posterior_sparsity",
    "prior_sparsity",
    "render_templates",
    "self_routing",
    "sobel_target",
    "template_mixture_log_prob",
    "uniform_routing",
    "variational_routing",
]
