"""Operators that cut tensors, and those that read or write at given indices."""

from __future__ import annotations

from itertools import pairwise

from ....spec.operators import Term
from ....spec.operators.indexing import positions, scatter_back
from ..builder import BlockBuilder, Size, is_static
from .registry import RelaxCall, operator


def cut(data: Term, axis: int, begin: Size, end: Size, stride: Size, builder: BlockBuilder) -> Term:
    """`data[begin:end:stride]` along an axis, as in Python."""
    size = builder.sizes(data)[axis]
    if isinstance(begin, int) and isinstance(end, int) and isinstance(stride, int) and isinstance(size, int):
        end = end if range(size)[begin:end:stride] else begin
        return data.apply("strided_slice", axes=[axis], begin=[begin], end=[end], strides=[stride])
    low, high = builder.if_less(stride, 0, -1, 0), builder.if_less(stride, 0, size - 1, size)
    first, last = (
        builder.minimum(builder.maximum(at + builder.if_less(at, 0, size, 0), low), high)
        for at in (begin, end)
    )
    count = builder.maximum(-((first - last) // stride), 0)
    return data.apply("take", builder.count_to(count) * stride + first, axis=axis, mode="fast")


@operator("strided_slice")
def _strided_slice(call: RelaxCall, data: Term, axes: Term, *bounds: Term) -> Term:
    builder = call.builder
    listed = [call.number(each) for each in builder.fields(axes)]
    begins, ends, *strides = ([builder.as_size(each) for each in builder.fields(bound)] for bound in bounds)
    for axis, begin, end, stride in zip(
        listed, begins, ends, strides[0] if strides else [1] * len(listed), strict=True
    ):
        data = cut(data, axis, begin, end, stride, builder)
    return data


@operator("dynamic_strided_slice")
def _dynamic_strided_slice(call: RelaxCall, data: Term, *bounds: Term) -> Term:
    for axis, (begin, end, stride) in enumerate(zip(*map(call.builder.elements, bounds), strict=True)):
        data = cut(data, axis, begin, end, stride, call.builder)
    return data


@operator("split")
def _split(call: RelaxCall, data: Term) -> Term:
    """Sections need not divide the axis: the last is shorter. A lone part is not in a tuple."""
    builder, axis, points = call.builder, call.attrs.axis, call.attrs.indices_or_sections
    size = builder.sizes(data)[axis]
    if isinstance(points, int):
        points = [(size + points - 1) // points * index for index in range(1, points)]
    if not points:
        return data
    if is_static([size, *points]) and [0, *points, size] == sorted({0, *points, size}):
        return data.apply("split", indices_or_sections=points, axis=axis)
    bounds = [0, *(builder.maximum(each, 0) for each in points), size]
    return builder.pack([cut(data, axis, begin, end, 1, builder) for begin, end in pairwise(bounds)])


def _coordinates_first(indices: Term) -> Term:
    return indices.apply("transpose", axes=[indices.rank - 1, *range(indices.rank - 1)])


@operator("gather_nd")
def _gather_nd(call: RelaxCall, data: Term, indices: Term) -> Term:
    return data.apply("gather_nd", _coordinates_first(indices), batch_dims=call.attrs.batch_dims)


@operator("scatter_nd")
def _scatter_nd(call: RelaxCall, data: Term, indices: Term, updates: Term) -> Term:
    return data.apply("scatter_nd", _coordinates_first(indices), updates, mode=call.attrs.reduction)


@operator("grad.take_backward")
def _take_backward(call: RelaxCall, upstream: Term, data: Term, indices: Term) -> Term:
    """It has no mode: it adds at the indices as they are."""
    origins = positions(data).apply("take", indices, axis=call.attrs.axis, mode="fast")
    return scatter_back(upstream, origins, data)
