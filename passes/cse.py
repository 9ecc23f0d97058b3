"""Common subexpression elimination: a value that is already available is not computed again."""

from __future__ import annotations

from collections.abc import Hashable

from ..spec.module import Module
from ..spec.syntax import Call, Constant, Construct, Expr, Global, OpCall, Projection, Tuple, Var
from ..spec.trampoline import Step
from .blocks import LetList, Rewriter
from .def_use import DefUse
from .definition import Pass, until_stable
from .effects import TRAP, Effects, is_size_check
from .restore import restore
from .typed_anf import lower


class Merger(Rewriter):
    """`available` holds the values bound earlier in this block and in those around it."""

    def __init__(self, effects: Effects) -> None:
        super().__init__()
        self.effects = effects
        self.available: dict[Hashable, Var] = {}
        self.merged: list[Expr] = []

    def block(self, block: Expr) -> Step[Expr]:
        outer = len(self.available)
        result: Expr = yield super().block(block)
        while len(self.available) > outer:
            self.available.popitem()
        return result

    def binding(self, var: Var, value: Expr, out: LetList) -> Step[None]:
        if self.can_be_merged(value):
            earlier = self.available.setdefault(self.key(var, value), var)
            if earlier is not var:
                self.replaced[var] = earlier
                self.merged.append(value)
                return
        out.append(var, (yield self.value(value)))

    def can_be_merged(self, value: Expr) -> bool:
        """A value that may trap can be merged: if the first call returned, so would an equal second."""
        repeatable = not self.effects.of(value) & ~TRAP
        return repeatable and isinstance(value, OpCall | Call | Tuple | Projection | Construct)

    def key(self, var: Var, value: Expr) -> Hashable:
        return (
            type(value).__name__,
            self.label(value),
            var.annotation,
            *map(self.operand_key, value.operands()),
        )

    def label(self, value: Expr) -> Hashable:
        if isinstance(value, OpCall):
            # The repr tells 0.0 from -0.0.
            return value.op, repr(self.effects.module.operators[value.op].settings(value.attrs))
        if isinstance(value, Projection):
            return value.index
        return value.constructor if isinstance(value, Construct) else None

    def operand_key(self, operand: Expr) -> Hashable:
        atom = self.atom(operand)
        value = self.effects.def_use.values.get(atom, atom)
        if isinstance(value, Global):
            return value.name
        if isinstance(value, Constant) and not (isinstance(atom, Var) and is_size_check(atom, value)):
            return value.value.dtype, value.value.shape, value.value.tobytes()
        return atom


def _merge(module: Module) -> tuple[Module, list[Expr]]:
    lowered = lower(module)
    merger = Merger(Effects(DefUse(lowered)))
    return merger.functions(lowered), merger.merged


def _merge_once(module: Module) -> Module:
    lowered, merged = _merge(module)
    return restore(lowered) if merged else module


def eliminate_common_subexpressions(module: Module) -> Module:
    # Restoring graph nodes can put a value ahead of a branch that computes it too.
    return until_stable(_merge_once, module)


def check_no_repeats(module: Module) -> str | None:
    for value in _merge(module)[1]:
        what = f"call of {value.op}" if isinstance(value, OpCall) else type(value).__name__
        return f"a {what} repeats one that is already available"
    return None


CSE = Pass(
    "cse",
    "Use an earlier pure call in place of an equal later one.",
    eliminate_common_subexpressions,
    check_no_repeats,
)
