"""A rule is right if ⟨g, J v⟩ = ⟨rule(g), v⟩ for all g and v. Here both are sums over symbolic sizes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import reduce
from operator import add
from typing import Any, Final

import numpy as np

from ...interp.leaves import leaves
from ...spec.operators import OPERATORS, OperatorTable, Term
from ...spec.operators.decomposition import graph_of
from ...spec.operators.definition import close_sizes
from ...spec.operators.drawing import DrawnCall
from ...spec.operators.formula import Input, Number, Scalar, count, reduce_over, variables
from ...spec.operators.sizes import AbstractSize, SizeNeeded
from ...spec.syntax import Constant
from ...spec.types import TupleType
from ..case import Case, Failure
from ..equivalence.logic import GaveUp
from ..equivalence.tensors.comparison import Comparisons
from ..equivalence.tensors.elements import Method
from ..equivalence.tensors.nodes import Node
from ..equivalence.tensors.scope import Scope
from ..equivalence.tensors.terms import Budget, TooCostly
from ..paths import Excluded, QueryLog, Replay, Search, searches
from ..solver import smallest_model
from ..symbolic import FORK, NotSymbolic
from ..unknowns import Sweep
from .calls import gradients
from .derivative import DTYPE
from .tangents import Tangents
from .unfolding import Unfolder, unknown

_HIGHEST_RANK: Final = 4
_LOWEST_RANK_WORTH_STATING: Final = 2
# A rank is tried only if the one before took fewer steps than this. Each takes several times as many.
_STEPS_TO_GO_ON: Final = 400
# The same for a user's operator, and for the built-in ones whose rules turn most on their axes.
_MORE_STEPS_TO_GO_ON: Final = 8000
_WORTH_MORE: Final = (
    *("nn.bias_add", "concatenate", "add", "broadcast_to_like", "collapse_sum_like", "sum", "transpose"),
    "nn.dense",
)
_SPARE_STEPS: Final = 12_000
_STEPS_PER_PATH: Final = 2
_MOST_REPLAYED_ELEMENTS: Final = 5000


class Doubt(Exception):
    """The two sums have different normal forms in some case. `calls` are instances of it."""

    def __init__(self, calls: list[DrawnCall]) -> None:
        self.calls = calls


def proved_rank(op: str, operators: OperatorTable) -> tuple[int, int] | None:
    """The rank up to which the rule is proved for every size, and the number of cases. May raise `Doubt`."""
    is_worth_more = op in _WORTH_MORE or operators[op] is not OPERATORS.get(op)
    proved, steps_to_go_on = None, _MORE_STEPS_TO_GO_ON if is_worth_more else _STEPS_TO_GO_ON
    allowed = 8 * steps_to_go_on + _SPARE_STEPS
    for rank in range(_HIGHEST_RANK + 1):
        budget = Budget(allowed, math.inf)
        try:
            cases = sum(_holds(op, operators, each, rank, budget) for each in searches(QueryLog(), {}))
        except TooCostly:
            break
        except (GaveUp, Failure, NotSymbolic, SizeNeeded):
            return None
        if cases and rank >= _LOWEST_RANK_WORTH_STATING:
            proved = rank, cases
            if allowed - budget.steps > steps_to_go_on:
                break
    return proved


class _CaseWithValues(Case):
    """Remembers the sizes that constants stand for, by the id of the array that is in their place."""

    def __init__(self, operators: OperatorTable, search: Search, rank: int) -> None:
        super().__init__(operators, search, Sweep(rank))
        self.sizes: dict[int, Any] = {}

    def constant(self, value: Any, dtype: str) -> Term:
        term = super().constant(value, dtype)
        assert isinstance(term.expr, Constant)
        if any(isinstance(each, AbstractSize) for each in np.array(value, object).flat):
            self.sizes[id(term.expr.value)] = value
        return term


class _SymbolicUnfolder(Unfolder):
    builder: _CaseWithValues

    def constant(self, value: Any) -> Node:
        if id(value) not in self.builder.sizes:
            return super().constant(value)
        if value.shape:
            raise GaveUp("a vector of sizes is not modelled")
        return self.defined((), count(self.builder.sizes[id(value)], value.dtype.name), [])

    def inner_product(self, pairs: Iterable[tuple[Node | None, Node | None]]) -> Node:
        nodes: list[Node] = []
        sums: list[Scalar] = [Number(DTYPE, 0)]
        for first, second in pairs:
            if first and second:
                at = variables("k", len(first.shape))
                x, y = (Input("", len(nodes) + each, first.shape, DTYPE)[at] for each in range(2))
                sums.append(reduce_over("add", dict(zip(at, first.shape, strict=True)), x * y))
                nodes += first, second
        return self.defined((), reduce(add, sums), nodes)


def _holds(op: str, operators: OperatorTable, search: Search, rank: int, budget: Budget) -> bool:
    """Whether the path has a call. Raises `GaveUp` or `Doubt` unless the claim is proved for it."""
    budget.spend(_STEPS_PER_PATH)
    unfolder, token = _SymbolicUnfolder(_CaseWithValues(operators, search, rank)), FORK.set(search.fork)
    try:
        sides = _both_sides(op, unfolder)
    except Excluded:
        return False
    finally:
        FORK.reset(token)
    scope, method = (
        Scope(conditions=search.premises.formulas),
        Method(unfolder.calls, True, where_defined=True),
    )
    if not Comparisons(math.inf, reals=True).everywhere(*sides, scope, method, budget):
        raise Doubt(_smallest_calls(op, operators, search, rank))
    return search.surely_satisfiable


def _smallest_calls(op: str, operators: OperatorTable, search: Search, rank: int) -> list[DrawnCall]:
    """A call on numbers that takes the same path, if there is one that is small enough to run."""
    model = smallest_model(search.premises.formulas, search.sizes)
    if not model or math.prod(max(1, model[each]) for each in search.sizes) > _MOST_REPLAYED_ELEMENTS:
        return []
    call = Case(operators, Replay(search.chosen | model), Sweep(rank)).any_call(op)
    return [(tuple(close_sizes(each.type) for each in call.operands), call.written())]


def _both_sides(op: str, unfolder: _SymbolicUnfolder) -> tuple[Node, Node]:
    case = unfolder.builder
    call = case.any_call(op)
    result = case.given(call)
    types = [each.type for each in call.operands]
    operands, upstream = unknown(TupleType(types)), unknown(result.type)
    if not all(any(each.dtype == DTYPE for each in leaves(side)) for side in (operands, upstream)):
        raise Excluded
    weight = case.parameter("upstream", result.type)
    packed = gradients(call.operator, call.attrs, call.operands, result, weight)
    case.claim_type(packed, TupleType(types), "the tuple of gradients")
    results = unfolder.call(call.operator, call.attrs, types, result.type, operands)
    params: Any = [each.expr for each in (*call.operands, result, weight)]
    found = unfolder.value(graph_of(params, packed), [*operands, results, upstream])
    pairs = zip(leaves(operands), leaves(unknown(TupleType(types))), strict=True)
    directions = {operand: direction for operand, direction in pairs if operand.dtype == DTYPE}
    tangents = Tangents(unfolder, directions)
    return (
        unfolder.inner_product(zip(leaves(upstream), map(tangents.of, leaves(results)), strict=True)),
        unfolder.inner_product(zip(leaves(found), map(directions.get, leaves(operands)), strict=True)),
    )
