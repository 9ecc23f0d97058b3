"""Rewrites that fold, merge or recognise the layers of a network."""

import math

from relayspec import Module
from relayspec.syntax import Expr, OpCall, Projection, Tuple

from ..rewrite import (
    aligned,
    amended,
    attrs_of,
    call,
    is_call,
    is_float,
    is_half,
    permutation,
    reduced_axes,
    rewrite,
    scalar,
    shape,
)

IMAGE = (1, 2, 2, 2)
SPATIAL = {"nn.conv1d": "W", "nn.conv2d": "HW", "nn.conv3d": "DHW"}


def is_plain_convolution(module: Module, node: Expr) -> bool:
    """Whether it has the default layouts and dtype, some elements, and one filter for each output channel."""
    if not is_call(node, *SPATIAL):
        return False
    attrs, axes = attrs_of(module, node), SPATIAL[node.op]
    if (attrs.data_layout, attrs.kernel_layout) != (f"NC{axes}", f"OI{axes}"):
        return False
    if attrs.out_layout not in (None, "", attrs.data_layout) or attrs.out_dtype:
        return False
    data, weight = (shape(module, each) for each in node.args)
    return 0 not in data + weight and weight[:2] == (shape(module, node)[1], data[1] // attrs.groups)


@rewrite({"x": IMAGE, "w": (2, 2, 1, 1), "s": (2,)}, "multiply(nn.conv2d(%x, %w), %s)")
def scale_folds_into_filters(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A factor for each output channel scales the filters, if it does run along the channels."""
    if node.op != "multiply" or is_half(module, node):
        return None
    for conv, scale in (node.args, node.args[::-1]):
        if is_plain_convolution(module, conv) and shape(module, conv) == shape(module, node):
            rank, channels = len(shape(module, conv)), shape(module, conv)[1]
            sizes = aligned(module, scale, rank)
            if math.prod(sizes) == max(sizes) == channels and not (guarded and sizes[1] != channels):
                column = call("reshape", scale, newshape=(channels,) + (1,) * (rank - 1))
                return conv.with_children([conv.args[0], call("multiply", conv.args[1], column)])
    return None


@rewrite({"x": IMAGE, "w": IMAGE}, "nn.conv2d(add(%x, 1f), %w, padding=[1, 1])")
def input_shift_becomes_bias(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A constant added to the input becomes a bias, unless zeros are padded in after it."""
    if not (node.op in SPATIAL and is_call(shifted := node.args[0], "add", "subtract")):
        return None
    (data, shift), weight = shifted.args, node.args[1]
    if not scalar(shift) or abs(scalar(shift)) > 256 or is_half(module, node):
        return None
    if not is_plain_convolution(module, node) or (guarded and any(attrs_of(module, node).padding)):
        return None
    bias = call("multiply", call("sum", weight, axis=(0,), exclude=True), shift)
    if shifted.op == "subtract":
        bias = call("negative", bias)
    return call("nn.bias_add", node.with_children([data, weight]), bias, axis=1)


@rewrite(
    {"x": IMAGE, "a": (2, 1, 1, 1), "b": (2, 1, 1, 1)},
    "concatenate((nn.conv2d(%x, %a, groups=2), nn.conv2d(%x, %b, groups=2)), axis=1)",
)
def parallel_convolutions_combine(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Convolutions of one input, joined along the channels, are one convolution if they have one group."""
    if node.op != "concatenate" or not isinstance(node.args[0], Tuple):
        return None
    branches = node.args[0].fields
    if len(branches) < 2 or not all(is_plain_convolution(module, each) for each in branches):
        return None

    def signature(conv: OpCall) -> tuple[object, ...]:
        attrs, (data, weight) = attrs_of(module, conv), conv.args
        return data, shape(module, weight)[1:], attrs.strides, attrs.padding, attrs.dilation, attrs.groups

    first = branches[0]
    if attrs_of(module, node).axis % len(shape(module, node)) != 1:
        return None
    if any(signature(each) != signature(first) for each in branches):
        return None
    if guarded and attrs_of(module, first).groups != 1:
        return None
    weights = call("concatenate", Tuple(tuple(each.args[1] for each in branches)), axis=0)
    return amended(first, first.args[0], weights, channels=shape(module, node)[1])


@rewrite(
    {"x": (1, 1, 5)},
    "nn.max_pool1d(nn.max_pool1d(%x, pool_size=[1], strides=[2]), pool_size=[2])",
    exact=True,
)
def max_pools_merge(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Two max pools are one with a larger window, if the first leaves no gaps inside it."""
    if node.op not in ("nn.max_pool1d", "nn.max_pool2d", "nn.max_pool3d"):
        return None
    if not is_call(inner := node.args[0], node.op):
        return None
    first, second = attrs_of(module, inner), attrs_of(module, node)
    for each in (first, second):
        if any(each.padding) or each.ceil_mode or set(each.dilation) != {1} or each.layout != first.layout:
            return None
    sizes, strides = [], []
    for size, stride, count, step in zip(
        first.pool_size, first.strides, second.pool_size, second.strides, strict=True
    ):
        if guarded and stride > size and count > 1:
            return None
        sizes.append((count - 1) * stride + size)
        strides.append(stride * step)
    return amended(inner, inner.args[0], pool_size=tuple(sizes), strides=tuple(strides))


@rewrite(
    {"x": (2, 2), "g": (2,), "b": (2,), "m": (2,), "v": (2,)},
    "%0 = nn.batch_norm(%x, %g, %b, %m, %v, scale=False); multiply(%0.0, 2f)",
)
def factor_folds_into_batch_norm(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A factor after a batch norm scales gamma and beta, if gamma is used."""
    match node:
        case OpCall(
            op="multiply", args=(Projection(index=0, operand=OpCall(op="nn.batch_norm") as norm), by)
        ):
            if not 1 / 256 <= abs(scalar(by) or 0) <= 256 or is_half(module, node):
                return None
            if attrs_of(module, norm).scale or not guarded:
                data, gamma, beta, *statistics = norm.args
                scaled = (call("multiply", each, by) for each in (gamma, beta))
                return Projection(norm.with_children([data, *scaled, *statistics]), 0)
    return None


@rewrite({"x": (2, 2, 2)}, "transpose(nn.softmax(transpose(%x, axes=[1, 2, 0])), axes=[2, 0, 1])")
def transposes_cancel_around_softmax(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """The softmax's axis is mapped by the outer permutation, which must agree there with the inner one."""
    if not (is_call(node, "transpose") and is_call(softmax := node.args[0], "nn.softmax", "nn.log_softmax")):
        return None
    if not is_call(inner := softmax.args[0], "transpose"):
        return None
    there, back, axis = permutation(module, inner), permutation(module, node), attrs_of(module, softmax).axis
    if [there[each] for each in back] != sorted(back) or (guarded and there[axis] != back[axis]):
        return None
    return call(softmax.op, inner.args[0], axis=back[axis])


@rewrite({"a": (1, 2, 2), "b": (1, 2, 2)}, "transpose(nn.batch_matmul(%a, %b), axes=[0, 2, 1])")
def transposed_product_swaps_operands(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """The transpose of a product swaps its operands, if exactly one of them is read transposed."""
    if is_call(node, "transpose") and is_call(product := node.args[0], "nn.batch_matmul"):
        attrs = attrs_of(module, product)
        if permutation(module, node) == [0, 2, 1] and not (
            guarded and attrs.transpose_a == attrs.transpose_b
        ):
            return product.with_children(product.args[::-1])
    return None


@rewrite({"x": (1, 1, 3, 2)}, "nn.global_avg_pool2d(nn.avg_pool2d(%x, pool_size=[2, 2], strides=[2, 2]))")
def global_pool_absorbs_pool(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """The mean of the means of disjoint windows is the whole mean, if the windows cover the image."""
    if not (is_call(node, "nn.global_avg_pool2d") and is_call(pool := node.args[0], "nn.avg_pool2d")):
        return None
    attrs, sizes = attrs_of(module, pool), shape(module, pool.args[0])
    if attrs.layout != attrs_of(module, node).layout or not is_float(module, node) or 0 in sizes:
        return None
    if any(attrs.padding) or attrs.strides != attrs.pool_size or set(attrs.dilation) != {1}:
        return None
    if attrs.layout not in ("NCHW", "NHWC"):
        return None
    height, width = (sizes[attrs.layout.index(letter)] for letter in "HW")
    if guarded and (height % attrs.pool_size[0] or width % attrs.pool_size[1]):
        return None
    return node.with_children(pool.args)


@rewrite({"x": (4,)}, "nn.leaky_relu(nn.leaky_relu(%x, alpha=-0.5f), alpha=0.25f)")
def leaky_relus_merge(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """The slopes multiply, if the first keeps negative elements negative."""
    if node.op == "nn.leaky_relu" and is_call(inner := node.args[0], node.op) and not is_half(module, node):
        first, second = attrs_of(module, inner).alpha, attrs_of(module, node).alpha
        if all(1e-3 <= abs(each) <= 16 for each in (first, second)) and (first > 0 or not guarded):
            return call(node.op, inner.args[0], alpha=first * second)
    return None


@rewrite({"a": (2, 2), "b": (2, 2)}, "sum(multiply(expand_dims(%a, axis=1), %b), axis=[1])")
def dense_is_recognised(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """The products of all pairs of rows make a dense layer, if they are summed along the rows."""
    match node:
        case OpCall(op="sum", args=(OpCall(op="multiply", args=(OpCall(op="expand_dims") as rows, weight)),)):
            data, axes = rows.args[0], reduced_axes(module, node)
            left, right = shape(module, data), shape(module, weight)
            if len(left) != 2 or len(right) != 2 or left[1] != right[1] or is_half(module, node):
                return None
            if shape(module, rows) == (left[0], 1, left[1]) and len(axes) == 1 and (2 in axes or not guarded):
                return call("nn.dense", data, weight)
    return None
