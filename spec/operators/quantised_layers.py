"""The `qnn` operators on quantised tensors, each decomposed as TVM's lowering computes it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Final

from ..types import TensorType, TupleType
from . import nn_convolution, nn_dense, nn_pooling
from .attributes import Attribute, Axis, Choice, Dtype, Number
from .axes import SAME_DTYPE
from .composite import attributes_of, composite
from .definition import Operand, Operator, Settings
from .drawing import Draw, Proposal, draw_call
from .quantisation import (
    PER_CHANNEL,
    PER_TENSOR,
    QUANTISED,
    draw_parameters,
    fixed_point,
    multiplied,
    per_channel,
    per_tensor,
    saturated,
    scale_and_zero_point,
)
from .terms import Term

_OUTPUT: Final = scale_and_zero_point("output")
_BYTES: Final = ("int8", "uint8")
_FACTORS: Final = (*_BYTES, "int16", "uint16")
_ONE_INPUT: Final = (Operand("data", _BYTES), *scale_and_zero_point("input"), *_OUTPUT)
_PLAIN: Final = {
    each.name: each for family in (nn_convolution, nn_dense, nn_pooling) for each in family.OPERATORS
}


def _requantized(data: Term, *parameters: Term, axis: int = -1, dtype: str = "int32") -> Term:
    return data.apply("qnn.requantize", *parameters, axis=axis, out_dtype=dtype)


def _draw_plain(name: str, source: Draw) -> tuple[list[Any], dict[str, Any]]:
    """A call of the operator that a quantised one is named after, on operands of one quantised dtype."""
    types, attrs = draw_call(_PLAIN[name], source, dtypes=(source.dtype(source.operator.operands[0].dtypes),))
    own = {each.name for each in source.operator.attributes} - {"out_dtype"}
    return [*types], {key: attrs.get(key, _default(name, key)) for key in own}


def _default(name: str, attribute: str) -> Any:
    return next(each.default for each in _PLAIN[name].attributes if each.name == attribute)


# Sums of products. Their scales only describe the result, whose scale is the product of the two.


def _centred(data: Term, zero_point: Term, dtype: str) -> Term:
    return data.cast(dtype) - per_tensor(zero_point).cast(dtype)


def _product(op: str, attrs: Settings, data: Term, weight: Term, *parameters: Term) -> Term:
    data_zero, weight_zero = parameters[:2]
    dtype = attrs.out_dtype
    if "conv" in op:
        centred = data.cast(dtype) - per_channel(data_zero, data, attrs.data_layout.index("C")).cast(dtype)
    else:
        centred = _centred(data, data_zero, dtype)
    if not weight_zero.rank:
        return centred.apply(op, _centred(weight, weight_zero, dtype), **vars(attrs))
    # Only the result has an axis of output channels in every layout.
    whole, sums = (centred.apply(op, each, **vars(attrs)) for each in (weight, weight.apply("ones_like")))
    axis = (attrs.out_layout or attrs.data_layout).index("C") if "conv" in op else -1
    return whole - sums * per_channel(weight_zero, whole, axis).cast(dtype)


def _draw_product(op: str, source: Draw) -> Proposal:
    types, attrs = _draw_plain(op, source)
    scale, zero_point = draw_parameters(source)
    attrs |= {"transpose_a": False, "transpose_b": True} if "transpose_a" in attrs else {}
    weight_zero = TensorType((1,), "int32") if source.chance(30) else zero_point
    return [*types, zero_point, weight_zero, scale, scale], attrs


def _sum_of_products(name: str, *attributes: Attribute) -> Operator:
    op, replaced = f"nn.{name}", ["out_dtype", *(each.name for each in attributes)]
    scales, zero_points = zip(*map(scale_and_zero_point, ("input", "kernel")), strict=True)
    return composite(
        f"qnn.{name}",
        f"`{op}` of the operands, each less its zero point. The scales do not affect it.",
        (Operand("data", _FACTORS), Operand("weight", _FACTORS), *zero_points, *scales),
        partial(_product, op),
        *attributes_of(_PLAIN.values(), op, replaced),
        Attribute("out_dtype", Dtype(("int32", "int16", "int64")), "int32", "The dtype of the arithmetic."),
        *attributes,
        constraints={"per-channel": PER_CHANNEL["per-channel"]} | ({} if "conv" in name else PER_TENSOR),
        draw=partial(_draw_product, op),
    )


# Two operands, broadcast


def _sum(sign: int, attrs: Settings, lhs: Term, rhs: Term, *parameters: Term) -> Term:
    lhs.builder.constrain("same-dtype", lhs.dtype == rhs.dtype)
    left = _requantized(lhs, *parameters[:2], *parameters[4:], axis=attrs.lhs_axis)
    right = _requantized(rhs, *parameters[2:], axis=attrs.rhs_axis) - per_tensor(parameters[5])
    return saturated(left + right if sign > 0 else left - right, lhs.dtype)


def _multiply(attrs: Settings, lhs: Term, rhs: Term, *parameters: Term) -> Term:
    lhs_scale, lhs_zero, rhs_scale, rhs_zero, *output = parameters
    lhs.builder.constrain("same-dtype", lhs.dtype == rhs.dtype)
    lhs.builder.constrain("one-axis", not rhs_scale.rank or attrs.lhs_axis == attrs.rhs_axis)
    left = lhs.cast("int32") - per_channel(lhs_zero, lhs, attrs.lhs_axis)
    product = left * (rhs.cast("int32") - per_channel(rhs_zero, rhs, attrs.rhs_axis))
    scale = lhs_scale * rhs_scale
    return _requantized(product, scale, product.scalar(0), *output, axis=attrs.lhs_axis, dtype=lhs.dtype)


def _draw_pair(source: Draw) -> Proposal:
    lhs = source.first(1)
    axis = source.axis(lhs.rank)
    parameters = [each for size in (lhs.shape[axis], None, None) for each in draw_parameters(source, size)]
    return [lhs, TensorType(source.shrunk(lhs.shape), lhs.dtype), *parameters], {"lhs_axis": axis}


def _binary(name: str, summary: str, decomposition: Callable[..., Term], **constraints: str) -> Operator:
    sides = ("lhs", "rhs")
    return composite(
        f"qnn.{name}",
        summary,
        (
            *(Operand(side, QUANTISED) for side in sides),
            *(each for side in sides for each in scale_and_zero_point(side)),
            *_OUTPUT,
        ),
        decomposition,
        *(Attribute(f"{side}_axis", Axis(), -1, f"The channel axis of `{side}`.") for side in sides),
        constraints=SAME_DTYPE | PER_TENSOR | PER_CHANNEL | constraints,
        draw=_draw_pair,
    )


# The others


def _concatenate(attrs: Settings, data: Term, scales: Term, zero_points: Term, *output: Term) -> Term:
    data.builder.constrain(
        "one-each", len({len(each.type.parts) for each in (data, scales, zero_points)}) == 1
    )
    fields = zip(data, scales, zero_points, strict=True)
    alike = [_requantized(field, *own, *output, dtype=field.dtype) for field, *own in fields]
    return data.builder.pack(alike).apply("concatenate", axis=attrs.axis)


def _draw_concatenate(source: Draw) -> Proposal:
    first, count, output = source.first(1), source.integer(1, 3), draw_parameters(source)
    return [*(TupleType([each] * count) for each in (first, *output)), *output], {}


def _avg_pool(attrs: Settings, data: Term, *parameters: Term) -> Term:
    return saturated(_requantized(data, *parameters).apply("nn.avg_pool2d", **vars(attrs)), data.dtype)


def _draw_avg_pool(source: Draw) -> Proposal:
    types, attrs = _draw_plain("nn.avg_pool2d", source)
    return types + 2 * draw_parameters(source), attrs


def _times(data: Term, factor: float) -> Term:
    multiplier, shift = fixed_point(data.builder.constant(factor, "float64"))
    return multiplied(data, multiplier, shift, -shift)


def _leaky_relu(attrs: Settings, data: Term, *parameters: Term) -> Term:
    _, zero_point, _, output_zero = scalars = [*map(per_tensor, parameters)]
    kept = _requantized(data, *scalars)
    leaked = _times(kept, attrs.alpha) + _times(output_zero, 1 - attrs.alpha)
    return saturated(data.cast("int32").apply("less", zero_point).where(leaked, kept), data.dtype)


def _softmax(attrs: Settings, data: Term, *parameters: Term) -> Term:
    scale, zero_point, *output = map(per_tensor, parameters)
    over: dict[str, Any] = {"axis": (attrs.axis,), "keepdims": True}
    one = saturated((1 / scale).apply("round"), "int32")
    x = data.cast("int32") - zero_point
    x -= x.apply("max", **over)
    exponent = x + x.apply("right_shift", 1) - x.apply("right_shift", 4)
    halvings = (exponent / -one).apply("clip", a_min=0, a_max=20)
    fraction = (exponent + halvings * one).apply("right_shift", 1) + one
    powers = fraction.apply("left_shift", halvings.apply("max", **over) - halvings)
    shares = ((1 << 30) / powers.apply("sum", **over) * powers).apply("right_shift", 23)
    return _requantized(shares, scale.scalar(1 / 128), shares.scalar(0), *output, dtype="int8")


def _draw_one_input(source: Draw) -> Proposal:
    return [source.first(), *2 * draw_parameters(source)], {}


def _one_input(name: str, summary: str, body: Callable[..., Term], *attributes: Attribute) -> Operator:
    return composite(
        f"qnn.{name}", summary, _ONE_INPUT, body, *attributes, constraints=PER_TENSOR, draw=_draw_one_input
    )


def _through_floats(name: str, function: Callable[[Term], Term] | None = None) -> Operator:
    def decomposition(attrs: Settings, data: Term, *parameters: Term) -> Term:
        scalars: Sequence[Term] = [*map(per_tensor, parameters)]
        real = data.apply("qnn.dequantize", *scalars[:2])
        result = function(real) if function else real.apply(name)
        # In the table that TVM makes, NaN becomes the greatest value.
        result = result.apply("isnan").where(math.inf, result)
        return result.apply("qnn.quantize", *scalars[2:], out_dtype=data.dtype)

    return _one_input(
        name,
        f"Dequantises, applies `{name}` in float32, and quantises. NaN gives the greatest value.",
        decomposition,
    )


OPERATORS: Final = (
    *map(_sum_of_products, ("conv2d", "conv2d_transpose", "dense")),
    _sum_of_products(
        "batch_matmul",
        Attribute("transpose_a", Choice(False), False, "The first operand is never transposed."),
        Attribute("transpose_b", Choice(True), True, "The second operand is always transposed."),
    ),
    _binary("add", "Requantises each operand to int32, adds, and clips.", partial(_sum, 1)),
    _binary("subtract", "Requantises each operand to int32, subtracts, and clips.", partial(_sum, -1)),
    _binary(
        "mul",
        "Multiplies the operands, each less its zero point, and requantises from the product of the scales.",
        _multiply,
        **{"one-axis": "If `rhs_scale` is a vector, the two channel axes are the same."},
    ),
    composite(
        "qnn.concatenate",
        "Requantises each tensor, and joins them.",
        (
            Operand("data", QUANTISED, is_tuple=True),
            Operand("input_scales", ("float32",), is_tuple=True, domain=_OUTPUT[0].domain, is_setting=True),
            Operand(
                "input_zero_points", ("int32",), is_tuple=True, domain=_OUTPUT[1].domain, is_setting=True
            ),
            *_OUTPUT,
        ),
        _concatenate,
        Attribute("axis", Axis(), 0, "The axis to join along."),
        constraints={"one-each": "There is one scale and one zero point for each tensor."},
        draw=_draw_concatenate,
    ),
    composite(
        "qnn.avg_pool2d",
        "Requantises to int32, applies `nn.avg_pool2d`, and clips.",
        _ONE_INPUT,
        _avg_pool,
        *attributes_of(_PLAIN.values(), "nn.avg_pool2d"),
        draw=_draw_avg_pool,
    ),
    _one_input(
        "leaky_relu",
        "Requantises. Below the input's zero point, a result `q` becomes `alpha * q + (1 - alpha) * "
        "output_zero_point`, with each product rounded.",
        _leaky_relu,
        Attribute("alpha", Number(), 0.25, "The slope below zero."),
    ),
    _one_input(
        "softmax",
        "TVM's approximation of softmax by integer shifts, as int8. It traps if the input's scale is over 2.",
        _softmax,
        Attribute("axis", Axis(), -1, "The axis that sums to 1."),
    ),
    *map(_through_floats, ("abs", "erf", "exp", "log", "rsqrt", "sigmoid", "sqrt", "tanh")),
    _through_floats("hardswish", lambda x: x * (x + 3).apply("clip", a_min=0, a_max=6) / 6),
)
