"""Edits that keep the minimiser from mistaking one operator's bug for another's."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Final, cast

import numpy as np

from ...spec.errors import RelayError
from ...spec.module import Module
from ...spec.syntax import Constant, Expr, Function, OpCall, walk
from ...spec.typecheck import typecheck
from ...spec.types import TensorType
from ..findings.cause import count_operators

# By number of operands. Each takes any numeric tensors, and gives their type.
_CONTROL_OPERATORS: Final = {1: ("abs", "negative", "copy"), 2: ("subtract", "multiply", "add")}


def control_for(current: Module, candidate: Module) -> Module | None:
    """If the reducer put in a plainer operator, the candidate with a third operator in its place.

    The candidate may fail because the operator does not matter, or because the plainer one has a bug of its
    own. Only in the first case does the control fail too.
    """
    before, after = count_operators(current), count_operators(candidate)
    added, removed = after.keys() - before.keys(), before - after
    if not added or not removed:
        return None

    def substitute(call: OpCall, _original: Expr) -> Expr:
        others = [op for op in _CONTROL_OPERATORS.get(len(call.args), ()) if op not in {*added, *removed}]
        return OpCall(others[0], call.args) if others else call

    return _with_calls_replaced(candidate, added, substitute)


def without_operators(module: Module, operators: Collection[str]) -> Module | None:
    """The module with each call of these operators replaced by an operand of its type, or by ones.

    None if there is no such call that can be replaced.
    """
    type_of = module.typing.type_of

    def bypass(call: OpCall, original: Expr) -> Expr:
        result = type_of(original)
        for operand, was in zip(call.args, original.children(), strict=True):
            if type_of(was) == result:
                return operand
        if isinstance(result, TensorType) and all(isinstance(size, int) for size in result.shape):
            return Constant(np.ones([size for size in result.shape if isinstance(size, int)], result.dtype))
        return call

    edited = _with_calls_replaced(module, operators, bypass)
    return edited if edited and count_operators(edited) != count_operators(module) else None


def _with_calls_replaced(
    module: Module, operators: Collection[str], replacement: Callable[[OpCall, Expr], Expr]
) -> Module | None:
    """`replacement` gets a call whose operands are rewritten, and the original. None if that is ill-typed."""
    functions = {}
    for name, function in module.functions.items():
        new: dict[Expr, Expr] = {}
        for node in walk(function):
            copy = node.with_children([new[each] for each in node.children()]) if node.children() else node
            is_wanted = isinstance(copy, OpCall) and copy.op in operators
            new[node] = replacement(cast(OpCall, copy), node) if is_wanted else copy
        functions[name] = cast(Function, new[function])
    edited = module.with_functions(functions)
    try:
        typecheck(edited)
    except RelayError:
        return None
    return edited
