"""Conversions to, from and between quantised tensors, rounded as TVM's lowering of `qnn` rounds them."""

from __future__ import annotations

from typing import Any, Final

import numpy as np

from ..types import Size, Tensor, TensorType
from .attributes import Attribute, Axes, Axis, Choice, Dtype, Flag, Integer, Optional
from .axes import AXES_DISTINCT, AXIS_IN_RANGE, axis_index, axis_indices
from .composite import along, composite
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .numerics import convert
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


def scale_and_zero_point(prefix: str) -> tuple[Operand, Operand]:
    return (
        Operand(f"{prefix}_scale", ("float32",), domain=lambda *_: (0.125, 2)),
        Operand(f"{prefix}_zero_point", ("int32",), domain=lambda *_: (0, 9)),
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


def fixed_point(factor: Any) -> tuple[Tensor, Tensor]:
    """The multiplier and the shift for which `factor` is about `multiplier * 2 ** (shift - 31)`."""
    significand, shift = np.frexp(np.where(np.isfinite(factor), factor, 0.0))
    multiplier = np.trunc(significand * 2.0**_FRACTION_BITS + np.copysign(0.5, significand)).astype(np.int64)
    carries = multiplier == 1 << _FRACTION_BITS
    return multiplier >> carries, shift.astype(np.int64) + carries


def _multiply(data: Tensor, multiplier: Any, left: Any, right: Any, ties_away: bool = False) -> Any:
    """`(data << left) * multiplier >> (31 + right)` in int64, to nearest. Ties go up, or away from zero."""
    product = (data.astype(np.int64) << np.clip(left, 0, 63)) * np.int64(multiplier)
    shift = _FRACTION_BITS + np.clip(right, 0, 32).astype(np.int64)
    half = (np.int64(1) << (shift - 1)) - (ties_away & (product < 0))
    return ((product + half) >> shift).astype(np.int32)


def _requantize_type(require: Require, attrs: Settings, data: TensorType, *others: TensorType) -> TensorType:
    for each in others[:2]:
        _require_per_channel(require, each.shape, data.shape, attrs.axis)
    for each in others[2:]:
        _require_per_tensor(require, each.shape)
    return TensorType(data.shape, attrs.out_dtype)


def _requantize(attrs: Settings, data: Tensor, *parameters: Tensor) -> Any:
    def shaped(each: Tensor) -> Tensor:
        return each.reshape(() if each.size == 1 else (each.size, *[1] * (~attrs.axis % data.ndim)))

    scale, zero_point, output_scale, output_zero_point = map(shaped, parameters)
    factor, ties_away = scale.astype(np.float64) / output_scale, attrs.rounding == "TONEAREST"
    if attrs.compute_dtype in ("None", "int64"):
        multiplier, shift = fixed_point(factor)
        centred = data.astype(np.int32) - zero_point
        result = _multiply(centred, multiplier, shift, -shift, ties_away) + output_zero_point
    else:
        real = np.dtype(attrs.compute_dtype).type
        value = (data.astype(real) - real(zero_point)) * real(factor) + real(output_zero_point)
        rounded = (
            np.trunc(value + np.copysign(real(0.5), value)) if ties_away else np.floor(value + real(0.5))
        )
        result = convert(np.asarray(rounded), "int32")
    limits = np.iinfo(attrs.out_dtype)
    return np.clip(result, limits.min, limits.max).astype(attrs.out_dtype)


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


def _multiply_per_axis(attrs: Settings, data: Tensor, multiplier: Tensor, left: Tensor, right: Tensor) -> Any:
    last = range(-len(attrs.axes), 0)
    moved = np.moveaxis(data, attrs.axes, last)
    result = _multiply(moved, multiplier, left * attrs.is_lshift_required, right)
    return np.moveaxis(np.asarray(result), last, attrs.axes)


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
        kernel=_requantize,
        gradient=lambda call, *operands: [None] * 5,
        draw=_draw_conversion,
        traits=Traits(piecewise_constant_in=(1, 3), wraps=True),
        listed=False,
    ),
    Operator(
        name="fixed_point_multiply",
        summary="`data * multiplier * 2 ** (shift - 31)`, computed in int64 and rounded. Ties go up.",
        operands=(Operand("data", ("int32",)),),
        attributes=(
            Attribute("multiplier", Integer(), summary="A number with 31 bits after the point."),
            Attribute("shift", Integer(), summary="The power of two."),
        ),
        constraints={"int32": "`multiplier` and `shift` fit in int32."},
        relation=_fixed_point_type,
        kernel=lambda attrs, data: _multiply(data, attrs.multiplier, attrs.shift, -attrs.shift),
        gradient=lambda call, data: [None],
        traits=elementwise(wraps=True),
        listed=False,
    ),
    Operator(
        name="fixed_point_multiply_per_axis",
        summary="`fixed_point_multiply` with a multiplier and two shifts for each index along `axes`. A "
        "negative shift counts as 0.",
        operands=tuple(Operand(name, ("int32",)) for name in ("data", "multiplier", "left", "right")),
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
        kernel=_multiply_per_axis,
        gradient=lambda call, *operands: [None] * 4,
        draw=_draw_per_axis,
        traits=Traits(wraps=True, fusion=Fusion.INJECTIVE),
        listed=False,
    ),
)
