"""What every task has."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from scae_jax.data import Dataset, Source, Split
from scae_jax.kernels.dispatch import Implementation, default_implementation
from scae_jax.training import Batch, Devices, ExampleMap, Metrics, Params, Step
from scae_jax.training._config import TrainingConfig

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class RunConfig(TrainingConfig):
    """The fields of every task. Subclass it, as a frozen dataclass, to add your own."""

    task: str  # Which model, data and loss the run has. The config file sets it.
    # A shipped model, run folder or model file that gives the first parameters.
    init_from: str = ""
    # The kernels that compute the ops. Auto chooses them for the device.
    implementation: Literal["auto", Implementation] = "auto"
    # bfloat16 narrows convolutions and attention; tf32 only rounds inside convolutions.
    precision: Literal["float32", "tf32", "bfloat16"] = "float32"

    def implementation_on(self, platform: str) -> str:
        is_auto = self.implementation == "auto"
        return default_implementation(platform) if is_auto else self.implementation

    @property
    def module_options(self) -> dict[str, Any]:
        name = None if self.implementation == "auto" else self.implementation
        dtype = jnp.bfloat16 if self.precision == "bfloat16" else jnp.float32
        return {"implementation": name, "dtype": jnp.dtype(dtype)}

    @property
    def image_module_options(self) -> dict[str, Any]:
        return self.module_options | {"tf32": self.precision == "tf32"}


DataSource = Any  # The data itself; else the data directory, or None for the usual one.
Config = TypeVar("Config", bound=RunConfig)


@dataclasses.dataclass(frozen=True)
class Group:
    """The images that a model put in one cluster or class."""

    title: str
    size: int
    typical: Split
    doubtful: Split


@dataclasses.dataclass(frozen=True)
class Report:
    """What a run ends with, in `results.json`, on the terminal and in `report.html`."""

    results: dict[str, Any]
    summary: Sequence[str] = ()  # Lines for the terminal.
    figures: Iterable[tuple[str, "Figure"]] = ()  # If a generator, the scores are saved first.
    groups: Sequence[Group] = ()
    centres: np.ndarray | None = None  # Of the clusters, for a model that has them.
    verdict: Sequence[str] = ()  # In words, whether it worked. The terminal shows these last.
    captions: Mapping[str, str] = dataclasses.field(default_factory=dict)  # By a figure's name.
    definitions: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Of its terms.


class ScoringTime(NamedTuple):
    """Roughly, in seconds."""

    monitor: float = 0
    report: float = 0


class Task(abc.ABC, Generic[Config]):
    """A model joined to its data, its loss and its scores.

    A subclass needs `make_module`, `init` and `loss`. The trainer gives it devices, checkpoints,
    resuming and a report. `source` is the `data` that was given to `train`, else its `data_dir`.
    """

    config_class: ClassVar[type[RunConfig]] = RunConfig
    # The class of what `train` and `load` return, or its import path.
    model_class: ClassVar[str | type] = "scae_jax:Model"
    kind: ClassVar[str] = ""  # Tasks of one kind do the same job, so their scores compare.
    solves_stages: ClassVar[bool] = False  # Whether `exported` needs the data, to fit more stages.
    unit: str = "examples"
    method: ClassVar[str] = ""  # For the report: what it is, and whose.
    heads: ClassVar[tuple[str, ...]] = ()  # Stages that `init_from` renews for other classes.

    def __init__(self, config: Config, source: DataSource, devices: Devices) -> None:
        self.config, self.source, self.devices = config, source, devices
        self.dataset: Dataset | None = None  # For a task that reads one.
        self.sources: tuple[Source, ...] = ()  # A run resumes only if their checksums are the same.
        self.facts: dict[str, Any] = {}  # What `make_module` needs to know of the data, as JSON.

    @classmethod
    @abc.abstractmethod
    def make_module(cls, config: Config, facts: Mapping[str, Any]) -> nn.Module:
        """The Flax module. A stored model is rebuilt with this, without its data."""

    @functools.cached_property
    def module(self) -> Any:
        return self.make_module(self.config, self.facts)

    @property
    def examples(self) -> Mapping[str, np.ndarray]:
        """All that training may see, by name. Empty if examples are made from their keys."""
        return {}

    @abc.abstractmethod
    def init(self, key: Array) -> Params:
        """The first parameters."""

    @abc.abstractmethod
    def loss(self, params: Params, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        """The mean loss of one device's share of a batch of `examples`, and scalars to log."""

    def outline(self) -> str:
        """What is said of the model before training."""
        return ""

    def monitor(self, params: Params) -> dict[str, float]:
        """Quick scores during training. They must not come from the test split."""
        return {}

    def diagnose(self, row: Mapping[str, float]) -> dict[str, str]:
        """Warnings by kind, given a row of the log. Each kind is shown once, during training."""
        return {}

    def report(self, params: Params, split: str | None = None) -> Report:
        """Full scores and figures on "test" or "validation". By default, those of `monitor`."""
        scores = self.monitor(params)
        return Report(dict(scores), [f"{name}: {score:.4g}" for name, score in scores.items()])

    def warm_ups(self, params: Params) -> Iterable[Callable[[], object]]:
        """Jobs that fill the caches of `monitor` and `report`, for parameters like these.

        A thread does them while training starts, so none may wait for another device or host.
        """
        return ()

    def scoring_time(self, seconds_per_example: float) -> ScoringTime:
        """For the time that a run says is left, given that of an example's forward pass."""
        return ScoringTime()

    def map(self, function: Callable[..., Any]) -> ExampleMap:
        """Compiles `function(params, *arrays)` to run on any number of examples, on all devices."""
        return ExampleMap(function, self.devices, self.config.batch_size)

    def rates(self, params: Params) -> Params:
        """For each array of parameters, a factor on the learning rate."""
        return jax.tree.map(lambda _: 1.0, params)

    def init_state(self) -> Any:
        """Arrays that gradients do not train. Checkpoints keep them, and `Step.state` has them."""
        return None

    def revise(self, params: Params, state: Any) -> Any:
        """The next state, computed on the host every `config.revise_every` steps."""
        return state

    def centres(self, params: Params) -> np.ndarray | None:
        """Those of `report`, without the scores."""
        return None

    def exported(self, params: Params) -> Params:
        """The parameters that a stored model holds. These need not be those that training has."""
        return params
