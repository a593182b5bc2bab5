"""The little that is kept of a run in the repository."""

import dataclasses
import json
import shlex
import zlib
from pathlib import Path
from typing import Any, Self

from flax.traverse_util import flatten_dict

from scae_jax import InputError, configs, runs
from scae_jax.cli import output_folder, write_text

_FORMAT_VERSION = 1
_HEADLINES = ("lin_match", "segmentation_error", "error")
_INCIDENTAL = ("seed", "log_every", "eval_every", "checkpoint_every", "task")


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunRecord:
    data: str
    role: str
    config: str
    overrides: list[str]  # Without the seed.
    seed: int
    results: dict[str, Any]  # As in results.json.
    curve: list[list[float]]  # Steps, and the headline score that training monitored.
    minutes: float
    version: str
    devices: list[str]

    @property
    def headline(self) -> str:
        return next(name for name in _HEADLINES if self.results.get(name) is not None)

    @property
    def recipe(self) -> str:
        return shlex.join([self.config, *self.overrides])

    @property
    def command(self) -> str:
        return f"python -m experiments.train --config={self.recipe} --config.seed={self.seed}"

    @classmethod
    def of(cls, workdir: str, reference: str, role: str) -> Self:
        run, shipped = runs.summarize(workdir), configs.get(reference)
        config, results, rows, stored = run.config, run.results, run.metrics, run.record
        if not config.task.endswith(shipped.task):
            raise InputError(f"{workdir} was not trained from {reference}. Name its --config.")
        headline = next((name for name in _HEADLINES if results.get(name) is not None), None)
        if headline is None or results["step"] != config.steps:
            raise InputError(f"{workdir} has no final scores. Finish it, on data with labels.")
        shipped = configs.get(reference, task=config.task)
        fields, usual = (flatten_dict(c.to_dict(), sep=".") for c in (config, shipped))
        changed = [x for x in fields if fields[x] != usual.get(x) and x not in _INCIDENTAL]
        if path := fields.get("data.path"):  # Where it lay is no part of the recipe.
            fields["data.path"] = f"data/{Path(path).name}"
        task = config.task.removeprefix("extended_")
        monitored = "_".join(filter(None, [f"eval/{headline}", results.get("presence")]))
        return cls(
            data=Path(fields.get("data.path", "")).stem or fields.get("data.name", task),
            role=role,
            config=reference,
            overrides=[f"--config.{name}={fields[name]}" for name in changed],
            seed=config.seed,
            results=results,
            curve=[[row["step"], round(row[monitored], 4)] for row in rows if monitored in row],
            minutes=round(_seconds(rows) / 60, 1),
            version=stored["versions"]["scae-jax"],
            devices=stored["devices"]["kinds"],
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            values = json.loads(path.read_bytes())
            if values["format_version"] > _FORMAT_VERSION:
                raise InputError(f"{path} is from a newer scae-jax. Upgrade to open it.")
            return cls(**{field.name: values[field.name] for field in dataclasses.fields(cls)})
        except InputError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is no run record ({error!r}). Add its run again.") from None

    def write(self, folder: Path) -> None:
        """Replaces any record of the same command."""
        name = Path(self.config).name.replace(".py", "").replace(":", "-")
        name += f"-{zlib.crc32(self.recipe.encode()):08x}" if self.overrides else ""
        values = {"format_version": _FORMAT_VERSION, "command": self.command, **vars(self)}
        lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(x)}" for key, x in values.items())
        output_folder(folder)
        write_text(folder / f"{name}-seed{self.seed}.json", f"{{\n{lines}\n}}\n")


def _seconds(rows: list[dict[str, Any]]) -> float:
    timed = [row for row in rows if "seconds_per_step" in row]
    starts = [0] + [row["step"] for row in timed]
    pairs = zip(timed, starts, strict=False)
    return float(sum(row["seconds_per_step"] * (row["step"] - start) for row, start in pairs))
