"""Rewrites that move, merge or cancel indexing, joining, padding and changes of layout."""

import math

import numpy as np

from relayspec import OPERATORS, Module
from relayspec.syntax import Constant, Expr, OpCall, Tuple

from ..rewrite import (
    amended,
    attrs_of,
    call,
    dtype,
    is_call,
    parts_of,
    permutation,
    picked,
    rewrite,
    scalar,
    shape,
    sliced,
)


def converted(value: np.ndarray, *dtypes: str) -> bytes:
    """The bits of a value after a `cast` to each dtype in turn."""
    cast = OPERATORS["cast"]
    for each in dtypes:
        value = cast.evaluate(cast.settings({"dtype": each}), [value])
    return value.tobytes()


@rewrite({"x": (2, 2), "y": (1, 2)}, "reverse(concatenate((%x, %y)), axis=1)", exact=True)
def reverse_distributes_over_concatenate(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Reversing joined parts reverses each of them and their order, if it runs along the joined axis."""
    if node.op != "reverse" or not (parts := parts_of(joined := node.args[0], "concatenate")):
        return None
    if guarded and (attrs_of(module, node).axis - attrs_of(module, joined).axis) % len(shape(module, node)):
        return None
    return joined.with_children([Tuple(tuple(node.with_children([each]) for each in parts[::-1]))])


@rewrite({"x": (3,), "y": (3,)}, "reshape(stack((%x, %y), axis=1), newshape=[6])", exact=True)
def merged_stack_is_concatenate(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Merging a stack's new axis with a neighbour joins the parts, if the new axis is the outer one."""
    if not is_call(node, "reshape", "reshape_like", "nn.batch_flatten"):
        return None
    if not (parts := parts_of(node.args[0], "stack")):
        return None
    sizes = shape(module, parts[0])
    new = attrs_of(module, node.args[0]).axis % (len(sizes) + 1)
    for axis in (new,) if guarded else (new, new - 1):
        if not 0 <= axis < len(sizes):
            continue
        if shape(module, node) == (*sizes[:axis], sizes[axis] * len(parts), *sizes[axis + 1 :]):
            return call("concatenate", Tuple(parts), axis=axis)
    return None


@rewrite(
    {"x": (4,)},
    'take(%x, arange(-2, 0, 1, start=-2, stop=0, step=1, dtype="int32"), axis=0)',
    exact=True,
)
def take_of_a_range_is_slice(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Evenly spaced indices are a slice, unless they are negative and the mode does not wrap them."""
    if node.op != "take" or not is_call(indices := node.args[1], "arange"):
        return None
    attrs, (count,) = attrs_of(module, node), shape(module, indices)
    start, _, step = map(scalar, indices.args)
    if attrs.axis is None or attrs.batch_dims or dtype(module, indices) not in ("int32", "int64"):
        return None
    if not (isinstance(start, int) and isinstance(step, int) and 0 < abs(step) < 1 << 16 and count):
        return None
    cuts = [range(size) for size in shape(module, node.args[0])]
    size, (low, high) = len(cuts[attrs.axis]), sorted((start, start + step * (count - 1)))
    if -size <= low <= high < 0 and (attrs.mode == "wrap" or not guarded):
        start += size
    elif not 0 <= low <= high < size:
        return None
    cuts[attrs.axis] = range(start, start + step * count, step)
    return sliced(node.args[0], cuts) if all(cuts) else None


@rewrite(
    {"x": (3,), "i": np.int32([[0, 2]]), "u": (2,), "v": (2,)},
    'scatter_nd(scatter_nd(%x, %i, %u, mode="update"), %i, %v, mode="max")',
    exact=True,
)
def overwritten_scatter_is_dropped(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Of two scatters to the same places the first is dead, if the second does not read what is there."""
    match node:
        case OpCall(op="scatter_nd", args=(OpCall(op="scatter_nd", args=(data, first, _)), second, updates)):
            if first is second and (attrs_of(module, node).mode == "update" or not guarded):
                return node.with_children([data, second, updates])
    return None


@rewrite({"x": (4,)}, "nn.pad(strided_slice(%x, begin=[1], end=[4]), 0f, pad_width=[[2, 0]])", exact=True)
def crop_folds_into_pad(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """What a slice cuts off comes off the widths of a padding, if no side is both cut and padded."""
    if node.op != "nn.pad" or not is_call(crop := node.args[0], "strided_slice"):
        return None
    attrs, cuts, widths = attrs_of(module, node), picked(module, crop), []
    if attrs.pad_mode != "constant" or not all(cut and cut.step == 1 for cut in cuts):
        return None
    for cut, size, (before, after) in zip(cuts, shape(module, crop.args[0]), attrs.pad_width, strict=True):
        if guarded and ((cut.start and before > 0) or (cut.stop < size and after > 0)):
            return None
        widths.append((before - cut.start, after - (size - cut.stop)))
    return amended(node, crop.args[0], node.args[1], pad_width=tuple(widths))


@rewrite({"x": (2, 3)}, "nn.pad(transpose(%x), 0f, pad_width=[[1, 0], [0, 1]])", exact=True)
def pad_moves_before_transpose(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A padding commutes with a transpose, if the axes that trade places have the same widths."""
    if node.op != "nn.pad" or not is_call(moved := node.args[0], "transpose"):
        return None
    widths = attrs_of(module, node).pad_width
    if guarded and any(widths[at] != widths[axis] for at, axis in enumerate(permutation(module, moved))):
        return None
    return moved.with_children([node.with_children([moved.args[0], node.args[1]])])


@rewrite({"x": (3,), "i": "Tensor[(8), int32]"}, "take(%x, mod(%i, 3), axis=0)", exact=True)
def remainder_becomes_wrapping_take(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Indices modulo the axis's size are the mode "wrap", unless a negative remainder would not wrap."""
    if node.op != "take" or not is_call(remainder := node.args[1], "mod", "floor_mod"):
        return None
    attrs, sizes, (indices, modulus) = attrs_of(module, node), shape(module, node.args[0]), remainder.args
    size = math.prod(sizes) if attrs.axis is None else sizes[attrs.axis]
    if not size or scalar(modulus) != size:
        return None
    if (
        guarded
        and remainder.op == "mod"
        and dtype(module, indices).startswith("int")
        and attrs.mode != "wrap"
    ):
        return None
    return amended(node, node.args[0], indices, mode="wrap")


@rewrite({"x": (4,)}, "strided_slice(cumsum(%x, axis=0), begin=[1], end=[3])", exact=True)
def slice_moves_before_running_total(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Only the sliced elements need running totals, if the slice starts where the totals do."""
    if node.op != "strided_slice" or not is_call(totals := node.args[0], "cumsum"):
        return None
    axis = attrs_of(module, totals).axis
    if axis is None or (cut := picked(module, node)[axis]).step != 1 or (guarded and cut.start):
        return None
    return totals.with_children([node.with_children(totals.args)])


@rewrite({"x": (1, 3, 2, 2)}, 'sigmoid(layout_transform(%x, src_layout="NCHW", dst_layout="NCHW2c"))')
def activation_moves_before_layout_transform(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """An activation commutes with a change of layout, unless it changes the zeros that fill up a block."""
    keep_zero = ("nn.relu", "nn.leaky_relu", "nn.gelu", "nn.silu", "tanh")
    if not is_call(node, *keep_zero, "sigmoid", "exp", "nn.softplus"):
        return None
    if not is_call(moved := node.args[0], "layout_transform"):
        return None
    is_filled = math.prod(shape(module, moved)) != math.prod(shape(module, moved.args[0]))
    if guarded and is_filled and node.op not in keep_zero:
        return None
    return moved.with_children([node.with_children(moved.args)])


@rewrite(
    {"x": "Tensor[(3), uint8]"}, 'nn.pad(cast(%x, dtype="float32"), -1f, pad_width=[[1, 1]])', exact=True
)
def pad_moves_before_cast(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Data can be padded before it is converted, if its own dtype holds the padding's value."""
    match node:
        case OpCall(op="nn.pad", args=(OpCall(op="cast", args=(data,)) as cast, Constant() as filler)):
            source, target = dtype(module, data), dtype(module, node)
            survives = converted(filler.value, source, target) == converted(filler.value, target)
            if survives or attrs_of(module, node).pad_mode != "constant" or not guarded:
                return cast.with_children([node.with_children([data, filler])])
    return None
