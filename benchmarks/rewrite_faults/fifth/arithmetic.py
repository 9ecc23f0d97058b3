"""Rewrites of tests, conversions, arithmetic and reductions."""

import math

import numpy as np

from relayspec import Module
from relayspec.syntax import Expr, OpCall

from ..rewrite import (
    amended,
    attrs_of,
    call,
    dtype,
    is_call,
    is_float,
    is_half,
    is_integer,
    is_same,
    rewrite,
    scalar,
)

OR_EQUAL = {"less": "less_equal", "greater": "greater_equal"}


@rewrite({"x": (8,), "y": (8,)}, "less_equal(subtract(exp(%x), exp(%y)), 0f)", exact=True)
def difference_is_compared_directly(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Floats `a - b` and 0 compare as `a` and `b` do, if the test is strict: equal infinities give NaN."""
    if not (is_call(node, *OR_EQUAL, *OR_EQUAL.values()) and is_call(difference := node.args[0], "subtract")):
        return None
    if not is_float(module, difference) or scalar(node.args[1]) != 0 or (guarded and node.op not in OR_EQUAL):
        return None
    return node.with_children(difference.args)


@rewrite(
    {"c": "Tensor[(8), bool]", "d": "Tensor[(8), bool]", "x": (8,), "y": (8,)},
    "multiply(where(%c, %x, 2f), where(%d, %y, 3f))",
    exact=True,
)
def selections_share_a_condition(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Arithmetic on two selections moves into their branches, if they have the same condition."""
    if not is_call(node, "add", "subtract", "multiply", "maximum", "minimum"):
        return None
    if not all(is_call(each, "where") for each in node.args):
        return None
    conditions, chosen, others = zip(*(each.args for each in node.args), strict=True)
    if guarded and conditions[0] is not conditions[1]:
        return None
    return call("where", conditions[0], node.with_children(chosen), node.with_children(others))


@rewrite({"x": "Tensor[(16, 2), int8]"}, "equal(sum(abs(%x), axis=[1]), 0i8)", exact=True)
def zero_norm_is_all_zeros(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A sum of magnitudes is zero just when every element is, unless the sum can wrap."""
    match node:
        case OpCall(
            op="equal" | "not_equal",
            args=(OpCall(op="sum", args=(OpCall(op="abs", args=(x,)),)) as total, zero),
        ):
            if scalar(zero) == 0 and (is_float(module, x) or not guarded):
                return call("all" if node.op == "equal" else "any", call(node.op, x, zero), **total.attrs)
    return None


@rewrite({"x": "Tensor[(4), int32]"}, 'max(cast(%x, dtype="uint8"))', exact=True)
def extreme_moves_before_cast(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Only the extreme needs converting, if the conversion keeps the order."""
    if not (is_call(node, "max", "min") and is_call(cast := node.args[0], "cast")):
        return None
    data = cast.args[0]
    widens = not is_float(module, data) and not is_float(module, cast)
    widens = widens and np.can_cast(dtype(module, data), dtype(module, cast))
    if guarded and not (widens or is_float(module, cast)):
        return None
    return cast.with_children([node.with_children([data])])


@rewrite(
    {"x": "Tensor[(8), uint8]", "y": "Tensor[(8), uint8]"},
    "maximum(subtract(%x, 3u8), subtract(%y, 3u8))",
    exact=True,
)
def common_offset_leaves_extremum(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A constant that shifts both operands of `maximum` or `minimum` shifts the result, unless it wraps."""
    if not is_call(node, "maximum", "minimum"):
        return None
    first, second = node.args
    if not (is_call(first, "add", "subtract") and is_call(second, first.op)):
        return None
    if scalar(first.args[1]) is None or not is_same(first.args[1], second.args[1]):
        return None
    if guarded and is_integer(module, node):
        return None
    return first.with_children([call(node.op, first.args[0], second.args[0]), first.args[1]])


@rewrite({"x": (8,)}, "divide(clip(%x, a_min=0f, a_max=6f), -2f)")
def divisor_moves_before_clip(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Dividing clipped floats divides the data and the bounds, if the divisor is positive."""
    if node.op != "divide" or not is_call(clip := node.args[0], "clip"):
        return None
    attrs, by = attrs_of(module, clip), scalar(node.args[1])
    if not is_float(module, node) or is_half(module, node) or not by or not 1 / 64 <= abs(by) <= 64:
        return None
    if not all(abs(each) <= 1 << 24 or math.isinf(each) for each in (attrs.a_min, attrs.a_max)):
        return None
    if guarded and by < 0:
        return None
    quotient = node.with_children([clip.args[0], node.args[1]])
    return call("clip", quotient, a_min=attrs.a_min / by, a_max=attrs.a_max / by)


@rewrite({"x": "Tensor[(8), int32]"}, "mod(add(%x, 4), 4)", exact=True)
def multiple_leaves_remainder(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Adding a multiple of the modulus changes no remainder, unless that takes the dividend's sign."""
    if not (is_call(node, "mod", "floor_mod") and is_call(moved := node.args[0], "add", "subtract")):
        return None
    offset, modulus = scalar(moved.args[1]), scalar(node.args[1])
    if not is_integer(module, node) or offset is None or modulus is None:
        return None
    # Only a power of two divides the amount by which a sum wraps.
    if modulus < 1 or modulus.bit_count() != 1 or offset % modulus:
        return None
    if guarded and node.op == "mod" and dtype(module, node).startswith("int"):
        return None
    return node.with_children([moved.args[0], node.args[1]])


@rewrite({"x": "Tensor[(8), int32]"}, "logical_or(less(%x, 1), equal(%x, 2))", exact=True)
def equality_joins_strict_comparison(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`x < a` or `x == b` is `x <= a`, if the two bounds are the same."""
    if node.op != "logical_or":
        return None
    for strict, equality in (node.args, node.args[::-1]):
        if is_call(strict, *OR_EQUAL) and is_call(equality, "equal") and strict.args[0] is equality.args[0]:
            if guarded and not is_same(strict.args[1], equality.args[1]):
                continue
            return call(OR_EQUAL[strict.op], *strict.args)
    return None


@rewrite({"x": (4,)}, "add(cumsum(%x, axis=0), %x)")
def own_element_joins_running_total(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Running totals plus their own elements are the inclusive totals, if they were exclusive."""
    if node.op != "add" or is_half(module, node):
        return None
    for totals, data in (node.args, node.args[::-1]):
        if is_call(totals, "cumsum") and totals.args[0] is data:
            attrs = attrs_of(module, totals)
            if attrs.axis is not None and (attrs.exclusive or not guarded):
                return amended(totals, data, exclusive=False)
    return None


@rewrite({"x": (4,)}, "power(abs(%x), 3f)")
def power_ignores_sign_of_base(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A whole power needs no `abs` or `negative` on its base, if the exponent is even."""
    if node.op != "power" or not is_call(base := node.args[0], "abs", "negative"):
        return None
    exponent = scalar(node.args[1])
    if exponent is None or exponent % 1 or (guarded and exponent % 2):
        return None
    return node.with_children([base.args[0], node.args[1]])
