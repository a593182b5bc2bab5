import gc
import pickle

import numpy as np
import pyarrow
import pytest
import scipy.special
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import scae_jax
from scae_jax import EmCapsuleClassifier, InputError, ScaeClusterer
from tests.data.own.samples import DIGITS, PIXELS

TINY_SCAE = {"model.parts.count": 4, "model.parts.channels": 4}


@pytest.mark.slow
def test_clustering_in_a_pipeline_on_flattened_rows():
    rows = PIXELS.reshape(len(PIXELS), -1) / 255
    clusterer = ScaeClusterer(np.int64(3), steps=3, batch_size=8, settings=TINY_SCAE)
    pipeline = make_pipeline(clone(clusterer), LogisticRegression()).fit(rows, DIGITS.labels)
    assert pipeline.predict(rows[:5]).shape == (5,)
    fitted = pipeline[0]
    assert set(fitted.labels_) == {0, 1, 2}
    np.testing.assert_array_equal(fitted.model_.predict(PIXELS), fitted.labels_)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(rows), fitted.labels_)
    features = fitted.transform(rows * 1.1 - 0.05)  # As a scaler leaves rows that it never saw.
    names = [f"scaeclusterer{k}" for k in range(features.shape[1])]
    assert fitted.get_feature_names_out().tolist() == names
    np.testing.assert_array_equal(fitted.predict(rows * 255), fitted.labels_)
    with pytest.raises(NotFittedError):
        clusterer.predict(rows)


@pytest.mark.slow
def test_classifying_learns_and_keeps_the_callers_labels():
    images, names = np.concatenate([PIXELS, ~PIXELS])[:, 6:22, 6:22], np.repeat(["9", "10"], 40)
    settings = {"model.channels": 8, "model.primary_types": 2, "model.conv_types": (4, 4)}
    # The recipe's random negatives mislabel a third of these, which is too much for 80 images and
    # so tiny a model. test_recipes_learn.py shows that the recipe itself learns through them.
    settings["data.distortion.invert"] = 0.0
    classifier = EmCapsuleClassifier(1, steps=300, batch_size=16, settings=settings)
    assert is_classifier(classifier)
    assert classifier.fit(images, names.astype(object)).score(images, names) > 0.9
    assert classifier.classes_.tolist() == ["10", "9"]
    classifier.model_.save("model.npz")
    np.testing.assert_array_equal(
        scae_jax.load("model.npz").predict(images), classifier.predict(images)
    )
    shares, odds = classifier.predict_proba(images), classifier.decision_function(images)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    np.testing.assert_allclose(scipy.special.expit(odds), shares[:, 1])
    np.testing.assert_array_equal(np.where(odds > 0, "9", "10"), classifier.predict(images))
    assert len(classifier.get_feature_names_out()) == 2


@pytest.mark.exhaustive
def test_a_search_over_settings_does_not_keep_every_model_and_its_programs():
    def alive():
        gc.collect()
        return sum(
            issubclass(type(x), scae_jax.tasks.Task | scae_jax.Model) for x in gc.get_objects()
        )

    before = alive()
    settings = {"model.channels": 8, "model.primary_types": 2, "model.conv_types": (4,)}
    classifier = EmCapsuleClassifier(1, steps=1, batch_size=8, settings=settings)
    classifier.fit(PIXELS[:, :8, :8], DIGITS.labels).predict(PIXELS[:, :8, :8])
    assert alive() > before
    del classifier
    assert alive() <= before


def test_random_states_are_those_of_scikit_learn():
    def seed(random_state):
        return ScaeClusterer(random_state=random_state)._seed()

    assert seed(np.int64(7)) == 7
    assert seed(np.random.RandomState(1)) == seed(np.random.RandomState(1))
    assert len({seed(None) for _ in range(3)}) > 1


@pytest.mark.slow
def test_columns_in_another_order_are_refused():
    values = np.random.default_rng(0).normal(size=(3, 20))
    table = pyarrow.table(dict(zip("abc", values, strict=True)))
    classifier = scae_jax.EmFeatureClassifier(1, steps=1, settings={"optimizer.name": "adam"})
    assert len(classifier.fit(table, np.arange(20) % 2).predict(table)) == 20
    with pytest.raises(InputError, match="same order"):
        classifier.predict(table.select(["b", "a", "c"]))


def test_mistakes_come_before_training():
    with pytest.raises(InputError, match=r"Did you mean 'model\.parts\.count'"):
        ScaeClusterer(settings={"parts.count": 3}).fit(PIXELS)
    with pytest.raises(InputError, match="two classes"):
        EmCapsuleClassifier().fit(PIXELS, [1] * len(PIXELS))
