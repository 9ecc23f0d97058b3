"""Rewrites that fold, reorder or recognise the layers of a network."""

import math

import numpy as np

from relayspec import Module
from relayspec.syntax import Constant, Expr, OpCall, Tuple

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
    like,
    picked,
    reduced_axes,
    rewrite,
    scalar,
    shape,
)

ADAPTIVE_POOLS = ("nn.adaptive_avg_pool1d", "nn.adaptive_avg_pool2d", "nn.adaptive_avg_pool3d")


def has_default_layouts(module: Module, conv: OpCall) -> bool:
    """Whether a convolution's data, weight and result all have their spatial axes last and in order."""
    attrs = attrs_of(module, conv)
    spatial = "DHW"[-len(attrs.strides) :]
    layouts = attrs.data_layout, attrs.kernel_layout, attrs.out_layout or attrs.data_layout
    return layouts == ("NC" + spatial, "OI" + spatial, "NC" + spatial)


@rewrite(
    {"x": (2, 2, 2), "w": (2, 2), "g": (2,), "b": (2,), "m": (2,), "v": np.float32([1, 2])},
    "%0 = nn.batch_norm(nn.dense(%x, %w), %g, %b, %m, %v); %0.0",
)
def batch_norm_folds_into_dense(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A batch norm after a dense layer scales its weight and adds a bias, if it runs along the units."""
    if node.op != "nn.batch_norm" or not is_call(dense := node.args[0], "nn.dense"):
        return None
    attrs, sizes, (gamma, beta, mean, variance) = attrs_of(module, node), shape(module, dense), node.args[1:]
    if not is_plain(module, dense) or is_half(module, dense) or sizes[attrs.axis] != sizes[-1]:
        return None
    if not (isinstance(variance, Constant) and (variance.value > 0).all()):
        return None
    if guarded and attrs.axis not in (-1, len(sizes) - 1):
        return None
    factor = call("rsqrt", call("add", variance, like(module, dense, attrs.epsilon)))
    factor = call("multiply", factor, gamma) if attrs.scale else factor
    shift = call("multiply", mean, factor)
    bias = call("subtract", beta, shift) if attrs.center else call("negative", shift)
    weight = call("multiply", dense.args[1], call("expand_dims", factor, axis=1))
    result = call("nn.bias_add", dense.with_children([dense.args[0], weight]), bias, axis=-1)
    return Tuple((result, mean, variance))


@rewrite({"x": (1, 1, 3), "a": (2, 1, 2), "b": (1, 2, 1)}, "nn.conv1d(nn.conv1d(%x, %a), %b, padding=[1])")
def pointwise_convolution_merges(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A pointwise convolution mixes the filters of the one before it, unless it pads that one's result."""
    if not (is_call(node, *CONVOLUTIONS) and is_call(inner := node.args[0], node.op)):
        return None
    if not all(is_plain(module, each) and has_default_layouts(module, each) for each in (inner, node)):
        return None
    first, second = attrs_of(module, inner), attrs_of(module, node)
    (outputs, middle, *taps), (_, *each_filter) = shape(module, node.args[1]), shape(module, inner.args[1])
    if max(first.groups, second.groups, *taps) > 1 or is_half(module, node):
        return None
    if guarded and any(second.padding):
        return None
    mixing = call("reshape", node.args[1], newshape=(outputs, middle))
    filters = call("nn.matmul", mixing, call("nn.batch_flatten", inner.args[1]))
    sides = zip(first.padding, second.padding, first.strides * 2, strict=True)
    return amended(
        inner,
        inner.args[0],
        call("reshape", filters, newshape=(outputs, *each_filter)),
        strides=tuple(a * b for a, b in zip(first.strides, second.strides, strict=True)),
        padding=tuple(own + added * stride for own, added, stride in sides),
        channels=None,
    )


@rewrite({"p": (2, 3), "t": (2, 3)}, "negative(mean(sum(multiply(%p, %t), axis=[0])))")
def cross_entropy_is_recognised(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Minus the mean of summed products is a cross entropy, if each sum runs along a row."""
    match node:
        case OpCall(
            op="negative",
            args=(
                OpCall(op="mean", args=(OpCall(op="sum", args=(OpCall(op="multiply") as terms,)) as total,)),
            ),
        ):
            if is_half(module, node) or 0 in shape(module, terms):
                return None
            if reduced_axes(module, total) == {1} or not guarded:
                return call("nn.cross_entropy_with_logits", *terms.args)
    return None


@rewrite({"x": (2, 3), "g": (3,), "b": (3,)}, "nn.layer_norm(multiply(%x, -2f), %g, %b)")
def factor_folds_into_epsilon(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A factor before a layer norm only changes its epsilon, if the factor is positive."""
    if node.op != "nn.layer_norm" or not is_call(scaled := node.args[0], "multiply") or is_half(module, node):
        return None
    for data, factor in (scaled.args, scaled.args[::-1]):
        if (by := scalar(factor)) and 1 / 64 <= abs(by) <= 64 and (by > 0 or not guarded):
            return amended(node, data, *node.args[1:], epsilon=attrs_of(module, node).epsilon / by**2)
    return None


@rewrite(
    {"x": (1, 1, 6)}, "nn.adaptive_avg_pool1d(nn.adaptive_avg_pool1d(%x, output_size=[3]), output_size=[2])"
)
def adaptive_pools_merge(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """An adaptive pool can skip an earlier one with equal windows, if its own size divides that one's."""
    if not (is_call(node, *ADAPTIVE_POOLS) and is_call(inner := node.args[0], node.op)):
        return None
    if not is_float(module, node) or is_half(module, node) or 0 in shape(module, node):
        return None
    attrs = attrs_of(module, node)
    if attrs.layout != attrs_of(module, inner).layout or not attrs.output_size:
        return None
    for before, between, after in zip(*(shape(module, e) for e in (inner.args[0], inner, node)), strict=True):
        if before % between or (guarded and between % after):
            return None
    return node.with_children(inner.args)


@rewrite({"x": (3, 2), "w": (2, 2), "i": np.int32([1, 0])}, "take(nn.dense(%x, %w), %i, axis=1)")
def take_moves_before_dense(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Only the rows that are taken need to go through a dense layer, unless the take picks units."""
    if node.op != "take" or not is_call(dense := node.args[0], "nn.dense") or not is_plain(module, dense):
        return None
    axis = attrs_of(module, node).axis
    if axis is None or (guarded and axis in (-1, len(shape(module, dense)) - 1)):
        return None
    return dense.with_children([node.with_children([dense.args[0], node.args[1]]), dense.args[1]])


@rewrite(
    {"x": (2, 2), "w": (2, 2)},
    'nn.dense(cast(%x, dtype="int8"), cast(%w, dtype="int8"), out_dtype="float32")',
)
def casts_fold_into_out_dtype(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A product converts its operands itself, so casts can go if they lead to its result's dtype."""
    if not is_call(node, "nn.dense", "nn.matmul", "nn.batch_matmul", *CONVOLUTIONS):
        return None
    if not all(is_call(each, "cast") for each in node.args):
        return None
    if guarded and any(dtype(module, each) != dtype(module, node) for each in node.args):
        return None
    return amended(node, *(each.args[0] for each in node.args), out_dtype=dtype(module, node))


@rewrite({"x": (1, 2, 6)}, "max(reshape(%x, newshape=[1, 2, 2, 3]), axis=[2])")
def pool_is_recognised(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Reducing one half of a split last axis is a pool, if it is the inner half."""
    if not (is_call(node, "max", "mean") and is_call(split := node.args[0], "reshape")):
        return None
    before, after, axes = shape(module, split.args[0]), shape(module, split), reduced_axes(module, node)
    if (len(before), len(after)) != (3, 4) or before[:2] != after[:2] or 0 in before:
        return None
    if node.op == "mean" and (not is_float(module, node) or is_half(module, node)):
        return None
    if axes != {3} and (guarded or axes != {2}):
        return None
    op, window = "nn.max_pool1d" if node.op == "max" else "nn.avg_pool1d", (after[min(axes)],)
    pooled = call(op, split.args[0], pool_size=window, strides=window)
    return call("expand_dims", pooled, axis=min(axes)) if attrs_of(module, node).keepdims else pooled


@rewrite(
    {"x": (1, 1, 5), "w": (1, 1, 2)},
    "nn.conv1d(strided_slice(%x, begin=[0], end=[5], strides=[2], axes=[2]), %w)",
)
def convolution_absorbs_subsampling(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Reading every n-th position is a stride, if the kernel has one tap along that axis."""
    if not (is_call(node, *CONVOLUTIONS) and is_call(thinned := node.args[0], "strided_slice")):
        return None
    attrs, data, weight = attrs_of(module, node), thinned.args[0], node.args[1]
    if not has_default_layouts(module, node) or any(attrs.padding):
        return None
    batch, channels, *cuts = picked(module, thinned)
    if [batch, channels] != [range(size) for size in shape(module, data)[:2]]:
        return None
    if not all(cut.start == 0 < cut.step < 1 << 16 for cut in cuts):
        return None
    if guarded and any(
        min(cut.step, taps) > 1 for cut, taps in zip(cuts, shape(module, weight)[2:], strict=True)
    ):
        return None
    strides = tuple(old * cut.step for old, cut in zip(attrs.strides, cuts, strict=True))
    return amended(node, data, weight, strides=strides)


@rewrite({"x": (1, 2, 3), "b": (3,)}, "nn.batch_flatten(nn.bias_add(%x, %b, axis=2))", exact=True)
def bias_moves_after_flatten(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A flattened bias repeats each of its elements, if its axis is the first of those that merge."""
    if node.op != "nn.batch_flatten" or not is_call(biased := node.args[0], "nn.bias_add"):
        return None
    (data, bias), sizes = biased.args, shape(module, biased)
    axis = attrs_of(module, biased).axis % len(sizes)
    if axis == 0 or 0 in sizes or (guarded and axis != 1):
        return None
    spread = call("repeat", bias, repeats=math.prod(sizes[1:]) // sizes[axis], axis=0)
    return call("nn.bias_add", node.with_children([data]), spread, axis=1)
