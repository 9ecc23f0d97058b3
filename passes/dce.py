"""Dead code: unused bindings, writes that nothing reads, and globals that @main cannot reach."""

from __future__ import annotations

from itertools import pairwise

from ..spec.callgraph import CallGraph
from ..spec.module import MAIN, Module
from ..spec.syntax import Expr, RefNew, RefWrite, Tuple, Var
from ..spec.trampoline import Step
from .blocks import TEMPORARY, LetList, Rewriter
from .def_use import DefUse
from .definition import Pass
from .effects import WRITE, Effects
from .liveness import Liveness
from .restore import inline_lets, movable_lets, stays_in_function, temporaries
from .typed_anf import lower


class Sweeper(Rewriter):
    def __init__(self, live: Liveness) -> None:
        super().__init__()
        self.live = live
        self.changed = False

    def module(self) -> Module:
        """The analysed module without what is dead: the same object if nothing is."""
        source = self.live.effects.module
        live = {name: self.function(each) for name, each in source.functions.items() if each in self.live}
        return source.with_functions(live) if self.changed or len(live) < len(source.functions) else source

    def binding(self, var: Var, value: Expr, out: LetList) -> Step[None]:
        if self.keeps(var, value):
            out.append(var, (yield self.value(value)))
            return
        self.changed = True
        if var in self.live:
            out.append(var, Tuple(()))

    def keeps(self, var: Var, value: Expr) -> bool:
        if isinstance(value, RefWrite):
            return value in self.live
        return var in self.live or (bool(self.live.effects.of(value)) and value in self.live)


def sweep_once(lowered: Module) -> Module:
    """Removes nearly all dead code, in one round; `sweep_dead_code` repeats until none is left."""
    return Sweeper(Liveness(Effects(DefUse(lowered)))).module()


def sweep_dead_code(lowered: Module) -> Effects:
    """Remove all dead code, and return the result's analysis. Its `module` is `lowered` if none was dead."""
    while True:
        effects = Effects(DefUse(lowered))
        remover = Sweeper(Liveness(effects))
        swept = remover.module()
        if swept is lowered:
            return effects
        lowered = swept
        # Another round can find more only if a value that may write remains.
        values = (value for _, value in effects.def_use.bindings())
        if not any(effects.of(value) & WRITE and value in remover.live for value in values):
            return Effects(DefUse(lowered))


def eliminate_dead_code(module: Module, *, inline_once: bool = False) -> Module:
    lowered = lower(module)
    effects = sweep_dead_code(lowered)
    movable = movable_lets(effects)
    once = _used_once(effects.def_use, movable) if inline_once else set()
    if effects.module is lowered and not once:
        return module
    return inline_lets(effects.module, once | temporaries(effects.def_use, movable))


def _eliminate_and_inline(module: Module) -> Module:
    return eliminate_dead_code(module, inline_once=True)


def _used_once(def_use: DefUse, movable: set[Var]) -> set[Var]:
    named = (var for var in movable if var.name != TEMPORARY)
    return {var for var in named if len(def_use.uses[var]) == 1 and stays_in_function(def_use, var)}


def check_no_dead_code(module: Module) -> str | None:
    return _dead_code(Effects(DefUse(lower(module))))


def _check_inlined(module: Module) -> str | None:
    effects = Effects(DefUse(lower(module)))
    for var in _used_once(effects.def_use, movable_lets(effects)):
        return f"%{var.name} is pure and used once, but was not inlined"
    return _dead_code(effects)


def _dead_code(effects: Effects) -> str | None:
    """A message if there is obviously dead code. It does not rely on `Liveness`, which it checks."""
    def_use, module = effects.def_use, effects.module
    if MAIN in module.functions and len(module.functions) > 1:
        for name in module.functions.keys() - CallGraph(module).reachable([MAIN]):
            return f"@{name} cannot be reached"
    for var, value in def_use.bindings():
        users = [use.user for use in def_use.uses[var]]
        if not users and not effects.of(value) & WRITE:
            return f"%{var.name} is unused and writes nothing"
        if isinstance(value, RefNew) and all(
            isinstance(each, RefWrite) and each.ref is var for each in users
        ):
            return f"the reference %{var.name} is never read"
    for block in def_use.blocks:
        for (_, first), (_, second) in pairwise(block.bindings):
            if isinstance(first, RefWrite) and isinstance(second, RefWrite) and first.ref is second.ref:
                return "a write is overwritten at once"
    return None


DCE = Pass(
    "dce",
    "Remove dead bindings, dead writes, unread references and unreachable globals.",
    eliminate_dead_code,
    check_no_dead_code,
)
DCE_INLINE = Pass(
    "dce-inline",
    "Remove dead code, then inline each pure binding that is used once.",
    _eliminate_and_inline,
    _check_inlined,
)
