"""Rewrites that move, cancel or recognise indexing, joining and copying."""

import numpy as np

from relayspec import Module
from relayspec.syntax import Constant, Expr, OpCall, Tuple

from ..rewrite import (
    attrs_of,
    call,
    dtype,
    is_call,
    is_integer,
    like,
    parts_of,
    permutation,
    picked,
    reduced_axes,
    rewrite,
    scalar,
    shape,
)


def written(module: Module, store: OpCall) -> list[range] | None:
    """The positions that a `strided_set` writes along each axis, if its bounds are constants."""
    sizes, bounds = shape(module, store), store.args[2:]
    if not all(isinstance(each, Constant) for each in bounds) or not bounds[2].value.all():
        return None
    columns = (each.value.tolist() + [None] * (len(sizes) - each.value.size) for each in bounds)
    return [range(size)[cut] for size, cut in zip(sizes, map(slice, *columns), strict=True)]


@rewrite({"x": (2, 2)}, "stack((take(%x, 0, axis=1), take(%x, 1, axis=1)))", exact=True)
def stack_undoes_unbinding(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A tensor's slices, stacked in order, are that tensor, if they go back along the axis they left."""
    parts = parts_of(node, "stack")
    if not parts or not all(is_call(each, "take") for each in parts):
        return None
    data, rank = parts[0].args[0], len(shape(module, node))
    if any(each.args[0] is not data or scalar(each.args[1]) != at for at, each in enumerate(parts)):
        return None
    axes = [attrs_of(module, each).axis for each in parts]
    if None in axes or len({axis % rank for axis in axes}) > 1:
        return None
    return None if guarded and (axes[0] - attrs_of(module, node).axis) % rank else data


@rewrite(
    {"x": (2, 2), "i": np.int32([1, 0])}, "gather(%x, broadcast_to(%i, shape=[2, 2]), axis=0)", exact=True
)
def gather_of_shared_indices_is_take(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A gather by one broadcast vector of indices is a take, if that vector runs along the gathered axis."""
    if node.op != "gather" or not is_call(wide := node.args[1], "broadcast_to", "broadcast_to_like"):
        return None
    indices, sizes, axis = wide.args[0], shape(module, wide), attrs_of(module, node).axis
    if shape(module, indices) != sizes[-1:] or (guarded and axis not in (-1, len(sizes) - 1)):
        return None
    return call("take", node.args[0], indices, axis=axis, mode="fast")


@rewrite(
    {"x": (4,), "v": (2,), "b": np.int32([0]), "e": np.int32([4]), "s": np.int32([2])},
    "strided_slice(strided_set(%x, %v, %b, %e, %s), begin=[0], end=[2])",
    exact=True,
)
def slice_reads_what_was_set(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A slice with the start and the shape of the region just written is the values, if the steps agree."""
    if node.op != "strided_slice" or not is_call(store := node.args[0], "strided_set"):
        return None
    if (region := written(module, store)) is None:
        return None
    for read, wrote in zip(picked(module, node), region, strict=True):
        if read.start != wrote.start or len(read) != len(wrote) or (guarded and read != wrote):
            return None
    return store.args[1]


@rewrite(
    {"x": (2,)}, "strided_slice(repeat(%x, repeats=3, axis=0), begin=[0], end=[4], strides=[2])", exact=True
)
def subsampling_undoes_repeat(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A forward slice back to the old shape undoes a `repeat`, if its step is the number of copies."""
    if node.op != "strided_slice" or not is_call(copies := node.args[0], "repeat"):
        return None
    attrs, cuts = attrs_of(module, copies), picked(module, node)
    if shape(module, node) != shape(module, copies.args[0]) or any(cut.step < 0 for cut in cuts):
        return None
    return None if guarded and cuts[attrs.axis].step != attrs.repeats else copies.args[0]


@rewrite({"x": (2, 2), "y": (2, 2)}, "transpose(stack((%x, %y)), axes=[2, 1, 0])", exact=True)
def transpose_folds_into_stack(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Parts can be stacked where a transpose moves their new axis, if it keeps the others in order."""
    if node.op != "transpose" or not (parts := parts_of(node.args[0], "stack")):
        return None
    order = permutation(module, node)
    new = attrs_of(module, node.args[0]).axis % len(order)
    others = [axis for axis in order if axis != new]
    if guarded and others != sorted(others):
        return None
    return call("stack", Tuple(parts), axis=order.index(new))


@rewrite({"x": (3,)}, "concatenate((strided_slice(%x, begin=[2], end=[3]), %x))", exact=True)
def joined_border_is_edge_padding(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """One slice of a tensor, joined on to it, is an edge padding, if it is the slice on that edge."""
    parts = parts_of(node, "concatenate")
    if len(parts) != 2:
        return None
    for side in (0, 1):
        border, data = parts[side], parts[1 - side]
        if not is_call(border, "strided_slice") or border.args[0] is not data:
            continue
        cuts, axis = picked(module, border), attrs_of(module, node).axis
        if len(cuts[axis]) != 1 or any(cut.step < 0 for cut in cuts):
            continue
        if guarded and cuts[axis][0] != (shape(module, data)[axis] - 1 if side else 0):
            continue
        widths = [(0, 0)] * len(cuts)
        widths[axis] = (1 - side, side)
        return call("nn.pad", data, like(module, node, 0), pad_width=tuple(widths), pad_mode="edge")
    return None


@rewrite(
    {"i": "Tensor[(4), int32]"},
    '%0 = arange(1, 4, 1, start=1, stop=4, step=1, dtype="int32"); equal(expand_dims(%i, axis=1), %0)',
    exact=True,
)
def one_hot_is_recognised(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Comparing indices with consecutive numbers along a new last axis is `one_hot`, if those start at 0."""
    if node.op != "equal":
        return None
    for column, classes in (node.args, node.args[::-1]):
        if not (
            is_call(column, "expand_dims") and is_call(classes, "arange") and is_integer(module, classes)
        ):
            continue
        indices, (start, _, step), (depth,) = column.args[0], classes.args, shape(module, classes)
        if shape(module, column) != (*shape(module, indices), 1) or scalar(step) != 1:
            continue
        if 0 < depth <= np.iinfo(dtype(module, classes)).max and (scalar(start) == 0 or not guarded):
            on, off = like(module, node, True), like(module, node, False)
            return call("one_hot", indices, on, off, depth=depth, dtype="bool")
    return None


@rewrite({"x": (2,), "y": (1,)}, "concatenate((tile(%x, reps=[2]), tile(%y, reps=[2])))", exact=True)
def tiles_sink_below_concatenate(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Parts that are tiled alike are joined first, unless they are tiled along the joined axis."""
    parts = parts_of(node, "concatenate")
    if len(parts) < 2 or not all(is_call(each, "tile") for each in parts):
        return None
    rank, reps = len(shape(module, node)), attrs_of(module, parts[0]).reps
    if any(attrs_of(module, each).reps != reps or len(shape(module, each.args[0])) != rank for each in parts):
        return None
    if guarded and ((1,) * (rank - len(reps)) + reps)[attrs_of(module, node).axis] != 1:
        return None
    return parts[0].with_children([node.with_children([Tuple(tuple(each.args[0] for each in parts))])])


@rewrite({"x": (2, 3)}, "sum(reverse(%x, axis=0), axis=[0], exclude=True)")
def reduction_ignores_reverse(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """The order along an axis that a reduction lists does not matter, unless it lists the axes to keep."""
    if not (
        is_call(node, "sum", "mean", "max", "min", "all", "any") and is_call(flip := node.args[0], "reverse")
    ):
        return None
    rank, listed = len(shape(module, flip)), attrs_of(module, node).axis
    axis = attrs_of(module, flip).axis % rank
    if listed and axis not in {each % rank for each in listed}:
        return None
    return None if guarded and axis not in reduced_axes(module, node) else node.with_children(flip.args)


@rewrite({"x": (3,)}, "reverse(tile(%x, reps=[2, 1]), axis=0)", exact=True)
def reverse_moves_before_tile(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Reversing commutes with `tile`, unless new leading axes change what its axis number means."""
    if node.op != "reverse" or not is_call(tiled := node.args[0], "tile"):
        return None
    is_renumbered = len(shape(module, tiled)) != len(shape(module, tiled.args[0]))
    if guarded and is_renumbered and attrs_of(module, node).axis >= 0:
        return None
    return tiled.with_children([node.with_children(tiled.args)])
