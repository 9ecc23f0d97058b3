"""Operators with a vector of parameters along one axis: bias, PReLU and the norms. Also dropout."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Final

import numpy as np

from ..types import FLOATS, NUMBERS, Tensor, TensorType, TupleType
from .attributes import Attribute, Axis, Flag, Number
from .axes import AXIS_IN_RANGE, SAME_DTYPE, axis_index, axis_size, channel_vector
from .common_formulas import along_axis
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .formula import Input, Output, OverTheReals, Scalar, count
from .numerics import widened, without_overflow
from .precision import in_float32
from .sizes import all_of, same_shape
from .terms import Backward, Term
from .traits import Fusion, Traits, linear
from .unary import POSITIVE, restricted


def _relation(require: Require, attrs: Settings, data: TensorType, *vectors: TensorType) -> TensorType:
    size = data.shape[axis_index(require, attrs.axis, data.rank)]
    require("same-dtype", all(vector.dtype == data.dtype for vector in vectors))
    require("vector-size", all_of(same_shape(vector.shape, (size,)) for vector in vectors))
    return data


def _batch_norm_relation(
    require: Require, attrs: Settings, data: TensorType, *vectors: TensorType
) -> TupleType:
    require("axis-in-range", attrs.axis >= -1)
    _relation(require, attrs, data, *vectors)
    statistic = TensorType((data.shape[attrs.axis],), data.dtype)
    return TupleType((data, statistic, statistic))


def _scaled_and_shifted(
    attrs: Settings, out: Output, centred: Scalar, variance: Scalar, gamma: Input, beta: Input
) -> Scalar:
    channel = [out.at[attrs.axis]]
    result: Scalar = centred / (variance + attrs.epsilon).apply("sqrt")
    result = result * gamma[channel] if attrs.scale else result
    return result + beta[channel] if attrs.center else result


@OverTheReals
def _batch_norm_formula(
    attrs: Settings, out: Output, data: Input, gamma: Input, beta: Input, mean: Input, variance: Input
) -> Scalar:
    if out.field:
        return (mean, variance)[out.field - 1][out.at]
    channel = [out.at[attrs.axis]]
    return _scaled_and_shifted(attrs, out, data[out.at] - mean[channel], variance[channel], gamma, beta)


@OverTheReals
def _layer_norm_formula(attrs: Settings, out: Output, data: Input, gamma: Input, beta: Input) -> Scalar:
    size = count(data.shape[attrs.axis], out.dtype)
    mean = (along_axis(out, attrs.axis, "add", "m", data.__getitem__) / size).named("mean")
    squares = along_axis(out, attrs.axis, "add", "k", lambda at: (data[at] - mean) * (data[at] - mean))
    return _scaled_and_shifted(
        attrs, out, data[out.at] - mean, (squares / size).named("variance"), gamma, beta
    )


def _aligned(vector: Tensor, attrs: Settings, data: Tensor) -> Tensor:
    return vector.reshape(vector.shape + (1,) * (data.ndim - 1 - attrs.axis % data.ndim))


def _bias_add(attrs: Settings, data: Tensor, bias: Tensor) -> Tensor:
    return data + _aligned(bias, attrs, data)


def _batch_norm(
    attrs: Settings, data: Tensor, gamma: Tensor, beta: Tensor, mean: Tensor, variance: Tensor
) -> tuple[Tensor, ...]:
    factor = 1 / np.sqrt(widened(variance) + attrs.epsilon)
    result = widened(data) - _aligned(mean, attrs, data)
    result *= _aligned(factor * gamma if attrs.scale else factor, attrs, data)
    if attrs.center:
        result += _aligned(beta, attrs, data)
    return result.astype(data.dtype, copy=False), mean, variance


def _layer_norm(attrs: Settings, data: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    def mean(values: Tensor) -> Any:
        return without_overflow(lambda x: x.sum(attrs.axis, keepdims=True) / x.shape[attrs.axis], values)

    # The same steps as in `over_root_mean_square`.
    result: Tensor = widened(data) - mean(widened(data))
    spread = mean(np.abs(result)) + math.sqrt(attrs.epsilon)
    result /= spread
    result /= np.sqrt(mean(np.square(result)) + np.square(math.sqrt(attrs.epsilon) / spread))
    if attrs.scale:
        result *= _aligned(gamma, attrs, data)
    if attrs.center:
        result += _aligned(beta, attrs, data)
    return result.astype(data.dtype, copy=False)


def _along(vector: Term, attrs: Settings, data: Term) -> Term:
    """The vector, shaped to broadcast along the axis."""
    trailing = data.rank - 1 - attrs.axis % data.rank
    return vector.apply("expand_dims", axis=1, num_newaxis=trailing) if trailing else vector


def _sum_other_axes(term: Term, attrs: Settings) -> Term:
    """The sum over all other axes."""
    return term.apply("sum", axis=(attrs.axis % term.rank,), exclude=True) if term.rank > 1 else term


def _bias_add_gradient(call: Backward, data: Term, bias: Term) -> list[Term]:
    return [call.upstream, _sum_other_axes(call.upstream, call.attrs)]


def _batch_norm_gradient(
    call: Backward, data: Term, gamma: Term, beta: Term, mean: Term, variance: Term
) -> list[Term | None]:
    attrs, (upstream, of_mean, of_variance) = call.attrs, call.upstream
    inverse = (variance + attrs.epsilon).apply("rsqrt")
    factor = inverse * gamma if attrs.scale else inverse
    total = _sum_other_axes(upstream, attrs)
    moment = _sum_other_axes(upstream * (data - _along(mean, attrs, data)), attrs)
    return [
        upstream * _along(factor, attrs, data),
        moment * inverse if attrs.scale else None,
        total if attrs.center else None,
        of_mean - total * factor,
        of_variance - 0.5 * moment * factor * inverse * inverse,
    ]


def over_root_mean_square(values: Term, axes: Sequence[int], epsilon: float) -> tuple[Term, Term]:
    """`values / sqrt(mean(values ** 2) + epsilon)` over the axes, and that divisor.

    The values are first brought near 1, or their squares could overflow or underflow.
    """
    spread = values.apply("abs").apply("mean", axis=axes, keepdims=True) + math.sqrt(epsilon)
    scaled, floor = values / spread, math.sqrt(epsilon) / spread
    root = ((scaled * scaled).apply("mean", axis=axes, keepdims=True) + floor * floor).apply("sqrt")
    return scaled / root, root * spread


def _layer_norm_gradient(call: Backward, data: Term, gamma: Term, beta: Term) -> list[Term | None]:
    def mean(term: Term) -> Term:
        return term.apply("mean", axis=(attrs.axis,), keepdims=True)

    attrs, upstream = call.attrs, call.upstream
    normalised, deviation = over_root_mean_square(data - mean(data), (attrs.axis,), attrs.epsilon)
    scaled = upstream * _along(gamma, attrs, data) if attrs.scale else upstream
    return [
        (scaled - mean(scaled) - normalised * mean(scaled * normalised)) / deviation,
        _sum_other_axes(upstream * normalised, attrs) if attrs.scale else None,
        _sum_other_axes(upstream, attrs) if attrs.center else None,
    ]


def _draw(source: Draw, *, lowest_axis: int | None = None) -> Proposal:
    data = source.first(1)
    axis = source.axis(data.rank)
    if lowest_axis is not None and axis < lowest_axis:
        axis += data.rank
    vectors = [TensorType((data.shape[axis],), data.dtype) for _ in source.operator.operands[1:]]
    return [data, *vectors], {"axis": axis}


_CONSTRAINTS: Final = {
    **AXIS_IN_RANGE,
    **SAME_DTYPE,
    "vector-size": "Each operand after the first is a vector of the size of the data's `axis`.",
}
_NORM_OPERANDS: Final = tuple(Operand(name, FLOATS) for name in ("data", "gamma", "beta"))
_NORM_ATTRIBUTES: Final = (
    Attribute("epsilon", Number(0, typical=(1e-5, 0.125, 1.0, 1e-3)), 1e-5, "Added to the variance."),
    Attribute("center", Flag(), True, "Add `beta`."),
    Attribute("scale", Flag(), True, "Multiply by `gamma`."),
)

OPERATORS: Final = (
    Operator(
        name="nn.bias_add",
        summary="Adds a vector along one axis.",
        operands=(Operand("data", NUMBERS), Operand("bias", NUMBERS)),
        attributes=(Attribute("axis", Axis(), 1, "The axis that `bias` runs along."),),
        constraints=_CONSTRAINTS,
        relation=_relation,
        weight_shape=channel_vector,
        formula=lambda attrs, out, data, bias: data[out.at] + bias[[out.at[attrs.axis]]],
        kernel=_bias_add,
        gradient=_bias_add_gradient,
        draw=_draw,
        traits=linear(0, 1, wraps=True, fusion=Fusion.ELEMENTWISE),
    ),
    Operator(
        name="nn.prelu",
        summary="Keeps positive elements, and multiplies the others by `alpha`, a vector along one axis.",
        operands=(Operand("data", FLOATS), Operand("alpha", FLOATS)),
        attributes=(Attribute("axis", Axis(), 1, "The axis that `alpha` runs along."),),
        constraints=_CONSTRAINTS,
        relation=_relation,
        weight_shape=channel_vector,
        decomposition=lambda attrs, x, alpha: x.apply("greater", 0).where(x, x * _along(alpha, attrs, x)),
        draw=_draw,
        traits=Traits(fusion=Fusion.ELEMENTWISE),
    ),
    Operator(
        name="nn.batch_norm",
        summary="Batch normalisation at inference: a tuple of "
        "(data - moving_mean) / sqrt(moving_var + epsilon) * gamma + beta, and the two statistics unchanged.",
        operands=(
            *_NORM_OPERANDS,
            Operand("moving_mean", FLOATS),
            restricted("moving_var", POSITIVE),
        ),
        attributes=(Attribute("axis", Axis(), 1, "The axis of the channels."), *_NORM_ATTRIBUTES),
        constraints={
            **_CONSTRAINTS,
            "axis-in-range": "The axis is at least -1 and less than the data's rank.",
        },
        relation=_batch_norm_relation,
        weight_shape=channel_vector,
        formula=_batch_norm_formula,
        kernel=_batch_norm,
        gradient=in_float32("nn.batch_norm", _batch_norm_gradient),
        draw=partial(_draw, lowest_axis=-1),
        traits=Traits(fusion=Fusion.ELEMENTWISE),
    ),
    Operator(
        name="nn.layer_norm",
        summary="(data - mean) / sqrt(variance + epsilon) * gamma + beta, with the mean and the biased "
        "variance of `data` along one axis.",
        operands=_NORM_OPERANDS,
        attributes=(Attribute("axis", Axis(), -1, "The axis that is normalised."), *_NORM_ATTRIBUTES),
        constraints=_CONSTRAINTS,
        relation=_relation,
        weight_shape=channel_vector,
        formula=_layer_norm_formula,
        kernel=_layer_norm,
        gradient=in_float32("nn.layer_norm", _layer_norm_gradient),
        draw=_draw,
        traits=Traits(terms=axis_size),
    ),
    Operator(
        name="nn.dropout",
        summary="Dropout at inference: a tuple of the data unchanged and a mask of ones.",
        operands=(Operand("data"),),
        attributes=(Attribute("rate", Number(0, 1), 0.5, "The share that training would drop."),),
        relation=lambda require, attrs, data: TupleType((data, data)),
        formula=lambda attrs, out, data: data[out.at].number(1) if out.field else data[out.at],
        kernel=lambda attrs, data: (data, np.ones_like(data)),
        gradient=lambda call, data: [call.upstream[0]],
        traits=Traits(exact=True, fusion=Fusion.ELEMENTWISE),
    ),
)
