"""Rewrites of elementwise arithmetic and reductions."""

import numpy as np

from relayspec.syntax import Constant

from ..rewrite import attrs_of, call, dtype, is_call, is_float, like, reduced_axes, rewrite, scalar, shape

INTS = "Tensor[(4), int32]"


@rewrite({"x": (4,)}, "max(multiply(%x, -2f))")
def scale_moves_out_of_max(node, module, guarded):
    if is_call(node, "max") and is_call(product := node.args[0], "multiply") and is_float(module, node):
        factor = scalar(product.args[1])
        if factor and not (guarded and factor < 0):
            return product.with_children([node.with_children(product.args[:1]), product.args[1]])
    return None


@rewrite({"x": (4,)}, "clip(clip(%x, a_min=2f, a_max=3f), a_min=0f, a_max=1f)")
def clips_merge(node, module, guarded):
    if is_call(node, "clip") and is_call(inner := node.args[0], "clip") and is_float(module, node):
        first, second = attrs_of(module, inner), attrs_of(module, node)
        low, high = max(first.a_min, second.a_min), min(first.a_max, second.a_max)
        if not (guarded and low > high):
            return call("clip", inner.args[0], a_min=low, a_max=high)
    return None


@rewrite({"x": (4,)}, "power(power(%x, 2f), 0.5f)")
def powers_merge(node, module, guarded):
    if is_call(node, "power") and is_call(inner := node.args[0], "power") and is_float(module, node):
        first, second = scalar(inner.args[1]), scalar(node.args[1])
        if first and second and not (guarded and not {first, second} <= {1, 2, 3}):
            return call("power", inner.args[0], like(module, node, first * second))
    return None


@rewrite({"x": INTS}, "floor_divide(floor_divide(%x, 2), -3)", exact=True)
def floor_divisions_merge(node, module, guarded):
    if is_call(node, "floor_divide") and is_call(inner := node.args[0], "floor_divide"):
        first, second = scalar(inner.args[1]), scalar(node.args[1])
        small = first and second and abs(first) < 10 and abs(second) < 10 and not is_float(module, node)
        if small and first > 0 and not (guarded and second < 0):
            return call("floor_divide", inner.args[0], like(module, node, first * second))
    return None


@rewrite({"x": INTS, "y": INTS}, "add(divide(%x, 3), divide(%y, 3))")
def quotients_share_a_divisor(node, module, guarded):
    if is_call(node, "add") and all(is_call(each, "divide") for each in node.args):
        (x, first), (y, second) = (each.args for each in node.args)
        if scalar(first) and scalar(first) == scalar(second) and (is_float(module, node) or not guarded):
            return call("divide", call("add", x, y), first)
    return None


@rewrite({"x": (3, 3), "y": (3,)}, "sum(add(%x, %y))")
def sum_distributes_over_add(node, module, guarded):
    if is_call(node, "sum") and is_call(inner := node.args[0], "add"):
        x, y = inner.args
        if not (guarded and shape(module, x) != shape(module, y)):
            return call("add", node.with_children([x]), node.with_children([y]))
    return None


@rewrite({"x": (2, 3)}, "divide(sum(%x, axis=[0]), 3f)")
def sum_over_count_is_mean(node, module, guarded):
    if is_call(node, "divide") and is_call(total := node.args[0], "sum") and is_float(module, node):
        sizes, count = shape(module, total.args[0]), scalar(node.args[1])
        if count and count in sizes:
            if guarded and count != np.prod([sizes[axis] for axis in reduced_axes(module, total)]):
                return None
            return call("mean", total.args[0], **total.attrs)
    return None


@rewrite({"x": (3, 3)}, "divide(exp(%x), sum(exp(%x), axis=[1]))")
def softmax_is_recognised(node, module, guarded):
    if not (is_call(node, "divide") and is_call(node.args[0], "exp") and is_call(node.args[1], "sum")):
        return None
    top, total = node.args
    if is_call(bottom := total.args[0], "exp") and bottom.args[0] is top.args[0]:
        axes = reduced_axes(module, total)
        if len(axes) == 1 and not (guarded and not attrs_of(module, total).keepdims):
            return call("nn.softmax", top.args[0], axis=axes.pop())
    return None


@rewrite({"x": (4,)}, "maximum(%x, multiply(%x, 2f))")
def leaky_relu_is_recognised(node, module, guarded):
    if is_call(node, "maximum") and is_call(scaled := node.args[1], "multiply") and is_float(module, node):
        alpha = scalar(scaled.args[1])
        if scaled.args[0] is node.args[0] and alpha and not (guarded and alpha > 1):
            return call("nn.leaky_relu", node.args[0], alpha=alpha)
    return None


@rewrite(
    {"x": (3, 3)}, "%0 = subtract(%x, mean(%x, axis=[0], keepdims=True)); mean(multiply(%0, %0), axis=[1])"
)
def variance_is_recognised(node, module, guarded):
    if not (is_call(node, "mean") and is_call(square := node.args[0], "multiply") and is_float(module, node)):
        return None
    if not all(is_call(each, "subtract") and is_call(each.args[1], "mean") for each in square.args):
        return None
    (x, centre), (y, other) = (each.args for each in square.args)
    if not (x is y is centre.args[0] is other.args[0] and centre.attrs == other.attrs):
        return None
    if not attrs_of(module, centre).keepdims:
        return None
    if guarded and reduced_axes(module, centre) != reduced_axes(module, node):
        return None
    return call("variance", x, call("mean", x, **{**node.attrs, "keepdims": True}), **node.attrs)


@rewrite({"x": "Tensor[(4), uint8]"}, "argmax(negative(%x))", exact=True)
def argmax_of_negative_is_argmin(node, module, guarded):
    if is_call(node, "argmax") and is_call(inner := node.args[0], "negative"):
        return (
            None if guarded and not is_float(module, inner) else call("argmin", inner.args[0], **node.attrs)
        )
    return None


@rewrite({"x": (4,)}, "where(less(%x, 1f), negative(%x), %x)")
def abs_is_recognised(node, module, guarded):
    if is_call(node, "where") and is_call(test := node.args[0], "less") and is_call(node.args[1], "negative"):
        x, bound = test.args
        is_match = node.args[1].args[0] is x and node.args[2] is x and isinstance(bound, Constant)
        if is_match and not (guarded and bound.value.any()):
            return call("abs", x)
    return None


@rewrite({"x": "Tensor[(4), int8]"}, 'cast(add(%x, %x), dtype="int32")', exact=True)
def widening_moves_before_add(node, module, guarded):
    if is_call(node, "cast") and is_call(inner := node.args[0], "add"):
        source, target = np.dtype(dtype(module, inner)), np.dtype(dtype(module, node))
        if source.kind == target.kind == "i" and not (guarded and target.itemsize > source.itemsize):
            return inner.with_children([node.with_children([each]) for each in inner.args])
    return None
