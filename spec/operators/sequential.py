"""Sorting and greedy selection. These entries are not listed."""

from __future__ import annotations

from typing import Any, Final

import numpy as np

from ..types import FLOATS, NUMBERS, Tensor, TensorType
from .attributes import Attribute, Axis, Dtype, Flag
from .axes import AXIS_IN_RANGE, same_type_along_axis
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .formula import (
    Earlier,
    Input,
    Lookup,
    Output,
    Scalar,
    Variable,
    Within,
    cases,
    equals,
    index_value,
    reduce_over,
    with_entry,
)
from .numerics import widened
from .sizes import same_shape
from .traits import Traits

_AXIS: Final = Attribute("axis", Axis(), -1, "The axis to run along.")
_INDEX_DTYPE: Final = Attribute("dtype", Dtype(NUMBERS), "int64", "The dtype of the indices.")


def _is_less(x: Scalar, y: Scalar) -> Scalar:
    """`x < y`, in the order that has NaN last."""
    less = x.apply("less", y)
    return less | (x.apply("equal", x) & y.apply("not_equal", y)) if x.dtype in FLOATS else less


def _argsort_formula(attrs: Settings, out: Output, data: Input) -> Scalar:
    k, m, size = Variable("k"), Variable("m"), out.shape[attrs.axis]
    x, y = (data[with_entry(out.at, attrs.axis, at)] for at in ((m, k) if attrs.is_ascend else (k, m)))
    x, y = x.named("x"), y.named("y")
    is_before = cases([Within(k - m, 1, size)], _is_less(y, x).apply("logical_not"), _is_less(x, y))
    place = reduce_over("add", {m: size}, is_before.named("before").cast("int64")).named("place")
    is_here = equals(Lookup(place), out.at[attrs.axis])
    return reduce_over("add", {k: size}, index_value(k), [is_here]).cast(out.dtype)


def _argsort(attrs: Settings, data: Tensor) -> Any:
    if attrs.is_ascend:
        return np.argsort(widened(data), attrs.axis, stable=True)
    backwards = np.argsort(np.flip(widened(data), attrs.axis), attrs.axis, stable=True)
    return data.shape[attrs.axis] - 1 - np.flip(backwards, attrs.axis)


def _select_type(
    require: Require, attrs: Settings, candidates: TensorType, conflicts: TensorType
) -> TensorType:
    require(
        "pairs",
        candidates.rank > 0 and same_shape(conflicts.shape, (*candidates.shape, candidates.shape[-1])),
    )
    return candidates


def _select_formula(attrs: Settings, out: Output, candidates: Input, conflicts: Input) -> Scalar:
    k, (*batch, at), size = Variable("k"), out.at, out.shape[-1]
    excludes = Earlier("bool", (*batch, k)) & conflicts[[*batch, k, at]]
    is_excluded = reduce_over("maximum", {k: size}, excludes, [Within(at - k, 1, size)])
    return candidates[out.at] & is_excluded.apply("logical_not")


def _draw_selection(source: Draw) -> Proposal:
    candidates = source.first(1, 2)
    return [candidates, TensorType((*candidates.shape, candidates.shape[-1]), "bool")], {}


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
        formula=_argsort_formula,
        kernel=lambda attrs, data: _argsort(attrs, data).astype(attrs.dtype),
        gradient=lambda call, data: [None],
        traits=Traits(exact=True, piecewise_constant_in=(0,)),
        listed=False,
        specialised=True,
    ),
    Operator(
        name="select_greedily",
        summary="Along the last axis, keeps candidate `j` unless `conflicts[i, j]` holds for an earlier `i` "
        "that was kept. It is the loop of non-maximum suppression.",
        operands=(Operand("candidates", ("bool",)), Operand("conflicts", ("bool",))),
        constraints={"pairs": "`conflicts` has the shape of `candidates`, with the last size repeated."},
        relation=_select_type,
        formula=_select_formula,
        kernel=_select_greedily,
        gradient=lambda call, candidates, conflicts: [None, None],
        draw=_draw_selection,
        traits=Traits(exact=True),
        listed=False,
    ),
)
