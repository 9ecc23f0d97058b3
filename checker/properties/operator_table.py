"""Holding an operator table against a trusted one, and against its own kernels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ...interp.evaluator import Evaluator
from ...interp.kernels import type_of_operand
from ...interp.sizes import shape_fits
from ...interp.values import Value
from ...passes.gradient import vjp
from ...spec.errors import RelayError, TypeCheckError, Unsupported
from ...spec.module import Module
from ...spec.operators import Operator, OperatorTable
from ...spec.syntax import Attrs, OpCall, walk
from ...spec.types import ANY, TensorType, TupleType, Type
from ..compare.run_both import RunResult, compare_observations
from ..compare.trial import Trial, observe
from ..subjects.failure import Failure, Kind
from ..subjects.subject import CotangentMode, Description, ModulePass, OperatorsUnderTest


class Differentiator(ModulePass):
    """Our gradient transformation with the rules of the table under test."""

    cotangent_mode = CotangentMode.PARAMETER

    def __init__(self, subject: OperatorsUnderTest) -> None:
        self.subject = subject
        self.name = subject.name

    def transform(self, module: Module) -> Module:
        tested = _under(self.subject.table, module)
        try:
            # The rules are the same in both modes, and this one makes less code of them.
            return vjp(tested, "first_order")
        except Unsupported:
            return vjp(tested)

    def description(self) -> Description:
        return self.subject.description()


def with_accepting_operators(subject: OperatorsUnderTest, module: Module) -> Module:
    """The module over a table under which it is well-typed: that may be only the one under test."""
    trusted = _under(subject.trusted, module)
    return trusted if _refusal(trusted) is None else _under(subject.table, module)


class TableAudit:
    """The types and the values of one program under the table."""

    def __init__(self, subject: OperatorsUnderTest, module: Module) -> None:
        self.module = module
        self.tested, self.trusted = _under(subject.table, module), _under(subject.trusted, module)

    def typing_failure(self) -> Failure | None:
        complaint = _disagreement(self.tested, self.trusted)
        return complaint and Failure(Kind.RELATION, complaint[1], self.module, symptom=complaint[0])

    def run(self, trial: Trial, fuel: int) -> Failure | RunResult:
        """A failure of the relation or else how the values compare with the trusted table's."""
        try:
            observed = observe(_Audited(self.tested, fuel), trial)
        except _Unsound as unsound:
            return Failure(Kind.RELATION, unsound.args[1], self.module, symptom=unsound.args[0])
        owed = observed if self.tested is self.trusted else observe(Evaluator(self.trusted, fuel), trial)
        return compare_observations(owed, observed)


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
        ours, theirs = trusted.operators[call.op], tested.operators[call.op]
        operands = tuple(map(trusted.typing.type_of, call.args))
        for near in () if ours is theirs else _neighbours(operands, call.attrs):
            if complaint := _differently_typed(ours, theirs, *near):
                return complaint
    if error := _refusal(tested):
        return "refuses a valid program", f"it refuses a valid program: {error}"
    return None


def _differently_typed(
    trusted: Operator, tested: Operator, operands: tuple[Type, ...], attrs: Attrs
) -> tuple[str, str] | None:
    owed, found = (_result(each, operands, attrs) for each in (trusted, tested))
    arguments = [*map(str, operands), *(f"{name}={value!r}" for name, value in attrs.items())]
    call = f"{trusted.name}({', '.join(arguments)})"
    if isinstance(owed, str) != isinstance(found, str):
        if isinstance(owed, str):
            return f"{trusted.name} accepts too much", f"it accepts {call}, which is ill-typed: {owed}"
        return f"{trusted.name} accepts too little", f"it refuses {call}, which is {owed}: {found}"
    if isinstance(owed, Type) and isinstance(found, Type) and not _fits(owed, found):
        return f"{trusted.name} has the wrong type", f"it gives {call} the type {found}, which is {owed}"
    return None


def _result(operator: Operator, operands: tuple[Type, ...], attrs: Attrs) -> Type | str:
    """The type of a call, or why it has none."""
    try:
        return operator.result_type(operator.settings(attrs), operands)
    except TypeCheckError as refusal:
        return refusal.message


def _neighbours(operands: tuple[Type, ...], attrs: Attrs) -> Iterator[tuple[tuple[Type, ...], Attrs]]:
    """A call, then those that differ from it in one size or number. The generator makes only valid ones."""
    yield operands, attrs
    for changed in _nearby_types(TupleType(operands)):
        yield changed.parts, attrs
    for name, value in attrs.items():
        for number in _nearby_numbers(value):
            yield operands, {**attrs, name: number}


def _nearby_types(of: Type) -> Iterator[Type]:
    if isinstance(of, TensorType):
        shapes = [*_nearby_numbers(of.shape), of.shape[1:], (2, *of.shape)]
        yield from (TensorType(shape, of.dtype) for shape in shapes if all(n is ANY or n >= 0 for n in shape))
    for index, part in enumerate(of.parts):
        for changed in _nearby_types(part):
            yield of.with_parts((*of.parts[:index], changed, *of.parts[index + 1 :]))


def _nearby_numbers(value: Any) -> Iterator[Any]:
    if type(value) is int:
        yield from (value + 1, value - 1, -value - 1)
    elif isinstance(value, tuple):
        for index, item in enumerate(value):
            for changed in _nearby_numbers(item):
                yield (*value[:index], changed, *value[index + 1 :])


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
