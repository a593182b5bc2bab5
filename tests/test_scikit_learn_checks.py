"""scikit-learn's own checks. They pass tables of a few columns, which are drawn here as images."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import estimator_checks_generator

from scae_jax import EmCapsuleClassifier, ScaeClusterer
from tests.helpers import ROOT

CANNOT_APPLY = {
    "check_dtype_object",
    "check_n_features_in",
    "check_n_features_in_after_fitting",
}
QUICK = ("clon", "tags", "tag_types", "repr", "init", "unfitted", "mixin", "params_", "default")


def drawn(X):
    """A stripe for each column. What is no table of numbers reaches the estimator as it is."""
    table = np.asarray(X)
    if table.ndim != 2 or table.dtype.kind not in "buif" or not table.size:
        return X
    with np.errstate(invalid="ignore"):
        levels = 0.5 + 0.5 * table / (1.0 + np.abs(table))
    width = 16 + table.shape[1]
    return np.repeat(levels[:, None, np.arange(width) // 2 % table.shape[1]], 16, axis=1)


class Drawing:
    def _fit(self, recipe, X, labels, **fields):
        super()._fit(recipe, drawn(X), labels, **fields)

    def _images(self, X):
        return super()._images(drawn(X))


class Clusterer(Drawing, ScaeClusterer):
    pass


class Classifier(Drawing, EmCapsuleClassifier):
    pass


PLAIN = {"implementation": "xla", "data.value_range": "0..1", "data.invert": "no"}
SCAE = {"model.parts.count": 2, "model.parts.channels": 4, "model.parts.strides": (2,)}
SCAE |= {"model.parts.template_size": 3, "model.parts.resolution": 8}
EM = {"model.channels": 8, "model.primary_types": 2, "model.conv_types": (4,)}
EM |= {"data.max_shift": 0, "data.standardize": False}


def cases():
    for estimator in (
        Clusterer(2, steps=2, batch_size=8, settings=PLAIN | SCAE),
        Classifier(1, steps=150, batch_size=16, settings=PLAIN | EM),
    ):
        for instance, check in estimator_checks_generator(estimator):
            name = check.func.__name__
            marks = [] if any(word in name for word in QUICK) else [pytest.mark.exhaustive]
            if name in CANNOT_APPLY:
                marks.append(pytest.mark.xfail(reason="see docs/api.md", strict=True))
            yield pytest.param(
                instance, check, marks=marks, id=f"{type(estimator).__name__} {name}"
            )


@pytest.mark.parametrize(("estimator", "check"), list(cases()))
def test_scikit_learns_check(estimator, check):
    check(estimator)


def test_the_manual_lists_the_checks_that_cannot_apply():
    manual = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in CANNOT_APPLY if f"`{name}`" not in manual] == []
