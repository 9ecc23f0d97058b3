"""Arithmetic that several kernels share, where numpy's own is undefined or changes the dtype."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import Trap
from ..types import Tensor


def convert(data: Tensor, dtype: str | np.dtype[Any]) -> Tensor:
    """`astype`, made total: a float is truncated and wraps into an integer dtype, and is 0 if not finite."""
    if data.dtype.kind != "f" or np.dtype(dtype).kind not in "iu":
        return data.astype(dtype, copy=False)
    whole = np.fmod(np.where(np.isfinite(data), data, 0).astype(np.float64), 2.0**64)
    magnitude = np.abs(whole).astype(np.uint64)
    return np.where(whole < 0, np.negative(magnitude), magnitude).astype(dtype)


def widened(data: Tensor) -> Tensor:
    """float16 as float32, since a float16 total stops growing at 2048."""
    return data.astype(np.float32) if data.dtype == np.float16 else data


def total(data: Tensor, axes: Sequence[int], keepdims: bool = False) -> Any:
    """The sum over `axes` in the tensor's own dtype. Over no axes it keeps every bit, even of -0.0."""
    if not axes:
        return data
    wide = widened(data)
    return wide.sum(tuple(axes), wide.dtype, keepdims=keepdims).astype(data.dtype, copy=False)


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
