"""Pooling over sliding windows, and its adjoints, in any number of dimensions."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any, Final

import numpy as np

from ..types import FLOATS, NUMBERS, Size, Tensor, TensorType, float_limits, is_float_dtype
from . import window_formulas
from .attributes import Attribute, Flag
from .axes import SAME_DTYPE, with_size
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .layouts import draw_with_layout
from .numerics import ordering_zeros, widened, without_overflow
from .planes import (
    LAYOUT_CONSTRAINTS,
    average,
    from_planes,
    layout_attributes,
    pooled_axes,
    spatial_axes,
    spatial_sizes,
    summable,
    to_planes,
    with_spatial_sizes,
)
from .sizes import best_known, larger, product, same_shape
from .terms import Backward, Term
from .traits import Fusion, Traits, linear
from .windows import WINDOW_FITS, Extents, Window, taps, window_attributes, window_counts, windows


def _relation(require: Require, attrs: Settings, data: TensorType) -> TensorType:
    sizes = spatial_sizes(require, attrs, data, len(attrs.pool_size))
    counts = window_counts(require, windows(attrs, attrs.pool_size), sizes, attrs.ceil_mode)
    return with_spatial_sizes(attrs.layout, data, counts)


def _grad_relation(require: Require, attrs: Settings, grad: TensorType, data: TensorType) -> TensorType:
    require("same-dtype", grad.dtype == data.dtype)
    require("grad-shape", same_shape(grad.shape, _relation(require, attrs, data).shape))
    return data


class _Windows:
    """The positions of one call's windows, on data whose pooled axes come last."""

    def __init__(self, attrs: Settings, planes: Tensor) -> None:
        self.along = windows(attrs, attrs.pool_size)
        self.sizes = planes.shape[-len(self.along) :]
        pairs = zip(self.along, self.sizes, strict=True)
        self.counts = [window.count(size, attrs.ceil_mode) for window, size in pairs]
        self.shape = (*planes.shape[: -len(self.along)], *self.counts)
        self.regions = [(pooled, read) for _, pooled, read in taps(self.along, self.sizes, self.counts)]

    def tap_counts(self, include_padding: bool) -> Tensor:
        """How many of each window's taps are on the input or, with `include_padding`, on the padding too."""
        per_axis = []
        for window, size, count in zip(self.along, self.sizes, self.counts, strict=True):
            low, high = (-window.before, size + window.after) if include_padding else (0, size)
            starts = np.arange(count) * window.stride - window.before
            first, end = (
                np.clip(-((starts - edge) // window.dilation), 0, window.taps) for edge in (low, high)
            )
            per_axis.append(end - first)
        tap_counts: Tensor = reduce(np.multiply.outer, per_axis)
        return tap_counts

    def divisors(self, attrs: Settings) -> Tensor:
        divisors: Tensor = np.maximum(self.tap_counts(attrs.count_include_pad), 1)
        return divisors

    def maxima(self, planes: Tensor) -> Tensor:
        is_float = is_float_dtype(planes.dtype)
        lowest: Any = (float_limits if is_float else np.iinfo)(planes.dtype).min
        result = np.full(self.shape, -np.inf if is_float else lowest, planes.dtype)
        for pooled, read in self.regions:
            np.maximum(result[pooled], planes[read], out=result[pooled])
        result[..., self.tap_counts(include_padding=False) == 0] = lowest
        return result


def _max_pool(attrs: Settings, data: Tensor) -> Tensor:
    planes = to_planes(attrs, data)
    return from_planes(attrs, ordering_zeros(_Windows(attrs, planes).maxima)(planes))


def _avg_pool(attrs: Settings, data: Tensor) -> Tensor:
    planes = summable(to_planes(attrs, data))
    grid = _Windows(attrs, planes)

    def means(values: Tensor) -> Tensor:
        sums = np.zeros(grid.shape, values.dtype)
        for pooled, read in grid.regions:
            sums[pooled] += values[read]
        return average(sums, grid.divisors(attrs), data.dtype)

    return from_planes(attrs, without_overflow(means, planes))


def _max_pool_grad(attrs: Settings, grad: Tensor, data: Tensor) -> Tensor:
    grad, planes = (widened(to_planes(attrs, each)) for each in (grad, data))
    grid = _Windows(attrs, planes)
    maxima, undecided, result = grid.maxima(planes), np.ones(grid.shape, bool), np.zeros_like(planes)
    for pooled, read in grid.regions:
        values = np.ascontiguousarray(planes[read])
        first = undecided[pooled] & ((values == maxima[pooled]) | np.isnan(values))
        undecided[pooled] ^= first
        result[read] += np.where(first, grad[pooled], 0)
    return from_planes(attrs, result).astype(data.dtype, copy=False)


def _avg_pool_grad(attrs: Settings, grad: Tensor, data: Tensor) -> Tensor:
    grad, planes = summable(to_planes(attrs, grad)), to_planes(attrs, data)
    grid = _Windows(attrs, planes)
    shares, result = average(grad, grid.divisors(attrs), grad.dtype), np.zeros(planes.shape, grad.dtype)
    for pooled, read in grid.regions:
        result[read] += shares[pooled]
    return from_planes(attrs, result).astype(data.dtype, copy=False)


def _window_size(attrs: Settings, *shapes: object) -> Size:
    return product(attrs.pool_size)


def _same_window(op: str, call: Backward, *operands: Term) -> Term:
    """`op` of the upstream gradient and the operands, with the call's own window."""
    attrs = {name: value for name, value in vars(call.attrs).items() if name != "out_layout"}
    return call.upstream.apply(op, *operands, **attrs)


def _unfold_axis(term: Term, axis: int, window: Window, count: Size, filler: float) -> Term:
    """The term with `axis` replaced by two axes: one over the windows, and one over a window's taps."""
    overhang = larger(0, (count - 1) * window.stride - window.slack(term.shape[axis]))
    widths = with_size([(0, 0)] * term.rank, axis, (window.before, window.after + overhang))
    starts = term.builder.iota(count, "int64").apply("expand_dims", axis=1) * window.stride
    positions = starts + term.builder.iota(window.taps, "int64") * window.dilation
    return term.apply("nn.pad", filler, pad_width=widths).apply("take", positions, axis=axis)


def _max_pool_grad_gradient(call: Backward, grad: Term, data: Term) -> list[Term | None]:
    """Each window takes the upstream element at its first maximum, along the last axis first."""
    chosen, inside, attrs = call.upstream, data.apply("ones_like"), call.attrs
    for axis, window in reversed(list(zip(pooled_axes(attrs), windows(attrs, attrs.pool_size), strict=True))):
        count = best_known(grad.shape[axis], window.count(data.shape[axis], attrs.ceil_mode))
        chosen, inside = (_unfold_axis(each, axis, window, count, 0) for each in (chosen, inside))
        data = _unfold_axis(data, axis, window, count, -np.inf)
        first, first_inside = (
            each.apply("argmax", axis=(axis + 1,), keepdims=True) for each in (data, inside)
        )
        # An element of -inf ties with the padding, which must not win.
        first = data.apply("gather", first, axis=axis + 1).apply("equal", -np.inf).where(first_inside, first)
        data, chosen, inside = (
            each.apply("gather", first, axis=axis + 1).apply("squeeze", axis=(axis + 1,))
            for each in (data, chosen, inside)
        )
    return [chosen, None]


def _draw_window(source: Draw, layout: str) -> dict[str, Any]:
    attrs = {name: source.attribute(name) for name in ("strides", "padding")}
    attrs["dilation"] = source.attribute("dilation") if source.chance(25) else (1,) * len(attrs["strides"])
    attrs["out_layout"] = layout if source.chance(10) else None
    return {**attrs, "layout": layout, "ceil_mode": source.chance(35)}


def _draw(source: Draw) -> Proposal:
    data, layout = draw_with_layout(source, "layout")
    attrs = _draw_window(source, layout)
    sizes = (data.shape[axis] for axis in spatial_axes(layout, len(attrs["strides"])))
    return [data], {**attrs, "pool_size": tuple(source.integer(1, min(3, size + 1)) for size in sizes)}


def _draw_grad(source: Draw) -> Proposal:
    grad, layout = draw_with_layout(source, "layout", min_size=1)
    attrs = {**_draw_window(source, layout), "pool_size": source.attribute("pool_size")}
    settings = source.operator.settings(attrs)
    sizes = []
    for axis, window in zip(pooled_axes(settings), windows(settings, settings.pool_size), strict=True):
        spare = source.integer(0, window.stride - 1) * (-1 if settings.ceil_mode else 1)
        sizes.append(max(0, (grad.shape[axis] - 1) * window.stride - window.slack(0) + spare))
    return [grad, with_spatial_sizes(layout, grad, sizes)], attrs


_CONSTRAINTS: Final = {
    **LAYOUT_CONSTRAINTS,
    "window-fits": WINDOW_FITS["window-fits"][:-1] + "; with `ceil_mode`, larger by less than a stride.",
}
_GRAD_CONSTRAINTS: Final = {
    **SAME_DTYPE,
    **_CONSTRAINTS,
    "grad-shape": "`out_grad` has the shape of the pooled `data`.",
}


def _entries(dimensions: int, *more: Attribute) -> tuple[partial[Operator], partial[Operator]]:
    """The fields that every pooling operator shares, and those that every adjoint shares."""
    strides, padding, dilation = window_attributes(dimensions)
    attributes = (
        Attribute("pool_size", Extents(dimensions), summary="The window's taps along each spatial axis."),
        *(strides, dilation, padding, *layout_attributes(dimensions)),
        Attribute("ceil_mode", Flag(), False, "Keep a last window that hangs over the end of the padding."),
        *more,
    )
    pool = partial(
        Operator,
        operands=(Operand("data", NUMBERS),),
        attributes=attributes,
        constraints=_CONSTRAINTS,
        relation=_relation,
        draw=_draw,
    )
    adjoint = partial(
        Operator,
        operands=(Operand("out_grad", FLOATS), Operand("data", FLOATS)),
        attributes=attributes,
        constraints=_GRAD_CONSTRAINTS,
        relation=_grad_relation,
        draw=_draw_grad,
    )
    return pool, adjoint


def _max_pooling(dimensions: int) -> tuple[Operator, Operator]:
    name, (pool, adjoint) = f"nn.max_pool{dimensions}d", _entries(dimensions)
    return (
        pool(
            name=name,
            summary="The largest element of each window, or the lowest finite value if it holds only "
            "padding. -0.0 counts as less than 0.0.",
            formula=window_formulas.max_pool,
            kernel=_max_pool,
            gradient=lambda call, data: [_same_window(f"{name}_grad", call, data)],
            traits=Traits(selects_maximum=True, exact=True, fusion=Fusion.ANCHOR),
        ),
        adjoint(
            name=f"{name}_grad",
            summary="Adds each element of `out_grad` at the first maximum of its window in `data`, in "
            "row-major order.",
            formula=window_formulas.max_pool_grad,
            kernel=_max_pool_grad,
            gradient=_max_pool_grad_gradient,
            traits=linear(0, piecewise_constant_in=(1,), terms=_window_size, fusion=Fusion.ANCHOR),
        ),
    )


def _average_pooling(dimensions: int) -> tuple[Operator, Operator]:
    counting = Attribute("count_include_pad", Flag(), False, "Taps on the padding count towards the divisor.")
    name, (pool, adjoint) = f"nn.avg_pool{dimensions}d", _entries(dimensions, counting)
    return (
        pool(
            name=name,
            summary="The mean of each window, or 0 if it holds only padding. Integers round towards zero.",
            formula=window_formulas.avg_pool,
            kernel=_avg_pool,
            gradient=lambda call, data: [_same_window(f"{name}_grad", call, data)],
            traits=linear(0, averages=True, terms=_window_size, fusion=Fusion.ANCHOR),
        ),
        adjoint(
            name=f"{name}_grad",
            summary=f"The adjoint of `{name}`: divides each element of `out_grad` among its window. Only the "
            "shape of `data` matters.",
            formula=window_formulas.avg_pool_grad,
            kernel=_avg_pool_grad,
            gradient=lambda call, grad, data: [_same_window(name, call), None],
            traits=linear(0, type_only=(1,), terms=_window_size, fusion=Fusion.ANCHOR),
        ),
    )


OPERATORS: Final = tuple(
    each
    for family in (_max_pooling, _average_pooling)
    for dimensions in (1, 2, 3)
    for each in family(dimensions)
)
