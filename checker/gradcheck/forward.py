"""The interpreter on dual numbers.

Values are computed by the real kernels in their real dtypes, so branches, ties and kinks fall where they do
for the program under test. Only the tangents are float64.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, Final

import numpy as np

from ...interp.evaluator import Evaluator
from ...interp.kernels import call_kernel, type_of_operand
from ...interp.leaves import leaves, map_leaves
from ...interp.values import Value
from ...spec.module import Module
from ...spec.operators import OPERATORS, Operator, expand
from ...spec.operators.traits import Traits
from ...spec.syntax import OpCall
from ...spec.types import Tensor
from ..compare.perturb import Perturbation, is_float
from . import elementwise, reductions
from .finite_differences import by_finite_differences
from .from_traits import rule_from_traits
from .tangent import ZERO, Call, Rule, Tangent

RULES: Final = {**elementwise.RULES, **reductions.RULES}


class Dual:
    """A float tensor that depends on a differentiated input. Any other tensor stays a plain array.

    `singular` marks the elements that depend on a value or a partial derivative that is not finite. It is
    None if no tensor on the way had one, and all False if an index map has left those out.
    """

    __slots__ = ("shape", "singular", "tangent", "value")

    def __init__(self, value: Tensor, tangent: Tangent, singular: Tensor | None = None) -> None:
        self.value = value
        self.shape = value.shape
        self.tangent = tangent.broadcast(value.shape)
        self.singular = None if singular is None else np.broadcast_to(singular, value.shape)
        if not (finite := np.isfinite(value)).all():
            self.tangent = self.tangent.times(np.where(finite, 1.0, np.nan))
            self.singular = ~finite if singular is None else ~finite | singular


def value_of(tensor: Dual | Tensor) -> Tensor:
    return tensor.value if isinstance(tensor, Dual) else tensor


class ForwardEvaluator(Evaluator):
    """With a perturbation, values and tangents round differently. `off_ties` moves operands off kinks too."""

    def __init__(
        self, module: Module, fuel: int, perturbation: Perturbation | None = None, *, off_ties: bool = False
    ) -> None:
        super().__init__(module, fuel)
        self.perturbation = perturbation
        self.off_ties = off_ties
        self.operator_calls = 0

    def apply_operator(self, node: OpCall, operands: Sequence[Value]) -> Value:
        self.operator_calls += 1
        given = map_leaves(value_of, tuple(operands))
        if self.perturbation and self.off_ties:
            given = map_leaves(self.perturbation.off_ties, given)
        operator = self.module.operators[node.op]
        attrs, result = operator.settings(node.attrs), call_kernel(operator, node, given, None)
        duals = [each for each in leaves(tuple(operands)) if isinstance(each, Dual)]
        if duals and operator.decomposition and not _has_own_rule(operator):
            types = [type_of_operand(each) for each in given]
            return expand(self.module.operators, node.op, attrs, types).evaluate(
                operands, self.apply_operator
            )
        if duals and any(map(is_float, leaves(result))):
            call = Call(operator, attrs, given, result, self.perturbation)
            with np.errstate(all="ignore"):
                tangent = self._tangent(call, operands)
                singular = ZERO if tangent is ZERO else _singular(call, operands)
                return _paired(self._rounded(operator, node, given, result), tangent, singular)
        return self._rounded(operator, node, given, result)

    def _rounded(self, operator: Operator, node: OpCall, given: Value, result: Value) -> Value:
        if self.perturbation is None:
            return result
        return self.perturbation.apply(operator, operator.settings(node.attrs), given, result)

    def _tangent(self, call: Call, operands: Sequence[Value]) -> Any:
        traits = _trusted_traits(call.operator)
        tangents = [
            map_leaves(lambda _: ZERO, each)
            if at in traits.type_only or at in traits.piecewise_constant_in
            else map_leaves(lambda leaf: call.rounded(leaf.tangent) if isinstance(leaf, Dual) else ZERO, each)
            for at, each in enumerate(operands)
        ]
        active = {at for at, each in enumerate(tangents) if any(leaf is not ZERO for leaf in leaves(each))}
        return rule_for(call.operator, active)(call, *tangents) if active else ZERO


def rule_for(operator: Operator, active: set[int]) -> Rule:
    """The rule for a call in which the operands at these positions have tangents."""
    if _has_own_rule(operator):
        return RULES[operator.name]
    return rule_from_traits(_trusted_traits(operator), active) or by_finite_differences


def _has_own_rule(operator: Operator) -> bool:
    """A rule belongs to a kernel: a user's operator may have the name of one of ours, and mean another."""
    return operator.name in RULES and OPERATORS[operator.name].kernel is operator.kernel


def _trusted_traits(operator: Operator) -> Traits:
    """A copy of one of our entries with another kernel still has the traits of the old one."""
    ours = OPERATORS.get(operator.name)
    is_stale = ours and ours.traits is operator.traits and ours.kernel is not operator.kernel
    return Traits() if is_stale else operator.traits


def _singular(call: Call, operands: Sequence[Value]) -> Any:
    """Which elements of a call's result are singular, in the form of a tangent along one direction."""
    duals = [each for each in leaves(tuple(operands)) if isinstance(each, Dual)]
    masks = [each.singular for each in duals if each.singular is not None] + call.singular
    masks += [~finite for each in leaves(call.given) if not (finite := np.isfinite(each)).all()]
    if not masks:
        return ZERO
    traits = _trusted_traits(call.operator)
    if traits.moves and (move := rule_from_traits(traits, set(traits.moves))):
        return move(call, *map_leaves(_singular_elements, tuple(operands)))
    is_by_element = traits.elementwise and not traits.type_only
    mask = reduce(np.logical_or, masks) if is_by_element else any(each.any() for each in masks)
    return map_leaves(lambda _: Tangent(np.asarray(mask, float)[..., None]), call.result)


def _singular_elements(operand: Dual | Tensor) -> Tangent:
    mask = operand.singular if isinstance(operand, Dual) else None
    return Tangent(np.zeros((*operand.shape, 1)) if mask is None else mask[..., None].astype(float))


def _paired(result: Value, tangent: Any, singular: Any) -> Value:
    if tangent is ZERO:
        return result
    if isinstance(result, tuple):
        return tuple(map(_paired, result, tangent, [ZERO] * len(result) if singular is ZERO else singular))
    if not is_float(result):
        return result
    return Dual(result, tangent, None if singular is ZERO else singular.slopes[..., 0] != 0)
