"""Normalisation layers. Those of 16-bit floats compute in float32."""

from __future__ import annotations

from collections.abc import Sequence

from ....spec.operators import Term
from .registry import RelaxCall, operator


def _require_axes(call: RelaxCall, parameter: Term, axes: Sequence[int], data: Term) -> None:
    sizes = call.builder.sizes(data)
    message = f"a parameter of {call.name} does not have the sizes of its axes"
    call.builder.require_sizes(parameter, [sizes[axis] for axis in axes], message)


def _along(call: RelaxCall, parameter: Term, axes: Sequence[int], data: Term) -> Term:
    """A parameter that has these axes of the data, in the data's dtype and shaped to broadcast against it."""
    _require_axes(call, parameter, axes, data)
    places = [axis % data.rank for axis in axes]
    if places != sorted(places):
        parameter = parameter.apply("transpose", axes=sorted(range(len(places)), key=places.__getitem__))
    first = min(places, default=data.rank)
    for axis in range(first, data.rank):
        parameter = parameter if axis in places else parameter.apply("expand_dims", axis=axis - first)
    return parameter.cast(data.dtype)


def _mean(data: Term, axes: Sequence[int]) -> Term:
    # To our `mean`, an empty list means all axes.
    return data.apply("mean", axis=axes, keepdims=True) if axes else data


def _normalized(call: RelaxCall, data: Term, axes: Sequence[int]) -> tuple[Term, Term, Term]:
    """The data with mean 0 and variance 1 over some axes, and the mean and variance that it had."""
    wide = data.widened()
    mean = _mean(wide, axes)
    variance = wide.apply("variance", mean, axis=axes, keepdims=True) if axes else wide - mean
    return (wide - mean) / (variance + call.attrs.epsilon).apply("sqrt"), mean, variance


def _scaled(call: RelaxCall, data: Term, gamma: Term, beta: Term, axes: Sequence[int]) -> Term:
    data = data * _along(call, gamma, axes, data) if call.attrs.scale else data
    return (data + _along(call, beta, axes, data) if call.attrs.center else data).cast(gamma.dtype)


@operator("nn.layer_norm")
def _layer_norm(call: RelaxCall, data: Term, gamma: Term, beta: Term) -> Term:
    attrs = vars(call.attrs).copy()
    axes = attrs.pop("axes")
    if len(axes) == 1:
        return data.apply(call.name, gamma, beta, axis=axes[0], **attrs)
    return _scaled(call, _normalized(call, data, axes)[0], gamma, beta, axes)


@operator("nn.instance_norm")
def _instance_norm(call: RelaxCall, data: Term, gamma: Term, beta: Term) -> Term:
    return _scaled(call, _normalized(call, data, call.attrs.axes)[0], gamma, beta, [call.attrs.channel_axis])


@operator("nn.group_norm")
def _group_norm(call: RelaxCall, data: Term, gamma: Term, beta: Term) -> Term:
    builder, groups, channel = call.builder, call.attrs.num_groups, call.attrs.channel_axis % data.rank
    sizes = builder.sizes(data)
    grouped = builder.reshape(
        data, [*sizes[:channel], groups, sizes[channel] // groups, *sizes[channel + 1 :]]
    )
    axes = [channel + 1, *(axis % data.rank + (axis % data.rank > channel) for axis in call.attrs.axes)]
    return _scaled(call, builder.reshape(_normalized(call, grouped, axes)[0], sizes), gamma, beta, [channel])


@operator("nn.rms_norm")
def _rms_norm(call: RelaxCall, data: Term, weight: Term) -> Term:
    wide, axes = data.widened(), call.attrs.axes
    normalized: Term = wide / (_mean(wide * wide, axes) + call.attrs.epsilon).apply("sqrt")
    return (normalized * _along(call, weight, axes, wide)).cast(data.dtype)


@operator("nn.batch_norm")
def _batch_norm(call: RelaxCall, data: Term, gamma: Term, beta: Term, *moving: Term) -> Term:
    attrs = vars(call.attrs).copy()
    training, momentum, channel = attrs.pop("training"), attrs.pop("momentum"), attrs.pop("axis")
    if not training:
        return data.apply(call.name, gamma, beta, *moving, axis=channel + data.rank * (channel < -1), **attrs)
    for each in moving:
        _require_axes(call, each, [channel], data)
    others = [axis for axis in range(data.rank) if axis != channel % data.rank]
    normalized, *statistics = _normalized(call, data, others)
    updated = (
        ((1 - momentum) * old.widened() + momentum * new.apply("squeeze", axis=others)).cast(old.dtype)
        for old, new in zip(moving, statistics, strict=True)
    )
    return call.builder.pack([_scaled(call, normalized, gamma, beta, [channel]), *updated])
