"""The scalar primitives of kernels, and their types."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Final, NamedTuple

import numpy as np

from ..errors import TypeCheckError
from ..types import DTYPES, FLOATS, INTEGERS, NUMBERS
from .syntax import Apply, Scalar


class Signature(NamedTuple):
    """`arity` operands of one dtype among `dtypes`. The result has that dtype, or is a bool for a test."""

    arity: int
    dtypes: tuple[str, ...]
    is_test: bool = False


_BITS: Final = (*INTEGERS, "bool")
_FAMILIES: Final = {
    "add subtract divide modulo": Signature(2, NUMBERS),
    "multiply min max": Signature(2, DTYPES),
    "abs": Signature(1, NUMBERS),
    "equal not_equal less less_equal greater greater_equal": Signature(2, DTYPES, is_test=True),
    "and or": Signature(2, ("bool",)),
    "not": Signature(1, ("bool",)),
    "bitwise_and bitwise_or bitwise_xor": Signature(2, _BITS),
    "bitwise_not": Signature(1, _BITS),
    "floor_divide floor_modulo shift_left shift_right": Signature(2, INTEGERS),
    "popcount": Signature(1, INTEGERS),
    "exp exp2 exp10 log log2 log10 log1p sqrt rsqrt sigmoid erf floor ceil trunc round": Signature(1, FLOATS),
    "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh": Signature(1, FLOATS),
    "pow atan2 hypot copysign nextafter": Signature(2, FLOATS),
    "isnan isinf isfinite": Signature(1, FLOATS, is_test=True),
}
SIGNATURES: Final[Mapping[str, Signature]] = {
    name: signature for names, signature in _FAMILIES.items() for name in names.split()
}

# These take a condition first. `select` evaluates both of the other operands, and `if_then_else` only one.
CONDITIONALS: Final = ("select", "if_then_else")


def apply(primitive: str, *operands: Scalar) -> Apply:
    """A well-typed application of a primitive or a conditional. Raises `TypeCheckError`."""
    dtypes = [operand.dtype for operand in operands]
    if primitive in CONDITIONALS:
        if len(dtypes) == 3 and dtypes[0] == "bool" and dtypes[1] == dtypes[2]:
            return Apply(primitive, operands, dtypes[1])
    else:
        arity, admitted, is_test = SIGNATURES[primitive]
        if len(dtypes) == arity and dtypes[0] in admitted and dtypes[0] == dtypes[-1]:
            return Apply(primitive, operands, "bool" if is_test else dtypes[0])
    raise TypeCheckError(f"`{primitive}` does not take ({', '.join(dtypes)})", rule="W-Kernel")


def cast(operand: Scalar, dtype: str) -> Scalar:
    return operand if operand.dtype == dtype else Apply("cast", (operand,), dtype)


def reinterpret(operand: Scalar, dtype: str) -> Apply:
    """The operand's bits as another dtype of the same width. Raises `TypeCheckError`."""
    if "bool" in (operand.dtype, dtype) or np.dtype(operand.dtype).itemsize != np.dtype(dtype).itemsize:
        raise TypeCheckError(f"{operand.dtype} cannot be reinterpreted as {dtype}", rule="W-Kernel")
    return Apply("reinterpret", (operand,), dtype)
