"""Orbax checkpoints of a training state: named arrays, with a format version and a checksum."""

import hashlib
import logging
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from scae_jax import InputError
from scae_jax._files.paths import children, copy_files, in_bucket, on_disk
from scae_jax.training import _bucket_steps, _orbax
from scae_jax.training._step import Params, TrainState

_logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
Arrays = dict[str, np.ndarray]


class Checkpoints:
    """States are stored unreplicated, so any number of devices can read them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def steps(self) -> list[int]:
        names = {path.name for path in children(self._folder)}
        whole = (name for name in names if name + _bucket_steps.UNFINISHED not in names)
        return sorted(int(name) for name in whole if name.isdecimal())

    def save(self, state: TrainState) -> None:
        step, arrays = int(state.step), _by_name(state)
        arrays["format_version"] = np.array(FORMAT_VERSION, np.int32)
        arrays["sha256"] = _checksum(arrays)
        try:
            if in_bucket(self._folder):
                _bucket_steps.save(self._folder, step, arrays, self.steps())
            else:
                _orbax.save(self._folder, step, arrays)
        except Exception as error:  # Orbax passes on the errors of several layers below it.
            cause = str(error).partition(" [tensorstore_spec")[0]
            raise InputError(
                f"Cannot save step {step} in {self._folder}: {cause}\n"
                "Earlier checkpoints are intact. Is the disk full?"
            ) from error

    def restore_latest(self, like: TrainState) -> TrainState:
        """The newest state that is not damaged."""
        path, arrays = self._latest()
        return _as_state(arrays, like, path)

    def latest_params(self, like: Params = None) -> tuple[int, Params]:
        """They must fit any `like`. Some older runs also hold a head that only training had."""
        path, arrays = self._latest()
        kept = {k: x for k, x in arrays.items() if re.match(r"params(?!\.consistency_head\.)", k)}
        tree = (
            unflatten_dict(kept, ".") if like is None else _as_state(kept, {"params": like}, path)
        )
        return int(path.name), tree["params"]

    def _latest(self) -> tuple[Path, Arrays]:
        for path in (self._folder / str(step) for step in reversed(self.steps())):
            with on_disk(path) as folder:
                try:
                    arrays = _orbax.load(folder)
                except Exception:  # Orbax passes on the errors of several layers below it.
                    _logger.warning("The checkpoint %s is damaged: it cannot be read.", path)
                    continue
            has_checksum = {"format_version", "sha256"} & arrays.keys()  # Version 1 has neither.
            if has_checksum and not np.array_equal(arrays.pop("sha256", ()), _checksum(arrays)):
                _logger.warning("The checkpoint %s is damaged: it fails its checksum.", path)
                continue
            if arrays.pop("format_version", 1) > FORMAT_VERSION:
                raise InputError(f"{path} is from a newer scae-jax. Upgrade to open it.")
            return path, arrays
        raise InputError(
            f"Every checkpoint in {self._folder} is damaged. Restore them from a copy, or train "
            "in another --workdir."
        )

    def set_aside_after(self, step: int) -> None:
        """Renames those that `restore_latest` passed over, so that their steps can recur."""
        for later in (number for number in self.steps() if number > step):
            path, aside = self._folder / str(later), self._folder / f"{later}.damaged"
            if in_bucket(path):
                copy_files(path, aside)
                _bucket_steps.remove(self._folder, later)
            else:
                shutil.rmtree(aside, ignore_errors=True)
                path.rename(aside)


def _as_state(arrays: Arrays, like: Any, path: Path) -> Any:
    wanted = _by_name(like)
    for name in wanted | arrays:
        found, needed = (list(x[name].shape) if name in x else "absent" for x in (arrays, wanted))
        if found != needed:
            raise InputError(
                f"The checkpoint {path} does not fit this run: its {name} is {found}, and the "
                f"run's is {needed}. Has the model's code changed? Use another --workdir."
            )
    return jax.tree.unflatten(jax.tree.structure(like), map(arrays.get, wanted))


def _checksum(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return np.frombuffer(digest.digest(), np.uint8)


def _by_name(state: Any) -> dict[str, Any]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(state)
    }
