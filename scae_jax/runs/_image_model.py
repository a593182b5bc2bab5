"""A trained model that takes plain images."""

import abc
import dataclasses
import functools
import json
import os
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike

from scae_jax import InputError
from scae_jax._files.atomic import write_bytes
from scae_jax._files.paths import locate
from scae_jax.data import _storage
from scae_jax.data._levels import Levels, stored_values
from scae_jax.data._preparation import Preparation
from scae_jax.data._resizing import Pixels
from scae_jax.runs._model import Model, shapes_of
from scae_jax.runs._model_file import StoredModel
from scae_jax.training import Devices, ExampleMap, Params

_BATCH_SIZE = 32
_ONNX_VERSION = 1


class ImageModel(Model, abc.ABC):
    """It takes images as its training data stored them, or as [N, H, W] or [N, H, W, C]."""

    _host_stages: tuple[str, ...] = ()  # Stored with the parameters, but not read by the module.

    def __init__(self, stored: StoredModel) -> None:
        try:
            self._preparation = Preparation.from_json(stored.facts["preparation"])
        except (KeyError, TypeError, ValueError):
            raise InputError(
                "The model is damaged: it does not say what images it takes."
            ) from None
        super().__init__(stored)
        self._maps: dict[str, ExampleMap] = {}
        module, blank = self._module, np.zeros((1, *self.image_shape), np.uint8)
        init = functools.partial(module.init_with_output, jax.random.key(0))
        self._output_shapes, wanted = jax.eval_shape(lambda: init(self._inputs(blank)))
        own = {name: x for name, x in stored.params.items() if name not in self._host_stages}
        if shapes_of(own) != shapes_of(wanted["params"]):
            raise InputError("The model is damaged: its parameters do not fit its settings.")

    @property
    def image_shape(self) -> tuple[int, ...]:
        """Height, width and channels, to which every input is brought."""
        return self._preparation.image_shape

    def without_redrawing(self) -> Self:
        """A model that learned from clean drawings, but takes any other picture as it is."""
        if self._preparation.polarity != "ink":
            return self
        return self._preparing(polarity="kept")

    def apply(  # type: ignore[override]
        self, params: Params, images: ArrayLike, *, implementation: str | None = "xla"
    ) -> Any:
        """The module's output for what `transform` takes. It is pure, so `jit` and `grad` take it.

        `implementation=None` picks the platform's kernels. They are faster, but cannot be exported,
        and have only reverse-mode gradients.
        """
        if not isinstance(images, jax.core.Tracer):
            return self._apply(params, self._levels(images), implementation)
        array = self._arranged(images, self._preparation)
        if array.shape[1:3] != self.image_shape[:2] or array.shape[3] == 4 != self.image_shape[2]:
            raise InputError(f"Under a transformation, images must be {list(self.image_shape)}.")
        return self._apply(params, self._preparation(Pixels(array)), implementation)

    def predict(self, images: ArrayLike) -> np.ndarray:
        """Each image's cluster or class."""
        return self._decide(self.transform(images))[0]

    def transform(self, images: ArrayLike) -> np.ndarray:
        """[N, K]: the presence of each object or class capsule."""
        return self._transform_levels(self._levels(images))

    def export_onnx(self, path: str | os.PathLike[str]) -> None:
        """Writes an ONNX model, once it agrees with this one in onnxruntime."""
        try:
            from scae_jax.runs._onnx import to_onnx
        except ModuleNotFoundError as error:
            raise InputError(
                f"Writing ONNX needs {error.name}. Install the onnx extra: "
                'in a checkout, pip install ".[onnx]".'
            ) from None
        exact = self._with(config=dataclasses.replace(self._stored.config, precision="float32"))

        def outputs(image: Array) -> dict[str, Array]:
            output = exact._apply(
                self._stored.params, self._preparation(Pixels(image[None])), "xla"
            )
            return {name: x[0] for name, x in self._onnx_outputs(output).items()}

        levels = np.random.default_rng(0).uniform(0, 255, (4, *self.image_shape))
        if self._preparation.polarity == "ink":  # Without a plain border, noise is all paper.
            levels[:, [0, -1]] = levels[:, :, [0, -1]] = 200
        noise = self._preparation.undone(levels).astype(np.float32)
        names = {name: x for name, x in self._stored.facts.items() if name.endswith("_names")}
        about = {"format_version": _ONNX_VERSION, **names}
        metadata = {name: json.dumps(value) for name, value in about.items()}
        write_bytes(locate(path), to_onnx(outputs, noise, metadata))

    @abc.abstractmethod
    def _presences(self, output: Any) -> Array: ...

    @abc.abstractmethod
    def _onnx_outputs(self, output: Any) -> dict[str, Array]: ...

    @abc.abstractmethod
    def _decide(self, presences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Predictions, and their confidences in 0..1."""

    @abc.abstractmethod
    def _details(self, images: np.ndarray) -> dict[str, np.ndarray]:
        """All that it sees in these levels besides the presences, by name."""

    def _inputs(self, levels: Any) -> Array:
        return jax.vmap(lambda image: self._stored.config.data.prepare(image, None))(levels)

    def _apply(self, params: Params, levels: Any, implementation: str | None) -> Any:
        module = self._module
        if hasattr(module, "implementation"):
            module = module.clone(implementation=implementation)
        return module.apply({"params": params}, self._inputs(jnp.asarray(levels)))

    def _transform_levels(self, levels: np.ndarray) -> np.ndarray:
        return np.asarray(self._run(self._presences, levels))

    def _preparing(self, **changes: Any) -> Self:
        preparation = dataclasses.asdict(dataclasses.replace(self._preparation, **changes))
        return self._with(facts=self._stored.facts | {"preparation": preparation})

    def _run(self, read: Callable[[Any], Any], images: np.ndarray) -> Any:
        """`read` of the module's output."""

        def run(params: Params, batch: Array) -> Any:
            return read(self._module.apply({"params": params}, self._inputs(batch)))

        run.__name__ = read.__name__
        return self._map(run, images)

    def _map(self, function: Callable[[Params, Array], Any], images: np.ndarray) -> Any:
        """Batches have one size, so a function of one name compiles once."""
        if function.__name__ not in self._maps:
            devices = Devices(jax.local_devices())
            size = max(1, _BATCH_SIZE // self._stored.facts.get("views", 1))
            self._maps[function.__name__] = ExampleMap(function, devices, size)
        run = functools.partial(self._maps[function.__name__], self._stored.params)
        if len(images):
            return run(images)
        return jax.tree.map(lambda x: x[:0], run(np.zeros((1, *images.shape[1:]), np.float32)))

    def _levels(self, images: ArrayLike) -> np.ndarray:
        array, preparation = stored_values(images, "images"), self._preparation
        if isinstance(images, Levels) and array.shape[1:] == self.image_shape:
            preparation = dataclasses.replace(preparation, layout=None)
        array = self._arranged(array, preparation)
        are_whole = (np.isfinite(array[chunk]).all() for chunk in _storage.chunks(array))
        if preparation.example == "image" and not all(are_whole):
            raise InputError("images must be numbers without NaN or infinity.")
        return preparation.levels_of(preparation.batches(array), len(array))

    def _arranged(self, images: Any, preparation: Preparation) -> Any:
        layout = preparation.layout_of(images.shape, "images")
        if "N" not in layout.axes:
            raise InputError(
                f"images has the shape of one, {list(images.shape)}. Pass image[None]."
            )
        return layout.arrange(images)
