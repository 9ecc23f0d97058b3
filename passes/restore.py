"""From typed ANF back to a readable program: chosen lets become graph nodes, and most annotations go."""

from __future__ import annotations

from collections.abc import Container

from ..spec.module import Module
from ..spec.syntax import Call, Constant, Expr, Function, Global, Var
from ..spec.trampoline import Step
from .blocks import TEMPORARY, LetList, Rewriter
from .def_use import DefUse
from .effects import PURE, Effects, is_size_check
from .needed_annotations import NeededAnnotations, is_polymorphic


def restore(lowered: Module) -> Module:
    """Undo `lower` as far as is safe: pure temporaries go, unless that moves work into a closure."""
    return restore_analysed(Effects(DefUse(lowered)))


def restore_analysed(effects: Effects) -> Module:
    return inline_lets(effects.module, temporaries(effects.def_use, movable_lets(effects)))


def temporaries(def_use: DefUse, movable: set[Var]) -> set[Var]:
    return {var for var in movable if var.name == TEMPORARY and stays_in_function(def_use, var)}


def stays_in_function(def_use: DefUse, var: Var) -> bool:
    """Whether the value is computed no more often once it stands at its uses."""
    free = isinstance(def_use.values[var], Var | Constant | Global)
    return free or not def_use.uses[var] or def_use.is_used_in_own_function(var)


def movable_lets(effects: Effects) -> set[Var]:
    """The lets whose value means the same at its uses as it does here."""
    def_use, annotations = effects.def_use, NeededAnnotations(effects.module)
    return {
        var
        for var, value in def_use.bindings()
        if effects.of(value) == PURE
        and var not in def_use.recursive
        and not annotations.is_needed(var, value)
    }


def inline_lets(lowered: Module, inlined: Container[Var], *, keep_tails: bool = False) -> Module:
    """Put the value of each variable in `inlined` at its uses, as one shared node."""
    return Inliner(lowered, inlined, keep_tails).functions(lowered)


class Inliner(Rewriter):
    def __init__(self, module: Module, inlined: Container[Var], keep_tails: bool) -> None:
        super().__init__()
        self.module = module
        self.annotations = NeededAnnotations(module)
        self.inlined = inlined
        self.keep_tails = keep_tails
        self.temporaries: set[Expr] = set()

    def block(self, block: Expr) -> Step[Expr]:
        out = LetList()
        result = yield self.splice(block, out)
        if result in self.temporaries and out.bindings and out.bindings[-1][0] is result:
            result = out.bindings.pop()[1]
        return out.finish(result)

    def binding(self, var: Var, value: Expr, out: LetList) -> Step[None]:
        if var in self.inlined or (isinstance(value, Var) and not is_size_check(var, value)):
            self.replaced[var] = yield self.value(value)
            return
        # Nothing else may say at which type a polymorphic global is called.
        annotated = self.annotations.is_needed(var, value) or (
            isinstance(value, Call) and is_polymorphic(self.module, value)
        )
        name = "" if var.name == TEMPORARY else var.name
        kept = self.replaced[var] = Var(name, var.annotation if annotated else None, span=var.span)
        if var.name == TEMPORARY and not (self.keep_tails or annotated or isinstance(value, Function)):
            self.temporaries.add(kept)
        out.append(kept, (yield self.value(value)))

    def atom(self, atom: Expr) -> Expr:
        found = self.replaced.get(atom, atom)
        # A scalar is written where it is used; shared, it would need a graph binding.
        if isinstance(found, Constant) and found.value.ndim == 0:
            return Constant(found.value, span=found.span)
        return found
