"""Rewrites that move, merge or cancel slices, paddings and other movements of elements."""

import math

import numpy as np

from relayspec import Module
from relayspec.syntax import Constant, Expr, OpCall, Tuple

from ..rewrite import aligned, attrs_of, call, dtype, is_call, picked, rewrite, scalar, shape, sliced

ARITHMETIC = ("add", "subtract", "multiply", "maximum", "minimum")


@rewrite(
    {"x": (6,)},
    "strided_slice(strided_slice(%x, begin=[0], end=[6], strides=[2]), begin=[1], end=[3])",
    exact=True,
)
def slices_merge(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Offsets add and strides multiply, unless the second offset counts in steps of the first stride."""
    if not (is_call(node, "strided_slice") and is_call(inner := node.args[0], "strided_slice")):
        return None
    merged = []
    for first, second in zip(picked(module, inner), picked(module, node), strict=True):
        if not second or first.step < 0 or second.step < 0:
            return None
        if guarded and first.step != 1 and second.start:
            return None
        start, step = first.start + second.start, first.step * second.step
        merged.append(range(start, start + step * len(second), step))
    return sliced(inner.args[0], merged)


@rewrite({"x": (3,)}, "strided_slice(nn.pad(%x, 0f, pad_width=[[1, 1]]), begin=[0], end=[3])", exact=True)
def slice_undoes_pad(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A slice back to the old shape undoes a padding, if it starts where the data does."""
    match node:
        case OpCall(op="strided_slice", args=(OpCall(op="nn.pad", args=(data, _)) as pad,)):
            axes = list(zip(picked(module, node), attrs_of(module, pad).pad_width, strict=True))
            restores = shape(module, node) == shape(module, data)
            is_plain = all(cut.step == 1 and min(widths) >= 0 for cut, widths in axes)
            if restores and is_plain and (not guarded or all(cut.start == each[0] for cut, each in axes)):
                return data
    return None


@rewrite(
    {"x": (2, 2)},
    "%0 = strided_slice(%x, begin=[0, 0], end=[1, 1]); %1 = strided_slice(%x, begin=[1, 1], end=[2, 2]);"
    "concatenate((%0, %1))",
    exact=True,
)
def adjacent_slices_join(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Slices that meet along the joined axis are one slice, if they agree on the other axes."""
    if node.op != "concatenate" or not isinstance(node.args[0], Tuple):
        return None
    parts, axis = node.args[0].fields, attrs_of(module, node).axis
    if len(parts) < 2 or not all(is_call(each, "strided_slice") for each in parts):
        return None
    if any(each.args[0] is not parts[0].args[0] or 0 in shape(module, each) for each in parts):
        return None
    whole = picked(module, parts[0])
    for part in parts[1:]:
        cuts = picked(module, part)
        if whole[axis].step != 1 or cuts[axis].step != 1 or whole[axis].stop != cuts[axis].start:
            return None
        whole[axis] = cuts[axis] = range(whole[axis].start, cuts[axis].stop)
        if guarded and cuts != whole:
            return None
    return sliced(parts[0].args[0], whole)


@rewrite({"x": (3,)}, "reverse(nn.pad(%x, 0f, pad_width=[[1, 0]]), axis=0)", exact=True)
def reverse_moves_before_pad(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Reversing commutes with a padding that is symmetric along that axis."""
    if is_call(node, "reverse") and is_call(pad := node.args[0], "nn.pad"):
        before, after = attrs_of(module, pad).pad_width[attrs_of(module, node).axis]
        if before == after or not guarded:
            return pad.with_children([node.with_children(pad.args[:1]), pad.args[1]])
    return None


@rewrite({"x": (2, 2)}, "%0 = negative(%x); concatenate((%0, %0), axis=1)", exact=True)
def joined_copies_are_repeat(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Copies of one tensor, joined along an axis of size 1, are a `repeat`."""
    match node:
        case OpCall(op="concatenate", args=(Tuple(fields=(first, *others)),)) if others:
            axis = attrs_of(module, node).axis
            if all(each is first for each in others) and not (guarded and shape(module, first)[axis] != 1):
                return call("repeat", first, repeats=1 + len(others), axis=axis)
    return None


@rewrite(
    {"x": (2, 2, 2), "b": (2, 1)},
    "reshape(add(reshape(%x, newshape=[2, 4]), %b), newshape=[2, 2, 2])",
    exact=True,
)
def reshapes_cancel_around_arithmetic(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A reshape there and back is not needed, if the other operand meets the same axes in both shapes."""
    if not (is_call(node, "reshape", "reshape_like") and is_call(middle := node.args[0], *ARITHMETIC)):
        return None
    view, other = middle.args
    if not is_call(view, "reshape", "nn.batch_flatten"):
        return None
    outside, inside, sizes = shape(module, node), shape(module, view), shape(module, other)
    if shape(module, view.args[0]) != outside or shape(module, middle) != inside:
        return None
    if guarded and math.prod(sizes) != 1 and outside[-len(sizes) :] != inside[-len(sizes) :]:
        return None
    return middle.with_children([view.args[0], other])


@rewrite({"x": (3,)}, "nn.relu(nn.pad(%x, -1f, pad_width=[[1, 1]]))", exact=True)
def rectifier_moves_before_pad(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """`nn.relu` and `abs` can skip the padding, if they leave its value as it is."""
    if node.op not in ("nn.relu", "abs") or not is_call(pad := node.args[0], "nn.pad"):
        return None
    data, filler = pad.args
    value = scalar(filler)
    if value is None or dtype(module, filler) != dtype(module, data):
        return None
    if guarded and attrs_of(module, pad).pad_mode == "constant" and math.copysign(1, value) < 0:
        return None
    return pad.with_children([node.with_children([data]), filler])


@rewrite(
    {"x": (1, 2, 2, 2)},
    '%0 = layout_transform(%x, src_layout="NCHW", dst_layout="NHWC");'
    'layout_transform(%0, src_layout="NCHW", dst_layout="NHWC")',
    exact=True,
)
def layout_transforms_cancel(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Two transforms between the same two layouts cancel, if they go in opposite directions."""
    if is_call(node, "layout_transform") and is_call(inner := node.args[0], "layout_transform"):
        first, second = attrs_of(module, inner), attrs_of(module, node)
        same_pair = {first.src_layout, first.dst_layout} == {second.src_layout, second.dst_layout}
        if same_pair and not (guarded and first.src_layout != second.dst_layout):
            return inner.args[0]
    return None


def _are_distinct(indices: Expr) -> bool:
    if not isinstance(indices, Constant):
        return False
    places = indices.value.reshape(len(indices.value), math.prod(indices.value.shape[1:])).T.tolist()
    return len(set(map(tuple, places))) == len(places)


@rewrite(
    {"x": (3,), "i": np.int32([[1, 1]]), "u": (2,)},
    'gather_nd(scatter_nd(%x, %i, %u, mode="update"), %i)',
    exact=True,
)
def gather_reads_what_was_scattered(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Reading the places just written gives the updates, if no place was written twice."""
    match node:
        case OpCall(
            op="gather_nd", args=(OpCall(op="scatter_nd", args=(_, written, updates)) as store, read)
        ):
            if read is not written or attrs_of(module, node).batch_dims:
                return None
            if attrs_of(module, store).mode == "update" and (not guarded or _are_distinct(read)):
                return updates
    return None


@rewrite({"x": (2, 3), "b": (3,), "i": np.int32([2, 0, 1])}, "take(add(%x, %b), %i, axis=1)", exact=True)
def take_moves_before_broadcast(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Only the larger operand needs to be indexed, if the smaller is broadcast along that axis."""
    if node.op != "take" or not is_call(inner := node.args[0], *ARITHMETIC):
        return None
    attrs, indices, (large, small) = attrs_of(module, node), node.args[1], inner.args
    if attrs.axis is None or attrs.batch_dims or len(shape(module, indices)) != 1:
        return None
    sizes = shape(module, inner)
    if shape(module, large) != sizes or shape(module, small) == sizes:
        return None
    if guarded and aligned(module, small, len(sizes))[attrs.axis] != 1:
        return None
    return inner.with_children([node.with_children([large, indices]), small])
