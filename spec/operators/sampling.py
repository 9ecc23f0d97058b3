"""Reading an image between its pixels: `image.grid_sample` and `nn.deformable_conv2d`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Final, TypeAlias

from ..types import FLOATS, TensorType
from . import nn_convolution
from .attributes import Attribute, Choice, Dtype, Flag, Integer, Optional
from .axes import SAME_DTYPE
from .composite import along, attributes_of, composite
from .definition import Operand, Require, Settings
from .drawing import Draw, Proposal
from .layouts import parse_layout, relayout
from .sizes import all_of, best_known, same_shape
from .terms import Term
from .windows import WINDOW_FITS, Window, window_counts, windows

# A pixel's index along one axis, as a float, and its weight.
Tap: TypeAlias = tuple[Term, Term]

_GRID_CUBIC_ALPHA: Final = -0.75


def total(terms: Sequence[Term]) -> Term:
    return reduce(Term.__add__, terms)


def linear_taps(at: Term) -> list[Tap]:
    low = at.apply("floor")
    return [(low, 1 - (at - low)), (low + 1, at - low)]


def cubic_taps(at: Term, alpha: float) -> list[Tap]:
    """Keys' cubic convolution."""
    low = at.apply("floor")
    t = at - low

    def near(distance: Term) -> Term:
        return ((alpha + 2) * distance - (alpha + 3)) * distance * distance + 1

    weights = [alpha * t * (1 - t) * (1 - t), near(t), near(1 - t), alpha * t * t * (1 - t)]
    return [(low + offset, weight) for offset, weight in enumerate(weights, -1)]


def is_inside(index: Term, size: Term) -> Term:
    return index.apply("greater_equal", 0).apply("logical_and", index.apply("less_equal", size - 1))


def without_outside(taps: Sequence[Tap], size: Term) -> list[Tap]:
    """The taps, with the weight of those past an edge shared among the others."""
    weights = [is_inside(index, size).where(weight, 0) for index, weight in taps]
    whole = total(weights)
    return [(index, weight / whole) for (index, _), weight in zip(taps, weights, strict=True)]


def round_to_even(data: Term) -> Term:
    """`round` takes a tie away from zero, and this takes it to the even number."""
    if data.dtype not in FLOATS:
        return data
    is_tie = (data - data.apply("trunc")).apply("abs").apply("equal", 0.5)
    return is_tie.where((data / 2).apply("round") * 2, data.apply("round"))


def _sampled(image: Term, taps: Sequence[Sequence[Tap]]) -> Term:
    """The weighted sum of pixels, of which those outside are 0.

    `image` has batch axes, one of channels and the spatial ones. The taps begin with the batch axes.
    """
    batch = image.rank - len(taps) - 1
    pixels = image
    for _ in taps[1:]:
        pixels = pixels.apply("reshape", newshape=(*[0] * (batch + 1), -3, -2))

    def contribution(corner: Sequence[Tap]) -> Term:
        flat, inside = image.builder.constant(0, "int64"), image.builder.constant(True, "bool")
        share = image.scalar(1)
        for axis, (index, weight) in enumerate(corner, batch + 1):
            size = image.size_of(axis)
            flat, share = flat * size.cast("int64") + index.cast("int64"), share * weight
            inside = inside.apply("logical_and", is_inside(index, size))
        read = pixels.apply("take", flat, axis=batch + 1, batch_dims=batch)
        share = share.apply("expand_dims", axis=batch) if share.rank else share
        return inside.apply("expand_dims", axis=batch).where(read, 0) * share

    return total([contribution(corner) for corner in product(*taps)])


# On a grid


def _padded(attrs: Settings, at: Term, size: Term) -> Term:
    """A coordinate after the padding mode has moved it. With "zeros" it stays where it is."""
    if attrs.padding_mode == "zeros":
        return at
    if attrs.padding_mode == "reflection":
        low, span = (0.0, (size - 1).apply("maximum", 1)) if attrs.align_corners else (-0.5, size)
        phase = (at - low).apply("abs").apply("mod", span * 2)
        at = phase.apply("minimum", span * 2 - phase) + low
    return at.apply("maximum", 0).apply("minimum", size - 1)


def _grid_taps(attrs: Settings, position: Term, size: Term) -> list[Tap]:
    at = (position + 1) * (size - 1) / 2 if attrs.align_corners else (position + 1) * size / 2 - 0.5
    if attrs.method == "nearest":
        return [(round_to_even(_padded(attrs, at, size)), at.scalar(1))]
    if attrs.method == "bilinear":
        return linear_taps(_padded(attrs, at, size))
    return [(_padded(attrs, index, size), weight) for index, weight in cubic_taps(at, _GRID_CUBIC_ALPHA)]


def _grid_sample(attrs: Settings, data: Term, grid: Term) -> Term:
    image, taps = data.widened(), []
    for axis in range(2, data.rank):
        position = grid.apply("take", data.builder.constant(data.rank - 1 - axis, "int64"), axis=1)
        taps.append(_grid_taps(attrs, position.cast(image.dtype), image.size_of(axis)))
    return _sampled(image, taps).cast(data.dtype)


def _grid_sample_type(require: Require, attrs: Settings, data: TensorType, grid: TensorType) -> TensorType:
    require("ranks", data.rank == grid.rank == len(attrs.layout))
    require("grid", same_shape(grid.shape[:2], (data.shape[0], data.rank - 2)))
    require("not-empty", all_of(size >= 1 for size in data.shape[2:]))
    return TensorType((best_known(data.shape[0], grid.shape[0]), data.shape[1], *grid.shape[2:]), data.dtype)


def _draw_grid_sample(source: Draw) -> Proposal:
    data = source.first(4, source.pick((4, 4, 5)), 1)
    grid = (data.shape[0], data.rank - 2, *(source.integer(1, 3) for _ in data.shape[2:]))
    return [data, TensorType(grid, data.dtype)], {"layout": "NCHW" if data.rank == 4 else "NCDHW"}


# In a convolution


def _deformable_type(require: Require, attrs: Settings, *types: TensorType) -> TensorType:
    data, offset, weight = types
    require("ranks", all(each.rank == 4 for each in types))
    require("same-dtype", data.dtype == offset.dtype == weight.dtype)
    batch, inputs, *image = parse_layout(attrs.data_layout).sizes(data.shape, "NCHW")
    outputs, per_group, *kernel = parse_layout(attrs.kernel_layout).sizes(weight.shape, "OIHW")
    require("not-empty", all_of(size >= 1 for size in (inputs, *image, *kernel)))
    require("groups", (inputs == per_group * attrs.groups) & (outputs % attrs.groups == 0))
    require("groups", inputs % attrs.deformable_groups == 0)
    require("stated-sizes", same_shape(attrs.kernel_size or kernel, kernel))
    require("stated-sizes", attrs.channels is None or attrs.channels == outputs)
    counts = window_counts(require, windows(attrs, kernel), image)
    wanted = (batch, 2 * attrs.deformable_groups * kernel[0] * kernel[1], *counts)
    require("offsets", same_shape(parse_layout(attrs.data_layout).sizes(offset.shape, "NCHW"), wanted))
    shape = parse_layout(attrs.out_layout or attrs.data_layout).shape((batch, outputs, *counts), "NCHW")
    return TensorType(shape, attrs.out_dtype or data.dtype)


def _tap_positions(shifts: Term, axis: int, window: Window) -> Term:
    """Where each tap reads along H (0) or W (1). `shifts` is (N, group, kernel H, kernel W, 2, H, W)."""
    moved, iota = shifts.apply("take", shifts.builder.constant(axis, "int64"), axis=4), shifts.builder.iota
    starts = along(iota(moved.shape[4 + axis], moved.dtype), 4 + axis, 6) * window.stride - window.before
    steps = along(iota(window.taps, moved.dtype), 2 + axis, 6) * window.dilation
    return total([starts, steps, moved])


def _deformable_conv2d(attrs: Settings, data: Term, offset: Term, weight: Term) -> Term:
    image, shifts = (relayout(each, attrs.data_layout, "NCHW").widened() for each in (data, offset))
    kernel, groups = relayout(weight, attrs.kernel_layout, "OIHW").widened(), attrs.deformable_groups
    shifts = shifts.apply(
        "reshape", newshape=(shifts.shape[0], groups, *kernel.shape[2:], 2, *shifts.shape[2:])
    )
    y, x = (_tap_positions(shifts, *each) for each in enumerate(windows(attrs, kernel.shape[2:])))
    read = _sampled(
        image.apply("reshape", newshape=(0, -4, groups, -1, -2)), [linear_taps(y), linear_taps(x)]
    )
    columns = y.apply("minimum", x).apply("expand_dims", axis=2).apply("less", 0).where(0, read)
    columns = columns.apply("reshape", newshape=(0, -3, -3, -2)).apply("reshape", newshape=(0, -3, -2))
    flat = kernel.apply("reshape", newshape=(0, 0, -3)).apply("reshape", newshape=(0, -3, 1, 1))
    result = columns.apply("nn.conv2d", flat, groups=attrs.groups).cast(attrs.out_dtype or data.dtype)
    return relayout(result, "NCHW", attrs.out_layout or attrs.data_layout)


def _draw_deformable(source: Draw) -> Proposal:
    data, is_first = source.first(4, 4, 1), source.chance(70)
    attrs = {name: source.attribute(name) for name in ("strides", "padding", "dilation")}
    attrs |= {"data_layout": "NCHW" if is_first else "NHWC", "kernel_layout": "OIHW" if is_first else "HWIO"}
    layout, settings = parse_layout(attrs["data_layout"]), source.operator.settings(attrs)
    batch, inputs, *image = layout.sizes(data.shape, "NCHW")
    kernel, outputs = (source.integer(1, 2), source.integer(1, 2)), source.integer(1, 3)
    counts = [max(each.count(size), 0) for each, size in zip(windows(settings, kernel), image, strict=True)]
    groups = source.pick((1, inputs))
    offset = layout.shape((batch, 2 * groups * kernel[0] * kernel[1], *counts), "NCHW")
    weight = parse_layout(attrs["kernel_layout"]).shape((outputs, inputs, *kernel), "OIHW")
    attrs |= {"deformable_groups": groups, "groups": 1, "channels": outputs, "kernel_size": kernel}
    return [data, TensorType(offset, data.dtype), TensorType(weight, data.dtype)], attrs


_OWN: Final = ("data_layout", "kernel_layout", "out_layout", "out_dtype")

OPERATORS: Final = (
    composite(
        "image.grid_sample",
        "Interpolates the data at the points of `grid`, whose coordinates run from -1 to 1. The second axis "
        "of `grid` lists a point's coordinates, the one along W first.",
        [Operand("data", FLOATS), Operand("grid", FLOATS, domain=lambda *_: (-1.5, 1.5))],
        _grid_sample,
        Attribute("method", Choice("bilinear", "nearest", "bicubic"), "bilinear", "How to interpolate."),
        Attribute("layout", Choice("NCHW", "NCDHW"), "NCHW", "The layout of `data`."),
        Attribute("padding_mode", Choice("zeros", "border", "reflection"), "zeros", "What is past an edge."),
        Attribute("align_corners", Flag(), True, "-1 and 1 are the centres of pixels, and not their edges."),
        constraints={
            "ranks": "Both operands have an axis for each letter of the layout.",
            "grid": "`grid` has the data's batch size, and a coordinate for each spatial axis.",
            "not-empty": "The data's spatial sizes are at least 1.",
        },
        relation=_grid_sample_type,
        draw=_draw_grid_sample,
        may_trap=lambda *_: False,
    ),
    composite(
        "nn.deformable_conv2d",
        "`nn.conv2d` in which `offset` moves each tap, along H and then along W, and the data is "
        "interpolated linearly there. A tap at a negative coordinate reads 0.",
        [Operand(name, FLOATS) for name in ("data", "offset", "weight")],
        _deformable_conv2d,
        *attributes_of(nn_convolution.OPERATORS, "nn.conv2d", _OWN),
        Attribute("deformable_groups", Integer(1), 1, "How many groups of channels have their own offsets."),
        Attribute("data_layout", Choice("NCHW", "NHWC"), "NCHW", "The layout of `data` and `offset`."),
        Attribute("kernel_layout", Choice("OIHW", "HWIO"), "OIHW", "The layout of `weight`."),
        Attribute("out_layout", Optional(Choice("NCHW", "NHWC")), None, "By default that of `data`."),
        Attribute("out_dtype", Optional(Dtype(FLOATS)), None, "By default the data's dtype."),
        constraints={
            "ranks": "Each operand has four axes.",
            **SAME_DTYPE,
            "not-empty": "The data's C, H and W and the weight's H and W are at least 1.",
            "groups": "The data's C is `groups` times the weight's I, and a multiple of `deformable_groups`. "
            "`groups` divides the weight's O.",
            "stated-sizes": "`channels` and `kernel_size`, if given, are those of the weight.",
            **WINDOW_FITS,
            "offsets": "`offset` has two channels for each tap and deformable group, and the result's other "
            "sizes.",
        },
        relation=_deformable_type,
        draw=_draw_deformable,
        may_trap=lambda *_: False,
    ),
)
