"""Operators whose result's size depends on the elements of their operand."""

from __future__ import annotations

from ....spec.errors import Unsupported
from ....spec.operators import Term
from .registry import RelaxCall, operator


@operator("unique")
def _unique(call: RelaxCall, data: Term, is_sorted: Term, *extras: Term) -> Term:
    """Each element is compared with each other. All NaNs count as one value, the greatest."""
    if len(extras) > 3 or any(map(call.number, extras)):
        raise Unsupported("unique along an axis, or with indices or counts")
    builder, flat = call.builder, data.apply("reshape", newshape=[-1])
    column, (rows, columns) = flat.apply("expand_dims", axis=1), builder.coordinates(builder.sizes(flat) * 2)
    is_nan = column.apply("not_equal", column)
    same = column.apply("equal", flat).apply(
        "logical_or", is_nan.apply("logical_and", flat.apply("not_equal", flat))
    )
    earlier = columns.apply("less", rows)
    is_first = same.apply("logical_and", earlier).apply("any", axis=[1]).apply("logical_not")
    if call.number(is_sorted):
        earlier = flat.apply("less", column).apply(
            "logical_or", is_nan.apply("logical_and", flat.apply("equal", flat))
        )
    place = earlier.apply("logical_and", is_first).cast("int64").apply("sum", axis=[1])
    count = is_first.cast("int64").apply("sum")
    # Repeats go to a spare place at the end.
    places = is_first.where(place, count).apply("expand_dims", axis=0)
    spread = builder.zeros([count + 1], data.dtype).apply("scatter_nd", places, flat, mode="update")
    return spread.apply("take", builder.count_to(count), axis=0, mode="fast")
