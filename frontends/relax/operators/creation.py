"""Operators that make a tensor from a shape, from scalars, or from another tensor's type."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ....spec.operators import Term
from ..builder import BlockBuilder, Size, is_static
from .registry import RelaxCall, operator


@operator("null_value")
def _null_value(call: RelaxCall) -> Term:
    return call.builder.pack([])


def _filled(builder: BlockBuilder, sizes: Sequence[Size], value: Term, dtype: str) -> Term:
    if is_static(sizes):
        return value.apply("full", shape=sizes, dtype=dtype)
    return builder.zeros(sizes, dtype).apply("full_like", value)


@operator("zeros", "ones")
def _constant(call: RelaxCall, shape: Term) -> Term:
    sizes, dtype = call.builder.elements(shape), call.attrs.dtype
    if is_static(sizes):
        return call.builder.call(call.name, shape=sizes, dtype=dtype)
    return call.builder.zeros(sizes, dtype).apply(f"{call.name}_like")


@operator("full")
def _full(call: RelaxCall, shape: Term, value: Term) -> Term:
    return _filled(call.builder, call.builder.elements(shape), value, call.attrs.dtype or value.dtype)


@operator("zeros_like", "ones_like", "full_like")
def _like(call: RelaxCall, like: Term, *value: Term) -> Term:
    return like.cast(call.attrs.dtype or like.dtype).apply(call.name, *value)


@operator("arange")
def _arange(call: RelaxCall, start: Term, end: Term, step: Term) -> Term:
    builder, dtype = call.builder, call.attrs.dtype
    first, last, stride = (builder.known(each) for each in (start, end, step))
    if None not in (first, last, stride):
        last = first if (last - first) * stride < 0 else last
        return builder.call("arange", start, end, step, start=first, stop=last, step=stride, dtype=dtype)
    span = (end.cast("float64") - start.cast("float64")) / step.cast("float64")
    count = span.apply("ceil").cast("int64").apply("maximum", 0)
    return start.cast(dtype) + builder.count_to(count).cast(dtype) * step.cast(dtype)


@operator("one_hot")
def _one_hot(call: RelaxCall, indices: Term, on: Term, off: Term) -> Term:
    return indices.apply("one_hot", on, off, depth=call.attrs.depth, axis=call.attrs.axis, dtype=on.dtype)


@operator("tril", "triu")
def _triangle(call: RelaxCall, data: Term, diagonal: Term) -> Term:
    rows, columns = call.builder.coordinates(call.builder.sizes(data)[-2:])
    kept = (columns - rows).apply(
        "less_equal" if call.name == "tril" else "greater_equal", diagonal.cast("int64")
    )
    return kept.where(data, 0)


@operator("eye", "eye_like")
def _eye(call: RelaxCall, *operands: Term) -> Term:
    builder, (*given, diagonal) = call.builder, operands
    sizes = builder.sizes(given[0]) if call.name == "eye_like" else [builder.as_size(each) for each in given]
    rows, columns = builder.coordinates(sizes)
    return (columns - rows).apply("equal", diagonal.cast("int64")).cast(call.attrs.dtype or given[0].dtype)


@operator("hamming_window")
def _hamming_window(call: RelaxCall, size: Term, is_periodic: Term, alpha: Term, beta: Term) -> Term:
    """A window of one element is 1, as in PyTorch."""
    period = size.cast("float64") - 1 + is_periodic.cast("bool").cast("float64")
    angles = call.builder.count_to(call.builder.as_size(size)).cast("float64") * (2 * math.pi) / period
    window = alpha.cast("float64") - beta.cast("float64") * angles.apply("cos")
    return size.apply("equal", 1).where(1, window).cast(call.attrs.dtype)


@operator("meshgrid")
def _meshgrid(call: RelaxCall, tensors: Term) -> Term:
    builder, vectors = call.builder, [each.apply("reshape", newshape=[-1]) for each in tensors]
    axes = list(range(len(vectors)))
    if call.attrs.indexing == "xy":
        axes[:2] = reversed(axes[:2])
    sizes = [builder.sizes(vectors[axis])[0] for axis in axes]
    return builder.pack(
        builder.broadcast_to(vector.apply("expand_dims", axis=1, num_newaxis=len(axes) - 1 - axis), sizes)
        for vector, axis in zip(vectors, axes, strict=True)
    )
