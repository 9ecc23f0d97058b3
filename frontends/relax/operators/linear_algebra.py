"""Products of matrices."""

from __future__ import annotations

import math
from itertools import zip_longest

from ....spec.operators import Term
from ..builder import BlockBuilder, Size
from .registry import RelaxCall, operator


def matmul(builder: BlockBuilder, left: Term, right: Term, out_dtype: str | None = None) -> Term:
    """numpy's: a vector is a row on the left and a column on the right, and batches broadcast."""
    if right.rank == 1:
        return matmul(builder, left, right.apply("expand_dims", axis=1), out_dtype).apply(
            "squeeze", axis=[-1]
        )
    if right.rank == 2:
        return left.apply("nn.matmul", right, out_dtype=out_dtype)
    if left.rank == 1:
        return matmul(builder, left.apply("expand_dims", axis=0), right, out_dtype).apply(
            "squeeze", axis=[-2]
        )
    if left.rank == right.rank == 3:
        return left.apply("nn.batch_matmul", right, out_dtype=out_dtype, transpose_b=False)
    first, second = builder.sizes(left), builder.sizes(right)
    pairs = zip_longest(first[-3::-1], second[-3::-1], fillvalue=1)
    batch = [_broadcast(builder, *pair) for pair in pairs][::-1]
    left, right = (
        builder.reshape(builder.broadcast_to(each, batch + sizes[-2:]), [math.prod(batch), *sizes[-2:]])
        for each, sizes in ((left, first), (right, second))
    )
    return builder.reshape(matmul(builder, left, right, out_dtype), [*batch, first[-2], second[-1]])


def _broadcast(builder: BlockBuilder, first: Size, second: Size) -> Size:
    if isinstance(first, int):
        return second if first == 1 else first
    if isinstance(second, int):
        return first if second == 1 else second
    return first.apply("equal", 1).where(second, first)


@operator("matmul")
def _matmul(call: RelaxCall, left: Term, right: Term) -> Term:
    return matmul(call.builder, left, right, call.attrs.out_dtype)


@operator("outer")
def _outer(call: RelaxCall, left: Term, right: Term) -> Term:
    return left.apply("expand_dims", axis=1) * right
