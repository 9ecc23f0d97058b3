"""Rewrites that fold, reorder or recognise the layers of a network."""

import math

import numpy as np

from relayspec import Module
from relayspec.syntax import Constant, Expr, OpCall

from ..rewrite import (
    aligned,
    amended,
    attrs_of,
    call,
    dtype,
    is_call,
    is_float,
    is_half,
    permutation,
    picked,
    rewrite,
    scalar,
    shape,
)

IMAGE = (1, 2, 2, 2)


def keeps_nchw(module: Module, conv: OpCall) -> bool:
    """Whether a 2D convolution reads and writes NCHW, in one dtype, and no operand is empty."""
    attrs = attrs_of(module, conv)
    if attrs.data_layout != "NCHW" or attrs.out_layout not in (None, "", "NCHW") or attrs.out_dtype:
        return False
    return all(0 not in shape(module, each) for each in conv.args)


@rewrite({"x": IMAGE, "s": (2, 1, 1), "w": (2, 2, 1, 1)}, "nn.conv2d_transpose(multiply(%x, %s), %w)")
def input_scale_folds_into_weight(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A factor for each input channel scales the weight's second axis, if that is its input axis."""
    if not (
        is_call(node, "nn.conv2d", "nn.conv2d_transpose") and is_call(scaled := node.args[0], "multiply")
    ):
        return None
    attrs, (data, scale), weight = attrs_of(module, node), scaled.args, node.args[1]
    if not keeps_nchw(module, node) or attrs.groups != 1 or is_half(module, node):
        return None
    channels = shape(module, scaled)[1]
    if shape(module, data) != shape(module, scaled) or aligned(module, scale, 4) != (1, channels, 1, 1):
        return None
    # A padded zero times an infinite factor would be NaN.
    is_finite = isinstance(scale, Constant) and np.isfinite(scale.value).all()
    if len(attrs.kernel_layout) != 4 or (any(attrs.padding) and not is_finite):
        return None
    if guarded and attrs.kernel_layout[1] != "I":
        return None
    return node.with_children([data, call("multiply", weight, scale)])


@rewrite({"x": (2, 2), "a": (2, 2), "b": (2, 2)}, "nn.matmul(nn.matmul(%x, %a), %b, transpose_a=True)")
def weights_multiply_first(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`(x a) b` is `x (a b)`, unless the first product is read transposed."""
    match node:
        case OpCall(op="nn.matmul", args=(OpCall(op="nn.matmul", args=(x, a)) as inner, b)):
            first, second = attrs_of(module, inner), attrs_of(module, node)
            if first.out_dtype or second.out_dtype or is_half(module, node):
                return None
            if any(len(sizes := shape(module, each)) != 2 or 0 in sizes for each in (x, a, b)):
                return None
            if len({dtype(module, each) for each in (x, a, b)}) > 1:
                return None
            if not (guarded and second.transpose_a):
                weight = call(
                    "nn.matmul", a, b, transpose_a=first.transpose_b, transpose_b=second.transpose_b
                )
                return call("nn.matmul", x, weight, transpose_a=first.transpose_a)
    return None


@rewrite(
    {"x": (1, 1, 4, 2), "w": (1, 1, 1, 1)},
    "strided_slice(nn.conv2d(%x, %w), begin=[1], end=[4], strides=[2], axes=[2])",
)
def subsampling_becomes_stride(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Every n-th row or column of a convolution is a strided one, if the slice starts at the first."""
    if not (is_call(node, "strided_slice") and is_call(conv := node.args[0], "nn.conv2d")):
        return None
    if not keeps_nchw(module, conv):
        return None
    batch, channels, *cuts = picked(module, node)
    if [batch, channels] != [range(size) for size in shape(module, conv)[:2]]:
        return None
    if not all(0 < cut.step < 1 << 16 for cut in cuts) or (guarded and any(cut.start for cut in cuts)):
        return None
    strides = tuple(old * cut.step for old, cut in zip(attrs_of(module, conv).strides, cuts, strict=True))
    return amended(conv, *conv.args, strides=strides)


@rewrite(
    {"x": IMAGE},
    "nn.max_pool2d(nn.pad(%x, 0f, pad_width=[[0, 0], [0, 0], [1, 1], [1, 1]]), pool_size=[2, 2])",
    exact=True,
)
def zero_padding_folds_into_max_pool(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A max pool ignores its own padding, which is like zeros only if no element is below zero."""
    if node.op != "nn.max_pool2d" or not is_call(pad := node.args[0], "nn.pad"):
        return None
    pool, padding, (data, filler) = attrs_of(module, node), attrs_of(module, pad), pad.args
    if padding.pad_mode != "constant" or scalar(filler) != 0 or math.copysign(1, scalar(filler)) < 0:
        return None
    if pool.layout not in ("NCHW", "NHWC") or any(pool.padding) or pool.ceil_mode or max(pool.dilation) > 1:
        return None
    widths = dict(zip(pool.layout, padding.pad_width, strict=True))
    if any((*widths["N"], *widths["C"])) or 0 in shape(module, data):
        return None
    for letter, size in zip("HW", pool.pool_size, strict=True):
        if not all(0 <= width < size for width in widths[letter]):
            return None
    if guarded and not (is_call(data, "nn.relu") or dtype(module, data).startswith("uint")):
        return None
    (top, bottom), (left, right) = widths["H"], widths["W"]
    return amended(node, data, padding=(top, left, bottom, right))


@rewrite({"x": (2, 2), "g": (2,), "b": (2,), "c": (2,)}, "add(nn.layer_norm(%x, %g, %b, axis=0), %c)")
def bias_folds_into_layer_norm(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A vector added after a layer norm joins beta, if the last axis is the one that is normalised."""
    if node.op not in ("add", "subtract") or not is_call(norm := node.args[0], "nn.layer_norm"):
        return None
    attrs, (data, gamma, beta), bias = attrs_of(module, norm), norm.args, node.args[1]
    if not attrs.center or shape(module, bias) != shape(module, beta) or is_half(module, node):
        return None
    if guarded and attrs.axis not in (-1, len(shape(module, data)) - 1):
        return None
    return norm.with_children([data, gamma, call(node.op, beta, bias)])


@rewrite({"x": (2, 3)}, "nn.softmax(nn.log_softmax(%x, axis=0), axis=1)")
def softmax_absorbs_log_softmax(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`nn.log_softmax` only shifts along its axis, which a second softmax along the same axis ignores."""
    match node:
        case OpCall(op="nn.softmax" | "nn.log_softmax", args=(OpCall(op="nn.log_softmax") as inner,)):
            apart = attrs_of(module, node).axis - attrs_of(module, inner).axis
            if not is_half(module, node) and not (guarded and apart % len(shape(module, node))):
                return node.with_children(inner.args)
    return None


@rewrite({"x": (4, 4), "a": (4,)}, "where(greater_equal(%x, 0f), %x, multiply(%x, %a))", exact=True)
def prelu_is_recognised(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`nn.prelu` multiplies a zero by its slope too, so the test must be strict."""
    if node.op != "where" or not is_float(module, node):
        return None
    test, x, scaled = node.args
    if not is_call(test, "greater", "greater_equal") or test.args[0] is not x or scalar(test.args[1]) != 0:
        return None
    if not is_call(scaled, "multiply") or x not in scaled.args:
        return None
    slope, sizes = scaled.args[1 if scaled.args[0] is x else 0], shape(module, x)
    if not sizes or shape(module, slope) != sizes[-1:] or (guarded and test.op != "greater"):
        return None
    return call("nn.prelu", x, slope, axis=len(sizes) - 1)


@rewrite({"x": (1, 1, 3)}, "nn.avg_pool1d(add(%x, 1f), pool_size=[2], padding=[1], count_include_pad=True)")
def shift_moves_after_average_pool(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """An average of shifted elements is the shifted average, unless padded zeros count towards it."""
    if not is_call(node, "nn.avg_pool1d", "nn.avg_pool2d", "nn.avg_pool3d"):
        return None
    if not is_call(shifted := node.args[0], "add", "subtract") or scalar(shifted.args[1]) is None:
        return None
    attrs = attrs_of(module, node)
    if not is_float(module, node) or is_half(module, node) or 0 in shape(module, shifted):
        return None
    # A window that holds only padding gives 0, whatever the shift.
    if max(attrs.padding) >= min(attrs.pool_size) or attrs.ceil_mode or max(attrs.dilation) > 1:
        return None
    if guarded and attrs.count_include_pad and any(attrs.padding):
        return None
    return shifted.with_children([node.with_children(shifted.args[:1]), shifted.args[1]])


@rewrite(
    {"x": (1, 1, 3, 3), "w": (1, 1, 1, 1)},
    "nn.avg_pool2d(nn.conv2d(%x, %w, strides=[2, 2]), pool_size=[2, 2])",
)
def pool_moves_before_pointwise_convolution(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Averaging commutes with a 1 by 1 convolution that skips no positions."""
    if not (is_call(node, "nn.avg_pool2d") and is_call(conv := node.args[0], "nn.conv2d")):
        return None
    pool, attrs, (data, weight) = attrs_of(module, node), attrs_of(module, conv), conv.args
    applies = (
        is_float(module, node)
        and not is_half(module, node)
        and keeps_nchw(module, conv)
        and (pool.layout, attrs.kernel_layout) == ("NCHW", "OIHW")
        and shape(module, weight)[2:] == (1, 1)
        and not any((*pool.padding, *attrs.padding, pool.ceil_mode))
    )
    if applies and (not guarded or max(attrs.strides) == 1):
        return conv.with_children([node.with_children([data]), weight])
    return None


@rewrite(
    {"x": (1, 3, 3, 1)},
    "%0 = nn.max_pool2d(transpose(%x, axes=[0, 3, 2, 1]), pool_size=[3, 1], padding=[1, 0]);"
    "transpose(%0, axes=[0, 3, 2, 1])",
)
def transposes_become_pool_layout(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A pool between transposes from and to channels-last is an NHWC pool, if H and W keep their order."""
    match node:
        case OpCall(
            op="transpose",
            args=(
                OpCall(op="nn.max_pool2d" | "nn.avg_pool2d", args=(OpCall(op="transpose") as inner,)) as pool,
            ),
        ):
            there, back = permutation(module, inner), permutation(module, node)
            if attrs_of(module, pool).layout != "NCHW" or [there[axis] for axis in back] != [0, 1, 2, 3]:
                return None
            if there[:2] == [0, 3] and not (guarded and there[2:] != [1, 2]):
                return amended(pool, inner.args[0], layout="NHWC", out_layout=None)
    return None
