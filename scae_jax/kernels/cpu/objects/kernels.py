"""From an object's raw outputs to the scores of its votes. A vector holds several votes.

An object's outputs are six rows of N deformations, its pose's six parameters, its logit, and rows
of its votes' logits and scales.
"""

import math
from collections.abc import Sequence

from scae_jax.kernels.cpu.native import functions as fn
from scae_jax.kernels.cpu.native.call import Refs
from scae_jax.kernels.cpu.native.language import (
    LANES,
    Span,
    Value,
    accumulators,
    constant,
    loop,
    where,
)
from scae_jax.kernels.numerics import HALF_LOG_TWO_PI, LOG_OF_ZERO

_SMALLEST_SCALE = 0.01
_NEGLIGIBLE = 1e-16  # As in `safe_log`.


class _Transform:
    """`geometry.pose_from_params`, with its entries row by row."""

    def __init__(self, params: Sequence[Value], similarity: bool) -> None:
        self._similarity = similarity
        self._shares = [fn.sigmoid(params[0]), fn.sigmoid(params[0 if similarity else 1])]
        self._scales = scale_x, scale_y = [share + 0.01 for share in self._shares]
        self._rotation = sin, cos = fn.sin_and_cos_of_turns(params[2])
        shear, x, y = (fn.sigmoid(param * 10.0) * 2.0 - 1.0 for param in params[3:])  # tanh(5 p).
        self._shear = shear = constant(0.0) if similarity else shear
        c, d = scale_y * sin, scale_y * cos
        self.entries = [scale_x * cos + shear * c, shear * d - scale_x * sin, x, c, d, y]

    def backward(self, d: Sequence[Value]) -> list[Value]:
        """The parameters' gradients, from the entries'."""
        (sin, cos), (scale_x, scale_y), shear = self._rotation, self._scales, self._shear
        d_c, d_d, turned = d[3] + shear * d[0], d[4] + shear * d[1], d[0] * sin + d[1] * cos
        d_x, d_y = (
            d_scale * share * (1.0 - share)
            for d_scale, share in zip(
                (d[0] * cos - d[1] * sin, d_c * sin + d_d * cos), self._shares, strict=True
            )
        )
        d_angle = (scale_y * (d_c * cos - d_d * sin) - scale_x * turned) * (2 * math.pi)
        squashed = [(scale_y * turned, shear), (d[2], self.entries[2]), (d[5], self.entries[5])]
        d_shear, *d_shift = (change * (1.0 - tanh * tanh) * 5.0 for change, tanh in squashed)
        if self._similarity:
            return [d_x + d_y, constant(0.0), d_angle, constant(0.0), *d_shift]
        return [d_x, d_y, d_angle, d_shear, *d_shift]


class _Object:
    """One object of one example."""

    def __init__(self, refs: Refs, index: Value, example: Value, similarity: bool) -> None:
        self.outputs, self.offsets = refs.outputs.at(index, example), refs.offsets.at(index)
        self.noise, self.pose = refs.noise.at(example, index), refs.pose.at(example)
        self.votes, self.similarity = refs.pose.shape[-1], similarity
        self.columns = range(6 * self.votes, 6 * self.votes + 7)  # Its pose, then its logit.
        *params, logit = (self.output(column) for column in self.columns)
        self.to_viewer = _Transform(params, similarity)
        self.presence = fn.sigmoid(logit + self.noise[0])

    def output(self, column: int | Span) -> Value:
        return self.outputs[column] + self.offsets[column]


class _Votes:
    """A vector of an object's votes, from vote `first` on."""

    def __init__(self, owner: _Object, first: Value, deformations: bool) -> None:
        count = owner.votes
        self.pose_columns = [Span(first + entry * count) for entry in range(6)]
        self.logit_column, self.scale_column = (Span(first + (i * count + 7)) for i in (6, 7))
        read = owner.output if deformations else owner.offsets.__getitem__
        self.to_object = _Transform([read(x) for x in self.pose_columns], owner.similarity)
        (a, b, x, c, d, y), (e, f, u, g, h, v) = owner.to_viewer.entries, self.to_object.entries
        top = [a * e + b * g, a * f + b * h, a * u + b * v + x]
        vote = [*top, c * e + d * g, c * f + d * h, c * u + d * v + y]
        self.errors = [owner.pose[i, Span(first)] - entry for i, entry in enumerate(vote)]
        self.own_presence = fn.sigmoid(
            owner.output(self.logit_column) + owner.noise[Span(first + 1)]
        )
        self.presence = owner.presence * self.own_presence
        self.raw_scale = owner.output(self.scale_column) + 0.5
        self.scale = _SMALLEST_SCALE - fn.log_sigmoid(-self.raw_scale)
        self.precision = 1.0 / (self.scale * self.scale)
        self.distance = fn.dot(self.errors, self.errors) * self.precision


def scores_forward(example: Value, refs: Refs, *, similarity: bool, deformations: bool) -> None:
    for index in loop(refs.offsets.shape[0]):
        owner, (squares,) = _Object(refs, index, example, similarity), accumulators(1)
        for first in loop(0, owner.votes, LANES):
            votes = _Votes(owner, first, deformations)
            log_presence = where(votes.presence < _NEGLIGIBLE, LOG_OF_ZERO, fn.log(votes.presence))
            log_density = votes.distance * -0.5 - (fn.log(votes.scale) + HALF_LOG_TWO_PI) * 6.0
            refs.joint[example, index, Span(first)] = log_presence + log_density
            refs.vote_presence[example, index, Span(first)] = votes.presence
            for column in votes.pose_columns if deformations else ():
                squares += owner.outputs[column] * owner.outputs[column]
        refs.deformation[example, index] = fn.sum_lanes(squares) * 0.5


def scores_backward(index: Value, refs: Refs, *, similarity: bool, deformations: bool) -> None:
    d_offsets = refs.d_offsets.at(index)
    d_offsets.fill(0.0)
    for example in loop(refs.pose.shape[0]):
        owner, d_outputs = (
            _Object(refs, index, example, similarity),
            refs.d_outputs.at(index, example),
        )
        d_to_viewer, (d_log_presences,) = accumulators(6), accumulators(1)
        for first in loop(0, owner.votes, LANES):
            votes, place = _Votes(owner, first, deformations), (example, index, Span(first))
            d_joint = refs.d_joint[place]
            d_log_presence = where(votes.presence < _NEGLIGIBLE, 0.0, d_joint)
            d_log_presence = d_log_presence + refs.d_vote_presence[place] * votes.presence
            d_log_presences += d_log_presence
            d_scale = d_joint * (votes.distance - 6.0) / votes.scale
            for column, change in (
                (votes.logit_column, d_log_presence * (1.0 - votes.own_presence)),
                (votes.scale_column, d_scale * fn.sigmoid(votes.raw_scale)),
            ):
                d_outputs[column] = change
                d_offsets[column] += change

            d_vote = [error * (d_joint * votes.precision) for error in votes.errors]
            d_outer, d_inner = _undo_composition(owner.to_viewer, votes.to_object, d_vote)
            for total, change in zip(d_to_viewer, d_outer, strict=True):
                total += change
            for column, change in zip(
                votes.pose_columns, votes.to_object.backward(d_inner), strict=True
            ):
                penalty = refs.d_deformation[example, index] * owner.outputs[column]
                d_outputs[column] = change + penalty if deformations else 0.0
                d_offsets[column] += change

        changes = owner.to_viewer.backward([fn.sum_lanes(total) for total in d_to_viewer])
        changes.append(fn.sum_lanes(d_log_presences) * (1.0 - owner.presence))
        for own_column, change in zip(owner.columns, changes, strict=True):
            d_outputs[own_column] = change
            d_offsets[own_column] += change


def _undo_composition(
    outer: _Transform, inner: _Transform, d_vote: list[Value]
) -> tuple[list[Value], list[Value]]:
    """The gradients of both factors' entries."""
    d_rows, rows = (d_vote[:3], d_vote[3:]), (inner.entries[:3], inner.entries[3:])
    d_outer = [x for d_row in d_rows for x in (*(fn.dot(d_row, row) for row in rows), d_row[2])]
    d_inner = [fn.dot(outer.entries[i::3], d_vote[j::3]) for i in range(2) for j in range(3)]
    return d_outer, d_inner
