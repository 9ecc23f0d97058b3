"""What each scalar primitive computes, on numpy scalars and arrays alike."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, Final

import numpy as np

from ...spec.errors import Trap
from ...spec.operators.numerics import truncated_quotient

# On integers, these trap if the divisor is zero.
DIVISIONS: Final = frozenset({"divide", "modulo", "floor_divide", "floor_modulo"})


def division_by_zero() -> Trap:
    return Trap("an integer is divided by zero", rule="K-Apply")


def _divide(dividend: Any, divisor: Any) -> Any:
    return truncated_quotient(dividend, divisor) if dividend.dtype.kind in "iu" else dividend / divisor


def _erf(operand: Any) -> Any:
    values = np.fromiter(map(math.erf, np.ravel(operand).tolist()), np.float64, operand.size)
    return values.reshape(operand.shape).astype(operand.dtype)[()]


def _popcount(operand: Any) -> Any:
    return np.bitwise_count(operand.astype(f"u{operand.itemsize}")).astype(operand.dtype)


def _select(condition: Any, then: Any, otherwise: Any) -> Any:
    return np.where(condition, then, otherwise)[()]


def _one(like: Any) -> Any:
    return like.dtype.type(1)


_NAMED_AS_IN_NUMPY: Final = (
    "add subtract multiply abs equal not_equal less less_equal greater greater_equal "
    "bitwise_and bitwise_or bitwise_xor bitwise_not exp exp2 log log2 log10 log1p sqrt floor ceil trunc "
    "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh pow atan2 hypot copysign nextafter "
    "isnan isinf isfinite"
)

FUNCTIONS: Final[Mapping[str, Callable[..., Any]]] = {
    **{name: getattr(np, name) for name in _NAMED_AS_IN_NUMPY.split()},
    "divide": _divide,
    "modulo": np.fmod,
    "floor_divide": np.floor_divide,
    "floor_modulo": np.remainder,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
    "popcount": _popcount,
    "exp10": lambda operand: np.pow(operand.dtype.type(10), operand),
    "rsqrt": lambda operand: _one(operand) / np.sqrt(operand),
    "sigmoid": lambda operand: _one(operand) / (_one(operand) + np.exp(-operand)),
    "erf": _erf,
    "round": np.rint,
    "select": _select,
}
