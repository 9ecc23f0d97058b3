"""Operators that read at indices given by a tensor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Final

import numpy as np

from ..limits import MAX_RANK
from ..types import INTEGERS, SIGNED, Size, Tensor, TensorType
from .attributes import Attribute, Axis, Choice, Count, Optional
from .axes import AXIS_IN_RANGE, RANK_LIMIT, axis_index, with_size, without_axis
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .formula import Clamped, Index, Input, Lookup, Output, Scalar, named, unflatten, with_entry
from .numerics import checked_indices
from .sizes import UNKNOWN, best_known, product, same_shape
from .terms import Backward, Term
from .traits import index_map

COORDINATES: Final = {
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


def index_range(sizes: Sequence[int]) -> tuple[int, int]:
    """The least and the greatest index that is valid for all of these sizes."""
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


def _take_formula(attrs: Settings, out: Output, data: Input, indices: Input) -> Scalar:
    def picked(index: Sequence[Index], size: Size) -> Index:
        given = Lookup(indices[index])
        modes: dict[str, Index] = {"clip": Clamped(given, 0, size - 1), "wrap": given % size, "fast": given}
        return modes[attrs.mode]

    if attrs.axis is None:
        return data[unflatten(named("p", picked(out.at, product(data.shape))), data.shape)]
    axis, batch = attrs.axis % data.rank, _batch_dims(attrs, indices.rank)
    after = axis + indices.rank - batch
    position = picked(out.at[:batch] + out.at[axis:after], data.shape[axis])
    return data[[*out.at[:axis], position, *out.at[after:]]]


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
    return index_range([size]) if attrs.mode == "fast" else (-size - 1, 2 * size)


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


def _gather_formula(attrs: Settings, out: Output, data: Input, indices: Input) -> Scalar:
    return data[with_entry(out.at, attrs.axis, Lookup(indices[out.at]))]


def _gather(attrs: Settings, data: Tensor, indices: Tensor) -> Tensor:
    return np.take_along_axis(data, checked_indices("gather", indices, data.shape[attrs.axis]), attrs.axis)


def _draw_gather(source: Draw) -> Proposal:
    data = source.first(1)
    axis = source.axis(data.rank)
    return [data, TensorType(with_size(data.shape, axis, source.size()), source.dtype(SIGNED))], {
        "axis": axis
    }


def coordinate_count(require: Require, indices: TensorType, limit: int, stated: int | None = None) -> int:
    """The size of the first axis of `indices` as a Python int, since it decides a rank."""
    require("coordinates", indices.rank > 0 and limit > 0)
    size = stated if stated is not None and indices.shape[0] is UNKNOWN else indices.shape[0]
    require("coordinates", (size >= 1) & (size <= limit))
    return next(count for count in range(1, limit + 1) if size == count)


def _gather_nd_type(require: Require, attrs: Settings, data: TensorType, indices: TensorType) -> TensorType:
    batch = attrs.batch_dims
    require(
        "batch-sizes",
        batch < max(indices.rank, 1) and same_shape(data.shape[:batch], indices.shape[1 : batch + 1]),
    )
    count = coordinate_count(require, indices, data.rank - batch, attrs.index_rank)
    require("index-rank", attrs.index_rank in (None, count))
    shape = indices.shape[1:] + data.shape[batch + count :]
    require("rank-limit", len(shape) <= MAX_RANK)
    return TensorType(shape, data.dtype)


def checked_coordinates(name: str, indices: Tensor, sizes: Sequence[int]) -> list[Tensor]:
    return [checked_indices(name, np.asarray(row), size) for row, size in zip(indices, sizes, strict=False)]


def _gather_nd_formula(attrs: Settings, out: Output, data: Input, indices: Input) -> Scalar:
    place, rest = out.at[: indices.rank - 1], out.at[indices.rank - 1 :]
    coordinates = (
        Lookup(indices[[axis, *place]]) for axis in range(data.rank - attrs.batch_dims - len(rest))
    )
    return data[[*place[: attrs.batch_dims], *coordinates, *rest]]


def _gather_nd(attrs: Settings, data: Tensor, indices: Tensor) -> Any:
    batches = np.indices(indices.shape[1:], sparse=True)[: attrs.batch_dims]
    return data[*batches, *checked_coordinates("gather_nd", indices, data.shape[attrs.batch_dims :])]


def _draw_gather_nd(source: Draw) -> Proposal:
    data = source.first(1)
    batch = source.integer(0, data.rank - 1) if source.chance(40) else 0
    count = source.integer(1, data.rank - batch)
    indices = TensorType((count, *data.shape[:batch], *source.shape(0, 2)), source.dtype(INTEGERS))
    return [data, indices], {"batch_dims": batch, "index_rank": count if source.chance(30) else None}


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
        formula=_take_formula,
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
            Operand("indices", SIGNED, domain=lambda attrs, data, _: index_range([data.shape[attrs.axis]])),
        ),
        attributes=(Attribute("axis", Axis(), summary="The axis that is indexed."),),
        constraints={"same-rank": "The data and the indices have the same rank."}
        | AXIS_IN_RANGE
        | {"same-sizes": "They have equal sizes on every other axis."},
        relation=_gather_type,
        formula=_gather_formula,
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
                domain=lambda attrs, data, indices: index_range(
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
        | COORDINATES
        | {"index-rank": "`index_rank`, if given, is the number of coordinates."}
        | RANK_LIMIT,
        relation=_gather_nd_type,
        formula=_gather_nd_formula,
        kernel=_gather_nd,
        gradient=_reading_gradient("gather_nd"),
        may_trap=lambda *_: True,
        draw=_draw_gather_nd,
        traits=index_map(0),
    ),
)
