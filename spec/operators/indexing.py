"""Operators that read or write at indices given by a tensor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Final

import numpy as np

from ..limits import MAX_RANK
from ..types import DTYPES, INTEGERS, NUMBERS, SIGNED, Size, Tensor, TensorType
from .attributes import Attribute, Axis, Choice, Count, Dtype, Integer, Optional
from .axes import AXIS_IN_RANGE, RANK_LIMIT, axis_index, with_size, without_axis
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .numerics import checked_indices, convert, ordering_zeros, widened
from .precision import in_float32, sum_back
from .reductions import product_of_others
from .sizes import UNKNOWN, best_known, product, same_shape
from .terms import Backward, Term
from .traits import Fusion, Traits, index_map

_COMBINE: Final = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
_COORDINATES: Final = {
    "coordinates": "`indices` has a first axis, whose size is from 1 to the number of axes that can be "
    "indexed."
}


def positions(like: Term) -> Term:
    """Each element's position in row-major order, as int64."""
    return like.apply("ones_like").apply("cumsum", dtype="int64", exclusive=True).apply("reshape_like", like)


def scatter_back(gradient: Term, origins: Term, data: Term) -> Term:
    """Add each element of `gradient` to zeros like `data`, at the row-major position that `origins` gives."""
    zeros = data.apply("zeros_like").apply("reshape", newshape=[-1])
    return zeros.apply("scatter_nd", origins.apply("expand_dims", axis=0), gradient, mode="add").apply(
        "reshape_like", data
    )


def _reading_gradient(name: str) -> Callable[[Backward, Term, Term], list[Term | None]]:
    """The same call, on the positions of the data's elements, tells where each result came from."""

    def gradient(call: Backward, data: Term, indices: Term) -> list[Term | None]:
        origins = positions(data).apply(name, indices, **vars(call.attrs))
        return [scatter_back(call.upstream, origins, data), None]

    return gradient


def _below(sizes: Sequence[int]) -> tuple[int, int]:
    return 0, max(min(sizes, default=1) - 1, 0)


def _batch_dims(attrs: Settings, index_rank: int) -> int:
    return int(attrs.batch_dims + index_rank if attrs.batch_dims < 0 else attrs.batch_dims)


def _take_type(require: Require, attrs: Settings, data: TensorType, indices: TensorType) -> TensorType:
    if attrs.axis is None:
        require("batch-dims", attrs.batch_dims == 0)
        return TensorType(indices.shape, data.dtype)
    axis, batch = axis_index(require, attrs.axis, data.rank), _batch_dims(attrs, indices.rank)
    require("batch-dims", 0 <= batch <= min(axis, indices.rank))
    require("batch-sizes", same_shape(data.shape[:batch], indices.shape[:batch]))
    shape = data.shape[:axis] + indices.shape[batch:] + data.shape[axis + 1 :]
    require("rank-limit", len(shape) <= MAX_RANK)
    return TensorType(shape, data.dtype)


def _take_indices(mode: str, indices: Tensor, size: int) -> Tensor:
    if mode == "fast" or size == 0:
        return checked_indices("take", indices, size)
    wide = indices.astype(np.uint64 if indices.dtype.kind == "u" else np.int64)
    return np.asarray(wide % size if mode == "wrap" else np.minimum(np.maximum(wide, 0), size - 1), np.int64)


def _take(attrs: Settings, data: Tensor, indices: Tensor) -> Any:
    data, axis = (data.ravel(), 0) if attrs.axis is None else (data, attrs.axis % data.ndim)
    batch, size = _batch_dims(attrs, indices.ndim), data.shape[axis]
    shape = data.shape[:axis] + indices.shape[batch:] + data.shape[axis + 1 :]
    if 0 in shape:
        return np.empty(shape, data.dtype)
    found = _take_indices(attrs.mode, indices, size)
    if batch == 0:
        return np.take(data, found, axis)
    batches = product(data.shape[:batch])
    blocks = data.reshape(batches, -1, size, product(data.shape[axis + 1 :]))
    return np.take_along_axis(blocks, found.reshape(batches, 1, -1, 1), 2).reshape(shape)


def _take_domain(attrs: Settings, data: TensorType, indices: TensorType) -> tuple[int, int]:
    size = product(data.shape) if attrs.axis is None else data.shape[attrs.axis]
    return _below([size]) if attrs.mode == "fast" else (-size - 1, 2 * size)


def _take_may_trap(attrs: Settings, data: TensorType, indices: TensorType) -> bool:
    return attrs.mode == "fast" or not all(isinstance(size, int) and size > 0 for size in data.shape)


def _draw_take(source: Draw) -> Proposal:
    data = source.first(1, 3)
    axis = source.axis(data.rank) if source.chance(80) else None
    batch = source.integer(0, axis % data.rank) if axis is not None and source.chance(50) else 0
    indices = TensorType(data.shape[:batch] + source.shape(0, 2), source.dtype(INTEGERS))
    from_end = 0 < batch < indices.rank and source.chance(25)
    return [data, indices], {"axis": axis, "batch_dims": batch - indices.rank * from_end}


def _gather_type(require: Require, attrs: Settings, data: TensorType, indices: TensorType) -> TensorType:
    require("same-rank", data.rank == indices.rank)
    axis = axis_index(require, attrs.axis, data.rank)
    require("same-sizes", same_shape(without_axis(data.shape, axis), without_axis(indices.shape, axis)))
    shape = list(map(best_known, indices.shape, data.shape))
    return TensorType(with_size(shape, axis, indices.shape[axis]), data.dtype)


def _gather(attrs: Settings, data: Tensor, indices: Tensor) -> Tensor:
    return np.take_along_axis(data, checked_indices("gather", indices, data.shape[attrs.axis]), attrs.axis)


def _draw_gather(source: Draw) -> Proposal:
    data = source.first(1)
    axis = source.axis(data.rank)
    return [data, TensorType(with_size(data.shape, axis, source.size()), source.dtype(SIGNED))], {
        "axis": axis
    }


def _coordinate_count(require: Require, indices: TensorType, limit: int, stated: int | None = None) -> int:
    """The size of the first axis of `indices` as a Python int, since it decides a rank."""
    require("coordinates", indices.rank > 0)
    size = stated if stated is not None and indices.shape[0] is UNKNOWN else indices.shape[0]
    require("coordinates", (size >= 1) & (size <= limit))
    return next(count for count in range(1, limit + 1) if size == count)


def _gather_nd_type(require: Require, attrs: Settings, data: TensorType, indices: TensorType) -> TensorType:
    batch = attrs.batch_dims
    require(
        "batch-sizes",
        batch < max(indices.rank, 1) and same_shape(data.shape[:batch], indices.shape[1 : batch + 1]),
    )
    count = _coordinate_count(require, indices, data.rank - batch, attrs.index_rank)
    require("index-rank", attrs.index_rank in (None, count))
    shape = indices.shape[1:] + data.shape[batch + count :]
    require("rank-limit", len(shape) <= MAX_RANK)
    return TensorType(shape, data.dtype)


def _coordinates(name: str, indices: Tensor, sizes: Sequence[int]) -> list[Tensor]:
    return [checked_indices(name, np.asarray(row), size) for row, size in zip(indices, sizes, strict=False)]


def _gather_nd(attrs: Settings, data: Tensor, indices: Tensor) -> Any:
    batches = np.indices(indices.shape[1:], sparse=True)[: attrs.batch_dims]
    return data[*batches, *_coordinates("gather_nd", indices, data.shape[attrs.batch_dims :])]


def _draw_gather_nd(source: Draw) -> Proposal:
    data = source.first(1)
    batch = source.integer(0, data.rank - 1) if source.chance(40) else 0
    count = source.integer(1, data.rank - batch)
    indices = TensorType((count, *data.shape[:batch], *source.shape(0, 2)), source.dtype(INTEGERS))
    return [data, indices], {"batch_dims": batch, "index_rank": count if source.chance(30) else None}


def _scatter_nd_type(
    require: Require, attrs: Settings, data: TensorType, indices: TensorType, updates: TensorType
) -> TensorType:
    require("same-dtype", data.dtype == updates.dtype)
    count = _coordinate_count(require, indices, data.rank)
    require("updates-shape", same_shape(updates.shape, indices.shape[1:] + data.shape[count:]))
    return data


def _scatter_nd(attrs: Settings, data: Tensor, indices: Tensor, updates: Tensor) -> Any:
    def scatter(start: Tensor, values: Tensor) -> Tensor:
        return _scatter(attrs, start, indices, values)

    if attrs.mode in ("min", "max"):
        return ordering_zeros(scatter)(data, updates)
    return scatter(widened(data), widened(updates)).astype(data.dtype, copy=False)


def _scatter(attrs: Settings, data: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    result, coordinates = data.copy(), _coordinates("scatter_nd", indices, data.shape)
    if not updates.size:
        return result
    places = np.ravel(np.ravel_multi_index(coordinates, data.shape[: len(indices)]))
    rows = updates.reshape(len(places), -1)
    targets = result.reshape(-1, rows.shape[1])
    if attrs.mode == "update":
        # numpy does not promise which of two writes to one place is kept.
        distinct, last = np.unique(places[::-1], return_index=True)
        targets[distinct] = rows[::-1][last]
    elif rows.shape[1] == 1:
        # Many times faster on vectors.
        _COMBINE[attrs.mode].at(targets[:, 0], places, rows[:, 0])
    else:
        _COMBINE[attrs.mode].at(targets, places, rows)
    return result


def _scatter_nd_terms(attrs: Settings, data: Sequence[int], indices: Sequence[int], _: Sequence[int]) -> Size:
    return 1 + product(indices[1:]) if attrs.mode in ("add", "mul") else 1


def _scatter_nd_gradient(call: Backward, data: Term, indices: Term, updates: Term) -> list[Term | None]:
    g, mode = call.upstream, call.attrs.mode

    def read(whole: Term) -> Term:
        return whole.apply("gather_nd", indices)

    def written(start: Term, values: Term, how: str) -> Term:
        return start.apply("scatter_nd", indices, values, mode=how)

    if mode == "add":
        return [g, None, read(g)]
    zeros, ones = data.apply("zeros_like"), data.apply("ones_like")
    if mode == "update":
        ids = positions(updates)
        survives = read(written(zeros.cast("int64"), ids, mode)).apply("equal", ids)
        return [written(g, updates.apply("zeros_like"), mode), None, survives.where(read(g), 0)]
    if mode == "mul":
        others = product_of_others(
            updates,
            lambda each: read(written(zeros.cast("float64"), each, "add")),
            lambda each: read(written(ones.cast("float64"), each, mode)),
        )
        scaled = read(g.cast("float64") * data.cast("float64")) * others
        return [written(g, updates, mode), None, scaled.cast(g.dtype)]
    data_wins, update_wins = data.apply("equal", call.result), updates.apply("equal", read(call.result))
    share = g / written(data_wins.cast(g.dtype), update_wins.cast(g.dtype), "add")
    return [data_wins.where(share, 0), None, update_wins.where(read(share), 0)]


def _draw_scatter_nd(source: Draw) -> Proposal:
    data = source.first(1, 3)
    count, places = source.integer(1, data.rank), source.shape(0, 2)
    indices = TensorType((count, *places), source.dtype(INTEGERS))
    return [data, indices, TensorType(places + data.shape[count:], data.dtype)], {}


def _one_hot_type(require: Require, attrs: Settings, indices: TensorType, *values: TensorType) -> TensorType:
    require("scalar-values", all(each.rank == 0 for each in values))
    axis = axis_index(require, attrs.axis, indices.rank + 1)
    require("rank-limit", indices.rank < MAX_RANK)
    shape: tuple[Size, ...] = (*indices.shape[:axis], attrs.depth, *indices.shape[axis:])
    return TensorType(shape, attrs.dtype)


def _one_hot(attrs: Settings, indices: Tensor, on_value: Tensor, off_value: Tensor) -> Tensor:
    classes = np.arange(attrs.depth if indices.size else 1)
    hot = np.broadcast_to(indices[..., None] == classes, (*indices.shape, attrs.depth))
    return np.where(
        np.moveaxis(hot, -1, attrs.axis), convert(on_value, attrs.dtype), convert(off_value, attrs.dtype)
    )


def _one_hot_gradient(call: Backward, indices: Term, on_value: Term, off_value: Term) -> list[Term | None]:
    truths = (call.builder.constant(each, "bool") for each in (True, False))
    hot = indices.apply("one_hot", *truths, depth=call.attrs.depth, axis=call.attrs.axis, dtype="bool")
    on, off = hot.where(call.upstream, 0), hot.where(0, call.upstream)
    return [None, sum_back(on, on_value), sum_back(off, off_value)]


def _draw_one_hot(source: Draw) -> Proposal:
    value = TensorType((), source.dtype(DTYPES))
    return [source.first(0, 3), value, value], {} if source.chance(20) else {"dtype": value.dtype}


OPERATORS = (
    Operator(
        name="take",
        summary="Picks slices along an axis: that axis is replaced by the axes of `indices`. Picking from an "
        "empty axis traps.",
        operands=(Operand("data"), Operand("indices", INTEGERS, domain=_take_domain)),
        attributes=(
            Attribute("batch_dims", Axis(), 0, "How many leading axes the data and the indices share."),
            Attribute(
                "axis", Optional(Axis()), None, "The axis to pick along. None flattens the data first."
            ),
            Attribute(
                "mode",
                Choice("clip", "wrap", "fast"),
                "clip",
                'An index out of range, or negative, is clamped, taken modulo the size, or with "fast" '
                "traps.",
            ),
        ),
        constraints=AXIS_IN_RANGE
        | {
            "batch-dims": "The batch axes are axes of `indices`, and come before `axis`.",
            "batch-sizes": "The data and the indices have equal sizes on the batch axes.",
        }
        | RANK_LIMIT,
        relation=_take_type,
        kernel=_take,
        gradient=_reading_gradient("take"),
        may_trap=_take_may_trap,
        draw=_draw_take,
        traits=index_map(0),
    ),
    Operator(
        name="gather",
        summary="For each element of `indices`, the data's element at the same place, but with that element "
        "as its index along `axis`. An index out of range, or negative, traps.",
        operands=(
            Operand("data"),
            Operand("indices", SIGNED, domain=lambda attrs, data, _: _below([data.shape[attrs.axis]])),
        ),
        attributes=(Attribute("axis", Axis(), summary="The axis that is indexed."),),
        constraints={"same-rank": "The data and the indices have the same rank."}
        | AXIS_IN_RANGE
        | {"same-sizes": "They have equal sizes on every other axis."},
        relation=_gather_type,
        kernel=_gather,
        gradient=_reading_gradient("gather"),
        may_trap=lambda *_: True,
        draw=_draw_gather,
        traits=index_map(0),
    ),
    Operator(
        name="gather_nd",
        summary="Picks slices by coordinates, which run along the first axis of `indices`. An index out of "
        "range, or negative, traps.",
        operands=(
            Operand("data"),
            Operand(
                "indices",
                INTEGERS,
                domain=lambda attrs, data, indices: _below(
                    data.shape[attrs.batch_dims :][: indices.shape[0]]
                ),
            ),
        ),
        attributes=(
            Attribute(
                "batch_dims", Count(), 0, "How many leading axes of the data are batches, not indexed."
            ),
            Attribute(
                "index_rank", Optional(Count(1)), None, "The number of coordinates, if that size is `?`."
            ),
        ),
        constraints={
            "batch-sizes": "The sizes of `indices` after the first begin with the data's batch sizes."
        }
        | _COORDINATES
        | {"index-rank": "`index_rank`, if given, is the number of coordinates."}
        | RANK_LIMIT,
        relation=_gather_nd_type,
        kernel=_gather_nd,
        gradient=_reading_gradient("gather_nd"),
        may_trap=lambda *_: True,
        draw=_draw_gather_nd,
        traits=index_map(0),
    ),
    Operator(
        name="scatter_nd",
        summary="`data` with `updates` written at the places that `gather_nd` would read, in row-major "
        "order. "
        'An index out of range, or negative, traps. "min" and "max" are `minimum` and `maximum`, and '
        "their ties split the gradient evenly.",
        operands=(
            Operand("data", NUMBERS),
            Operand(
                "indices",
                INTEGERS,
                domain=lambda _, data, indices, __: _below(data.shape[: indices.shape[0]]),
            ),
            Operand("updates", NUMBERS),
        ),
        attributes=(
            Attribute(
                "mode", Choice("update", *_COMBINE), "update", "How an update meets what is already there."
            ),
        ),
        constraints={"same-dtype": "`data` and `updates` have the same dtype."}
        | _COORDINATES
        | {"updates-shape": "`updates` has the shape that `gather_nd(data, indices)` would have."},
        relation=_scatter_nd_type,
        kernel=_scatter_nd,
        gradient=in_float32("scatter_nd", _scatter_nd_gradient),
        may_trap=lambda *_: True,
        draw=_draw_scatter_nd,
        traits=Traits(terms=_scatter_nd_terms, wraps=True),
    ),
    Operator(
        name="one_hot",
        summary="Along a new axis, `on_value` at each index and `off_value` elsewhere, both cast to "
        "`dtype`. An index out of range, or negative, gives `off_value` throughout.",
        operands=(
            Operand("indices", INTEGERS, domain=lambda attrs, *_: (-1, attrs.depth)),
            Operand("on_value"),
            Operand("off_value"),
        ),
        attributes=(
            Attribute("depth", Integer(minimum=1), 1, "The size of the new axis."),
            Attribute("axis", Axis(extra=1), -1, "The new axis, among the result's."),
            Attribute("dtype", Dtype(), summary="The result's dtype."),
        ),
        constraints={
            "scalar-values": "`on_value` and `off_value` are scalars.",
            "axis-in-range": "For indices of rank r, `axis` is from -r - 1 to r.",
        }
        | RANK_LIMIT,
        relation=_one_hot_type,
        kernel=_one_hot,
        gradient=_one_hot_gradient,
        draw=_draw_one_hot,
        traits=index_map(1, 2, converts=(1, 2), fusion=Fusion.OPAQUE),
    ),
)
