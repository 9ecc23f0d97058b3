"""Sorting, masking and scattering, as decompositions."""

from __future__ import annotations

from typing import Final

from ..types import FLOATS, INTEGERS, NUMBERS, TensorType, TupleType
from .attributes import Attribute, Axis, Choice, Dtype, Flag, Integer, Optional
from .axes import AXIS_IN_RANGE, axis_index, with_size
from .composite import along, composite, counts
from .definition import Operand, Settings
from .drawing import Draw, Proposal
from .indexing import positions
from .sizes import same_shape
from .terms import Term

_AXIS: Final = Attribute("axis", Axis(), -1, "The axis to sort along.")


def _sort(attrs: Settings, data: Term) -> Term:
    return data.apply("gather", data.apply("argsort", **vars(attrs)), axis=attrs.axis)


def _topk(attrs: Settings, data: Term) -> Term:
    order = data.apply("argsort", axis=attrs.axis, is_ascend=attrs.is_ascend)
    if attrs.k >= 1:
        data.builder.constrain("enough", attrs.k <= data.shape[attrs.axis])
        order = order.apply("take", data.builder.iota(attrs.k, "int64"), axis=attrs.axis)
    values, indices = data.apply("gather", order, axis=attrs.axis), order.cast(attrs.dtype or "int32")
    if attrs.ret_type == "both":
        return data.builder.pack([values, indices])
    return values if attrs.ret_type == "values" else indices


def _trilu(attrs: Settings, data: Term, k: Term) -> Term:
    data.builder.constrain("ranks", data.rank >= 2 and k.rank == 0)
    diagonal = counts(data, -1) - counts(data, -2)
    return diagonal.apply("greater_equal" if attrs.upper else "less_equal", k.cast("int64")).where(data, 0)


def _from_the_end(indices: Term, data: Term, axis: int) -> Term:
    """As int64, with the size of the axis added to each negative index."""
    indices = indices.cast("int64")
    return indices.apply("less", 0).where(indices + data.cast("int64").size_of(axis), indices)


def _scatter_elements(attrs: Settings, data: Term, indices: Term, updates: Term) -> Term:
    axis = axis_index(data.builder.constrain, attrs.axis, data.rank)
    data.builder.constrain("shapes", data.rank == indices.rank and same_shape(indices.shape, updates.shape))
    places = positions(data.cast("int64"))
    if others := [each for each in range(data.rank) if each != axis]:
        places = places.apply("slice_like", indices, axes=others)
    chosen = _from_the_end(indices, data, axis)
    targets = places.apply("gather", chosen, axis=axis).apply("expand_dims", axis=0)
    flat, mode = data.apply("reshape", newshape=[-1]), attrs.reduction
    if mode == "mean":
        data.builder.constrain("mean-of-floats", data.dtype in FLOATS)
        halves = updates.apply("zeros_like") + 0.5
        flat, mode = flat.apply("scatter_nd", targets, halves, mode="mul"), "add"
        updates *= halves.apply("power", _occurrences_from_here(chosen, axis).cast(updates.dtype))
    return flat.apply("scatter_nd", targets, updates, mode=mode).apply("reshape_like", data)


def _occurrences_from_here(indices: Term, axis: int) -> Term:
    """How often each index occurs from its own position to the end of the axis."""
    same = indices.apply("expand_dims", axis=axis + 1).apply("equal", indices.apply("expand_dims", axis=axis))
    is_later = counts(same, axis + 1).apply("greater_equal", counts(same, axis))
    return same.apply("logical_and", is_later).cast("int64").apply("sum", axis=(axis + 1,))


def _draw_scatter(source: Draw) -> Proposal:
    data = source.first(1, 3, 1)
    axis = source.axis(data.rank)
    shape = with_size(data.shape, axis, source.size())
    return [data, TensorType(shape, "int32"), TensorType(shape, data.dtype)], {"axis": axis}


def _adv_index(attrs: Settings, operands: Term) -> Term:
    data, *indices = operands
    are_indices = all(each.dtype in INTEGERS for each in indices)
    data.builder.constrain("indices", are_indices and 1 <= len(indices) <= data.rank)
    indices = [_from_the_end(each, data, axis) for axis, each in enumerate(indices)]
    like = sum(indices[1:], indices[0])
    stacked = data.builder.pack(each.apply("broadcast_to_like", like) for each in indices).apply("stack")
    return data.apply("gather_nd", stacked)


def _draw_adv_index(source: Draw) -> Proposal:
    data, shape = source.first(1, 3, 1), source.shape(0, 2)
    indices = [TensorType(source.shrunk(shape), "int32") for _ in range(source.integer(1, data.rank))]
    return [TupleType([data, *indices])], {}


def _reverse_sequence(attrs: Settings, data: Term, lengths: Term) -> Term:
    require = data.builder.constrain
    axis, batch = (axis_index(require, each, data.rank) for each in (attrs.seq_axis, attrs.batch_axis))
    require("lengths", axis != batch and same_shape(lengths.shape, (data.shape[batch],)))
    at, size = counts(data, axis), data.cast("int64").size_of(axis)
    length = along(lengths.cast("int64").apply("minimum", size), batch, data.rank)
    return data.apply("gather", at.apply("less", length).where(length - 1 - at, at), axis=axis)


def _draw_reverse_sequence(source: Draw) -> Proposal:
    data = source.first(2)
    batch = source.axis(data.rank)
    return [data, TensorType((data.shape[batch],), "int32")], {"batch_axis": batch}


def _never(*_: object) -> bool:
    return False


OPERATORS: Final = (
    composite(
        "sort",
        "The elements in order along an axis. NaN is greatest.",
        [Operand("data")],
        _sort,
        _AXIS,
        Attribute("is_ascend", Flag(), True, "Put the least first."),
        may_trap=_never,
    ),
    composite(
        "topk",
        "The `k` greatest elements along an axis, in order, and their indices. The first wins a tie.",
        [Operand("data")],
        _topk,
        Attribute("k", Integer(), 1, "How many. Below 1, all."),
        _AXIS,
        Attribute("ret_type", Choice("both", "values", "indices"), "both", "What the result holds."),
        Attribute("is_ascend", Flag(), False, "Take the least instead."),
        Attribute("dtype", Optional(Dtype(NUMBERS)), None, "The dtype of the indices, by default int32."),
        constraints={"enough": "`k` is at most the size of the axis."},
        may_trap=_never,
    ),
    composite(
        "trilu",
        "Keeps the elements on and above the `k`th diagonal of the last two axes. The others are 0.",
        [Operand("data"), Operand("k", INTEGERS)],
        _trilu,
        Attribute("upper", Flag(), True, "If false, keep those on and below it."),
        constraints={"ranks": "The data has at least two axes, and `k` is a scalar."},
        draw=lambda source: ([source.first(2), TensorType((), "int32")], {}),
    ),
    composite(
        "scatter_elements",
        "Combines each update into the data at its own position, with the index along `axis` taken from "
        "`indices`. A negative index counts from the end, and one out of range traps.",
        [
            Operand("data", NUMBERS),
            Operand("indices", INTEGERS, domain=lambda attrs, data, *_: (0, data.shape[attrs.axis] - 1)),
            Operand("updates", NUMBERS),
        ],
        _scatter_elements,
        Attribute("axis", Axis(), 0, "The axis that `indices` index."),
        Attribute(
            "reduction",
            Choice("update", "add", "mul", "min", "max", "mean"),
            "update",
            'How to combine. As in TVM, "mean" averages each update in turn with what is there.',
        ),
        constraints={
            "shapes": "`indices` has the data's rank and the shape of `updates`.",
            "mean-of-floats": 'With "mean" the data holds floats.',
            **AXIS_IN_RANGE,
        },
        draw=_draw_scatter,
    ),
    composite(
        "adv_index",
        "numpy's `data[i, j, ...]` for the tuple `(data, i, j, ...)`. An index out of range traps.",
        [Operand("operands", is_tuple=True, domain=lambda *_: (0, 1))],
        _adv_index,
        constraints={"indices": "Integer indices follow the data: at least one, and at most one per axis."},
        draw=_draw_adv_index,
    ),
    composite(
        "reverse_sequence",
        "For each index along `batch_axis`, reverses as many elements along `seq_axis` as `lengths` says.",
        [Operand("data"), Operand("lengths", INTEGERS)],
        _reverse_sequence,
        Attribute("seq_axis", Axis(), 1, "The axis to reverse."),
        Attribute("batch_axis", Axis(), 0, "The axis that `lengths` runs along."),
        constraints={"lengths": "The two axes differ, and there is a length per batch.", **AXIS_IN_RANGE},
        draw=_draw_reverse_sequence,
        may_trap=_never,
    ),
)
