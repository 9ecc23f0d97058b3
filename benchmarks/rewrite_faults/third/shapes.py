"""Rewrites that fold, merge or cancel indexing, joining and broadcasting."""

from itertools import dropwhile

import numpy as np

from relayspec import Module
from relayspec.syntax import Constant, Expr, OpCall, Tuple

from ..rewrite import (
    aligned,
    amended,
    attrs_of,
    call,
    dtype,
    is_call,
    is_half,
    parts_of,
    permutation,
    picked,
    rewrite,
    scalar,
    shape,
    sliced,
)


@rewrite(
    {"x": (2,), "y": (2,)},
    "strided_slice(concatenate((%x, %y)), begin=[0], end=[4], strides=[2])",
    exact=True,
)
def slice_selects_a_joined_part(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A slice with the offset and the shape of one part is that part, if it takes every element."""
    if node.op != "strided_slice" or not (parts := parts_of(node.args[0], "concatenate")):
        return None
    cuts, offset = picked(module, node), 0
    axis = attrs_of(module, node.args[0]).axis % len(cuts)
    if any(cut.step != 1 for at, cut in enumerate(cuts) if at != axis):
        return None
    for part in parts:
        if offset == cuts[axis].start and shape(module, part) == shape(module, node):
            return None if guarded and cuts[axis].step != 1 else part
        offset += shape(module, part)[axis]
    return None


@rewrite({"x": (4,)}, "reverse(strided_slice(%x, begin=[0], end=[4], strides=[2]), axis=0)", exact=True)
def reverse_folds_into_slice(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A reversed slice steps back from just before its end, if that is an element of it."""
    if not (is_call(node, "reverse") and is_call(inner := node.args[0], "strided_slice")):
        return None
    cuts, axis = picked(module, inner), attrs_of(module, node).axis
    cut = cuts[axis]
    if not all(cuts) or cut.step < 0 or (guarded and cut[-1] != cut.stop - 1):
        return None
    cuts[axis] = range(cut.stop - 1, cut.start - 1, -cut.step)
    return sliced(inner.args[0], cuts)


@rewrite(
    {"x": (4,), "i": "Tensor[(3), int32]", "j": "Tensor[(2), int32]"},
    'take(take(%x, %i, axis=0), %j, axis=0, mode="wrap")',
    exact=True,
)
def takes_compose(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Two lookups along one axis are a lookup of the indices, if both treat a stray index alike."""
    match node:
        case OpCall(op="take", args=(OpCall(op="take", args=(data, table)) as inner, indices)):
            first, second, sizes = attrs_of(module, inner), attrs_of(module, node), shape(module, data)
            if None in (first.axis, second.axis) or first.batch_dims or second.batch_dims or 0 in sizes:
                return None
            if len(shape(module, table)) != 1 or first.axis % len(sizes) != second.axis % len(sizes):
                return None
            if first.mode == second.mode or not guarded:
                return inner.with_children([data, amended(inner, table, indices, axis=0)])
    return None


@rewrite({"x": (2,), "y": (2,)}, "take(stack((%x, %y)), -1, axis=0)", exact=True)
def take_selects_a_stacked_part(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A constant index into a stack is one of its parts. Only "wrap" counts a negative one from the end."""
    if node.op != "take" or not (parts := parts_of(node.args[0], "stack")):
        return None
    attrs, index, rank = attrs_of(module, node), scalar(node.args[1]), len(shape(module, node.args[0]))
    if attrs.axis is None or attrs.axis % rank != attrs_of(module, node.args[0]).axis % rank:
        return None
    if index is None or not -len(parts) <= index < len(parts):
        return None
    return None if guarded and index < 0 and attrs.mode != "wrap" else parts[index]


@rewrite(
    {"x": (1, 2), "c": np.float32([0, 1])}, "concatenate((%x, broadcast_to(%c, shape=[2, 2])))", exact=True
)
def joined_constant_is_padding(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A broadcast constant that is joined on is a padding, if all its elements are the same."""
    parts = parts_of(node, "concatenate")
    if len(parts) != 2:
        return None
    for side in (1, 0):
        border = parts[side]
        constant = border.args[0] if is_call(border, "broadcast_to", "tile", "full") else None
        if not isinstance(constant, Constant) or not constant.value.size:
            continue
        values = constant.value.reshape(-1)
        if guarded and values.tobytes() != values[:1].tobytes() * len(values):
            continue
        sizes, axis = shape(module, border), attrs_of(module, node).axis
        widths = [(0, 0)] * len(sizes)
        widths[axis] = (0, sizes[axis]) if side else (sizes[axis], 0)
        return call("nn.pad", parts[1 - side], Constant(values[:1].reshape(())), pad_width=tuple(widths))
    return None


@rewrite(
    {"x": (3,), "i": np.int32([[1, 1]]), "u": (2,)},
    'add(%x, scatter_nd(zeros_like(%x), %i, %u, mode="update"))',
)
def addend_becomes_scatter_base(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Updates scattered into zeros and then added can be added in place, if repeated places add up."""
    if node.op != "add" or is_half(module, node):
        return None
    for base, store in (node.args, node.args[::-1]):
        if is_call(store, "scatter_nd") and is_call(store.args[0], "zeros", "zeros_like"):
            modes = ("add",) if guarded else ("add", "update")
            if attrs_of(module, store).mode in modes and shape(module, base) == shape(module, store):
                return call("scatter_nd", base, *store.args[1:], mode="add")
    return None


@rewrite({"x": (2, 1)}, "reshape(broadcast_to(%x, shape=[2, 4]), newshape=[2, 2, 2])", exact=True)
def broadcast_absorbs_reshape(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A broadcast can go straight to the final shape, if only axes in front of the data's are reshaped."""
    if not (is_call(node, "reshape", "reshape_like", "nn.batch_flatten", "expand_dims", "squeeze")):
        return None
    if not is_call(wide := node.args[0], "broadcast_to"):
        return None
    before, after = shape(module, wide), shape(module, node)
    used = len(list(dropwhile(lambda size: size == 1, shape(module, wide.args[0]))))
    if guarded and before[::-1][:used] != after[::-1][:used]:
        return None
    return call("broadcast_to", wide.args[0], shape=after)


@rewrite({"x": (2,)}, "strided_slice(tile(%x, reps=[2]), begin=[1], end=[3])", exact=True)
def slice_of_tiles_is_one_tile(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A slice of a tile's shape is the tile, if it starts on a tile's edge."""
    match node:
        case OpCall(op="strided_slice", args=(OpCall(op="tile", args=(data,)),)):
            cuts = picked(module, node)
            sizes = aligned(module, data, len(cuts))
            if 0 in sizes or shape(module, node) != sizes or any(cut.step != 1 for cut in cuts):
                return None
            if guarded and any(cut.start % size for cut, size in zip(cuts, sizes, strict=True)):
                return None
            return data if sizes == shape(module, data) else call("reshape", data, newshape=sizes)
    return None


@rewrite(
    {"x": (2, 2, 2), "y": (2, 2, 2)},
    "concatenate((transpose(%x, axes=[1, 0, 2]), transpose(%y, axes=[1, 2, 0])))",
    exact=True,
)
def transposes_sink_below_concatenate(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Transposed parts are joined first, if their permutations agree on the other axes too."""
    parts = parts_of(node, "concatenate")
    if len(parts) < 2 or not all(is_call(each, "transpose") for each in parts):
        return None
    orders = {tuple(permutation(module, each)) for each in parts}
    axes = {order[attrs_of(module, node).axis] for order in orders}
    if len(axes) > 1 or (guarded and len(orders) > 1):
        return None
    joined = call("concatenate", Tuple(tuple(each.args[0] for each in parts)), axis=axes.pop())
    return parts[0].with_children([joined])


@rewrite({"v": ()}, 'cast(full(%v, shape=[2], dtype="int32"), dtype="float32")', exact=True)
def cast_folds_into_fill(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A filled tensor can be made in its final dtype, if filling it did not convert the value already."""
    if is_call(node, "cast", "cast_like") and is_call(filled := node.args[0], "full", "full_like"):
        value = filled.args[-1]
        if not (guarded and dtype(module, value) != dtype(module, filled)):
            return call("full", value, shape=shape(module, node), dtype=dtype(module, node))
    return None
