"""Finds a model by its name or its path."""

import logging
import os
from pathlib import Path
from typing import Any

from scae_jax import InputError
from scae_jax._files.paths import locate
from scae_jax.runs._folder import RunFolder
from scae_jax.runs._model import Model
from scae_jax.runs._model_file import StoredModel, portable
from scae_jax.runs._record import MODEL, RECORD, Record
from scae_jax.runs._run import open_run
from scae_jax.runs._tasks import TASKS, task_class
from scae_jax.settings._code import Code, Trust

_logger = logging.getLogger(__name__)

_SHIPPED = Path(__file__).parent / "shipped"


def load(name_or_path: str | os.PathLike[str], *, trust: Trust = ()) -> Any:
    """Opens a shipped model, an exported file, or a run folder at its latest checkpoint.

    It returns an `ObjectModel`, a `ScaeModel`, a `ClassifierModel` or, for any other task, a
    `Model`. One that was trained with code of your own opens only if `trust` holds those classes
    and functions, or their import paths.

    >>> import scae_jax
    >>> scae_jax.load("mnist").image_shape
    (28, 28, 1)
    """
    path = locate(name_or_path)
    shipped = [file.stem for file in sorted(_SHIPPED.glob("*.npz"))]
    if path.is_file():
        return make_model(StoredModel.read(path, trust))
    if str(name_or_path) in shipped and not (path / RECORD).exists():
        return make_model(read_shipped(str(name_or_path)))
    if path.is_dir():
        return make_model(_of_run(path, trust))
    others = f", or one of {', '.join(shipped)}" if shipped else ""
    raise InputError(f"There is no model {path}. Name a run folder or an exported file{others}.")


def make_model(stored: StoredModel) -> Model:
    model: Model = Code.of(task_class(stored.config.task).model_class).target(stored)
    return model


def read_shipped(name: str) -> StoredModel:
    return StoredModel.read(_SHIPPED / f"{name}.npz")


def _of_run(folder: Path, trust: Trust) -> StoredModel:
    record = Record.read(folder)
    config = record.config(trust)  # So that code which is not trusted does not pass for damage.
    latest = RunFolder(folder).checkpoints.steps()[-1:]
    if (folder / MODEL).is_file():
        try:
            stored = StoredModel.read(folder / MODEL, trust)
            if latest in ([], [stored.step]):
                return stored
        except InputError:
            if not latest:
                raise
            _logger.warning("%s is damaged, so the checkpoint is used instead.", folder / MODEL)
    try:
        run = open_run(folder, trust=trust)
    except InputError as error:
        is_all_learned = config.task in TASKS and not TASKS[config.task].solves_stages
        if not (latest and is_all_learned) or "backbone" in record.facts:
            raise
        _logger.warning("The checkpoint alone is opened, without its data. %s", error)
        step, params = RunFolder(folder).checkpoints.latest_params()
        return StoredModel(portable(config), step, params, None, record.facts)
    return StoredModel.of(run.task, run.params, run.step, run.task.centres(run.params))
