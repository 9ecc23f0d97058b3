"""Tangent rules that need no calculus: the operator is constant, moves elements about, or is linear."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from ...interp.values import Value
from ...spec.operators.planes import from_planes, to_planes
from ...spec.types import Tensor
from .calls import PRECISIONS, Call, Rule, map_tensors, tensors
from .tangents import ZERO, Tangent

# Over long products a worst-case bound grows some thirty times a layer, and no deep network could be judged.
_LARGE: Final = 400


def _constant(call: Call, *tangents: Tangent) -> Tangent:
    return ZERO


def gathered(sources: Sequence[Tensor], tangents: Sequence[Tangent], positions: Value) -> Any:
    """The tangents at `positions`, which number the elements of all sources from 1. 0 stands for none."""
    active = next((each for each in tangents if each is not ZERO), None)
    if active is None:
        return ZERO
    table = np.zeros((2, 1 + sum(each.size for each in sources), active.slopes.shape[-1]))
    start = 1
    for source, tangent in zip(sources, tangents, strict=True):
        if tangent is not ZERO:
            rows = tangent.reshaped([source.size])
            table[:, start : start + source.size] = rows.slopes, rows.error
        start += source.size
    return map_tensors(lambda each: Tangent(*table.take(each.astype(np.intp), 1)), positions)


def _moves(*moved: int) -> Rule:
    """Each element of the result is zero, or an element of the given operands. The kernel shows which."""

    def rule(call: Call, *tangents: Any) -> Any:
        sources: list[Tensor] = []

        def numbered(tensor: Tensor) -> Tensor:
            start = 1.0 + sum(each.size for each in sources)
            sources.append(tensor)
            return np.arange(start, start + tensor.size).reshape(tensor.shape)

        operands = [map_tensors(numbered, each) if i in moved else each for i, each in enumerate(call.given)]
        flat: list[Any] = list(tensors(tuple(tangents[index] for index in moved)))
        return gathered(sources, flat, call.kernel(operands))

    return rule


def _with_operand(operands: Sequence[Value], index: int, operand: Value) -> list[Value]:
    return [*operands[:index], operand, *operands[index + 1 :]]


def _averages(call: Call, tangent: Tangent, *others: Tangent) -> Tangent:
    """Linear in the first operand, with no negative coefficient. The others only steer it."""

    def linear(first: Tensor) -> Any:
        return call.kernel(_with_operand(call.operands, 0, first))

    return tangent.through_each(linear, linear, call.result.shape)


def _bilinear(call: Call, *tangents: Tangent) -> Tangent:
    bounds = [np.abs(each) + call.precision.smallest_normal for each in call.operands]

    is_large = call.precision is not PRECISIONS[2] and min(each.size for each in bounds) > _LARGE

    def along(index: int) -> Tangent:
        def linear(slopes: Tensor) -> Any:
            return call.kernel(_with_operand(call.operands, index, slopes))

        def worst(error: Tensor) -> Any:
            return call.kernel(_with_operand(bounds, index, error))

        def likely(error: Tensor) -> Any:
            """Errors that add up as a random walk does or, under factors of one sign, all together."""
            squares = call.kernel([np.square(each) for each in _with_operand(bounds, index, error)])
            return np.maximum(np.sqrt(squares), np.abs(linear(error)))

        return tangents[index].through_each(linear, likely if is_large else worst, call.result.shape)

    return along(0) + along(1)


def _max_pool(call: Call, tangent: Tangent) -> Any:
    """Pool the elements' ranks, in which the earlier of two equal elements is the higher."""
    (data,) = call.operands
    planes = to_planes(call.attrs, data)
    ascending = np.lexsort((-np.arange(data.size), planes.ravel()))
    ranks = from_planes(call.attrs, (1.0 + np.argsort(ascending)).reshape(planes.shape))
    winners = np.maximum(call.kernel([ranks]), 0).astype(np.intp)
    position_by_rank = np.concatenate([[0], 1 + np.argsort(ranks, axis=None)])
    return gathered([data], [tangent], position_by_rank[winners])


def _collapse(call: Call, tangent: Tangent, _: Tangent) -> Tangent:
    large, small = call.given[0].shape, call.result.shape
    aligned = (1,) * (len(large) - len(small)) + small
    return tangent.summed([axis for axis, size in enumerate(aligned) if size != large[axis]]).reshaped(small)


def _arange(call: Call, start: Tangent, stop: Tangent, step: Tangent) -> Tangent:
    return start + call.times(step, np.arange(call.result.size))


def _first(call: Call, tangent: Tangent, *others: Tangent) -> Tangent:
    return tangent


def _reshapes(call: Call, tangent: Tangent, *others: Tangent) -> Tangent:
    return tangent.reshaped(call.result.shape)


def _each(names: str, rule: Rule) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), rule)


RULES: Final[dict[str, Rule]] = {
    **_each("zeros ones zeros_like ones_like shape_of ndarray_size", _constant),
    **_each("sign floor ceil trunc round floor_divide", _constant),
    **_each("equal not_equal less less_equal greater greater_equal argmax argmin", _constant),
    **_each("logical_and logical_or logical_not all any", _constant),
    **_each("copy annotation.checkpoint cast cast_like full broadcast_to broadcast_to_like", _first),
    **_each("reshape reshape_like contrib_reverse_reshape expand_dims squeeze nn.batch_flatten", _reshapes),
    **_each("transpose reverse repeat tile layout_transform concatenate stack split", _moves(0)),
    **_each("strided_slice slice_like take gather gather_nd", _moves(0)),
    **_each("nn.pad strided_set", _moves(0, 1)),
    **_each("where one_hot", _moves(1, 2)),
    **_each("collapse_sum_like collapse_sum_to", _collapse),
    **_each("cumsum nn.avg_pool2d nn.global_avg_pool2d nn.adaptive_avg_pool2d", _averages),
    **_each("nn.avg_pool2d_grad nn.max_pool2d_grad", _averages),
    **_each("nn.dense nn.matmul nn.batch_matmul", _bilinear),
    **_each("nn.conv2d nn.conv2d_transpose nn.conv2d_backward_weight", _bilinear),
    "nn.max_pool2d": _max_pool,
    "nn.dropout": lambda call, tangent: (tangent, ZERO),
    "full_like": lambda call, like, value: value,
    "arange": _arange,
}
