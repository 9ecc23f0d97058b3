"""Finding elements in a tensor, and putting a few into one."""

from __future__ import annotations

from typing import Any, Final

import numpy as np

from ..errors import Trap
from ..types import NUMBERS, SIGNED, Size, Tensor, TensorType
from .attributes import Attribute, Dtype, Flag, Integer, Shape
from .axes import SAME_DTYPE
from .composite import along, composite, count_to, counts
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .formula import Input, Output, Scalar, Variable, reduce_over
from .sizes import UNKNOWN, larger, product, same_shape, smaller
from .terms import Term
from .traits import Traits, index_map


def _argwhere(attrs: Settings, condition: Term) -> Term:
    flags = condition.cast("bool").cast("int64")
    flat = flags.apply("reshape", newshape=[-1])
    places = flat.apply("argsort", is_ascend=False).apply("take", count_to(flat.apply("sum")), axis=0)
    columns = []
    for axis in reversed(range(condition.rank)):
        columns.append(places % flags.size_of(axis))
        places //= flags.size_of(axis)
    # A first column, cut off again, gives `stack` something to stack for a scalar.
    rows = flags.builder.pack([places, *reversed(columns)]).apply("stack", axis=1)
    return rows.apply("nn.pad", 0, pad_width=[(0, 0), (-1, 0)]).cast("int32")


def _searchsorted_type(
    require: Require, attrs: Settings, sequence: TensorType, values: TensorType
) -> TensorType:
    require("same-dtype", sequence.dtype == values.dtype)
    require("batches", sequence.rank > 0 and values.rank > 0)
    require("batches", sequence.rank == 1 or same_shape(sequence.shape[:-1], values.shape[:-1]))
    return TensorType(values.shape, attrs.dtype)


def _searchsorted_formula(attrs: Settings, out: Output, sequence: Input, values: Input) -> Scalar:
    k = Variable("k")
    element = sequence[[*out.at[: sequence.rank - 1], k]]
    is_before = element.apply("less_equal" if attrs.right else "less", values[out.at])
    return reduce_over("add", {k: sequence.shape[-1]}, is_before.cast(out.dtype))


def _searchsorted(attrs: Settings, sequence: Tensor, values: Tensor) -> Any:
    if not (sequence[..., :-1] <= sequence[..., 1:]).all():
        raise Trap("searchsorted: the sequence does not ascend")
    sequence = np.broadcast_to(sequence, (*values.shape[:-1], sequence.shape[-1]))
    low, high = np.zeros(values.shape, np.int64), np.full(values.shape, sequence.shape[-1])
    while (is_open := low < high).any():
        middle = (low + high) // 2
        found = np.take_along_axis(sequence, middle * is_open, -1)
        is_before = is_open & (found <= values if attrs.right else found < values)
        low, high = np.where(is_before, middle + 1, low), np.where(is_before, high, middle)
    return low.astype(attrs.dtype)


def _draw_searchsorted(source: Draw) -> Proposal:
    sequence = source.first(1, 3)
    batch = sequence.shape[:-1] or source.shape(0, 1)
    return [sequence, TensorType((*batch, source.size()), sequence.dtype)], {}


def _unique(attrs: Settings, data: Term) -> Term:
    data.builder.constrain("vector", data.rank == 1)
    order, at = data.apply("argsort"), counts(data, 0)
    ascending, size, zeros = data.apply("gather", order, axis=0), at.size_of(0), at.apply("zeros_like")
    before = ascending.apply("gather", (at - 1).apply("maximum", 0), axis=0)
    starts = ascending.apply("not_equal", before).apply("logical_or", at.apply("equal", 0)).cast("int64")
    groups = (starts.apply("cumsum", axis=0) - 1).apply("gather", order.apply("argsort"), axis=0)
    firsts = (zeros + size).apply("scatter_nd", groups.apply("expand_dims", axis=0), at, mode="min")
    if not attrs.sorted:
        groups = firsts.apply("argsort").apply("argsort").apply("gather", groups, axis=0)
        firsts = firsts.apply("sort")
    values = firsts.apply("less", size).where(
        data.apply("gather", firsts.apply("minimum", size - 1), axis=0), 0
    )
    fields = [firsts, groups, starts.apply("sum", keepdims=True)]
    if attrs.return_counts:
        fields.append(zeros.apply("scatter_nd", groups.apply("expand_dims", axis=0), zeros + 1, mode="add"))
    return data.builder.pack([values, *(each.cast("int32") for each in fields)])


def require_sparse(require: Require, rank: int, *types: TensorType) -> None:
    """Requires the constraints of `sparse_to_dense`, for a result of this rank."""
    indices, values, default = types
    require("same-dtype", values.dtype == default.dtype)
    require("places", rank > 0 and indices.rank <= 2 and product(indices.shape[1:]) == rank)
    require("values", default.rank == 0 and (not values.rank or same_shape(values.shape, indices.shape[:1])))


def _sparse_type(require: Require, attrs: Settings, *types: TensorType) -> TensorType:
    require_sparse(require, len(attrs.output_shape), *types)
    return TensorType(attrs.output_shape, types[1].dtype)


def dense_like(like: Term, indices: Term, values: Term, default: Term) -> Term:
    """`sparse_to_dense` to the shape of `like`, which is int64."""
    rows = indices.cast("int64")
    rows = rows if rows.rank == 2 else rows.apply("expand_dims", axis=-1, num_newaxis=2 - rows.rank)
    places, inside = like.scalar(0), like.builder.constant(True, "bool")
    for axis in range(like.rank):
        index, size = rows.apply("take", axis, axis=1), like.size_of(axis)
        fits = index.apply("greater_equal", 0).apply("logical_and", index.apply("less", size))
        places, inside = places * size + index, inside.apply("logical_and", fits)
    # Position 0 takes what is out of range, and the result's elements follow it.
    room = like.apply("reshape", newshape=[-1]).apply("nn.pad", 0, pad_width=[(1, 0)]).cast(values.dtype)
    targets = inside.where(places + 1, 0)
    updates = values.apply("broadcast_to_like", targets.cast(values.dtype))
    filled = default.apply("broadcast_to_like", room)
    written = filled.apply("scatter_nd", targets.apply("expand_dims", axis=0), updates)
    return written.apply("nn.pad", 0, pad_width=[(-1, 0)]).apply("reshape_like", like.cast(values.dtype))


def _sparse_to_dense(attrs: Settings, indices: Term, values: Term, default: Term) -> Term:
    like = indices.builder.call("zeros", shape=attrs.output_shape, dtype="int64")
    return dense_like(like, indices, values, default)


def draw_sparse(source: Draw) -> Proposal:
    indices, dtype = source.first(0, 2, 1), source.dtype(NUMBERS)
    shape = [source.integer(1, 3) for _ in range(product(indices.shape[1:2]))]
    return [indices, TensorType(indices.shape[:1], dtype), TensorType((), dtype)], {"output_shape": (*shape,)}


def _longest_diagonal(k1: Size, k2: Size, rows: Size, columns: Size) -> Size:
    return smaller(rows + smaller(k2, 0), columns - larger(k1, 0))


def _set_diag_type(require: Require, attrs: Settings, data: TensorType, diagonal: TensorType) -> TensorType:
    require("same-dtype", data.dtype == diagonal.dtype)
    require("band", data.rank >= 2 and attrs.k1 <= attrs.k2)
    *batch, rows, columns = data.shape
    require("band", (-rows < attrs.k1) & (attrs.k2 < columns) & (rows > 0) & (columns > 0))
    several = [] if attrs.k1 == attrs.k2 else [attrs.k2 - attrs.k1 + 1]
    wanted = (*batch, *several, _longest_diagonal(attrs.k1, attrs.k2, rows, columns))
    require("diagonals", same_shape(diagonal.shape, wanted))
    return data


def _matrix_set_diag(attrs: Settings, data: Term, diagonal: Term) -> Term:
    i, j = along(data.builder.iota(data.shape[-2], "int64"), 0, 2), data.builder.iota(data.shape[-1], "int64")
    k, longest = j - i, diagonal.shape[-1]
    length = (i.size_of(0) + k.apply("minimum", 0)).apply("minimum", j.size_of(0) - k.apply("maximum", 0))
    aligns = (k.scalar(int(each)) for each in (attrs.super_diag_right_align, attrs.sub_diag_right_align))
    gap = k.apply("greater_equal", 0).where(*aligns) * (longest - length)
    if diagonal.rank == data.rank:
        diagonal = diagonal.apply("reshape", newshape=(*[0] * (data.rank - 2), -3))
    read = diagonal.apply("take", (attrs.k2 - k) * longest + i.apply("minimum", j) + gap, axis=-1)
    in_band = k.apply("greater_equal", attrs.k1).apply("logical_and", k.apply("less_equal", attrs.k2))
    return in_band.where(read, data)


def _draw_set_diag(source: Draw) -> Proposal:
    data = source.first(2, 3, 1)
    *batch, rows, columns = data.shape
    k1, k2 = sorted(source.integer(1 - rows, columns - 1) for _ in range(2))
    shape = (*batch, *([] if k1 == k2 else [k2 - k1 + 1]), _longest_diagonal(k1, k2, rows, columns))
    return [data, TensorType(shape, data.dtype)], {"k1": k1, "k2": k2}


OPERATORS: Final = (
    composite(
        "argwhere",
        "The indices of the elements that are not zero, one row each, in row-major order.",
        [Operand("condition")],
        _argwhere,
        relation=lambda require, attrs, condition: TensorType((UNKNOWN, condition.rank), "int32"),
        may_trap=lambda *_: False,
        traits=Traits(exact=True, piecewise_constant_in=(0,)),
    ),
    Operator(
        name="searchsorted",
        summary="For each value, how many elements along the last axis of `sorted_sequence` are less. It "
        "traps if they do not ascend.",
        operands=(Operand("sorted_sequence", NUMBERS), Operand("values", NUMBERS)),
        attributes=(
            Attribute("right", Flag(), False, "Count the elements that equal the value too."),
            Attribute("dtype", Dtype(("int32", "int64")), "int32", "The result's dtype."),
        ),
        constraints={
            **SAME_DTYPE,
            "batches": "Neither operand is a scalar. The sequence is a vector, or all but its last size are "
            "those of the values.",
        },
        relation=_searchsorted_type,
        formula=_searchsorted_formula,
        kernel=_searchsorted,
        may_trap=lambda *_: True,
        gradient=lambda call, sequence, values: [None, None],
        draw=_draw_searchsorted,
        traits=Traits(exact=True, piecewise_constant_in=(0, 1)),
        listed=False,
        specialised=True,
    ),
    composite(
        "unique",
        "The distinct elements, where each first occurs, which of them each element is, how many there are, "
        "and perhaps how often each occurs. The lists keep the data's length: the first occurrences are "
        "filled up with that length, and the others with 0.",
        [Operand("data", NUMBERS)],
        _unique,
        Attribute("sorted", Flag(), True, "If false, they are in the order of their first occurrences."),
        Attribute("return_counts", Flag(), False, "Give the fifth field."),
        constraints={"vector": "The data is a vector."},
        may_trap=lambda *_: False,
        traits=Traits(exact=True),
    ),
    composite(
        "sparse_to_dense",
        "A tensor of `default_value`, with `sparse_values` at `sparse_indices`. The last value for a place "
        "counts, and an index out of range is ignored.",
        [
            Operand("sparse_indices", SIGNED, domain=lambda *_: (0, 2)),
            Operand("sparse_values", NUMBERS),
            Operand("default_value", NUMBERS),
        ],
        _sparse_to_dense,
        Attribute("output_shape", Shape(), summary="The result's shape."),
        constraints={
            "same-dtype": "The values and the default have the same dtype.",
            "places": "The indices are a matrix with a column for each axis of the result. For a vector, "
            "they may be a vector or a scalar.",
            "values": "The default is a scalar. The values are one too, or there is one for each place.",
        },
        relation=_sparse_type,
        draw=draw_sparse,
        may_trap=lambda *_: False,
        traits=index_map(1, 2),
    ),
    composite(
        "matrix_set_diag",
        "Replaces the diagonals from `k1` to `k2` of the last two axes. `diagonal` lists them from the "
        "highest down, each padded to the length of the longest.",
        [Operand("data"), Operand("diagonal")],
        _matrix_set_diag,
        Attribute("k1", Integer(), 0, "The lowest diagonal. Those above the main one are positive."),
        Attribute("k2", Integer(), 0, "The highest diagonal."),
        Attribute("super_diag_right_align", Flag(), True, "A short upper diagonal is padded at its start."),
        Attribute("sub_diag_right_align", Flag(), False, "A short lower diagonal is padded at its start."),
        constraints={
            **SAME_DTYPE,
            "band": "The data holds matrices that are not empty and have both diagonals, and `k1 <= k2`.",
            "diagonals": "`diagonal` has the data's batch sizes, then the number of diagonals if there are "
            "several, then the length of the longest.",
        },
        relation=_set_diag_type,
        draw=_draw_set_diag,
        may_trap=lambda *_: False,
        traits=index_map(0, 1),
    ),
)
