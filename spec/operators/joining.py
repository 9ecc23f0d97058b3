"""Operators that concatenate, stack, split or repeat tensors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, pairwise
from typing import Final

import numpy as np

from ..limits import MAX_RANK
from ..types import Size, TensorType, TupleType
from .attributes import Attribute, Axis, Count, Either, Integer, Integers
from .axes import AXIS_IN_RANGE, RANK_LIMIT, axis_index, padded, with_size, without_axis
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .formula import Index, Input, Output, Scalar, Within, cases, with_entry
from .precision import in_float32
from .sizes import all_of, best_known, same_shape
from .terms import Backward, Term
from .traits import index_map

_MAX_SECTIONS: Final = 1 << 16
_SAME_DTYPE_AND_RANK: Final = {
    "same-dtype": "The tensors have the same dtype.",
    "same-rank": "The tensors have the same rank.",
}


def _checked_fields(require: Require, data: TupleType) -> list[TensorType]:
    tensors = [field for field in data.fields if isinstance(field, TensorType)]
    require("same-dtype", all(each.dtype == tensors[0].dtype for each in tensors))
    require("same-rank", all(each.rank == tensors[0].rank for each in tensors))
    return tensors


def _common_shape(require: Require, shapes: Sequence[Sequence[Size]]) -> list[Size]:
    common = [reduce(best_known, sizes) for sizes in zip(*shapes, strict=True)]
    require("same-sizes", all_of(same_shape(shape, common) for shape in shapes))
    return common


def _concatenate_type(require: Require, attrs: Settings, data: TupleType) -> TensorType:
    tensors = _checked_fields(require, data)
    axis = axis_index(require, attrs.axis, tensors[0].rank)
    shape = _common_shape(require, [without_axis(each.shape, axis) for each in tensors])
    shape.insert(axis, sum(each.shape[axis] for each in tensors))
    return TensorType(shape, tensors[0].dtype)


def _first_below(at: Index, ends: Sequence[Size], parts: Sequence[Scalar]) -> Scalar:
    """The first part whose end is above `at`. It halves the list, so that the term is shallow."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    early, late = _first_below(at, ends[:half], parts[:half]), _first_below(at, ends[half:], parts[half:])
    return cases([Within(at, 0, ends[half - 1])], early, late)


def _concatenate_formula(attrs: Settings, out: Output, data: Sequence[Input]) -> Scalar:
    at, bounds = out.at[attrs.axis], [0, *accumulate(each.shape[attrs.axis] for each in data)]
    parts = [x[with_entry(out.at, attrs.axis, at - start)] for x, start in zip(data, bounds, strict=False)]
    return _first_below(at, bounds[1:], parts)


def _concatenate_gradient(call: Backward, data: Term) -> list[list[Term]]:
    # It uses slices, because `split` cannot give an empty part.
    axis = call.attrs.axis % call.upstream.rank
    bounds = pairwise(accumulate((field.shape[axis] for field in data), initial=0))
    return [
        [
            call.upstream.apply("strided_slice", begin=[a], end=[b], strides=[1], axes=[axis])
            for a, b in bounds
        ]
    ]


def _draw_concatenate(source: Draw) -> Proposal:
    first = source.first(1)
    axis = source.axis(first.rank)
    others = (with_size(first.shape, axis, source.size()) for _ in range(source.pick((1, 2, 1, 0, 3))))
    return [TupleType([first, *(TensorType(shape, first.dtype) for shape in others)])], {"axis": axis}


def _stack_type(require: Require, attrs: Settings, data: TupleType) -> TensorType:
    tensors = _checked_fields(require, data)
    axis = axis_index(require, attrs.axis, tensors[0].rank + 1)
    require("rank-limit", tensors[0].rank < MAX_RANK)
    shape = _common_shape(require, [each.shape for each in tensors])
    shape.insert(axis, len(tensors))
    return TensorType(shape, tensors[0].dtype)


def _stack_formula(attrs: Settings, out: Output, data: Sequence[Input]) -> Scalar:
    index = list(out.at)
    at = index.pop(attrs.axis)
    return _first_below(at, range(1, len(data) + 1), [each[index] for each in data])


def _stack_gradient(call: Backward, data: Term) -> list[list[Term]]:
    axis = call.attrs.axis
    layers = call.upstream.apply("split", indices_or_sections=len(data.type.parts), axis=axis)
    return [[layer.apply("squeeze", axis=[axis]) for layer in layers]]


def _split_type(require: Require, attrs: Settings, data: TensorType) -> TupleType:
    axis, cuts = axis_index(require, attrs.axis, data.rank), attrs.indices_or_sections
    whole = data.shape[axis]
    if isinstance(cuts, tuple):
        sizes = [end - begin for begin, end in pairwise((0, *cuts, whole))]
        require("indices-ascend", not cuts or all_of(size > 0 for size in sizes))
    else:
        require("section-limit", cuts <= _MAX_SECTIONS)
        require("divisible", whole % cuts == 0)
        sizes = [whole // cuts] * cuts
    return TupleType(TensorType(with_size(data.shape, axis, size), data.dtype) for size in sizes)


def _split_formula(attrs: Settings, out: Output, data: Input) -> Scalar:
    cuts = attrs.indices_or_sections
    start = (0, *cuts)[out.field] if isinstance(cuts, tuple) else out.field * out.shape[attrs.axis]
    return data[with_entry(out.at, attrs.axis, out.at[attrs.axis] + start)]


def _draw_split(source: Draw) -> Proposal:
    data = source.first(1)
    axis = max((source.axis(data.rank) for _ in range(2)), key=lambda each: data.shape[each])
    whole = data.shape[axis]
    sections = source.pick([count for count in (2, 3, 4, 5, 1) if whole % count == 0])
    indices = tuple(index for index in range(1, min(whole, 6)) if source.chance(60))
    return [data], {
        "axis": axis,
        "indices_or_sections": indices if indices and source.chance(60) else sections,
    }


def _tile_type(require: Require, attrs: Settings, data: TensorType) -> TensorType:
    rank = max(data.rank, len(attrs.reps))
    require("rank-limit", rank <= MAX_RANK)
    pairs = zip(padded(data.shape, rank), padded(attrs.reps, rank), strict=True)
    return TensorType([size * copies for size, copies in pairs], data.dtype)


def _tile_formula(attrs: Settings, out: Output, data: Input) -> Scalar:
    return data[[at % size for at, size in zip(out.at[len(out.at) - data.rank :], data.shape, strict=True)]]


def _sum_copies(gradient: Term, axis: int, copies: Size, *, adjacent: bool) -> Term:
    """Split an axis into the copies and the original size, and sum over the copies."""
    parts = (-1, copies) if adjacent else (copies, -1)
    return gradient.apply("reshape", newshape=[0] * axis + [-4, *parts, -2]).apply(
        "sum", axis=[axis + adjacent]
    )


def _tile_gradient(call: Backward, data: Term) -> list[Term]:
    gradient = call.upstream
    for axis, copies in enumerate(call.attrs.reps, gradient.rank - len(call.attrs.reps)):
        gradient = _sum_copies(gradient, axis, copies, adjacent=False)
    added = range(gradient.rank - data.rank)
    return [gradient.apply("squeeze", axis=added) if added else gradient]


def _repeat_type(require: Require, attrs: Settings, data: TensorType) -> TensorType:
    axis = axis_index(require, attrs.axis, data.rank)
    return TensorType(with_size(data.shape, axis, data.shape[axis] * attrs.repeats), data.dtype)


def _repeat_formula(attrs: Settings, out: Output, data: Input) -> Scalar:
    return data[with_entry(out.at, attrs.axis, out.at[attrs.axis] // attrs.repeats)]


def _repeat_gradient(call: Backward, data: Term) -> list[Term]:
    return [_sum_copies(call.upstream, call.attrs.axis % data.rank, call.attrs.repeats, adjacent=True)]


OPERATORS = (
    Operator(
        name="concatenate",
        summary="Joins tensors along an axis that they have.",
        operands=(Operand("data", is_tuple=True),),
        attributes=(Attribute("axis", Axis(), 0, "The axis to join along."),),
        constraints=_SAME_DTYPE_AND_RANK
        | AXIS_IN_RANGE
        | {"same-sizes": "The tensors have equal sizes on every other axis."},
        relation=_concatenate_type,
        formula=_concatenate_formula,
        kernel=lambda attrs, data: np.concatenate(data, attrs.axis),
        gradient=_concatenate_gradient,
        draw=_draw_concatenate,
        traits=index_map(0),
    ),
    Operator(
        name="stack",
        summary="Joins tensors of one shape along a new axis.",
        operands=(Operand("data", is_tuple=True),),
        attributes=(Attribute("axis", Axis(extra=1), 0, "The new axis, among the result's."),),
        constraints=_SAME_DTYPE_AND_RANK
        | {"axis-in-range": "For tensors of rank r, `axis` is from -r - 1 to r."}
        | RANK_LIMIT
        | {"same-sizes": "The tensors have equal sizes on every axis."},
        relation=_stack_type,
        formula=_stack_formula,
        kernel=lambda attrs, data: np.stack(data, attrs.axis),
        gradient=_stack_gradient,
        draw=lambda source: ([TupleType([source.first(0, 3)] * source.pick((2, 3, 1)))], {}),
        traits=index_map(0),
    ),
    Operator(
        name="split",
        summary="Cuts a tensor along an axis, into a tuple of parts.",
        operands=(Operand("data"),),
        attributes=(
            Attribute(
                "indices_or_sections",
                Either(Count(1), Integers()),
                summary="The number of equal parts, or the index at which each part but the first begins.",
            ),
            Attribute("axis", Axis(), 0, "The axis to cut."),
        ),
        constraints=AXIS_IN_RANGE
        | {
            "indices-ascend": "The indices ascend strictly, from above 0 to below the axis's size.",
            "section-limit": f"There are at most {_MAX_SECTIONS} equal parts.",
            "divisible": "The number of equal parts divides the axis's size.",
        },
        relation=_split_type,
        formula=_split_formula,
        kernel=lambda attrs, data: np.split(data, attrs.indices_or_sections, attrs.axis),
        gradient=lambda call, data: [call.upstream.apply("concatenate", axis=call.attrs.axis)],
        draw=_draw_split,
        traits=index_map(0),
    ),
    Operator(
        name="tile",
        summary="Repeats the whole tensor along each axis. The shorter of the shape and `reps` gets leading "
        "ones.",
        operands=(Operand("data"),),
        attributes=(Attribute("reps", Integers(minimum=1), summary="The number of copies along each axis."),),
        constraints=RANK_LIMIT,
        relation=_tile_type,
        formula=_tile_formula,
        kernel=lambda attrs, data: np.tile(data, attrs.reps),
        gradient=in_float32("tile", _tile_gradient),
        draw=lambda source: ([source.first(0, 3)], {}),
        traits=index_map(0),
    ),
    Operator(
        name="repeat",
        summary="Repeats each element in place, along an axis.",
        operands=(Operand("data"),),
        attributes=(
            Attribute("repeats", Integer(minimum=1), summary="The number of copies."),
            Attribute("axis", Axis(), summary="The axis that grows."),
        ),
        constraints=AXIS_IN_RANGE,
        relation=_repeat_type,
        formula=_repeat_formula,
        kernel=lambda attrs, data: np.repeat(data, attrs.repeats, attrs.axis),
        gradient=_repeat_gradient,
        traits=index_map(0),
    ),
)
