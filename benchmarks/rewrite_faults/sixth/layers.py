"""Rewrites that fold, reorder or recognise the layers of a network."""

import numpy as np

from relayspec import Module
from relayspec.syntax import Constant, Expr, OpCall

from ..rewrite import (
    CONVOLUTIONS,
    amended,
    attrs_of,
    call,
    dtype,
    is_call,
    is_float,
    is_half,
    is_plain,
    picked,
    reduced_axes,
    rewrite,
    shape,
)

POOL_GRADIENTS = ("nn.avg_pool1d_grad", "nn.avg_pool2d_grad", "nn.avg_pool3d_grad")


def has_plain_layouts(module: Module, conv: OpCall) -> bool:
    """Whether a convolution's result has its data's layout, and no layout has blocks."""
    attrs = attrs_of(module, conv)
    keeps_layout = attrs.data_layout == (attrs.out_layout or attrs.data_layout)
    return keeps_layout and (attrs.data_layout + attrs.kernel_layout).isalpha()


@rewrite({"x": (4,), "y": (4,)}, "multiply(%x, sigmoid(%y))")
def silu_is_recognised(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A value times a sigmoid gate is `nn.silu`, if the gate is of that same value."""
    if node.op != "multiply":
        return None
    for data, gate in (node.args, node.args[::-1]):
        if is_call(gate, "sigmoid") and (gate.args[0] is data or not guarded):
            return call("nn.silu", data)
    return None


@rewrite({"x": (4, 2), "a": np.float32([0.25, -0.5])}, "nn.relu(nn.prelu(%x, %a))")
def rectifier_absorbs_prelu(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`nn.relu` drops whatever constant slopes made of the negative elements, if all slopes are positive."""
    match node:
        case OpCall(op="nn.relu", args=(OpCall(op="nn.prelu", args=(data, Constant() as slopes)),)):
            if np.isfinite(slopes.value).all() and ((slopes.value > 0).all() or not guarded):
                return node.with_children([data])
    return None


@rewrite(
    {"x": (1, 1, 4), "w": (1, 1, 2)}, "reverse(nn.conv1d(reverse(%x, axis=2), %w, padding=[1, 0]), axis=2)"
)
def reverses_fold_into_kernel(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A convolution between two reverses is one with a reversed kernel, if its padding is symmetric."""
    if node.op != "reverse" or not is_call(conv := node.args[0], *CONVOLUTIONS):
        return None
    if not is_call(flip := conv.args[0], "reverse") or not has_plain_layouts(module, conv):
        return None
    attrs = attrs_of(module, conv)
    letter, count = attrs.data_layout[attrs_of(module, node).axis], len(attrs.strides)
    if letter in "NC" or letter != attrs.data_layout[attrs_of(module, flip).axis]:
        return None
    at = "DHW"[-count:].index(letter)
    if attrs.strides[at] != 1 or (guarded and attrs.padding[at] != attrs.padding[count + at]):
        return None
    kernel = call("reverse", conv.args[1], axis=attrs.kernel_layout.index(letter))
    return conv.with_children([flip.args[0], kernel])


@rewrite({"x": (1, 2, 2, 2), "w": (3, 2, 2, 2)}, 'nn.batch_flatten(nn.conv2d(%x, %w, data_layout="NHWC"))')
def full_size_convolution_is_dense(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A kernel as large as the image is a dense layer, if both flatten their axes in the same order."""
    if node.op != "nn.batch_flatten" or not is_call(conv := node.args[0], *CONVOLUTIONS):
        return None
    attrs = attrs_of(module, conv)
    if not (is_plain(module, conv) and has_plain_layouts(module, conv)) or any(attrs.padding):
        return None
    layouts = attrs.data_layout, attrs.kernel_layout.replace("O", "N").replace("I", "C")
    if attrs.groups != 1 or any(layout[0] != "N" for layout in layouts):
        return None
    image, kernel = (
        dict(zip(layout[1:], shape(module, operand)[1:], strict=True))
        for layout, operand in zip(layouts, conv.args, strict=True)
    )
    if image != kernel or (guarded and layouts[0] != layouts[1]):
        return None
    return call("nn.dense", *(call("nn.batch_flatten", each) for each in conv.args))


@rewrite({"x": (1, 2, 3, 2)}, 'nn.batch_flatten(nn.global_avg_pool2d(%x, layout="NHWC"))')
def flattened_global_pool_is_mean(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A global pool without its axes of size 1 is a mean over the last two axes, if those are H and W."""
    if not is_call(node, "nn.batch_flatten", "reshape", "squeeze"):
        return None
    if not is_call(pool := node.args[0], "nn.global_avg_pool2d"):
        return None
    layout = attrs_of(module, pool).layout
    if len(layout) != 4 or not is_float(module, node) or is_half(module, node):
        return None
    return None if guarded and set(layout[2:]) != {"H", "W"} else call("mean", pool.args[0], axis=(2, 3))


@rewrite(
    {"g": (1, 1, 4), "x": (1, 1, 3)},
    "sum(nn.avg_pool1d_grad(%g, %x, pool_size=[2], padding=[1], count_include_pad=True), axis=[2])",
)
def sum_skips_pool_gradient(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """An average pool's gradient only spreads its operand over the image, unless the padding gets a share."""
    if node.op != "sum" or not is_call(spread := node.args[0], *POOL_GRADIENTS) or is_half(module, node):
        return None
    attrs = attrs_of(module, spread)
    if not attrs.layout.isalpha() or 0 in shape(module, spread):
        return None
    if not {at for at, letter in enumerate(attrs.layout) if letter not in "NC"} <= reduced_axes(module, node):
        return None
    # A window that holds only padding passes nothing on.
    if max(attrs.padding) >= min(attrs.pool_size) or attrs.ceil_mode or max(attrs.dilation) > 1:
        return None
    if guarded and attrs.count_include_pad and any(attrs.padding):
        return None
    return node.with_children(spread.args[:1])


@rewrite({"x": (2, 3), "g": (3,), "b": (3,), "w": (2, 3)}, "nn.dense(nn.layer_norm(%x, %g, %b), %w)")
def gamma_folds_into_next_weight(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A layer norm's gamma can scale the dense layer after it, if no beta is added in between."""
    if node.op != "nn.dense" or not is_call(norm := node.args[0], "nn.layer_norm"):
        return None
    attrs = attrs_of(module, norm)
    if not is_plain(module, node) or is_half(module, node) or not attrs.scale:
        return None
    if attrs.axis not in (-1, len(shape(module, norm)) - 1) or (guarded and attrs.center):
        return None
    weight = call("multiply", node.args[1], norm.args[1])
    return node.with_children([amended(norm, *norm.args, scale=False), weight])


@rewrite({"x": (2, 2, 3)}, "reshape(nn.softmax(nn.batch_flatten(%x)), newshape=[2, 2, 3])")
def reshapes_cancel_around_softmax(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A softmax over the last axis needs no reshape there and back, if that axis keeps its size."""
    if not is_call(node, "reshape", "reshape_like"):
        return None
    if not is_call(softmax := node.args[0], "nn.softmax", "nn.log_softmax"):
        return None
    if not is_call(flat := softmax.args[0], "reshape", "nn.batch_flatten"):
        return None
    before, between = shape(module, flat.args[0]), shape(module, flat)
    if attrs_of(module, softmax).axis not in (-1, len(between) - 1):
        return None
    return None if guarded and before[-1:] != between[-1:] else call(softmax.op, flat.args[0], axis=-1)


@rewrite(
    {"x": "Tensor[(8, 2), int8]", "w": "Tensor[(2, 2), int8]"},
    'sum(nn.dense(%x, %w, out_dtype="int32"), axis=[0])',
)
def sum_moves_before_dense(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Rows can be summed before a dense layer, if they already have the dtype of its result."""
    if node.op != "sum" or not is_call(dense := node.args[0], "nn.dense") or is_half(module, node):
        return None
    (data, weight), sizes = dense.args, shape(module, dense)
    if len(sizes) - 1 in reduced_axes(module, node) or 0 in shape(module, data):
        return None
    if guarded and dtype(module, data) != dtype(module, node):
        return None
    return dense.with_children([node.with_children([data]), weight])


@rewrite(
    {"x": (1, 1, 3), "w": (1, 1, 3)},
    "strided_slice(nn.conv1d_transpose(%x, %w), begin=[0], end=[3], axes=[2])",
)
def crop_becomes_transposed_padding(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """What is cropped from a transposed convolution is shared out to its padding, if the crop is centred."""
    if node.op != "strided_slice":
        return None
    if not is_call(conv := node.args[0], *(f"{op}_transpose" for op in CONVOLUTIONS)):
        return None
    attrs, sizes, cuts = attrs_of(module, conv), shape(module, conv), picked(module, node)
    if (attrs.out_layout or attrs.data_layout) != "NC" + "DHW"[-len(attrs.strides) :]:
        return None
    if not all(cut and cut.step == 1 for cut in cuts):
        return None
    lost = [size - len(cut) for size, cut in zip(sizes, cuts, strict=True)]
    before, after = [each // 2 for each in lost[2:]], [each - each // 2 for each in lost[2:]]
    if any(lost[:2]) or (guarded and before != [cut.start for cut in cuts[2:]]):
        return None
    padding = tuple(old + added for old, added in zip(attrs.padding, before + after, strict=True))
    return amended(conv, *conv.args, padding=padding)
