"""A run's numbers over time, as JSON lines and as TensorBoard events."""

import json
import struct
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scae_jax import InputError
from scae_jax._files.atomic import write_bytes
from scae_jax._files.paths import children, in_bucket, make_folder

_EVENTS = "events.out.tfevents."


class MetricsLog:
    def __init__(self, folder: Path, step: int) -> None:
        """Opens the log to continue after `step`. Later rows are dropped, as they will recur."""
        rows = [row for row in read_rows(folder / "metrics.jsonl") if row["step"] <= step]
        self._rows = _GrowingFile(folder / "metrics.jsonl", b"".join(map(_as_line, rows)))
        # Written anew, because a killed process leaves events both missing and surplus.
        make_folder(folder / "tensorboard")
        for path in children(folder / "tensorboard"):
            if path.name.startswith(_EVENTS):
                path.unlink()
        self._events = _GrowingFile(
            folder / "tensorboard" / f"{_EVENTS}{int(time.time())}.scae",
            _event(file_version="brain.Event:2") + b"".join(map(_as_event, rows)),
        )

    def write(self, step: int, values: Mapping[str, float]) -> None:
        row = {"step": step, **values}
        self._rows.append(_as_line(row))
        self._events.append(_as_event(row))

    def upload(self) -> None:
        """Brings a bucket up to date. Another thread may be writing rows meanwhile."""
        self._rows.upload()
        self._events.upload()


class _GrowingFile:
    """A bucket cannot append, so there the contents are kept, and uploaded whole."""

    def __init__(self, path: Path, contents: bytes) -> None:
        self._path, self._kept = path, [contents] if in_bucket(path) else None
        write_bytes(path, contents)

    def append(self, contents: bytes) -> None:
        if self._kept is not None:
            self._kept.append(contents)
            return
        try:
            with self._path.open("ab") as file:
                file.write(contents)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._path)) from error

    def upload(self) -> None:
        if self._kept is not None:
            write_bytes(self._path, b"".join(self._kept.copy()))


def _as_line(row: Mapping[str, Any]) -> bytes:
    return json.dumps(row).encode() + b"\n"


def _as_event(row: Mapping[str, Any]) -> bytes:
    values = [{"tag": name, "simple_value": x} for name, x in row.items() if name != "step"]
    return _event(step=row["step"], summary={"value": values})


def _event(**fields: Any) -> bytes:
    """One TFRecord. tensorboardX's own writer waits for ever once its thread meets a full disk."""
    from tensorboardX.proto import event_pb2
    from tensorboardX.record_writer import masked_crc32c

    event = event_pb2.Event(wall_time=time.time(), **fields).SerializeToString()
    parts = struct.pack("<Q", len(event)), event
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in parts)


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
