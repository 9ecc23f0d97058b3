"""Operators that make a tensor from a shape, a scalar or another tensor's type, and the casts."""

from __future__ import annotations

import math
from typing import Any, Final

import numpy as np

from ..types import DTYPES, FLOATS, HALF_FLOATS, NUMBERS, Size, Tensor, TensorType
from .attributes import Attribute, Cases, Dtype, Either, Integer, Number, Optional, Shape
from .common_formulas import filled, unchanged
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .formula import Input, Output, Scalar, cases, count, equals, index_value
from .numerics import convert, widened
from .precision import cast_back, sum_back
from .sizes import ceil_div, product, select
from .terms import Backward, Term
from .traits import Fusion, Traits, index_map, linear, reshaping
from .unary import same_type

_SHAPE: Final = Attribute("shape", Shape(), summary="The result's shape.")
_DTYPE: Final = Attribute("dtype", Dtype(), summary="The result's dtype.")
_NUMBER_DTYPE: Final = Attribute("dtype", Dtype(NUMBERS), summary="The result's dtype.")
_SCALAR_FILL: Final = {"scalar-fill": "`fill_value` is a scalar."}


def _constant_tensors(name: str, value: int) -> tuple[Operator, Operator]:
    by_attributes = Operator(
        name=name,
        summary=f"A tensor whose elements are all {value}.",
        operands=(),
        attributes=(_SHAPE, _DTYPE),
        relation=lambda require, attrs: TensorType(attrs.shape, attrs.dtype),
        formula=filled(value),
        kernel=lambda attrs: np.full(attrs.shape, value, attrs.dtype),
        gradient=lambda call: [],
        traits=Traits(exact=True, fusion=Fusion.ELEMENTWISE),
    )
    by_example = Operator(
        name=f"{name}_like",
        summary=f"A tensor of the operand's type whose elements are all {value}.",
        operands=(Operand("like"),),
        relation=same_type,
        formula=filled(value),
        kernel=lambda attrs, like: np.full(like.shape, value, like.dtype),
        gradient=lambda call, like: [None],
        traits=Traits(type_only=(0,), exact=True, fusion=Fusion.ELEMENTWISE),
    )
    return by_attributes, by_example


def _full_type(require: Require, attrs: Settings, fill_value: TensorType) -> TensorType:
    require("scalar-fill", fill_value.rank == 0)
    return TensorType(attrs.shape, attrs.dtype or fill_value.dtype)


def _full_like_type(
    require: Require, attrs: Settings, like: TensorType, fill_value: TensorType
) -> TensorType:
    require("scalar-fill", fill_value.rank == 0)
    return like


def _draw_full_like(source: Draw) -> Proposal:
    like = source.first()
    return [like, TensorType((), source.dtype(DTYPES) if source.chance(25) else like.dtype)], {}


class _Bound(Either):
    def cover(self, cases: Cases) -> Size:
        return cases.integer(None)


_BOUND: Final = _Bound(Integer(), Number())


def _arange_type(require: Require, attrs: Settings, *bounds: TensorType) -> TensorType:
    require("scalars", all(bound.rank == 0 for bound in bounds))
    require("finite", all(math.isfinite(each) for each in _range(attrs) if isinstance(each, float)))
    require("nonzero-step", attrs.step != 0)
    length = _arange_count(attrs)
    require("ordered", length >= 0)
    return TensorType([length], attrs.dtype)


def _range(attrs: Settings) -> tuple[Any, Any, Any]:
    return attrs.start, attrs.stop, attrs.step


def _arange_count(attrs: Settings) -> Size:
    start, stop, step = _range(attrs)
    if any(isinstance(each, float) for each in (start, stop, step)):
        return math.ceil(max(-(2.0**63), min((float(stop) - float(start)) / float(step), 2.0**63)))
    return ceil_div(select(step > 0, stop - start, start - stop), select(step > 0, step, -step))


def _arange_formula(attrs: Settings, out: Output, start: Input, stop: Input, step: Input) -> Scalar:
    wide = "float32" if out.dtype in HALF_FLOATS else out.dtype
    first, distance = (each[()].cast(out.dtype).cast(wide) for each in (start, step))
    return (first + index_value(out.at[0]).cast(wide) * distance).cast(out.dtype)


def _arange(attrs: Settings, start: Tensor, stop: Tensor, step: Tensor) -> Any:
    first, distance = (widened(convert(each, attrs.dtype)) for each in (start, step))
    return (first + np.arange(_arange_count(attrs)).astype(first.dtype) * distance).astype(attrs.dtype)


def _arange_gradient(call: Backward, start: Term, stop: Term, step: Term) -> list[Term | None]:
    g = call.upstream.widened()
    positions = call.builder.iota(g.shape[0], g.dtype)
    return [sum_back(g, start), None, sum_back(g * positions, step)]


def _draw_arange(source: Draw) -> Proposal:
    scalar = source.first(0, 0)
    start, step = source.integer(0, 4) - 2, source.pick((1, 2, -1, 3, -2))
    bounds = (
        start,
        start + step * source.size() - source.integer(0, abs(step) - 1) * (step // abs(step)),
        step,
    )
    values = [each / 2 for each in bounds] if scalar.dtype in FLOATS else bounds
    attrs: dict[str, Any] = dict(zip(("start", "stop", "step"), values, strict=True))
    return [scalar] * 3, attrs if source.chance(20) else attrs | {"dtype": scalar.dtype}


def _shape_formula(attrs: Settings, out: Output, data: Input) -> Scalar:
    *others, size = [*map(index_value, data.shape or [0])]
    for axis, other in reversed(list(enumerate(others))):
        size = cases([equals(out.at[0], axis)], other, size)
    return size.cast(out.dtype)


OPERATORS = (
    *_constant_tensors("zeros", 0),
    *_constant_tensors("ones", 1),
    Operator(
        name="full",
        summary="A tensor whose elements are all `fill_value`, cast to the result's dtype.",
        operands=(Operand("fill_value"),),
        attributes=(
            _SHAPE,
            Attribute("dtype", Optional(Dtype()), None, "The result's dtype, or the value's."),
        ),
        constraints=_SCALAR_FILL,
        relation=_full_type,
        formula=lambda attrs, out, value: value[()].cast(out.dtype),
        kernel=lambda attrs, value: np.full(attrs.shape, convert(value, attrs.dtype or value.dtype)),
        gradient=lambda call, value: [sum_back(call.upstream, value)],
        draw=lambda source: ([source.first(0, 0)], {}),
        traits=index_map(0, converts=(0,), fusion=Fusion.ELEMENTWISE),
    ),
    Operator(
        name="full_like",
        summary="A tensor of the type of `like` whose elements are all `fill_value`, cast to that dtype.",
        operands=(Operand("like"), Operand("fill_value")),
        constraints=_SCALAR_FILL,
        relation=_full_like_type,
        formula=lambda attrs, out, like, value: value[()].cast(out.dtype),
        kernel=lambda attrs, like, value: np.full(like.shape, convert(value, like.dtype)),
        gradient=lambda call, like, value: [None, sum_back(call.upstream, value)],
        draw=_draw_full_like,
        traits=index_map(1, converts=(1,), type_only=(0,), fusion=Fusion.ELEMENTWISE),
    ),
    Operator(
        name="arange",
        summary="The vector of `start + i * step`, with both operands cast to `dtype`. As in TVM, the "
        "attributes repeat the operands as constants, and they alone decide the length: "
        "`(stop - start) / step`, rounded up.",
        operands=(Operand("start", NUMBERS), Operand("stop", NUMBERS), Operand("step", NUMBERS)),
        attributes=(
            Attribute("start", _BOUND, summary="The first value."),
            Attribute("stop", _BOUND, summary="The first value that is not reached."),
            Attribute("step", _BOUND, summary="The distance between two values."),
            _NUMBER_DTYPE,
        ),
        constraints={
            "scalars": "The operands are scalars.",
            "finite": "`start`, `stop` and `step` are finite.",
            "nonzero-step": "`step` is not zero.",
            "ordered": "The length is not negative.",
        },
        relation=_arange_type,
        formula=_arange_formula,
        kernel=_arange,
        gradient=_arange_gradient,
        draw=_draw_arange,
        traits=linear(0, 2, type_only=(1,), converts=(0, 2), terms=lambda *_: 2, wraps=True),
    ),
    Operator(
        name="cast",
        summary="Converts each element to `dtype`. To bool, anything but zero is true. To an integer, a "
        "value is truncated and wraps, and NaN and the infinities give 0. The gradient passes only between "
        "floats.",
        operands=(Operand("data"),),
        attributes=(_DTYPE,),
        relation=lambda require, attrs, data: TensorType(data.shape, attrs.dtype),
        formula=unchanged,
        kernel=lambda attrs, data: convert(data, attrs.dtype),
        gradient=lambda call, data: [cast_back(call.upstream, data)],
        traits=reshaping(elementwise=True, converts=(0,), fusion=Fusion.ELEMENTWISE),
    ),
    Operator(
        name="cast_like",
        summary="`cast` to the dtype of `like`, whose shape and elements do not matter.",
        operands=(Operand("data"), Operand("like")),
        relation=lambda require, attrs, data, like: TensorType(data.shape, like.dtype),
        formula=unchanged,
        kernel=lambda attrs, data, like: convert(data, like.dtype),
        gradient=lambda call, data, like: [cast_back(call.upstream, data), None],
        draw=lambda source: ([source.first(), TensorType(source.shape(0, 2), source.dtype(DTYPES))], {}),
        traits=reshaping(elementwise=True, converts=(0,), type_only=(1,), fusion=Fusion.ELEMENTWISE),
    ),
    Operator(
        name="shape_of",
        summary="The operand's sizes, as a vector.",
        operands=(Operand("data"),),
        attributes=(_NUMBER_DTYPE,),
        relation=lambda require, attrs, data: TensorType([data.rank], attrs.dtype),
        formula=_shape_formula,
        kernel=lambda attrs, data: np.array(data.shape, np.int64).astype(attrs.dtype),
        gradient=lambda call, data: [None],
        traits=Traits(type_only=(0,), wraps=True),
    ),
    Operator(
        name="ndarray_size",
        summary="The number of the operand's elements, as a scalar.",
        operands=(Operand("data"),),
        attributes=(_NUMBER_DTYPE,),
        relation=lambda require, attrs, data: TensorType((), attrs.dtype),
        formula=lambda attrs, out, data: count(product(data.shape), out.dtype),
        kernel=lambda attrs, data: np.array(data.size, np.int64).astype(attrs.dtype),
        gradient=lambda call, data: [None],
        traits=Traits(type_only=(0,), wraps=True),
    ),
)
