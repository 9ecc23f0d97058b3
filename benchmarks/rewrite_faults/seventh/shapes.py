"""Rewrites that move, merge or cancel indexing, joining, filling and changes of layout."""

import math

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
    is_integer,
    parts_of,
    permutation,
    rewrite,
    scalar,
    shape,
)

ARITHMETIC = ("add", "subtract", "multiply", "maximum", "minimum")


@rewrite(
    {"x": (2, 2, 2), "i": np.int32([[0, 1], [1, 1], [0, 0]])},
    "gather_nd(transpose(%x, axes=[1, 2, 0]), %i)",
    exact=True,
)
def transpose_folds_into_coordinates(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Coordinates can be permuted as the indexed axes were, if the permutation is its own inverse."""
    if node.op != "gather_nd" or not is_call(moved := node.args[0], "transpose"):
        return None
    order, count = permutation(module, moved), shape(module, node.args[1])[0]
    if attrs_of(module, node).batch_dims or order[count:] != list(range(count, len(order))):
        return None
    if guarded and [order[axis] for axis in order] != sorted(order):
        return None
    coordinates = call("take", node.args[1], Constant(np.int32(order[:count])), axis=0)
    return node.with_children([moved.args[0], coordinates])


@rewrite(
    {"x": (3,), "i": "Tensor[(8), int32]"}, "take(nn.pad(%x, 0f, pad_width=[[0, 2]]), %i, axis=0)", exact=True
)
def clipping_take_skips_padding(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A take that clips its indices needs no padding after the data, if that only repeats the edge."""
    if node.op != "take" or not is_call(pad := node.args[0], "nn.pad"):
        return None
    attrs, padding = attrs_of(module, node), attrs_of(module, pad)
    if attrs.axis is None or attrs.mode != "clip" or 0 in shape(module, pad.args[0]):
        return None
    others = list(padding.pad_width)
    before, after = others.pop(attrs.axis)
    if before or after < 0 or any(map(any, others)) or (guarded and padding.pad_mode != "edge"):
        return None
    return node.with_children([pad.args[0], node.args[1]])


@rewrite({"x": (3, 3)}, "reverse(transpose(reverse(%x, axis=0)), axis=0)", exact=True)
def reverses_cancel_around_transpose(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Two reverses of one axis number cancel around a transpose, if that leaves the axis in its place."""
    match node:
        case OpCall(
            op="reverse", args=(OpCall(op="transpose", args=(OpCall(op="reverse") as flip,)) as moved,)
        ):
            order = permutation(module, moved)
            first, second = (attrs_of(module, each).axis % len(order) for each in (flip, node))
            if first == second and (order[second] == second or not guarded):
                return moved.with_children(flip.args)
    return None


@rewrite(
    {"x": (4,), "i": np.int32([[0, 1, 2, 3]]), "u": (4,)},
    'cast(scatter_nd(%x, %i, %u, mode="add"), dtype="int32")',
    exact=True,
)
def cast_moves_before_scatter(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """The data and the updates of a scatter can be converted first, if it does no arithmetic on them."""
    if node.op != "cast" or not is_call(store := node.args[0], "scatter_nd"):
        return None
    if guarded and attrs_of(module, store).mode != "update":
        return None
    data, indices, updates = store.args
    return store.with_children([node.with_children([data]), indices, node.with_children([updates])])


@rewrite(
    {"x": (1, 3, 2), "y": (1, 2, 2)},
    'concatenate((layout_transform(%x, src_layout="NCW", dst_layout="NCW2c"),'
    ' layout_transform(%y, src_layout="NCW", dst_layout="NCW2c")), axis=1)',
    exact=True,
)
def layout_transforms_sink_below_concatenate(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Parts can be joined before their layout changes, if no zeros fill up a block between two of them."""
    parts = parts_of(node, "concatenate")
    if len(parts) < 2 or not all(is_call(each, "layout_transform") for each in parts):
        return None
    attrs = attrs_of(module, parts[0])
    if not attrs.src_layout.isalpha() or any(attrs_of(module, each) != attrs for each in parts):
        return None
    letter = [each for each in attrs.dst_layout if each.isalpha()][attrs_of(module, node).axis]
    if letter.islower():
        return None
    if guarded and any(
        math.prod(shape(module, each)) != math.prod(shape(module, each.args[0])) for each in parts[:-1]
    ):
        return None
    joined = call(
        "concatenate", Tuple(tuple(each.args[0] for each in parts)), axis=attrs.src_layout.index(letter)
    )
    return parts[0].with_children([joined])


@rewrite({"x": (3, 1)}, "reverse(broadcast_to(%x, shape=[2, 3, 2]), axis=1)", exact=True)
def reverse_of_copies_is_dropped(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Reversing a broadcast axis of size 1 does nothing, unless new leading axes have renumbered it."""
    if node.op != "reverse" or not is_call(wide := node.args[0], "broadcast_to", "broadcast_to_like"):
        return None
    axis, sizes = attrs_of(module, node).axis, shape(module, wide.args[0])
    if not -len(sizes) <= axis < len(sizes) or sizes[axis] != 1:
        return None
    return None if guarded and aligned(module, wide.args[0], len(shape(module, wide)))[axis] != 1 else wide


@rewrite(
    {},
    'cast(arange(0f, 2f, 0.5f, start=0f, stop=2f, step=0.5f, dtype="float32"), dtype="int32")',
    exact=True,
)
def cast_folds_into_range(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A short range of floats can be made as integers at once, if its start and its step are whole."""
    if node.op != "cast" or not is_call(numbers := node.args[0], "arange"):
        return None
    if dtype(module, node) not in ("int32", "int64") or dtype(module, numbers) not in ("float32", "float64"):
        return None
    (start, _, step), (count,) = map(scalar, numbers.args), shape(module, numbers)
    if start is None or step is None or abs(start) + abs(step) * count > 1 << 24:
        return None
    if guarded and (start % 1 or step % 1):
        return None
    return amended(numbers, *numbers.args, dtype=dtype(module, node))


@rewrite({"x": (2,)}, "nn.pad(ones_like(%x), 0f, pad_width=[[1, 1]])", exact=True)
def pad_folds_into_fill(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Padded ones are just more ones, if the padding copies them or adds the same value."""
    if node.op != "nn.pad" or not is_call(node.args[0], "ones", "ones_like"):
        return None
    if guarded and attrs_of(module, node).pad_mode == "constant" and scalar(node.args[1]) != 1:
        return None
    return call("ones", shape=shape(module, node), dtype=dtype(module, node))


@rewrite(dict.fromkeys("abcd", (2,)), "add(stack((%a, %b)), stack((%c, %d), axis=1))", exact=True)
def arithmetic_moves_before_stacks(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Arithmetic on two stacks of one shape pairs up their parts, if both are stacked along the same axis."""
    if not is_call(node, *ARITHMETIC):
        return None
    (first, second), (lefts, rights) = node.args, (parts_of(each, "stack") for each in node.args)
    if not lefts or len(lefts) != len(rights) or shape(module, first) != shape(module, second):
        return None
    if guarded and (attrs_of(module, first).axis - attrs_of(module, second).axis) % len(shape(module, node)):
        return None
    return first.with_children([Tuple(tuple(map(node.with_children, zip(lefts, rights, strict=True))))])


@rewrite({"x": (4,), "i": "Tensor[(8), int32]"}, 'take(%x, cast(%i, dtype="uint8"), axis=0)', exact=True)
def index_cast_is_dropped(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A lookup takes indices of any integer dtype, so a cast can go if it keeps every value."""
    if not (is_call(node, "take", "gather", "gather_nd") and is_call(cast := node.args[1], "cast")):
        return None
    indices = cast.args[0]
    if not is_integer(module, indices):
        return None
    if guarded and not np.can_cast(dtype(module, indices), dtype(module, cast)):
        return None
    return node.with_children([node.args[0], indices])
