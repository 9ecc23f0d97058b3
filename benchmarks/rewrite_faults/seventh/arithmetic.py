"""Rewrites of selections, masks, conversions, quotients and reductions."""

import numpy as np

from relayspec import Module
from relayspec.syntax import Constant, Expr, OpCall

from ..rewrite import (
    aligned,
    attrs_of,
    call,
    dtype,
    is_call,
    is_float,
    is_half,
    is_integer,
    like,
    rewrite,
    scalar,
    shape,
)

EQUALITIES = {"equal": "not_equal", "not_equal": "equal"}
DUALS = {"logical_or": "logical_and", "logical_and": "logical_or"}
EXTREMA = {"minimum": "maximum", "maximum": "minimum"}


@rewrite({"x": (16,), "y": (16,)}, "where(equal(%x, %y), %x, %y)", exact=True)
def choice_between_equals_is_dropped(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`a` if `a == b`, else `b`, is always `b`, unless they can be zeros of different signs."""
    if node.op != "where" or not is_call(test := node.args[0], *EQUALITIES):
        return None
    _, chosen, other = node.args
    if tuple(test.args) not in ((chosen, other), (other, chosen)) or (guarded and is_float(module, node)):
        return None
    return other if test.op == "equal" else chosen


@rewrite({"x": "Tensor[(4, 3), int32]"}, "mean(multiply(%x, 3), axis=[1])")
def factor_leaves_mean(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A constant factor can be applied to the mean, unless the mean is rounded to an integer."""
    if node.op != "mean" or not is_call(scaled := node.args[0], "multiply") or is_half(module, node):
        return None
    for data, factor in (scaled.args, scaled.args[::-1]):
        if (by := scalar(factor)) and 1 / 64 <= abs(by) <= 64 and (is_float(module, node) or not guarded):
            return call("multiply", node.with_children([data]), factor)
    return None


@rewrite({"x": "Tensor[(8), float16]"}, 'round(cast(%x, dtype="float32"))', exact=True)
def rounding_after_conversion_is_dropped(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Converted values need no rounding, if they were not floats before."""
    if not is_call(node, "floor", "ceil", "round", "trunc"):
        return None
    if not is_call(cast := node.args[0], "cast", "cast_like"):
        return None
    return None if guarded and is_float(module, cast.args[0]) else cast


@rewrite({"x": (8,), "y": (8,)}, "minimum(%x, maximum(%x, log(%y)))", exact=True)
def extremum_absorbs_its_opposite(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`minimum(x, maximum(x, y))` is `x`, and so is its mirror image, unless `y` can be NaN."""
    if node.op not in EXTREMA:
        return None
    for x, inner in (node.args, node.args[::-1]):
        if is_call(inner, EXTREMA[node.op]) and x in inner.args:
            other = inner.args[1 if inner.args[0] is x else 0]
            if not (guarded and is_float(module, node) and scalar(other) is None):
                return x
    return None


@rewrite({"x": "Tensor[(8), int32]"}, "equal(mod(%x, 2), 1)", exact=True)
def odd_test_compares_with_zero(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """An integer's remainder by 2 is 1 just when it is not 0, unless it can be -1."""
    if node.op not in EQUALITIES or not is_call(remainder := node.args[0], "mod", "floor_mod"):
        return None
    if not is_integer(module, remainder) or scalar(remainder.args[1]) != 2 or scalar(node.args[1]) != 1:
        return None
    if guarded and remainder.op == "mod" and dtype(module, remainder).startswith("int"):
        return None
    return call(EQUALITIES[node.op], remainder, like(module, remainder, 0))


@rewrite({"x": "Tensor[(4), int32]", "y": "Tensor[(4), int32]"}, "multiply(%x, divide(1, %y))")
def reciprocal_becomes_division(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`x * (1 / y)` is `x / y`, unless the reciprocal is rounded to an integer."""
    if node.op != "multiply" or is_half(module, node):
        return None
    for x, reciprocal in (node.args, node.args[::-1]):
        if is_call(reciprocal, "divide") and scalar(reciprocal.args[0]) == 1:
            return None if guarded and is_integer(module, node) else call("divide", x, reciprocal.args[1])
    return None


@rewrite({"x": (8,), "y": (8,)}, 'equal(cast(%x, dtype="int32"), cast(%y, dtype="int32"))', exact=True)
def casts_leave_equality(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Values can be tested for equality before they are converted, if the conversion keeps them apart."""
    if node.op not in EQUALITIES or not all(is_call(each, "cast") for each in node.args):
        return None
    left, right = (each.args[0] for each in node.args)
    source, target = np.dtype(dtype(module, left)), np.dtype(dtype(module, node.args[0]))
    is_wider = target.itemsize > source.itemsize
    if is_float(module, left):
        keeps_apart = is_float(module, node.args[0]) and is_wider
    elif is_float(module, node.args[0]):
        keeps_apart = is_wider
    else:
        keeps_apart = target != np.bool_ and target.itemsize >= source.itemsize
    return node.with_children([left, right]) if keeps_apart or not guarded else None


@rewrite(
    dict.fromkeys("abcd", "Tensor[(8), bool]"),
    "logical_or(logical_and(%a, %b), logical_and(%c, %d))",
    exact=True,
)
def common_mask_is_factored_out(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`a and b or c and d` is `a and (b or d)`, and so is its dual, if `c` is `a`."""
    if node.op not in DUALS or not all(is_call(each, DUALS[node.op]) for each in node.args):
        return None
    (a, b), (c, d) = (each.args for each in node.args)
    return None if guarded and a is not c else call(DUALS[node.op], a, call(node.op, b, d))


@rewrite({"x": (2, 3), "s": np.float32([1, 2, 4])}, "cumsum(multiply(%x, %s), axis=1)")
def scale_leaves_running_total(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Constant factors can be applied to the running totals, if they do not vary along that axis."""
    match node:
        case OpCall(op="cumsum", args=(OpCall(op="multiply", args=(data, Constant() as scale)) as scaled,)):
            axis, sizes = attrs_of(module, node).axis, shape(module, scaled)
            if axis is None or shape(module, data) != sizes or dtype(module, data) != dtype(module, node):
                return None
            if is_half(module, node) or not np.isfinite(scale.value).all():
                return None
            if not guarded or aligned(module, scale, len(sizes))[axis] == 1:
                return call("multiply", node.with_children([data]), scale)
    return None


@rewrite({"x": (8,)}, "abs(multiply(%x, -2f))", exact=True)
def factor_leaves_magnitude(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A constant factor or divisor of floats moves out of `abs`, if it is positive."""
    if node.op != "abs" or not is_call(scaled := node.args[0], "multiply", "divide"):
        return None
    by = scalar(scaled.args[1])
    if not by or not is_float(module, node) or (guarded and by < 0):
        return None
    return scaled.with_children([call("abs", scaled.args[0]), scaled.args[1]])
