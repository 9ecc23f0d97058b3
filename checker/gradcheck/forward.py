"""The interpreter on dual numbers.

Values are computed by the real kernels in their real dtypes, so branches, ties and kinks fall where they do
for the program under test. Only the tangents are float64.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Final

import numpy as np

from ...interp.evaluator import Evaluator
from ...interp.values import Value
from ...spec.module import Module
from ...spec.operators import OPERATORS, Operator
from ...spec.syntax import OpCall
from ...spec.types import Tensor
from . import elementwise, linear, reductions
from .calls import Call, Precision, Rule, map_tensors, tensors
from .differences import by_differences
from .tangents import ZERO, Tangent

RULES: Final = {**elementwise.RULES, **linear.RULES, **reductions.RULES}

# How many times in one rule an adjoint may underflow, and be magnified after.
_UNDERFLOWS: Final = 8


class Dual:
    """A float tensor that depends on a differentiated input. Any other tensor stays a plain array."""

    __slots__ = ("shape", "tangent", "value")

    def __init__(self, value: Tensor, tangent: Tangent) -> None:
        self.value = value
        self.shape = value.shape
        self.tangent = tangent.broadcast(value.shape)
        if not (finite := np.isfinite(value)).all():
            self.tangent = self.tangent.times(np.where(finite, 1.0, np.nan))


def value_of(tensor: Dual | Tensor) -> Tensor:
    return tensor.value if isinstance(tensor, Dual) else tensor


def rule_for(operator: Operator) -> Rule:
    """A rule belongs to a kernel: a user's operator may have the name of one of ours, and mean another."""
    ours = OPERATORS.get(operator.name)
    return (
        RULES.get(operator.name, by_differences)
        if ours and ours.kernel is operator.kernel
        else by_differences
    )


class ForwardEvaluator(Evaluator):
    """`shake` changes each operand before use.

    `underflow` bounds, per direction, what reverse mode may lose to adjoints too small for their dtype.
    `steepest` bounds the finite tangents of all operands.
    """

    def __init__(self, module: Module, fuel: int, shake: Callable[[Tensor], Tensor] | None = None) -> None:
        super().__init__(module, fuel)
        self.shake = shake
        self.calls: list[Call] = []
        self.underflow: Any = 0.0
        self.steepest = 0.0

    def apply_operator(self, node: OpCall, operands: Sequence[Value]) -> Value:
        given = map_tensors(value_of, tuple(operands))
        if self.shake:
            given = map_tensors(self.shake, given)
        result = super().apply_operator(node, given)
        is_active = any(isinstance(each, Dual) for each in tensors(tuple(operands)))
        if not is_active or not any(each.dtype.kind == "f" for each in tensors(result)):
            return result
        operator = self.module.operators[node.op]
        call = Call(operator, operator.settings(node.attrs), given, result)
        self.calls.append(call)
        with np.errstate(all="ignore"):
            tangents = map_tensors(lambda each: self.enter(each, call.precision), tuple(operands))
            return _paired(result, rule_for(operator)(call, *tangents))

    def enter(self, operand: Dual | Tensor, precision: Precision) -> Tangent:
        """The operand's tangent, charged with the rounding of its adjoint."""
        if not isinstance(operand, Dual):
            return ZERO
        tangent = operand.tangent
        reach = (np.abs(tangent.slopes) + tangent.error).reshape(-1, tangent.slopes.shape[-1])
        total = reach.sum(0, where=np.isfinite(reach))
        self.underflow += _UNDERFLOWS * precision.smallest * total
        self.steepest = max(self.steepest, total.max())
        # An adjoint may be a long sum, whose error grows like a random walk.
        return tangent.rounded(precision.unit * (1 + len(reach) ** 0.5 / 16))


def _paired(result: Value, tangent: Any) -> Value:
    if tangent is ZERO:
        return result
    if isinstance(result, tuple):
        return tuple(map(_paired, result, tangent))
    return Dual(result, tangent) if result.dtype.kind == "f" else result
