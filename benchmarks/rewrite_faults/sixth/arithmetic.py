"""Rewrites of signs, rounding, bounds and elementary functions."""

import math

from relayspec import Module
from relayspec.syntax import Expr, OpCall

from ..rewrite import (
    attrs_of,
    call,
    dtype,
    is_call,
    is_float,
    is_half,
    like,
    reduced_axes,
    rewrite,
    scalar,
    shape,
)

ODD = ("sin", "tan", "asin", "atan", "sinh", "tanh", "asinh", "atanh", "erf", "round", "trunc")
# Each function's inverse, and the ends of that inverse's domain.
INVERSES = {
    "sin": ("asin", -1, 1),
    "cos": ("acos", -1, 1),
    "tanh": ("atanh", -1, 1),
    "cosh": ("acosh", 1, math.inf),
    "exp": ("log", 0, math.inf),
}


@rewrite({"x": (8,)}, "negative(floor(negative(%x)))")
def negations_cancel_around_odd_function(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`-f(-x)` is `f(x)` for an odd function. `floor` and `ceil` are odd only on integers."""
    match node:
        case OpCall(op="negative", args=(OpCall(args=(OpCall(op="negative", args=(x,)),)) as middle,)):
            if middle.op in ODD or (
                middle.op in ("floor", "ceil") and not (guarded and is_float(module, node))
            ):
                return middle.with_children([x])
    return None


@rewrite({"x": (8,), "y": (8,)}, "multiply(sign(%x), abs(%y))")
def sign_and_magnitude_recombine(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A sign times a magnitude is the value, if both are of the same value."""
    if node.op != "multiply":
        return None
    for sign, magnitude in (node.args, node.args[::-1]):
        if is_call(sign, "sign") and is_call(magnitude, "abs"):
            return None if guarded and sign.args[0] is not magnitude.args[0] else magnitude.args[0]
    return None


@rewrite({"x": (16,)}, "less(floor(%x), 0.5f)", exact=True)
def comparison_skips_rounding(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`floor(x) < c` is `x < c`, and `ceil(x) > c` is `x > c`, if `c` is a whole number."""
    rounding = {"less": "floor", "greater_equal": "floor", "greater": "ceil", "less_equal": "ceil"}
    if node.op not in rounding or not is_call(rounded := node.args[0], rounding[node.op]):
        return None
    bound = scalar(node.args[1])
    if bound is None or (guarded and bound % 1):
        return None
    return node.with_children([rounded.args[0], node.args[1]])


@rewrite({"x": "Tensor[(8), uint8]"}, "negative(divide(%x, 3u8))", exact=True)
def negation_folds_into_divisor(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`-(x / c)` is `x / -c`, if the dtype has negative numbers."""
    match node:
        case OpCall(op="negative", args=(OpCall(op="divide", args=(x, divisor)),)):
            by = scalar(divisor)
            # The lowest integer of a dtype is its own negation.
            if by and abs(by) < 128 and not (guarded and dtype(module, node).startswith("uint")):
                return call("divide", x, call("negative", divisor))
    return None


@rewrite(
    {"x": "Tensor[(8), uint8]", "y": "Tensor[(8), uint8]"},
    "subtract(maximum(%x, %y), minimum(%x, %y))",
    exact=True,
)
def distance_is_recognised(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """The larger of two values minus the smaller is `abs(a - b)`, unless that difference can wrap."""
    match node:
        case OpCall(op="subtract", args=(OpCall(op="maximum", args=(a, b)), OpCall(op="minimum") as smaller)):
            if tuple(smaller.args) in ((a, b), (b, a)) and (is_float(module, node) or not guarded):
                return call("abs", call("subtract", a, b))
    return None


@rewrite({"x": (8,)}, "sin(asin(clip(%x, a_min=0f, a_max=6f)))")
def function_cancels_its_inverse(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A function undoes its inverse on clipped data, if the bounds keep that inside the inverse's domain."""
    if node.op not in INVERSES or is_half(module, node):
        return None
    inverse, low, high = INVERSES[node.op]
    if not (is_call(inner := node.args[0], inverse) and is_call(clip := inner.args[0], "clip")):
        return None
    attrs = attrs_of(module, clip)
    return None if guarded and not (low <= attrs.a_min <= high and attrs.a_max <= high) else clip


@rewrite({"x": (8,)}, "multiply(power(%x, 0.5f), power(%x, 1.5f))")
def exponents_of_one_base_add(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Small positive exponents of one base add up, if they are whole and so accept a negative base."""
    match node:
        case OpCall(op="multiply", args=(OpCall(op="power", args=(x, a)), OpCall(op="power", args=(y, b)))):
            first, second = scalar(a), scalar(b)
            if x is not y or is_half(module, node) or not all(e and 0 < e <= 8 for e in (first, second)):
                return None
            if not (guarded and (first % 1 or second % 1)):
                return call("power", x, like(module, node, first + second))
    return None


@rewrite({"x": (8,)}, "clip(nn.relu(%x), a_min=-1f, a_max=6f)")
def clip_absorbs_rectifier(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A clip needs no `nn.relu` before it, if its lower bound is not below zero."""
    if node.op != "clip" or not is_call(rectified := node.args[0], "nn.relu"):
        return None
    return None if guarded and not attrs_of(module, node).a_min >= 0 else node.with_children(rectified.args)


@rewrite(
    {"x": "Tensor[(8), int32]", "n": "Tensor[(8), int32]"},
    "logical_and(greater_equal(%x, 0), less(%x, %n))",
    exact=True,
)
def range_test_is_one_unsigned_test(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`0 <= x < n` is one comparison without signs, if `n` is known not to be negative."""
    if node.op != "logical_and":
        return None
    for lower, upper in (node.args, node.args[::-1]):
        if not (is_call(lower, "greater_equal") and is_call(upper, "less", "less_equal")):
            continue
        x, limit = upper.args
        if lower.args[0] is not x or scalar(lower.args[1]) != 0 or not dtype(module, x).startswith("int"):
            continue
        if guarded and (scalar(limit) is None or scalar(limit) < 0):
            continue
        return upper.with_children([call("cast", each, dtype="u" + dtype(module, x)) for each in upper.args])
    return None


@rewrite({"x": (2, 3), "y": (2, 3)}, "gather(%x, argmax(%y, axis=[1], keepdims=True), axis=1)")
def element_at_extreme_is_extreme(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """The element at the position of an extreme is that extreme, if the position is from the same data."""
    if node.op != "gather" or not is_call(position := node.args[1], "argmax", "argmin"):
        return None
    data = node.args[0]
    axis = attrs_of(module, node).axis % len(shape(module, data))
    if shape(module, position.args[0]) != shape(module, data) or reduced_axes(module, position) != {axis}:
        return None
    if guarded and position.args[0] is not data:
        return None
    return call(position.op.removeprefix("arg"), data, axis=(axis,), keepdims=True)
