"""Operators that read or write evenly spaced elements."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import and_
from typing import Any, Final, NamedTuple

import numpy as np

from ..errors import Trap
from ..types import DTYPES, SIGNED, Size, Tensor, TensorType
from .attributes import Attribute, Axes, Axis, Choice, Integers, Optional
from .axes import AXES_DISTINCT, AXIS_IN_RANGE, axis_indices, same_type_along_axis
from .common_formulas import unchanged
from .definition import Operand, Operator, Require, Settings, require_now
from .drawing import Draw, Proposal
from .formula import Index, Input, Lookup, Output, Scalar, index_value, with_entry
from .indexing import positions, scatter_back
from .sizes import Condition, all_of, ceil_div, larger, select, smaller
from .terms import Backward, Term
from .traits import index_map

# Stands for "to the end", as in TVM.
_FAR: Final = (1 << 63) - 1
# TVM's `strided_set` takes only int32 bounds. No axis of a float tensor that has elements is longer.
_INT32_MAX: Final = (1 << 31) - 1


class _Range(NamedTuple):
    """A Python slice: bounds count from the end if negative, and are clamped."""

    begin: Size
    end: Size
    stride: Size

    def bounds(self, size: Size) -> list[Size]:
        """The first index, and the one at which the steps stop, on an axis of this size."""
        forwards = self.stride > 0
        low, high = select(forwards, 0, -1), select(forwards, size, size - 1)
        return [smaller(larger(select(at < 0, at + size, at), low), high) for at in self[:2]]

    def length(self, require: Require, size: Size) -> Size:
        forwards, (begin, end) = self.stride > 0, self.bounds(size)
        distance = select(forwards, end - begin, begin - end)
        require("ordered", distance >= 0)
        return ceil_div(distance, select(forwards, self.stride, -self.stride))


def _already_checked(name: str, condition: Condition) -> None:
    """The `Require` for a call that is known to be well-typed."""


def slice_ranges(require: Require, attrs: Settings, rank: int) -> dict[int, _Range]:
    """The range of each axis that `strided_slice` cuts."""
    axes: Sequence[int] = range(rank) if attrs.axes is None else axis_indices(require, attrs.axes, rank)

    def entries(values: Sequence[Size]) -> Sequence[Size]:
        require("lengths", len(values) <= rank if attrs.axes is None else len(values) == len(axes))
        return values

    begins, ends = entries(attrs.begin), entries(attrs.end)
    strides = () if attrs.strides is None else entries(attrs.strides)
    require("nonzero-strides", all_of(stride != 0 for stride in strides))
    ranges = {}
    for index, axis in enumerate(axes[: max(len(begins), len(ends), len(strides))]):
        stride = strides[index] if index < len(strides) and attrs.slice_mode == "end" else 1
        begin = begins[index] if index < len(begins) else select(stride > 0, 0, -1)
        end = ends[index] if index < len(ends) else select(stride > 0, _FAR, 0)
        if attrs.slice_mode == "size" and index < len(ends):
            end = select(end < 0, _FAR, smaller(begin + end, _FAR))
        ranges[axis] = _Range(begin, end, stride)
    return ranges


def _strided_slice_type(require: Require, attrs: Settings, data: TensorType) -> TensorType:
    shape = list(data.shape)
    for axis, cut in slice_ranges(require, attrs, data.rank).items():
        shape[axis] = cut.length(require, shape[axis])
    return TensorType(shape, data.dtype)


def _strided_slice_formula(attrs: Settings, out: Output, data: Input) -> Scalar:
    index: list[Index] = list(out.at)
    for axis, cut in slice_ranges(_already_checked, attrs, data.rank).items():
        index[axis] = index[axis] * cut.stride + cut.bounds(data.shape[axis])[0]
    return data[index]


def _strided_slice(attrs: Settings, data: Tensor) -> Any:
    ranges = slice_ranges(require_now, attrs, data.ndim)
    return data[tuple(slice(*ranges[axis]) if axis in ranges else slice(None) for axis in range(data.ndim))]


def _strided_slice_gradient(call: Backward, data: Term) -> list[Term]:
    ranges = slice_ranges(_already_checked, call.attrs, data.rank)
    cuts = [ranges.get(axis, _Range(0, _FAR, 1)) for axis in range(max(ranges, default=-1) + 1)]
    clamped = ([larger(-_INT32_MAX, smaller(cut[part], _INT32_MAX)) for cut in cuts] for part in range(3))
    bounds = [call.builder.constant(each, "int32") for each in clamped]
    return [data.apply("zeros_like").apply("strided_set", call.upstream, *bounds)]


def _draw_plain_slice(source: Draw, data: TensorType) -> Proposal:
    """As importers write one: bounds for every axis, counted from its start, and most axes whole."""
    cut = source.integer(0, data.rank - 1)
    bounds = []
    for axis, size in enumerate(data.shape):
        if size > 1 and (axis == cut or source.chance(25)):
            begin = source.integer(0, size - 1) if source.chance(55) else 0
            end = source.integer(begin + 1, size) if source.chance(55) else size
            bounds.append((begin, end, source.pick((1, 1, 2))))
        else:
            bounds.append((0, size, 1))
    begins, ends, strides = zip(*bounds, strict=True)
    return [data], {"begin": begins, "end": ends, "strides": strides, "axes": None, "slice_mode": "end"}


def _draw_strided_slice(source: Draw) -> Proposal:
    data = source.first(1)
    if source.chance(45):
        return _draw_plain_slice(source, data)
    listed = Axes().draw(source, data.rank) if source.chance(40) else None
    by_size = source.chance(20)
    begins, ends, strides = [], [], []
    for axis in range(source.integer(1, data.rank)) if listed is None else listed:
        size, stride = data.shape[axis], 1 if by_size else source.pick((1, 1, 2, -1, -2, 3))
        low = source.integer(0, size // 2)
        high = size if source.chance(50) else source.integer(min(low + 1, size), size)
        first, last = (low, high) if stride > 0 else (high - 1, low - 1)
        begin, end = (
            at - size if at < 0 or (at < size and source.chance(30)) else at for at in (first, last)
        )
        begins.append(begin)
        ends.append(
            source.pick((high - low, -1)) if by_size else end + 7 * (end == size and source.chance(40))
        )
        strides.append(stride)
    if listed is None and source.chance(25):
        source.pick((strides, ends, begins)).pop()
    bounds = {"begin": tuple(begins), "end": tuple(ends), "strides": tuple(strides)}
    return [data], bounds | {"axes": listed, "slice_mode": "size" if by_size else "end"}


def _strided_set_type(
    require: Require, attrs: Settings, data: TensorType, values: TensorType, *bounds: TensorType
) -> TensorType:
    require("same-dtype", data.dtype == values.dtype)
    require("same-rank", data.rank == values.rank)
    require(
        "vectors", all(each.rank == 1 for each in bounds) and all_of(b.shape[0] <= data.rank for b in bounds)
    )
    return data


def _place_in_slice(axis: int, at: Index, size: Size, bounds: Sequence[Input]) -> tuple[Scalar, Scalar]:
    """Whether an index lies in the slice of its axis, and how many steps after the first."""
    begin, end, stride = (each[[axis]].cast("int64") if each.shape[0] > axis else None for each in bounds)
    stride, length, position = stride or index_value(1), index_value(size), index_value(at)
    forwards = stride.apply("greater", 0)
    low, high = forwards.where(index_value(0), index_value(-1)), forwards.where(length, length - 1)

    def clamped(bound: Scalar) -> Scalar:
        return (
            bound.apply("less", 0).where(bound + length, bound).apply("maximum", low).apply("minimum", high)
        )

    first = (clamped(begin) if begin else forwards.where(low, high)).named(f"first{axis}")
    stop = (clamped(end) if end else forwards.where(high, low)).named(f"stop{axis}")
    steps = (position - first).apply("floor_divide", stride).named(f"k{axis}")
    is_reached = steps.apply("greater_equal", 0) & (first + steps * stride).apply("equal", position)
    is_before_stop = forwards.where(position.apply("less", stop), position.apply("greater", stop))
    return (is_reached & is_before_stop).named(f"inside{axis}"), steps


def _strided_set_formula(attrs: Settings, out: Output, data: Input, values: Input, *bounds: Input) -> Scalar:
    places = [_place_in_slice(axis, at, data.shape[axis], bounds) for axis, at in enumerate(out.at)]
    element = values[[Lookup(steps) for _, steps in places]]
    return reduce(and_, (inside for inside, _ in places)).where(element, data[out.at]) if places else element


def _strided_set(attrs: Settings, data: Tensor, values: Tensor, *bounds: Tensor) -> Tensor:
    if not bounds[2].all():
        raise Trap("strided_set: a stride is zero")
    columns = (bound.tolist() + [None] * (data.ndim - len(bound)) for bound in bounds)
    result = data.copy()
    region: Any = (*map(slice, *columns), ...)
    target = result[region]
    if target.size:
        if any(needed > size for needed, size in zip(target.shape, values.shape, strict=True)):
            raise Trap(
                f"strided_set: a slice of shape {target.shape} is out of range for values {values.shape}"
            )
        target[...] = values[tuple(map(slice, target.shape))]
    return result


def _strided_set_gradient(call: Backward, data: Term, values: Term, *bounds: Term) -> list[Term | None]:
    g = call.upstream
    unwritten = data.apply("zeros_like").cast("int64") - 1
    origins = unwritten.apply("strided_set", positions(values), *bounds)
    written = origins.apply("greater_equal", 0)
    # One spare slot at the end collects what was not written, and is cut off.
    flat = values.apply("reshape", newshape=[-1])
    spare = call.builder.pack([flat, call.builder.constant([0], g.dtype)]).apply("concatenate")
    collected = scatter_back(g, written.where(origins, values.apply("ndarray_size", dtype="int64")), spare)
    from_values = collected.apply("slice_like", flat).apply("reshape_like", values)
    return [written.where(0, g), from_values, None, None, None]


def _draw_strided_set(source: Draw) -> Proposal:
    data = source.first(1, 3)
    values = TensorType([max(1, size - source.chance(10)) for size in data.shape], data.dtype)
    dtype = source.dtype(SIGNED)
    bounds = [TensorType([data.rank - source.chance(25)], dtype) for _ in range(3)]
    return [data, values, *bounds], {}


def _sliced_like(require: Require, attrs: Settings, data: Sequence[Size], like: Sequence[Size]) -> list[Size]:
    axes: Sequence[int] = range(min(len(data), len(like)))
    if attrs.axes is not None:
        require("some-axis", bool(attrs.axes))
        axes = axis_indices(require, attrs.axes, len(data))
        require("like-has-axis", max(axes) < len(like))
    require("fits", all_of(like[axis] <= data[axis] for axis in axes))
    return [like[axis] if axis in axes else size for axis, size in enumerate(data)]


def _slice_like(attrs: Settings, data: Tensor, like: Tensor) -> Any:
    return data[tuple(map(slice, _sliced_like(require_now, attrs, data.shape, like.shape)))]


def _slice_like_gradient(call: Backward, data: Term, like: Term) -> list[Term | None]:
    g, defaults = call.upstream, call.builder.constant([], "int32")
    ends = g.apply("shape_of", dtype="int32")
    return [data.apply("zeros_like").apply("strided_set", g, defaults, ends, defaults), None]


def _draw_slice_like(source: Draw) -> Proposal:
    data = source.first(1)
    shape = [source.integer(min(size, 1), size) for size in data.shape] + [source.size()]
    dtype = source.dtype(DTYPES) if source.chance(20) else data.dtype
    return [data, TensorType(shape[: data.rank + source.pick((0, 0, 0, -1, 1))], dtype)], {}


def _reverse_formula(attrs: Settings, out: Output, data: Input) -> Scalar:
    return data[with_entry(out.at, attrs.axis, data.shape[attrs.axis] - 1 - out.at[attrs.axis])]


OPERATORS = (
    Operator(
        name="strided_slice",
        summary="On each axis, the elements from `begin` up to but without `end`, in steps of `strides`. As "
        "in Python, a negative bound counts from the end, and bounds are clamped. A missing stride is 1, a "
        "missing begin is where the steps start, and a missing end is the axis's end, or 0 for a negative "
        "stride.",
        operands=(Operand("data"),),
        attributes=(
            Attribute("begin", Integers(), summary="The first index on each axis."),
            Attribute("end", Integers(), summary="The index at which to stop, or a size: see `slice_mode`."),
            Attribute("strides", Optional(Integers()), None, "The step on each axis."),
            Attribute(
                "slice_mode",
                Choice("end", "size"),
                "end",
                'With "size", `end` is added to `begin`, a negative one means all the rest, and steps are 1.',
            ),
            Attribute(
                "axes", Optional(Axes()), None, "The axes that the lists speak of. None means 0, 1, ..."
            ),
        ),
        constraints=AXIS_IN_RANGE
        | AXES_DISTINCT
        | {
            "lengths": "Each list is as long as `axes` or, without `axes`, no longer than the data's rank.",
            "nonzero-strides": "No stride is 0.",
            "ordered": "No end lies before its begin, in the direction of the stride.",
        },
        relation=_strided_slice_type,
        formula=_strided_slice_formula,
        kernel=_strided_slice,
        gradient=_strided_slice_gradient,
        draw=_draw_strided_slice,
        traits=index_map(0),
    ),
    Operator(
        name="strided_set",
        summary="`data` with a slice overwritten: the slice's element at each index becomes that of "
        "`values`. The last three operands give a Python slice per axis, and may stop short. It traps on a "
        "stride of 0, or if `values` lacks an element that is needed.",
        operands=(
            Operand("data"),
            Operand("values"),
            Operand("begin", SIGNED, domain=lambda *_: (0, 1)),
            Operand("end", SIGNED, domain=lambda *_: (-1, 4)),
            Operand("strides", SIGNED, domain=lambda *_: (1, 2)),
        ),
        constraints={
            "same-dtype": "`data` and `values` have the same dtype.",
            "same-rank": "`data` and `values` have the same rank.",
            "vectors": "`begin`, `end` and `strides` are vectors no longer than the data's rank.",
        },
        relation=_strided_set_type,
        formula=_strided_set_formula,
        kernel=_strided_set,
        gradient=_strided_set_gradient,
        may_trap=lambda *_: True,
        draw=_draw_strided_set,
        traits=index_map(0, 1),
    ),
    Operator(
        name="slice_like",
        summary="The leading part of `data` that has the sizes of `like` on the given axes.",
        operands=(Operand("data"), Operand("like")),
        attributes=(
            Attribute(
                "axes", Optional(Axes()), None, "Axes of the data. None means all that both tensors have."
            ),
        ),
        constraints={"some-axis": "`axes` is not an empty list."}
        | AXIS_IN_RANGE
        | AXES_DISTINCT
        | {
            "like-has-axis": "`like` has each of the axes, counted from the front.",
            "fits": "On those axes, `like` is no larger than the data.",
        },
        relation=lambda require, attrs, data, like: TensorType(
            _sliced_like(require, attrs, data.shape, like.shape), data.dtype
        ),
        formula=unchanged,
        kernel=_slice_like,
        gradient=_slice_like_gradient,
        draw=_draw_slice_like,
        traits=index_map(0, type_only=(1,)),
    ),
    Operator(
        name="reverse",
        summary="Reverses the order of the elements along an axis.",
        operands=(Operand("data"),),
        attributes=(Attribute("axis", Axis(), summary="The axis to reverse."),),
        constraints=AXIS_IN_RANGE,
        relation=same_type_along_axis,
        formula=_reverse_formula,
        kernel=lambda attrs, data: np.flip(data, attrs.axis),
        gradient=lambda call, data: [call.upstream.apply("reverse", axis=call.attrs.axis)],
        traits=index_map(0),
    ),
)
