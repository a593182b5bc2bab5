"""What a run says at its start: what to expect of it, and when."""

import dataclasses
import json
from pathlib import Path

from scae_jax.runs._tasks import kind_of
from scae_jax.tasks import RunConfig, ScoringTime

_SCORES = Path(__file__).parent / "shipped/scores.json"  # experiments.results writes it.
_HOUR = 3600
_LONG = 3 * _HOUR


@dataclasses.dataclass(frozen=True)
class _Recorded:
    """The runs of one command, which differ in their seeds."""

    config: str
    flags: list[str]
    task: str
    data: str
    role: str
    score: str
    mean: float
    seeds: int
    steps: int
    minutes: float

    @property
    def merit(self) -> float:
        return -self.mean if "error" in self.score else self.mean

    def __str__(self) -> str:
        seeds = f"the mean of {self.seeds} seeds" if self.seeds > 1 else "one seed"
        return f"{self.score} {self.mean:.1%} after {self.steps:,} steps ({seeds})"


def _on_the_same_data(config: RunConfig) -> list[_Recorded]:
    kind = kind_of(config.task)
    data = getattr(getattr(config, "data", None), "name", kind)
    recorded = (_Recorded(**values) for values in json.loads(_SCORES.read_bytes()))
    return [x for x in recorded if (kind_of(x.task), x.data) == (kind, data)]


def score_reached(config: RunConfig, shipped: str) -> str:
    """`shipped` names the file that the config began as, such as "configs/svhn.py"."""
    own = [x for x in _on_the_same_data(config) if x.config == shipped]
    if not own:
        return f"{shipped} has no score on record for this data."
    longest = max(own, key=lambda x: (x.steps, -len(x.flags)))
    return f"{shipped} has reached {longest}. docs/recorded-runs.md has the command."


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 2 * _HOUR else f"{seconds / _HOUR:.0f} hours"


def seconds_left(
    config: RunConfig, start: int, seconds_per_step: float, scoring: ScoringTime
) -> float:
    """From this step, before any scores that are due at it, until the report is written."""
    every, end = config.eval_every, config.steps
    monitors = end // every - max(start - 1, 0) // every if every else 0
    return (end - start) * seconds_per_step + monitors * scoring.monitor + scoring.report


def time_ahead(config: RunConfig, start: int, seconds_per_step: float, scoring: ScoringTime) -> str:
    interval, end = config.eval_every or config.steps, config.steps
    first = min(end, -(-max(start, 1) // interval) * interval)
    left = seconds_left(config, start, seconds_per_step, scoring)
    text = f"The run ends in about {duration(left)}, with its scores and its report."
    if first < end:
        wait = duration((first - start) * seconds_per_step + scoring.monitor)
        text = f"The next score comes at step {first:,}, in about {wait}. {text}"
    if left < _LONG:
        return text
    shorter = [x for x in _on_the_same_data(config) if x.steps < end and x.role != "control"]
    if not (shorter := [x for x in shorter if x.minutes <= 60]):
        return f"{text} An hour here is --config.steps={max(1, round(_HOUR / seconds_per_step))}."
    best = max(shorter, key=lambda x: x.merit)
    ours = ", with our extension," * (best.role == "extension")
    return (
        f"{text} For a shorter one, --config={' '.join([best.config, *best.flags])}{ours} has "
        f"reached {best}, in {max(1, best.minutes):.0f} min of training on one CPU core."
    )
