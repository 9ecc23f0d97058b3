"""Wrong variants of `cse`, `simplify` and `layout`."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TypeAlias

from ...passes.blocks import Rewriter, type_of
from ...passes.cse import Merger
from ...passes.def_use import DefUse
from ...passes.effects import WRITE, Effects
from ...passes.restore import restore
from ...passes.typed_anf import lower
from ...spec.module import Module, map_nodes
from ...spec.operators.reductions import reduced_axes
from ...spec.syntax import Call, Constant, Expr, Function, OpCall, RefNew, RefRead, Var
from ...spec.trampoline import Step
from ...spec.types import TensorType
from .fault import Fault, in_pass


def _cse(name: str, summary: str, merger: type[Merger]) -> Fault:
    def run(module: Module) -> Module:
        lowered = lower(module)
        return restore(merger(Effects(DefUse(lowered))).functions(lowered))

    return in_pass(name, summary, run)


class _MergesAllocations(Merger):
    def can_be_merged(self, value: Expr) -> bool:
        return isinstance(value, RefNew) or super().can_be_merged(value)


class _MergesReads(Merger):
    def can_be_merged(self, value: Expr) -> bool:
        return isinstance(value, RefRead) or super().can_be_merged(value)


class _MergesReadingCalls(Merger):
    def can_be_merged(self, value: Expr) -> bool:
        return (isinstance(value, Call) and not self.effects.of(value) & WRITE) or super().can_be_merged(
            value
        )


class _IgnoresAttributes(Merger):
    def label(self, value: Expr) -> Hashable:
        return value.op if isinstance(value, OpCall) else super().label(value)


class _EverythingCommutes(Merger):
    def key(self, var: Var, value: Expr) -> Hashable:
        if isinstance(value, OpCall) and len(value.args) == 2:
            return self.label(value), var.annotation, frozenset(map(self.operand_key, value.args))
        return super().key(var, value)


class _BranchesDominate(Merger):
    def block(self, block: Expr) -> Step[Expr]:
        return Rewriter.block(self, block)

    def function(self, function: Function) -> Function:
        self.available.clear()
        return super().function(function)


# From a call in typed ANF, and the value of each variable: a replacement of the same type, or None.
_Rule: TypeAlias = Callable[[OpCall, DefUse], Expr | None]


def _rewrite(name: str, summary: str, rule: _Rule, report: str = "") -> Fault:
    def run(module: Module) -> Module:
        def_use = DefUse(lower(module))
        return map_nodes(
            def_use.module, lambda node: (isinstance(node, OpCall) and rule(node, def_use)) or node
        )

    return in_pass(name, summary, run, report)


def _producer(def_use: DefUse, atom: Expr, op: str) -> OpCall | None:
    value = def_use.values.get(atom)
    return value if isinstance(value, OpCall) and value.op == op else None


def _is_zero(def_use: DefUse, atom: Expr) -> bool:
    value = def_use.values.get(atom, atom)
    if isinstance(value, Constant):
        return not value.value.any()
    return isinstance(value, OpCall) and value.op in ("zeros", "zeros_like")


def _merge_casts(call: OpCall, def_use: DefUse) -> Expr | None:
    inner = _producer(def_use, call.args[0], "cast") if call.op == "cast" else None
    return inner and call.with_children(inner.args)


def _reassociate(call: OpCall, def_use: DefUse) -> Expr | None:
    inner = _producer(def_use, call.args[0], "add") if call.op == "add" else None
    return inner and OpCall("add", (inner.args[0], OpCall("add", (inner.args[1], call.args[1]))))


def _drop_added_zero(call: OpCall, def_use: DefUse) -> Expr | None:
    if call.op != "add" or not _is_zero(def_use, call.args[1]):
        return None
    return call.args[0] if type_of(call.args[0]) == type_of(call.args[1]) else None


def _negate_comparison(call: OpCall, def_use: DefUse) -> Expr | None:
    return OpCall("logical_not", (OpCall("less", call.args),)) if call.op == "greater_equal" else None


def _spell_out_axes(call: OpCall, def_use: DefUse) -> Expr | None:
    if call.op not in ("sum", "mean", "max", "min", "prod"):
        return None
    data = type_of(call.args[0])
    assert isinstance(data, TensorType)
    axes = reduced_axes(def_use.module.operators[call.op].settings(call.attrs), data.rank)
    return OpCall(call.op, call.args, {**call.attrs, "axis": axes}) if axes else None


FAULTS = (
    _cse("cse-merges-allocations", "Merges two references with the same first contents.", _MergesAllocations),
    _cse("cse-merges-reads", "Merges two reads with a write between them.", _MergesReads),
    _cse(
        "cse-merges-reading-calls",
        "Takes a call that reads but does not write to be pure.",
        _MergesReadingCalls,
    ),
    _cse("cse-ignores-attributes", "Merges calls that differ only in an attribute.", _IgnoresAttributes),
    _cse("cse-everything-commutes", "Merges a - b with b - a.", _EverythingCommutes),
    _cse("cse-leaks-from-branches", "Uses a value outside the block that binds it.", _BranchesDominate),
    _rewrite("simplify-merges-casts", "Merges two casts, though the first loses information.", _merge_casts),
    _rewrite("simplify-reassociates", "Reassociates float sums without saying so.", _reassociate),
    _rewrite(
        "simplify-signed-zero", "Removes an added zero without saying that -0 + 0 changes.", _drop_added_zero
    ),
    _rewrite("simplify-forgets-nan", "Turns a >= b into not (a < b).", _negate_comparison),
    _rewrite(
        "layout-keeps-exclude",
        "Complements a reduction's axes, and keeps exclude too.",
        _spell_out_axes,
        "bias shape",
    ),
)
