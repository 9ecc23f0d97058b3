"""Operators that write at indices given by a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from ..limits import MAX_RANK
from ..types import DTYPES, FLOATS, INTEGERS, NUMBERS, Size, Tensor, TensorType
from .attributes import Attribute, Axis, Choice, Dtype, Integer
from .axes import RANK_LIMIT, axis_index
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .formula import (
    Input,
    Lookup,
    Output,
    OverTheReals,
    Scalar,
    Within,
    cases,
    equals,
    flatten,
    index_value,
    reduce_over,
    unflatten,
    variables,
)
from .indexing import COORDINATES, checked_coordinates, coordinate_count, index_range, positions
from .numerics import convert, ordering_zeros, widened
from .precision import in_float32, sum_back
from .reductions import product_of_others
from .sizes import product, same_shape
from .terms import Backward, Term
from .traits import Fusion, Traits, index_map

_COMBINE: Final = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}


def _scatter_nd_type(
    require: Require, attrs: Settings, data: TensorType, indices: TensorType, updates: TensorType
) -> TensorType:
    require("same-dtype", data.dtype == updates.dtype)
    count = coordinate_count(require, indices, data.rank)
    require("updates-shape", same_shape(updates.shape, indices.shape[1:] + data.shape[count:]))
    return data


@OverTheReals
def _scatter_nd_formula(attrs: Settings, out: Output, data: Input, indices: Input, updates: Input) -> Scalar:
    place, sizes = variables("k", indices.rank - 1), indices.shape[1:]
    count, ranges = data.rank - updates.rank + len(place), dict(zip(place, sizes, strict=True))
    hits = [equals(Lookup(indices[[axis, *place]]), out.at[axis]) for axis in range(count)]
    if attrs.mode == "update":
        last = Lookup(
            reduce_over("maximum", ranges, index_value(flatten(place, sizes)), hits, -1).named("last")
        )
        update = updates[[*unflatten(last, sizes), *out.at[count:]]]
        return cases([Within(last, 0, product(sizes))], update, data[out.at])
    low, high = (
        (-np.inf, np.inf) if out.dtype in FLOATS else (np.iinfo(out.dtype).min, np.iinfo(out.dtype).max)
    )
    function, neutral = (
        _COMBINE[attrs.mode].__name__,
        {"add": 0, "mul": 1, "min": high, "max": low}[attrs.mode],
    )
    combined = reduce_over(function, ranges, updates[[*place, *out.at[count:]]], hits, neutral)
    return data[out.at].apply(function, combined)


def _scatter_nd(attrs: Settings, data: Tensor, indices: Tensor, updates: Tensor) -> Any:
    def scatter(start: Tensor, values: Tensor) -> Tensor:
        return _scatter(attrs, start, indices, values)

    if attrs.mode in ("min", "max"):
        return ordering_zeros(scatter)(data, updates)
    return scatter(widened(data), widened(updates)).astype(data.dtype, copy=False)


def _scatter(attrs: Settings, data: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    result, coordinates = data.copy(), checked_coordinates("scatter_nd", indices, data.shape)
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


def _one_hot_formula(attrs: Settings, out: Output, indices: Input, *values: Input) -> Scalar:
    index = list(out.at)
    at = index.pop(attrs.axis)
    return cases([equals(Lookup(indices[index]), at)], *(each[()].cast(out.dtype) for each in values))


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
                domain=lambda _, data, indices, __: index_range(data.shape[: indices.shape[0]]),
            ),
            Operand("updates", NUMBERS),
        ),
        attributes=(
            Attribute(
                "mode", Choice("update", *_COMBINE), "update", "How an update meets what is already there."
            ),
        ),
        constraints={"same-dtype": "`data` and `updates` have the same dtype."}
        | COORDINATES
        | {"updates-shape": "`updates` has the shape that `gather_nd(data, indices)` would have."},
        relation=_scatter_nd_type,
        formula=_scatter_nd_formula,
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
        formula=_one_hot_formula,
        kernel=_one_hot,
        gradient=_one_hot_gradient,
        draw=_draw_one_hot,
        traits=index_map(1, 2, converts=(1, 2), fusion=Fusion.OPAQUE),
    ),
)
