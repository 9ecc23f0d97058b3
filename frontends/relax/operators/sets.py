"""Sorting, searching, and the operators whose result's size depends on the elements of their operand."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from ....spec.errors import Unsupported
from ....spec.operators import Term
from ..builder import BlockBuilder
from .indexing import cut
from .registry import RelaxCall, operator


def _flat(data: Term) -> Term:
    return data.apply("reshape", newshape=[-1])


def true_first(flags: Term) -> Term:
    """The indices that bring the true elements of the last axis to its front, in their order."""
    return flags.apply("argsort", is_ascend=False)


def true_positions(builder: BlockBuilder, flags: Term) -> Term:
    """The indices of the true elements of a vector."""
    return true_first(flags).apply("take", builder.count_to(flags.cast("int64").apply("sum")), mode="fast")


@operator("argsort", "sort")
def _sort(call: RelaxCall, data: Term) -> Term:
    order = data.apply("argsort", axis=call.attrs.axis, is_ascend=not call.attrs.descending)
    if call.name == "sort":
        return data.apply("gather", order, axis=call.attrs.axis)
    return order.cast(call.attrs.dtype or data.dtype)


@operator("topk")
def _topk(call: RelaxCall, data: Term) -> Term:
    attrs = call.attrs
    order = data.apply("argsort", axis=attrs.axis, is_ascend=not attrs.largest)
    order = cut(order, attrs.axis, 0, attrs.k, 1, call.builder) if attrs.k > 0 else order
    parts = {
        "values": data.apply("gather", order, axis=attrs.axis),
        "indices": order.cast(attrs.dtype or data.dtype),
    }
    return parts.get(attrs.ret_type) or call.builder.pack(parts.values())


@operator("median")
def _median(call: RelaxCall, data: Term) -> Term:
    """The lower of two middle elements. Along one axis its index comes too, as in PyTorch."""
    builder, axes, keepdims = call.builder, call.attrs.axis, call.attrs.keepdims
    if axes and len(axes) > 1:
        raise Unsupported("median over several axes")
    values, axis = (data, axes[0]) if axes else (_flat(data), 0)
    middle = builder.vector([(builder.sizes(values)[axis] - 1) // 2])
    index = values.apply("argsort", axis=axis).apply("take", middle, axis=axis, mode="fast")
    value = values.apply("gather", index, axis=axis)
    if not axes:
        return value.apply("reshape", newshape=[1] * (data.rank * keepdims))
    return builder.pack(each if keepdims else each.apply("squeeze", axis=[axis]) for each in (value, index))


@operator("bucketize")
def _bucketize(call: RelaxCall, data: Term, boundaries: Term) -> Term:
    """NaN goes in the last bucket. Boundaries that do not ascend trap, since Relax defines no result."""
    earlier = boundaries.apply("take", call.builder.count_to(call.builder.sizes(boundaries)[0]) - 1)
    call.builder.require(earlier.apply("less_equal", boundaries).apply("all"), "the boundaries do not ascend")
    values = data.apply("expand_dims", axis=-1)
    is_before = values.apply("less" if call.attrs.right else "less_equal", boundaries.cast(data.dtype))
    passed = is_before.apply("logical_not").cast("int32" if call.attrs.out_int32 else "int64")
    return passed.apply("sum", axis=[-1])


@operator("multinomial_from_uniform")
def _multinomial(call: RelaxCall, probabilities: Term, samples: Term, rows: Term) -> Term:
    totals = probabilities.apply("cumsum", axis=1).apply("take", _flat(rows), axis=0, mode="fast")
    passed = (
        totals.apply("less_equal", samples.cast(totals.dtype))
        .cast("int64")
        .apply("sum", axis=[1], keepdims=True)
    )
    return passed.apply("minimum", call.builder.sizes(totals)[1] - 1).cast(call.attrs.dtype)


@operator("nonzero")
def _nonzero(call: RelaxCall, data: Term) -> Term:
    positions, coordinates = true_positions(call.builder, _flat(data.cast("bool"))), []
    for size in reversed(call.builder.sizes(data) or [1]):
        coordinates.append(positions % size)
        positions //= size
    return call.builder.pack(reversed(coordinates)).apply("stack", axis=0)


def _run_starts(builder: BlockBuilder, keys: Sequence[Term], order: Term) -> Term:
    """For each item in sorted order, whether it differs from the one before. All NaNs count as one value."""
    places = builder.count_to(builder.sizes(order)[0])
    starts = places.apply("equal", 0)
    for key in keys:
        here = key.apply("take", order, mode="fast")
        before = here.apply("take", places - 1)
        differs = here.apply("not_equal", before).apply("logical_and", before.apply("equal", before))
        starts = starts.apply("logical_or", differs)
    return starts


@operator("unique")
def _unique(call: RelaxCall, data: Term, is_sorted: Term, *options: Term) -> Term:
    builder, wanted = call.builder, [call.number(each) for each in options[:3]]
    items, axis = (data, call.number(options[3])) if options[3:] else (_flat(data), 0)
    others = [each for each in range(items.rank) if each != axis % items.rank]
    rows = items.apply("transpose", axes=[axis, *others]).apply("nn.batch_flatten")
    keys = [rows.apply("take", builder.scalar(column), axis=1) for column in range(rows.shape[1])]

    def sorted_by(order: Term, key: Term) -> Term:
        return order.apply("take", key.apply("take", order, mode="fast").apply("argsort"), mode="fast")

    order = reduce(sorted_by, reversed(keys), builder.count_to(builder.sizes(rows)[0]))
    starts = _run_starts(builder, keys, order)
    firsts = order.apply("take", true_positions(builder, starts), mode="fast")
    groups = (starts.apply("cumsum", dtype="int64") - 1).apply("take", order.apply("argsort"), mode="fast")
    if not call.number(is_sorted):
        by_appearance = firsts.apply("argsort")
        firsts = firsts.apply("take", by_appearance, mode="fast")
        groups = by_appearance.apply("argsort").apply("take", groups, mode="fast")
    counts = firsts.apply("zeros_like").apply(
        "scatter_nd", groups.apply("expand_dims", axis=0), groups.apply("ones_like"), mode="add"
    )
    values = items.apply("take", firsts, axis=axis, mode="fast")
    extras = [each for each, is_wanted in zip((firsts, groups, counts), wanted, strict=True) if is_wanted]
    return builder.pack([values, *extras]) if extras else values
