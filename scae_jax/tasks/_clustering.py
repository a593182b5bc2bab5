"""What every SCAE on images shares: its scores, its verdict and its report."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, TypeVar

import jax
import numpy as np
import scipy
from jaxtyping import Array

from scae_jax import InputError
from scae_jax._files.outputs import Figures
from scae_jax.data import Split, sample_rows
from scae_jax.data._affine import random_affine
from scae_jax.evaluation import lin_pred
from scae_jax.evaluation._chance import chance_accuracy
from scae_jax.evaluation._cluster_baselines import NAMES, baseline_clusters
from scae_jax.evaluation._clustering import cluster_scores, fit_centres, nearest_centre
from scae_jax.evaluation._objects import objects_per_image
from scae_jax.evaluation._remembered import Scores, remembered
from scae_jax.models import Appearance, ScaeOutput
from scae_jax.settings import CountOrZero, Settings
from scae_jax.tasks import _cluster_words, _verdicts
from scae_jax.tasks._base import DataSource, Report, RunConfig, ScoringTime, Task
from scae_jax.tasks._images import ImageDataConfig, ImageSplits, groups_of
from scae_jax.tasks._scae_figures import Seen, cluster_figures, compile_drawing, part_figures
from scae_jax.training import Devices, ExampleMap
from scae_jax.training._step import Batch, Metrics, Params, Step, example_keys

USUAL_CLUSTERS = 10
_MONITORED = "lin_match", "lin_pred"
_RENDERED, _OBJECT_EXAMPLES, _BASELINE_EXAMPLES, _STABILITY_EXAMPLES = 48, 2000, 10_000, 1000
_FITTING_SECONDS, _DRAWING_SECONDS = 0.5, 5  # Of k-means with a linear probe, and of the figures.

Features = dict[str, np.ndarray]


class ClusteringEvaluationConfig(Settings):
    max_examples: CountOrZero = 0  # How many images of each split are scored. 0 is all.
    untrained_baseline: bool = False  # Also scores a model with random parameters.
    # Also scores the held-out images under affine changes, as a stand-in for affNIST.
    affine: bool = False

    presence = "posterior"


class ClusteringRunConfig(RunConfig):
    clusters: CountOrZero = 0  # 0 is as many as the data has classes, or 10 if it has no labels.
    data: ImageDataConfig = ImageDataConfig()
    evaluation: ClusteringEvaluationConfig = ClusteringEvaluationConfig()


Config = TypeVar("Config", bound=ClusteringRunConfig)


class ClusteringTask(Task[Config]):
    """Clusters images by their objects' presences. Labels, if there are any, only score it.

    A subclass needs only `make_module`, whose module maps images and keys to a `ScaeOutput`.
    """

    config_class: ClassVar[type[RunConfig]] = ClusteringRunConfig
    kind, unit = "scae", "images"
    model_class: ClassVar[str | type] = "scae_jax:ScaeModel"
    presence_kinds: ClassVar[tuple[str, ...]] = ("posterior",)
    cure_for_chance = ""  # Advice, for when the clusters are no better than chance.

    def __init__(self, config: Config, source: DataSource, devices: Devices) -> None:
        super().__init__(config, source, devices)
        if config.data.example != "image" or config.data.stream:
            raise InputError("data.example and data.stream are for classifiers. Leave them out.")
        self.splits = ImageSplits(config.data, source)
        self.dataset = self.splits.dataset
        self.sources, self.facts = self.dataset.sources, self.splits.facts
        self.prepare_splits()
        self.clusters = config.clusters or len(self.splits.class_names) or USUAL_CLUSTERS
        if len(self.splits.train) < self.clusters:
            raise InputError(
                f"{self.clusters} clusters need as many {self.unit} to train on, and there are "
                f"{len(self.splits.train)}. Add images, or lower --config.clusters."
            )
        self._headline = config.evaluation.presence
        self._observe = self.map(self._observed)  # One program for all scores and figures.
        alone = Devices(jax.local_devices()[:1])
        self._pixels = ExampleMap(lambda _, *rows: self.fixed_inputs(*rows), alone, 500)

    def prepare_splits(self) -> None:
        """A subclass may change `splits` here, before anything is sized by them."""

    @functools.cached_property
    def watched(self) -> list[Split]:
        """What `monitor` fits on, and what it scores."""
        limit = self.config.evaluation.max_examples
        return [split.at_most(limit) for split in self.splits.for_monitoring()]

    @property
    def examples(self) -> Mapping[str, np.ndarray]:
        return {"image": self.splits.train.images}  # No labels.

    def init(self, key: Array) -> Params:
        image = self.config.data.prepare(jax.numpy.asarray(self.splits.train.images[0]), None)
        return self.module.init(key, image[None])["params"]

    def loss(self, params: Params, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        data_keys, noise_keys = jax.vmap(jax.random.split, out_axes=1)(step.keys)
        images = jax.vmap(self.config.data.prepare)(batch["image"], data_keys)
        return self.loss_of_output(self.apply(params, images, noise_keys), params, batch, step)

    def loss_of_output(
        self, output: ScaeOutput, params: Params, batch: Batch, step: Step
    ) -> tuple[Array, Metrics]:
        """By default, the negative log-likelihood of the images and of their parts' poses."""
        loss = -(output.image_log_prob + output.mixture.log_prob).mean()
        return loss, {"image_excess": output.image_excess.mean()}

    def exported(self, params: Params) -> Params:
        return self.solved(params, self.splits.train)

    def solved(self, params: Params, images: Split) -> Params:
        """With any stages that are solved for on these training images, and not learned."""
        return params

    def centres_of(self, presences: np.ndarray) -> np.ndarray:
        """An image's cluster is the one whose centre is nearest to its presences."""
        return fit_centres(presences, self.clusters)

    def centres(self, params: Params) -> np.ndarray:
        train = self.splits.train
        params, limit = self.solved(params, train), self.config.evaluation.max_examples
        return self.centres_of(self.encode(params, train.at_most(limit))[self._headline])

    def apply(self, params: Params, images: Array, keys: Array | None = None) -> ScaeOutput:
        return self.module.apply({"params": params}, images, keys)

    def fixed_inputs(self, images: Array, indices: Array) -> Array:
        """Shifted as in training, since that is the benchmark, but the same way every time."""
        return jax.vmap(self.config.data.prepare)(images, example_keys(jax.random.key(0), indices))

    def rates(self, params: Params) -> Params:
        rates = super().rates(params)
        decoder = rates.get("part_decoder", {})
        for name in {"templates", "alpha"} & decoder.keys():
            decoder[name] = self.config.optimizer.template_boost
        return rates

    def warm_ups(self, params: Params) -> Iterator[Callable[[], object]]:
        limit, train = self.config.evaluation.max_examples, self.splits.train
        if (scored := self.splits.held_out(None)[1]).labels is not None:
            yield lambda: self._baselines(train.at_most(limit), scored.at_most(limit))
        yield lambda: self.compile_scoring(params)

    def compile_scoring(self, params: Params) -> None:
        """The warm-up of scoring, for parameters like these."""
        _, seen, look = self._observe.compile_for(params, *self.splits.train.numbered)
        compile_drawing(look, seen)

    def scoring_time(self, seconds_per_example: float) -> ScoringTime:
        limit = self.config.evaluation.max_examples
        splits = self.splits.train, self.splits.held_out(None)[1]
        scored = sum(min(len(x), limit or len(x)) for x in splits)
        fitting = _FITTING_SECONDS * len(self.presence_kinds)
        return ScoringTime(
            sum(map(len, self.watched)) * seconds_per_example + fitting,
            scored * seconds_per_example + fitting + _DRAWING_SECONDS,
        )

    def monitor(self, params: Params) -> dict[str, float]:
        fitted, scored = self.watched
        params = self.solved(params, fitted)
        seen, look = self._see(params, scored.at_most(_RENDERED))
        results = {"squared_error": seen.squared_error(look)}
        if scored.is_labelled.any():
            features = [self.encode(params, split) for split in (fitted, scored)]
            for kind in self.presence_kinds:
                scores = self._score(fitted, features[0][kind], scored, features[1][kind])
                results |= {f"{name}_{kind}": scores[name] for name in _MONITORED if name in scores}
        return results

    def diagnose(self, row: Mapping[str, float]) -> dict[str, str]:
        score = row.get(f"eval/lin_match_{self._headline}")
        if score is None or row["step"] < self.config.steps / 4:
            return {}
        labels = np.asarray(self.watched[1].labels)
        chance = chance_accuracy(labels, self.clusters)
        return _verdicts.at_chance(score, chance, len(labels), self.cure_for_chance)

    def report(self, params: Params, split: str | None = None) -> Report:
        split, scored = self.splits.held_out(split)
        limit, headline = self.config.evaluation.max_examples, self._headline
        params = self.solved(params, self.splits.train)
        train, scored = self.splits.train.at_most(limit), scored.at_most(limit)
        train_features = self.encode(params, train)
        features = train_features if scored is train else self.encode(params, scored)
        centres = self.centres_of(train_features[headline])
        drawn = sample_rows(len(scored), Seen.most(scored.images, _OBJECT_EXAMPLES))
        seen, look = self._see(params, scored.take(drawn))
        results: dict[str, Any] = {
            "split": split,
            "examples": {"train": len(train), split: len(scored)},
            "presence": headline,
            "squared_error": seen.squared_error(look),
            "objects_per_image": objects_per_image(seen.winner, seen.presence),
            "pixel_variance_explained": seen.variance_explained(look),
            "lin_match": None,
            "lin_pred": None,
        }
        if scored.labels is not None:
            results |= self._all_scores(train, train_features, scored, features)
            if self.config.evaluation.affine:
                moved = self.map(self._affine_presences)(params, *scored.numbered)
                results["affine"] = self._score(train, train_features[headline], scored, moved)
            found = results["baselines"]
            others = {NAMES[x]: found[x]["lin_match"] for x in sorted(NAMES.keys() & found.keys())}
            others["chance"] = chance_accuracy(scored.labels, self.clusters)
            verdict = _verdicts.against(
                results["lin_match"], others, len(scored), "The clusters", self.unit
            )
        else:
            results["stability"] = self._stability(params, train, centres)
            verdict = _verdicts.stability(*results["stability"].values())
        last = {
            "step": self.config.steps,
            "parts_present": seen.presence.sum(axis=1).mean(),
            "posterior_between": scipy.stats.entropy(features["posterior"].sum(axis=0)),
        }
        warnings = *self.splits.leaks(split, scored), *self.diagnose(last).values()
        results["verdict"] = [verdict, *warnings]
        titles = [f"Cluster {number}" for number in range(len(centres))]
        return Report(
            results,
            _cluster_words.summary(results, len(centres), self.unit),
            self._figures(look, scored, features, seen, centres),
            groups_of(train, titles, *nearest_centre(train_features[headline], centres)),
            centres,
            results["verdict"],
            definitions=_cluster_words.definitions(results),
        )

    def _observed(self, params: Params, images: Array, indices: Array) -> tuple[Any, ...]:
        inputs = self.fixed_inputs(images, indices)
        output = self.apply(params, inputs)
        presences = {kind: getattr(output, f"{kind}_presence") for kind in self.presence_kinds}
        return presences, Seen.of(inputs, output), output.appearance

    def encode(self, params: Params, split: Split) -> Features:
        """The presences of each kind, as [N, K]."""
        return dict(self._observe(params, *split.numbered, keep=lambda x: x[0]))

    def _see(self, params: Params, split: Split) -> tuple[Seen, Appearance]:
        seen = self._observe(params, *split.numbered, keep=lambda x: x[1])
        given = self._pixels({}, *Split(split.shown).numbered)  # Not their negatives.
        return seen.replace(input=given), self._observe.once(params, *split.numbered)[2]

    def _affine_presences(self, params: Params, images: Array, indices: Array) -> Array:
        centred = jax.vmap(lambda image: self.config.data.prepare(image, None))(images)
        moved = jax.vmap(random_affine)(centred, example_keys(jax.random.key(0), indices))
        return getattr(self.apply(params, moved), f"{self._headline}_presence")

    def _score(
        self, train: Split, train_features: np.ndarray, scored: Split, features: np.ndarray
    ) -> dict[str, float]:
        known, labels = train.is_labelled, np.asarray(scored.labels)
        clusters = nearest_centre(features, self.centres_of(train_features))[0]
        scores = cluster_scores(clusters, labels, self.clusters)
        if known.any():
            taught = train_features[known], np.asarray(train.labels)[known]
            scores["lin_pred"] = lin_pred(*taught, features, labels)
        return scores

    def _all_scores(
        self, train: Split, train_features: Features, scored: Split, features: Features
    ) -> dict[str, Any]:
        baselines = self._baselines(train, scored)
        if self.config.evaluation.untrained_baseline:
            untrained = jax.device_get(jax.jit(self.init)(jax.random.key(self.config.seed)))
            untrained = self.solved(untrained, train.take(np.arange(len(train))))  # Not kept.
            fitted, held = (self.encode(untrained, x) for x in (train, scored))
            baselines["untrained"] = self._score(
                train, fitted[self._headline], scored, held[self._headline]
            )
        kinds = self.presence_kinds
        scores = {x: self._score(train, train_features[x], scored, features[x]) for x in kinds}
        return scores[self._headline] | {"by_presence": scores, "baselines": baselines}

    def _baselines(self, train: Split, scored: Split) -> Scores:
        samples = [split.at_most(_BASELINE_EXAMPLES) for split in (train, scored)]

        def fit() -> Scores:
            fitted, held = (self._pixels({}, *sample.numbered) for sample in samples)
            return {
                name: cluster_scores(found, np.asarray(samples[1].labels), self.clusters)
                for name, found in baseline_clusters(fitted, held, self.clusters).items()
            }

        return remembered(fit, (self.clusters, self.config.data), *samples)

    def _stability(self, params: Params, train: Split, centres: np.ndarray) -> dict[str, float]:
        """The adjusted Rand index between the clusters of images and of shifted copies."""
        from sklearn.metrics import adjusted_rand_score

        sample = train.at_most(_STABILITY_EXAMPLES)
        down, right = (round(side / 16) for side in sample.images.shape[1:3])
        padded = np.pad(sample.images, [(0, 0), (down, 0), (right, 0), (0, 0)], mode="edge")
        views = sample, Split(padded[:, : padded.shape[1] - down, : padded.shape[2] - right])
        ours = [self.encode(params, x)[self._headline] for x in views]
        pixels = [x.images.reshape(len(x), -1).astype(np.float32) for x in views]

        def agreement(features: list[np.ndarray], centres: np.ndarray) -> float:
            first, second = (nearest_centre(x, centres)[0] for x in features)
            return float(adjusted_rand_score(first, second)) if np.ptp(first) else 0.0

        of_pixels = agreement(pixels, fit_centres(pixels[0], self.clusters))
        return {"objects": agreement(ours, centres), "pixels": of_pixels}

    def _figures(
        self, look: Appearance, scored: Split, features: Features, seen: Seen, centres: np.ndarray
    ) -> Figures:
        from scae_jax.plots import presence_by_class

        yield from part_figures(look, seen)
        headline, names = features[self._headline], self.splits.class_names
        if scored.labels is not None:
            yield "presence_by_class", presence_by_class(features, scored.labels, names)
        clusters = nearest_centre(headline, centres)[0]
        yield from cluster_figures(headline, clusters, len(centres), scored.labels, names)
