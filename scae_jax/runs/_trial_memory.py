"""Remembers in the user's cache how a trial of kernels ended."""

import contextlib
import dataclasses
import hashlib
import importlib.metadata
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import jax
import platformdirs

import scae_jax
from scae_jax._files.atomic import write_text
from scae_jax.settings import flatten
from scae_jax.tasks import Task
from scae_jax.training._config import TrainingConfig

_FORMAT_VERSION = 1
_KERNELS = Path(scae_jax.__file__).parent / "kernels"
_LIBRARIES = ("jax", "libtpu", "nvidia", "cuda")  # How their names begin.
# Fields and sections that change no size in a step.
_IRRELEVANT = {field.name for field in dataclasses.fields(TrainingConfig)}
_IRRELEVANT |= {"evaluation", "loss", "data.path", "data.labels", "init_from"}


@dataclasses.dataclass(frozen=True)
class Choice:
    implementation: str
    reason: str


class Memory:
    """One file for one set of circumstances. A cache that cannot be written stays empty."""

    def __init__(self, task: Task[Any], kernels: str, batch_per_device: int) -> None:
        devices = jax.local_devices()
        self._circumstances = {
            "format_version": _FORMAT_VERSION,
            "kernels": kernels,
            "sources": _hash_of_sources(),
            "versions": _versions(),
            "driver": devices[0].client.platform_version,
            "devices": [device.device_kind for device in devices],
            "batch_per_device": batch_per_device,
            "examples": {name: x.shape[1:] for name, x in task.examples.items()},
            "classes": len(task.facts.get("class_names", ())),
            "config": {
                name: value
                for name, value in flatten(dataclasses.asdict(task.config)).items()
                if not {name, name.partition(".")[0]} & _IRRELEVANT
            },
        }
        key = hashlib.sha256(json.dumps(self._circumstances, sort_keys=True).encode()).hexdigest()
        self.path = platformdirs.user_cache_path("scae-jax") / "trials" / f"{key[:16]}.json"

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        """Waits for another process's trial, whose note would look like that of a crash."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError, NotImplementedError):
                self.path.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(filelock.FileLock(self.path.with_suffix(".lock")))
            yield

    def read(self) -> Choice | None:
        try:
            return Choice(**json.loads(self.path.read_bytes())["choice"])
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def write(self, choice: Choice) -> None:
        note = {"choice": dataclasses.asdict(choice), **self._circumstances}
        with contextlib.suppress(OSError):
            write_text(self.path, json.dumps(note, indent=2) + "\n")

    def forget(self) -> None:
        with contextlib.suppress(OSError):
            self.path.unlink()


def _hash_of_sources() -> str:
    files = (x for x in sorted(_KERNELS.rglob("*")) if x.is_file() and "__pycache__" not in x.parts)
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _versions() -> dict[str, str]:
    installed = (package.metadata for package in importlib.metadata.distributions())
    return {"scae-jax": scae_jax.__version__} | {
        about["Name"]: about["Version"]
        for about in installed
        if "Name" in about and about["Name"].lower().startswith(_LIBRARIES)
    }
