"""Conversion between floats and scaled integers."""

from __future__ import annotations

import numpy as np

from ....spec.operators import Term
from ....spec.operators.sampling import round_to_even
from ....spec.types import FLOATS, float_limits
from .registry import RelaxCall, operator


def _per_channel(call: RelaxCall, parameter: Term, data: Term) -> Term:
    """A scale or a zero point in the data's dtype, shaped to broadcast along the axis."""
    if all(isinstance(size, int) and size == 1 for size in parameter.shape):
        return parameter.apply("reshape", newshape=[]).cast(data.dtype)
    trailing = data.rank - 1 - call.attrs.axis % data.rank
    return parameter.apply("expand_dims", axis=1, num_newaxis=trailing).cast(data.dtype)


def _saturated(data: Term, dtype: str) -> Term:
    limits = float_limits(dtype) if dtype in FLOATS else np.iinfo(dtype)
    return data.apply("clip", a_min=float(limits.min), a_max=float(limits.max)).cast(dtype)


@operator("quantize")
def _quantize(call: RelaxCall, data: Term, scale: Term, zero_point: Term) -> Term:
    dtype, data = call.attrs.out_dtype, data if data.dtype == scale.dtype else data.widened()
    scaled = data / _per_channel(call, scale, data)
    whole = (scaled if dtype in FLOATS else round_to_even(scaled)).widened()
    return _saturated(whole + _per_channel(call, zero_point, whole), dtype)


@operator("dequantize")
def _dequantize(call: RelaxCall, data: Term, scale: Term, zero_point: Term) -> Term:
    wide = data.cast("float32" if data.dtype in FLOATS or zero_point.dtype in FLOATS else "int32")
    steps = (wide - _per_channel(call, zero_point, wide)).cast("float32")
    real = steps * _per_channel(call, scale, steps)
    return real if call.attrs.out_dtype == "float32" else _saturated(real, call.attrs.out_dtype)
