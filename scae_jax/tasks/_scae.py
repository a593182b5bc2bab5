"""Unsupervised SCAE on images."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal, TypeVar

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array
from matplotlib.figure import Figure
from scipy.stats import entropy
from sklearn.metrics import adjusted_rand_score

from scae_jax import evaluation
from scae_jax._errors import InputError
from scae_jax._settings import CountOrAll, CountOrAuto, Settings
from scae_jax.data import Split
from scae_jax.data._affine import random_affine
from scae_jax.evaluation._chance import chance_accuracy
from scae_jax.evaluation._clustering import fit_centres, nearest_centre
from scae_jax.evaluation._objects import objects_per_image, pose_variance_explained
from scae_jax.models import Scae, ScaeConfig, ScaeLossConfig, ScaeOutput, scae_loss
from scae_jax.plots._presences import presence_by_class
from scae_jax.tasks import _verdicts
from scae_jax.tasks._base import DataSource, Report, RunConfig, Task, apply
from scae_jax.tasks._curriculum import CurriculumConfig, withheld
from scae_jax.tasks._images import ImageDataConfig, ImageSplits, groups_of
from scae_jax.tasks._scae_figures import SHOWN, cluster_figures, part_figures
from scae_jax.training._devices import Devices, ExampleMap
from scae_jax.training._step import Batch, Metrics, Params, Step, example_keys

_PRESENCES = ("prior", "posterior")
_USUAL_CLUSTERS = 10
_RENDERED = 48
_OBJECT_EXAMPLES = 2000
_PIXEL_BASELINE_EXAMPLES = 10_000
_STABILITY_EXAMPLES = 1000

Features = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScaeEvaluationConfig(Settings):
    # Which presences of objects give the headline scores and the clusters.
    presence: Literal["prior", "posterior"] = "prior"
    max_examples: CountOrAll = 0  # How many images of each split are scored.
    untrained_baseline: bool = False  # Also scores a model with random parameters.
    # Also scores the held-out images under affine changes, as a stand-in for affNIST.
    affine: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScaeRunConfig(RunConfig):
    clusters: CountOrAuto = 0  # Auto is as many as the data has classes, or 10 if it has no labels.
    data: ImageDataConfig = ImageDataConfig()
    model: ScaeConfig = ScaeConfig()
    loss: ScaeLossConfig = ScaeLossConfig()
    curriculum: CurriculumConfig = CurriculumConfig()
    evaluation: ScaeEvaluationConfig = ScaeEvaluationConfig()


Config = TypeVar("Config", bound=ScaeRunConfig)


class ScaeTask(Task[Config]):
    """The paper's objective on images. Labels, if there are any, only score it."""

    config_class: ClassVar[type[RunConfig]] = ScaeRunConfig
    unit = "images"
    _cure_for_chance = (
        "The objects follow something other than the classes. Turn on consistency.contrast, as "
        "configs/custom.py does."
    )

    def __init__(self, config: Config, source: DataSource, devices: Devices) -> None:
        super().__init__(config, source, devices)
        self.splits = ImageSplits(config.data, source)
        self.dataset = self.splits.dataset
        self.sources, self.facts = self.dataset.sources, self.splits.facts
        self.clusters = config.clusters or self.splits.dataset.num_classes or _USUAL_CLUSTERS
        if len(self.splits.train) < self.clusters:
            raise InputError(
                f"{self.clusters} clusters need as many images to train on, and there are "
                f"{len(self.splits.train)}. Add images, or lower --config.clusters."
            )
        self._encode = self.map(self._presences)
        self._encode_affine = self.map(self._affine_presences)
        self._explain = self.map(self._explained_parts)
        self._render = ExampleMap(self._pictures, devices, SHOWN)
        self._pixels = ExampleMap(lambda _, *rows: self.fixed_inputs(*rows), devices, 1000)

    @classmethod
    def make_module(cls, config: Config, facts: Mapping[str, Any]) -> nn.Module:
        return Scae(config.model, **config.image_module_options)

    @property
    def examples(self) -> Mapping[str, np.ndarray]:
        return {"image": self.splits.train.images}  # No labels.

    def init(self, key: Array) -> Params:
        image = self.config.data.prepare(jax.numpy.asarray(self.splits.train.images[0]), None)
        return self.module.init(key, image[None])["params"]

    def rates(self, params: Params) -> Params:
        rates = super().rates(params)
        decoder = rates.get("part_decoder", {})
        for name in {"templates", "alpha"} & decoder.keys():
            decoder[name] = self.config.optimizer.template_boost
        return rates

    def loss(self, params: Params, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        data_keys, noise_keys = jax.vmap(jax.random.split, out_axes=1)(step.keys)
        images = jax.vmap(self.config.data.prepare)(batch["image"], data_keys)
        return self.loss_of_output(self.apply(params, images, noise_keys), params, batch, step)

    def loss_of_output(
        self, output: ScaeOutput, params: Params, batch: Batch, step: Step
    ) -> tuple[Array, Metrics]:
        """Override this to add a term to the loss."""
        weights, sigma = self.config.loss, output.appearance.sigma
        loss, terms = scae_loss(output, weights, classes=self.clusters, axis_name=step.axis_name)
        if self.config.curriculum.within_until:
            share = withheld(self.config.curriculum, step.number / self.config.steps)
            loss -= share * weights.posterior_within * terms["posterior_within"]
        return loss, terms if sigma is None else terms | {"sigma": sigma}

    def monitor(self, params: Params) -> dict[str, float]:
        fitted, scored = self.splits.for_monitoring()
        results = {"squared_error": _squared_error(_run(self._render, params, scored, _RENDERED))}
        if scored.labels is not None:
            features = [_run(self._encode, params, split) for split in (fitted, scored)]
            for kind in _PRESENCES:
                scores = self._score(fitted, features[0][kind], scored, features[1][kind])
                results |= {f"{name}_{kind}": score for name, score in scores.items()}
        return results

    def diagnose(self, row: Mapping[str, float]) -> dict[str, str]:
        model, found = self.config.model, dict[str, str]()
        if "parts_present" in row and self.config.loss.image_likelihood:
            found |= _verdicts.dead_parts(row["parts_present"], model.parts)
        if "posterior_between" in row and row["step"] >= self.config.steps / 10:
            found |= _verdicts.one_object(row["posterior_between"], model.objects.count)
        score = row.get(f"eval/lin_match_{self.config.evaluation.presence}")
        due = max(0.25, self.config.curriculum.within_until) * self.config.steps
        if score is not None and row["step"] >= due:
            labels = np.asarray(self.splits.for_monitoring()[1].labels)
            chance = chance_accuracy(labels, self.clusters)
            found |= _verdicts.at_chance(score, chance, len(labels), self._cure_for_chance)
        return found

    def report(self, params: Params, split: str | None = None) -> Report:
        split, scored = self.splits.held_out(split)
        limit, headline = self.config.evaluation.max_examples, self.config.evaluation.presence
        train, scored = self.splits.train.at_most(limit), scored.at_most(limit)
        train_features = _run(self._encode, params, train)
        features = train_features if scored is train else _run(self._encode, params, scored)
        centres = fit_centres(train_features[headline], self.clusters)
        pictures = _run(self._render, params, scored.at_most(_RENDERED))
        winner, pose, vote, presence = _run(self._explain, params, scored, _OBJECT_EXAMPLES)
        results: dict[str, Any] = {
            "split": split,
            "examples": {"train": len(train), split: len(scored)},
            "presence": headline,
            "squared_error": _squared_error(pictures),
            "objects_per_image": objects_per_image(winner, presence),
            "pose_variance_explained": pose_variance_explained(pose, vote, presence),
            "lin_match": None,
            "lin_pred": None,
        }
        summary = [f"Found {len(centres)} clusters. There are no labels to score them against."]
        if scored.labels is not None:
            results |= self._all_scores(train, train_features, scored, features)
            if self.config.evaluation.affine:
                moved = _run(self._encode_affine, params, scored)[headline]
                results["affine"] = self._score(train, train_features[headline], scored, moved)
            summary = _summarise(results)
            rivals = {"k-means on pixels": results["baselines"]["pixels"]["lin_match"]}
            rivals["chance"] = chance_accuracy(scored.labels, self.clusters)
            verdict = _verdicts.against(results["lin_match"], rivals, len(scored), "The clusters")
        else:
            results["stability"] = self._stability(params, train, centres)
            verdict = _verdicts.stability(*results["stability"].values())
        shares = features["posterior"].sum(axis=0)
        last = {"parts_present": presence.sum(axis=1).mean(), "posterior_between": entropy(shares)}
        results["verdict"] = [verdict, *self.diagnose(last | {"step": self.config.steps}).values()]
        explained = results["pose_variance_explained"]
        share = f"{explained:.1%}" if explained > 0 else "none"
        summary.append(
            f"An image uses {results['objects_per_image']:.2f} objects, whose votes explain "
            f"{share} of the variance in the parts' poses."
        )
        titles = [f"Cluster {number}" for number in range(len(centres))]
        groups = groups_of(train, titles, *nearest_centre(train_features[headline], centres))
        figures = self._figures(params, scored, features, pictures, centres)
        return Report(results, summary, figures, groups, centres, results["verdict"])

    def centres(self, params: Params) -> np.ndarray:
        settings = self.config.evaluation
        features = _run(self._encode, params, self.splits.train, settings.max_examples)
        return fit_centres(features[settings.presence], self.clusters)

    def apply(self, params: Params, images: Array, keys: Array | None = None) -> ScaeOutput:
        return apply(self.module, params, images, keys)

    def fixed_inputs(self, images: Array, indices: Array) -> Array:
        """Shifted as in training, since that is the benchmark, but the same way every time."""
        return jax.vmap(self.config.data.prepare)(images, example_keys(jax.random.key(0), indices))

    def _presences(self, params: Params, images: Array, indices: Array) -> dict[str, Array]:
        return _presences_of(self.apply(params, self.fixed_inputs(images, indices)))

    def _affine_presences(self, params: Params, images: Array, indices: Array) -> dict[str, Array]:
        centred = jax.vmap(lambda image: self.config.data.prepare(image, None))(images)
        moved = jax.vmap(random_affine)(centred, example_keys(jax.random.key(0), indices))
        return _presences_of(self.apply(params, moved))

    def _explained_parts(self, params: Params, images: Array, indices: Array) -> tuple[Array, ...]:
        output = self.apply(params, self.fixed_inputs(images, indices))
        presence, poses = output.parts.presence, (output.parts.pose, output.predicted_pose)
        return output.mixture.winner, *(x.reshape(*presence.shape, 6) for x in poses), presence

    def _pictures(self, params: Params, images: Array, indices: Array) -> dict[str, Array]:
        inputs = self.fixed_inputs(images, indices)
        output = self.apply(params, inputs)
        return {
            "input": inputs,
            "target": output.target,
            "parts": output.render_parts().mean,
            "objects": output.render_objects().mean,
        }

    def _score(
        self, train: Split, train_features: np.ndarray, scored: Split, features: np.ndarray
    ) -> dict[str, float]:
        train_labels, labels = np.asarray(train.labels), np.asarray(scored.labels)
        return {
            "lin_match": evaluation.lin_match(train_features, features, labels, self.clusters),
            "lin_pred": evaluation.lin_pred(train_features, train_labels, features, labels),
        }

    def _all_scores(
        self, train: Split, train_features: Features, scored: Split, features: Features
    ) -> dict[str, Any]:
        headline, classes = self.config.evaluation.presence, self.clusters
        scores = {k: self._score(train, train_features[k], scored, features[k]) for k in _PRESENCES}
        together = np.concatenate([train_features[headline], features[headline]])
        labels = np.concatenate([np.asarray(train.labels), np.asarray(scored.labels)])

        samples = [split.at_most(_PIXEL_BASELINE_EXAMPLES) for split in (train, scored)]
        fit, held = (_run(self._pixels, {}, s).reshape(len(s), -1) for s in samples)
        pixels = evaluation.lin_match(fit, held, np.asarray(samples[1].labels), classes)
        baselines = {"pixels": {"lin_match": pixels}}
        if self.config.evaluation.untrained_baseline:
            untrained = jax.jit(self.init)(jax.random.key(self.config.seed))
            fit, held = (_run(self._encode, untrained, s)[headline] for s in (train, scored))
            baselines["untrained"] = self._score(train, fit, scored, held)
        return scores[headline] | {
            "by_presence": scores,
            "lin_match_all_splits": evaluation.lin_match(together, together, labels, classes),
            "baselines": baselines,
        }

    def _stability(self, params: Params, train: Split, centres: np.ndarray) -> dict[str, float]:
        """The adjusted Rand index between the clusters of images and of shifted copies."""
        sample = train.at_most(_STABILITY_EXAMPLES)
        down, right = (round(side / 16) for side in sample.images.shape[1:3])
        padded = np.pad(sample.images, [(0, 0), (down, 0), (right, 0), (0, 0)], mode="edge")
        views = sample, Split(padded[:, : padded.shape[1] - down, : padded.shape[2] - right])
        ours = [_run(self._encode, params, x)[self.config.evaluation.presence] for x in views]
        pixels = [x.images.reshape(len(x), -1).astype(np.float32) for x in views]

        def agreement(features: list[np.ndarray], centres: np.ndarray) -> float:
            first, second = (nearest_centre(x, centres)[0] for x in features)
            return float(adjusted_rand_score(first, second)) if np.ptp(first) else 0.0

        of_pixels = agreement(pixels, fit_centres(pixels[0], self.clusters))
        return {"objects": agreement(ours, centres), "pixels": of_pixels}

    def _figures(
        self,
        params: Params,
        scored: Split,
        features: Features,
        pictures: Features,
        centres: np.ndarray,
    ) -> Iterator[tuple[str, Figure]]:
        image = self.config.data.prepare(jax.numpy.asarray(scored.images[0]), None)
        look = jax.jit(lambda params: self.apply(params, image[None]).appearance)(params)
        yield from part_figures(look, pictures)
        headline, names = features[self.config.evaluation.presence], self.splits.class_names
        if scored.labels is not None:
            yield "presence_by_class", presence_by_class(features, scored.labels, names)
        clusters = nearest_centre(headline, centres)[0]
        yield from cluster_figures(headline, clusters, len(centres), scored.labels, names)


def _run(function: ExampleMap, params: Params, split: Split, limit: int = 0) -> Any:
    split = split.at_most(limit)
    return function(params, split.images, np.arange(len(split), dtype=np.int32))


def _presences_of(output: ScaeOutput) -> dict[str, Array]:
    return {"prior": output.prior_presence, "posterior": output.posterior_presence}


def _squared_error(pictures: Features) -> float:
    """Of the parts' mean reconstruction, per pixel."""
    return float(np.square(pictures["parts"] - pictures["target"]).mean())


def _summarise(results: Mapping[str, Any]) -> list[str]:
    split = results["split"]
    names = {"pixels": "k-means on pixels", "untrained": "untrained model"}
    rows = {f"{kind} presences": results["by_presence"][kind] for kind in _PRESENCES}
    rows |= {"affNIST stand-in": results["affine"]} if "affine" in results else {}
    rows |= {names[name]: scores for name, scores in results["baselines"].items()}
    return [f"{results['examples'][split]:,} {split} images".ljust(24) + " LIN-MATCH  LIN-PRED"] + [
        f"{name:24}" + "".join(f"{score:10.1%}" for score in scores.values())
        for name, scores in rows.items()
    ]
