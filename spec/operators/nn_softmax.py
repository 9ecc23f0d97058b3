"""Softmax, and the losses that follow it."""

from __future__ import annotations

from typing import Final

import numpy as np

from ..types import FLOATS, Tensor, TensorType
from .attributes import Attribute, Axis
from .axes import AXIS_IN_RANGE, SAME_DTYPE, axis_size, same_type_along_axis
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .numerics import widened
from .sizes import product, same_shape
from .terms import Backward, Term
from .traits import Traits
from .unary import POSITIVE, restricted


def _shifted(attrs: Settings, data: Tensor) -> Tensor:
    """With the maximum at 0, so that `exp` cannot overflow."""
    return widened(data) - data.max(attrs.axis, keepdims=True, initial=-np.inf)  # type: ignore[no-any-return]


def _softmax(attrs: Settings, data: Tensor) -> Tensor:
    powers: Tensor = np.exp(_shifted(attrs, data))
    powers /= powers.sum(attrs.axis, keepdims=True)
    return powers.astype(data.dtype, copy=False)


def _log_softmax(attrs: Settings, data: Tensor) -> Tensor:
    shifted = _shifted(attrs, data)
    shifted -= np.log(np.exp(shifted).sum(attrs.axis, keepdims=True))
    return shifted.astype(data.dtype, copy=False)


def _total(term: Term, attrs: Settings) -> Term:
    return term.apply("sum", axis=(attrs.axis,), keepdims=True)


def _softmax_gradient(call: Backward, data: Term) -> list[Term]:
    return [(call.upstream - _total(call.upstream * call.result, call.attrs)) * call.result]


def _log_softmax_gradient(call: Backward, data: Term) -> list[Term]:
    return [call.upstream - _total(call.upstream, call.attrs) * call.result.apply("exp")]


def _loss_relation(
    require: Require, attrs: Settings, predictions: TensorType, targets: TensorType
) -> TensorType:
    require("same-dtype", predictions.dtype == targets.dtype)
    require("matrices", predictions.rank == 2 and same_shape(predictions.shape, targets.shape))
    return TensorType((), predictions.dtype)


def _loss(logarithms: Tensor, targets: Tensor) -> Tensor:
    return np.asarray(-(widened(logarithms) * targets).sum() / len(targets), targets.dtype)


def _cross_entropy_gradient(call: Backward, predictions: Term, targets: Term) -> list[Term]:
    factor = -call.upstream / targets.size_of(0)
    return [factor * targets / predictions, factor * predictions.apply("log")]


def _with_logits_gradient(call: Backward, logarithms: Term, targets: Term) -> list[Term]:
    factor = -call.upstream / targets.size_of(0)
    return [factor * targets, factor * logarithms]


def _draw_loss(source: Draw) -> Proposal:
    return [source.first(2, 2)] * 2, {}


_AXIS: Final = (Attribute("axis", Axis(), -1, "The axis that is normalised."),)
_LOSS_CONSTRAINTS: Final = {**SAME_DTYPE, "matrices": "The operands are matrices of the same shape."}

OPERATORS: Final = (
    Operator(
        name="nn.softmax",
        summary="exp(data) divided by its sum along one axis.",
        operands=(Operand("data", FLOATS),),
        attributes=_AXIS,
        constraints=AXIS_IN_RANGE,
        relation=same_type_along_axis,
        kernel=_softmax,
        gradient=_softmax_gradient,
        traits=Traits(terms=axis_size),
    ),
    Operator(
        name="nn.log_softmax",
        summary="The logarithm of `nn.softmax`, computed without underflow.",
        operands=(Operand("data", FLOATS),),
        attributes=_AXIS,
        constraints=AXIS_IN_RANGE,
        relation=same_type_along_axis,
        kernel=_log_softmax,
        gradient=_log_softmax_gradient,
        traits=Traits(terms=axis_size),
    ),
    Operator(
        name="nn.cross_entropy",
        summary="Minus the sum of log(predictions) * targets, divided by the number of rows.",
        operands=(restricted("predictions", POSITIVE), Operand("targets", FLOATS)),
        constraints=_LOSS_CONSTRAINTS,
        relation=_loss_relation,
        kernel=lambda attrs, predictions, targets: _loss(np.log(widened(predictions)), targets),
        gradient=_cross_entropy_gradient,
        draw=_draw_loss,
        traits=Traits(linear_in=((1,),), terms=lambda attrs, data, _: product(data)),
    ),
    Operator(
        name="nn.cross_entropy_with_logits",
        summary="Minus the sum of predictions * targets, divided by the number of rows. Despite the name it "
        "applies no softmax: `predictions` are the logarithms of probabilities.",
        operands=(Operand("predictions", FLOATS), Operand("targets", FLOATS)),
        constraints=_LOSS_CONSTRAINTS,
        relation=_loss_relation,
        kernel=lambda attrs, predictions, targets: _loss(predictions, targets),
        gradient=_with_logits_gradient,
        draw=_draw_loss,
        traits=Traits(linear_in=((0,), (1,)), terms=lambda attrs, data, _: product(data)),
    ),
)
