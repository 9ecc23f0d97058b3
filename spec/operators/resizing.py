"""Resizing and upsampling, one axis after another. As in TVM, coordinates are computed in float32."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Final

from ..types import FLOATS, NUMBERS, Size, TensorType
from .attributes import Attribute, Cases, Choice, Dtype, Flag, Integers, Kind, Number, Optional
from .choices import Choices
from .composite import along, composite
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .sampling import cubic_taps, is_inside, linear_taps, total, without_outside
from .sizes import UNKNOWN, all_of
from .terms import Term

CROP: Final = "tf_crop_and_resize"
_MODES: Final = ("half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn")
_ROUNDINGS: Final = ("", "round", "floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
_CONSTRAINTS: Final = {
    "rank": "The data has one axis for each letter of the layout.",
    "not-empty": "The spatial sizes of the data and of the result are at least 1.",
}
# TVM's allowance for the rounding of a coordinate.
_EPSILON: Final = 1e-5


@dataclass(frozen=True)
class _Region(Kind):
    dimensions: int

    def normalise(self, value: Any) -> tuple[float, ...]:
        bounds = (0,) * 2 * self.dimensions if value is None else value
        if not isinstance(bounds, tuple | list):
            raise ValueError
        # TVM reads the first numbers of a longer list, and importers leave a shorter one where it is unused.
        return (*map(Number().normalise, bounds), *(0.0,) * 2 * self.dimensions)[: 2 * self.dimensions]

    def draw(self, choices: Choices, rank: int) -> tuple[float, ...]:
        options = ((0.0, 0.25, -0.25), (1.0, 0.75, 1.25))
        return tuple(choices.pick(each) for each in options for _ in range(self.dimensions))

    def cover(self, cases: Cases) -> None:
        return None

    def __str__(self) -> str:
        return f"a list of {2 * self.dimensions} numbers"


def _coordinates(mode: str, at: Term, size: Term, region: Sequence[Term]) -> Term:
    """Where the result's pixels `at` lie among the `size` pixels of the data."""
    count = at.size_of(0)
    is_several, steps = count.apply("greater", 1), (count - 1).apply("maximum", 1)
    match mode:
        case "align_corners":
            return (size - 1) / steps * at
        case "asymmetric":
            return size / count * at
        case "tf_half_pixel_for_nn":
            return (at + 0.5) * (size / count)
        case "pytorch_half_pixel":
            return is_several.where((at + 0.5) * (size / count) - 0.5, 0)
        case "tf_crop_and_resize":
            start, end = region
            spread = start * (size - 1) + at * (end - start) * (size - 1) / steps
            return is_several.where(spread, 0.5 * (start + end) * (size - 1))
    return (at + 0.5) * (size / count) - 0.5


def _nearest(attrs: Settings, x: Term) -> Term:
    aligns_corners = attrs.coordinate_transformation_mode == "align_corners"
    match attrs.rounding_method or ("round" if aligns_corners else "floor"):
        case "floor":
            return (x + _EPSILON).apply("floor")
        case "round":
            return x.apply("round")
        case "ceil":
            return (x - _EPSILON).apply("ceil")
        case "round_prefer_floor":
            return (x - 0.5).apply("ceil")
    return (x + 0.5).apply("floor")


def _resize_axis(attrs: Settings, data: Term, axis: int, x: Term, size: Term) -> Term:
    def read(index: Term) -> Term:
        return data.apply("take", index.cast("int64"), axis=axis, mode="clip")

    if attrs.method == "nearest_neighbor":
        index, is_known = _nearest(attrs, x), x.shape[0] is not UNKNOWN
        if attrs.coordinate_transformation_mode == "asymmetric" and len(attrs.layout) == 4 and is_known:
            # For a whole factor that it knows, TVM divides integers whatever the rounding method.
            index = (x.size_of(0) % size).apply("equal", 0).where((x + _EPSILON).apply("floor"), index)
        return read(index)
    taps = linear_taps(x) if attrs.method == "linear" else cubic_taps(x, attrs.cubic_alpha)
    taps = without_outside(taps, size) if attrs.method == "cubic" and attrs.cubic_exclude else taps
    return total([read(index) * along(weight.cast(data.dtype), axis, data.rank) for index, weight in taps])


def resized(attrs: Settings, data: Term, pixels: Sequence[Term], roi: Sequence[Term] = ()) -> Term:
    """`pixels` counts the result's pixels along each spatial axis, in float32. Only cropping reads `roi`."""
    result, mode, insides = data, attrs.coordinate_transformation_mode, []
    if attrs.method != "nearest_neighbor" or mode == CROP:
        result = data.widened() if data.dtype in FLOATS else data.cast("float32")
    for number, axis in reversed(list(enumerate(spatial_axes(attrs.layout)))):
        size = data.cast("float32").size_of(axis)
        x = _coordinates(mode, pixels[number], size, roi[number :: len(pixels)])
        result = _resize_axis(attrs, result, axis, x, size)
        insides += [along(is_inside(x, size), axis, data.rank)] if mode == CROP else []
    for inside in insides:
        result = inside.where(result, attrs.extrapolation_value)
    return result.cast(attrs.out_dtype or data.dtype)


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
    crops = attrs.coordinate_transformation_mode == CROP
    roi = [data.builder.constant(each, "float32") for each in attrs.roi] if crops else []
    return resized(attrs, data, [data.builder.iota(each, "float32") for each in attrs.size], roi)


def _scaled_sizes(attrs: Settings, shape: Sequence[Size]) -> list[Size]:
    def scaled(size: Size, factor: float) -> Size:
        if size is UNKNOWN or factor.is_integer():
            return size * int(factor)
        return round(size * factor)

    axes = spatial_axes(attrs.layout)
    return [scaled(shape[axis], getattr(attrs, f"scale_{attrs.layout[axis].lower()}")) for axis in axes]


def _upsampling_type(require: Require, attrs: Settings, data: TensorType) -> TensorType:
    require("rank", data.rank == len(attrs.layout))
    return TensorType(
        _resized_type(require, attrs.layout, data, _scaled_sizes(attrs, data.shape)), data.dtype
    )


def upsampled(attrs: Settings, data: Term, pixels: Sequence[Term]) -> Term:
    if len(pixels) == 2:
        mode = "align_corners" if attrs.align_corners else "asymmetric"
    else:
        mode = attrs.coordinate_transformation_mode
    resizing = Settings(
        layout=attrs.layout,
        method=attrs.method.removeprefix("bi").removeprefix("tri"),
        coordinate_transformation_mode=mode,
        rounding_method="",
        cubic_alpha=-0.5,
        cubic_exclude=0,
        out_dtype=None,
    )
    return resized(resizing, data, pixels)


def _upsample(attrs: Settings, data: Term) -> Term:
    sizes = _scaled_sizes(attrs, data.shape)
    return upsampled(attrs, data, [data.builder.iota(each, "float32") for each in sizes])


def _draw(source: Draw) -> Proposal:
    layout = source.attribute("layout")
    return [source.first(len(layout), len(layout), 1)], {"layout": layout}


def _layout(names: str) -> Attribute:
    return Attribute("layout", Choice(f"NC{names}", f"N{names}C"), f"NC{names}", "The layout of `data`.")


def _mode(*modes: str) -> Attribute:
    summary = "Where an output lies, as in ONNX."
    return Attribute("coordinate_transformation_mode", Choice(*modes), "half_pixel", summary)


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
        _mode(*_MODES, CROP),
        Attribute("rounding_method", Choice(*_ROUNDINGS), "round", "How the nearest neighbour is chosen."),
        Attribute("cubic_alpha", Number(-1, 0, (-0.5, -0.75)), -0.5, "The parameter of the cubic spline."),
        Attribute("cubic_exclude", Choice(0, 1), 0, "With 1, points past an edge get no weight."),
        Attribute("out_dtype", Optional(Dtype(NUMBERS)), None, "By default the data's dtype."),
        Attribute("roi", _Region(len(names)), None, f'For "{CROP}": the starts, then the ends.'),
        Attribute("extrapolation_value", Number(), 0.0, "In that mode, what lies past an edge."),
        relation=_resize_type,
    )


def _upsampling_entry(name: str, names: str, methods: Sequence[str], mode: Attribute) -> Operator:
    factor = Number(0, 2.0**31, (2.0, 1.0, 3.0, 1.5))
    return _entry(
        name,
        f"`image.resize{len(names)}d` to the spatial sizes times the scales, with ties to even.",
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
    _upsampling_entry("nn.upsampling3d", "DHW", ("trilinear",), _mode(*_MODES)),
)
