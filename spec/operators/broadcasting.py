"""Broadcasting, and its adjoint, which sums over the broadcast axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Final

import numpy as np

from ..types import INTEGERS, NUMBERS, Size, Tensor, TensorType
from .attributes import Attribute, Dtype, Optional, Shape
from .axes import SAME_DTYPE, broadcasts_to, padded
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .formula import Index, Input, Output, OverTheReals, Scalar, Variable, choose, reduce_over
from .numerics import total
from .sizes import product, same_shape, select
from .terms import Backward, Term
from .traits import Fusion, Traits, index_map, linear

_EXPANDS: Final = {
    "expands": "The target has at least the data's rank, and each size of the data is 1 or the target's, "
    "with the shapes aligned at their last axes."
}
_COLLAPSES: Final = {
    "collapses": "The target has at most the data's rank, and each of its sizes is 1 or the data's, with the "
    "shapes aligned at their last axes."
}
_OWN_DTYPE: Final = {"own-dtype": "`dtype`, if given, is the data's."}
_TARGET: Final = (
    Attribute("shape", Shape(), summary="The result's shape."),
    Attribute("dtype", Optional(Dtype()), None, "The data's dtype, which TVM may record here."),
)


def _broadcast_to_type(require: Require, attrs: Settings, data: TensorType) -> TensorType:
    require("own-dtype", attrs.dtype in (None, data.dtype))
    require("expands", broadcasts_to(data.shape, attrs.shape))
    return TensorType(attrs.shape, data.dtype)


def _broadcast_to_like_type(
    require: Require, attrs: Settings, data: TensorType, like: TensorType
) -> TensorType:
    require("same-dtype", data.dtype == like.dtype)
    require("expands", broadcasts_to(data.shape, like.shape))
    return like


def _collapse_sum_to_type(
    require: Require, attrs: Settings, data: TensorType, shape: TensorType
) -> TensorType:
    require("own-dtype", attrs.dtype in (None, data.dtype))
    require("shape-operand", same_shape(shape.shape, [len(attrs.shape)]))
    require("collapses", broadcasts_to(attrs.shape, data.shape))
    return TensorType(attrs.shape, data.dtype)


def _collapse_sum_like_type(
    require: Require, attrs: Settings, data: TensorType, like: TensorType
) -> TensorType:
    require("same-dtype", data.dtype == like.dtype)
    require("collapses", broadcasts_to(like.shape, data.shape))
    return like


def _collapsed_axes(large: Sequence[int], small: Sequence[int]) -> list[int]:
    return [axis for axis, size in enumerate(padded(small, len(large))) if size != large[axis]]


def _broadcast_formula(attrs: Settings, out: Output, data: Input, *like: Input) -> Scalar:
    return data.broadcast(out.at, out.shape)


@OverTheReals
def _collapse_formula(attrs: Settings, out: Output, data: Input, target: Input) -> Scalar:
    index: list[Index] = [*[0] * (data.rank - len(out.at)), *out.at]
    ranges = {}
    for axis, (kept, size) in enumerate(zip(padded(out.shape, data.rank), data.shape, strict=True)):
        if (kept == size) is not True:
            k = Variable(f"k{axis}")
            index[axis], ranges[k] = choose(kept == 1, k, index[axis]), select(kept == 1, size, 1)
    return reduce_over("add", ranges, data[index])


def _collapse(data: Tensor, shape: Sequence[int]) -> Any:
    return total(data, _collapsed_axes(data.shape, shape)).reshape(shape)


def _collapse_traits(target: Callable[[Settings, Sequence[int]], Sequence[int]]) -> Traits:
    def terms(attrs: Settings, data: Sequence[int], second: Sequence[int]) -> Size:
        return product(data[axis] for axis in _collapsed_axes(data, target(attrs, second)))

    return linear(0, type_only=(1,), terms=terms, wraps=True, fusion=Fusion.REDUCTION)


def _collapse_gradient(call: Backward, data: Term, target: Term) -> list[Term | None]:
    return [call.upstream.broadcast_to(data), None]


def _draw_broadcast_to(source: Draw) -> Proposal:
    data = source.first()
    return [data], {"shape": source.grown(data.shape), "dtype": source.pick((None, None, data.dtype))}


def _draw_broadcast_to_like(source: Draw) -> Proposal:
    data = source.first()
    return [data, TensorType(source.grown(data.shape), data.dtype)], {}


def _draw_collapse_sum_to(source: Draw) -> Proposal:
    data = source.first()
    shape = source.shrunk(data.shape)
    operands = [data, TensorType([len(shape)], source.dtype(INTEGERS))]
    return operands, {"shape": shape, "dtype": source.pick((None, None, data.dtype))}


def _draw_collapse_sum_like(source: Draw) -> Proposal:
    data = source.first()
    return [data, TensorType(source.shrunk(data.shape), data.dtype)], {}


OPERATORS = (
    Operator(
        name="broadcast_to",
        summary="Repeats `data` along new leading axes and axes of size 1, to the given shape.",
        operands=(Operand("data"),),
        attributes=_TARGET,
        constraints=_OWN_DTYPE | _EXPANDS,
        relation=_broadcast_to_type,
        formula=_broadcast_formula,
        kernel=lambda attrs, data: np.broadcast_to(data, attrs.shape),
        gradient=lambda call, data: [call.upstream.collapse_to(data)],
        draw=_draw_broadcast_to,
        traits=index_map(0),
    ),
    Operator(
        name="broadcast_to_like",
        summary="`broadcast_to` the shape of `like`, whose elements do not matter.",
        operands=(Operand("data"), Operand("like")),
        constraints=SAME_DTYPE | _EXPANDS,
        relation=_broadcast_to_like_type,
        formula=_broadcast_formula,
        kernel=lambda attrs, data, like: np.broadcast_to(data, like.shape),
        gradient=lambda call, data, like: [call.upstream.collapse_to(data), None],
        draw=_draw_broadcast_to_like,
        traits=index_map(0, type_only=(1,)),
    ),
    Operator(
        name="collapse_sum_to",
        summary="Sums `data` over the axes along which the given shape would broadcast to it. The attribute "
        "`shape` decides; TVM repeats it in the second operand, whose elements do not matter.",
        operands=(Operand("data", NUMBERS), Operand("shape", INTEGERS)),
        attributes=_TARGET,
        constraints=_OWN_DTYPE
        | {"shape-operand": "The second operand is a vector with one element per axis of the result."}
        | _COLLAPSES,
        relation=_collapse_sum_to_type,
        formula=_collapse_formula,
        kernel=lambda attrs, data, shape: _collapse(data, attrs.shape),
        gradient=_collapse_gradient,
        draw=_draw_collapse_sum_to,
        traits=_collapse_traits(lambda attrs, _: attrs.shape),
    ),
    Operator(
        name="collapse_sum_like",
        summary="Sums `data` over the axes along which `like` would broadcast to it. The elements of `like` "
        "do not matter.",
        operands=(Operand("data", NUMBERS), Operand("like", NUMBERS)),
        constraints=SAME_DTYPE | _COLLAPSES,
        relation=_collapse_sum_like_type,
        formula=_collapse_formula,
        kernel=lambda attrs, data, like: _collapse(data, like.shape),
        gradient=_collapse_gradient,
        draw=_draw_collapse_sum_like,
        traits=_collapse_traits(lambda _, like: like),
    ),
)
