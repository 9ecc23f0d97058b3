"""Formulas of the elementwise operators, and of those that fill a tensor with one value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

import numpy as np

from ..operators import Settings
from ..types import FLOATS
from .terms import Definition, Input, Number, Output, Scalar

# The scalar functions that formulas are made of, besides `cast` and `where`.
_FUNCTIONS: Final = (
    *("add", "subtract", "multiply", "divide", "mod", "power", "atan2", "maximum", "minimum"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "logical_not"),
    *("negative", "abs", "sign", "exp", "log", "log2", "log10", "sqrt", "sigmoid", "erf"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)


def _elementwise(function: Callable[..., Scalar]) -> Definition:
    """`function(attrs, *elements)` gets the operands' elements after broadcasting."""
    return Definition(lambda attrs, out, *inputs: function(attrs, *(x.broadcast(out.at) for x in inputs)))


def _function(name: str) -> Definition:
    return _elementwise(lambda attrs, first, *others: first.apply(name, *others))


def _rounding(name: str) -> Definition:
    return _elementwise(lambda attrs, x: x.apply(name) if x.dtype in FLOATS else x)


def _floor_divide(attrs: Settings, x: Scalar, y: Scalar) -> Scalar:
    return (x / y).apply("floor") if x.dtype in FLOATS else x.apply("floor_divide", y)


def _floor_mod(attrs: Settings, x: Scalar, y: Scalar) -> Scalar:
    return x - _floor_divide(attrs, x, y) * y if x.dtype in FLOATS else x.apply("floor_mod", y)


def _clip(attrs: Settings, x: Scalar) -> Scalar:
    low, high = attrs.a_min, attrs.a_max
    if x.dtype not in FLOATS:
        limits = np.iinfo(x.dtype)
        low, high = (int(min(max(each, limits.min), limits.max)) for each in (low, high))
    return x.apply("minimum", high).apply("maximum", low)


def _filled(value: int) -> Definition:
    return Definition(lambda attrs, out, *like: Number(out.dtype, value))


def _cast(attrs: Settings, out: Output, data: Input, *like: Input) -> Scalar:
    return data[out.at].cast(out.dtype)


def _bias_add(attrs: Settings, out: Output, data: Input, bias: Input) -> Scalar:
    return data[out.at] + bias[[out.at[attrs.axis]]]


FORMULAS: Final = {
    **{name: _function(name) for name in _FUNCTIONS},
    **{name: _rounding(name) for name in ("floor", "ceil", "trunc", "round")},
    **dict.fromkeys(("copy", "annotation.checkpoint", "stop_gradient"), _elementwise(lambda attrs, x: x)),
    "logical_and": _function("minimum"),
    "logical_or": _function("maximum"),
    "floor_divide": _elementwise(_floor_divide),
    "floor_mod": _elementwise(_floor_mod),
    "rsqrt": _elementwise(lambda attrs, x: Number(x.dtype, 1) / x.apply("sqrt")),
    "clip": _elementwise(_clip),
    "where": _elementwise(lambda attrs, condition, x, y: condition.cast("bool").apply("where", x, y)),
    "nn.relu": _elementwise(lambda attrs, x: x.apply("maximum", 0)),
    "nn.leaky_relu": _elementwise(lambda attrs, x: x.apply("greater", 0).apply("where", x, x * attrs.alpha)),
    "nn.bias_add": Definition(_bias_add),
    "nn.dropout": Definition(lambda attrs, out, data: Number(out.dtype, 1) if out.field else data[out.at]),
    **dict.fromkeys(("cast", "cast_like"), Definition(_cast)),
    **dict.fromkeys(("zeros", "zeros_like"), _filled(0)),
    **dict.fromkeys(("ones", "ones_like"), _filled(1)),
    **dict.fromkeys(
        ("full", "full_like"), Definition(lambda attrs, out, *inputs: inputs[-1][()].cast(out.dtype))
    ),
}
