"""Reading and writing at indices as numpy, PyTorch and ONNX do. A negative index counts from the end."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from ....spec.operators import Term
from ....spec.operators.indexing import positions
from ....spec.operators.sizes import identical
from ..builder import BlockBuilder, Size
from .indexing import cut
from .registry import RelaxCall, operator


def _from_front(index: Term, size: Size) -> Term:
    wide = index.cast("int64")
    return wide.apply("less", 0).where(wide + size, wide)


def _coordinates(builder: BlockBuilder, data: Term, indices: Sequence[Term]) -> Term:
    """An index tensor for each leading axis of the data, broadcast and stacked as `gather_nd` takes them."""
    listed = [_from_front(*each) for each in zip(indices, builder.sizes(data), strict=False)]
    zeros = reduce(Term.__add__, listed).apply("zeros_like")
    return builder.pack(each.broadcast_to(zeros) for each in listed).apply("stack", axis=0)


def _along(builder: BlockBuilder, data: Term, indices: Term, axis: int) -> Term:
    """Each index's own position, with the index itself in place of its coordinate along the axis."""
    own = builder.coordinates(builder.sizes(indices))
    own[axis] = indices
    return _coordinates(builder, data, own)


@operator("index_tensor")
def _index_tensor(call: RelaxCall, data: Term, indices: Term) -> Term:
    return data.apply("gather_nd", _coordinates(call.builder, data, list(indices)))


@operator("index_put")
def _index_put(call: RelaxCall, data: Term, indices: Term, values: Term) -> Term:
    places = _coordinates(call.builder, data, list(indices) if indices.type.parts else [indices])
    updates = values.cast(data.dtype).broadcast_to(data.apply("gather_nd", places))
    return scatter(data, places, updates, "add" if call.attrs.accumulate else "update")


def scatter(data: Term, places: Term, updates: Term, mode: str) -> Term:
    dtype = "int64" if data.dtype == "bool" else data.dtype
    return data.cast(dtype).apply("scatter_nd", places, updates.cast(dtype), mode=mode).cast(data.dtype)


@operator("gather_elements")
def _gather_elements(call: RelaxCall, data: Term, indices: Term) -> Term:
    """Along the other axes, the indices may be shorter than the data."""
    axis = call.attrs.axis % data.rank
    others = [each for each in range(data.rank) if each != axis]
    if not identical([data.shape[each] for each in others], [indices.shape[each] for each in others]):
        data = data.apply("slice_like", indices, axes=others)
    return data.apply(
        "gather", indices.cast("int64") if "u" in indices.dtype else indices, axis=call.attrs.axis
    )


@operator("scatter_elements")
def _scatter_elements(call: RelaxCall, data: Term, indices: Term, updates: Term) -> Term:
    """With "mean", an element becomes the mean of itself and all its updates, as in PyTorch."""
    places, mode = _along(call.builder, data, indices, call.attrs.axis), call.attrs.reduction
    if mode != "mean":
        return scatter(data, places, updates, mode)
    counts = scatter(data.apply("ones_like"), places, updates.apply("ones_like"), "add")
    return scatter(data, places, updates, "add") / counts


@operator("slice_scatter")
def _slice_scatter(call: RelaxCall, data: Term, source: Term, *bounds: Term) -> Term:
    builder = call.builder
    start, end, step = map(builder.as_size, bounds)
    places = cut(positions(data), call.attrs.axis, start, end, step, builder).apply("expand_dims", axis=0)
    return scatter(data.apply("reshape", newshape=[-1]), places, source, "update").apply("reshape_like", data)


@operator("take")
def _take(call: RelaxCall, data: Term, indices: Term) -> Term:
    """The mode "nan" gives NaN for an index that is out of range."""
    axis, mode = call.attrs.axis, call.attrs.mode
    if mode != "nan":
        return data.apply("take", indices, axis=axis, mode=mode)
    sizes, wide = call.builder.sizes(data), indices.cast("int64")
    size, trailing = (
        (math.prod(sizes), 0) if axis is None else (sizes[axis], data.rank - 1 - axis % data.rank)
    )
    inside = wide.apply("greater_equal", 0).apply("logical_and", wide.apply("less", size))
    filler = call.builder.constant(math.nan, "float32").cast(data.dtype)
    return inside.apply("expand_dims", axis=-1, num_newaxis=trailing).where(
        data.apply("take", wide, axis=axis), filler
    )


@operator("reverse_sequence")
def _reverse_sequence(call: RelaxCall, data: Term, lengths: Term) -> Term:
    builder, axis, batch = call.builder, call.attrs.seq_axis, call.attrs.batch_axis % data.rank
    sizes = builder.sizes(data)
    length = lengths.cast("int64").apply("minimum", sizes[axis])
    length = length.apply("expand_dims", axis=1, num_newaxis=data.rank - 1 - batch)
    at = builder.coordinates(sizes)[axis]
    source = at.apply("less", length).where(length - 1 - at, at)
    return data.apply("gather", builder.broadcast_to(source, sizes), axis=axis)
