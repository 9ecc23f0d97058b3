"""ATen's elementwise operators and reductions."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Final

import numpy as np

from ...spec.operators import Term
from ...spec.types import FLOATS
from .converter import Converter, Refusal, Result, reshaped

_SAME_NAME: Final = (
    *("abs", "sign", "floor", "ceil", "trunc", "exp", "log", "log2", "log10", "sqrt", "rsqrt", "erf"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("sigmoid", "maximum", "minimum", "logical_not", "logical_and", "logical_or"),
)
_RENAMED: Final = {"neg": "negative", "relu": "nn.relu", "mul": "multiply", "pow": "power", "fmod": "mod"}
_COMPARISONS: Final = {
    **{"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal"},
    **{"gt": "greater", "ge": "greater_equal"},
}


def _elementwise(op: str, out: Result, *operands: Term | float) -> Term:
    return out.builder.call(op, *map(out.operand, operands))


def _bitwise(op: str, out: Result, *operands: Term) -> Term:
    if out.dtype != "bool":
        raise Refusal("on integers")
    return _elementwise(op, out, *operands)


def _scaled(op: str, out: Result, first: Term | float, second: Term | float, alpha: float = 1) -> Term:
    return _elementwise(op, out, first, second if alpha == 1 else out.operand(second) * alpha)


def _divide(out: Result, first: Term, second: Term | float, rounding_mode: str | None = None) -> Term:
    quotient = _elementwise("floor_divide" if rounding_mode == "floor" else "divide", out, first, second)
    return quotient.apply("trunc") if rounding_mode == "trunc" and out.dtype in FLOATS else quotient


def _compare(op: str, out: Result, first: Term, second: Term | float) -> Term:
    dtypes = [first.dtype, second.dtype] if isinstance(second, Term) else [first.dtype]
    floats = [each for each in dtypes if each in FLOATS]
    if not floats and isinstance(second, float):
        floats = ["float32"]
    common = Result(out.builder, out.shape, np.result_type(*(floats or dtypes)).name)
    return _elementwise(op, common, first, second)


def _clamp(
    out: Result, data: Term, low: Term | float | None = None, high: Term | float | None = None
) -> Term:
    result = out.operand(data)
    if isinstance(low, Term) or isinstance(high, Term):
        for op, bound in (("maximum", low), ("minimum", high)):
            result = result if bound is None else result.apply(op, out.operand(bound))
        return result
    a_min, a_max = -math.inf if low is None else low, math.inf if high is None else high
    # Of crossed bounds, the upper wins in PyTorch and the lower in Relay.
    return result.apply("clip", a_min=min(a_min, a_max), a_max=a_max)


def _gelu(out: Result, x: Term, approximate: str) -> Term:
    if approximate == "tanh":
        return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)).apply("tanh"))
    return 0.5 * x * (1 + (x * math.sqrt(0.5)).apply("erf"))


def _elu(out: Result, x: Term, alpha: float, scale: float, input_scale: float) -> Term:
    positive = x.apply("greater", 0)
    # The inner `where` keeps an overflow in the unused side out of the gradient.
    return scale * positive.where(x, alpha * ((positive.where(0, x) * input_scale).apply("exp") - 1))


def _axes(data: Term, dims: int | Sequence[int] | None) -> dict[str, Any]:
    listed = [dims] if isinstance(dims, int) else dims
    return {"axis": listed} if listed and data.rank else {}


def _reduce(
    op: str, out: Result, data: Term, dims: int | Sequence[int] | None = None, keep: bool = False
) -> Term:
    return out.operand(data).apply(op, **_axes(data, dims), **({"keepdims": True} if keep else {}))


def _norm(out: Result, data: Term, order: float, dims: Sequence[int] | None, keep: bool) -> Term:
    if order not in (1, 2):
        raise Refusal("of an order other than 1 or 2")
    if order == 1:
        return _reduce("sum", out, data.apply("abs"), dims, keep)
    return _reduce("sum", out, data * data, dims, keep).apply("sqrt")


def _arg_reduce(op: str, out: Result, data: Term, dim: int | None = None, keep: bool = False) -> Term:
    return reshaped(data.apply(op, **_axes(data, dim)), out.shape).cast("int64")


def _extremum(op: str, out: Result, data: Term, dim: Term | int | None = None, keep: bool = False) -> Any:
    if isinstance(dim, Term):
        return _elementwise(f"{op}imum", out, data, dim)
    if dim is None:
        return _reduce(op, out, data)
    # Along an axis PyTorch gives the whole gradient to the one element that it names.
    index = data.apply(f"arg{op}", axis=(dim,), keepdims=True).cast("int64")
    return [reshaped(each, out.shape) for each in (data.apply("gather", index, axis=dim % data.rank), index)]


def _variance(
    out: Result,
    data: Term,
    dims: Sequence[int] | bool | None = None,
    correction: float | None = None,
    keepdim: bool = False,
) -> Term:
    if isinstance(dims, bool):
        dims, correction = None, dims
    if correction not in (None, 0, 1):
        raise Refusal("with a correction other than 0 or 1")
    mean = _reduce("mean", out, data, dims, keep=True)
    return data.apply("variance", mean, **_axes(data, dims), keepdims=keepdim, unbiased=correction != 0)


CONVERTERS: Final[Mapping[str, Converter]] = {
    **{name: partial(_elementwise, name) for name in _SAME_NAME},
    **{name: partial(_elementwise, op) for name, op in _RENAMED.items()},
    **{name: partial(_compare, op) for name, op in _COMPARISONS.items()},
    **{f"bitwise_{name}": partial(_bitwise, f"logical_{name}") for name in ("not", "and", "or")},
    **{name: partial(_reduce, name) for name in ("sum", "mean", "prod", "any", "all")},
    **{f"a{name}": partial(_reduce, name) for name in ("max", "min")},
    **{name: partial(_extremum, name) for name in ("max", "min")},
    **{name: partial(_arg_reduce, name) for name in ("argmax", "argmin")},
    "add": partial(_scaled, "add"),
    "sub": partial(_scaled, "subtract"),
    "rsub": lambda out, first, second, alpha: _scaled("subtract", out, second, first, alpha),
    "div": _divide,
    "remainder": partial(_elementwise, "floor_mod"),
    "reciprocal": lambda out, data: 1 / out.operand(data),
    "log1p": lambda out, data: (1 + out.operand(data)).apply("log"),
    "expm1": lambda out, data: out.operand(data).apply("exp") - 1,
    "where": lambda out, condition, first, second: condition.where(out.operand(first), out.operand(second)),
    "clamp": _clamp,
    "hardtanh": _clamp,
    "leaky_relu": lambda out, data, slope: data.apply("nn.leaky_relu", alpha=slope),
    "gelu": _gelu,
    "elu": _elu,
    "linalg_vector_norm": _norm,
    "var": _variance,
    "cumsum": lambda out, data, dim: out.operand(data).apply("cumsum", axis=dim),
}
