"""Arithmetic that several kernels share, where numpy's own is undefined or changes the dtype."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Final

import numpy as np

from ..errors import Trap
from ..types import Tensor, is_float_dtype


def convert(data: Tensor, dtype: str | np.dtype[Any]) -> Tensor:
    """`astype`, made total: a float is truncated and wraps into an integer dtype, and is 0 if not finite."""
    if not is_float_dtype(data.dtype) or np.dtype(dtype).kind not in "iu":
        return data.astype(dtype, copy=False)
    whole = np.fmod(np.where(np.isfinite(data), data, 0).astype(np.float64), 2.0**64)
    magnitude = np.abs(whole).astype(np.uint64)
    return np.where(whole < 0, np.negative(magnitude), magnitude).astype(dtype)


def widened(data: Tensor) -> Tensor:
    """A 16-bit float as float32, since a float16 total stops growing at 2048, and a bfloat16 one at 256."""
    return data.astype(np.float32) if data.itemsize == 2 and is_float_dtype(data.dtype) else data


def total(data: Tensor, axes: Sequence[int], keepdims: bool = False) -> Any:
    """The sum over `axes` in the tensor's own dtype. Over no axes it keeps every bit, even of -0.0."""
    if not axes:
        return data
    wide = widened(data)
    return wide.sum(tuple(axes), wide.dtype, keepdims=keepdims).astype(data.dtype, copy=False)


def without_overflow(compute: Callable[..., Any], *operands: Tensor, degree: int = 1) -> Any:
    """A mean, which `compute` finds from a sum that may overflow though the mean does not.

    Scaling the operands by `s` must scale the mean by `s ** degree`.
    """
    result = compute(*operands)
    if np.isfinite(result).all():
        return result
    scale = 2.0 ** (-32 // degree)
    rescaled = compute(*(each * scale for each in operands)) / scale**degree
    return np.where(np.isfinite(result), result, rescaled)


def ordering_zeros(extremum: Callable[..., Any]) -> Callable[..., Any]:
    """A maximum or minimum of the operands' elements, made to order -0.0 below 0.0 as IEEE 754 does.

    Which of two zeros numpy gives depends on the dtype and the machine.
    """

    def ordered(*operands: Tensor) -> Any:
        result = extremum(*operands)
        if not is_float_dtype(result.dtype) or not any(map(_has_negative_zero, operands)):
            return result
        # The sign of the extreme is the extreme of the signs.
        return np.copysign(result, extremum(*(np.copysign(np.ones_like(each), each) for each in operands)))

    return ordered


def _has_negative_zero(data: Tensor) -> bool:
    return bool((data.view(f"u{data.itemsize}") == 1 << 8 * data.itemsize - 1).any())


maximum: Final = ordering_zeros(np.maximum)
minimum: Final = ordering_zeros(np.minimum)


def truncated_quotient(dividend: Tensor, divisor: Tensor | int) -> Any:
    """Integer division that rounds towards zero."""
    return np.floor_divide(np.subtract(dividend, np.fmod(dividend, divisor)), divisor)


def checked_indices(name: str, indices: Tensor, size: int) -> Tensor:
    """The indices as int64, or a trap if one is out of range."""
    if indices.size:
        for index in (int(indices.min()), int(indices.max())):
            if not 0 <= index < size:
                raise Trap(f"{name}: index {index} is out of range for a size of {size}")
    return indices.astype(np.int64)
