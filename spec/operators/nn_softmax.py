"""Softmax, and the losses that follow it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

import numpy as np

from ..types import FLOATS, Tensor, TensorType
from .attributes import Attribute, Axis
from .axes import AXIS_IN_RANGE, SAME_DTYPE, axis_size, same_type_along_axis
from .common_formulas import along_axis
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .formula import Input, Output, OverTheReals, Scalar, count, reduce_over, variables
from .numerics import widened, without_overflow
from .precision import in_float32
from .sizes import product, same_shape
from .terms import Backward, Term
from .traits import Traits
from .unary import POSITIVE, restricted


def _softmax_parts(attrs: Settings, out: Output, data: Input) -> tuple[Scalar, Scalar]:
    largest = along_axis(out, attrs.axis, "maximum", "m", data.__getitem__).named("largest")
    total = along_axis(out, attrs.axis, "add", "k", lambda index: (data[index] - largest).apply("exp"))
    return data[out.at] - largest, total.named("total")


@OverTheReals
def _softmax_formula(attrs: Settings, out: Output, data: Input) -> Scalar:
    shifted, total = _softmax_parts(attrs, out, data)
    return shifted.apply("exp") / total


@OverTheReals
def _log_softmax_formula(attrs: Settings, out: Output, data: Input) -> Scalar:
    shifted, total = _softmax_parts(attrs, out, data)
    return shifted - total.apply("log")


def _shifted(attrs: Settings, data: Tensor) -> Tensor:
    """With the maximum at 0, so that `exp` cannot overflow."""
    return widened(data) - data.max(attrs.axis, keepdims=True, initial=-np.inf)  # type: ignore[no-any-return]


def _softmax(attrs: Settings, data: Tensor) -> Tensor:
    powers: Tensor = np.exp(_shifted(attrs, data))
    powers /= powers.sum(attrs.axis, keepdims=True)
    return powers.astype(data.dtype, copy=False)


def _log_softmax(attrs: Settings, data: Tensor) -> Tensor:
    shifted = _shifted(attrs, data)
    # The sum is 1 and a rest, which may be too small to add to 1.
    is_top = shifted == 0
    rest = np.where(is_top, 0, np.exp(shifted)).sum(attrs.axis, keepdims=True)
    shifted -= np.log1p(rest + (is_top.sum(attrs.axis, shifted.dtype, keepdims=True) - 1))
    return shifted.astype(data.dtype, copy=False)


def _total(term: Term, attrs: Settings) -> Term:
    return term.apply("sum", axis=(attrs.axis,), keepdims=True)


def _balanced(gradient: Term, probabilities: Term, attrs: Settings) -> Term:
    """The formulas cancel at a probability near 1. Gradients sum to 0, so that one is minus the others."""
    dominates = probabilities.apply("greater", 0.875)
    return dominates.where(-_total(dominates.where(0, gradient), attrs), gradient)


def _softmax_gradient(call: Backward, data: Term) -> list[Term]:
    g, probabilities = call.upstream, call.result
    return [_balanced((g - _total(g * probabilities, call.attrs)) * probabilities, probabilities, call.attrs)]


def _log_softmax_gradient(call: Backward, data: Term) -> list[Term]:
    g, probabilities = call.upstream, call.result.apply("exp")
    return [_balanced(g - _total(g, call.attrs) * probabilities, probabilities, call.attrs)]


def _loss_relation(
    require: Require, attrs: Settings, predictions: TensorType, targets: TensorType
) -> TensorType:
    require("same-dtype", predictions.dtype == targets.dtype)
    require("matrices", predictions.rank == 2 and same_shape(predictions.shape, targets.shape))
    return TensorType((), predictions.dtype)


def _loss_formula(logarithm: Callable[[Scalar], Scalar]) -> OverTheReals:
    def formula(attrs: Settings, out: Output, predictions: Input, targets: Input) -> Scalar:
        index = variables("k", 2)
        ranges = dict(zip(index, targets.shape, strict=True))
        total = reduce_over("add", ranges, logarithm(predictions[index]) * targets[index])
        return total.apply("negative") / count(targets.shape[0], out.dtype)

    return OverTheReals(formula)


def _loss(logarithms: Tensor, targets: Tensor) -> Tensor:
    loss = without_overflow(lambda each: -(each * targets).sum() / len(targets), widened(logarithms))
    return np.asarray(loss, targets.dtype)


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
        formula=_softmax_formula,
        kernel=_softmax,
        gradient=in_float32("nn.softmax", _softmax_gradient),
        traits=Traits(terms=axis_size),
    ),
    Operator(
        name="nn.log_softmax",
        summary="The logarithm of `nn.softmax`, computed without underflow.",
        operands=(Operand("data", FLOATS),),
        attributes=_AXIS,
        constraints=AXIS_IN_RANGE,
        relation=same_type_along_axis,
        formula=_log_softmax_formula,
        kernel=_log_softmax,
        gradient=in_float32("nn.log_softmax", _log_softmax_gradient),
        traits=Traits(terms=axis_size),
    ),
    Operator(
        name="nn.cross_entropy",
        summary="Minus the sum of log(predictions) * targets, divided by the number of rows.",
        operands=(restricted("predictions", POSITIVE), Operand("targets", FLOATS)),
        constraints=_LOSS_CONSTRAINTS,
        relation=_loss_relation,
        formula=_loss_formula(lambda x: x.apply("log")),
        kernel=lambda attrs, predictions, targets: _loss(np.log(widened(predictions)), targets),
        gradient=in_float32("nn.cross_entropy", _cross_entropy_gradient),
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
        formula=_loss_formula(lambda x: x),
        kernel=lambda attrs, predictions, targets: _loss(predictions, targets),
        gradient=in_float32("nn.cross_entropy_with_logits", _with_logits_gradient),
        draw=_draw_loss,
        traits=Traits(linear_in=((0,), (1,)), terms=lambda attrs, data, _: product(data)),
    ),
)
