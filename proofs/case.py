"""The interface for stating a theorem: calls that are assumed well-typed, and calls that must be."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from ..spec.errors import TypeCheckError
from ..spec.module import Module
from ..spec.operators import Operator, OperatorTable, Settings, Term
from ..spec.operators.sizes import MAYBE, AbstractSize, Condition, all_of, same_shape
from ..spec.operators.terms import Builder
from ..spec.syntax import Expr, Function, Let, OpCall, Tuple, Var
from ..spec.types import TensorType, Type
from .paths import Excluded, Path
from .unknowns import Sweep, Unknowns


@dataclass
class Failure(Exception):
    """A claim is false. `ill_typed` is the expression that the type checker should refuse, if any."""

    complaint: str
    ill_typed: Expr | None = None
    expected: Type | None = None


@dataclass(frozen=True)
class Call:
    operator: Operator
    attrs: Settings
    operands: tuple[Term, ...]

    def written(self) -> dict[str, Any]:
        return self.operator.without_defaults(vars(self.attrs))


class Case(Builder):
    """One case of a theorem. Constraints are assumed for a call made with `given`, and claimed otherwise."""

    operators: OperatorTable

    def __init__(self, operators: OperatorTable, path: Path, sweep: Sweep) -> None:
        super().__init__(operators)
        self.path = path
        self.unknowns = Unknowns(path, sweep, "", [])
        self.each = self.unknowns.each
        self.assume = path.assume
        self._parameters: list[Var] = []
        self._given: list[tuple[Var, Call]] = []

    def parameter(self, name: str, type_: Type) -> Term:
        self._parameters.append(Var(name, type_))
        return self.term(self._parameters[-1], type_)

    def tensor(self, name: str, rank: int | None = None) -> Term:
        """A float parameter of any shape."""
        return self.parameter(name, TensorType(self.unknowns.within(name).shape(rank), "float64"))

    def any_call(self, op: str, known: dict[int, Term] | None = None, prefix: str = "") -> Call:
        """A call with any attributes, and any operands besides those `known`. It need not be well-typed."""
        operator, unknowns = self.operators[op], self.unknowns.within(prefix) if prefix else self.unknowns
        operands = tuple(
            (known or {}).get(index) or self.parameter(each.name, unknowns.within(each.name).operand(each))
            for index, each in enumerate(operator.operands)
        )
        return Call(
            operator, unknowns.within("attrs").settings(operator, [x.type for x in operands]), operands
        )

    def call_of(self, op: str, *operands: Term, **attrs: Any) -> Call:
        return Call(self.operators[op], self.operators[op].complete(attrs), operands)

    def given(self, call: Call) -> Term:
        """Assume that the call is well-typed."""
        result = Var("result")
        self._given.append((result, call))
        try:
            return self.term(result, self._relate(call, lambda _, condition: self.assume(condition)))
        except TypeCheckError:
            raise Excluded from None

    def accepted(self, call: Call) -> Term:
        """Claim that the call is well-typed."""
        return self.call(call.operator.name, *call.operands, **call.written())

    def exactly_if(self, call: Call, condition: Callable[[], Condition], meaning: str) -> Term:
        """Claim that the call is well-typed exactly if the condition holds, one direction per case."""
        if self.each((False, True)):
            self.assume(condition())
            return self.accepted(call)
        result = self.given(call)
        self.claim(condition(), f"{call.operator.name} accepts this call, though it is false that {meaning}")
        return result

    def may_fail(self, condition: Condition) -> bool:
        """As in the type checker, a condition on a `?` is left to run time."""
        return condition is not MAYBE and self.path.may_fail(condition)

    def claim(self, condition: Condition, complaint: str) -> None:
        if self.may_fail(condition):
            raise Failure(complaint)

    def claim_type(self, term: Term, expected: Type, what: str) -> None:
        if self.may_fail(_same_type(term.type, expected)):
            raise Failure(f"{what} has type {term.type}, not {expected}", term.expr, expected)

    def result_type(self, node: OpCall) -> Type:
        def refuse(reason: str) -> NoReturn:
            raise Failure(f"a call of {node.op} is ill-typed: {reason}", node)

        def require(name: str, condition: Condition) -> None:
            if self.may_fail(condition):
                refuse(f"it breaks `{name}`")

        operator = self.operators[node.op]
        try:
            return operator.relate(
                require, operator.complete(node.attrs), [self.types[arg] for arg in node.args]
            )
        except TypeCheckError as error:
            refuse(error.message)

    def constant(self, value: Any, dtype: str) -> Term:
        """A constant, with zeros for symbolic elements, since only its type matters."""
        elements = np.array(value, object)
        if any(isinstance(each, AbstractSize) for each in elements.flat):
            value = np.zeros(elements.shape)
        return super().constant(value, dtype)

    def program(self, failure: Failure) -> Module:
        """A program that shows the failure: the assumed calls, then the expression that failed."""
        body = failure.ill_typed or (self._given[-1][0] if self._given else Tuple(()))
        for var, call in reversed(self._given):
            body = Let(
                var, OpCall(call.operator.name, tuple(x.expr for x in call.operands), call.written()), body
            )
        main = Function(tuple(self._parameters), body, failure.expected)
        return Module({"main": main}, operators=self.operators)

    def _relate(self, call: Call, require: Callable[[str, Condition], None]) -> Type:
        return call.operator.relate(require, call.attrs, [operand.type for operand in call.operands])


def _same_type(first: Type, second: Type) -> Condition:
    if isinstance(first, TensorType) and isinstance(second, TensorType):
        return first.dtype == second.dtype and same_shape(first.shape, second.shape)
    alike = type(first) is type(second) and len(first.parts) == len(second.parts)
    return alike and all_of(map(_same_type, first.parts, second.parts))
