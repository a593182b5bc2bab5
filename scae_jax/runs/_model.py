"""A trained model of any task."""

import dataclasses
import os
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from scae_jax import InputError
from scae_jax._files.paths import locate
from scae_jax.runs._model_file import StoredModel
from scae_jax.runs._tasks import task_class
from scae_jax.training import Params


class Model:
    """A Flax module with its parameters, as `scae_jax.train` and `scae_jax.load` return it."""

    def __init__(self, stored: StoredModel) -> None:
        self._stored = stored
        self._module = task_class(stored.config.task).make_module(stored.config, stored.facts)

    @property
    def params(self) -> Params:
        """The Flax parameters. Changing the result leaves the model alone: see `replace`."""
        return jax.tree.map(jnp.asarray, self._stored.params)

    @property
    def module(self) -> nn.Module:
        """The Flax module. It takes images that are already padded, cropped and standardised."""
        return self._module

    @property
    def config(self) -> ConfigDict:
        """A copy of the config that it was trained with."""
        return ConfigDict(dataclasses.asdict(self._stored.config)).lock()

    def apply(self, params: Params, *inputs: Any) -> Any:
        """The module's output. It is pure, so any JAX transformation takes it."""
        return self._module.apply({"params": params}, *inputs)

    def replace(self, *, params: Params) -> Self:
        """A model like this one, with other parameters of the same names and shapes."""
        found, wanted = shapes_of(params), shapes_of(self._stored.params)
        for name in wanted | found:
            if found.get(name) != wanted.get(name):
                raise InputError(
                    f"params{name} is {found.get(name, 'absent')}, and in model.params it is "
                    f"{wanted.get(name, 'absent')}. They must have the same names and shapes."
                )
        arrays = [np.array(x, np.float32) for x in jax.tree.leaves(params)]
        structure = jax.tree.structure(self._stored.params)  # Of plain dicts.
        return self._with(params=jax.tree.unflatten(structure, arrays))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file that `scae_jax.load` opens."""
        self._stored.write(locate(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._stored,)  # Compiled functions cannot be copied.

    def _with(self, **fields: Any) -> Self:
        return type(self)(dataclasses.replace(self._stored, **fields))


def shapes_of(params: Params) -> dict[str, list[int]]:
    leaves = jax.tree.leaves_with_path(params)
    return {jax.tree_util.keystr(path): list(np.shape(x)) for path, x in leaves}
