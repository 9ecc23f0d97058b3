"""Resizing and sampling images, in any number of dimensions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Final

from ....spec.errors import Unsupported
from ....spec.operators import Term
from ....spec.operators.layouts import relayout
from ....spec.operators.planes import spatial_axes
from ....spec.operators.windows import spatial_names
from ....spec.types import FLOATS
from ..builder import Size
from .elementwise import round_to_even
from .registry import RelaxCall, operator

# TVM moves a coordinate by this much before it takes the floor or the ceiling.
_NUDGE: Final = 1e-5
_GRID_CUBIC_ALPHA: Final = -0.75

# A pixel's index, as a float, and its weight.
Tap = tuple[Term, Term]


def _as_float(data: Term) -> Term:
    return data.widened() if data.dtype in FLOATS else data.cast("float32")


def _pick(data: Term, index: int, axis: int) -> Term:
    return data.apply("take", data.builder.constant(index, "int64"), axis=axis, mode="fast")


def _total(terms: Sequence[Term]) -> Term:
    return reduce(Term.__add__, terms)


def _linear_taps(at: Term) -> list[Tap]:
    low = at.apply("floor")
    return [(low, 1 - (at - low)), (low + 1, at - low)]


def _cubic_taps(at: Term, alpha: float) -> list[Tap]:
    """Keys' cubic convolution."""
    low = at.apply("floor")
    t = at - low

    def near(distance: Term) -> Term:
        return ((alpha + 2) * distance - (alpha + 3)) * distance * distance + 1

    weights = [alpha * t * (1 - t) * (1 - t), near(t), near(1 - t), alpha * t * t * (1 - t)]
    return [(low + offset, weight) for offset, weight in enumerate(weights, -1)]


def _is_inside(index: Term, size: Term) -> Term:
    return index.apply("greater_equal", 0).apply("logical_and", index.apply("less_equal", size - 1))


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
        return _linear_taps(at)
    if call.attrs.method.lower() != "cubic":
        raise Unsupported(f"{call.name} with the method {call.attrs.method}")
    taps = _cubic_taps(at, call.attrs.cubic_alpha)
    if not call.attrs.cubic_exclude:
        return taps
    weights = [_is_inside(index, size).where(weight, 0) for index, weight in taps]
    total = _total(weights)
    return [(index, weight / total) for (index, _), weight in zip(taps, weights, strict=True)]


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
        insides.append(along(_is_inside(at, size), axis))
        if is_nearest:
            result = result.apply("take", _nearest(call, at).cast("int64"), axis=axis)
        else:
            taps = _resizing_taps(call, at, size)
            result = _total(
                [result.apply("take", i.cast("int64"), axis=axis) * along(w, axis) for i, w in taps]
            )
    for inside in insides if attrs.coordinate_transformation_mode == "tf_crop_and_resize" else ():
        result = inside.where(result, attrs.extrapolation_value)
    return result.cast(attrs.out_dtype or data.dtype)


# Sampling on a grid, whose coordinates run from -1 to 1


def _padded(call: RelaxCall, at: Term, size: Term) -> Term:
    """A coordinate after the padding mode has moved it. With "zeros" it stays where it is."""
    mode = call.attrs.padding_mode
    if mode == "zeros":
        return at
    if mode == "reflection":
        low, span = (0.0, (size - 1).apply("maximum", 1)) if call.attrs.align_corners else (-0.5, size)
        phase = (at - low).apply("abs").apply("mod", span * 2)
        at = phase.apply("minimum", span * 2 - phase) + low
    elif mode != "border":
        raise Unsupported(f"{call.name} with the padding mode {mode}")
    return at.apply("maximum", 0).apply("minimum", size - 1)


def _sampling_taps(call: RelaxCall, position: Term, size: Term) -> list[Tap]:
    at = (position + 1) * (size - 1) / 2 if call.attrs.align_corners else (position + 1) * size / 2 - 0.5
    match call.attrs.method:
        case "nearest":
            return [(round_to_even(_padded(call, at, size)), at.scalar(1))]
        case "bilinear":
            return _linear_taps(_padded(call, at, size))
        case "bicubic":
            return [
                (_padded(call, index, size), weight) for index, weight in _cubic_taps(at, _GRID_CUBIC_ALPHA)
            ]
    raise Unsupported(f"{call.name} with the method {call.attrs.method}")


@operator("image.grid_sample")
def _grid_sample(call: RelaxCall, data: Term, grid: Term) -> Term:
    """The grid's second axis lists the coordinates of a point, the one along W first."""
    builder, layout = call.builder, "NC" + spatial_names(grid.rank - 2)
    image = _as_float(relayout(data, call.attrs.layout, layout))
    batch, channels, *sizes = builder.sizes(image)
    pixels = builder.reshape(image, [batch, channels, math.prod(sizes)])
    positions = (_pick(grid, at, 1).cast(image.dtype) for at in range(len(sizes))[::-1])
    extents = [builder.scalar(size, image.dtype) for size in sizes]

    def contribution(corner: Sequence[Tap]) -> Term:
        flat, inside, share = builder.scalar(0), builder.constant(True, "bool"), image.scalar(1)
        for (index, weight), size, extent in zip(corner, sizes, extents, strict=True):
            flat, share = flat * size + index.cast("int64"), share * weight
            inside = inside.apply("logical_and", _is_inside(index, extent))
        read = pixels.apply("take", flat, axis=2, batch_dims=1)
        share = share.apply("expand_dims", axis=1) if share.rank else share
        return inside.apply("expand_dims", axis=1).where(read, 0) * share

    taps = [_sampling_taps(call, *each) for each in zip(positions, extents, strict=True)]
    result = _total([contribution(corner) for corner in product(*taps)])
    return relayout(result.cast(data.dtype), layout, call.attrs.layout)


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
