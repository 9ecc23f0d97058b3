"""Helpers for axes and shapes, and the constraints that many operators share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from ..limits import MAX_RANK
from ..types import Size, TensorType
from .definition import Require, Settings
from .sizes import UNKNOWN, Condition, all_of, select

AXIS_IN_RANGE: Final = {"axis-in-range": "An axis of a tensor of rank r is at least -r and less than r."}
AXES_DISTINCT: Final = {"axes-distinct": "No axis is listed twice."}
SAME_DTYPE: Final = {"same-dtype": "The operands have the same dtype."}
BROADCASTABLE: Final = {
    "broadcastable": "With the shapes aligned at their last axes, two sizes are equal or one of them is 1."
}
RANK_LIMIT: Final = {"rank-limit": f"The result has at most {MAX_RANK} axes."}


def axis_index(require: Require, axis: int, rank: int) -> int:
    """The axis counted from the front. Requires `AXIS_IN_RANGE`."""
    require("axis-in-range", -rank <= axis < rank)
    return axis % rank


def axis_indices(require: Require, axes: Sequence[int], rank: int) -> tuple[int, ...]:
    """The axes counted from the front. Requires `AXIS_IN_RANGE` and `AXES_DISTINCT`."""
    indices = tuple(axis_index(require, axis, rank) for axis in axes)
    require("axes-distinct", len(set(indices)) == len(indices))
    return indices


def same_type_along_axis(require: Require, attrs: Settings, data: TensorType) -> TensorType:
    """The relation of an operator that works along `attrs.axis`. Requires `AXIS_IN_RANGE`."""
    axis_index(require, attrs.axis, data.rank)
    return data


def axis_size(attrs: Settings, data: Sequence[Size], *others: Sequence[Size]) -> Size:
    """The first operand's size along `attrs.axis`."""
    return data[attrs.axis]


def channel_vector(attrs: Settings, data: TensorType) -> Sequence[Size] | None:
    """The shape of a parameter with one element for each index along `attrs.axis`, if there is that axis."""
    return (data.shape[attrs.axis],) if -data.rank <= attrs.axis < data.rank else None


def rank_from(require: Require, constraint: str, vector: TensorType) -> int:
    """The length of a vector that decides a rank, as a Python int."""
    require(constraint, vector.rank == 1 and vector.shape[0] <= MAX_RANK)
    return next(each for each in range(MAX_RANK + 1) if vector.shape[0] == each)


def with_size(shape: Sequence[Size], axis: int, size: Size) -> tuple[Size, ...]:
    sizes = list(shape)
    sizes[axis] = size
    return tuple(sizes)


def without_axis(shape: Sequence[Size], axis: int) -> tuple[Size, ...]:
    sizes = list(shape)
    del sizes[axis]
    return tuple(sizes)


def padded(shape: Sequence[Size], rank: int) -> tuple[Size, ...]:
    """The shape with leading ones, up to `rank`."""
    return (1,) * (rank - len(shape)) + tuple(shape)


def broadcast(require: Require, first: Sequence[Size], second: Sequence[Size]) -> tuple[Size, ...]:
    """The shape that both broadcast to. Requires `BROADCASTABLE`."""
    rank = max(len(first), len(second))
    pairs = list(zip(padded(first, rank), padded(second, rank), strict=True))
    # Every `?` is the same object, and may be a different size.
    distinct = [(a, b) for a, b in pairs if a is not b or a is UNKNOWN]
    require("broadcastable", all_of((a == b) | (a == 1) | (b == 1) for a, b in distinct))
    return tuple(_broadcast_size(a, b) for a, b in pairs)


def _broadcast_size(first: Size, second: Size) -> Size:
    if first is second:
        return first
    if first is UNKNOWN or (isinstance(second, int) and not isinstance(first, int)):
        first, second = second, first
    return select(first == 1, second, first)


def broadcasts_to(small: Sequence[Size], large: Sequence[Size]) -> Condition:
    if len(small) > len(large):
        return False
    return all_of((a == b) | (a == 1) for a, b in zip(reversed(small), reversed(large), strict=False))
