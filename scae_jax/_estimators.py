"""scikit-learn estimators, on the same trainer as the commands."""

import dataclasses
import numbers
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import jax
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_is_fitted,
    check_random_state,
    column_or_1d,
    validate_data,
)
from tqdm.auto import tqdm

from scae_jax import InputError, configs
from scae_jax.data._levels import Levels, stored_values
from scae_jax.data._own import dataset_of
from scae_jax.data._room import check_length
from scae_jax.data._summary import log_notes
from scae_jax.runs._first_state import first_state
from scae_jax.runs._load import make_model
from scae_jax.runs._model_file import StoredModel
from scae_jax.runs._tasks import make_task, parse_config
from scae_jax.runs._trial import choose_implementation
from scae_jax.tasks import RunConfig
from scae_jax.training import Devices
from scae_jax.training._trainer import Trainer

_CLUSTERING = parse_config(configs.get("custom"))

Seed = int | np.random.RandomState | None


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)  # scikit-learn has its own repr.
class _Estimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    steps: int | None = None  # None is the recipe's.
    batch_size: int | None = None
    learning_rate: float | None = None
    random_state: Seed = 0
    settings: Mapping[str, Any] | None = None
    verbose: bool = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def predict(self, X: ArrayLike) -> np.ndarray:
        presences = self._presences(X)
        return self.model_._decide(presences)[0]

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The presence of each object or class capsule."""
        return self._presences(X)

    def _presences(self, X: ArrayLike) -> np.ndarray:
        """Always an array, whatever `set_output` makes of `transform`."""
        check_is_fitted(self, "model_")
        return self.model_.transform(self._numbers(X, is_training=False))

    def _numbers(self, X: ArrayLike, *, is_training: bool) -> np.ndarray:
        """A data frame's columns must be those of training, in their order."""
        X = stored_values(X, "X") if isinstance(X, Levels | np.ma.MaskedArray) else X
        try:  # What NaN means is for our reader to say.
            validate_data(self, X, reset=is_training, skip_check_array=True, ensure_2d=False)
            return check_array(X, allow_nd=True, ensure_all_finite=False, input_name="X")
        except (TypeError, ValueError) as error:
            raise InputError(str(error)) from None

    def _seed(self) -> int:
        if isinstance(self.random_state, numbers.Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _fit(
        self, recipe: RunConfig, X: ArrayLike, labels: ArrayLike | None, **fields: Any
    ) -> None:
        fields |= {"steps": self.steps, "batch_size": self.batch_size, "seed": self._seed()}
        fields |= {"optimizer.learning_rate": self.learning_rate, "data.test_share": 0.0}
        fields = {name: x for name, x in fields.items() if x is not None or name == "clusters"}
        config: Any = recipe.with_fields(fields | dict(self.settings or {}))
        array = self._numbers(X, is_training=True)
        dataset = dataset_of(array, labels, config.data, "X")
        if dataset.preparation:
            check_length(dataset.preparation, config.batch_size)
        if labels is not None and dataset.num_classes < len(np.unique(labels)):
            raise InputError("Every image of one class holds NaN. Leave that class out.")
        log_notes(dataset.notes)

        devices = Devices(jax.local_devices())
        task, _ = choose_implementation(make_task(config, dataset, devices))
        trainer = Trainer(task, config, devices)
        with tqdm(total=config.steps, unit="step", disable=not self.verbose) as bar:
            for progress in trainer.run(first_state(task)):
                bar.update(progress.step - bar.n)
        params = trainer.state.params
        stored = StoredModel.of(task, params, config.steps, task.centres(params))
        self.model_: Any = make_model(stored)
        self.n_features_in_ = array[0].size


@dataclasses.dataclass(eq=False, repr=False)
class ScaeClusterer(ClusterMixin, _Estimator):
    """Clusters images with a Stacked Capsule Autoencoder, whose objects are the clusters.

    `X` holds images in any layout that `configs/custom.py` reads. `settings` sets other fields of
    that config, as in {"model.parts.count": 24}. After `fit`, `model_` is a `ScaeModel`.
    """

    n_clusters: int | None = 10
    _: dataclasses.KW_ONLY
    steps: int = _CLUSTERING.steps
    batch_size: int = _CLUSTERING.batch_size
    learning_rate: float = _CLUSTERING.optimizer.learning_rate

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """`y` is ignored."""
        self._fit(_CLUSTERING, X, None, clusters=self.n_clusters)
        self._n_features_out = self.model_.centres.shape[1]
        self.labels_ = self.predict(X)
        return self


@dataclasses.dataclass(eq=False, repr=False)
class _Classifier(ClassifierMixin, _Estimator):
    _recipe: ClassVar[str]

    iterations: int = 3

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = configs.get(self._recipe).data.example != "image"
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        targets = column_or_1d(y, warn=True)
        check_classification_targets(targets)
        classes, indices = np.unique(targets, return_inverse=True)
        if len(classes) < 2:
            raise InputError(
                "y holds one class, and needs two classes or more. To cluster, use ScaeClusterer."
            )
        recipe = parse_config(configs.get(self._recipe))
        self._fit(recipe, X, indices, **{"model.routing.iterations": self.iterations})
        self.classes_, self._n_features_out = classes, len(classes)
        self.model_ = self.model_._with(
            facts=self.model_._stored.facts | {"class_names": classes.tolist()}
        )
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The class capsules' activations, scaled to sum to 1. They are not calibrated."""
        activations = self._presences(X).astype(np.float64) + np.finfo(np.float64).tiny
        return np.asarray(activations / activations.sum(axis=1, keepdims=True))

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The logarithms of `predict_proba`; for two classes, the log odds of the second."""
        scores = np.log(self.predict_proba(X))
        return np.asarray(scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores)


class EmCapsuleClassifier(_Classifier):
    """Classifies images with matrix capsules and EM routing.

    `X` holds images in any layout that `configs/em_custom.py` reads. `settings` sets other fields
    of that config, as in {"data.max_shift": 4}, and None leaves one as it is there. After `fit`,
    `model_` is a `ClassifierModel`.
    """

    _recipe = "em_custom"


class EmSignalClassifier(_Classifier):
    """As `EmCapsuleClassifier`, with `em_signals.py`, for [N, length] or [N, length, channels]."""

    _recipe = "em_signals"


class EmBandClassifier(_Classifier):
    """As `EmCapsuleClassifier`, with `em_bands.py`, for [N, H, W, bands] or [N, bands]."""

    _recipe = "em_bands"


class EmFeatureClassifier(_Classifier):
    """As `EmCapsuleClassifier`, with `em_features.py`, for [N, H, W, C] or [N, C]."""

    _recipe = "em_features"


class EmLargeImageClassifier(_Classifier):
    """As `EmCapsuleClassifier`, with `em_imagenet.py:small`, for photographs."""

    _recipe = "em_imagenet:small"
