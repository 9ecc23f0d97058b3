"""Layers that pad, shuffle or scale a tensor. The activations are renamings in `mappings.py`."""

from __future__ import annotations

from ....spec.operators import Term
from .registry import RelaxCall, operator


@operator("nn.pad")
def _pad(call: RelaxCall, data: Term) -> Term:
    attrs, builder = call.attrs, call.builder
    pairs = list(zip(attrs.pad_width[::2], attrs.pad_width[1::2], strict=True))
    if attrs.pad_mode != "circular":
        mode = attrs.pad_mode.replace("replicate", "edge")
        return data.apply("nn.pad", attrs.pad_value, pad_width=pairs, pad_mode=mode)
    for axis, (size, (before, after)) in enumerate(zip(builder.sizes(data), pairs, strict=True)):
        if before or after:
            data = data.apply(
                "take", builder.count_to(size + before + after) - before, axis=axis, mode="wrap"
            )
    return data


@operator("nn.pixel_shuffle")
def _pixel_shuffle(call: RelaxCall, data: Term) -> Term:
    """Each group of `factor` by `factor` channels becomes a block of pixels."""
    builder, factor = call.builder, call.attrs.upscale_factor
    *batch, channels, height, width = builder.sizes(data)
    groups, first = channels // factor**2, len(batch) + 1
    blocks = builder.reshape(data, [*batch, groups, factor, factor, height, width])
    interleaved = blocks.apply("transpose", axes=[*range(first), first + 2, first, first + 3, first + 1])
    return builder.reshape(interleaved, [*batch, groups, height * factor, width * factor])


@operator("nn.prelu")
def _prelu(call: RelaxCall, data: Term, alpha: Term) -> Term:
    """One slope may stand for all."""
    builder, axis = call.builder, call.attrs.axis
    if not isinstance(alpha.shape[0], int) or alpha.shape[0] == 1:
        alpha = builder.broadcast_to(alpha, [builder.sizes(data)[axis]])
    return data.apply("nn.prelu", alpha, axis=axis)
