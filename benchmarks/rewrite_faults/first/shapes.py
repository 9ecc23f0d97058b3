"""Rewrites that move, merge or cancel changes of shape."""

from relayspec.syntax import Projection, Tuple

from ..rewrite import attrs_of, call, is_call, permutation, reduced_axes, rewrite, scalar, shape


@rewrite({"x": (2, 2, 2)}, "transpose(transpose(%x, axes=[1, 2, 0]), axes=[1, 2, 0])", exact=True)
def equal_transposes_cancel(node, module, guarded):
    if is_call(node, "transpose") and is_call(inner := node.args[0], "transpose"):
        axes = permutation(module, node)
        if axes == permutation(module, inner) and not (guarded and [axes[i] for i in axes] != sorted(axes)):
            return inner.args[0]
    return None


@rewrite({"x": (3, 3), "y": (3,)}, "add(transpose(%x), transpose(%y))", exact=True)
def transposes_sink_below_add(node, module, guarded):
    if is_call(node, "add") and all(is_call(each, "transpose") for each in node.args):
        left, right = node.args
        same_rank = len(shape(module, left)) == len(shape(module, right))
        if left.attrs == right.attrs and (same_rank or not guarded):
            return left.with_children([call("add", left.args[0], right.args[0])])
    return None


@rewrite({"x": (2, 2, 2)}, "sum(transpose(%x, axes=[1, 0, 2]), axis=[2])")
def sum_absorbs_transpose(node, module, guarded):
    if is_call(node, "sum") and is_call(inner := node.args[0], "transpose"):
        axes, reduced = permutation(module, inner), reduced_axes(module, node)
        kept = [axis for at, axis in enumerate(axes) if at not in reduced]
        if reduced and not attrs_of(module, node).keepdims and not (guarded and kept != sorted(kept)):
            return call("sum", inner.args[0], axis=tuple(sorted(axes[at] for at in reduced)))
    return None


@rewrite(
    {"x": (3,)},
    '%0 = nn.pad(%x, 0f, pad_width=[[1, 1]], pad_mode="reflect");'
    'nn.pad(%0, 0f, pad_width=[[1, 1]], pad_mode="reflect")',
    exact=True,
)
def pads_merge(node, module, guarded):
    if is_call(node, "nn.pad") and is_call(inner := node.args[0], "nn.pad"):
        first, second = attrs_of(module, inner), attrs_of(module, node)
        pairs = list(zip(first.pad_width, second.pad_width, strict=True))
        same_value = scalar(node.args[1]) is not None and str(scalar(node.args[1])) == str(
            scalar(inner.args[1])
        )
        if not same_value or first.pad_mode != second.pad_mode or any(min(*a, *b) < 0 for a, b in pairs):
            return None
        if not (guarded and first.pad_mode == "reflect"):
            width = tuple((a[0] + b[0], a[1] + b[1]) for a, b in pairs)
            return call("nn.pad", *inner.args, pad_width=width, pad_mode=first.pad_mode)
    return None


@rewrite({"x": (4,)}, "%0 = split(%x, indices_or_sections=2); concatenate((%0.1, %0.0))", exact=True)
def concatenate_undoes_split(node, module, guarded):
    if not (is_call(node, "concatenate") and isinstance(node.args[0], Tuple)):
        return None
    fields = node.args[0].fields
    if not all(isinstance(each, Projection) and each.operand is fields[0].operand for each in fields):
        return None
    if not is_call(split := fields[0].operand, "split"):
        return None
    rank, count = len(shape(module, node)), len(module.typing.type_of(split).fields)
    if attrs_of(module, split).axis % rank != attrs_of(module, node).axis % rank or len(fields) != count:
        return None
    return None if guarded and [each.index for each in fields] != list(range(count)) else split.args[0]


@rewrite({"x": (2, 2), "y": (2, 2)}, "concatenate((nn.softmax(%x), nn.softmax(%y)), axis=1)")
def softmax_moves_after_concatenate(node, module, guarded):
    if is_call(node, "concatenate") and isinstance(node.args[0], Tuple):
        fields = node.args[0].fields
        if all(is_call(each, "nn.softmax") and each.attrs == fields[0].attrs for each in fields):
            rank = len(shape(module, node))
            if not (
                guarded and attrs_of(module, fields[0]).axis % rank == attrs_of(module, node).axis % rank
            ):
                joined = node.with_children([Tuple(tuple(each.args[0] for each in fields))])
                return fields[0].with_children([joined])
    return None


@rewrite({"x": (2, 2)}, "reverse(cumsum(reverse(%x, axis=0), axis=0), axis=0)")
def reverses_cancel_around_cumsum(node, module, guarded):
    if (
        is_call(node, "reverse")
        and is_call(scan := node.args[0], "cumsum")
        and is_call(scan.args[0], "reverse")
    ):
        rank, along = len(shape(module, node)), attrs_of(module, scan).axis
        outer, inner = attrs_of(module, node).axis, attrs_of(module, scan.args[0]).axis
        if along is not None and outer == inner and not (guarded and along % rank == outer % rank):
            return scan.with_children(scan.args[0].args)
    return None


@rewrite({"x": (2, 1, 3)}, "reshape(transpose(%x), newshape=[6])", exact=True)
def reshape_absorbs_transpose(node, module, guarded):
    if (
        is_call(node, "reshape")
        and is_call(inner := node.args[0], "transpose")
        and 0 not in shape(module, node)
    ):
        sizes = shape(module, inner.args[0])
        moved = [axis for axis in permutation(module, inner) if sizes[axis] != 1]
        if 1 in sizes and not (guarded and moved != sorted(moved)):
            return call("reshape", inner.args[0], newshape=shape(module, node))
    return None


@rewrite({"x": (2,)}, "repeat(tile(%x, reps=[2]), repeats=2, axis=0)", exact=True)
def repeat_and_tile_commute(node, module, guarded):
    if is_call(node, "repeat") and is_call(inner := node.args[0], "tile"):
        rank, axis = len(shape(module, inner)), attrs_of(module, node).axis
        if axis is not None and rank == len(shape(module, inner.args[0])):
            grown = shape(module, inner)[axis] != shape(module, inner.args[0])[axis]
            if grown and not (guarded and shape(module, inner.args[0])[axis] != 1):
                times = attrs_of(module, node).repeats
                reps = [
                    a // max(b, 1)
                    for a, b in zip(shape(module, inner), shape(module, inner.args[0]), strict=True)
                ]
                reps[axis] *= times
                return call("tile", inner.args[0], reps=tuple(reps))
    return None
