"""Sorting, running products and greedy selection. These entries are not listed."""

from __future__ import annotations

from typing import Any, Final

import numpy as np

from ..types import NUMBERS, Tensor, TensorType
from .attributes import Attribute, Axis, Dtype, Flag
from .axes import AXIS_IN_RANGE, axis_size, same_type_along_axis
from .definition import Operand, Operator, Require, Settings
from .numerics import widened
from .sizes import same_shape
from .traits import Traits

_AXIS: Final = Attribute("axis", Axis(), -1, "The axis to run along.")
_INDEX_DTYPE: Final = Attribute("dtype", Dtype(NUMBERS), "int64", "The dtype of the indices.")


def _argsort(attrs: Settings, data: Tensor) -> Any:
    if attrs.is_ascend:
        return np.argsort(widened(data), attrs.axis, stable=True)
    backwards = np.argsort(np.flip(widened(data), attrs.axis), attrs.axis, stable=True)
    return data.shape[attrs.axis] - 1 - np.flip(backwards, attrs.axis)


def _cumprod(attrs: Settings, data: Tensor) -> Any:
    return np.cumprod(data, attrs.axis, widened(data).dtype).astype(data.dtype, copy=False)


def _select_type(
    require: Require, attrs: Settings, candidates: TensorType, conflicts: TensorType
) -> TensorType:
    require(
        "pairs",
        candidates.rank > 0 and same_shape(conflicts.shape, (*candidates.shape, candidates.shape[-1])),
    )
    return candidates


def _select_greedily(attrs: Settings, candidates: Tensor, conflicts: Tensor) -> Tensor:
    kept = candidates.copy()
    for at in range(kept.shape[-1]):
        kept[..., at + 1 :] &= ~(kept[..., at, None] & conflicts[..., at, at + 1 :])
    return kept


OPERATORS: Final = (
    Operator(
        name="argsort",
        summary="The indices that sort an axis. Equal elements keep their order, and NaN is greatest.",
        operands=(Operand("data"),),
        attributes=(_AXIS, Attribute("is_ascend", Flag(), True, "Put the least first."), _INDEX_DTYPE),
        constraints=AXIS_IN_RANGE,
        relation=lambda require, attrs, data: TensorType(
            same_type_along_axis(require, attrs, data).shape, attrs.dtype
        ),
        kernel=lambda attrs, data: _argsort(attrs, data).astype(attrs.dtype),
        gradient=lambda call, data: [None],
        traits=Traits(exact=True, piecewise_constant_in=(0,)),
        listed=False,
    ),
    Operator(
        name="cumprod",
        summary="The running products along an axis. Integers wrap.",
        operands=(Operand("data", NUMBERS),),
        attributes=(_AXIS,),
        constraints=AXIS_IN_RANGE,
        relation=same_type_along_axis,
        kernel=_cumprod,
        traits=Traits(terms=axis_size, wraps=True),
        listed=False,
    ),
    Operator(
        name="select_greedily",
        summary="Along the last axis, keeps candidate `j` unless `conflicts[i, j]` holds for an earlier `i` "
        "that was kept. It is the loop of non-maximum suppression.",
        operands=(Operand("candidates", ("bool",)), Operand("conflicts", ("bool",))),
        constraints={"pairs": "`conflicts` has the shape of `candidates`, with the last size repeated."},
        relation=_select_type,
        kernel=_select_greedily,
        gradient=lambda call, candidates, conflicts: [None, None],
        traits=Traits(exact=True),
        listed=False,
    ),
)
