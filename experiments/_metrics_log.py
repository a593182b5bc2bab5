"""A run's numbers over time, as JSON lines and as TensorBoard events."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboardX import SummaryWriter

from scae_jax import InputError
from scae_jax._atomic import write_text


class MetricsLog:
    def __init__(self, folder: Path, step: int) -> None:
        """Opens the log to continue after `step`. Later rows are dropped, as they will recur."""
        self._path = folder / "metrics.jsonl"
        rows = [row for row in read_rows(self._path) if row["step"] <= step]
        write_text(self._path, "".join(json.dumps(row) + "\n" for row in rows))
        # Written anew, because a killed process leaves events both missing and surplus.
        for events in (folder / "tensorboard").glob("events.out.tfevents.*"):
            events.unlink()
        self._events = SummaryWriter(str(folder / "tensorboard"), flush_secs=10)
        for row in rows:
            self._add_events(row)

    def write(self, step: int, values: Mapping[str, float]) -> None:
        row = {"step": step, **values}
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")
        self._add_events(row)

    def close(self) -> None:
        self._events.close()

    def _add_events(self, row: Mapping[str, Any]) -> None:
        for name, value in row.items():
            if name != "step":
                self._events.add_scalar(name, value, row["step"])


def read_rows(path: Path) -> list[dict[str, Any]]:
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    rows = []
    for number, line in enumerate(lines, 1):
        try:
            row = json.loads(line)
            rows.append(row | {"step": int(row["step"])})
        except (ValueError, KeyError, TypeError):
            torn_by_a_kill = not line.endswith(b"\n")
            if line.strip() and not torn_by_a_kill:
                raise InputError(f"Line {number} of {path} is damaged. Delete it.") from None
    return rows
