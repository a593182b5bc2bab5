"""The scores of clusters, as lines for people to read."""

from collections.abc import Mapping
from typing import Any

from scae_jax.evaluation import _cluster_baselines

_SCORES = {
    "lin_match": (
        "LIN-MATCH",
        "The share of images that are right, once each cluster is matched with its own class. The "
        "clusters were formed without labels.",
    ),
    "nmi": (
        "NMI",
        "Normalised mutual information: how much an image's cluster tells of its class, from 0 for "
        "nothing to 100% for all.",
    ),
    "ari": (
        "ARI",
        "Adjusted Rand index: how often clusters and classes agree on whether two images belong "
        "together, from 0 for chance to 100%.",
    ),
    "purity": ("Purity", "The share of images that are of their cluster's most common class."),
    "lin_pred": (
        "LIN-PRED",
        "The accuracy of a linear classifier on the objects' presences, trained with labels.",
    ),
}
_TERMS = {
    "Presence": "How sure the model is that a part or an object is in an image.",
    "Vote": "The pose that an object expects one of its parts to have.",
}
_HOG = "Histograms of oriented gradients: a classic description of an image's edges."


def summary(results: Mapping[str, Any], clusters: int, unit: str) -> list[str]:
    explained = results["pixel_variance_explained"]
    share = f"{explained:.1%}" if explained > 0 else "none"
    objects = (
        f"An image uses {results['objects_per_image']:.2f} objects. Parts drawn where those expect "
        f"them explain {share} of the variance in the pixels."
    )
    if results["lin_match"] is None:
        return [f"Found {clusters} clusters. There are no labels to score them against.", objects]
    names = _cluster_baselines.NAMES | {"untrained": "untrained model"}
    rows = {f"{kind} presences": scores for kind, scores in results["by_presence"].items()}
    rows = rows if len(rows) > 1 else {"objects": results}
    rows |= {"affNIST stand-in": results["affine"]} if "affine" in results else {}
    rows |= {names[name]: scores for name, scores in results["baselines"].items()}
    columns, split = [name for name in _SCORES if results.get(name) is not None], results["split"]
    lines = [f"{results['examples'][split]:,} {split} {unit}".ljust(32)]
    lines[0] += "".join(_SCORES[name][0].rjust(10) for name in columns)
    for name, scores in rows.items():
        lines.append(f"{name:32}" + "".join(f"{scores[x]:10.1%}" for x in columns if x in scores))
    return [*lines, objects]


def definitions(results: Mapping[str, Any]) -> dict[str, str]:
    scores = dict(words for name, words in _SCORES.items() if results.get(name) is not None)
    return scores | ({"HOG": _HOG} if scores else {}) | _TERMS
