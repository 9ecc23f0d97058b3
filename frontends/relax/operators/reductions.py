"""Operators that reduce over axes. An empty list is no axes to Relax, and all of them to Relay."""

from __future__ import annotations

from ....spec.operators import Term
from .registry import RelaxCall, operator


@operator("sum", "mean", "prod", "max", "min")
def _reduction(call: RelaxCall, data: Term) -> Term:
    return data if call.attrs.axis == () else data.apply(call.name, **vars(call.attrs))


@operator("argmax", "argmin")
def _position(call: RelaxCall, data: Term) -> Term:
    return data.apply(call.name, **vars(call.attrs)).cast("int64")


@operator("variance")
def _variance(call: RelaxCall, data: Term) -> Term:
    if call.attrs.axis == ():
        return data.apply("zeros_like")
    return data.apply("variance", data.apply("mean", axis=call.attrs.axis, keepdims=True), **vars(call.attrs))


@operator("std")
def _standard_deviation(call: RelaxCall, data: Term) -> Term:
    return _variance(call, data).apply("sqrt")


@operator("cumprod")
def _cumprod(call: RelaxCall, data: Term) -> Term:
    attrs, axis = call.attrs, call.attrs.axis or 0
    factors = (data.apply("reshape", newshape=[-1]) if attrs.axis is None else data).cast(
        attrs.dtype or data.dtype
    )
    if attrs.exclusive:
        shift = [(1, -1) if each == axis % factors.rank else (0, 0) for each in range(factors.rank)]
        factors = factors.apply("nn.pad", 1, pad_width=shift)
    return factors.apply("cumprod", axis=axis)
