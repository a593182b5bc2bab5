"""Trains parts on figures, and solves for the objects whenever a model is needed."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import serialization
from jaxtyping import Array

from scae_jax.data import Split
from scae_jax.data._dataset import sample_rows
from scae_jax.extensions._resampling import shrink
from scae_jax.extensions._wholes.description import Cues, read_cues
from scae_jax.extensions._wholes.figure import Habits, canvas_size, find_figure, fit_habits
from scae_jax.extensions._wholes.model import WholeScae, WholeScaeConfig
from scae_jax.models._scae import image_excess
from scae_jax.tasks._base import DataSource, ScoringTime
from scae_jax.tasks._clustering import ClusteringRunConfig, ClusteringTask, numbered, run_on
from scae_jax.training._devices import Devices, ExampleMap, compiler_options
from scae_jax.training._step import Batch, Metrics, Params, Step

_HABIT_EXAMPLES, _AT_ONCE = 2000, 64
_SOLVING_SECONDS, _SOLVER_COMPILING_SECONDS = 6e-4, 2  # The former for each image.


@dataclasses.dataclass(frozen=True, kw_only=True)
class WholeScaeRunConfig(ClusteringRunConfig):
    model: WholeScaeConfig = WholeScaeConfig()


class WholeScaeTask(ClusteringTask[WholeScaeRunConfig]):
    """Our object stage. Checkpoints hold the parts, and exported models the objects too."""

    config_class = WholeScaeRunConfig
    _cure_for_chance = (
        "These objects need one figure in each image, on a calmer ground. See in the report "
        "whether the ink is that figure, and if not, crop the images to it."
    )

    def __init__(self, config: WholeScaeRunConfig, source: DataSource, devices: Devices) -> None:
        super().__init__(config, source, devices)
        self.facts["clusters"] = self.clusters
        self._side = config.model.parts.resolution
        self._read = self.map(self._cues)
        self._last: tuple[Params, Params] | None = None  # Solving takes a while.

    @classmethod
    def make_module(cls, config: WholeScaeRunConfig, facts: Mapping[str, Any]) -> nn.Module:
        return WholeScae(facts["clusters"], config.model, **config.image_module_options)

    @functools.cached_property
    def examples(self) -> Mapping[str, np.ndarray]:
        """Finding a figure takes as long as a step does, so it is done once for each image."""

        def drawings(habits: Habits, images: Array, indices: Array) -> Array:
            figure = find_figure(self.fixed_inputs(images, indices), habits, self._side)
            return jnp.round(255 * figure.drawing).astype(jnp.uint8)

        draw = ExampleMap(drawings, Devices(jax.local_devices()), _AT_ONCE)
        with jax.core.eval_context():  # The first to ask for them may be tracing.
            return {"drawing": run_on(draw, self._habits, self.splits.train)}

    def init(self, key: Array) -> Params:
        image = self.config.data.prepare(jnp.asarray(self.splits.train.images[0]), None)
        blank = jnp.zeros((1, *canvas_size(image.shape[:2], self._side)))
        return self.module.init(key, blank, method="redraw")["params"]

    def loss(self, params: Params, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        drawing = batch["drawing"] / 255
        parts, _, log_prob = self._redraw(params, drawing, step.keys)
        return -log_prob.mean(), {
            "image_excess": image_excess(log_prob, drawing, self.config.model.parts.sigma).mean(),
            "parts_present": parts.presence.sum(axis=1).mean(),
        }

    def solved(self, params: Params, images: Split) -> Params:
        is_whole, last = images is self.splits.train, self._last
        if is_whole and last and jax.tree.all(jax.tree.map(np.array_equal, last[0], params)):
            return last[1]
        rows = sample_rows(len(images), max(self.config.model.objects.examples, self.clusters))
        describer, wholes = self._solver(
            run_on(self._read, (params, self._habits), images.take(rows))
        )
        stages = {"figure": self._habits, "description": describer, "objects": wholes}
        solved = {**params, **serialization.to_state_dict(stages)}
        self._last = (params, solved) if is_whole else last
        return solved

    def shapes_when_solved(self, params: Params) -> Params:
        def init(images: Array, indices: Array) -> Params:
            return self.module.init(jax.random.key(0), self.fixed_inputs(images, indices))["params"]

        return jax.eval_shape(init, *numbered(self.splits.train.at_most(1)))

    def warm_ups(self, params: Params) -> Iterator[Callable[[], object]]:
        yield from super().warm_ups(params)
        habits = jax.eval_shape(lambda: Habits.neutral(self.splits.train.images.shape[3]))
        yield lambda: self._read.compile_for((params, habits), *numbered(self.splits.train))

    def scoring_time(self, seconds_per_example: float) -> ScoringTime:
        each, most = seconds_per_example + _SOLVING_SECONDS, self.config.model.objects.examples
        solving = (
            min(len(x), most) * each + _SOLVER_COMPILING_SECONDS
            for x in (self._watched[0], self.splits.train)
        )
        return ScoringTime(*np.add(super().scoring_time(seconds_per_example), list(solving)))

    def centres_of(self, presences: np.ndarray) -> np.ndarray:
        return np.eye(self.clusters, dtype=np.float32)  # Each object is a cluster.

    def centres(self, params: Params) -> np.ndarray:
        return self.centres_of(np.empty(0))

    def exported(self, params: Params) -> Params:
        return self.solved(params, self.splits.train)

    @functools.cached_property
    def _solver(self) -> Callable[[Cues], tuple[Any, Any]]:
        from scae_jax.extensions._wholes.solving import Solver

        return Solver(self.config.model.objects, self.clusters, self.config.seed, self.devices)

    @functools.cached_property
    def _habits(self) -> Habits:
        def small(_: Params, images: Array, indices: Array) -> Array:
            return shrink(self.fixed_inputs(images, indices), self._side * 5 // 4)

        prepare = ExampleMap(small, Devices(jax.local_devices()), _AT_ONCE)
        images = run_on(prepare, {}, self.splits.train, _HABIT_EXAMPLES)
        options = compiler_options(self.devices.platform)
        fit = jax.jit(fit_habits, static_argnums=1, compiler_options=options)
        habits: Habits = jax.device_get(fit(images, self._side))
        return habits

    def _redraw(self, params: Params, drawing: Array, keys: Array | None = None) -> Any:
        return self.module.apply({"params": params}, drawing, keys, method="redraw")

    def _cues(self, known: tuple[Params, Habits], images: Array, indices: Array) -> Cues:
        figure = find_figure(self.fixed_inputs(images, indices), known[1], self._side)
        return read_cues(figure, self._redraw(known[0], figure.drawing)[0].pose)
