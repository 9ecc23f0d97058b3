"""ATen's neural network layers."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Final

from ...spec.operators import Term
from .converter import Converter, Result, in_opmath, reshaped
from .tensors import Refusal


def _biased(term: Term, bias: Term | None, axis: int) -> Term:
    return term if bias is None else term.apply("nn.bias_add", bias, axis=axis)


def _linear(out: Result, data: Term, weight: Term, bias: Term | None) -> Term:
    matrix = weight if weight.rank == 2 else reshaped(weight, (1, *weight.shape))
    product = reshaped(data.apply("nn.dense", matrix, units=matrix.shape[0]), out.shape)
    if bias is not None and not (bias.rank and bias.shape == out.shape[-1:]):
        return product + bias
    return _biased(product, bias, -1)


def _addmm(out: Result, bias: Term, first: Term, second: Term, beta: float, alpha: float) -> Term:
    """With a `beta` of 0 the bias is not read, so a NaN in it does not spread."""
    product = first.apply("nn.matmul", second, units=None)
    scaled = product if alpha == 1 else product * alpha
    return scaled + (bias if beta == 1 else bias * beta) if beta else scaled


def _convolution(
    out: Result,
    data: Term,
    weight: Term,
    bias: Term | None,
    strides: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Term:
    if weight.rank > 4:
        raise Refusal("in three dimensions")
    attrs: dict[str, Any] = {"strides": strides, "padding": padding, "dilation": dilation}
    if transposed:
        attrs["output_padding"] = output_padding
    if weight.rank == 3:
        data, weight = (each.apply("expand_dims", axis=-2) for each in (data, weight))
        attrs = {name: (0 if name.endswith("padding") else 1, *value) for name, value in attrs.items()}
    attrs |= {"groups": groups, "channels": weight.shape[1] * groups if transposed else weight.shape[0]}
    op = "nn.conv2d_transpose" if transposed else "nn.conv2d"
    result = _batched(data).apply(op, weight, **attrs, kernel_size=weight.shape[2:])
    return reshaped(_biased(result, bias, 1), out.shape)


def _conv2d(out: Result, data: Term, weight: Term, bias: Term | None, *settings: Any) -> Term:
    strides, padding, dilation, groups = settings
    if isinstance(padding, str):
        spans = [
            step * (taps - 1) * (padding == "same")
            for step, taps in zip(dilation * 2, weight.shape[2:], strict=False)
        ]
        padding = [span // 2 for span in spans] + [span - span // 2 for span in spans]
    return _convolution(out, data, weight, bias, strides, padding, dilation, False, (), groups)


def _batched(image: Term) -> Term:
    return image.apply("expand_dims", axis=0) if image.rank == 3 else image


def _pool(
    op: str, out: Result, data: Term, size: Sequence[int], strides: Sequence[int], **attrs: Any
) -> Term:
    pooled = _batched(data).apply(op, pool_size=size, strides=strides or size, **attrs)
    # With ceil_mode, Relay keeps a last window that starts in the padding, and PyTorch does not.
    if pooled.shape[2:] != out.shape[-2:]:
        pooled = pooled.apply("strided_slice", begin=(0, 0), end=out.shape[-2:], strides=(1, 1), axes=(2, 3))
    return reshaped(pooled, out.shape)


def _max_pool(out: Result, data: Term, *settings: Any) -> Term:
    size, strides, padding, dilation, ceil_mode = settings
    return _pool(
        "nn.max_pool2d", out, data, size, strides, padding=padding, dilation=dilation, ceil_mode=ceil_mode
    )


def _avg_pool(out: Result, data: Term, *settings: Any) -> Term:
    size, strides, padding, ceil_mode, count_include_pad, divisor = settings
    if divisor is not None:
        raise Refusal("with divisor_override")
    attrs = {"padding": padding, "ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    return _pool("nn.avg_pool2d", out, data, size, strides, **attrs)


def _adaptive_pool(out: Result, data: Term, size: Sequence[int]) -> Term:
    return reshaped(_batched(data).apply("nn.adaptive_avg_pool2d", output_size=size), out.shape)


def _adaptive_pool3d(out: Result, data: Term, size: Sequence[int]) -> Term:
    volumes = data.apply("expand_dims", axis=0) if data.rank == 4 else data
    return reshaped(volumes.apply("nn.adaptive_avg_pool3d", output_size=size), out.shape)


def _affine(data: Term, size: int, gamma: Term | None, beta: Term | None) -> list[Term]:
    return [
        data.builder.call(op, shape=(size,), dtype=data.dtype) if given is None else reshaped(given, (size,))
        for op, given in (("ones", gamma), ("zeros", beta))
    ]


def _layer_norm(
    out: Result,
    data: Term,
    shape: Sequence[int],
    gamma: Term | None,
    beta: Term | None,
    epsilon: float,
    *_: Any,
) -> Term:
    size = math.prod(shape)
    rows = reshaped(data, (*data.shape[: -len(shape)], size))
    return reshaped(
        rows.apply("nn.layer_norm", *_affine(data, size, gamma, beta), epsilon=epsilon), out.shape
    )


def _batch_norm(
    out: Result, data: Term, gamma: Term | None, beta: Term | None, *settings: Any, stored: bool
) -> list[Term]:
    """The overloads differ in their arguments, but all end with `momentum` and `eps`."""
    *statistics, _, epsilon = settings
    if stored or not statistics[-1]:
        mean, variance = statistics[:2]
    else:
        others: dict[str, Any] = {"axis": (1,), "exclude": True}
        centre = data.apply("mean", **others, keepdims=True)
        mean, variance = reshaped(centre, data.shape[1:2]), data.apply("variance", centre, **others)
    vectors = *_affine(data, data.shape[1], gamma, beta), mean, variance
    return [data.apply("nn.batch_norm", *vectors, epsilon=epsilon)[0]]


def _group_norm(out: Result, data: Term, gamma: Term | None, beta: Term | None, *settings: Any) -> list[Term]:
    batch, channels, area, groups, epsilon = settings
    size = channels // groups * area
    rows = reshaped(data, (batch, groups, size))
    normalised = rows.apply("nn.layer_norm", *_affine(data, size, None, None), epsilon=epsilon)
    gamma, beta = (reshaped(each, (channels, 1)) for each in _affine(data, channels, gamma, beta))
    return [reshaped(reshaped(normalised, (batch, channels, area)) * gamma + beta, out.shape)]


def _dropout(out: Result, data: Term, rate: float, training: bool | None) -> Term:
    if training is not False and rate:
        raise Refusal("in training mode, where it is random: call model.eval() first")
    return data


_IN_OPMATH: Final[Mapping[str, Converter]] = {
    "linear": _linear,
    "addmm": _addmm,
    "mm": lambda out, first, second: first.apply("nn.matmul", second, units=None),
    "bmm": lambda out, first, second: first.apply("nn.batch_matmul", second),
    "conv2d": _conv2d,
    "convolution": _convolution,
    "avg_pool2d": _avg_pool,
    **dict.fromkeys(("adaptive_avg_pool2d", "_adaptive_avg_pool2d"), _adaptive_pool),
    **dict.fromkeys(("adaptive_avg_pool3d", "_adaptive_avg_pool3d"), _adaptive_pool3d),
    "layer_norm": _layer_norm,
    "native_layer_norm": lambda *args: [_layer_norm(*args)],
    "native_group_norm": _group_norm,
    "_native_batch_norm_legit_no_training": partial(_batch_norm, stored=True),
    "_native_batch_norm_legit_functional": partial(_batch_norm, stored=False),
    "_native_batch_norm_legit": partial(_batch_norm, stored=False),
}

CONVERTERS: Final[Mapping[str, Converter]] = {
    **{name: in_opmath(converter) for name, converter in _IN_OPMATH.items()},
    "max_pool2d": _max_pool,
    "max_pool2d_with_indices": lambda *args: [_max_pool(*args)],
    "dropout": _dropout,
    "native_dropout": lambda *args: [_dropout(*args)],
}
