"""Attention. The axes of queries, keys and values are batch, position, head and feature."""

from __future__ import annotations

import math

from ....spec.errors import Unsupported
from ....spec.operators import Term
from ..builder import BlockBuilder, Size
from .linear_algebra import matmul
from .registry import RelaxCall, operator


def _with_heads(builder: BlockBuilder, data: Term, heads: Size) -> Term:
    """Consecutive query heads may share one head of the keys or the values."""
    own = builder.sizes(data)[2]
    if isinstance(own, int) and isinstance(heads, int) and own == heads:
        return data
    return data.apply("take", builder.count_to(heads) // (heads // own), axis=2, mode="fast")


def _attend(
    call: RelaxCall, query: Term, key: Term, value: Term, bias: Term | None, visible: Term | None
) -> Term:
    builder, heads = call.builder, call.builder.sizes(query)[2]
    builder.require_sizes(key, builder.sizes(query)[:1], "the keys and the queries have different batches")
    builder.require_sizes(value, builder.sizes(key)[:2], "the values do not match the keys")
    queries, keys, values = (
        query.widened(),
        *(_with_heads(builder, each.widened(), heads) for each in (key, value)),
    )
    scores = matmul(
        builder, queries.apply("transpose", axes=[0, 2, 1, 3]), keys.apply("transpose", axes=[0, 2, 3, 1])
    )
    scores = (
        scores / queries.size_of(3).apply("sqrt") if call.attrs.scale is None else scores * call.attrs.scale
    )
    scores = scores if bias is None else scores + bias.cast(scores.dtype)
    scores = scores if visible is None else visible.where(scores, -math.inf)
    mixed = matmul(builder, scores.apply("nn.softmax", axis=-1), values.apply("transpose", axes=[0, 2, 1, 3]))
    return mixed.apply("transpose", axes=[0, 2, 1, 3]).cast(query.dtype)


def _causal_mask(call: RelaxCall, rows: Term, columns: Term, extra_keys: Size) -> Term | None:
    """Whether the query at each row sees the key at each column. A window ends at the last such key."""
    mask, window = call.attrs.causal_mask, call.attrs.window_size
    if mask not in ("TopLeft", "BottomRight"):
        if mask is not None or window is not None:
            raise Unsupported(f"{call.name} with a window but no causal mask, or with an unknown mask")
        return None
    age = rows - columns + (0 if mask == "TopLeft" else call.builder.maximum(extra_keys, -extra_keys))
    is_past = age.apply("greater_equal", 0)
    return is_past.apply("logical_and", age.apply("less", window)) if window else is_past


@operator("nn.attention", "nn.attention_bias")
def _attention(call: RelaxCall, query: Term, key: Term, value: Term, bias: Term | None = None) -> Term:
    queries, keys = (call.builder.sizes(each)[1] for each in (query, key))
    rows, columns = call.builder.coordinates([queries, keys])
    return _attend(call, query, key, value, bias, _causal_mask(call, rows, columns, keys - queries))


def _sequences(positions: Term, starts: Term) -> tuple[Term, Term, Term]:
    """For each position: the number of its sequence, its place in that, and the sequence's length."""
    starts = starts.cast("int64")
    begun = positions.apply("expand_dims", axis=-1).apply("greater_equal", starts)
    number = begun.cast("int64").apply("sum", axis=[-1]) - 1
    start = starts.apply("take", number)
    return number, positions - start, starts.apply("take", number + 1) - start


@operator("nn.attention_var_len")
def _packed_attention(
    call: RelaxCall, query: Term, key: Term, value: Term, query_starts: Term, key_starts: Term, *longest: Term
) -> Term:
    """Sequences lie end to end, and a query sees only the keys of its own."""
    rows, columns = call.builder.coordinates([call.builder.sizes(each)[1] for each in (query, key)])
    row_sequence, row, queries = _sequences(rows, query_starts)
    column_sequence, column, keys = _sequences(columns, key_starts)
    visible, causal = (
        row_sequence.apply("equal", column_sequence),
        _causal_mask(call, row, column, keys - queries),
    )
    return _attend(call, query, key, value, None, visible.apply("logical_and", causal) if causal else visible)
