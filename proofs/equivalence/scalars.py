"""What operators do to scalars, exactly: on booleans, bit-vectors and the bits of IEEE floats.

The tests compare every entry with the operator's kernel.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Final, NamedTuple

import numpy as np
import z3

from ...spec.operators import OPERATORS, Settings
from ...spec.types import FLOATS, SIGNED, Tensor, is_float_dtype
from .logic import BOOL, FALSE, TRUE, Sort, Term

_FLOAT_SORTS: Final = {
    "float16": z3.Float16(),
    "float32": z3.Float32(),
    "float64": z3.Float64(),
    "bfloat16": z3.FPSort(8, 8),
}


class Scalar(NamedTuple):
    term: Term
    dtype: str


def _width(dtype: str) -> int:
    return 8 * np.dtype(dtype).itemsize


@cache
def scalar_sort(dtype: str) -> Sort:
    return BOOL if dtype == "bool" else z3.BitVecSort(_width(dtype))


def with_one_nan(tensor: Tensor) -> Tensor:
    return (
        np.where(np.isnan(tensor), tensor.dtype.type(np.nan), tensor)
        if is_float_dtype(tensor.dtype)
        else tensor
    )


def literal(scalar: Tensor) -> Term:
    if scalar.dtype.kind == "b":
        return TRUE if scalar else FALSE
    return z3.BitVecVal(int(with_one_nan(scalar).view(f"u{scalar.itemsize}")), 8 * scalar.itemsize)


def from_literal(term: Term, dtype: str) -> Tensor:
    if dtype == "bool":
        return np.array(z3.is_true(term))
    return np.array(term.as_long(), f"u{_width(dtype) // 8}").view(dtype)


def as_float(scalar: Scalar) -> Term:
    return z3.fpBVToFP(scalar.term, _FLOAT_SORTS[scalar.dtype])


def float_bits(number: Term, dtype: str) -> Term:
    return z3.If(z3.fpIsNaN(number), literal(np.array(np.nan, dtype)), z3.fpToIEEEBV(number))


def exact_result(name: str, attrs: Settings, operands: Sequence[Scalar], dtype: str) -> Term | None:
    """The result of a built-in operator where it does not trap, or None if it is not modelled."""
    traits = OPERATORS[name].traits
    read = tuple(at for at in range(len(operands)) if at not in traits.type_only)
    if len(read) == 1 and traits.exact and traits.converts == read:
        return _cast(operands[read[0]], dtype)
    if name == "where":
        return z3.If(_cast(operands[0], "bool"), operands[1].term, operands[2].term)
    first = operands[0]
    if first.dtype in FLOATS:
        return _on_floats(name, operands, dtype)
    if read == (0,) and first.dtype == dtype and (traits.keeps_order or name in _KEEP_AN_INTEGER):
        return first.term
    if name in _LOGICAL:
        return _LOGICAL[name](*(each.term for each in operands))
    if name == "clip":
        return _clip(attrs, first)
    if name not in _ON_INTEGERS:
        return None
    numbers = [_cast(each, "uint8") if each.dtype == "bool" else each.term for each in operands]
    result = _ON_INTEGERS[name](first.dtype in SIGNED, *numbers)
    return result != 0 if dtype == "bool" and not z3.is_bool(result) else result


def _cast(source: Scalar, dtype: str) -> Term:
    if source.dtype == dtype:
        return source.term
    if source.dtype == "bool":
        return z3.If(source.term, literal(np.ones((), dtype)), literal(np.zeros((), dtype)))
    if source.dtype in FLOATS:
        return _cast_float(source, dtype)
    if dtype == "bool":
        return source.term != 0
    signed = source.dtype in SIGNED
    if dtype in FLOATS:
        convert = z3.fpSignedToFP if signed else z3.fpUnsignedToFP
        return float_bits(convert(z3.RNE(), source.term, _FLOAT_SORTS[dtype]), dtype)
    more = _width(dtype) - _width(source.dtype)
    if more <= 0:
        return z3.Extract(_width(dtype) - 1, 0, source.term)
    return (z3.SignExt if signed else z3.ZeroExt)(more, source.term)


def _cast_float(source: Scalar, dtype: str) -> Term:
    number = as_float(source)
    if dtype == "bool":
        return z3.Not(z3.fpIsZero(number))
    if dtype in FLOATS:
        return float_bits(z3.fpFPToFP(z3.RNE(), number, _FLOAT_SORTS[dtype]), dtype)
    # From 2**117 on, a float is a multiple of 2**64, so it wraps to 0 like an infinity or a NaN.
    wide = z3.fpFPToFP(z3.RNE(), number, z3.Float64())
    whole = z3.Extract(_width(dtype) - 1, 0, z3.fpToSBV(z3.RTZ(), wide, z3.BitVecSort(128)))
    return z3.If(z3.fpAbs(wide) < z3.FPVal(2.0**117, z3.Float64()), whole, 0)


def _less(signed: bool, x: Term, y: Term) -> Term:
    return x < y if signed else z3.ULT(x, y)


def _floor_divide(signed: bool, x: Term, y: Term) -> Term:
    if not signed:
        return z3.UDiv(x, y)
    return z3.If(z3.And(z3.SRem(x, y) != 0, (x < 0) != (y < 0)), x / y - 1, x / y)


def _sign(signed: bool, x: Term) -> Term:
    return z3.If(x == 0, x, z3.If(_less(signed, x, 0), z3.BitVecVal(-1, x.size()), 1))


def _clip(attrs: Settings, data: Scalar) -> Term:
    limits, signed = np.iinfo(data.dtype), data.dtype in SIGNED
    extremes = (np.array(each, data.dtype) for each in (limits.min, limits.max))
    low, high = (literal(OPERATORS["clip"].evaluate(attrs, [each])) for each in extremes)
    return z3.If(_less(signed, data.term, low), low, z3.If(_less(signed, high, data.term), high, data.term))


# Each of these gives back an integer or boolean scalar unchanged, when its result is a scalar too.
_KEEP_AN_INTEGER: Final = (
    *("sum", "prod", "max", "min", "all", "any", "transpose", "floor", "ceil", "trunc", "round"),
    *("broadcast_to", "broadcast_to_like", "collapse_sum_like", "collapse_sum_to"),
)
_LOGICAL: Final = {"logical_and": z3.And, "logical_or": z3.Or, "logical_not": z3.Not}

_ON_INTEGERS: Final[dict[str, Callable[..., Term]]] = {
    "add": lambda signed, x, y: x + y,
    "subtract": lambda signed, x, y: x - y,
    "multiply": lambda signed, x, y: x * y,
    "divide": lambda signed, x, y: x / y if signed else z3.UDiv(x, y),
    "floor_divide": _floor_divide,
    "mod": lambda signed, x, y: z3.SRem(x, y) if signed else z3.URem(x, y),
    "floor_mod": lambda signed, x, y: x % y if signed else z3.URem(x, y),
    "maximum": lambda signed, x, y: z3.If(_less(signed, x, y), y, x),
    "minimum": lambda signed, x, y: z3.If(_less(signed, x, y), x, y),
    "equal": lambda signed, x, y: x == y,
    "not_equal": lambda signed, x, y: x != y,
    "less": _less,
    "less_equal": lambda signed, x, y: z3.Not(_less(signed, y, x)),
    "greater": lambda signed, x, y: _less(signed, y, x),
    "greater_equal": lambda signed, x, y: z3.Not(_less(signed, x, y)),
    "negative": lambda signed, x: -x,
    "abs": lambda signed, x: z3.If(_less(signed, x, 0), -x, x),
    "sign": _sign,
    "nn.relu": lambda signed, x: z3.If(_less(signed, x, 0), 0, x),
}


def _extremum(wins: Callable[[Term, Term], Term], wins_tie: Callable[[Term], Term]) -> Callable[..., Term]:
    def extremum(x: Term, y: Term) -> Term:
        return z3.If(z3.Or(z3.fpIsNaN(x), wins(x, y), z3.And(z3.fpEQ(x, y), wins_tie(x))), x, y)

    return extremum


_ON_FLOATS: Final[dict[str, Callable[..., Term]]] = {
    "add": lambda x, y: z3.fpAdd(z3.RNE(), x, y),
    "subtract": lambda x, y: z3.fpSub(z3.RNE(), x, y),
    "multiply": lambda x, y: z3.fpMul(z3.RNE(), x, y),
    "divide": lambda x, y: z3.fpDiv(z3.RNE(), x, y),
    "maximum": _extremum(operator.gt, z3.fpIsPositive),
    "minimum": _extremum(operator.lt, z3.fpIsNegative),
    "negative": z3.fpNeg,
    "abs": z3.fpAbs,
    "equal": z3.fpEQ,
    "not_equal": z3.fpNEQ,
    "less": z3.fpLT,
    "less_equal": z3.fpLEQ,
    "greater": z3.fpGT,
    "greater_equal": z3.fpGEQ,
}


def _on_floats(name: str, operands: Sequence[Scalar], dtype: str) -> Term | None:
    if name not in _ON_FLOATS:
        return None
    result = _ON_FLOATS[name](*map(as_float, operands))
    return result if dtype == "bool" else float_bits(result, dtype)
