"""What `config.json` says about a run."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import scae_jax
from scae_jax import InputError
from scae_jax.data import Dataset
from scae_jax.data._config import PATH_FIELDS
from scae_jax.data._holding_out import copies_in
from scae_jax.runs._migrations import migrate_config
from scae_jax.runs._tasks import TASKS, kind_of, parse_config
from scae_jax.settings import flatten
from scae_jax.settings._code import Code, Trust, among, unopened
from scae_jax.tasks import RunConfig, Task

FORMAT_VERSION = 4
RECORD, CHECKPOINTS, MODEL, MANIFEST = "config.json", "checkpoints", "model.npz", "manifest.csv"
PATHS = tuple(f"data.{field}" for field in PATH_FIELDS)

# Fields and sections that may differ when a run continues: they leave the model what it was.
_MAY_CHANGE = {
    "steps",
    "log_every",
    "eval_every",
    "checkpoint_every",
    "steps_per_dispatch",
    "resident_megabytes",
    "implementation",
    "evaluation",
    *PATHS,  # The checksums watch what is there,
    "model.backbone",  # and this.
}


def may_change(name: str) -> bool:
    return bool({name, name.partition(".")[0]} & _MAY_CHANGE)


@dataclasses.dataclass(frozen=True)
class Command:
    """A command line that names a shipped config, which a later release may change."""

    config: str  # Such as "configs/svhn.py:paper".
    named: frozenset[str]  # The fields that its flags set.

    def as_stored(self) -> dict[str, Any]:
        fields = sorted(name for name in self.named if not may_change(name))
        return {"config": self.config, "named": fields, "version": scae_jax.__version__}


@dataclasses.dataclass(frozen=True)
class Record:
    folder: Path
    contents: dict[str, Any]
    fields: dict[str, Any]  # Of its config, by dotted name. Reading them imports no code.
    data_dir: str
    checksums: list[str]

    @classmethod
    def read(cls, folder: Path) -> "Record":
        if not (folder / RECORD).is_file():
            raise InputError(f"{folder} is not a run folder: it has no {RECORD}.")
        try:
            stored = json.loads((folder / RECORD).read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise InputError(f"{folder} is from a newer scae-jax. Upgrade to open it.")
            config = stored["config"]
            migrate_config(config, stored["data"], stored["format_version"])
            is_ours = config["task"] in TASKS  # Then fields that are newer than it are known.
            fields = fields_of(parse_config(config, unopened) if is_ours else config)
            checksums = [file["sha256"] for file in stored["data"]["files"]]
            return cls(folder, stored, fields, stored["data"]["directory"], checksums)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{folder / RECORD} is damaged, or is not a run's ({error!r}). "
                "Restore it, or use another --workdir."
            ) from None

    @property
    def had_data_in_memory(self) -> bool:
        return bool(self.contents["data"].get("in_memory"))

    @property
    def command(self) -> dict[str, Any] | None:
        """The one that began the run. Python has none, and releases before 0.3.0 kept none."""
        if "command" not in self.contents:
            return {"version": self.contents["versions"]["scae-jax"]}
        return self.contents["command"]

    def began_with(self, command: Command, config: RunConfig) -> bool:
        """Whether an earlier release began the run with this command, which now gives `config`."""
        first, now, asked = self.command, command.as_stored(), fields_of(config)
        if not first or first["version"] == now["version"] or command.named - self.fields.keys():
            return False
        if "config" in first:
            named = [name for name in first["named"] if not may_change(name)]
            return bool((first["config"], named) == (now["config"], now["named"]))
        is_same_kind = kind_of(asked["task"]) == kind_of(self.fields["task"])
        return bool(is_same_kind and asked.get("data.name") == self.fields.get("data.name"))

    def config(self, trust: Trust = ()) -> RunConfig:
        return parse_config(self.contents["config"], among(trust, self.folder))

    @property
    def facts(self) -> dict[str, Any]:
        ours = "directory", "in_memory", "files"
        return {name: x for name, x in self.contents["data"].items() if name not in ours}

    @property
    def is_of_this_release(self) -> bool:
        return bool(self.contents["versions"]["scae-jax"] == scae_jax.__version__)

    def had(self, dataset: Dataset) -> bool:
        """Whether the run was trained on these very images, classes and splits."""
        names, before = list(dataset.class_names), self.facts.get("class_names")
        sums = [source.sha256 for source in dataset.sources]
        is_same = self.checksums[: len(sums)] == sums  # A backbone's may follow.
        is_divided = self.fields.get("data.validation_size") or self.fields.get("data.curve_share")
        if is_same and is_divided and self.contents["format_version"] < 3:  # It parted copies.
            is_same = len(set(copies_in([dataset.train.images]))) == len(dataset.train)
        return is_same and (not names or not before or names == before)

    def check_same_data(self, task: Task[Any]) -> None:
        sums = [source.sha256 for source in task.sources]
        if self.checksums == sums:
            return
        if "backbone" in self.facts and self.checksums[:-1] == sums[: len(self.checksums) - 1]:
            name, commit = self.fields["model.backbone"], self.facts["backbone"].get("commit")
            name = f"{name.partition('@')[0]}@{commit}" if commit else name
            raise InputError(
                f"The backbone differs from what {self.folder} was trained with, which was {name}. "
                "Resume it with that as --config.model.backbone, or use another --workdir."
            )
        raise self.other_data()

    def other_data(self, cause: object = "") -> InputError:
        path = self.fields.get("data.path") or self.data_dir
        place = "memory" if self.had_data_in_memory else path
        doubt = "" if self.is_of_this_release else ", or an earlier release read it in another way"
        return InputError(
            f"The data differs from what {self.folder} was trained on, which was read from {place}"
            f"{doubt}. Use that data; or train in another --workdir, with "
            f"--config.init_from={self.folder} to start from this run's model.\n{cause}".strip()
        )


def fields_of(config: RunConfig | dict[str, Any]) -> dict[str, Any]:
    """By dotted name, in the same form whether they were stored or not."""
    values = dataclasses.asdict(config) if isinstance(config, RunConfig) else config
    return {
        name: str(x) if isinstance(x, Code) else tuple(x) if isinstance(x, list) else x
        for name, x in flatten(values).items()
    }
