"""Constant folding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from ..interp.kernels import call_kernel, type_of_operand
from ..spec.errors import LimitError, Trap, TypeCheckError
from ..spec.module import Module
from ..spec.operators import OperatorTable
from ..spec.operators.intrinsics import EXTERNAL
from ..spec.syntax import Constant, Expr, If, OpCall, Projection, Tuple, Var
from ..spec.trampoline import Step
from ..spec.types import ANY, TensorType, Type
from .blocks import LetList, Rewriter
from .def_use import DefUse
from .definition import Pass
from .effects import is_size_check
from .restore import restore
from .typed_anf import lower

# A larger constant costs more to store and print than the call that makes it.
MAX_FOLDED_ELEMENTS = 65_536

# A constant, or a tuple of them.
Folded: TypeAlias = Constant | tuple[Constant, ...]


def fold_call(operators: OperatorTable, call: OpCall, operands: Sequence[object]) -> Folded | None:
    """A call's result. None if an operand is not `Folded`, if the result is too large, or on a trap."""
    values = [_value(each) for each in operands]
    if call.op in EXTERNAL or any(each is None for each in values):
        return None
    operator = operators[call.op]
    attrs = operator.settings(call.attrs)
    try:
        result_type = operator.result_type(attrs, tuple(map(type_of_operand, values)))
        if _elements(result_type) > MAX_FOLDED_ELEMENTS:
            return None
        result = call_kernel(operator, call, values, result_type)
    except (Trap, TypeCheckError, LimitError):
        return None
    if _elements(type_of_operand(result)) > MAX_FOLDED_ELEMENTS:
        return None
    return tuple(map(Constant, result)) if isinstance(result, tuple) else Constant(result)


def _value(operand: object) -> Any:
    if isinstance(operand, tuple) and all(isinstance(each, Constant) for each in operand):
        return tuple(each.value for each in operand)
    return operand.value if isinstance(operand, Constant) else None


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
            return fold_call(self.operators, value, [self.tuples.get(arg, arg) for arg in value.args])
        return None


def fold_constants(module: Module) -> Module:
    folder = Folder(module.operators)
    folded = folder.functions(lower(module))
    return restore(folded) if folder.changed else module


def check_folded(module: Module) -> str | None:
    return unfolded_constant(DefUse(lower(module)))


def unfolded_constant(def_use: DefUse) -> str | None:
    """A message if an `if` or an operator call on constants remains."""

    def known(atom: Expr) -> Any:
        value = def_use.values.get(atom, atom)
        if isinstance(atom, Var) and is_size_check(atom, value):
            return atom
        return tuple(map(known, value.fields)) if isinstance(value, Tuple) else value

    for _, value in def_use.bindings():
        if isinstance(value, If) and isinstance(known(value.condition), Constant):
            return "an if on a constant remains"
        if isinstance(value, OpCall) and fold_call(
            def_use.module.operators, value, [*map(known, value.args)]
        ):
            return f"a call of {value.op} on constants remains"
    return None


FOLD = Pass(
    "fold",
    f"Evaluate operator calls on constants, for results of up to {MAX_FOLDED_ELEMENTS:,} elements.",
    fold_constants,
    check_folded,
)
