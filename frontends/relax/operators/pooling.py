"""Pooling. Relax's differs from ours in two ways: `out_layout`, and the last window with `ceil_mode`."""

from __future__ import annotations

from typing import Any

from ....spec.operators import Term
from ....spec.operators.layouts import relayout
from ....spec.operators.planes import pooled_axes
from ....spec.operators.sizes import identical
from ....spec.operators.windows import windows
from ..mappings import THEIRS
from .indexing import cut
from .registry import RelaxCall, operator


def _named(*patterns: str) -> list[str]:
    return [pattern.format(dimensions) for pattern in patterns for dimensions in (1, 2, 3)]


def _our_attributes(call: RelaxCall) -> dict[str, Any]:
    attrs = THEIRS[call.name].from_relax(vars(call.attrs))
    assert attrs is not None
    return attrs | {"out_layout": None}


@operator(*_named("nn.adaptive_avg_pool{}d"))
def _adaptive_pool(call: RelaxCall, data: Term) -> Term:
    return relayout(data.apply(call.name, **_our_attributes(call)), call.attrs.layout, call.attrs.out_layout)


@operator(*_named("nn.max_pool{}d", "nn.avg_pool{}d"))
def _pool(call: RelaxCall, data: Term) -> Term:
    pooled = _without_late_windows(call, data, data.apply(call.name, **_our_attributes(call)))
    return relayout(pooled, call.attrs.layout, call.attrs.out_layout)


def _without_late_windows(call: RelaxCall, data: Term, pooled: Term) -> Term:
    """With `ceil_mode`, a last window that starts past the data is dropped, as in PyTorch."""
    builder, attrs = call.builder, call.attrs
    for axis, window in zip(
        pooled_axes(attrs) if attrs.ceil_mode else (), windows(attrs, attrs.pool_size), strict=False
    ):
        count = builder.sizes(pooled)[axis]
        start = (count - 1) * window.stride - window.before
        kept = builder.if_less(start, builder.sizes(data)[axis], count, count - 1)
        if isinstance(kept, Term) or kept != count:
            pooled = cut(pooled, axis, 0, kept, 1, builder)
    return pooled


@operator("grad.max_pool2d_backward", "grad.avg_pool2d_backward")
def _pool_backward(call: RelaxCall, upstream: Term, data: Term) -> Term:
    """A window that Relax drops gets a gradient of zero."""
    attrs, op = _our_attributes(call), THEIRS[call.name].ours
    upstream = relayout(upstream, call.attrs.out_layout, call.attrs.layout)
    pooled = data.apply(op.removesuffix("_grad"), **attrs)
    if call.attrs.ceil_mode and not identical(upstream.shape, pooled.shape):
        builder, kept = call.builder, _without_late_windows(call, data, pooled)
        for given, owed in zip(builder.sizes(upstream), builder.sizes(kept), strict=True):
            builder.require(builder.scalar(given).apply("equal", owed), "a gradient has the wrong shape")
        widths = [(0, int(axis in pooled_axes(call.attrs))) for axis in range(data.rank)]
        upstream = upstream.apply("nn.pad", 0, pad_width=widths).apply("slice_like", pooled)
    return upstream.apply(op, data, **attrs)
