"""Supervised classification of images, whatever the model."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from matplotlib.figure import Figure

from scae_jax._errors import InputError
from scae_jax._settings import Count, CountOrZero, Settings
from scae_jax.data import Split
from scae_jax.data._affine import random_affine
from scae_jax.data._augmentation import PhotoAugmentation
from scae_jax.data._viewpoints import is_familiar
from scae_jax.evaluation._linear_baselines import hog, pixels
from scae_jax.plots._classifiers import mistakes
from scae_jax.plots._names import legible
from scae_jax.tasks import _verdicts
from scae_jax.tasks._base import DataSource, Report, RunConfig, Task, apply
from scae_jax.tasks._images import ImageDataConfig, ImageSplits, groups_of
from scae_jax.tasks._labelling import labelling_of
from scae_jax.training._devices import Devices
from scae_jax.training._step import Batch, Metrics, Params, Step, example_keys

_LINEAR = {"pixels": pixels, "hog": hog}
_RIVALS = {"chance": "chance", "pixels": "a linear model on pixels", "hog": "a linear model on HOG"}
_LINEAR_EXAMPLES = 5000
_MISTAKES = 24
_AT_CHANCE = "Check the labels with scae-jax inspect. Then lower optimizer.learning_rate."


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClassifierDataConfig(ImageDataConfig, PhotoAugmentation):
    # On smallNORB, trains only on the familiar third of the azimuths or elevations.
    viewpoints: Literal["all", "azimuth", "elevation"] = "all"


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClassifierEvaluationConfig(Settings):
    max_examples: CountOrZero = 0  # How many images are scored. 0 is all.
    crops_per_side: Count = 1  # Above 1, the mean over a square grid of crops is scored too.
    # Also scores the held-out images under affine changes, as a stand-in for affNIST.
    affine: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClassifierRunConfig(RunConfig):
    data: ClassifierDataConfig = ClassifierDataConfig()
    evaluation: ClassifierEvaluationConfig = ClassifierEvaluationConfig()


Config = TypeVar("Config", bound=ClassifierRunConfig)


class ClassifierTask(Task[Config]):
    """Labelled images, with their scores and figures. A subclass needs only `make_module`.

    The module maps [B, H, W, C] inputs to a logit for each of `facts["class_names"]`, and learns
    by cross-entropy. Override `logits`, `scores` and `example_losses` for anything else.
    With multi-label data, labels and predictions are [B, classes] marks.
    """

    config_class: ClassVar[type[RunConfig]] = ClassifierRunConfig
    unit, heads = "images", ("output",)

    def __init__(self, config: Config, source: DataSource, devices: Devices) -> None:
        super().__init__(config, source, devices)
        self.splits = ImageSplits(config.data, source, several_labels=True)
        self.dataset = self.splits.dataset
        self.sources, self.facts = self.dataset.sources, self.splits.facts
        self._labelling = labelling_of(self.facts)
        self.classes = self.splits.dataset.num_classes
        if self.classes < 2:
            raise InputError(
                "A classifier needs labels of at least two classes, and "
                f"{config.data.path or config.data.name} lacks them. Put each class in its own "
                "folder or list the labels in a CSV; or cluster with configs/custom.py."
            )
        self.splits.train = self.familiar(self.splits.train.labelled())
        self._score_views = self.map(self._view_scores)

    def logits(self, params: Params, inputs: Array, keys: Array | None = None) -> Array:
        """`keys` has one random key for each example in training, and is None in scoring."""
        return apply(self.module, params, inputs)

    def scores(self, logits: Array) -> Array:
        """Each class's score in 0..1, which several crops average."""
        return self._labelling.probabilities(logits)

    def example_losses(self, logits: Array, labels: Array, step: Array) -> Array:
        return jnp.asarray(self._labelling.cross_entropy(logits, labels))

    @property
    def examples(self) -> Mapping[str, np.ndarray]:
        return {"image": self.splits.train.images, "label": np.asarray(self.splits.train.labels)}

    def init(self, key: Array) -> Params:
        return self.module.init(key, self.centred(self.splits.train.images[:1]))["params"]

    def centred(self, images: Array | np.ndarray) -> Array:
        """The model's inputs for images in 0..255."""
        return jax.vmap(lambda image: self.config.data.prepare(image, None))(jnp.asarray(images))

    def loss(self, params: Params, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        return self._judged(self.logits(params, *self._training_inputs(batch, step)), batch, step)

    def _training_inputs(self, batch: Batch, step: Step) -> tuple[Array, Array]:
        data_keys, model_keys = jax.vmap(jax.random.split, out_axes=1)(step.keys)
        return jax.vmap(self.config.data.prepare)(batch["image"], data_keys), model_keys

    def _judged(self, logits: Array, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        is_right = self._labelling.is_right(self._labelling.probabilities(logits), batch["label"])
        losses = self.example_losses(logits, batch["label"], step.number)
        return losses.mean(), {"accuracy": is_right.mean()}

    def familiar(self, split: Split) -> Split:
        viewpoints = self.config.data.viewpoints
        return split if viewpoints == "all" else split.take(is_familiar(split, viewpoints))

    def scored(self, split: str | None = None) -> tuple[str, Split]:
        """The name and the examples of the split that reports use."""
        split, examples = self.splits.held_out(split)
        return split, examples.at_most(self.config.evaluation.max_examples)

    def error(self, params: Params, split: Split) -> float:
        scores = self._scores(params, split, [(0, 0)])
        return float(np.mean(~self._labelling.is_right(scores, split.labels)))

    def monitor(self, params: Params) -> dict[str, float]:
        return {"error": self.error(params, self.familiar(self.splits.for_monitoring()[1]))}

    def diagnose(self, row: Mapping[str, float]) -> dict[str, str]:
        if "eval/error" not in row or row["step"] < self.config.steps / 4:
            return {}
        labels = np.asarray(self.familiar(self.splits.for_monitoring()[1]).labels)
        accuracy, chance = 1 - row["eval/error"], self._labelling.chance(labels)
        return _verdicts.at_chance(accuracy, chance, len(labels), _AT_CHANCE)

    def report(self, params: Params, split: str | None = None) -> Report:
        split, scored = self.scored(split)
        scores = self._scores(params, scored, [(0, 0)])
        labelling, labels = self._labelling, np.asarray(scored.labels)
        wrong = ~labelling.is_right(scores, labels)
        errors = {"error": wrong.mean()}
        data, crops = self.config.data, self.config.evaluation.crops_per_side
        if crops > 1 and data.max_shift:
            # The centres of equal stretches of the range that training saw.
            steps = np.rint(((2 * np.arange(crops) + 1) / crops - 1) * data.max_shift).astype(int)
            averaged = self._scores(params, scored, list(itertools.product(steps, steps)))
            errors["multi_crop_error"] = np.mean(~labelling.is_right(averaged, labels))
        if self.config.evaluation.affine:
            rows = np.arange(len(scored), dtype=np.int32)
            moved = self.map(self._affine_scores)(params, scored.images, rows)
            errors["affine_error"] = np.mean(~labelling.is_right(moved, labels))
        if data.viewpoints != "all":
            familiar = is_familiar(scored, data.viewpoints)
            views = {"familiar_error": wrong[familiar], "novel_error": wrong[~familiar]}
            errors |= {name: x.mean() for name, x in views.items() if len(x)}

        found = {k: float(v) for k, v in errors.items()} | labelling.more_scores(scores, labels)
        results: dict[str, Any] = {"split": split, "examples": {split: len(scored)}}
        results |= {"accuracy": float(1 - wrong.mean())} | found
        figures = ", ".join(f"{name.replace('_', ' ')} {x:.2%}" for name, x in found.items())
        summary = [f"On {len(scored):,} {split} images: {figures}"]
        titles = [f"Predicted as {name}" for name in self.splits.class_names]
        groups = groups_of(scored, titles, scores.argmax(axis=-1), scores.max(axis=-1))
        baselines = {"chance": labelling.chance(labels)} | self._linear_accuracies(scored)
        results["baselines"] = {name: {"accuracy": x} for name, x in baselines.items()}
        rivals = {_RIVALS[name]: x for name, x in baselines.items()}
        summary.append("Accuracy of " + "; of ".join(f"{k}: {v:.1%}" for k, v in rivals.items()))
        verdict = _verdicts.against(results["accuracy"], rivals, len(scored), "The predictions")
        results["verdict"] = [verdict, *self.splits.leaks(split, scored)]
        if split == "train":
            results["verdict"].append(
                "Nothing is held out, so these are the images that it learned."
            )
        drawn = itertools.chain(
            self.figures(params, scored, labelling.decide(scores)), self._mistakes(scored, scores)
        )
        return Report(results, summary, drawn, groups, None, results["verdict"], self.captions())

    def captions(self) -> dict[str, str]:
        """What the report says under its figures, by their names."""
        if self.splits.has_held_out_curves:
            return {"curves": "The eval/ curves are of images that training did not see."}
        advice = "Set data.curve_share or data.validation_size to hold some out."
        return {"curves": f"The eval/ curves are of training images. {advice}"}

    def figures(
        self, params: Params, scored: Split, predictions: np.ndarray
    ) -> Iterator[tuple[str, Figure]]:
        labels = np.asarray(scored.labels)
        yield from self._labelling.figures(labels, predictions, self.splits.class_names)

    def _linear_accuracies(self, scored: Split) -> dict[str, float]:
        limit = min(self.config.evaluation.max_examples or _LINEAR_EXAMPLES, _LINEAR_EXAMPLES)
        splits = self.splits.train.at_most(limit), scored
        return {
            name: self._labelling.linear_accuracy(
                *((describe(split.images), np.asarray(split.labels)) for split in splits)
            )
            for name, describe in _LINEAR.items()
        }

    def _mistakes(self, scored: Split, scores: np.ndarray) -> Iterator[tuple[str, Figure]]:
        """Those in which a wrong class most outscores a true one."""
        labelling, names = self._labelling, np.array(legible(self.splits.class_names), str)
        true, chosen = (
            labelling.marks(np.asarray(x), self.classes)
            for x in (scored.labels, labelling.decide(scores))
        )
        gaps = scores.max(axis=-1, where=~true, initial=0) - scores.min(-1, where=true, initial=1)
        wrong = np.flatnonzero((true != chosen).any(axis=-1))
        if len(rows := wrong[np.argsort(-gaps[wrong])[:_MISTAKES]]):
            said = [[" + ".join(names[x[row]]) or "none" for row in rows] for x in (true, chosen)]
            yield "mistakes", mistakes(scored.images[rows], list(zip(*said, strict=True)))

    def _view_scores(self, params: Params, images: Array, shifts: Array) -> Array:
        return self.scores(self.logits(params, jax.vmap(self.config.data.view)(images, shifts)))

    def _affine_scores(self, params: Params, images: Array, rows: Array) -> Array:
        data = self.config.data
        place = dataclasses.replace(data, standardize=False, standardize_crop=False)
        canvases = jax.vmap(lambda image: place.prepare(image, None))(images)
        moved = jax.vmap(random_affine)(canvases, example_keys(jax.random.key(0), rows))
        return self.scores(self.logits(params, self.centred(255 * moved)))

    def _scores(self, params: Params, split: Split, shifts: list[tuple[int, int]]) -> np.ndarray:
        scores = [
            self._score_views(params, split.images, np.full((len(split), 2), shift, np.int32))
            for shift in shifts
        ]
        return np.asarray(np.mean(scores, axis=0))
