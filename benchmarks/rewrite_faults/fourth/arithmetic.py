"""Rewrites of comparisons, masks, arithmetic and reductions."""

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
    like,
    reduced_axes,
    rewrite,
    scalar,
    shape,
)

BELOW, ABOVE, EQUALITIES = ("less", "less_equal"), ("greater", "greater_equal"), ("equal", "not_equal")


def reduced_count(module: Module, node: OpCall) -> int:
    """How many elements a reduction combines into each result."""
    sizes = shape(module, node.args[0])
    return math.prod(sizes[axis] for axis in reduced_axes(module, node))


@rewrite({"x": "Tensor[(8), uint8]"}, "less(add(%x, 3u8), 2u8)", exact=True)
def addend_moves_across_comparison(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """An integer `x + a` compares with `b` as `x` does with `b - a`, but wrapping keeps only equality."""
    if not (is_call(node, *BELOW, *ABOVE, *EQUALITIES) and is_call(moved := node.args[0], "add", "subtract")):
        return None
    (x, offset), bound = moved.args, node.args[1]
    if not is_integer(module, x) or scalar(offset) is None or scalar(bound) is None:
        return None
    if guarded and node.op not in EQUALITIES:
        return None
    return call(node.op, x, call("subtract" if moved.op == "add" else "add", bound, offset))


@rewrite(
    {"x": "Tensor[(4), int32]", "m": "Tensor[(4), uint8]"},
    'multiply(%x, cast(%m, dtype="int32"))',
    exact=True,
)
def mask_product_is_selection(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Multiplying integers by a converted mask selects between them and zero, if the mask is of bools."""
    # A float NaN would survive the product.
    if node.op != "multiply" or not is_integer(module, node):
        return None
    for data, factor in (node.args, node.args[::-1]):
        if is_call(factor, "cast") and not is_float(module, mask := factor.args[0]):
            if guarded and dtype(module, mask) != "bool":
                continue
            return call("where", mask, data, like(module, node, 0))
    return None


@rewrite(
    {"c": "Tensor[(8), bool]", "d": "Tensor[(8), bool]", "x": (8,), "y": (8,), "z": (8,)},
    "where(%c, where(%d, %x, %y), %z)",
    exact=True,
)
def nested_selections_merge(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Two nested selections are one on both conditions, if they fall back on the same value."""
    match node:
        case OpCall(op="where", args=(outer, OpCall(op="where", args=(inner, chosen, first)), second)):
            are_bools = dtype(module, outer) == dtype(module, inner) == "bool"
            if are_bools and (is_same(first, second) or not guarded):
                return call("where", call("logical_and", outer, inner), chosen, second)
    return None


@rewrite({"x": (4,)}, "subtract(%x, multiply(divide(%x, 2f), 2f))", exact=True)
def remainder_is_recognised(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`x - x / y * y` is a remainder, if the division rounds to a whole number."""
    if node.op != "subtract" or not is_call(product := node.args[1], "multiply"):
        return None
    for quotient, factor in (product.args, product.args[::-1]):
        if not is_call(quotient, "divide", "floor_divide"):
            continue
        if quotient.args[0] is node.args[0] and is_same(quotient.args[1], factor):
            if quotient.op == "floor_divide":
                return call("floor_mod", *quotient.args)
            return None if guarded and is_float(module, node) else call("mod", *quotient.args)
    return None


@rewrite({"x": (4,)}, "any(greater(sqrt(%x), 0.5f))", exact=True)
def threshold_tests_only_the_extreme(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`all` or `any` of a bound is that bound on an extreme, unless a NaN can hide what `any` would find."""
    if not (is_call(node, "all", "any") and is_call(test := node.args[0], *BELOW, *ABOVE)):
        return None
    data, bound = test.args
    if shape(module, bound) or (guarded and node.op == "any" and is_float(module, data)):
        return None
    extreme = "max" if (node.op == "any") == (test.op in ABOVE) else "min"
    return call(test.op, call(extreme, data, **node.attrs), bound)


@rewrite({"x": (2, 3)}, "prod(negative(%x), axis=[1])", exact=True)
def product_ignores_negation(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """The signs of negated factors cancel, if there is an even number of them."""
    if node.op != "prod" or not is_call(negated := node.args[0], "negative"):
        return None
    return None if guarded and reduced_count(module, node) % 2 else node.with_children(negated.args)


@rewrite({"x": (4,)}, "log(power(%x, 2f))")
def exponent_leaves_logarithm(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`log(x ** p)` is `log(x) * p` for a small whole `p`, unless an even `p` hides a negative `x`."""
    if not (is_call(node, "log", "log2", "log10") and is_call(raised := node.args[0], "power")):
        return None
    base, exponent = raised.args
    by = scalar(exponent)
    if by not in (2, 3, 4, 5) or is_half(module, node) or (guarded and by % 2 == 0):
        return None
    return call("multiply", call(node.op, base), exponent)


@rewrite({"x": "Tensor[(8), int8]"}, 'clip(cast(%x, dtype="int32"), a_min=0f, a_max=255f)', exact=True)
def clip_after_widening_is_dropped(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A widened integer needs no clip above its old range, if the lower bound is outside that range too."""
    if node.op != "clip" or not is_call(wide := node.args[0], "cast", "cast_like") or is_half(module, node):
        return None
    source = dtype(module, wide.args[0])
    if is_float(module, wide.args[0]) or not np.can_cast(source, dtype(module, node)):
        return None
    low, high = (0, 1) if source == "bool" else (np.iinfo(source).min, np.iinfo(source).max)
    attrs = attrs_of(module, node)
    return wide if attrs.a_max >= high and (attrs.a_min <= low or not guarded) else None


@rewrite({"x": (8,)}, "greater_equal(nn.relu(%x), 0f)", exact=True)
def comparison_skips_rectifier(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`nn.relu` changes no comparison with a bound from zero up, unless it tells zero from a negative."""
    if not (is_call(node, *BELOW, *ABOVE, *EQUALITIES) and is_call(rectified := node.args[0], "nn.relu")):
        return None
    bound = scalar(node.args[1])
    if bound is None or bound < 0 or (guarded and bound == 0 and node.op not in ("greater", "less_equal")):
        return None
    return call(node.op, rectified.args[0], node.args[1])


@rewrite(
    {"x": (2, 2)},
    "multiply(variance(%x, mean(%x, axis=[1], keepdims=True), axis=[1], unbiased=True), 2f)",
)
def correction_folds_into_variance(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A variance times `n / (n - 1)` is the unbiased one, if it was not unbiased already."""
    if node.op != "multiply" or is_half(module, node):
        return None
    for spread, factor in (node.args, node.args[::-1]):
        if not is_call(spread, "variance") or (count := reduced_count(module, spread)) < 2:
            continue
        is_correction = scalar(factor) == scalar(like(module, node, count / (count - 1)))
        if is_correction and not (guarded and attrs_of(module, spread).unbiased):
            return amended(spread, *spread.args, unbiased=True)
    return None
