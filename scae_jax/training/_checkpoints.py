"""Orbax checkpoints of a training state: one folder per step, whole or absent."""

import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np

from scae_jax._errors import InputError
from scae_jax.training import _orbax
from scae_jax.training._step import TrainState

_KEEP = 2
_UNFINISHED = ".unfinished"


class Checkpoints:
    """States are stored unreplicated, so any number of devices can read them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()  # Orbax fails late on relative paths.

    def steps(self) -> list[int]:
        return sorted(int(path.name) for path in self._folder.glob("*") if path.name.isdecimal())

    def save(self, state: TrainState) -> None:
        # Folders get and lose their numeric names by renaming, which a kill cannot split.
        staging = self._folder / _UNFINISHED
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(parents=True)
        try:
            _orbax.save(staging / "new", _by_name(state))
            (staging / "new").rename(self._folder / str(int(state.step)))
            for step in self.steps()[:-_KEEP]:
                (self._folder / str(step)).rename(staging / str(step))
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot save step {int(state.step)} in {self._folder}: {error}\n"
                "Earlier checkpoints are intact. Is the disk full?"
            ) from error
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def restore(self, step: int, like: TrainState) -> TrainState:
        path = self._folder / str(step)
        wanted = {name: np.empty(x.shape, x.dtype) for name, x in _by_name(like).items()}
        try:
            stored = _orbax.load(path, wanted)
        except Exception as error:  # Orbax passes on the errors of several layers below it.
            raise InputError(
                f"The checkpoint {path} is damaged. Move it away to use the one before it."
            ) from error
        leaves = [stored[name] for name in wanted]
        state: TrainState = jax.tree.unflatten(jax.tree.structure(like), leaves)
        return state


def _by_name(state: TrainState) -> dict[str, Any]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(state)
    }
