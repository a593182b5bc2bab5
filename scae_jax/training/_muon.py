"""Tells optax's Muon (Jordan et al., 2024) which parameters are matrices."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import optax
from jaxtyping import Array

from scae_jax import InputError

_UPDATE_RMS = 0.3  # In units of the rate. It is about Adam's, so that one rate suits both.


def muon(
    schedule: optax.Schedule, epsilon: float, stages: Sequence[str]
) -> optax.GradientTransformation:
    """Muon for the kernels of `stages`, or of all stages if none is named; Adam for the rest."""
    return optax.contrib.muon(
        schedule,
        eps=epsilon,
        consistent_rms=_UPDATE_RMS,
        muon_weight_dimension_numbers=functools.partial(_matrices, stages),
    )


def _matrices(stages: Sequence[str], params: Any) -> Any:
    if unknown := [stage for stage in stages if stage not in params]:
        raise InputError(
            f"optimizer.muon_stages names {unknown[0]!r}, and the stages are {', '.join(params)}."
        )

    def axes(path: tuple[Any, ...], array: Array) -> Any:
        names = jax.tree_util.keystr(path, simple=True, separator="/").split("/")
        if "kernel" not in names[-1] or array.ndim < 2 or (stages and names[0] not in stages):
            return None
        # A convolution reads its whole window. Other leading axes count capsules.
        return optax.contrib.MuonDimensionNumbers((0, 1, 2) if array.ndim == 4 else -2, -1)

    return jax.tree.map_with_path(axes, params)
