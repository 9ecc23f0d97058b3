"""The layers of neural networks."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ....spec.errors import Unsupported
from ....spec.operators import Term
from .linear_algebra import matmul
from .registry import RelaxCall, operator


@operator("nn.gelu")
def _gelu(call: RelaxCall, data: Term) -> Term:
    return data * (0.5 + (data * math.sqrt(0.5)).apply("erf") * 0.5)


@operator("nn.gelu_tanh")
def _gelu_tanh(call: RelaxCall, data: Term) -> Term:
    return 0.5 * data * (1 + (math.sqrt(2 / math.pi) * data * (1 + 0.044715 * data * data)).apply("tanh"))


@operator("nn.silu")
def _silu(call: RelaxCall, data: Term) -> Term:
    return data * data.apply("sigmoid")


@operator("nn.pad")
def _pad(call: RelaxCall, data: Term) -> Term:
    attrs = call.attrs
    pairs = list(zip(attrs.pad_width[::2], attrs.pad_width[1::2], strict=True))
    mode = attrs.pad_mode.replace("replicate", "edge")
    return data.apply("nn.pad", attrs.pad_value, pad_width=pairs, pad_mode=mode)


def _along(parameter: Term, axes: Sequence[int], rank: int) -> Term:
    """A parameter whose axes are those listed of a tensor of this rank, shaped to broadcast against it."""
    places = [axis % rank for axis in axes]
    if places != sorted(places):
        parameter = parameter.apply("transpose", axes=sorted(range(len(places)), key=places.__getitem__))
    for axis in range(min(places), rank):
        parameter = parameter if axis in places else parameter.apply("expand_dims", axis=axis - min(places))
    return parameter


def _normalized(call: RelaxCall, data: Term, axes: Sequence[int]) -> tuple[Term, Term, Term]:
    """The data with mean 0 and variance 1 over some axes, and the mean and variance that it had."""
    mean = data.apply("mean", axis=axes, keepdims=True)
    variance = data.apply("variance", mean, axis=axes, keepdims=True)
    return (data - mean) / (variance + call.attrs.epsilon).apply("sqrt"), mean, variance


def _scaled(call: RelaxCall, data: Term, gamma: Term, beta: Term, axes: Sequence[int]) -> Term:
    data = data * _along(gamma, axes, data.rank) if call.attrs.scale else data
    return data + _along(beta, axes, data.rank) if call.attrs.center else data


@operator("nn.layer_norm")
def _layer_norm(call: RelaxCall, data: Term, gamma: Term, beta: Term) -> Term:
    attrs = vars(call.attrs).copy()
    axes = attrs.pop("axes")
    if len(axes) == 1:
        return data.apply(call.name, gamma, beta, axis=axes[0], **attrs)
    return _scaled(call, _normalized(call, data, axes)[0], gamma, beta, axes)


@operator("nn.batch_norm")
def _batch_norm(call: RelaxCall, data: Term, gamma: Term, beta: Term, *moving: Term) -> Term:
    attrs = vars(call.attrs).copy()
    training, momentum = attrs.pop("training"), attrs.pop("momentum")
    if not training:
        return data.apply(call.name, gamma, beta, *moving, **attrs)
    others = [axis for axis in range(data.rank) if axis != call.attrs.axis % data.rank]
    normalized, *statistics = _normalized(call, data, others)
    updated = (
        (1 - momentum) * old + momentum * new.apply("squeeze", axis=others)
        for old, new in zip(moving, statistics, strict=True)
    )
    return call.builder.pack([_scaled(call, normalized, gamma, beta, [call.attrs.axis]), *updated])


@operator("nn.attention", "nn.attention_bias")
def _attention(call: RelaxCall, query: Term, key: Term, value: Term, bias: Term | None = None) -> Term:
    """The operands' axes are batch, position, head and feature."""
    builder, attrs = call.builder, call.attrs
    if attrs.window_size is not None:
        raise Unsupported(f"{call.name} with a window")
    scores = matmul(
        builder, query.apply("transpose", axes=[0, 2, 1, 3]), key.apply("transpose", axes=[0, 2, 3, 1])
    )
    scores = scores / query.size_of(3).apply("sqrt") if attrs.scale is None else scores * attrs.scale
    scores = scores if bias is None else scores + bias
    if attrs.causal_mask is not None:
        queries, keys = builder.sizes(scores)[2:]
        rows, columns = builder.coordinates([queries, keys])
        reach = 0 if attrs.causal_mask == "TopLeft" else builder.maximum(keys - queries, queries - keys)
        scores = (columns - rows).apply("less_equal", reach).where(scores, -math.inf)
    mixed = matmul(builder, scores.apply("nn.softmax", axis=-1), value.apply("transpose", axes=[0, 2, 1, 3]))
    return mixed.apply("transpose", axes=[0, 2, 1, 3])
