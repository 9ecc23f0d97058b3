"""Pooling to a given size, whatever the size of the input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from ..types import NUMBERS, Size, Tensor, TensorType
from .attributes import Attribute, Optional
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .layouts import draw_laid_out
from .numerics import without_overflow
from .planes import (
    LAYOUT_ATTRIBUTES,
    LAYOUT_CONSTRAINTS,
    PLANES,
    average,
    from_planes,
    plane_axes,
    plane_sizes,
    summable,
    to_planes,
    with_plane_sizes,
)
from .precision import in_float32
from .sizes import all_of, ceil_div, product
from .terms import Backward, Term
from .traits import Fusion, linear
from .windows import Pair


def _output_size(attrs: Settings, sizes: Sequence[Size]) -> Sequence[Size]:
    """`nn.global_avg_pool2d` is `nn.adaptive_avg_pool2d` to 1 by 1."""
    return getattr(attrs, "output_size", (1, 1)) or sizes


def _relation(require: Require, attrs: Settings, data: TensorType) -> TensorType:
    sizes = plane_sizes(require, attrs, data)
    require("not-empty", all_of(size >= 1 for size in sizes))
    return with_plane_sizes(attrs, data, _output_size(attrs, sizes))


def _kernel(attrs: Settings, data: Tensor) -> Any:
    return without_overflow(lambda values: _means(attrs, values), data)


def _means(attrs: Settings, data: Tensor) -> Tensor:
    sums, lengths = np.ascontiguousarray(summable(to_planes(attrs, data))), []
    sizes = sums.shape[-2:]
    for axis, size, count in zip((-2, -1), sizes, _output_size(attrs, sizes), strict=True):
        steps = np.arange(count + 1) * size
        starts, ends = steps[:-1] // count, ceil_div(steps[1:], count)
        # `reduceat` sums from each bound to the next, and takes no bound past the last element.
        bounds = np.stack([starts, ends], axis=1).ravel()
        extended = np.concatenate([sums, np.zeros_like(sums.take([0], axis))], axis)
        sums = np.add.reduceat(extended, bounds, axis).take(np.arange(count) * 2, axis)
        lengths.append(ends - starts)
    return from_planes(attrs, average(sums, np.outer(*lengths), data.dtype))


def _window_size(attrs: Settings, data: Sequence[int]) -> Size:
    sizes = [data[axis] for axis in plane_axes(attrs)]
    pairs = zip(sizes, _output_size(attrs, sizes), strict=True)
    return product(ceil_div(size, count) + (size % count > 0) for size, count in pairs)


def _global_gradient(call: Backward, data: Term) -> list[Term]:
    height, width = (data.size_of(axis) for axis in plane_axes(call.attrs))
    return [(call.upstream / height / width).broadcast_to(data)]


def _averaging_matrix(like: Term, count: Size, size: Size) -> Term:
    """Row `i` holds the weights of the `size` inputs in output `i` of `count`."""
    starts = like.builder.iota(count, "int64").apply("expand_dims", axis=1) * size
    positions = like.builder.iota(size, "int64") * count
    after_start, before_end = (
        (positions + count).apply("greater", starts),
        positions.apply("less", starts + size),
    )
    members: Term = after_start.apply("logical_and", before_end).cast(like.dtype)
    return members / members.apply("sum", axis=(1,), keepdims=True)


def _adaptive_gradient(call: Backward, data: Term) -> list[Term]:
    result, counts = call.upstream, call.attrs.output_size
    if not counts:
        return [result]
    if all_of(count == 1 for count in counts) is True:
        return _global_gradient(call, data)
    for axis, count in zip(plane_axes(call.attrs), counts, strict=True):
        swap = [{axis: data.rank - 1, data.rank - 1: axis}.get(each, each) for each in range(data.rank)]
        weights = _averaging_matrix(data, count, data.shape[axis])
        spread = result.apply("transpose", axes=swap).apply("nn.matmul", weights, units=None)
        result = spread.apply("transpose", axes=swap)
    return [result]


def _draw(source: Draw) -> Proposal:
    data, layout = draw_laid_out(source, PLANES, min_size=1)
    return [data], {"layout": layout, "out_layout": layout if source.chance(10) else None}


_CONSTRAINTS: Final = {**LAYOUT_CONSTRAINTS, "not-empty": "The data's H and W are at least 1."}

OPERATORS: Final = (
    Operator(
        name="nn.global_avg_pool2d",
        summary="The mean over H and W, which keep size 1. Integers round towards zero.",
        operands=(Operand("data", NUMBERS),),
        attributes=LAYOUT_ATTRIBUTES,
        constraints=_CONSTRAINTS,
        relation=_relation,
        kernel=_kernel,
        gradient=in_float32("nn.global_avg_pool2d", _global_gradient),
        draw=_draw,
        traits=linear(0, averages=True, terms=_window_size, fusion=Fusion.ANCHOR),
    ),
    Operator(
        name="nn.adaptive_avg_pool2d",
        summary="Along H and W, output `i` of `m` is the mean of the `n` inputs from floor(i n / m) up to "
        "ceil((i + 1) n / m), the latter excluded. Integers round towards zero.",
        operands=(Operand("data", NUMBERS),),
        attributes=(
            Attribute(
                "output_size", Optional(Pair(empty=())), (), "The result's H and W. By default the data's."
            ),
            *LAYOUT_ATTRIBUTES,
        ),
        constraints=_CONSTRAINTS,
        relation=_relation,
        kernel=_kernel,
        gradient=in_float32("nn.adaptive_avg_pool2d", _adaptive_gradient),
        draw=_draw,
        traits=linear(0, averages=True, terms=_window_size, fusion=Fusion.ANCHOR),
    ),
)
