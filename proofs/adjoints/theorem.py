"""The theorem that a rule is the adjoint of its operator's derivative."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import Any, Final

import numpy as np

from ...interp.leaves import leaves, with_leaves
from ...spec.errors import TypeCheckError
from ...spec.formulas import has_formula
from ...spec.module import MAIN, Module
from ...spec.operators import OPERATORS, Operator, OperatorTable
from ...spec.operators.drawing import DrawnCall
from ...spec.operators.terms import Builder
from ...spec.syntax import Function, OpCall, Var
from ...spec.typecheck import typecheck
from ...spec.types import INTEGERS, TupleType
from ..equivalence.logic import GaveUp
from ..equivalence.tensors.elements import Elements, Method
from ..equivalence.tensors.scope import Scope, Split
from ..equivalence.tensors.terms import Budget, Element, TooCostly
from ..theorem import Counterexample, Result, ValueTheorem
from .calls import Differentiated, drawn_calls
from .derivative import DTYPE, pull_back
from .every_size import Doubt, proved_rank
from .identities import Answers, Identities
from .replay import complaint
from .tracing import traced_elements
from .unfolding import Unfolder, constant, unknown

_STATEMENT: Final = "Over the reals and away from kinks, the rule is the adjoint of the formula's derivative."
_DRAWS: Final = 400
_DRAWS_TO_FIND_FLOATS: Final = 30
_RUN_CALLS, _MOST_RUN_ELEMENTS = 24, 400
_PROVED_CALLS: Final = 8
# A call that takes more steps than this is passed over for a smaller one.
_STEPS_PER_CALL: Final = 6000
_MOST_ELEMENTS: Final = 36
# Windows and layouts divide by their attributes, which is beyond the proofs for every size.
_DIVISORS: Final = frozenset(("strides", "layout", "src_layout"))

# Built-in rules that are beyond these proofs, and why.
_UNPROVED: Final[dict[str, str]] = {
    "stop_gradient": "its gradient is defined to be 0",
    "nn.softmax": "z3 needs too long",
    "power": "the laws of powers are not modelled",
    **{f"nn.max_pool{n}d_grad": "the rule indexes by the values of elements" for n in (1, 2, 3)},
    **dict.fromkeys(("nn.log_softmax", "nn.layer_norm", "nn.gelu_tanh"), "z3 does not show the identity"),
}


def why_unproved(op: str, operators: OperatorTable) -> str | None:
    """Why a rule that has values to get right has no theorem about them."""
    operator = operators[op]
    if not _has_float_calls(operator):
        return None
    if op in _UNPROVED and operator.gradient is OPERATORS[op].gradient:
        return _UNPROVED[op]
    if has_formula(operator) or operator.decomposition:
        return None
    try:
        for types, attrs in islice(drawn_calls(operator, _DRAWS, _MOST_ELEMENTS), _PROVED_CALLS):
            traced_elements(operator, operator.settings(attrs), types)
    except GaveUp:
        # A rule that cannot be proved can still be refuted.
        is_wrong = operator is not OPERATORS.get(op) and _counterexample(op, operators)
        return None if is_wrong else "the operator has no formula, and its kernel does not run on symbols"
    return None


@cache
def _has_float_calls(operator: Operator) -> bool:
    takes_floats = any(DTYPE in each.dtypes for each in operator.operands)
    return bool(operator.gradient and takes_floats and any(drawn_calls(operator, _DRAWS_TO_FIND_FLOATS)))


def adjoint_theorems(op: str, operators: OperatorTable) -> Iterator[ValueTheorem]:
    if _has_float_calls(operators[op]) and not why_unproved(op, operators):
        yield ValueTheorem(f"{op}/adjoint", _STATEMENT, (op,), partial(_prove, op))


def _prove(op: str, operators: OperatorTable) -> Result:
    result = Result(f"{op}/adjoint", _STATEMENT, "proved", of_values=True)
    example, attributes = _counterexample(op, operators), (each.name for each in operators[op].attributes)
    try:
        if not example and _DIVISORS.isdisjoint(attributes) and (proved := proved_rank(op, operators)):
            return replace(result, rank=proved[0], cases=proved[1])
    except Doubt as doubt:
        example = _counterexample(op, operators, doubt.calls)
    if example:
        return replace(result, status="refuted", reason=example.complaint, counterexample=example)
    answers: Answers = {}
    calls = (Differentiated(operators, op, *x) for x in drawn_calls(operators[op], _DRAWS, _MOST_ELEMENTS))
    try:
        cases = sum(islice(filter(None, (_holds(each, answers) for each in calls)), _PROVED_CALLS))
    except (GaveUp, TypeCheckError) as error:
        return replace(result, status="unknown", reason=str(error))
    if not cases:
        return replace(result, status="unknown", reason="no small call was drawn")
    return replace(result, cases=cases, queries=len(answers), at_drawn_shapes=True)


def _counterexample(
    op: str, operators: OperatorTable, calls: Sequence[DrawnCall] | None = None
) -> Counterexample | None:
    random, operator = np.random.default_rng(0), operators[op]
    drawn = islice(drawn_calls(operator, _DRAWS, _MOST_RUN_ELEMENTS), _RUN_CALLS)
    for types, attrs in drawn if calls is None else calls:
        try:
            call = Differentiated(operators, op, types, attrs)
            found, function = complaint(call, random), call.backward.function
        except TypeCheckError as error:
            params = tuple(
                Var(each.name, type_) for each, type_ in zip(operator.operands, types, strict=True)
            )
            found = f"the rule is ill-typed for this call: {error.message}"
            function = Function(params, OpCall(op, params, attrs))
        if found:
            module = Module({MAIN: function}, operators=operators)
            return Counterexample(found, str(module), f"accepted, as {typecheck(module)}")
    return None


def _holds(call: Differentiated, answers: Answers) -> bool:
    """True if the claim is proved for the call, and False if that is too large. Otherwise raises `GaveUp`."""
    unfolder = Unfolder(Builder(call.operators))
    method = Method(unfolder.calls, reals=True, write_out=True, where_defined=True)
    elements = Elements(method, Budget(_STEPS_PER_CALL, math.inf), Scope())

    def flattened(value: Any) -> list[Element]:
        return [elements.at(node, index) for node in leaves(value) for index in np.ndindex(node.shape)]

    operands, upstream = _with_drawn_integers(call), unknown(call.result_type)
    try:
        results = flattened(unfolder.value(call.forward, operands))
        derivatives = pull_back(elements, zip(results, flattened(upstream), strict=True))
        gradients = flattened(unfolder.value(call.backward, [*operands, upstream]))
        identities, zero = Identities(elements.forms, results, answers), elements.whole(0, DTYPE)
        for element, gradient in zip(flattened(operands), gradients, strict=True):
            if element.dtype == DTYPE and not identities.holds(gradient, derivatives.get(element, zero)):
                raise GaveUp(f"z3 did not show it for operands {TupleType(call.types)}")
    except TooCostly:
        return False
    except Split:
        raise GaveUp("which elements are read depends on the values of others") from None
    return True


def _with_drawn_integers(call: Differentiated) -> tuple[Any, ...]:
    """Operands that may be anything, except that integers, which are mostly indices, are constants."""
    nodes, values = unknown(TupleType(call.types)), call.drawn_operands(np.random.default_rng(0))
    pairs = zip(leaves(nodes), leaves(values), strict=True)
    found: tuple[Any, ...] = with_leaves(nodes, [constant(x) if n.dtype in INTEGERS else n for n, x in pairs])
    return found
