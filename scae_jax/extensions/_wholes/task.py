"""Trains parts on figures, and solves for the objects whenever a model is needed."""

import concurrent.futures
import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import serialization
from jaxtyping import Array

from scae_jax.data import Split, sample_rows
from scae_jax.evaluation import turns_and_mirrors
from scae_jax.extensions._resampling import shrink
from scae_jax.extensions._scenes.scenery import Scenery, fit_scenery, scenes_of
from scae_jax.extensions._wholes.description import Cues
from scae_jax.extensions._wholes.figure import Habits, fit_habits
from scae_jax.extensions._wholes.model import WholeScae, WholeScaeConfig
from scae_jax.extensions._wholes.solving import Solution, Solver, best_count
from scae_jax.extensions._wholes.views import all_views, canvas_size, changes
from scae_jax.models import ScaeOutput, image_excess
from scae_jax.tasks import ClusteringRunConfig, ClusteringTask, Report, ScoringTime
from scae_jax.training import Batch, Devices, ExampleMap, Metrics, Params, Step

_HABIT_EXAMPLES, _SCENERY_EXAMPLES, _AT_ONCE = 2000, 1000, 64
_CROWDED, _SMALL = 1.5, 0.6  # Scenes have so many large pieces, of at most this share of a side.
_CALM, _CROPPED = 0.6, 0.8  # The background's least share of a scene; an object's of a crop's side.
_MOST_VIEWS = 500_000  # Of all the images that objects are fitted to.
_SOLVING_SECONDS, _SOLVER_COMPILING_SECONDS = 5e-4, 5  # The former for each image.


class WholeScaeRunConfig(ClusteringRunConfig):
    model: WholeScaeConfig = WholeScaeConfig()


class WholeScaeTask(ClusteringTask[WholeScaeRunConfig]):
    """Our object stage. Checkpoints hold the parts, and exported models the objects too."""

    config_class, model_class, solves_stages = WholeScaeRunConfig, "scae_jax:ObjectModel", True
    method = "Our extension, not the paper's: the SCAE's parts, under objects of our own design."
    cure_for_chance = (
        "These objects need one thing in each image, on a calmer background. See in the report "
        "whether the foreground is that thing, and if not, crop the images to it."
    )

    def __init__(self, config: WholeScaeRunConfig, source: Any, devices: Devices) -> None:
        super().__init__(config, source, devices)
        self.facts["clusters"] = self.clusters
        self._side = config.model.parts.resolution
        self._solver = Solver(config.model, self.clusters, config.seed, devices)
        self._last: tuple[Params, Params] | None = None  # Parts, and all that was solved for them.
        self._solution: Solution | None = None

    @classmethod
    def make_module(cls, config: WholeScaeRunConfig, facts: Mapping[str, Any]) -> nn.Module:
        options = config.image_module_options
        return WholeScae(facts["clusters"], config.model, views=facts.get("views", 1), **options)

    @functools.cached_property
    def examples(self) -> Mapping[str, np.ndarray]:
        """Finding a figure takes as long as a step does, so it is done once for each image."""

        def drawings(habits: Habits, images: Array, indices: Array) -> Array:
            inputs, upright = self.fixed_inputs(images, indices), all_views(1, False)
            drawing = self.module.look(inputs, habits, upright)[1].drawing
            return jnp.round(255 * drawing).astype(jnp.uint8)

        draw = ExampleMap(drawings, Devices(jax.local_devices()), _AT_ONCE)
        with jax.core.eval_context():  # The first to ask for them may be tracing.
            return {"drawing": draw(self._habits, *self.splits.train.numbered)}

    def init(self, key: Array) -> Params:
        image = self.config.data.prepare(jnp.asarray(self.splits.train.images[0]), None)
        blank = jnp.zeros((1, *canvas_size(image.shape[:2], self._side)))
        return self.module.init(key, blank, method="autoencode")["params"]

    def loss(self, params: Params, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        drawing, variables = batch["drawing"] / 255, {"params": params}
        parts, log_prob = self.module.apply(variables, drawing, step.keys, method="autoencode")
        return -log_prob.mean(), {
            "image_excess": image_excess(log_prob, drawing, self.config.model.parts.sigma).mean(),
            "parts_present": parts.presence.sum(axis=1).mean(),
        }

    def solved(
        self, params: Params, images: Split, meanwhile: Callable[[], None] = lambda: None
    ) -> Params:
        is_whole, last = images is self.splits.train, self._last
        if "objects" in params:
            return params
        if is_whole and last and jax.tree.all(jax.tree.map(np.array_equal, last[0], params)):
            return last[1]
        views = self._views
        most = min(self.config.model.objects.examples, _MOST_VIEWS // len(views))
        rows = sample_rows(len(images), max(most, self.clusters))
        read = functools.partial(self._read, (params, self._habits, views))
        reduced = self._solver.reduce(read, images.take(rows).numbered, len(views))
        with concurrent.futures.ThreadPoolExecutor(1) as beside:  # Solving leaves a core idle.
            if len(views) == 1:  # Otherwise, solving decides how many there are.
                beside.submit(meanwhile)
            solution = self._solver(*reduced, views, bool(self._habits.narrowness.sum() > 1))
        stages = {"figure": self._habits, "description": solution.describer}
        solved = {**params, **serialization.to_state_dict(stages | {"objects": solution.wholes})}
        if is_whole:
            self._last = params, solved
            self._solution = solution._replace(presences=solution.presences[np.argsort(rows)])
            self.facts["views"] = len(solution.wholes.views)
        return solved

    def apply(self, params: Params, images: Array, keys: Array | None = None) -> ScaeOutput:
        module = self.module.clone(views=len(params["objects"]["views"]))
        return module.apply({"params": params}, images, keys)

    def report(self, params: Params, split: str | None = None) -> Report:
        def init(images: Array, indices: Array) -> Params:
            return self.module.init(jax.random.key(0), self.fixed_inputs(images, indices))["params"]

        train = self.splits.train
        compile_scoring, one = super().compile_scoring, train.at_most(1).numbered
        self.splits.held_out(split)  # A wrong name must not wait for the solving.
        solved = self.solved(params, train, lambda: compile_scoring(jax.eval_shape(init, *one)))
        report, last = super().report(solved, split), self._solution
        turns, mirrors = (bool(x.any()) for x in changes(solved["objects"]["views"]))
        poses = ("at any angle" if turns else "upright") + ", and mirrored too" * mirrors
        report.results["views"] = {"turns": turns, "mirrors": mirrors}
        report = dataclasses.replace(report, summary=[*report.summary, f"Objects lie {poses}."])
        found, side = self.scenery, max(train.images.shape[1:3])
        if found and found.crowd > _CROWDED and found.size < _SMALL * side:
            report.results["verdict"].append(
                f"These images seem to hold SEVERAL things, about {found.crowd:.0f} each, and this "
                "config finds one. configs/multi_object.py finds them all."
            )
        is_asked = not self.splits.class_names and len(train) > 2
        return self._with_proposal(report, last) if is_asked and last else report

    def _with_proposal(self, report: Report, solution: Solution) -> Report:
        from scae_jax.plots import curves

        cuts = self._solver.cuts(solution.links)
        count = report.results["proposed_clusters"] = best_count(cuts)
        advice = f" Try it with evaluate --clusters={count}." * (count != self.clusters)
        report.results["verdict"].append(
            f"The data suggests {count} clusters: they cut {cuts[count - 1]:.1%} of the links "
            f"between neighbours, and one more cuts {cuts[count]:.1%}.{advice}"
        )
        figure = curves({"": {"Links cut": dict(enumerate(cuts.tolist(), 1))}}, "Clusters")
        figure.axes[0].set_ylim(0, 1.1 * cuts.max() + 0.01)
        figure.axes[0].axvline(count, linestyle=":")
        figures = itertools.chain([("cluster_counts", figure)], report.figures)
        return dataclasses.replace(report, figures=figures)

    def compile_scoring(self, params: Params) -> None:
        habits = jax.eval_shape(lambda: Habits.neutral(self.splits.train.images.shape[3]))
        self._read.compile_for((params, habits, self._views), *self.splits.train.numbered)

    def encode(self, params: Params, split: Split) -> dict[str, np.ndarray]:
        """Solving has described the training images, so they need no second pass."""
        last, found = self._last, self._solution
        is_solved = last and all(params.get(name) is stage for name, stage in last[1].items())
        is_train = split is self.splits.train
        if is_solved and is_train and found and len(found.presences) == len(split):
            return {"posterior": found.presences}
        return super().encode(params, split)

    def scoring_time(self, seconds_per_example: float) -> ScoringTime:
        seconds_per_example *= len(self._views)
        each, most = seconds_per_example + _SOLVING_SECONDS, self.config.model.objects.examples
        solving = (
            min(len(x), most) * each + _SOLVER_COMPILING_SECONDS
            for x in (self.watched[0], self.splits.train)
        )
        return ScoringTime(*np.add(super().scoring_time(seconds_per_example), list(solving)))

    def centres_of(self, presences: np.ndarray) -> np.ndarray:
        return np.eye(self.clusters, dtype=np.float32)  # Each object is a cluster.

    def centres(self, params: Params) -> np.ndarray:
        return self.centres_of(np.empty(0))

    def exported(self, params: Params) -> Params:
        solved = self.solved(params, self.splits.train)
        return solved if self.scenery is None else {"scenery": self.scenery._asdict(), **solved}

    @functools.cached_property
    def scenery(self) -> Scenery | None:
        """With it, a model that learned from single objects finds them in scenes too."""
        scenes = list(scenes_of(self.splits.train.at_most(_SCENERY_EXAMPLES)))
        measures = self.config.model.scenes
        found = fit_scenery(scenes, measures, len(scenes))
        if found and (found.crowd <= _CROWDED or found.calm(scenes) > _CALM):
            return found
        # Among clutter the pieces are fragments, and the object is what the image was cropped to.
        size = measures.size or _CROPPED * max(scenes[0].shape[:2])
        return fit_scenery(scenes, measures.with_fields({"size": size}), len(scenes))

    @functools.cached_property
    def _small_images(self) -> np.ndarray:
        def small(_: Params, images: Array, indices: Array) -> Array:
            side = int(self._side * self.config.model.measures.detail)
            return shrink(self.fixed_inputs(images, indices), side)

        prepare = ExampleMap(small, Devices(jax.local_devices()), _AT_ONCE)
        with jax.core.eval_context():
            return np.asarray(prepare({}, *self.splits.train.at_most(_HABIT_EXAMPLES).numbered))

    @functools.cached_property
    def _views(self) -> np.ndarray:
        """Those that may be needed. Solving drops the turns or the mirrors if they are not."""
        objects, seen = self.config.model.objects, turns_and_mirrors(self._small_images)
        fields = zip((objects.turns, objects.mirrors), seen, strict=True)
        turns, mirrors = (is_seen if x == "auto" else x == "yes" for x, is_seen in fields)
        return all_views(objects.angles if turns else 1, mirrors)

    @functools.cached_property
    def _habits(self) -> Habits:
        fit = self.devices.jit(fit_habits, side=self._side, measures=self.config.model.measures)
        habits: Habits = jax.device_get(fit(self._small_images))
        return habits.replace(turned=np.float32(changes(self._views)[0].any()))

    @functools.cached_property
    def _read(self) -> ExampleMap:
        def cues(known: tuple[Params, Habits, Array], images: Array, indices: Array) -> Cues:
            inputs = self.fixed_inputs(images, indices)
            found = self.module.apply({"params": known[0]}, inputs, *known[1:], method="read")[3]
            by_image: Cues = jax.tree.map(lambda x: x.reshape(len(images), -1, *x.shape[1:]), found)
            return by_image

        return ExampleMap(cues, self.devices, max(1, self.config.batch_size // len(self._views)))
