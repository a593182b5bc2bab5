"""Says in words whether a run worked, and what to change if it did not."""

import math
from collections.abc import Callable, Mapping

from scae_jax.evaluation._chance import lead
from scae_jax.models import PartConfig

_FEWEST_PARTS, _FEWEST_OBJECTS = 0.5, 1.5
_FEWEST_EXAMPLES = 100  # With fewer, even a good score is too unsure to stand out.
_STABLE = 0.5  # An adjusted Rand index.


def against(
    score: float,
    baselines: Mapping[str, float],
    examples: int,
    subject: str,
    unit: str = "images",
    cure: Callable[[], str] = str,
) -> str:
    """Compares an accuracy with the best of its baselines, one of which is "chance"."""
    name = max(baselines, key=baselines.__getitem__)
    figures = f"{score:.1%} against {baselines[name]:.1%}, on {examples:,} {unit}"
    standing = lead(score, baselines[name], examples)
    if standing > 0:
        return f"{subject} are above {name}: {figures}."
    if score < baselines[name]:
        doubt = "" if standing else " A gap this small may be luck."
        return f"{subject} are BELOW {name}: {figures}.{doubt} {cure()}".strip()
    return f"{subject} are NOT CLEARLY ABOVE {name}: {figures}. {cure()}".strip()


def stability(ours: float, of_pixels: float) -> str:
    word = "mostly keep" if ours >= _STABLE else "DO NOT KEEP"
    return (
        f"Images {word} their clusters when they move a little: the agreement is {ours:.2f}, where "
        f"1 is perfect, 0 is chance and k-means on pixels has {of_pixels:.2f}. Without labels, "
        "only the report's pictures can show whether the clusters mean anything."
    )


def dead_parts(present: float, config: PartConfig) -> dict[str, str]:
    if present >= _FEWEST_PARTS:
        return {}
    if getattr(config, "transparent", False) or config.alpha == "tied":
        wide = f"model.parts.sigma from {config.sigma}, or " if config.sigma else ""
        cure = f"Lower {wide}optimizer.learning_rate."
    else:
        cure = (
            "A part is black outside its template, so on any other background it costs more than "
            "it explains. Set model.parts.transparent=true and model.parts.sigma=0.15."
        )
    return {"dead parts": f"The parts have died: an image has {present:.2g} of them. {cure}"}


def one_object(entropy: float, count: int) -> dict[str, str]:
    """`entropy` is that of the objects' shares of a whole batch."""
    if math.exp(entropy) >= _FEWEST_OBJECTS or count == 1:
        return {}
    return {
        "one object": "One object takes the parts of nearly all images, so objects cannot tell "
        "them apart. Raise loss.posterior_between, or lower loss.posterior_within."
    }


def at_chance(score: float, chance: float, examples: int, cure: str) -> dict[str, str]:
    if examples < _FEWEST_EXAMPLES or lead(score, chance, examples) > 0:
        return {}
    return {"chance": f"The score is at chance: {score:.1%}, against {chance:.1%}. {cure}"}
