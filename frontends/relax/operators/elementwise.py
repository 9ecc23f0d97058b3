"""Operators that work on each element by itself, and those that change nothing."""

from __future__ import annotations

import math

from ....spec.operators import Term
from ....spec.operators.sampling import round_to_even
from ....spec.types import FLOATS, TensorType
from .registry import RelaxCall, operator


@operator(
    *("grad.start_checkpoint", "grad.end_checkpoint", "builtin.stop_lift_params"),
    *("hint_on_device", "to_vdevice", "shape_to_tensor"),
)
def _identity(call: RelaxCall, data: Term) -> Term:
    return data


@operator("grad.no_grad")
def _no_grad(call: RelaxCall, data: Term) -> Term:
    is_float = isinstance(data.type, TensorType) and data.dtype in FLOATS
    return data.apply("stop_gradient") if is_float else data


@operator("wrap_param")
def _wrap_param(call: RelaxCall, data: Term) -> Term:
    return data.cast(call.attrs.dtype)


@operator("square")
def _square(call: RelaxCall, data: Term) -> Term:
    return data * data


@operator("ewise_fma")
def _multiply_add(call: RelaxCall, first: Term, second: Term, third: Term) -> Term:
    return first * second + third


@operator("round")
def _round(call: RelaxCall, data: Term) -> Term:
    return round_to_even(data)


@operator("clip")
def _clip(call: RelaxCall, data: Term, low: Term, high: Term) -> Term:
    bounds = [call.builder.known(each) for each in (low, high)]
    if None in bounds:
        return data.apply("minimum", high.cast(data.dtype)).apply("maximum", low.cast(data.dtype))
    return data.apply("clip", a_min=float(bounds[0]), a_max=float(bounds[1]))


@operator("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not", "left_shift", "right_shift", "atan2")
def _same_name(call: RelaxCall, *operands: Term) -> Term:
    return call.builder.call(call.name, *operands)


@operator("logical_and", "logical_or", "logical_xor", "logical_not")
def _logical(call: RelaxCall, *operands: Term) -> Term:
    op = "not_equal" if call.name == "logical_xor" else call.name
    return call.builder.call(op, *(each.cast("bool") for each in operands)).cast(operands[0].dtype)


@operator("isnan", "isinf", "isfinite")
def _classify(call: RelaxCall, data: Term) -> Term:
    real = data if data.dtype in FLOATS else data.cast("float64")
    if call.name == "isnan":
        return real.apply("not_equal", real)
    return real.apply("abs").apply("equal" if call.name == "isinf" else "less", math.inf)


@operator("log_add_exp")
def _log_add_exp(call: RelaxCall, first: Term, second: Term) -> Term:
    # Two equal infinities have no difference.
    gap = first.apply("equal", second).where(0, first - second).apply("abs")
    return first.apply("maximum", second) + (-gap).apply("nn.softplus")
