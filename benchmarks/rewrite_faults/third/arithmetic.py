"""Rewrites of selections, comparisons, arithmetic and reductions."""

import math

import numpy as np

from relayspec import Module
from relayspec.syntax import Expr, OpCall, Tuple

from ..rewrite import (
    amended,
    attrs_of,
    call,
    dtype,
    is_call,
    is_float,
    is_half,
    is_integer,
    like,
    reduced_axes,
    rewrite,
    scalar,
    shape,
)

BELOW, ABOVE = ("less", "less_equal"), ("greater", "greater_equal")


@rewrite({"x": (8,), "y": (8,)}, "negative(subtract(%x, %y))", exact=True)
def negated_difference_swaps_operands(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`-(a - b)` is `b - a`, except for the sign of a float zero."""
    if node.op == "negative" and is_call(node.args[0], "subtract"):
        left, right = node.args[0].args
        return None if guarded and is_float(module, node) else call("subtract", right, left)
    return None


@rewrite({"x": (4,)}, "argmax(reverse(%x, axis=0), axis=[0], select_last_index=True)", exact=True)
def position_absorbs_reverse(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """The first extreme of a reversed axis is the last one, counted from the end."""
    if not (is_call(node, "argmax", "argmin") and is_call(flip := node.args[0], "reverse")):
        return None
    sizes = shape(module, flip)
    axis = attrs_of(module, flip).axis % len(sizes)
    if reduced_axes(module, node) != {axis} or (guarded and attrs_of(module, node).select_last_index):
        return None
    last = amended(node, flip.args[0], select_last_index=True)
    return call("subtract", like(module, node, sizes[axis] - 1), last)


@rewrite({"x": "Tensor[(8), int8]"}, "divide(multiply(%x, 4i8), 2i8)")
def factor_and_divisor_cancel(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`x * a / b` is `x * (a / b)` where `b` divides `a`, unless the product wraps."""
    match node:
        case OpCall(op="divide", args=(OpCall(op="multiply", args=(x, factor)), divisor)):
            a, b = scalar(factor), scalar(divisor)
            if not (a and b and 1 / 64 <= abs(b) <= abs(a) <= 64) or a % b or is_half(module, node):
                return None
            if is_float(module, node) or not guarded:
                return call("multiply", x, like(module, node, a // b))
    return None


@rewrite({"x": (4,), "y": (4,)}, "%0 = log(%x); where(greater(%0, %y), %0, %y)", exact=True)
def extremum_is_recognised(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Choosing by a comparison is `maximum` or `minimum`, where there is no NaN and no negative zero."""
    if node.op != "where" or not is_call(test := node.args[0], *BELOW, *ABOVE):
        return None
    branches = tuple(node.args[1:])
    if branches == tuple(test.args):
        takes_larger = test.op in ABOVE
    elif branches[::-1] == tuple(test.args):
        takes_larger = test.op in BELOW
    else:
        return None
    if guarded and is_float(module, node):
        return None
    return call("maximum" if takes_larger else "minimum", *branches)


@rewrite({"x": "Tensor[(16), uint8]"}, "equal(multiply(%x, 4u8), 0u8)", exact=True)
def factor_leaves_a_test_for_zero(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """An integer multiple of `x` is zero just when `x` is, if the factor is odd and cannot wrap it."""
    match node:
        case OpCall(op="equal" | "not_equal", args=(OpCall(op="multiply", args=(x, factor)), zero)):
            by = scalar(factor)
            if is_integer(module, x) and by and scalar(zero) == 0 and (by % 2 or not guarded):
                return call(node.op, x, zero)
    return None


@rewrite({"x": "Tensor[(4), int32]"}, 'cast(clip(%x, a_min=-0.5f, a_max=2f), dtype="float32")', exact=True)
def conversion_moves_before_clip(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Integers may be clipped after they become floats, if the bounds are whole numbers."""
    if not (is_call(node, "cast") and is_call(clip := node.args[0], "clip") and is_integer(module, clip)):
        return None
    if dtype(module, node) not in ("float32", "float64"):
        return None
    attrs, limits = attrs_of(module, clip), np.iinfo(dtype(module, clip))
    # Adding 0.0 turns a bound of -0.0 into the zero that an integer gives.
    low, high = attrs.a_min + 0.0, attrs.a_max + 0.0
    if not all(max(limits.min, -(1 << 24)) <= each <= min(limits.max, 1 << 24) for each in (low, high)):
        return None
    if guarded and not (low.is_integer() and high.is_integer()):
        return None
    return call("clip", node.with_children(clip.args), a_min=low, a_max=high)


@rewrite({"x": (3,)}, "sum(nn.pad(%x, 0f, pad_width=[[-1, 2]]))")
def reduction_ignores_padding(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Zeros change no sum and copies no extreme, but a negative width removes elements."""
    if not (is_call(node, "sum", "max", "min") and is_call(pad := node.args[0], "nn.pad")):
        return None
    attrs = attrs_of(module, pad)
    if node.op == "sum":
        is_neutral = attrs.pad_mode == "constant" and scalar(pad.args[1]) == 0
    else:
        is_neutral = attrs.pad_mode != "constant"
    padded = {axis for axis, widths in enumerate(attrs.pad_width) if any(widths)}
    if not is_neutral or not padded <= reduced_axes(module, node):
        return None
    if guarded and any(min(widths) < 0 for widths in attrs.pad_width):
        return None
    return node.with_children(pad.args[:1])


@rewrite({"x": (1,), "y": (3,)}, "mean(concatenate((%x, %y)))")
def mean_splits_over_halves(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """The mean of two joined tensors is halfway between their means, if they are equally long."""
    match node:
        case OpCall(op="mean", args=(OpCall(op="concatenate", args=(Tuple(fields=(a, b)),)) as joined,)):
            first, second = shape(module, a), shape(module, b)
            if not is_float(module, node) or is_half(module, node) or 0 in first + second:
                return None
            along = attrs_of(module, joined).axis % len(first)
            if along in reduced_axes(module, node) and (first == second or not guarded):
                half = like(module, node, 0.5)
                return call("add", *(call("multiply", node.with_children([each]), half) for each in (a, b)))
    return None


@rewrite({"x": (8,)}, "logical_and(less_equal(%x, 2f), less(%x, 1f))", exact=True)
def bounds_on_one_value_merge(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Two bounds from one side are the tighter bound, if both are strict or neither is."""
    if node.op != "logical_and":
        return None
    for side, tighter in ((BELOW, "minimum"), (ABOVE, "maximum")):
        if all(is_call(each, *side) for each in node.args):
            first, second = node.args
            if first.args[0] is second.args[0] and not (guarded and first.op != second.op):
                return call(first.op, first.args[0], call(tighter, first.args[1], second.args[1]))
    return None


@rewrite({"x": (3,)}, "sum(broadcast_to(%x, shape=[3, 3]), axis=[1])")
def sum_of_copies_is_product(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Summing a broadcast back to its old shape multiplies it, if the sum runs along the copies."""
    if node.op != "sum" or not is_call(wide := node.args[0], "broadcast_to", "broadcast_to_like"):
        return None
    data, sizes, axes = wide.args[0], shape(module, wide), reduced_axes(module, node)
    old = shape(module, data)
    count = math.prod(sizes[axis] for axis in axes)
    if shape(module, node) != old or not 0 < count < 128:
        return None
    added = len(sizes) - len(old)
    if guarded and not (attrs_of(module, node).keepdims or axes == set(range(added))):
        return None
    return call("multiply", data, like(module, node, count))
