"""Holding an operator table against a trusted one, and against its own kernels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..interp.evaluator import Evaluator
from ..interp.kernels import type_of_operand
from ..interp.sizes import shape_fits
from ..interp.values import Value
from ..passes.gradient import vjp
from ..spec.errors import RelayError, TypeCheckError
from ..spec.module import Module
from ..spec.operators import OperatorTable
from ..spec.syntax import OpCall, walk
from ..spec.types import HAS_ANY, TensorType, Type
from .subject import Description, Failure, Kind, OperatorsUnderTest, Seeding, Transformer
from .trial import Trial, find_mismatch, observe, why_not_compared


class Differentiator(Transformer):
    """Our gradient transformation with the rules of the table under test."""

    seeding = Seeding.PARAMETER

    def __init__(self, subject: OperatorsUnderTest) -> None:
        self.subject = subject
        self.name = subject.name

    def transform(self, module: Module) -> Module:
        return vjp(_under(self.subject.table, module))

    def description(self) -> Description:
        return self.subject.description()


def with_trusted_operators(subject: OperatorsUnderTest, module: Module) -> Module:
    return _under(subject.trusted, module)


def with_accepting_operators(subject: OperatorsUnderTest, module: Module) -> Module:
    """The module over a table under which it is well-typed: that may be only the one under test."""
    trusted = _under(subject.trusted, module)
    return trusted if _refusal(trusted) is None else _under(subject.table, module)


def check_relations(
    subject: OperatorsUnderTest, module: Module, trial: Trial, fuel: int
) -> Failure | str | None:
    """A failure, or why this input decides nothing, or None if the types and the values are right."""
    tested, trusted = _under(subject.table, module), _under(subject.trusted, module)
    if complaint := _disagreement(tested, trusted):
        return Failure(Kind.RELATION, complaint[1], module, symptom=complaint[0])
    try:
        observed = observe(_Audited(tested, fuel), trial)
    except _Unsound as unsound:
        return Failure(Kind.RELATION, unsound.args[1], module, symptom=unsound.args[0])
    owed = observed if subject.trusted is subject.table else observe(Evaluator(trusted, fuel), trial)
    if mismatch := find_mismatch(owed, observed, exact=True):
        return Failure(Kind.DIFFERS, mismatch.message, module, None, None, mismatch.expected, mismatch.actual)
    return why_not_compared(owed)


def _under(table: OperatorTable, module: Module) -> Module:
    return module if module.operators is table else replace(module, operators=table)


def _refusal(module: Module) -> TypeCheckError | None:
    try:
        module.typing  # noqa: B018
    except TypeCheckError as error:
        return error
    return None


def _disagreement(tested: Module, trusted: Module) -> tuple[str, str] | None:
    """A symptom and a message."""
    if error := _refusal(trusted):
        return "accepts an ill-typed program", f"it accepts a program that is ill-typed: {error}"
    for call in _calls(trusted):
        operator = tested.operators[call.op]
        operands, owed = tuple(map(trusted.typing.type_of, call.args)), trusted.typing.type_of(call)
        try:
            found = operator.result_type(operator.settings(call.attrs), operands)
        except TypeCheckError as refusal:
            return f"{call.op} refuses a valid call", f"it refuses a valid call: {refusal.message}"
        if found != owed and not (found.contains | owed.contains) & HAS_ANY:
            return f"{call.op} has the wrong type", f"it gives {call.op} the type {found}, which is {owed}"
    if error := _refusal(tested):
        return "refuses a valid program", f"it refuses a valid program: {error}"
    return None


def _calls(module: Module) -> list[OpCall]:
    return [node for each in module.functions.values() for node in walk(each) if isinstance(node, OpCall)]


class _Unsound(Exception):
    """The arguments are a symptom and a message."""


class _Audited(Evaluator):
    """Checks that each kernel runs, leaves its operands alone, and returns what the relation said."""

    def apply_operator(self, node: OpCall, operands: Sequence[Value]) -> Value:
        before = _contents(tuple(operands))
        try:
            result = super().apply_operator(node, operands)
        except RelayError:
            raise
        except Exception as error:
            message = f"the relation of {node.op} accepts a call on which its kernel fails: {error!r}"
            raise _Unsound(f"{node.op} fails on an accepted call", message) from None
        if _contents(tuple(operands)) != before:
            raise _Unsound(f"{node.op} changes an operand", f"the kernel of {node.op} changes an operand")
        promised, found = self.typing.type_of(node), type_of_operand(result)
        if not _fits(found, promised):
            message = f"the relation of {node.op} gives {promised}, but its kernel returns {found}"
            raise _Unsound(f"{node.op} has the wrong type", message)
        return result


def _contents(value: Value) -> object:
    return [_contents(each) for each in value] if isinstance(value, tuple) else value.tobytes()


def _fits(found: Type, promised: Type) -> bool:
    if isinstance(found, TensorType) and isinstance(promised, TensorType):
        return found.dtype == promised.dtype and shape_fits(found.shape, promised.shape)
    alike = type(found) is type(promised) and len(found.parts) == len(promised.parts)
    return alike and all(map(_fits, found.parts, promised.parts))
