"""Resizing and upsampling, one axis after another. As in TVM, coordinates are computed in float32."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Final

from ..types import FLOATS, NUMBERS, Size, TensorType
from .attributes import Attribute, Choice, Dtype, Flag, Integers, Number, Optional, Unused
from .composite import along, composite
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .sizes import UNKNOWN, all_of
from .terms import Term

_MODES: Final = ("half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn")
_ROUNDINGS: Final = ("", "round", "floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
_CONSTRAINTS: Final = {
    "rank": "The data has one axis for each letter of the layout.",
    "not-empty": "The spatial sizes of the data and of the result are at least 1.",
}
# TVM's allowance for the rounding of a coordinate.
_EPSILON: Final = 1e-5


def _coordinates(mode: str, size: Term, target: Size) -> Term:
    """Where each of `target` outputs lies among `size` inputs."""
    at, count = size.builder.iota(target, "float32"), size.scalar(target)
    if mode == "align_corners":
        return (size - 1) / (count - 1).apply("maximum", 1) * at
    if mode == "asymmetric":
        return size / count * at
    centres = (at + 0.5) * (size / count)
    if mode == "tf_half_pixel_for_nn":
        return centres
    if mode == "pytorch_half_pixel":
        return count.apply("greater", 1).where(centres - 0.5, 0)
    return centres - 0.5


def _nearest(attrs: Settings, x: Term, size: Term, target: Size) -> Term:
    mode, rounding = attrs.coordinate_transformation_mode, attrs.rounding_method
    below = (x + _EPSILON).apply("floor")
    match rounding or ("round" if mode == "align_corners" else "floor"):
        case "floor":
            return below
        case "round":
            nearest = x.apply("round")
        case "ceil":
            nearest = (x - _EPSILON).apply("ceil")
        case "round_prefer_floor":
            nearest = (x - 0.5).apply("ceil")
        case _:
            nearest = (x + 0.5).apply("floor")
    if mode == "asymmetric" and len(attrs.size) == 2:
        # For a whole factor, TVM divides integers whatever the rounding method.
        return (size.scalar(target) % size).apply("equal", 0).where(below, nearest)
    return nearest


def _cubic_weights(attrs: Settings, t: Term, first: Term, size: Term) -> list[Term]:
    a, t2, t3 = attrs.cubic_alpha, t * t, t * t * t
    weights = [
        a * (t3 - 2 * t2 + t),
        (a + 2) * t3 - (3 + a) * t2 + 1,
        -(a + 2) * t3 + (3 + 2 * a) * t2 - a * t,
        -a * t3 + a * t2,
    ]
    if not attrs.cubic_exclude:
        return weights
    for offset, weight in enumerate(weights):
        inside = (
            (first + offset)
            .apply("greater_equal", 0)
            .apply("logical_and", (first + offset).apply("less", size))
        )
        weights[offset] = inside.where(weight, 0)
    total = sum(weights[1:], weights[0])
    return [each / total for each in weights]


def _resize_axis(attrs: Settings, data: Term, axis: int, target: Size) -> Term:
    def read(index: Term) -> Term:
        return data.apply("take", index.cast("int64"), axis=axis, mode="clip")

    size = data.cast("float32").size_of(axis)
    x = _coordinates(attrs.coordinate_transformation_mode, size, target)
    if attrs.method == "nearest_neighbor":
        return read(_nearest(attrs, x, size, target))
    first = x.apply("floor")
    t = x - first
    if attrs.method == "cubic":
        first -= 1
    weights = _cubic_weights(attrs, t, first, size) if attrs.method == "cubic" else [1 - t, t]
    terms = [
        read(first + at) * along(each.cast(data.dtype), axis, data.rank) for at, each in enumerate(weights)
    ]
    return sum(terms[1:], terms[0])


def spatial_axes(layout: str) -> list[int]:
    return [axis for axis, name in enumerate(layout) if name in "DHW"]


def _resized_type(require: Require, layout: str, data: TensorType, sizes: Sequence[Size]) -> list[Size]:
    shape = list(data.shape)
    for axis, size in zip(spatial_axes(layout), sizes, strict=True):
        require("not-empty", all_of(each >= 1 for each in (shape[axis], size)))
        shape[axis] = size
    return shape


def _resize_type(require: Require, attrs: Settings, data: TensorType) -> TensorType:
    require("rank", data.rank == len(attrs.layout))
    return TensorType(_resized_type(require, attrs.layout, data, attrs.size), attrs.out_dtype or data.dtype)


def _resize(attrs: Settings, data: Term) -> Term:
    result = data
    if attrs.method != "nearest_neighbor":
        result = data.widened() if data.dtype in FLOATS else data.cast("float32")
    for axis, target in reversed(list(zip(spatial_axes(attrs.layout), attrs.size, strict=True))):
        result = _resize_axis(attrs, result, axis, target)
    return result.cast(attrs.out_dtype or data.dtype)


def _scaled_sizes(attrs: Settings, shape: Sequence[Size]) -> list[Size]:
    def scaled(size: Size, factor: float) -> Size:
        if size is UNKNOWN or factor.is_integer():
            return size * int(factor)
        return math.floor(size * factor + 0.5)

    axes = spatial_axes(attrs.layout)
    return [scaled(shape[axis], getattr(attrs, f"scale_{attrs.layout[axis].lower()}")) for axis in axes]


def _upsampling_type(require: Require, attrs: Settings, data: TensorType) -> TensorType:
    require("rank", data.rank == len(attrs.layout))
    return TensorType(
        _resized_type(require, attrs.layout, data, _scaled_sizes(attrs, data.shape)), data.dtype
    )


def _upsample(attrs: Settings, data: Term) -> Term:
    size = _scaled_sizes(attrs, data.shape)
    if len(size) == 2:
        mode = "align_corners" if attrs.align_corners else "asymmetric"
    else:
        mode = attrs.coordinate_transformation_mode
    return data.apply(
        f"image.resize{len(size)}d",
        size=size,
        layout=attrs.layout,
        method=attrs.method.removeprefix("bi").removeprefix("tri"),
        coordinate_transformation_mode=mode,
        rounding_method="",
    )


def _draw(source: Draw) -> Proposal:
    layout = source.attribute("layout")
    return [source.first(len(layout), len(layout), 1)], {"layout": layout}


def _layout(names: str) -> Attribute:
    return Attribute("layout", Choice(f"NC{names}", f"N{names}C"), f"NC{names}", "The layout of `data`.")


_MODE: Final = Attribute(
    "coordinate_transformation_mode", Choice(*_MODES), "half_pixel", "Where an output lies, as in ONNX."
)
_entry: Final = partial(composite, constraints=_CONSTRAINTS, draw=_draw, may_trap=lambda *_: False)


def _resize_entry(names: str) -> Operator:
    return _entry(
        f"image.resize{len(names)}d",
        "Interpolates the spatial axes to `size`. Past an edge it reads the edge.",
        [Operand("data", NUMBERS)],
        _resize,
        Attribute("size", Integers(1, (len(names),)), summary="The result's spatial sizes."),
        _layout(names),
        Attribute("method", Choice("linear", "nearest_neighbor", "cubic"), "linear", "How to interpolate."),
        _MODE,
        Attribute("rounding_method", Choice(*_ROUNDINGS), "round", "How the nearest neighbour is chosen."),
        Attribute("cubic_alpha", Number(-1, 0, (-0.5, -0.75)), -0.5, "The parameter of the cubic spline."),
        Attribute("cubic_exclude", Choice(0, 1), 0, "With 1, points past an edge get no weight."),
        Attribute("out_dtype", Optional(Dtype(NUMBERS)), None, "By default the data's dtype."),
        *(Attribute(name, Unused(), None, "Only for cropping.") for name in ("roi", "extrapolation_value")),
        relation=_resize_type,
    )


def _upsampling_entry(name: str, names: str, methods: Sequence[str], mode: Attribute) -> Operator:
    factor = Number(0, 2.0**31, (2.0, 1.0, 3.0, 1.5))
    return _entry(
        name,
        f"`image.resize{len(names)}d` to the spatial sizes times the scales, rounded.",
        [Operand("data", NUMBERS)],
        _upsample,
        *(Attribute(f"scale_{each.lower()}", factor, summary=f"The factor for {each}.") for each in names),
        _layout(names),
        Attribute("method", Choice("nearest_neighbor", *methods), "nearest_neighbor", "How to interpolate."),
        mode,
        relation=_upsampling_type,
    )


OPERATORS: Final = (
    *map(_resize_entry, ("W", "HW", "DHW")),
    _upsampling_entry(
        "nn.upsampling",
        "HW",
        ("bilinear", "bicubic"),
        Attribute("align_corners", Flag(), False, 'Use "align_corners", and not "asymmetric".'),
    ),
    _upsampling_entry("nn.upsampling3d", "DHW", ("trilinear",), _MODE),
)
