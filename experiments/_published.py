"""The papers' tables: how each row is trained here, and the scores that were published, in %."""

from collections.abc import Mapping
from typing import NamedTuple


class Row(NamedTuple):
    name: str
    published: Mapping[str, float]  # By the names that a sweep gives its scores.
    fields: tuple[str, ...] = ()


Table = Mapping[str, list[Row]]  # By config. The first row of each is that config, unchanged.


def _clustering(name: str, score: float, *fields: str) -> Row:
    return Row(name, {"lin_match": score}, fields)


def _classifying(name: str, error: float, *fields: str) -> Row:
    return Row(name, {"error": error}, fields)


_NO_POSTERIOR = "loss.posterior_within=0", "loss.posterior_between=0"
_NO_PRIOR = "loss.prior_within=0", "loss.prior_between=0"
_QUIET_OBJECTS, _QUIET_PARTS = "model.objects.noise=0", "model.parts.noise=0"
_SIMILARITY = "model.parts.similarity=true", "model.objects.similarity=true"

TABLES: dict[str, Table] = {
    # Kosiorek et al. (2019), Tables 1 and 2, and section 3.1.
    "scae_1": {
        "mnist.py": [Row("MNIST", {"lin_match_all_splits": 98.7, "lin_pred": 99.0})],
        "cifar10.py": [Row("CIFAR-10", {"lin_match_all_splits": 25.01, "lin_pred": 33.48})],
        "svhn.py:authors": [Row("SVHN", {"lin_match_all_splits": 55.33, "lin_pred": 67.27})],
    },
    "scae_2": {
        "mnist.py": [
            Row("full model", {"lin_match": 98.7, "affnist": 92.2}),
            _clustering("no posterior sparsity", 95.0, *_NO_POSTERIOR),
            _clustering("no prior sparsity", 88.2, *_NO_PRIOR),
            _clustering("no sparsity", 82.0, *_NO_POSTERIOR, *_NO_PRIOR),
            _clustering("no noise in objects", 98.5, _QUIET_OBJECTS),
            _clustering("no noise in parts", 82.8, _QUIET_PARTS),
            _clustering("no noise", 78.5, _QUIET_OBJECTS, _QUIET_PARTS),
            _clustering("similarity transforms", 95.9, *_SIMILARITY),
            _clustering("no deformations", 87.2, "model.objects.deformations=false"),
            _clustering("linear part encoder", 63.2, "model.parts.pooling=linear"),
            _clustering("mean-pooled part encoder", 97.8, "model.parts.pooling=mean"),
            _clustering("MLP object encoder", 36.3, "model.encoder.kind=mlp"),
            _clustering("no special features", 58.7, "model.parts.special_features=0"),
        ]
    },
    "constellations": {
        "constellation.py": [Row("capsules", {"segmentation_error": 2.8})],
        "constellation.py:baseline": [Row("baseline", {"segmentation_error": 26.0})],
    },
    # Hinton et al. (2018), Table 1 and section 5.
    "em_1": {
        "em_smallnorb.py:authors": [Row("authors' code", {"error": 1.8, "multi_crop_error": 1.4})],
        "em_smallnorb.py:paper": [
            _classifying("3 iterations", 1.8),
            _classifying("1 iteration", 9.7, "model.routing.iterations=1"),
            _classifying("2 iterations", 2.2, "model.routing.iterations=2"),
            _classifying("5 iterations", 3.9, "model.routing.iterations=5"),
            _classifying("vector poses", 2.9, "model.routing.vector_poses=true"),
            _classifying("no coordinate addition", 2.6, "model.coordinate_addition=false"),
            _classifying("margin loss", 3.2, "loss.kind=margin"),
            _classifying("cross-entropy", 5.8, "loss.kind=cross_entropy"),
        ],
        "em_smallnorb.py:small_paper": [_classifying("small model", 2.2)],
        "cnn_smallnorb.py": [_classifying("CNN", 5.2)],
    },
}
