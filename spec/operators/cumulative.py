"""Running totals and running products along an axis."""

from __future__ import annotations

from typing import Any, Final

import numpy as np

from ..types import NUMBERS, Tensor, TensorType
from .attributes import Attribute, Axis, Dtype, Flag, Optional
from .axes import AXIS_IN_RANGE, axis_index, axis_size, same_type_along_axis
from .definition import Operand, Operator, Require, Settings
from .formula import Input, Output, OverTheReals, Scalar, Variable, Within, reduce_over, unflatten, with_entry
from .numerics import convert, widened
from .precision import cast_back
from .sizes import product
from .terms import Backward, Term
from .traits import Traits, linear


def _running(function: str, empty: int) -> OverTheReals:
    def formula(attrs: Settings, out: Output, data: Input) -> Scalar:
        k, axis = Variable("k"), attrs.axis or 0
        index = unflatten(k, data.shape) if attrs.axis is None else with_entry(out.at, axis, k)
        earlier = Within(out.at[axis] - k, int(getattr(attrs, "exclusive", False)), out.shape[axis])
        return reduce_over(function, {k: out.shape[axis]}, data[index].cast(out.dtype), [earlier], empty)

    return OverTheReals(formula)


def _cumsum_type(require: Require, attrs: Settings, data: TensorType) -> TensorType:
    dtype = attrs.dtype or data.dtype
    require("number-result", dtype != "bool")
    if attrs.axis is None:
        return TensorType([product(data.shape)], dtype)
    axis_index(require, attrs.axis, data.rank)
    return TensorType(data.shape, dtype)


def _cumsum(attrs: Settings, data: Tensor) -> Tensor:
    terms = convert(data, attrs.dtype or data.dtype)
    terms, axis = (terms.ravel(), 0) if attrs.axis is None else (terms, attrs.axis)
    sums = np.cumsum(terms, axis, widened(terms).dtype).astype(terms.dtype, copy=False)
    if attrs.exclusive:
        sums = np.roll(sums, 1, axis)
        np.moveaxis(sums, axis, 0)[:1] = 0
    return sums


def _cumsum_gradient(call: Backward, data: Term) -> list[Term | None]:
    axis = call.attrs.axis or 0
    sums = (
        call.upstream.widened()
        .apply("reverse", axis=axis)
        .apply("cumsum", axis=axis, exclusive=call.attrs.exclusive)
    )
    gradient = sums.apply("reverse", axis=axis)
    return [cast_back(gradient.apply("reshape_like", data) if call.attrs.axis is None else gradient, data)]


def _cumprod(attrs: Settings, data: Tensor) -> Any:
    return np.cumprod(data, attrs.axis, widened(data).dtype).astype(data.dtype, copy=False)


OPERATORS: Final = (
    Operator(
        name="cumsum",
        summary="The running totals along an axis, of the elements cast to the result's dtype.",
        operands=(Operand("data"),),
        attributes=(
            Attribute("axis", Optional(Axis()), None, "The axis to run along. None flattens the data first."),
            Attribute("dtype", Optional(Dtype(NUMBERS)), None, "The result's dtype, or the data's."),
            Attribute("exclusive", Flag(), False, "Leave each element out of its own total."),
        ),
        constraints={"number-result": "The result's dtype is not bool."} | AXIS_IN_RANGE,
        relation=_cumsum_type,
        formula=_running("add", 0),
        kernel=_cumsum,
        gradient=_cumsum_gradient,
        traits=linear(
            0,
            converts=(0,),
            terms=lambda attrs, data: product(data) if attrs.axis is None else data[attrs.axis],
            wraps=True,
        ),
    ),
    Operator(
        name="cumprod",
        summary="The running products along an axis. Integers wrap.",
        operands=(Operand("data", NUMBERS),),
        attributes=(Attribute("axis", Axis(), -1, "The axis to run along."),),
        constraints=AXIS_IN_RANGE,
        relation=same_type_along_axis,
        formula=_running("multiply", 1),
        kernel=_cumprod,
        traits=Traits(terms=axis_size, wraps=True),
        listed=False,
    ),
)
