"""Supervised classification of images, whatever the model."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Literal, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from scae_jax import InputError
from scae_jax._files.outputs import Figures
from scae_jax.data import DEVIATIONS, PhotoAugmentation, Split
from scae_jax.data._affine import random_affine
from scae_jax.data._smallnorb import is_familiar
from scae_jax.evaluation._by_class import balanced_scores, class_scores, class_weights
from scae_jax.evaluation._classifier_baselines import BASELINES
from scae_jax.evaluation._remembered import Scores, remembered
from scae_jax.settings import Count, CountOrZero, Fraction, Settings
from scae_jax.tasks import _classifier_words as words
from scae_jax.tasks import _verdicts
from scae_jax.tasks._base import DataSource, Report, RunConfig, ScoringTime, Task
from scae_jax.tasks._images import ImageDataConfig, ImageSplits, groups_of
from scae_jax.tasks._labelling import labelling_of
from scae_jax.tasks._layer_table import layer_table
from scae_jax.training import Devices
from scae_jax.training._step import Batch, Metrics, Params, Step, example_keys

_BASELINE_EXAMPLES, _FIT_EXAMPLES = 5000, 500
_MISTAKES = 24
_REPORT_SECONDS = 5  # Of the figures, and of compiling for them.
_AT_CHANCE = "Check the labels with scae-jax inspect. Then lower optimizer.learning_rate."


class ClassifierDataConfig(ImageDataConfig, PhotoAugmentation):
    # On smallNORB, trains only on the familiar third of the azimuths or elevations.
    viewpoints: Literal["all", "azimuth", "elevation"] = "all"
    # How much more the loss counts a rare class: 0 not at all, and 1 as if it were half as
    # common as the largest.
    balance: Fraction = 1.0

    def _normalise(self, image: Array) -> Array:
        return super()._normalise(image if self.example == "image" else (image - 0.5) * DEVIATIONS)


class ClassifierEvaluationConfig(Settings):
    max_examples: CountOrZero = 0  # How many images are scored. 0 is all.
    crops_per_side: Count = 1  # Above 1, the mean over a square grid of crops is scored too.
    # Also scores the held-out images under affine changes, as a stand-in for affNIST.
    affine: bool = False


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
    model_class: ClassVar[str | type] = "scae_jax:ClassifierModel"

    def __init__(self, config: Config, source: DataSource, devices: Devices) -> None:
        super().__init__(config, source, devices)
        self.splits = ImageSplits(config.data, source, several_labels=True)
        self.dataset = self.splits.dataset
        self.sources, self.facts = self.dataset.sources, self.splits.facts
        self.labelling = labelling_of(self.facts)
        self.classes = self.splits.dataset.num_classes
        if self.classes < 2:
            raise InputError(
                "A classifier needs labels of at least two classes, and "
                f"{config.data.path or config.data.name} lacks them. Put each class in its own "
                "folder or list the labels in a CSV; or cluster with configs/custom.py."
            )
        self.splits.train = self.familiar(self.splits.train.labelled())
        self.feeding = config.data  # How the splits' examples become the module's inputs.
        self.unit = self.dataset.unit
        self._score_views = self.map(self._view_scores)

    def logits(self, params: Params, inputs: Array, keys: Array | None = None) -> Array:
        """`keys` has one random key for each example in training, and is None in scoring."""
        return self.module.apply({"params": params}, inputs)

    def scores(self, logits: Array) -> Array:
        """Each class's score in 0..1, which several crops average."""
        return self.labelling.probabilities(logits)

    def example_losses(self, logits: Array, labels: Array, step: Array) -> Array:
        return jnp.asarray(self.labelling.cross_entropy(logits, labels))

    @property
    def examples(self) -> Mapping[str, np.ndarray]:
        return {"image": self.splits.train.images, "label": np.asarray(self.splits.train.labels)}

    def init(self, key: Array) -> Params:
        return self.module.init(key, self.centred(self.splits.train.images[:1]))["params"]

    def outline(self) -> str:
        return layer_table(self.init)

    def centred(self, images: Array | np.ndarray) -> Array:
        """The model's inputs for images in 0..255."""
        return jax.vmap(lambda image: self.feeding.prepare(image, None))(jnp.asarray(images))

    def loss(self, params: Params, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        return self.judged(self.logits(params, *self.training_inputs(batch, step)), batch, step)

    def training_inputs(self, batch: Batch, step: Step) -> tuple[Array, Array]:
        """The augmented inputs, and the keys for the module."""
        data_keys, model_keys = jax.vmap(jax.random.split, out_axes=1)(step.keys)
        return jax.vmap(self.feeding.prepare)(batch["image"], data_keys), model_keys

    def judged(self, logits: Array, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        """What `loss` returns for these logits."""
        is_right = self.labelling.is_right(self.labelling.probabilities(logits), batch["label"])
        losses = self.example_losses(logits, batch["label"], step.number)
        if not self.splits.dataset.is_multi_label:
            labels = np.asarray(self.splits.train.labels)
            weights = class_weights(labels, self.classes, self.config.data.balance)
            losses *= jnp.asarray(weights)[batch["label"]] if np.ptp(weights) else 1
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
        return float(np.mean(~self.labelling.is_right(scores, split.labels)))

    @functools.cached_property
    def _watched(self) -> Split:
        watched = self.familiar(self.splits.for_monitoring()[1])
        return watched.at_most(self.config.evaluation.max_examples)

    def warm_ups(self, params: Params) -> Iterator[Callable[[], object]]:
        shifts = np.zeros((1, 2), np.int32)
        yield lambda: self._baselines(self.scored()[1])
        yield lambda: self._score_views.compile_for(params, self.splits.train.images, shifts)

    def scoring_time(self, seconds_per_example: float) -> ScoringTime:
        settings, held = self.config.evaluation, len(self.splits.held_out(None)[1])
        crops = settings.crops_per_side if self.config.data.max_shift else 1
        views = 1 + settings.affine + crops**2 * (crops > 1)
        report = views * min(held, settings.max_examples or held) * seconds_per_example
        return ScoringTime(len(self._watched) * seconds_per_example, report + _REPORT_SECONDS)

    def monitor(self, params: Params) -> dict[str, float]:
        return {"error": self.error(params, self._watched)}

    def diagnose(self, row: Mapping[str, float]) -> dict[str, str]:
        if "eval/error" not in row or row["step"] < self.config.steps / 4:
            return {}
        labels = np.asarray(self._watched.labels)
        accuracy, chance = 1 - row["eval/error"], self.labelling.chance(labels)
        return _verdicts.at_chance(accuracy, chance, len(labels), _AT_CHANCE)

    def report(self, params: Params, split: str | None = None) -> Report:
        split, scored = self.scored(split)
        scores = self._scores(params, scored, [(0, 0)])
        labelling, labels = self.labelling, np.asarray(scored.labels)
        wrong = ~labelling.is_right(scores, labels)
        accuracy, errors = float(1 - wrong.mean()), {"error": wrong.mean()}
        data, crops = self.config.data, self.config.evaluation.crops_per_side
        if crops > 1 and data.max_shift:
            # The centres of equal stretches of the range that training saw.
            steps = np.rint(((2 * np.arange(crops) + 1) / crops - 1) * data.max_shift).astype(int)
            averaged = self._scores(params, scored, list(itertools.product(steps, steps)))
            errors["multi_crop_error"] = np.mean(~labelling.is_right(averaged, labels))
        if self.config.evaluation.affine:
            moved = self.map(self._affine_scores)(params, *scored.numbered)
            errors["affine_error"] = np.mean(~labelling.is_right(moved, labels))
        if data.viewpoints != "all":
            familiar = is_familiar(scored, data.viewpoints)
            views = {"familiar_error": wrong[familiar], "novel_error": wrong[~familiar]}
            errors |= {name: x.mean() for name, x in views.items() if len(x)}

        found = {k: float(v) for k, v in errors.items()} | labelling.more_scores(scores, labels)
        predictions, names = labelling.decide(scores), self.splits.class_names
        found |= balanced_scores(labels, predictions)
        results: dict[str, Any] = {"split": split, "examples": {split: len(scored)}}
        results |= {"accuracy": accuracy} | found
        results["classes"] = class_scores(labels, predictions, names)
        chance = {"accuracy": labelling.chance(labels)}
        results["baselines"] = {"chance": chance} | self._baselines(scored)
        known = BASELINES[self.feeding.example]
        baselines = {
            known[name].title if name in known else name: x["accuracy"]
            for name, x in results["baselines"].items()
        }
        cure = functools.partial(self._next_step, params, accuracy)
        results["verdict"] = [
            _verdicts.against(accuracy, baselines, len(scored), "The predictions", self.unit, cure),
            *words.never_predicted(results["classes"], data.balance == 1),
            *self.splits.leaks(split, scored),
            *[f"Nothing is held out, so these are the {self.unit} that it learned."]
            * (split == "train"),
        ]

        figures = ", ".join(f"{name.replace('_', ' ')} {x:.2%}" for name, x in found.items())
        summary = [f"On {len(scored):,} {split} {self.unit}: {figures}"]
        summary += words.class_lines(results["classes"])
        summary.append("Accuracy of " + "; of ".join(f"{k}: {v:.1%}" for k, v in baselines.items()))
        titles = [f"Predicted as {name}" for name in names]
        groups = groups_of(scored, titles, scores.argmax(axis=-1), scores.max(axis=-1))
        drawn = itertools.chain(
            self.figures(params, scored, predictions), self._mistakes(scored, scores)
        )
        return Report(results, summary, drawn, groups, None, results["verdict"], self.captions())

    def _next_step(self, params: Params, accuracy: float) -> str:
        fit = 1 - self.error(params, self.splits.train.at_most(_FIT_EXAMPLES))
        return words.next_step(accuracy, fit, self.feeding.example)

    def captions(self) -> dict[str, str]:
        """What the report says under its figures, by their names."""
        if self.splits.watched is not None:
            return {"curves": "The eval/ curves are of images that training did not see."}
        advice = "Set data.curve_share or data.validation_size to hold some out."
        return {"curves": f"The eval/ curves are of training images. {advice}"}

    def figures(self, params: Params, scored: Split, predictions: np.ndarray) -> Figures:
        labels = np.asarray(scored.labels)
        yield from self.labelling.figures(labels, predictions, self.splits.class_names)

    def _baselines(self, scored: Split) -> Scores:
        limit = min(self.config.evaluation.max_examples or _BASELINE_EXAMPLES, _BASELINE_EXAMPLES)
        train, labels = self.splits.train.at_most(limit), np.asarray(scored.labels)

        def fit() -> Scores:
            found = {}
            for name, baseline in BASELINES[self.feeding.example].items():
                known = train.images, np.asarray(train.labels)
                scores = baseline.scores(*known, scored.images, self.classes)
                found[name] = {"accuracy": float(self.labelling.is_right(scores, labels).mean())}
                found[name] |= balanced_scores(labels, self.labelling.decide(scores))
            return found

        return remembered(fit, (self.feeding.example, self.classes, self.facts), train, scored)

    def _mistakes(self, scored: Split, scores: np.ndarray) -> Figures:
        """Those in which a wrong class most outscores a true one."""
        from scae_jax.plots._classifiers import mistakes
        from scae_jax.plots._names import legible

        labelling, names = self.labelling, np.array(legible(self.splits.class_names), str)
        true, chosen = (
            labelling.marks(np.asarray(x), self.classes)
            for x in (scored.labels, labelling.decide(scores))
        )
        gaps = scores.max(axis=-1, where=~true, initial=0) - scores.min(-1, where=true, initial=1)
        wrong = np.flatnonzero((true != chosen).any(axis=-1))
        if len(rows := wrong[np.argsort(-gaps[wrong])[:_MISTAKES]]):
            said = [[" + ".join(names[x[row]]) or "none" for row in rows] for x in (true, chosen)]
            yield "mistakes", mistakes(scored.shown[rows], list(zip(*said, strict=True)))

    def _view_scores(self, params: Params, images: Array, shifts: Array) -> Array:
        return self.scores(self.logits(params, jax.vmap(self.feeding.view)(images, shifts)))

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
