"""Wrong variants of `anf` and `gnf`."""

from __future__ import annotations

from functools import partial

from ...passes.anf import check_anf, to_anf
from ...passes.def_use import DefUse
from ...passes.effects import ALLOCATE, PURE, READ, Effects
from ...passes.gnf import to_gnf
from ...passes.restore import inline_lets, movable_lets
from ...passes.typed_anf import Lowering, Scope, lower
from ...spec.module import Module, map_nodes
from ...spec.syntax import Call, Constant, Expr, Global, If, Let, OpCall, RefWrite, Var, free_vars
from ...spec.trampoline import Step, run
from .analyses import ElseIsPure, UnknownCalleesArePure
from .fault import in_pass


def _anf(lowering: type[Lowering], module: Module) -> Module:
    return inline_lets(lowering.of_module(module), (), keep_tails=True)


class _CalleeFirst(Lowering):
    def value(self, node: Expr, home: Scope) -> Step[Expr]:
        if isinstance(node, Call) and not isinstance(node.callee, Global):
            yield self.atom(node.callee, home)
        result: Expr = yield super().value(node, home)
        return result


class _WrittenValueFirst(Lowering):
    def value(self, node: Expr, home: Scope) -> Step[Expr]:
        if isinstance(node, RefWrite) and not isinstance(node.value, Global):
            yield self.atom(node.value, home)
        result: Expr = yield super().value(node, home)
        return result


class _ElseBeforeThen(Lowering):
    def value(self, node: Expr, home: Scope) -> Step[Expr]:
        if not isinstance(node, If):
            result: Expr = yield super().value(node, home)
            return result
        condition = yield self.atom(node.condition, home)
        otherwise = yield self.block(node.otherwise, self.scope(node, 1, home))
        return If(condition, (yield self.block(node.then, self.scope(node, 0, home))), otherwise)


class _AtFirstUse(Lowering):
    def note_use(self, node: Expr, scope: Scope) -> None:
        self.homes[node] = scope


def _mutating_anf(module: Module) -> Module:
    converted = to_anf(module)
    object.__setattr__(module, "functions", converted.functions)
    return converted


class _WithoutCopies(Lowering):
    def let(self, node: Let, home: Scope) -> Step[Expr]:
        if not isinstance(node.value, Var):
            result: Expr = yield super().let(node, home)
            return result
        self.declare(node.var)
        self.atoms[node] = yield self.atom(node.body, home)
        return self.atoms[node]


def _anf_with_nested_lets(module: Module) -> Module:
    """Keeps a named value's temporaries inside its own let."""

    def nest(node: Expr) -> Expr:
        match node:
            case Let(Var("") as temporary, first, Let(var, OpCall() as value, body)) if var.name:
                if temporary not in free_vars(body):
                    return Let(var, Let(temporary, first, value), body)
        return node

    return map_nodes(to_anf(module), nest)


def _gnf(analysis: type[Effects], module: Module) -> Module:
    lowered = lower(module)
    return inline_lets(lowered, movable_lets(analysis(DefUse(lowered))))


class _Blind(Effects):
    overlooked = ~PURE

    def of(self, value: Expr) -> int:
        return super().of(value) & ~self.overlooked


class _BlindToReads(_Blind):
    overlooked = READ


class _BlindToAllocation(_Blind):
    overlooked = ALLOCATE


def _gnf_without_recursion(module: Module) -> Module:
    def_use = DefUse(lower(module))
    def_use.recursive.clear()
    return inline_lets(def_use.module, movable_lets(Effects(def_use)))


def _gnf_without_sharing(module: Module) -> Module:
    """Copies each call of an operator on variables and on other such calls into all its users."""
    copyable: set[Expr] = set()

    def copy(node: Expr) -> Step[Expr]:
        if not isinstance(node, OpCall):
            return node
        operands = []
        for operand in node.args:
            operands.append((yield copy(operand)))
        return node.with_children(operands)

    def unshare(node: Expr) -> Expr:
        if isinstance(node, OpCall) and all(
            isinstance(arg, Var | Constant) or arg in copyable for arg in node.args
        ):
            node = run(copy(node))
            copyable.add(node)
        return node

    return map_nodes(to_gnf(module), unshare)


FAULTS = (
    in_pass(
        "anf-changes-its-input",
        "Converts the module that it was given in place.",
        _mutating_anf,
        "zero gradient",
    ),
    in_pass(
        "anf-drops-copies",
        "Emits no binding for a let of a variable, and does not substitute.",
        partial(_anf, _WithoutCopies),
    ),
    in_pass(
        "anf-nests-lets",
        "Leaves a let as the value of a let.",
        _anf_with_nested_lets,
        postcondition=check_anf,
    ),
    in_pass("anf-callee-first", "Evaluates a callee before its arguments.", partial(_anf, _CalleeFirst)),
    in_pass(
        "anf-written-value-first",
        "Evaluates the value of a write before its target.",
        partial(_anf, _WrittenValueFirst),
    ),
    in_pass(
        "anf-else-before-then",
        "Hoists shared nodes out of branches in reverse order.",
        partial(_anf, _ElseBeforeThen),
    ),
    in_pass(
        "anf-shared-at-first-use",
        "Binds a shared node in the block that first uses it.",
        partial(_anf, _AtFirstUse),
    ),
    in_pass(
        "gnf-ignores-effects", "Inlines every let, so writes vanish.", partial(_gnf, _Blind), "zero gradient"
    ),
    in_pass(
        "gnf-moves-reads", "Takes a read to be pure, and moves it past writes.", partial(_gnf, _BlindToReads)
    ),
    in_pass(
        "gnf-moves-allocations",
        "Takes ref(...) to be pure, and moves it into a closure.",
        partial(_gnf, _BlindToAllocation),
    ),
    in_pass(
        "gnf-trusts-unknown-callees",
        "Takes a call of an unknown function to be pure.",
        partial(_gnf, UnknownCalleesArePure),
    ),
    in_pass("gnf-skips-else", "Does not look for effects in an else branch.", partial(_gnf, ElseIsPure)),
    in_pass(
        "gnf-loses-recursion", "Inlines the binding of a recursive local function.", _gnf_without_recursion
    ),
    in_pass(
        "gnf-copies-shared-nodes",
        "Treats the graph as a tree: the output is exponential.",
        _gnf_without_sharing,
    ),
)
