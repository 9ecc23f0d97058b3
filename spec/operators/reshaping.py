"""Operators that change a tensor's shape or the order of its axes."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Final

import numpy as np

from ..limits import MAX_RANK
from ..types import DTYPES, Size, TensorType
from .attributes import Attribute, Axes, Axis, Cases, Count, Flag, Integers, Optional
from .axes import AXES_DISTINCT, AXIS_IN_RANGE, RANK_LIMIT, axis_index, axis_indices
from .common_formulas import reshaped
from .definition import Operand, Operator, Require, Settings, require_now
from .drawing import Draw, Proposal
from .formula import Input, Output, Scalar
from .sizes import all_of, any_of, product
from .terms import Backward, Term
from .traits import index_map, reshaping

_COPY, _INFER, _COPY_REST, _MERGE, _SPLIT = 0, -1, -2, -3, -4
_SAME_COUNT: Final = {"same-count": "The result has as many elements as the data."}


@dataclass(frozen=True)
class _NewShape(Integers):
    minimum: int | None = _SPLIT

    def cover(self, cases: Cases) -> tuple[Size, ...]:
        # Each entry multiplies a proof's cases by six, and three entries are enough for every code.
        return tuple(
            cases.integer(self.minimum) for _ in range(cases.each(range(min(cases.max_rank, 3) + 1)))
        )


@dataclass
class _ShapeReader:
    """The state of reading `newshape`, whose entries consume the data's axes from the left."""

    require: Require
    unread: deque[Size]
    result: list[Size] = field(default_factory=list)
    carried: list[Size] = field(default_factory=list)
    skipped: list[Size] = field(default_factory=list)
    stated: list[Size] = field(default_factory=list)
    inferred_at: int | None = None

    def carry(self) -> Size:
        self.require("source-axis", bool(self.unread))
        self.carried.append(self.unread.popleft())
        return self.carried[-1]

    def skip(self) -> None:
        if self.unread:
            self.skipped.append(self.unread.popleft())

    def split(self, parts: Sequence[Size]) -> tuple[Size, Size]:
        self.require("split-parts", len(parts) == 2)
        (first, second), whole = parts, self.carry()
        if first == _INFER:
            self.require("split-parts", second > 0)
            first = whole // second
        elif second == _INFER:
            self.require("split-parts", first > 0)
            second = whole // first
        self.require("split-parts", (first >= 0) & (second >= 0) & (first * second == whole))
        return first, second

    def finish(self) -> list[Size]:
        available, stated = product([*self.skipped, *self.unread]), product(self.stated)
        if self.inferred_at is not None:
            self.require("one-inferred", all_of(size > 0 for size in self.stated))
            self.result[self.inferred_at] = available // stated
        fits = available == stated if self.inferred_at is None else available % stated == 0
        self.require("same-count", fits | any_of(size == 0 for size in self.carried))
        return self.result


def _new_shape(require: Require, shape: Sequence[Size], codes: Sequence[Size], allowzero: bool) -> list[Size]:
    reading, pending = _ShapeReader(require, deque(shape)), deque(codes)
    while pending:
        code = pending.popleft()
        if code >= (0 if allowzero else 1):
            reading.skip()
            reading.stated.append(code)
            reading.result.append(code)
        elif code == _COPY:
            reading.result.append(reading.carry())
        elif code == _INFER:
            require("one-inferred", reading.inferred_at is None)
            reading.skip()
            reading.inferred_at = len(reading.result)
            reading.result.append(None)
        elif code == _COPY_REST:
            reading.result += [reading.carry() for _ in range(len(reading.unread))]
        elif code == _MERGE:
            reading.result.append(reading.carry() * reading.carry())
        else:
            reading.result += reading.split([pending.popleft() for _ in range(min(2, len(pending)))])
        require("rank-limit", len(reading.result) <= MAX_RANK)
    return reading.finish()


def _factors(source: Draw, count: int) -> list[int]:
    """Up to four sizes whose product is `count`."""
    sizes = []
    for _ in range(source.integer(0, 3)):
        sizes.append(source.pick([size for size in (1, 2, 3, 4, 5, 6) if count % size == 0]))
        count //= sizes[-1]
    return sizes if count == 1 else [*sizes, count]


def _draw_codes(source: Draw, shape: Sequence[int]) -> list[int]:
    codes: list[int] = []
    unread = list(shape)
    while unread and source.chance(45):
        code, size = source.pick((_COPY, _COPY, _MERGE, _SPLIT, _COPY_REST)), unread.pop(0)
        if code == _COPY_REST:
            return [*codes, code]
        if code == _SPLIT:
            part = 2 if size % 2 == 0 else 1
            codes += [code, *source.pick(((part, _INFER), (_INFER, part), (part, size // part)))]
        elif code == _MERGE and unread:
            codes.append(code)
            del unread[0]
        else:
            codes.append(_COPY)
    stated = _factors(source, product(unread))
    if stated and source.chance(40):
        stated[source.integer(0, len(stated) - 1)] = _INFER
    return codes + stated


def _reshape(name: str, summary: str, direction: int) -> Operator:
    def shape_after(require: Require, attrs: Settings, shape: Sequence[Size]) -> list[Size]:
        return _new_shape(require, shape[::direction], attrs.newshape[::direction], attrs.allowzero)[
            ::direction
        ]

    def draw(source: Draw) -> Proposal:
        data = source.first()
        codes = _draw_codes(source, data.shape[::direction])[::direction]
        return [data], {"newshape": tuple(codes), "allowzero": source.chance(60 if 0 in data.shape else 10)}

    return Operator(
        name=name,
        summary=summary,
        operands=(Operand("data"),),
        attributes=(
            Attribute("newshape", _NewShape(), summary="Sizes, and codes from -4 to 0."),
            Attribute("allowzero", Flag(), False, "Read 0 as a size, not as a code."),
        ),
        constraints={
            "source-axis": "The codes 0, -3 and -4 find the data's axes that they read.",
            "split-parts": "-4 is followed by two sizes whose product is the size that it splits; one may "
            "be -1.",
            "one-inferred": "-1 stands at most once, and not beside a size of 0.",
        }
        | RANK_LIMIT
        | _SAME_COUNT,
        relation=lambda require, attrs, data: TensorType(shape_after(require, attrs, data.shape), data.dtype),
        formula=reshaped,
        kernel=lambda attrs, data: data.reshape(shape_after(require_now, attrs, data.shape)),
        gradient=lambda call, data: [call.upstream.apply("reshape_like", data)],
        draw=draw,
        traits=reshaping(),
    )


class _Boundary(Axis):
    def cover(self, cases: Cases) -> int:
        # A proof tries all combinations of four of these, so above rank 2 it skips negative ones.
        return super().cover(cases) if cases.max_rank <= 2 else cases.each(range(cases.rank + 1))


def _span(require: Require, begin: int, end: int | None, rank: int) -> slice:
    first, last = (each + rank if each < 0 else each for each in (begin, rank if end is None else end))
    require("spans-in-range", 0 <= first <= last <= rank)
    return slice(first, last)


def _shape_like(require: Require, attrs: Settings, data: Sequence[Size], like: Sequence[Size]) -> list[Size]:
    shape = list(data)
    replaced = _span(require, attrs.lhs_begin, attrs.lhs_end, len(data))
    shape[replaced] = like[_span(require, attrs.rhs_begin, attrs.rhs_end, len(like))]
    require("rank-limit", len(shape) <= MAX_RANK)
    require("same-count", product(shape) == product(data))
    return shape


def _draw_reshape_like(source: Draw) -> Proposal:
    data = source.first()
    dtype = source.dtype(DTYPES) if source.chance(20) else data.dtype
    if not source.chance(50):
        whole = {"lhs_begin": 0, "lhs_end": None, "rhs_begin": 0, "rhs_end": None}
        return [data, TensorType(_factors(source, product(data.shape)), dtype)], whole
    begin = source.integer(0, data.rank)
    end = source.integer(begin, data.rank)
    before, middle = source.shape(0, 1), _factors(source, product(data.shape[begin:end]))
    like = TensorType([*before, *middle, *source.shape(0, 1)], dtype)
    bounds = {
        "lhs_begin": (begin, data.rank),
        "lhs_end": (end, data.rank),
        "rhs_begin": (len(before), like.rank),
        "rhs_end": (len(before) + len(middle), like.rank),
    }
    return [data, like], {
        name: at if at == rank else source.maybe_negative(at, rank) for name, (at, rank) in bounds.items()
    }


def _expand_dims_type(require: Require, attrs: Settings, data: TensorType) -> TensorType:
    axis = axis_index(require, attrs.axis, data.rank + 1)
    require("rank-limit", data.rank + attrs.num_newaxis <= MAX_RANK)
    return TensorType(data.shape[:axis] + (1,) * attrs.num_newaxis + data.shape[axis:], data.dtype)


def _new_axes(attrs: Settings, rank: int) -> tuple[int, ...]:
    first = attrs.axis % (rank + 1)
    return tuple(range(first, first + attrs.num_newaxis))


def _squeeze_type(require: Require, attrs: Settings, data: TensorType) -> TensorType:
    if attrs.axis is None:
        return TensorType([size for size in data.shape if size != 1], data.dtype)
    axes = axis_indices(require, attrs.axis, data.rank)
    require("size-one", all_of(data.shape[axis] == 1 for axis in axes))
    return TensorType([size for axis, size in enumerate(data.shape) if axis not in axes], data.dtype)


def _squeeze_formula(attrs: Settings, out: Output, data: Input) -> Scalar:
    if attrs.axis is None:
        return reshaped(attrs, out, data)
    removed, kept = {axis % data.rank for axis in attrs.axis}, iter(out.at)
    return data[[0 if axis in removed else next(kept) for axis in range(data.rank)]]


def _draw_squeeze(source: Draw) -> Proposal:
    data = source.first()
    ones = [source.maybe_negative(axis, data.rank) for axis, size in enumerate(data.shape) if size == 1]
    return [data], {"axis": tuple(axis for axis in ones if source.chance(75)) if source.chance(75) else None}


def _transpose_type(require: Require, attrs: Settings, data: TensorType) -> TensorType:
    if attrs.axes is None:
        return TensorType(data.shape[::-1], data.dtype)
    require("every-axis", len(attrs.axes) == data.rank)
    return TensorType([data.shape[axis] for axis in axis_indices(require, attrs.axes, data.rank)], data.dtype)


def _transpose_formula(attrs: Settings, out: Output, data: Input) -> Scalar:
    axes = range(data.rank)[::-1] if attrs.axes is None else [axis % data.rank for axis in attrs.axes]
    return data[[out.at[axes.index(axis)] for axis in range(data.rank)]]


def _transpose_gradient(call: Backward, data: Term) -> list[Term]:
    axes: Any = call.attrs.axes
    inverse = None if axes is None else sorted(range(data.rank), key=lambda index: axes[index] % data.rank)
    return [call.upstream.apply("transpose", axes=inverse)]


OPERATORS = (
    _reshape(
        "reshape",
        "The same elements in row-major order, under a new shape. `newshape` is read from the left, and each "
        "entry uses up an axis of the data. Besides sizes it has codes: 0 copies a size, -1 is whatever "
        "makes the count right, -2 copies all remaining sizes, -3 multiplies two sizes, and -4 splits one "
        "into the next two entries.",
        1,
    ),
    _reshape(
        "contrib_reverse_reshape", "`reshape`, with `newshape` and the data's axes read from the right.", -1
    ),
    Operator(
        name="reshape_like",
        summary="`reshape` to the data's shape with the axes from `lhs_begin` to `lhs_end` replaced by "
        "those of `like` from `rhs_begin` to `rhs_end`: by default, to the shape of `like`.",
        operands=(Operand("data"), Operand("like")),
        attributes=(
            Attribute("lhs_begin", _Boundary(), 0, "The first axis of the data that is replaced."),
            Attribute("lhs_end", Optional(_Boundary()), None, "The first that is not. None means the rank."),
            Attribute("rhs_begin", _Boundary(), 0, "The first axis of `like` that is used."),
            Attribute("rhs_end", Optional(_Boundary()), None, "The first that is not. None means the rank."),
        ),
        constraints={"spans-in-range": "Each span lies within its tensor's axes, and does not run backwards."}
        | RANK_LIMIT
        | _SAME_COUNT,
        relation=lambda require, attrs, data, like: TensorType(
            _shape_like(require, attrs, data.shape, like.shape), data.dtype
        ),
        formula=reshaped,
        kernel=lambda attrs, data, like: data.reshape(
            _shape_like(require_now, attrs, data.shape, like.shape)
        ),
        gradient=lambda call, data, like: [call.upstream.apply("reshape_like", data), None],
        draw=_draw_reshape_like,
        traits=reshaping(type_only=(1,)),
    ),
    Operator(
        name="expand_dims",
        summary="Inserts axes of size 1.",
        operands=(Operand("data"),),
        attributes=(
            Attribute("axis", Axis(extra=1), summary="Where to insert them: 0 is the front and -1 the end."),
            Attribute("num_newaxis", Count(), 1, "How many to insert."),
        ),
        constraints={"axis-in-range": "For data of rank r, `axis` is from -r - 1 to r."} | RANK_LIMIT,
        relation=_expand_dims_type,
        formula=reshaped,
        kernel=lambda attrs, data: np.expand_dims(data, _new_axes(attrs, data.ndim)),
        gradient=lambda call, data: [call.upstream.apply("squeeze", axis=_new_axes(call.attrs, data.rank))],
        traits=reshaping(),
    ),
    Operator(
        name="squeeze",
        summary="Removes axes of size 1.",
        operands=(Operand("data"),),
        attributes=(
            Attribute("axis", Optional(Axes()), None, "The axes to remove. None means all of size 1."),
        ),
        constraints=AXIS_IN_RANGE | AXES_DISTINCT | {"size-one": "Each listed axis has size 1."},
        relation=_squeeze_type,
        formula=_squeeze_formula,
        kernel=lambda attrs, data: np.squeeze(data, attrs.axis),
        gradient=lambda call, data: [call.upstream.apply("reshape_like", data)],
        draw=_draw_squeeze,
        traits=reshaping(),
    ),
    Operator(
        name="transpose",
        summary="Reorders the axes: axis `i` of the result is axis `axes[i]` of the data.",
        operands=(Operand("data"),),
        attributes=(
            Attribute("axes", Optional(Axes(permutation=True)), None, "The new order. None reverses."),
        ),
        constraints={"every-axis": "`axes` has one entry per axis."} | AXIS_IN_RANGE | AXES_DISTINCT,
        relation=_transpose_type,
        formula=_transpose_formula,
        kernel=lambda attrs, data: data.transpose(attrs.axes),
        gradient=_transpose_gradient,
        traits=index_map(0),
    ),
)
