"""scikit-learn's own checks. They pass small tables, which the clusterer gets drawn as images."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import estimator_checks_generator

from scae_jax import EmFeatureClassifier, ScaeClusterer
from tests.helpers import ROOT

CANNOT_APPLY = {
    "check_dtype_object",
    "check_n_features_in_after_fitting",
}
QUICK = ("clon", "tags", "tag_types", "repr", "init", "unfitted", "mixin", "params_", "default")


def drawn(X):
    """Flat rows of a frame around a bar chart. What is no table of numbers stays as it is."""
    table = np.asarray(X)
    if table.ndim != 2 or table.dtype.kind not in "buif" or not table.size:
        return X
    with np.errstate(invalid="ignore"):
        levels = 0.5 + 0.5 * table / (1.0 + np.abs(table))
    side = 14 + table.shape[1]
    heights = side * levels[:, None, np.arange(side) * table.shape[1] // side]
    bars = (heights - np.arange(side)[:, None]).clip(0, 1)
    framed = np.pad(bars, [(0, 0), (1, 1), (1, 1)], constant_values=1)
    return np.pad(framed, [(0, 0), (3, 3), (3, 3)]).reshape(len(table), -1)


class Clusterer(ScaeClusterer):
    def _numbers(self, X, *, is_training):
        return super()._numbers(drawn(X), is_training=is_training)


SCAE = {"implementation": "xla", "data.value_range": "0..1", "data.invert": "no"}
SCAE |= {"model.parts.count": 2, "model.parts.channels": 4, "model.parts.strides": (2,)}
SCAE |= {"model.parts.template_size": 3, "model.parts.resolution": 8, "optimizer.name": "adam"}
EM = {"implementation": "xla", "optimizer.name": "adam", "optimizer.warmup_steps": 0}


def cases():
    for estimator in (
        Clusterer(2, steps=2, batch_size=8, settings=SCAE),
        EmFeatureClassifier(1, steps=200, batch_size=16, learning_rate=0.02, settings=EM),
    ):
        for instance, check in estimator_checks_generator(estimator):
            name = check.func.__name__
            marks = [] if any(word in name for word in QUICK) else [pytest.mark.slow]
            if name in CANNOT_APPLY or (name, type(estimator)) == (
                "check_n_features_in",
                Clusterer,
            ):
                marks.append(pytest.mark.xfail(reason="see docs/api.md", strict=True))
            yield pytest.param(
                instance, check, marks=marks, id=f"{type(estimator).__name__} {name}"
            )


@pytest.mark.parametrize(("estimator", "check"), list(cases()))
def test_scikit_learns_check(estimator, check):
    check(estimator)


def test_the_manual_lists_the_checks_that_cannot_apply():
    manual = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [
        name for name in {*CANNOT_APPLY, "check_n_features_in"} if f"`{name}`" not in manual
    ] == []
