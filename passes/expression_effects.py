"""The effect analysis for users' passes, which work on any expression and not only on typed ANF."""

from __future__ import annotations

import enum
from weakref import WeakKeyDictionary

from ..spec.module import Module
from ..spec.syntax import ATOMS, Call, Constant, Expr, Function, Global, Let, Match, RefRead, RefWrite, Var
from ..spec.trampoline import Step, run
from . import effects
from .def_use import DefUse
from .effects import EVERYTHING, PURE, TRAP, Effects
from .typed_anf import Lowering


class Effect(enum.Flag):
    """What evaluating an expression may do besides giving a value. The empty set is false."""

    TRAP = effects.TRAP
    ALLOCATE = effects.ALLOCATE
    READ = effects.READ
    WRITE = effects.WRITE


def effects_of(module: Module, node: Expr) -> Effect:
    """The effects that a node of the module, or a new node built over such nodes, may have.

    They include those of its operands, of its branches, and of the functions that it calls.
    """
    if module not in _ANALYSES:
        _ANALYSES[module] = _Analysis(module)
    return Effect(run(_ANALYSES[module].of(node)))


class _Analysis:
    """`atoms` leads from the module's nodes to their variables in typed ANF, where `Effects` works."""

    def __init__(self, module: Module) -> None:
        self.typing = module.typing
        self.atoms: dict[Expr, Expr] = {}
        self.lowered = Effects(DefUse(Lowering.of_module(module, self.atoms)))
        self.found: dict[Expr, int] = {}

    def of(self, node: Expr) -> Step[int]:
        if isinstance(node, (*ATOMS, Function)):
            return PURE
        if node not in self.found:
            total = self.own_effects(node)
            for child in node.children():
                total |= yield self.of(child)
            self.found[node] = total
        return self.found[node]

    def own_effects(self, node: Expr) -> int:
        checks = TRAP if self.checks_a_size(node) else PURE
        if isinstance(node, Let):
            return checks
        operands = list(map(self.atom, node.operands()))
        if isinstance(node, Call) and isinstance(node.callee, Global):
            operands[-1] = node.callee
        value = node.with_children([*operands, *node.blocks()])
        own = checks | self.lowered.own_effects(value)
        if not isinstance(value, Call):
            return own
        callee = self.lowered.known_function(value.callee)
        return own | (self.lowered.of_calling(callee) if callee else EVERYTHING)

    def atom(self, node: Expr) -> Expr:
        """An operand of typed ANF that stands for the node."""
        if isinstance(node, Constant):
            return node
        return self.atoms.get(node) or Var("", self.typing.type_of(node))

    def checks_a_size(self, node: Expr) -> bool:
        type_of = self.typing.type_of
        if isinstance(node, Let):
            return node.var.annotation not in (None, type_of(node.value))
        if isinstance(node, RefWrite):
            return type_of(node.ref).parts[0] != type_of(node.value)
        return self.typing.hides_sizes and isinstance(node, Call | Match | RefRead)


_ANALYSES: WeakKeyDictionary[Module, _Analysis] = WeakKeyDictionary()
