"""Operators on the bits of integers. They are not listed."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Final

import numpy as np

from ..errors import Trap
from ..types import INTEGERS, Tensor
from .binary import binary_operator
from .common_formulas import scalar_function
from .definition import Operand, Operator
from .traits import elementwise
from .unary import same_type

_BITS: Final = (*INTEGERS, "bool")


def _shift(name: str, direction: str, function: np.ufunc) -> Operator:
    def shift(lhs: Tensor, rhs: Tensor) -> Any:
        if lhs.size and ((rhs < 0) | (rhs >= 8 * lhs.itemsize)).any():
            raise Trap(f"{name}: the distance is negative, or not less than the number of bits")
        return function(lhs, rhs)

    summary = f"`lhs` shifted {direction} by `rhs` bits. A distance outside the dtype's width traps."
    return binary_operator(name, summary, shift, None, INTEGERS, may_trap=lambda *_: True)


def _bit_by_bit(name: str) -> Operator:
    summary = f"The {name} of each pair of bits."
    return binary_operator(f"bitwise_{name}", summary, getattr(np, f"bitwise_{name}"), None, _BITS)


_ENTRIES: Final = (
    *map(_bit_by_bit, ("and", "or", "xor")),
    _shift("left_shift", "left", np.left_shift),
    _shift("right_shift", "right", np.right_shift),
    Operator(
        name="bitwise_not",
        summary="Inverts each bit.",
        operands=(Operand("data", _BITS),),
        relation=same_type,
        formula=scalar_function("bitwise_not"),
        kernel=lambda attrs, data: np.invert(data),
        gradient=lambda call, data: [None],
        traits=elementwise(),
    ),
)

OPERATORS: Final = tuple(replace(each, listed=False, specialised=True) for each in _ENTRIES)
