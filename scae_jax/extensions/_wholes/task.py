"""Trains parts on figures, and solves for the objects whenever a model is needed."""

import concurrent.futures
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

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
from scae_jax.extensions._wholes.model import WholeScae, WholeScaeConfig, presences
from scae_jax.extensions._wholes.objects import CHUNK, Wholes
from scae_jax.models._scae import image_excess
from scae_jax.tasks._base import DataSource, Report, ScoringTime
from scae_jax.tasks._clustering import (
    ClusteringRunConfig,
    ClusteringTask,
    Features,
    run_on,
)
from scae_jax.tasks._images import numbered
from scae_jax.training._devices import Devices, ExampleMap, compiler_options
from scae_jax.training._step import Batch, Metrics, Params, Step

_HABIT_EXAMPLES, _AT_ONCE = 2000, 64
_SOLVING_SECONDS, _SOLVER_COMPILING_SECONDS = 6e-4, 2  # The former for each image.


@dataclasses.dataclass(frozen=True, kw_only=True)
class WholeScaeRunConfig(ClusteringRunConfig):
    model: WholeScaeConfig = WholeScaeConfig()


class _Solution(NamedTuple):
    params: Params
    solved: Params
    wholes: Wholes
    described: np.ndarray  # The training images that it was solved on, in their order.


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
        self._last: _Solution | None = None  # Solving takes a while.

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

    def solved(
        self, params: Params, images: Split, meanwhile: Callable[[], None] = lambda: None
    ) -> Params:
        is_whole, last = images is self.splits.train, self._last
        if is_whole and last and jax.tree.all(jax.tree.map(np.array_equal, last.params, params)):
            return last.solved
        rows = sample_rows(len(images), max(self.config.model.objects.examples, self.clusters))
        cues = run_on(self._read, (params, self._habits), images.take(rows))
        solver = self._solver
        with concurrent.futures.ThreadPoolExecutor(1) as beside:  # Solving leaves a core idle.
            beside.submit(meanwhile)
            describer, wholes, described = solver(cues)
        stages = {"figure": self._habits, "description": describer, "objects": wholes}
        solved = {**params, **serialization.to_state_dict(stages)}
        if is_whole:
            self._last = _Solution(params, solved, wholes, described[np.argsort(rows)])
        return solved

    def report(self, params: Params, split: str | None = None) -> Report:
        def init(images: Array, indices: Array) -> Params:
            return self.module.init(jax.random.key(0), self.fixed_inputs(images, indices))["params"]

        compile_scoring, one = super()._compile_scoring, numbered(self.splits.train.at_most(1))
        self.splits.held_out(split)  # A wrong name must not wait for the solving.
        self.solved(params, self.splits.train, lambda: compile_scoring(jax.eval_shape(init, *one)))
        return super().report(params, split)

    def _compile_scoring(self, params: Params) -> None:
        habits = jax.eval_shape(lambda: Habits.neutral(self.splits.train.images.shape[3]))
        self._read.compile_for((params, habits), *numbered(self.splits.train))

    def _encode(self, params: Params, split: Split) -> Features:
        """Solving has described the training images, so they need no second pass."""
        last, is_train = self._last, split is self.splits.train
        if not (last and is_train and params is last.solved and len(last.described) == len(split)):
            return super()._encode(params, split)
        explain = ExampleMap(lambda x, rows: presences(x.explain(rows)[0]), self.devices, CHUNK)
        return {"posterior": explain(last.wholes, last.described)}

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
    def _solver(self) -> Callable[[Cues], tuple[Any, ...]]:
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
