"""Pooling to a given size, whatever the size of the input, in any number of dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Final

import numpy as np

from ..types import NUMBERS, Size, Tensor, TensorType
from .attributes import Attribute, Optional
from .axes import with_size
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .formula import OverTheReals
from .layouts import draw_with_layout
from .numerics import without_overflow
from .planes import (
    LAYOUT_CONSTRAINTS,
    average,
    layout_attributes,
    spatial_axes,
    spatial_sizes,
    summable,
    with_spatial_sizes,
)
from .precision import in_float32
from .sizes import all_of, ceil_div, product
from .terms import Backward, Term
from .traits import Fusion, linear
from .window_formulas import adaptive_pool
from .windows import Extents


@dataclass(frozen=True)
class _AdaptivePool:
    dimensions: int

    def output_size(self, attrs: Settings) -> Sequence[Size]:
        """Empty for the data's own sizes. Global pooling has no such attribute, and pools to 1."""
        return getattr(attrs, "output_size", (1,) * self.dimensions) or ()

    def changes(self, attrs: Settings) -> list[tuple[int, Size]]:
        """Each axis that is pooled, with its size in the result."""
        return list(zip(spatial_axes(attrs.layout, self.dimensions), self.output_size(attrs), strict=False))

    def relation(self, require: Require, attrs: Settings, data: TensorType) -> TensorType:
        sizes = spatial_sizes(require, attrs, data, self.dimensions)
        require("not-empty", all_of(size >= 1 for size in sizes))
        return with_spatial_sizes(attrs.layout, data, self.output_size(attrs) or sizes)

    def kernel(self, attrs: Settings, data: Tensor) -> Any:
        def means(sums: Tensor) -> Tensor:
            counts = np.ones((), np.int64)
            for axis, count in self.changes(attrs):
                sums, lengths = _window_sums(sums, axis, count)
                counts = counts * lengths.reshape(with_size([1] * data.ndim, axis, count))
            return average(sums, counts, data.dtype)

        return without_overflow(means, summable(data))

    def terms(self, attrs: Settings, data: Sequence[int]) -> Size:
        sizes = ((data[axis], count) for axis, count in self.changes(attrs))
        return product(ceil_div(size, count) + (size % count > 0) for size, count in sizes)

    def gradient(self, call: Backward, data: Term) -> list[Term]:
        result, changes = call.upstream, self.changes(call.attrs)
        if all_of(count == 1 for _, count in changes) is True:
            for axis, _ in changes:
                result = result / data.size_of(axis)
            return [result.broadcast_to(data)]
        for axis, count in changes:
            swap = [{axis: data.rank - 1, data.rank - 1: axis}.get(each, each) for each in range(data.rank)]
            weights = _averaging_matrix(data, count, data.shape[axis])
            spread = result.apply("transpose", axes=swap).apply("nn.matmul", weights, units=None)
            result = spread.apply("transpose", axes=swap)
        return [result]

    def entry(self, name: str, summary: str, *attributes: Attribute) -> Operator:
        return Operator(
            name=name,
            summary=f"{summary} Integers round towards zero.",
            operands=(Operand("data", NUMBERS),),
            attributes=(*attributes, *layout_attributes(self.dimensions)),
            constraints={**LAYOUT_CONSTRAINTS, "not-empty": "The data's spatial sizes are at least 1."},
            relation=self.relation,
            formula=OverTheReals(partial(adaptive_pool, self.dimensions)),
            kernel=self.kernel,
            gradient=in_float32(name, self.gradient),
            draw=_draw,
            traits=linear(0, averages=True, terms=self.terms, fusion=Fusion.ANCHOR),
        )


def _window_sums(values: Tensor, axis: int, count: int) -> tuple[Tensor, Tensor]:
    """The sum and the length of each of `count` windows along an axis."""
    steps = np.arange(count + 1) * values.shape[axis]
    starts, ends = steps[:-1] // count, ceil_div(steps[1:], count)
    # `reduceat` sums from each bound to the next, and takes no bound past the last element.
    bounds = np.stack([starts, ends], axis=1).ravel()
    extended = np.concatenate([values, np.zeros_like(values.take([0], axis))], axis)
    return np.add.reduceat(extended, bounds, axis).take(np.arange(count) * 2, axis), ends - starts


def _averaging_matrix(like: Term, count: Size, size: Size) -> Term:
    """Row `i` holds the weights of the `size` inputs in output `i` of `count`."""
    starts = like.builder.iota(count, "int64").apply("expand_dims", axis=1) * size
    positions = like.builder.iota(size, "int64") * count
    after_start = (positions + count).apply("greater", starts)
    before_end = positions.apply("less", starts + size)
    members: Term = after_start.apply("logical_and", before_end).cast(like.dtype)
    return members / members.apply("sum", axis=(1,), keepdims=True)


def _draw(source: Draw) -> Proposal:
    data, layout = draw_with_layout(source, "layout", min_size=1)
    return [data], {"layout": layout, "out_layout": layout if source.chance(10) else None}


def _adaptive_pool(dimensions: int) -> Operator:
    sizes = Optional(Extents(dimensions, empty=()))
    return _AdaptivePool(dimensions).entry(
        f"nn.adaptive_avg_pool{dimensions}d",
        "Along each spatial axis, output `i` of `m` is the mean of the `n` inputs from floor(i n / m) up to "
        "ceil((i + 1) n / m), the latter excluded.",
        Attribute("output_size", sizes, (), "The result's spatial sizes. By default the data's."),
    )


OPERATORS: Final = (
    _AdaptivePool(2).entry("nn.global_avg_pool2d", "The mean over H and W, which keep size 1."),
    *map(_adaptive_pool, (1, 2, 3)),
)
