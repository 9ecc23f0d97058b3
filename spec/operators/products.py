"""The `out_dtype` attribute of convolutions and matrix products, and the casts that it implies."""

from __future__ import annotations

from typing import Any, Final

import numpy as np

from ..types import FLOATS, NUMBERS, Tensor, TensorType
from .attributes import Attribute, Dtype, Optional
from .definition import Require, Settings
from .drawing import Draw
from .numerics import widened

OUT_DTYPE: Final = Attribute(
    "out_dtype",
    Optional(Dtype(NUMBERS)),
    None,
    "The result's dtype, to which the operands are cast first. By default that of the first operand.",
)
FLOAT_RESULT: Final = {"float-result": "If an operand is of a float dtype, so is the result."}


def result_dtype(require: Require, attrs: Settings, first: TensorType, second: TensorType) -> str:
    """The dtype of the product. Requires `FLOAT_RESULT`."""
    dtype: str = attrs.out_dtype or first.dtype
    require("float-result", dtype in FLOATS or not (first.dtype in FLOATS or second.dtype in FLOATS))
    return dtype


def factors(attrs: Settings, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor, np.dtype[Any]]:
    """The operands ready to be multiplied, and the dtype of the result."""
    dtype = np.dtype(attrs.out_dtype or first.dtype)
    first, second = (widened(each.astype(dtype, copy=False)) for each in (first, second))
    # numpy multiplies an array by its own transpose with another routine, which rounds differently.
    return first, second.copy() if np.may_share_memory(first, second) else second, dtype


def draw_dtypes(source: Draw, first: str) -> tuple[str, str | None]:
    """The second operand's dtype and `out_dtype`. Mostly they are the first dtype and None."""
    alike = FLOATS if first in FLOATS else tuple(each for each in NUMBERS if each not in FLOATS)
    second = source.dtype(alike) if source.chance(5) else first
    return second, source.dtype(alike) if source.chance(15) else None
