"""Rewrites of comparisons, casts, arithmetic and reductions."""

import numpy as np

from relayspec import Module
from relayspec.syntax import Constant, Expr, OpCall

from ..rewrite import (
    attrs_of,
    call,
    dtype,
    is_call,
    is_float,
    is_half,
    is_integer,
    picked,
    reduced_axes,
    rewrite,
    scalar,
    shape,
)

OPPOSITE = {
    "less": "greater_equal",
    "less_equal": "greater",
    "greater": "less_equal",
    "greater_equal": "less",
    "equal": "not_equal",
    "not_equal": "equal",
}


@rewrite({"x": (4,), "y": (4,)}, "logical_not(less(sqrt(%x), %y))", exact=True)
def negation_folds_into_comparison(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`!(a < b)` is `a >= b`, unless an operand can be NaN."""
    match node:
        case OpCall(op="logical_not", args=(OpCall(op=op, args=(left, right)),)) if op in OPPOSITE:
            if guarded and is_float(module, left) and op not in ("equal", "not_equal"):
                return None
            return call(OPPOSITE[op], left, right)
    return None


@rewrite({"x": "Tensor[(4), int8]"}, 'cast(cast(%x, dtype="uint16"), dtype="float32")', exact=True)
def widening_cast_is_skipped(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A cast to a dtype of no fewer bits can be skipped, if that dtype holds every value."""
    if not (is_call(node, "cast") and is_call(inner := node.args[0], "cast")):
        return None
    data = inner.args[0]
    source, middle = np.dtype(dtype(module, data)), np.dtype(dtype(module, inner))
    if middle.itemsize < source.itemsize:
        return None
    if is_integer(module, data) and is_integer(module, inner):
        lossless = np.can_cast(source, middle)
    elif is_float(module, data) and is_float(module, inner):
        lossless = source == middle or middle.itemsize > source.itemsize
    else:
        return None
    return node.with_children([data]) if lossless or not guarded else None


@rewrite({"x": "Tensor[(4), uint8]"}, 'greater(cast(%x, dtype="int32"), -1)', exact=True)
def comparison_is_narrowed(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A widened integer is compared with a constant in its own dtype, if the constant fits."""
    if node.op not in OPPOSITE:
        return None
    wide, bound = node.args
    if is_call(wide, "cast") and isinstance(bound, Constant) and is_integer(module, wide):
        narrow = wide.args[0]
        if is_integer(module, narrow) and np.can_cast(dtype(module, narrow), dtype(module, wide)):
            value = bound.value.astype(dtype(module, narrow))
            if not guarded or value.tolist() == bound.value.tolist():
                return call(node.op, narrow, Constant(value))
    return None


@rewrite({"x": "Tensor[(4), int32]"}, "floor_mod(floor_mod(%x, 3), 2)", exact=True)
def inner_remainder_is_dropped(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`x % a % b` is `x % b` for a smaller `b` that divides `a`."""
    match node:
        case OpCall(op="floor_mod", args=(OpCall(op="floor_mod", args=(x, first)), second)):
            a, b = scalar(first), scalar(second)
            if is_integer(module, node) and a and b and abs(b) <= abs(a) and not (guarded and a % b):
                return call("floor_mod", x, second)
    return None


@rewrite({"x": (4,)}, "minimum(maximum(%x, 2f), 1f)", exact=True)
def clip_is_recognised(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`clip` applies its lower bound last, which is the same only if the bounds are in order."""
    if not (is_call(node, "minimum") and is_call(inner := node.args[0], "maximum")):
        return None
    low, high = scalar(inner.args[1]), scalar(node.args[1])
    if low is None or high is None or dtype(module, node) == "bool":
        return None
    if any(abs(bound) > 1 << 24 or float(np.float32(bound)) != bound for bound in (low, high)):
        return None
    if guarded and low >= high:
        return None
    return call("clip", inner.args[0], a_min=float(low), a_max=float(high))


def _is_not_negative(node: Expr, module: Module, guarded: bool) -> bool:
    if is_call(node, "nn.relu", "exp", "sigmoid"):
        return True
    if is_call(node, "multiply") and node.args[0] is node.args[1]:
        return not (guarded and dtype(module, node).startswith("int"))
    return False


@rewrite({"x": "Tensor[(8), int8]"}, "abs(multiply(%x, %x))", exact=True)
def abs_of_a_square_is_dropped(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """What is never negative needs no `abs` or `nn.relu`. A signed integer's square can wrap."""
    if node.op in ("abs", "nn.relu") and _is_not_negative(node.args[0], module, guarded):
        return node.args[0]
    return None


@rewrite({"x": (8,)}, 'cast(trunc(%x), dtype="bool")', exact=True)
def cast_absorbs_truncation(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A cast out of the floats truncates anyway, except to bool."""
    if node.op != "cast" or is_float(module, node) or not is_call(node.args[0], "trunc"):
        return None
    if guarded and dtype(module, node) == "bool":
        return None
    return node.with_children(node.args[0].args)


@rewrite({"x": (2, 2, 2)}, "max(max(%x, axis=[0]), axis=[1])", exact=True)
def reductions_merge(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Two reductions are one over both sets of axes, if the first does not renumber those of the second."""
    if is_call(node, "max", "min", "all", "any") and is_call(inner := node.args[0], node.op):
        first, second = reduced_axes(module, inner), reduced_axes(module, node)
        keepdims = attrs_of(module, inner).keepdims
        if first and second and keepdims == attrs_of(module, node).keepdims:
            renumbered = not keepdims and max(second) >= min(first)
            if not (guarded and renumbered):
                return call(node.op, inner.args[0], axis=tuple(sorted(first | second)), keepdims=keepdims)
    return None


@rewrite({"x": (3, 3), "s": (3,)}, "sum(multiply(%x, %s), axis=[1])")
def vector_moves_out_of_sum(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A vector of factors moves out of a sum that does not run along it."""
    if node.op != "sum" or not is_call(product := node.args[0], "multiply") or is_half(module, node):
        return None
    sizes = shape(module, product)
    for data, factor in (product.args, product.args[::-1]):
        if (
            len(sizes) < 2
            or 0 in sizes
            or shape(module, data) != sizes
            or shape(module, factor) != sizes[-1:]
        ):
            continue
        if guarded and len(sizes) - 1 in reduced_axes(module, node):
            continue
        return call("multiply", node.with_children([data]), factor)
    return None


@rewrite({"x": (3,)}, "strided_slice(cumsum(%x, axis=0, exclusive=True), begin=[2], end=[3])")
def last_running_total_is_sum(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """The last running total is the sum, if it counts its own element."""
    if not (is_call(node, "strided_slice") and is_call(scan := node.args[0], "cumsum")):
        return None
    attrs, sizes = attrs_of(module, scan), shape(module, scan)
    if attrs.axis is None or 0 in sizes or dtype(module, scan) != dtype(module, scan.args[0]):
        return None
    wanted = [range(size) for size in sizes]
    wanted[attrs.axis] = wanted[attrs.axis][-1:]
    if picked(module, node) != wanted or (guarded and attrs.exclusive):
        return None
    return call("sum", scan.args[0], axis=(attrs.axis,), keepdims=True)
