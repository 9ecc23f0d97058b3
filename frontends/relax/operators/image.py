"""Resizing and sampling images, in any number of dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from ....spec.errors import Unsupported
from ....spec.operators import Term
from ....spec.operators.layouts import relayout
from ....spec.operators.planes import spatial_axes
from ....spec.operators.sampling import (
    Tap,
    cubic_taps,
    is_inside,
    linear_taps,
    round_to_even,
    total,
    without_outside,
)
from ....spec.operators.windows import spatial_names
from ....spec.types import FLOATS
from ..builder import Size
from .registry import RelaxCall, operator

# TVM moves a coordinate by this much before it takes the floor or the ceiling.
_NUDGE: Final = 1e-5


def _as_float(data: Term) -> Term:
    return data.widened() if data.dtype in FLOATS else data.cast("float32")


def _pick(data: Term, index: int, axis: int) -> Term:
    return data.apply("take", data.builder.constant(index, "int64"), axis=axis, mode="fast")


# Resizing


def _source_coordinates(call: RelaxCall, at: Term, size: Term, count: Term, roi: Sequence[float]) -> Term:
    """Where the result's pixels `at` lie in the data, along an axis of `size` that is resized to `count`."""
    is_several, steps = count.apply("greater", 1), (count - 1).apply("maximum", 1)
    match call.attrs.coordinate_transformation_mode:
        case "half_pixel":
            return (at + 0.5) * (size / count) - 0.5
        case "pytorch_half_pixel":
            return is_several.where((at + 0.5) * (size / count) - 0.5, 0)
        case "tf_half_pixel_for_nn":
            return (at + 0.5) * (size / count)
        case "asymmetric":
            return size / count * at
        case "align_corners":
            return (size - 1) / steps * at
        case "tf_crop_and_resize":
            start, end = roi
            spread = start * (size - 1) + at * (end - start) * (size - 1) / steps
            return is_several.where(spread, (start + end) / 2 * (size - 1))
    raise Unsupported(f"{call.name} with the mode {call.attrs.coordinate_transformation_mode}")


def _nearest(call: RelaxCall, at: Term) -> Term:
    aligns_corners = call.attrs.coordinate_transformation_mode == "align_corners"
    match call.attrs.rounding_method or ("round" if aligns_corners else "floor"):
        case "round":
            return round_to_even(at)
        case "round_prefer_floor":
            return (at - 0.5).apply("ceil")
        case "round_prefer_ceil":
            return (at + 0.5).apply("floor")
        case "floor":
            return (at + _NUDGE).apply("floor")
        case "ceil":
            return (at - _NUDGE).apply("ceil")
    raise Unsupported(f"{call.name} with the rounding method {call.attrs.rounding_method}")


def _resizing_taps(call: RelaxCall, at: Term, size: Term) -> list[Tap]:
    if call.attrs.method.lower() == "linear":
        return linear_taps(at)
    if call.attrs.method.lower() != "cubic":
        raise Unsupported(f"{call.name} with the method {call.attrs.method}")
    taps = cubic_taps(at, call.attrs.cubic_alpha)
    return without_outside(taps, size) if call.attrs.cubic_exclude else taps


@operator("image.resize2d", "image.resize3d")
def _resize(call: RelaxCall, data: Term, shape: Term) -> Term:
    """One axis at a time, from the last. A pixel beyond the edge repeats the nearest one."""
    builder, attrs, counts = call.builder, call.attrs, call.builder.elements(shape)
    is_nearest = attrs.method.lower() == "nearest_neighbor"
    result, insides = data if is_nearest else _as_float(data), []
    # In float32, as in TVM and PyTorch, since the rounding of a coordinate decides which pixel is nearest.
    dtype = "float32" if is_nearest else result.dtype

    def along(vector: Term, axis: int) -> Term:
        return vector.apply("expand_dims", axis=1, num_newaxis=data.rank - 1 - axis)

    for number, axis in reversed(list(enumerate(spatial_axes(attrs.layout, len(counts))))):
        size, count = (builder.scalar(each, dtype) for each in (builder.sizes(data)[axis], counts[number]))
        pixels = builder.count_to(counts[number]).cast(dtype)
        at = _source_coordinates(call, pixels, size, count, attrs.roi[number :: len(counts)])
        insides.append(along(is_inside(at, size), axis))
        if is_nearest:
            result = result.apply("take", _nearest(call, at).cast("int64"), axis=axis)
        else:
            taps = _resizing_taps(call, at, size)
            result = total(
                [result.apply("take", i.cast("int64"), axis=axis) * along(w, axis) for i, w in taps]
            )
    for inside in insides if attrs.coordinate_transformation_mode == "tf_crop_and_resize" else ():
        result = inside.where(result, attrs.extrapolation_value)
    return result.cast(attrs.out_dtype or data.dtype)


# Sampling on a grid, whose coordinates run from -1 to 1


@operator("image.grid_sample")
def _grid_sample(call: RelaxCall, data: Term, grid: Term) -> Term:
    attrs, layout = call.attrs, "NC" + spatial_names(grid.rank - 2)
    options = {name: getattr(attrs, name) for name in ("method", "padding_mode", "align_corners")}
    image = _as_float(relayout(data, attrs.layout, layout))
    result = image.apply("image.grid_sample", grid.cast(image.dtype), layout=layout, **options)
    return relayout(result.cast(data.dtype), layout, attrs.layout)


@operator("image.affine_grid")
def _affine_grid(call: RelaxCall, matrices: Term, shape: Term) -> Term:
    builder, wide = call.builder, matrices.widened()
    sizes: list[Size] = builder.elements(shape)

    def column(number: int) -> Term:
        return _pick(wide, number, 2).apply("expand_dims", axis=2, num_newaxis=len(sizes))

    result = column(len(sizes))
    for axis, (size, indices) in enumerate(zip(sizes, builder.coordinates(sizes), strict=True)):
        span = builder.maximum(size - 1, 1) if call.attrs.align_corners else size
        position = (indices * 2 + 1 - size).cast(wide.dtype) / builder.scalar(span, wide.dtype)
        result += column(len(sizes) - 1 - axis) * position
    return result.cast(matrices.dtype)
