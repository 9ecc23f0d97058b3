"""The theorems that every operator has, including a user's own."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, Final

from ..spec.operators import Backward, Operator, Term
from ..spec.operators.sizes import UNKNOWN, all_of
from ..spec.operators.traits import Fusion
from ..spec.types import DTYPES, FLOATS, TensorType, TupleType, Type
from .case import Case
from .theorem import Theorem

# Besides the elementwise operators and the reductions, these treat every axis of one role alike.
_ALSO_RANK_POLYMORPHIC: Final = ("broadcast_to", "broadcast_to_like", "concatenate", "cumsum", "nn.bias_add")
_FEW_CASES: Final = 40


def _is_rank_polymorphic(operator: Operator) -> bool:
    traits = operator.traits
    return traits.elementwise or traits.fusion is Fusion.REDUCTION or operator.name in _ALSO_RANK_POLYMORPHIC


def _leaves(type_: Type) -> list[Type]:
    return (
        [leaf for part in type_.parts for leaf in _leaves(part)] if isinstance(type_, TupleType) else [type_]
    )


def _has_floats(term: Term) -> bool:
    return any(isinstance(leaf, TensorType) and leaf.dtype in FLOATS for leaf in _leaves(term.type))


def _valid(op: str, case: Case) -> None:
    for leaf in _leaves(case.given(case.any_call(op)).type):
        case.claim(isinstance(leaf, TensorType) and leaf.dtype in DTYPES, "the result is not made of tensors")
        assert isinstance(leaf, TensorType)
        case.claim(
            all_of(size >= 0 for size in leaf.shape if size is not UNKNOWN),
            "a size of the result is negative",
        )


def _gradient(op: str, case: Case) -> None:
    call = case.any_call(op)
    result = case.given(call)
    if not _has_floats(result) or not any(map(_has_floats, call.operands)):
        return
    assert call.operator.gradient is not None
    backward = Backward(case, call.attrs, result, case.parameter("upstream", result.type))
    gradients = call.operator.gradient(backward, *call.operands)
    case.claim(len(gradients) == len(call.operands), "the rule does not give one gradient per operand")
    for operand, term, gradient in zip(call.operator.operands, call.operands, gradients, strict=True):
        _claim_gradient(case, gradient, term.type, f"the gradient of `{operand.name}`")


def _decomposition(op: str, case: Case) -> None:
    call = case.any_call(op)
    result = case.given(call)
    assert call.operator.decomposition is not None
    case.claim_type(call.operator.decomposition(call.attrs, *call.operands), result.type, "the decomposition")


def _claim_gradient(case: Case, gradient: Any, expected: Type, what: str) -> None:
    if isinstance(gradient, Term):
        case.claim_type(gradient, expected, what)
    elif gradient is not None:
        fits = isinstance(expected, TupleType) and len(gradient) == len(expected.parts)
        case.claim(fits, f"{what} does not have one entry per field")
        for index, (field, type_) in enumerate(zip(gradient, expected.parts, strict=True)):
            _claim_gradient(case, field, type_, f"field {index} of {what}")


def entry_theorems(operator: Operator) -> Iterator[Theorem]:
    op = operator.name
    theorem = partial(Theorem, operators=(op,), rank_polymorphic=_is_rank_polymorphic(operator))
    if operator.specialised:
        # Each of their cases types a whole decomposition.
        theorem = partial(theorem, cases_to_go_on=_FEW_CASES)
    yield theorem(
        f"{op}/valid",
        "The relation accepts some call, and gives only valid shapes.",
        check=partial(_valid, op),
    )
    if operator.decomposition is not None:
        statement = "If the call is well-typed so is its decomposition, which has the call's type."
        yield theorem(f"{op}/decomposition", statement, check=partial(_decomposition, op))
    if operator.gradient is not None:
        statement = "If the call is well-typed so is its rule, and each gradient has its operand's type."
        yield theorem(f"{op}/gradient", statement, check=partial(_gradient, op))
