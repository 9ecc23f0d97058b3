"""Conversions to, from and between quantised tensors, rounded as TVM's lowering of `qnn` rounds them."""

from __future__ import annotations

from typing import Final

import numpy as np

from ..types import Size, TensorType
from .attributes import Attribute, Axes, Axis, Choice, Dtype, Flag, Integer, Optional
from .axes import AXES_DISTINCT, AXIS_IN_RANGE, axis_index, axis_indices
from .choices import Choices
from .composite import along, composite
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .sizes import all_of, same_shape
from .terms import Term
from .traits import Fusion, Traits, elementwise

QUANTISED: Final = ("int8", "uint8", "int16", "uint16", "int32")
AXIS: Final = Attribute("axis", Axis(), -1, "The axis along which a scale or a zero point may vary.")
PER_TENSOR: Final = {"per-tensor": "This scale or zero point has one element, and at most one axis."}
PER_CHANNEL: Final = {
    "per-channel": "A scale or a zero point has one element, or is a vector with one for each channel.",
    **AXIS_IN_RANGE,
}

_FRACTION_BITS: Final = 31
# Of a float64: the bits of its 53 that do not fit, and the stored exponent of 0.5.
_DROPPED_BITS: Final = 53 - _FRACTION_BITS
_EXPONENT_OF_A_HALF: Final = 1022


class _Multiplier(Integer):
    def draw(self, choices: Choices, rank: int) -> int:
        return choices.pick((3 << 29, 1 << 30, 1717986918, 1395864371))


def scale_and_zero_point(prefix: str) -> tuple[Operand, Operand]:
    return (
        Operand(f"{prefix}_scale", ("float32",), domain=lambda *_: (0.125, 2), is_setting=True),
        Operand(f"{prefix}_zero_point", ("int32",), domain=lambda *_: (0, 9), is_setting=True),
    )


def draw_parameters(source: Draw, channels: Size | None = None) -> list[TensorType]:
    """The types of a scale and a zero point. With `channels`, each may be a vector."""
    shapes = [(channels,) if channels is not None and source.chance(35) else () for _ in range(2)]
    return [TensorType(shapes[0], "float32"), TensorType(shapes[1], "int32")]


def _require_per_tensor(require: Require, shape: tuple[Size, ...]) -> None:
    require("per-tensor", len(shape) <= 1 and all_of(size == 1 for size in shape))


def _require_per_channel(
    require: Require, shape: tuple[Size, ...], data: tuple[Size, ...], axis: int
) -> None:
    if shape:
        channels = data[axis_index(require, axis, len(data))] if data else 1
        require("per-channel", len(shape) == 1 and (shape[0] == 1) | (shape[0] == channels))


def per_tensor(parameter: Term) -> Term:
    """A scale or a zero point as a scalar. Requires `PER_TENSOR`."""
    _require_per_tensor(parameter.builder.constrain, parameter.shape)
    return parameter.apply("squeeze", axis=(0,)) if parameter.rank else parameter


def per_channel(parameter: Term, data: Term, axis: int) -> Term:
    """A scale or a zero point, shaped to broadcast over `data`. Requires `PER_CHANNEL`."""
    _require_per_channel(data.builder.constrain, parameter.shape, data.shape, axis)
    if parameter.rank and data.rank:
        return along(parameter, axis % data.rank, data.rank)
    return per_tensor(parameter)


def saturated(values: Term, dtype: str) -> Term:
    limits = np.iinfo(dtype)
    return values.apply("clip", a_min=float(limits.min), a_max=float(limits.max)).cast(dtype)


def fixed_point(factor: Term) -> tuple[Term, Term]:
    """The int64 multiplier and shift for which a float64 is about `multiplier * 2 ** (shift - 31)`."""
    is_usable = factor.apply("isfinite").apply("logical_and", factor.apply("not_equal", 0))
    bits = factor.apply("abs").apply("reinterpret", dtype="int64")
    # The carry of rounding to 31 bits runs on into the exponent, as it should.
    rounded = (bits + (1 << _DROPPED_BITS - 1)).apply("right_shift", _DROPPED_BITS)
    leading = 1 << _FRACTION_BITS - 1
    multiplier = (rounded % leading + leading) * factor.apply("sign").cast("int64")
    return is_usable.where(multiplier, 0), is_usable.where(rounded // leading - _EXPONENT_OF_A_HALF, 0)


def multiplied(data: Term, multiplier: Term, left: Term, right: Term, ties_away: bool = False) -> Term:
    """`(data << left) * multiplier >> (31 + right)` in int64, to nearest. Ties go up, or away from zero."""
    left = left.cast("int64").apply("clip", a_min=0, a_max=63)
    shift = right.cast("int64").apply("clip", a_min=0, a_max=32) + _FRACTION_BITS
    product = data.cast("int64").apply("left_shift", left) * multiplier.cast("int64")
    half = shift.scalar(1).apply("left_shift", shift - 1)
    half = half - product.apply("less", 0).cast("int64") if ties_away else half
    return (product + half).apply("right_shift", shift).cast("int32")


def _requantize_type(require: Require, attrs: Settings, data: TensorType, *others: TensorType) -> TensorType:
    for each in others[:2]:
        _require_per_channel(require, each.shape, data.shape, attrs.axis)
    for each in others[2:]:
        _require_per_tensor(require, each.shape)
    return TensorType(data.shape, attrs.out_dtype)


def _requantize(attrs: Settings, data: Term, *parameters: Term) -> Term:
    scale, zero_point = (per_channel(each, data, attrs.axis) for each in parameters[:2])
    output_scale, output_zero_point = map(per_tensor, parameters[2:])
    factor, ties_away = scale.cast("float64") / output_scale.cast("float64"), attrs.rounding == "TONEAREST"
    if attrs.compute_dtype in ("None", "int64"):
        multiplier, shift = fixed_point(factor)
        scaled = multiplied(data.cast("int32") - zero_point, multiplier, shift, -shift, ties_away)
        return saturated(scaled + output_zero_point, attrs.out_dtype)
    real = attrs.compute_dtype
    value = (data.cast(real) - zero_point.cast(real)) * factor.cast(real) + output_zero_point.cast(real)
    rounded = (
        (value + 0.5 * value.apply("sign")).apply("trunc") if ties_away else (value + 0.5).apply("floor")
    )
    return saturated(rounded.cast("int32"), attrs.out_dtype)


def _quantize(attrs: Settings, data: Term, scale: Term, zero_point: Term) -> Term:
    steps = (data / per_channel(scale, data, attrs.axis)).apply("round")
    return saturated(steps + per_channel(zero_point, data, attrs.axis).cast("float32"), attrs.out_dtype)


def _dequantize(attrs: Settings, data: Term, scale: Term, zero_point: Term) -> Term:
    centred = data.cast("int32") - per_channel(zero_point, data, attrs.axis)
    # To measure rounding errors, the checker runs this with a float64 scale.
    real = centred.cast(scale.dtype) * per_channel(scale, data, attrs.axis)
    if attrs.out_dtype == "float16":
        return real.apply("clip", a_min=-65504, a_max=65504).cast("float16")
    return real


def _draw_conversion(source: Draw) -> Proposal:
    data = source.first()
    axis = source.axis(data.rank) if data.rank else -1
    types = [data, *draw_parameters(source, data.shape[axis] if data.rank else None)]
    return types + (draw_parameters(source) if len(source.operator.operands) > 3 else []), {"axis": axis}


def _per_axis_type(require: Require, attrs: Settings, data: TensorType, *others: TensorType) -> TensorType:
    sizes = [data.shape[axis] for axis in axis_indices(require, attrs.axes, data.rank)]
    require("one-per-index", all_of(same_shape(each.shape, sizes) for each in others))
    return data


def _multiply_per_axis(attrs: Settings, data: Term, *others: Term) -> Term:
    order = [axis % data.rank for axis in attrs.axes]
    order += [axis for axis in range(data.rank) if axis not in order]

    def spread(each: Term) -> Term:
        each = each.apply("expand_dims", axis=-1, num_newaxis=data.rank - each.rank)
        return each.apply("transpose", axes=[order.index(axis) for axis in range(data.rank)])

    multiplier, left, right = map(spread, others)
    return multiplied(data, multiplier, left if attrs.is_lshift_required else left.scalar(0), right)


def _multiply(attrs: Settings, data: Term) -> Term:
    shift = data.builder.constant(attrs.shift, "int64")
    return multiplied(data, data.scalar(attrs.multiplier), shift, -shift)


def _draw_per_axis(source: Draw) -> Proposal:
    data = source.first(1)
    axis = source.axis(data.rank)
    return [data, *[TensorType((data.shape[axis],), "int32")] * 3], {"axes": (axis,)}


def _fixed_point_type(require: Require, attrs: Settings, data: TensorType) -> TensorType:
    require("int32", all_of((each >= -(1 << 31)) & (each < 1 << 31) for each in vars(attrs).values()))
    return data


OPERATORS: Final = (
    composite(
        "qnn.quantize",
        "`round(data / scale) + zero_point` in float32, clipped to the dtype. Ties go away from zero.",
        (Operand("data", ("float32",)), *scale_and_zero_point("output")),
        _quantize,
        Attribute("out_dtype", Dtype(QUANTISED), summary="The result's dtype."),
        AXIS,
        constraints=PER_CHANNEL,
        draw=_draw_conversion,
    ),
    composite(
        "qnn.dequantize",
        "`(data - zero_point) * scale`, with the difference in int32 and the product in float32.",
        (Operand("data", QUANTISED), *scale_and_zero_point("input")),
        _dequantize,
        Attribute("out_dtype", Optional(Dtype(("float32", "float16"))), None, "By default float32."),
        AXIS,
        constraints=PER_CHANNEL,
        draw=_draw_conversion,
    ),
    Operator(
        name="qnn.requantize",
        summary="`(data - input_zero_point) * (input_scale / output_scale) + output_zero_point`, rounded "
        "and clipped to the dtype. In int64 the ratio is a fixed-point number, and 0 if it is not finite.",
        operands=(
            Operand("data", (*QUANTISED, "int64")),
            *scale_and_zero_point("input"),
            *scale_and_zero_point("output"),
        ),
        attributes=(
            AXIS,
            Attribute(
                "rounding",
                Choice("None", "UPWARD", "TONEAREST"),
                "None",
                'Ties go up, or with "TONEAREST" away from zero.',
            ),
            Attribute(
                "compute_dtype",
                Choice("None", "int64", "float32", "float64"),
                "None",
                'The arithmetic to use. "None" is "int64".',
            ),
            Attribute("out_dtype", Dtype(QUANTISED), summary="The result's dtype."),
        ),
        constraints=PER_CHANNEL | PER_TENSOR,
        relation=_requantize_type,
        decomposition=_requantize,
        may_trap=lambda *_: False,
        draw=_draw_conversion,
        traits=Traits(piecewise_constant_in=(1, 3), wraps=True),
        listed=False,
        specialised=True,
    ),
    Operator(
        name="fixed_point_multiply",
        summary="`data * multiplier * 2 ** (shift - 31)`, computed in int64 and rounded. Ties go up.",
        operands=(Operand("data", ("int32",)),),
        attributes=(
            Attribute("multiplier", _Multiplier(), summary="A number with 31 bits after the point."),
            Attribute("shift", Integer(), summary="The power of two."),
        ),
        constraints={"int32": "`multiplier` and `shift` fit in int32."},
        relation=_fixed_point_type,
        decomposition=_multiply,
        may_trap=lambda *_: False,
        traits=elementwise(wraps=True),
        listed=False,
        specialised=True,
    ),
    Operator(
        name="fixed_point_multiply_per_axis",
        summary="`fixed_point_multiply` with a multiplier and two shifts for each index along `axes`. A "
        "negative shift counts as 0.",
        operands=(
            Operand("data", ("int32",)),
            Operand("multiplier", ("int32",), domain=lambda *_: (1 << 30, (1 << 31) - 1)),
            *(Operand(name, ("int32",), domain=lambda *_: (0, 3)) for name in ("left", "right")),
        ),
        attributes=(
            Attribute("is_lshift_required", Flag(), False, "Without it, `left` counts as 0."),
            Attribute("is_rshift_required", Flag(), False, "A hint, which does not change the result."),
            Attribute("axes", Axes(), summary="The axes of `data` that index the other operands."),
        ),
        constraints={
            "one-per-index": "The other operands have the sizes of `data` along `axes`.",
            **AXIS_IN_RANGE,
            **AXES_DISTINCT,
        },
        relation=_per_axis_type,
        decomposition=_multiply_per_axis,
        may_trap=lambda *_: False,
        draw=_draw_per_axis,
        traits=Traits(wraps=True, fusion=Fusion.INJECTIVE),
        listed=False,
        specialised=True,
    ),
)
