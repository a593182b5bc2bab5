"""What every task has."""

import abc
import dataclasses
import os
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar

import numpy as np
from jaxtyping import Array
from matplotlib.figure import Figure

from scae_jax.data._dataset import Source
from scae_jax.training._devices import Devices
from scae_jax.training._step import Batch, Metrics, Params
from scae_jax.training._trainer import TrainingConfig


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunConfig(TrainingConfig):
    task: str
    implementation: Literal["auto", "reference", "xla", "cpu"] = "auto"


Config = TypeVar("Config", bound=RunConfig)
Output = TypeVar("Output", covariant=True)


class _Module(Protocol[Output]):
    def __call__(self, *args: Any, **kwargs: Any) -> Output: ...

    def apply(self, *args: Any, **kwargs: Any) -> Any: ...


def apply(module: _Module[Output], params: Params, *inputs: Any) -> Output:
    """Linen's `apply`, with the type that the module returns."""
    output: Output = module.apply({"params": params}, *inputs)
    return output


@dataclasses.dataclass(frozen=True)
class Report:
    results: dict[str, Any]
    summary: list[str]  # Lines for the terminal.
    figures: Iterator[tuple[str, Figure]]  # Drawn on demand, so that the scores can be saved first.


class Task(abc.ABC, Generic[Config]):
    """An `Objective` for the trainer that can also score and draw what was learned."""

    config_class: ClassVar[type[RunConfig]]
    unit: ClassVar[str] = "images"

    def __init__(
        self, config: Config, data_dir: str | os.PathLike[str] | None, devices: Devices
    ) -> None:
        self.config = config
        self.implementation = None if config.implementation == "auto" else config.implementation
        self.sources: tuple[Source, ...] = ()
        self.facts: dict[str, Any] = {}  # What rebuilding the model needs to know of the data.

    @property
    def examples(self) -> Mapping[str, np.ndarray]:
        return {}

    @abc.abstractmethod
    def init(self, key: Array) -> Params: ...

    @abc.abstractmethod
    def loss(
        self, params: Params, batch: Batch, keys: Array, step: Array, axis_name: str | None
    ) -> tuple[Array, Metrics]: ...

    @abc.abstractmethod
    def monitor(self, params: Params) -> dict[str, float]:
        """Quick scores during training. They never come from the test split."""

    @abc.abstractmethod
    def report(self, params: Params, split: str | None = None) -> Report:
        """Full scores and figures on "test" or "validation"; by default the latter, if any."""
