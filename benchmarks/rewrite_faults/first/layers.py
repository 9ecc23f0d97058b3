"""Rewrites that fold or merge the layers of a network."""

import numpy as np

from relayspec.syntax import Constant

from ..rewrite import attrs_of, call, dtype, is_call, is_float, permutation, rewrite, scalar, shape

IMAGE = (1, 2, 2, 2)


def widths(attrs):
    """A 2D call's padding as top, left, bottom, right."""
    return tuple(attrs.padding) * (4 // len(attrs.padding))


def spatial_padding(module, pad):
    """The padding of an NCHW image by `nn.pad`, as top, left, bottom, right, or None."""
    attrs = attrs_of(module, pad)
    if len(attrs.pad_width) != 4:
        return None
    batch, channels, (top, bottom), (left, right) = attrs.pad_width
    is_spatial = not any((*batch, *channels)) and min(top, bottom, left, right) >= 0
    return (top, left, bottom, right) if is_spatial and attrs.pad_mode == "constant" else None


@rewrite(
    {"x": IMAGE, "w": IMAGE}, "nn.conv2d(nn.pad(%x, 1f, pad_width=[[0, 0], [0, 0], [1, 1], [1, 1]]), %w)"
)
def pad_folds_into_convolution(node, module, guarded):
    if is_call(node, "nn.conv2d") and is_call(pad := node.args[0], "nn.pad"):
        attrs, extra, value = attrs_of(module, node), spatial_padding(module, pad), scalar(pad.args[1])
        if attrs.data_layout == "NCHW" and extra and value is not None and not (guarded and value):
            padding = tuple(a + b for a, b in zip(widths(attrs), extra, strict=True))
            return call(node.op, pad.args[0], node.args[1], **{**node.attrs, "padding": padding})
    return None


@rewrite(
    {"x": IMAGE},
    "%0 = nn.pad(%x, 0f, pad_width=[[0, 0], [0, 0], [1, 0], [0, 0]]);"
    "nn.avg_pool2d(%0, pool_size=[2, 2], padding=[0, 1])",
)
def pad_folds_into_average_pool(node, module, guarded):
    if is_call(node, "nn.avg_pool2d") and is_call(pad := node.args[0], "nn.pad") and is_float(module, node):
        attrs, extra = attrs_of(module, node), spatial_padding(module, pad)
        if attrs.layout != "NCHW" or not extra or scalar(pad.args[1]) != 0 or attrs.ceil_mode:
            return None
        if not (guarded and any(attrs.padding) and not attrs.count_include_pad):
            padding = tuple(a + b for a, b in zip(widths(attrs), extra, strict=True))
            return call(node.op, pad.args[0], **{**node.attrs, "padding": padding, "count_include_pad": True})
    return None


@rewrite({"x": (2, 2), "w": (2, 2), "s": (2,)}, "multiply(nn.dense(%x, %w), %s)")
def scale_folds_into_dense(node, module, guarded):
    if is_call(node, "multiply") and is_call(dense := node.args[0], "nn.dense") and is_float(module, node):
        scale, (data, weight) = node.args[1], dense.args
        if len(shape(module, scale)) == 1 and not attrs_of(module, dense).out_dtype:
            if guarded and shape(module, scale) != (1,):
                return None
            return dense.with_children([data, call("multiply", weight, scale)])
    return None


@rewrite(
    {"x": (2, 2), "a": (2, 2), "b": (2, 2)}, "add(nn.matmul(%x, %a), nn.matmul(%x, %b, transpose_b=True))"
)
def parallel_products_merge(node, module, guarded):
    if is_call(node, "add") and all(is_call(each, "nn.matmul") for each in node.args):
        left, right = node.args
        first, second = attrs_of(module, left), attrs_of(module, right)
        if left.args[0] is not right.args[0] or first.out_dtype or second.out_dtype:
            return None
        if any(dtype(module, each.args[1]) != dtype(module, node) for each in node.args):
            return None
        if (
            shape(module, left.args[1]) != shape(module, right.args[1])
            or first.transpose_a != second.transpose_a
        ):
            return None
        if not (guarded and first.transpose_b != second.transpose_b):
            return left.with_children([left.args[0], call("add", left.args[1], right.args[1])])
    return None


@rewrite({"a": (2, 2, 2), "b": (2, 2, 2)}, "nn.batch_matmul(%a, transpose(%b, axes=[2, 1, 0]))")
def transpose_folds_into_batch_matmul(node, module, guarded):
    if is_call(node, "nn.batch_matmul") and is_call(inner := node.args[1], "transpose"):
        axes = permutation(module, inner)
        if axes[-1] != 2 and not (guarded and axes != [0, 2, 1]):
            flipped = not attrs_of(module, node).transpose_b
            return call(node.op, node.args[0], inner.args[0], **{**node.attrs, "transpose_b": flipped})
    return None


@rewrite({"x": (2, 2), "a": (2,), "b": (2,)}, "nn.bias_add(nn.bias_add(%x, %a, axis=0), %b, axis=1)")
def biases_merge(node, module, guarded):
    if is_call(node, "nn.bias_add") and is_call(inner := node.args[0], "nn.bias_add"):
        rank = len(shape(module, node))
        if not (guarded and attrs_of(module, node).axis % rank != attrs_of(module, inner).axis % rank):
            return node.with_children([inner.args[0], call("add", inner.args[1], node.args[1])])
    return None


@rewrite({"x": IMAGE}, "nn.max_pool2d(nn.leaky_relu(%x, alpha=-1f), pool_size=[2, 2])")
def pool_moves_before_activation(node, module, guarded):
    if is_call(node, "nn.max_pool2d") and is_call(inner := node.args[0], "nn.leaky_relu"):
        attrs = attrs_of(module, node)
        if (
            not any(attrs.padding)
            and not attrs.ceil_mode
            and not (guarded and attrs_of(module, inner).alpha < 0)
        ):
            return inner.with_children([node.with_children(inner.args)])
    return None


@rewrite({"x": (3,), "g": (3,), "c": np.float32([1, 2, 4])}, "nn.layer_norm(add(%x, %c), %g, %g)")
def layer_norm_ignores_a_shift(node, module, guarded):
    if is_call(node, "nn.layer_norm") and is_call(inner := node.args[0], "add"):
        x, shift = inner.args
        if isinstance(shift, Constant) and abs(shift.value.astype(float)).max(initial=0) < 10:
            rank = len(shape(module, node))
            sizes = (1,) * (rank - shift.value.ndim) + shift.value.shape
            if not (guarded and sizes[attrs_of(module, node).axis] != 1):
                return node.with_children([x, *node.args[1:]])
    return None
