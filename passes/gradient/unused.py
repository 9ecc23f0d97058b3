"""Keeping values that the result does not use out of the gradient.

Such a value has an adjoint of zero. But a rule multiplies the adjoint by a local derivative, and zero times
an infinity or a NaN is NaN. So where an adjoint may belong to an unused value, a guard turns the NaNs that
came from a zero adjoint back into zeros. It leaves every other number alone, so that it changes no second
derivative at a point where an adjoint only happens to be zero.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from functools import lru_cache, reduce
from typing import Any, Final, TypeAlias

import numpy as np

from ...interp.leaves import leaves
from ...spec.operators import Operator, Settings
from ...spec.operators.terms import Term
from ...spec.syntax import ATOMS, Constant, Expr, OpCall, walk
from ...spec.types import FLOATS, HAS_ANY, TensorType, Type

# What a rule gives for one operand.
Gradient: TypeAlias = Term | Sequence["Gradient"] | None

# An index map on more elements than this is not run, and is assumed to leave some out.
_MAX_TRACED_ELEMENTS: Final = 1 << 22


@lru_cache(maxsize=4096)
def uses_every_element(operator: Operator, attrs: Settings, operands: tuple[Type, ...], result: Type) -> bool:
    """Whether a call whose whole result is used is sure to use every element of its operands."""
    traits = operator.traits
    if traits.keeps_order:
        return True
    if traits.moves:
        return _moves_every_element(operator, attrs, operands)
    if traits.exact and (operator.broadcasts or not traits.elementwise):
        return False  # It selects, as `maximum` and max pooling do.
    # An empty result uses nothing.
    if result.contains & HAS_ANY:
        return not operator.broadcasts and len(operands) == 1
    return not isinstance(result, TensorType) or 0 not in result.shape


def _moves_every_element(operator: Operator, attrs: Settings, operands: Sequence[Type]) -> bool:
    """Run an index map on numbered elements, and see whether all of them come out."""
    tensors = [
        each for operand in operands for each in operand.parts or [operand] if isinstance(each, TensorType)
    ]
    if len(operator.traits.moves) < len(operands) or any(each.contains & HAS_ANY for each in tensors):
        return False
    total = sum(math.prod(each.shape) for each in tensors)
    if total > _MAX_TRACED_ELEMENTS:
        return False
    numbered = 1

    def number(given: Type) -> object:
        nonlocal numbered
        if not isinstance(given, TensorType):
            return tuple(map(number, given.parts))
        start, numbered = numbered, numbered + math.prod(given.shape)
        return np.arange(start, numbered, dtype=np.float64).reshape(given.shape)

    found = np.zeros(total + 1, bool)
    for tensor in leaves(operator.evaluate(attrs, [number(each) for each in operands])):
        if tensor.dtype != np.float64:
            return False
        found[tensor.astype(np.int64)] = True
    return bool(found[1:].all())


def needs_guard(gradient: Gradient, forward: Collection[Expr]) -> bool:
    """Whether a rule computes with the values of the call, `forward`, and does not just select by them."""
    if not isinstance(gradient, Term):
        return any(needs_guard(each, forward) for each in gradient or ())
    computed: set[Expr] = set()
    for node in walk(gradient.expr):
        if isinstance(node, Constant):
            depends = node in forward and not (np.isfinite(node.value).all() and node.value.all())
        elif isinstance(node, ATOMS):
            depends = node in forward
        else:
            depends = any(each in computed for each in _data_operands(node, gradient))
        if depends:
            computed.add(node)
    return gradient.expr in computed


def _data_operands(node: Expr, within: Term) -> Sequence[Expr]:
    """The operands of a node, without conditions, indices and those that only give a type."""
    if not isinstance(node, OpCall):
        return node.operands()
    traits = within.builder.operators[node.op].traits
    positions = traits.moves or [index for index in range(len(node.args)) if index not in traits.type_only]
    return [node.args[index] for index in positions]


def any_nonzero(adjoint: Term) -> Term:
    """A scalar that says whether some float in the adjoint is not zero."""
    tensors = [adjoint] if isinstance(adjoint.type, TensorType) else list(adjoint)
    tests = (each.apply("not_equal", 0) for each in tensors if each.dtype in FLOATS)
    return reduce(
        lambda left, right: left.apply("logical_or", right),
        (each.apply("any") if each.rank else each for each in tests),
    )


def guard(gradient: Gradient, is_used: Term, forward: Collection[Expr]) -> Any:
    """The gradient, with zero for each NaN where `is_used` is false."""
    if gradient is None or not needs_guard(gradient, forward):
        return gradient
    if not isinstance(gradient, Term) or not isinstance(gradient.type, TensorType):
        return [guard(each, is_used, forward) for each in gradient]
    return is_used.apply("logical_or", gradient.apply("equal", gradient)).where(gradient, 0)
