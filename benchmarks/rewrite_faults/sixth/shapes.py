"""Rewrites that move, cancel or recognise copying, cropping and writing."""

import numpy as np

from relayspec import Module
from relayspec.syntax import Constant, Expr, OpCall, Tuple

from ..rewrite import (
    aligned,
    amended,
    attrs_of,
    call,
    is_call,
    like,
    picked,
    reduced_axes,
    rewrite,
    shape,
)

BROADCASTING = ("add", "subtract", "multiply", "divide", "maximum", "minimum", "power")


@rewrite({"x": (2, 3), "y": (2, 2)}, "slice_like(reverse(%x, axis=1), %y)", exact=True)
def crop_moves_before_reverse(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`slice_like` commutes with a reverse along an axis that it leaves whole."""
    if node.op != "slice_like" or not is_call(flip := node.args[0], "reverse"):
        return None
    axis = attrs_of(module, flip).axis
    if guarded and shape(module, node)[axis] != shape(module, flip)[axis]:
        return None
    return flip.with_children([node.with_children([flip.args[0], node.args[1]])])


@rewrite({"x": (2, 3)}, "split(repeat(%x, repeats=2, axis=0), indices_or_sections=2)", exact=True)
def split_undoes_repeat(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Splitting a `repeat` into as many parts gives copies of the data, if that axis had size 1."""
    if node.op != "split" or not is_call(copies := node.args[0], "repeat"):
        return None
    cut, attrs, sizes = attrs_of(module, node), attrs_of(module, copies), shape(module, copies.args[0])
    if cut.indices_or_sections != attrs.repeats or (cut.axis - attrs.axis) % len(sizes):
        return None
    return None if guarded and sizes[attrs.axis] != 1 else Tuple((copies.args[0],) * attrs.repeats)


@rewrite(
    {"x": (2, 3)},
    "reshape(broadcast_to(expand_dims(%x, axis=0), shape=[2, 2, 3]), newshape=[4, 3])",
    exact=True,
)
def repeat_is_recognised(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Copies along a new axis, merged with a neighbour, are a `repeat`, if the new axis is the inner one."""
    if node.op != "reshape" or not is_call(wide := node.args[0], "broadcast_to"):
        return None
    if not is_call(expanded := wide.args[0], "expand_dims") or attrs_of(module, expanded).num_newaxis != 1:
        return None
    sizes, spread = shape(module, expanded.args[0]), shape(module, wide)
    new = attrs_of(module, expanded).axis % (len(sizes) + 1)
    if len(spread) != len(sizes) + 1 or spread[:new] + spread[new + 1 :] != sizes or 0 in spread:
        return None
    for axis in (new - 1,) if guarded else (new - 1, new):
        if not 0 <= axis < len(sizes):
            continue
        if shape(module, node) == (*sizes[:axis], sizes[axis] * spread[new], *sizes[axis + 1 :]):
            return call("repeat", expanded.args[0], repeats=spread[new], axis=axis)
    return None


@rewrite({"x": (3,), "i": "Tensor[(8), int32]"}, "take(tile(%x, reps=[2]), %i, axis=0)", exact=True)
def take_wraps_instead_of_tiling(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A lookup in copies of a table is a wrapping lookup in the table, unless it clips stray indices."""
    if node.op != "take" or not is_call(tiled := node.args[0], "tile"):
        return None
    attrs, data = attrs_of(module, node), tiled.args[0]
    if attrs.axis is None or len(shape(module, data)) != len(shape(module, tiled)):
        return None
    if guarded and attrs.mode == "clip":
        return None
    return amended(node, data, node.args[1], mode="wrap")


@rewrite(
    {"i": "Tensor[(8), int32]"},
    'strided_slice(one_hot(%i, 1f, 0f, depth=4, dtype="float32"), begin=[1], end=[4], axes=[1])',
    exact=True,
)
def slice_folds_into_depth(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Keeping some classes of a `one_hot` is a smaller depth, if they are the first ones."""
    if node.op != "strided_slice" or not is_call(encoded := node.args[0], "one_hot"):
        return None
    cuts = picked(module, node)
    classes = cuts.pop(attrs_of(module, encoded).axis)
    if cuts != [range(size) for size in shape(module, encoded.args[0])]:
        return None
    if not classes or classes.step != 1 or (guarded and classes.start):
        return None
    return amended(encoded, *encoded.args, depth=len(classes))


@rewrite(
    {"x": (4,), "v": (2,), "b": np.int32([0]), "e": np.int32([4]), "s": np.int32([2])},
    "strided_set(zeros_like(%x), %v, %b, %e, %s)",
    exact=True,
)
def write_into_zeros_is_padding(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Values written into zeros are padded values, if they are written side by side and in order."""
    if node.op != "strided_set" or not is_call(node.args[0], "zeros", "zeros_like"):
        return None
    (_, values, *bounds), sizes = node.args, shape(module, node)
    if not all(isinstance(each, Constant) for each in bounds) or not bounds[2].value.all():
        return None
    columns = (each.value.tolist() + [None] * (len(sizes) - each.value.size) for each in bounds)
    region = [range(size)[cut] for size, cut in zip(sizes, map(slice, *columns), strict=True)]
    if not all(region) or tuple(map(len, region)) != shape(module, values):
        return None
    if guarded and any(cut.step != 1 for cut in region):
        return None
    widths = tuple((min(cut), size - min(cut) - len(cut)) for size, cut in zip(sizes, region, strict=True))
    return call("nn.pad", values, like(module, node, 0), pad_width=widths)


@rewrite(
    {"x": (3,), "i": np.int32([[0, 2]])}, 'scatter_nd(%x, %i, gather_nd(%x, %i), mode="add")', exact=True
)
def scatter_of_own_elements_is_dropped(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Scattering elements back to where they were gathered changes nothing, unless it accumulates."""
    match node:
        case OpCall(op="scatter_nd", args=(data, indices, OpCall(op="gather_nd") as read)):
            if read.args[0] is not data or read.args[1] is not indices or attrs_of(module, read).batch_dims:
                return None
            return None if guarded and attrs_of(module, node).mode in ("add", "mul") else data
    return None


@rewrite({"x": (3, 3), "y": (3,)}, "reshape_like(sum(%x, axis=[1]), %y)")
def collapsing_sum_is_recognised(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A sum that is given a smaller shape collapses to it, if it runs along the axes that shape lacks."""
    if not (is_call(node, "reshape", "reshape_like") and is_call(total := node.args[0], "sum")):
        return None
    sizes, summed = shape(module, total.args[0]), reduced_axes(module, total)
    kept = tuple(1 if axis in summed else size for axis, size in enumerate(sizes))
    if guarded and aligned(module, node, len(sizes)) != kept:
        return None
    target = shape(module, node)
    return call("collapse_sum_to", total.args[0], Constant(np.int64(target)), shape=target)


@rewrite({"x": (1, 3), "y": (2, 3)}, 'shape_of(add(%x, %y), dtype="int32")', exact=True)
def size_query_skips_arithmetic(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """The result of elementwise arithmetic has the shape of its first operand, unless that is broadcast."""
    if not (is_call(node, "shape_of", "ndarray_size") and is_call(result := node.args[0], *BROADCASTING)):
        return None
    if guarded and shape(module, result.args[0]) != shape(module, result):
        return None
    return node.with_children(result.args[:1])


@rewrite(
    {"x": (3,)},
    'repeat(nn.pad(%x, 0f, pad_width=[[1, 1]], pad_mode="reflect"), repeats=2, axis=0)',
    exact=True,
)
def repeat_moves_before_pad(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Repeating padded data pads the repeated data more widely, unless the padding is a mirror image."""
    if node.op != "repeat" or not is_call(pad := node.args[0], "nn.pad"):
        return None
    attrs, padding = attrs_of(module, node), attrs_of(module, pad)
    widths = list(padding.pad_width)
    if guarded and padding.pad_mode == "reflect" and max(widths[attrs.axis]) > 0:
        return None
    widths[attrs.axis] = tuple(width * attrs.repeats for width in widths[attrs.axis])
    return amended(pad, node.with_children(pad.args[:1]), pad.args[1], pad_width=tuple(widths))
