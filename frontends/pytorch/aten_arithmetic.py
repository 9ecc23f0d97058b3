"""ATen's elementwise arithmetic, comparisons and logic."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Final

from ...spec.operators import Term
from ...spec.types import FLOATS
from .converter import Converter, Result, promoted_dtype
from .formulas import both, detached, either, expm1, flat_at_zero, is_finite, is_nan, log1p, with_gradient_of
from .tensors import Refusal

_SAME_NAME: Final = (
    *("floor", "ceil", "trunc", "exp", "log", "log2", "log10", "sqrt", "rsqrt", "erf"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("sigmoid", "maximum", "minimum"),
)
_RENAMED: Final = {"neg": "negative", "fmod": "mod"}
_LOGIC: Final = {"not": "logical_not", "and": "logical_and", "or": "logical_or", "xor": "not_equal"}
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


def _compare(op: str, out: Result, first: Term, second: Term | float) -> Term:
    return _elementwise(op, replace(out, dtype=promoted_dtype(first, second)), first, second)


def _add(op: str, out: Result, first: Term | float, second: Term | float, alpha: float = 1) -> Term:
    if out.dtype == "bool":
        return either(out.operand(first), both(out.operand(second), out.operand(alpha)))
    if alpha == 1:
        return _elementwise(op, out, first, second)
    return out.wide(first).apply(op, out.wide(second) * out.wide(alpha))


def _product_operands(out: Result, first: Term | float, second: Term | float) -> tuple[Term, Term]:
    """A scalar that is the second operand of a product or a quotient is never rounded to half precision."""
    if isinstance(second, Term) and second.rank:
        return out.operand(first), out.operand(second)
    return out.wide(first), out.opmath.operand(second)


def _multiply(out: Result, first: Term | float, second: Term | float) -> Term:
    x, y = _product_operands(out, first, second)
    return both(x, y) if out.dtype == "bool" else x * y


def _divide(out: Result, first: Term, second: Term | float, rounding_mode: str | None = None) -> Term:
    x, y = _product_operands(out, first, second)
    if rounding_mode is None:
        return x / y
    if out.dtype not in FLOATS:
        return x.apply("floor_divide" if rounding_mode == "floor" else "divide", y)
    x, y = detached(x), detached(y)
    if rounding_mode == "trunc":
        return (x / y).apply("trunc")
    return _floored_quotient(out.opmath.operand(x), out.opmath.operand(y))


def _has_other_sign(remainder: Term, divisor: Term) -> Term:
    signs_differ = remainder.apply("less", 0).apply("not_equal", divisor.apply("less", 0))
    return both(remainder.apply("not_equal", 0), signs_differ)


def _floored_quotient(x: Term, y: Term) -> Term:
    """Python's `//`. It is not `floor(x / y)`, since that quotient may round up to a whole number."""
    remainder = x.apply("mod", y)
    whole = ((x - remainder) / y).apply("round") - _has_other_sign(remainder, y).cast(x.dtype)
    return either(y.apply("equal", 0), whole.apply("equal", 0)).where((x / y).apply("trunc"), whole)


def _remainder(out: Result, first: Term | float, second: Term | float) -> Term:
    x, y = out.wide(first), out.wide(second)
    if out.dtype not in FLOATS:
        return x.apply("floor_mod", y)

    def floored(dividend: Term, divisor: Term) -> Term:
        remainder = dividend.apply("mod", divisor)
        return _has_other_sign(remainder, divisor).where(remainder + divisor, remainder)

    if not isinstance(second, Term):
        return floored(x, y)
    fixed = detached(x), detached(y)
    return with_gradient_of(x - _floored_quotient(*fixed) * y, floored(*fixed))


def _power(out: Result, base: Term | float, exponent: Term | float) -> Term:
    x = out.wide(base)
    if isinstance(exponent, Term):
        return x.apply("power", out.wide(exponent))
    if exponent == 0:
        return x.apply("ones_like")
    if out.dtype not in FLOATS:
        result = x
        for bit in f"{int(exponent):b}"[1:]:
            result = result * result * x if bit == "1" else result * result
        return result
    # These differ from a power at -0 and at minus infinity.
    if abs(exponent) == 0.5 and out.dtype != "float16":
        return x.apply("sqrt" if exponent > 0 else "rsqrt")
    return x.apply("power", out.wide(exponent))


def _round(out: Result, data: Term, decimals: int = 0) -> Term:
    """PyTorch takes halves to the even neighbour, and Relay away from zero."""
    if decimals:
        raise Refusal("with decimals")
    if out.dtype not in FLOATS:
        return data
    is_half = (data - data.apply("trunc")).apply("abs").apply("equal", 0.5)
    return is_half.where((data * 0.5).apply("round") * 2, data.apply("round"))


def _sign(out: Result, data: Term) -> Term:
    """The sign of NaN is 0 in PyTorch."""
    if out.dtype == "bool":
        return data
    return data.apply("greater", 0).cast(out.dtype) - data.apply("less", 0).cast(out.dtype)


def _is_infinite(out: Result, data: Term) -> Term:
    return data.cast(data.dtype if data.dtype in FLOATS else "float32").apply("abs").apply("equal", math.inf)


def _clamp(
    out: Result, data: Term, low: Term | float | None = None, high: Term | float | None = None
) -> Term:
    x = out.operand(data)
    if out.dtype in FLOATS and not isinstance(low, Term) and not isinstance(high, Term):
        a_min, a_max = -math.inf if low is None else low, math.inf if high is None else high
        if a_min <= a_max:
            return x.apply("clip", a_min=a_min, a_max=a_max)
    # At a bound the data gets the whole gradient, which `maximum` and `minimum` would split.
    result, lowest, highest = x, *(None if each is None else out.operand(each) for each in (low, high))
    if lowest is not None:
        bound = lowest if highest is None else lowest.apply("less", highest).where(lowest, detached(lowest))
        result = either(x.apply("less", lowest), is_nan(lowest)).where(bound, x)
    if highest is not None:
        result = either(result.apply("greater", highest), is_nan(highest)).where(highest, result)
    return result


def _expm1(out: Result, data: Term) -> Term:
    """Autograd takes the slope as the rounded result plus 1, which is 0 far below zero."""
    x = out.wide(data)
    value, power = detached(expm1(x)), x.apply("exp")
    slope_error = out.wide(value) + 1 - detached(power)
    return with_gradient_of(power + x * slope_error, value)


def _xlogy(offset: int, out: Result, first: Term | float, second: Term | float) -> Term:
    """`x log(offset + y)`, which is 0 where `x` is, unless `y` is NaN."""
    x, y = out.wide(first), out.wide(second)
    no_logarithm = either(y.apply("less_equal", -offset), y.apply("equal", math.inf))
    safe = both(x.apply("equal", 0), no_logarithm).where(1 - offset, y)
    return x * (log1p(safe) if offset else safe.apply("log"))


def _logaddexp(out: Result, first: Term, second: Term) -> Term:
    x, y = out.wide(first), out.wide(second)
    x_wins = x.apply("greater", y)
    larger, smaller = x_wins.where(x, y), x_wins.where(y, x)
    same_infinity = both(x.apply("equal", y), is_finite(x).apply("logical_not"))
    return larger + log1p(same_infinity.where(0, smaller - larger).apply("exp"))


CONVERTERS: Final[Mapping[str, Converter]] = {
    **{name: partial(_elementwise, name) for name in _SAME_NAME},
    **{name: partial(_elementwise, op) for name, op in _RENAMED.items()},
    **{name: partial(_compare, op) for name, op in _COMPARISONS.items()},
    **{f"logical_{name}": partial(_elementwise, op) for name, op in _LOGIC.items()},
    **{f"bitwise_{name}": partial(_bitwise, op) for name, op in _LOGIC.items()},
    "add": partial(_add, "add"),
    "sub": partial(_add, "subtract"),
    "rsub": lambda out, first, second, alpha: _add("subtract", out, second, first, alpha),
    "mul": _multiply,
    "div": _divide,
    "floor_divide": partial(_divide, rounding_mode="floor"),
    "remainder": _remainder,
    "pow": _power,
    "abs": lambda out, data: flat_at_zero("abs", data),
    "sign": _sign,
    "round": _round,
    "isnan": lambda out, data: is_nan(data),
    "isinf": _is_infinite,
    "reciprocal": lambda out, data: 1 / out.operand(data),
    "log1p": lambda out, data: log1p(out.wide(data)),
    "expm1": _expm1,
    "xlogy": partial(_xlogy, 0),
    "special_xlog1py": partial(_xlogy, 1),
    "logaddexp": _logaddexp,
    "where": lambda out, condition, first, second: condition.where(out.operand(first), out.operand(second)),
    **dict.fromkeys(("clamp", "clamp_min"), _clamp),
    "clamp_max": lambda out, data, high: _clamp(out, data, None, high),
}
