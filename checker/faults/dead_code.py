"""Wrong variants of `dce` and `dce-inline`."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from functools import partial

from ...passes.dce import Sweeper
from ...passes.def_use import Block, DefUse
from ...passes.effects import READ, Effects
from ...passes.liveness import Liveness
from ...passes.restore import inline_lets, restore, stays_in_function
from ...passes.typed_anf import lower
from ...spec.module import MAIN, Module, map_nodes
from ...spec.syntax import Call, Expr, Function, Global, Let, RefNew, RefRead, RefWrite, Var, walk
from .analyses import MatchIsPure, OutsideIsPure, RecursiveCallsArePure
from .fault import in_pass


def _dce(
    module: Module,
    effects: type[Effects] = Effects,
    liveness: type[Liveness] = Liveness,
    sweeper: type[Sweeper] = Sweeper,
) -> Module:
    return restore(sweeper(liveness(effects(DefUse(lower(module))))).module())


class _OnlyUsedLets(Sweeper):
    def keeps(self, var: Var, value: Expr) -> bool:
        return var in self.live and super().keeps(var, value)


class _OnlyDirectReads(Liveness):
    """A reference that is never read under its own name is taken never to be read."""

    def anyone_can_read(self, ref: Expr) -> Hashable:
        is_read = any(isinstance(use.user, RefRead) for use in self.def_use.uses[ref])
        is_new = isinstance(self.def_use.values.get(ref), RefNew)
        return super().anyone_can_read(ref) if is_read or not is_new else None


class _ClosuresDoNotCapture(Liveness):
    def is_confined(self, ref: Var) -> bool:
        users = (use.user for use in self.def_use.uses[ref])
        return all(
            isinstance(each, RefRead) or (isinstance(each, RefWrite) and each.ref is ref) for each in users
        )


class _Overwritten(Liveness):
    """Takes a write to be dead if the next write follows with no read that `may_read` notices."""

    def may_read(self, value: Expr, ref: Expr) -> bool:
        raise NotImplementedError

    def observers_of_writes(self, block: Block) -> Iterator[tuple[RefWrite, Iterable[Hashable]]]:
        dead: set[Expr] = set()
        overwritten: set[Expr] = set()
        for _, value in reversed(block.bindings):
            if isinstance(value, RefWrite):
                dead.update([value] if value.ref in overwritten else [])
                overwritten.add(value.ref)
            else:
                overwritten = {ref for ref in overwritten if not self.may_read(value, ref)}
        for write, observers in super().observers_of_writes(block):
            yield write, () if write in dead else observers


class _CallsDoNotRead(_Overwritten):
    def may_read(self, value: Expr, ref: Expr) -> bool:
        return bool(self.effects.of(value) & READ) and not isinstance(value, Call)


class _NoAliases(_Overwritten):
    def may_read(self, value: Expr, ref: Expr) -> bool:
        return value.ref is ref if isinstance(value, RefRead) else bool(self.effects.of(value) & READ)


def _without_unused(module: Module, kind: type[Expr]) -> Module:
    """Drops unused lets of one kind from the graph as it stands."""
    used = {node for function in module.functions.values() for node in walk(function)}

    def drop(node: Expr) -> Expr:
        return (
            node.body
            if isinstance(node, Let) and node.var not in used and isinstance(node.value, kind)
            else node
        )

    return map_nodes(module, drop)


def _only_called_globals(module: Module) -> Module:
    nodes = (node for function in module.functions.values() for node in walk(function))
    called = {
        node.callee.name for node in nodes if isinstance(node, Call) and isinstance(node.callee, Global)
    }
    return module.with_functions(
        {name: each for name, each in module.functions.items() if name in called | {MAIN}}
    )


def _inline_reads_once(module: Module) -> Module:
    def_use = DefUse(lower(module))
    reads = (var for var, value in def_use.bindings() if isinstance(value, RefRead))
    return inline_lets(
        def_use.module, {v for v in reads if len(def_use.uses[v]) == 1 and stays_in_function(def_use, v)}
    )


FAULTS = (
    in_pass(
        "dce-drops-writes",
        "Drops every unused let, whatever its effects.",
        partial(_dce, sweeper=_OnlyUsedLets),
    ),
    in_pass(
        "dce-skips-initialisers",
        "Does not look for effects inside an unused ref(...).",
        partial(_without_unused, kind=RefNew),
    ),
    in_pass(
        "dce-moves-shared-nodes",
        "Drops an unused closure that decides where a shared node is evaluated.",
        partial(_without_unused, kind=Function),
    ),
    in_pass(
        "dce-trusts-recursion",
        "Assumes that a recursive call is pure.",
        partial(_dce, effects=RecursiveCallsArePure),
    ),
    in_pass(
        "dce-trusts-callers",
        "Assumes that a function passed to @main is pure.",
        partial(_dce, effects=OutsideIsPure),
    ),
    in_pass(
        "dce-skips-clauses",
        "Does not look for effects in the clauses of a match.",
        partial(_dce, effects=MatchIsPure),
    ),
    in_pass(
        "dce-ignores-escapes",
        "Drops writes to a reference that is read only under another name.",
        partial(_dce, liveness=_OnlyDirectReads),
    ),
    in_pass(
        "dce-ignores-capture",
        "Takes a captured reference to end with its block.",
        partial(_dce, liveness=_ClosuresDoNotCapture),
    ),
    in_pass(
        "dce-overwrites-past-calls",
        "Drops an overwritten write that a call in between reads.",
        partial(_dce, liveness=_CallsDoNotRead),
    ),
    in_pass(
        "dce-overwrites-past-aliases",
        "Drops an overwritten write that is read through an alias.",
        partial(_dce, liveness=_NoAliases),
    ),
    in_pass(
        "dce-drops-passed-globals",
        "Drops a global that is passed around but never called by name.",
        _only_called_globals,
    ),
    in_pass("dce-inline-moves-reads", "Inlines a read that is used once, past a write.", _inline_reads_once),
)
