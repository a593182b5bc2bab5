"""The state that a run starts in: random, or from another model."""

from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from scae_jax import InputError
from scae_jax.runs._load import load
from scae_jax.runs._model_file import StoredModel
from scae_jax.runs._record import fields_of
from scae_jax.runs._tasks import kind_of
from scae_jax.settings import own_code
from scae_jax.settings._code import Code, Trust, listed
from scae_jax.tasks import Task
from scae_jax.training._step import Params, TrainState
from scae_jax.training._trainer import initial_state


def first_state(task: Task[Any], trust: Trust = ()) -> TrainState:
    state: TrainState = jax.device_get(initial_state(task, task.config))
    if not task.config.init_from:
        return state
    trusted: list[Code] = own_code(task.config) + listed(trust)
    source = load(task.config.init_from, trust=trusted)._stored
    return state.replace(params=_taken_over(state.params, source, task))


def _taken_over(params: Params, source: StoredModel, task: Task[Any]) -> Params:
    """Each array that has the same name and shape in both, but for the head of other classes."""
    config, ours, theirs = task.config, flatten_dict(params), flatten_dict(source.params)
    has_same_classes = source.facts.get("class_names") == task.facts.get("class_names")
    taken = {
        path: theirs[path].astype(array.dtype)
        for path, array in ours.items()
        if path in theirs
        and np.shape(theirs[path]) == array.shape
        and (has_same_classes or path[0] not in task.heads)
    }
    new = [path for path in ours if path not in taken]
    whole = [stage for stage in params if all(path[0] != stage for path in new)]
    unfit = [stage for stage in config.freeze if stage not in whole]
    if unfit or not whole:
        what = f"its {unfit[0]}, which is frozen, does not fit" if unfit else "no stage of it fits"
        raise InputError(f"Cannot start from {config.init_from}: {what}. {_causes(source, task)}")
    print(f"Starting from {config.init_from}, with all of {', '.join(whole)}.")
    for stage in (stage for stage in params if stage not in whole):
        names = ["/".join(path[1:]) for path in new if path[0] == stage]
        is_partly_kept = any(path[0] == stage for path in taken)
        print(f"  New: {stage}" + f"'s {', '.join(names)}" * is_partly_kept + ".")
    return unflatten_dict(ours | taken)


def _causes(source: StoredModel, task: Task[Any]) -> str:
    before, now = fields_of(source.config), fields_of(task.config)
    names = [name for name in now if name.startswith("model.")]
    names = names if kind_of(before["task"]) == kind_of(now["task"]) else ["task"]
    before, now = before | source.facts, now | task.facts
    differences = [
        f"{name}={before.get(name)}"
        for name in (*names, "data.canvas", "image_shape", "class_names")
        if before.get(name) != now.get(name)
    ]
    return f"Unlike this run, it has {', '.join(differences) or 'other code'}."
