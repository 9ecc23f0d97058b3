"""Rewrites that fold, reorder or recognise the layers of a network."""

import math

import numpy as np

from relayspec import Module
from relayspec.syntax import Constant, Expr, OpCall, Projection, Tuple

from ..rewrite import (
    CONVOLUTIONS,
    aligned,
    amended,
    attrs_of,
    call,
    dtype,
    is_call,
    is_float,
    is_half,
    is_plain,
    like,
    picked,
    reduced_axes,
    rewrite,
    scalar,
    shape,
    sliced,
)


def is_below(module: Module, indices: Expr, limit: int) -> bool:
    """Whether every index is known to be from 0 up to but without `limit`."""
    if is_call(indices, "argmax", "argmin"):
        sizes = shape(module, indices.args[0])
        return math.prod(sizes[axis] for axis in reduced_axes(module, indices)) <= limit
    return isinstance(indices, Constant) and all(0 <= each < limit for each in indices.value.ravel().tolist())


@rewrite(
    {"x": (2, 2), "c": (2,), "g": (2,), "b": (2,), "m": (2,), "v": np.float32([1, 2])},
    "%0 = nn.batch_norm(nn.bias_add(%x, %c, axis=0), %g, %b, %m, %v); %0.0",
)
def bias_folds_into_moving_mean(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A bias before a batch norm comes off the moving mean, if both run along the same axis."""
    if node.op != "nn.batch_norm" or not is_call(biased := node.args[0], "nn.bias_add"):
        return None
    (data, bias), (gamma, beta, mean, variance) = biased.args, node.args[1:]
    if is_half(module, data) or shape(module, bias) != shape(module, mean):
        return None
    if guarded and (attrs_of(module, node).axis - attrs_of(module, biased).axis) % len(shape(module, data)):
        return None
    norm = node.with_children([data, gamma, beta, call("subtract", mean, bias), variance])
    return Tuple((Projection(norm, 0), mean, variance))


@rewrite({"x": (1, 1, 4), "w": (1, 1, 3)}, "add(nn.conv1d(%x, %w, padding=[2, 0]), %x)")
def residual_folds_into_kernel(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A skip connection around a convolution is a 1 at the kernel's centre, if the padding is symmetric."""
    if node.op != "add" or is_half(module, node):
        return None
    for conv, skipped in (node.args, node.args[::-1]):
        if not is_call(conv, *CONVOLUTIONS) or conv.args[0] is not skipped or not is_plain(module, conv):
            continue
        attrs, sizes = attrs_of(module, conv), shape(module, conv.args[1])
        count = len(attrs.strides)
        spatial = "DHW"[-count:]
        applies = (
            attrs.data_layout == (attrs.out_layout or attrs.data_layout) == "NC" + spatial
            and attrs.kernel_layout == "OI" + spatial
            and attrs.groups == max(attrs.strides) == 1
            and shape(module, conv) == shape(module, skipped)
            and all(size % 2 for size in sizes[2:])
        )
        if applies and (attrs.padding[:count] == attrs.padding[count:] or not guarded):
            identity = np.zeros(sizes)
            identity[:, :, *(size // 2 for size in sizes[2:])] = np.eye(sizes[0])
            return conv.with_children([skipped, call("add", conv.args[1], like(module, node, identity))])
    return None


@rewrite({"x": (2, 3)}, "nn.softmax(subtract(%x, max(%x, axis=[0], keepdims=True)))")
def softmax_needs_no_stabilising(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A softmax subtracts the maximum itself, if that is taken along its own axis."""
    if not (is_call(node, "nn.softmax", "nn.log_softmax") and is_call(shifted := node.args[0], "subtract")):
        return None
    data, top = shifted.args
    if not is_call(top, "max") or top.args[0] is not data or not attrs_of(module, top).keepdims:
        return None
    axes = reduced_axes(module, top)
    if len(axes) != 1 or is_half(module, node):
        return None
    if guarded and axes != {attrs_of(module, node).axis % len(shape(module, data))}:
        return None
    return node.with_children([data])


@rewrite({"x": (4, 2), "s": np.float32([2, -1])}, "multiply(nn.relu(%x), %s)")
def scale_moves_before_rectifier(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Constant factors pass back through a rectifier, if all of them are positive."""
    if node.op != "multiply" or not is_float(module, node) or is_half(module, node):
        return None
    for rectified, scale in (node.args, node.args[::-1]):
        if is_call(rectified, "nn.relu", "nn.leaky_relu") and isinstance(scale, Constant):
            if not np.isfinite(scale.value).all() or (guarded and not (scale.value > 0).all()):
                continue
            return rectified.with_children([call("multiply", rectified.args[0], scale)])
    return None


@rewrite(
    {"x": (1, 1, 3), "b": (3,)}, "nn.max_pool1d(nn.bias_add(%x, %b, axis=2), pool_size=[3], padding=[1])"
)
def bias_moves_after_max_pool(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A bias can be added to the pooled floats, if it does not run along a pooled axis."""
    if not is_call(node, "nn.max_pool1d", "nn.max_pool2d", "nn.max_pool3d"):
        return None
    if not is_call(biased := node.args[0], "nn.bias_add") or not is_float(module, node):
        return None
    attrs, (data, bias) = attrs_of(module, node), biased.args
    if not attrs.layout.isalpha() or 0 in shape(module, data):
        return None
    # A window that holds only padding gives the lowest value, whatever the bias.
    if max(attrs.padding) >= min(attrs.pool_size) or attrs.ceil_mode or max(attrs.dilation) > 1:
        return None
    if guarded and attrs.layout[attrs_of(module, biased).axis] not in "NC":
        return None
    return biased.with_children([node.with_children([data]), bias])


@rewrite(
    {"x": (1, 2, 2, 2), "w": (4, 1, 1, 1)},
    "strided_slice(nn.conv2d(%x, %w, groups=2), begin=[0], end=[2], axes=[1])",
)
def unused_filters_are_pruned(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A slice of a convolution's channels needs only those filters, if there is one group."""
    if not (is_call(node, "strided_slice") and is_call(conv := node.args[0], *CONVOLUTIONS)):
        return None
    attrs, (data, weight) = attrs_of(module, conv), conv.args
    layout = attrs.out_layout or attrs.data_layout
    if not (layout + attrs.kernel_layout).isalpha() or not is_plain(module, conv):
        return None
    cuts, sizes = picked(module, node), shape(module, conv)
    if any(
        cut != range(size) for cut, size, letter in zip(cuts, sizes, layout, strict=True) if letter != "C"
    ):
        return None
    channels, filters = layout.index("C"), attrs.kernel_layout.index("O")
    kept = [range(size) for size in shape(module, weight)]
    if not cuts[channels] or len(kept[filters]) != sizes[channels] or (guarded and attrs.groups != 1):
        return None
    kept[filters] = cuts[channels]
    return amended(conv, data, sliced(weight, kept), channels=None)


@rewrite(
    {"i": "Tensor[(4), int32]", "w": np.float32([[1, 2], [3, 4], [5, 6]])},
    'nn.matmul(one_hot(%i, 1f, 0f, depth=3, dtype="float32"), %w)',
)
def one_hot_product_is_lookup(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """One-hot rows times a matrix look up its rows, if no index is out of range."""
    if not (is_call(node, "nn.matmul", "nn.dense") and is_call(rows := node.args[0], "one_hot")):
        return None
    (indices, on, off), table, sizes = rows.args, node.args[1], shape(module, rows)
    if scalar(on) != 1 or scalar(off) != 0 or attrs_of(module, rows).axis not in (-1, len(sizes) - 1):
        return None
    attrs = attrs_of(module, node)
    if not is_plain(module, node) or (node.op == "nn.matmul" and attrs.transpose_a):
        return None
    # The zeros of a row would turn an infinite entry of any other row into NaN.
    if is_float(module, table) and not (isinstance(table, Constant) and np.isfinite(table.value).all()):
        return None
    if guarded and not is_below(module, indices, sizes[-1]):
        return None
    if node.op == "nn.dense" or attrs.transpose_b:
        table = call("transpose", table)
    return call("take", table, indices, axis=0)


@rewrite({"x": (4,)}, "exp(negative(nn.softplus(%x, beta=2f)))")
def sigmoid_is_recognised(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`exp(-softplus(x))` is `sigmoid(-x)`, if `beta` is 1."""
    match node:
        case OpCall(op="exp", args=(OpCall(op="negative", args=(OpCall(op="nn.softplus") as smooth,)),)):
            attrs = attrs_of(module, smooth)
            # From these thresholds on, the switch to a straight line is lost in rounding.
            least = 40 if dtype(module, node) == "float64" else 20
            if attrs.threshold >= least and not is_half(module, node) and (attrs.beta == 1 or not guarded):
                return call("sigmoid", call("negative", smooth.args[0]))
    return None


@rewrite(
    {"x": (1, 1, 2), "w": (1, 1, 3)},
    "%0 = nn.conv1d_transpose(%x, %w, strides=[2], padding=[1]);"
    "nn.pad(%0, 0f, pad_width=[[0, 0], [0, 0], [0, 1]])",
)
def trailing_zeros_become_output_padding(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Zeros after a transposed convolution are its `output_padding`, if nothing was cut from that end."""
    if node.op != "nn.pad" or not is_call(conv := node.args[0], *(f"{op}_transpose" for op in CONVOLUTIONS)):
        return None
    padding, attrs = attrs_of(module, node), attrs_of(module, conv)
    layout, count = attrs.out_layout or attrs.data_layout, len(attrs.strides)
    if padding.pad_mode != "constant" or scalar(node.args[1]) != 0 or layout != "NC" + "DHW"[-count:]:
        return None
    before, after = zip(*padding.pad_width, strict=True)
    if any(before + after[:2]) or min(after) < 0:
        return None
    if guarded and any(added and cut for added, cut in zip(after[2:], attrs.padding[count:], strict=True)):
        return None
    extra = tuple(old + added for old, added in zip(attrs.output_padding, after[2:], strict=True))
    return amended(conv, *conv.args, output_padding=extra)


@rewrite(
    {"a": (1, 2, 2), "s": (2, 1), "b": (1, 2, 2)}, "nn.batch_matmul(multiply(%a, %s), %b, transpose_a=True)"
)
def row_scale_moves_after_product(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A factor for each row of the first operand scales the product's rows, unless it is read transposed."""
    match node:
        case OpCall(op="nn.batch_matmul", args=(OpCall(op="multiply", args=(a, scale)) as scaled, b)):
            if not is_plain(module, node) or is_half(module, node):
                return None
            _, rows, columns = aligned(module, scale, 3)
            if shape(module, a) != shape(module, scaled) or columns != 1:
                return None
            if not (guarded and rows > 1 and attrs_of(module, node).transpose_a):
                return call("multiply", node.with_children([a, b]), scale)
    return None
