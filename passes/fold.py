"""Constant folding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from ..interp.kernels import type_of_operand
from ..spec.errors import LimitError, Trap, TypeCheckError
from ..spec.module import Module
from ..spec.operators import OperatorTable
from ..spec.syntax import Constant, Expr, If, OpCall, Projection, Tuple, Var
from ..spec.trampoline import Step
from ..spec.types import ANY, TensorType, Type
from .blocks import LetList, Rewriter
from .definition import Pass
from .effects import is_size_check
from .restore import restore
from .survey import Survey
from .typed_anf import lower

# A larger constant costs more to store and print than the call that makes it.
MAX_FOLDED_ELEMENTS = 65_536

# A constant, or a tuple of them.
Folded: TypeAlias = Constant | tuple[Constant, ...]


def fold_call(operators: OperatorTable, call: OpCall, operands: Sequence[Folded]) -> Folded | None:
    """The result of a call on constants, or None if it is too large or the call traps."""
    operator = operators[call.op]
    attrs, values = operator.settings(call.attrs), [_value(each) for each in operands]
    try:
        if _elements(operator.result_type(attrs, tuple(map(type_of_operand, values)))) > MAX_FOLDED_ELEMENTS:
            return None
        result = operator.evaluate(attrs, values)
    except (Trap, TypeCheckError, LimitError):
        return None
    if _elements(type_of_operand(result)) > MAX_FOLDED_ELEMENTS:
        return None
    return tuple(map(Constant, result)) if isinstance(result, tuple) else Constant(result)


def _value(folded: Folded) -> Any:
    return folded.value if isinstance(folded, Constant) else tuple(each.value for each in folded)


def _elements(result: Type) -> int:
    if isinstance(result, TensorType):
        return int(math.prod(size for size in result.shape if size is not ANY))
    return sum(map(_elements, result.parts))


class Folder(Rewriter):
    def __init__(self, operators: OperatorTable) -> None:
        super().__init__()
        self.operators = operators
        self.tuples: dict[Expr, tuple[Expr, ...]] = {}
        self.changed = False

    def binding(self, var: Var, value: Expr, out: LetList) -> Step[None]:
        if isinstance(value, If) and isinstance(condition := self.atom(value.condition), Constant):
            self.changed = True
            self.replace(
                var, (yield self.splice(value.then if condition.value else value.otherwise, out)), out
            )
            return
        value = yield self.value(value)
        folded = self.fold(value)
        self.changed |= folded is not None and not isinstance(value, Constant)
        if isinstance(folded, tuple):
            packed = out.pack(folded)
            self.tuples[packed] = folded
            self.replace(var, packed, out)
        elif folded is not None:
            self.replace(var, folded, out)
        else:
            if isinstance(value, Tuple):
                self.tuples[var] = value.fields
            out.append(var, value)

    def fold(self, value: Expr) -> Expr | tuple[Constant, ...] | None:
        if isinstance(value, Constant):
            return value
        if isinstance(value, Projection) and value.operand in self.tuples:
            return self.tuples[value.operand][value.index]
        if isinstance(value, OpCall):
            operands = [_as_folded(self.tuples.get(arg, arg)) for arg in value.args]
            known = [each for each in operands if each is not None]
            return fold_call(self.operators, value, known) if len(known) == len(operands) else None
        return None


def _as_folded(known: Expr | tuple[Expr, ...]) -> Folded | None:
    if isinstance(known, tuple):
        constants = tuple(each for each in known if isinstance(each, Constant))
        return constants if len(constants) == len(known) else None
    return known if isinstance(known, Constant) else None


def fold_constants(module: Module) -> Module:
    folder = Folder(module.operators)
    folded = folder.functions(lower(module))
    return restore(folded) if folder.changed else module


def check_folded(module: Module) -> str | None:
    return unfolded_constant(Survey(lower(module)))


def unfolded_constant(survey: Survey) -> str | None:
    def known(atom: Expr) -> Any:
        value = survey.values.get(atom, atom)
        if isinstance(atom, Var) and is_size_check(atom, value):
            return atom
        return tuple(map(known, value.fields)) if isinstance(value, Tuple) else value

    for _, value in survey.bindings():
        if isinstance(value, If) and isinstance(known(value.condition), Constant):
            return "an if on a constant remains"
        if isinstance(value, OpCall):
            operands = [each for arg in value.args if (each := _as_folded(known(arg))) is not None]
            if len(operands) == len(value.args) and fold_call(survey.module.operators, value, operands):
                return f"a call of {value.op} on constants remains"
    return None


FOLD = Pass(
    "fold",
    f"Evaluate operator calls on constants, for results of up to {MAX_FOLDED_ELEMENTS:,} elements.",
    fold_constants,
    check_folded,
)
