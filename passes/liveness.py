"""Which bindings of typed ANF can influence what a caller observes.

Everything is dead until shown live, so a reference that feeds only itself, or only another dead
reference, is dead too. The conditions are Horn clauses, solved in one linear sweep. The facts are:
a variable (its value is needed), a value (it is evaluated), and `Mutates(key)`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from ..spec.module import MAIN
from ..spec.operators.intrinsics import EVENT
from ..spec.syntax import ATOMS, Expr, Function, Global, OpCall, RefNew, RefRead, RefWrite, Var
from .def_use import Block
from .effects import READ, WRITE, Effects

_ALWAYS = "always"


class Mutates(NamedTuple):
    """Evaluating or calling this may make a write that something needs. Keys are those of `Effects`."""

    key: Hashable


class Liveness:
    def __init__(self, effects: Effects) -> None:
        self.effects = effects
        self.def_use = effects.def_use
        self.functions = effects.module.functions
        self._consequences: defaultdict[Hashable, list[tuple[Hashable, Hashable]]] = defaultdict(list)
        self._climbed: set[tuple[Expr, Block]] = set()
        self._confined = {
            var
            for var, value in self.def_use.bindings()
            if isinstance(value, RefNew) and self.is_confined(var)
        }
        for root in [MAIN] if MAIN in self.functions else self.functions:
            self.implies(_ALWAYS, self.functions[root])
        self._add_calls()
        for block in self.def_use.blocks:
            self.add_block(block)
        self._facts = self._solve()

    def __contains__(self, fact: Expr) -> bool:
        return fact in self._facts

    def implies(self, premise: Hashable, conclusion: Hashable, also: Hashable = _ALWAYS) -> None:
        if isinstance(conclusion, Global):
            conclusion = self.functions[conclusion.name]
        self._consequences[premise].append((conclusion, also))
        if also is not _ALWAYS:
            self._consequences[also].append((conclusion, premise))

    def is_confined(self, ref: Var) -> bool:
        """Whether a new reference is only ever read and written, and by its own function."""
        function = self.def_use.homes[ref].function
        return all(
            use.block.function is function
            and (
                isinstance(use.user, RefRead)
                or (isinstance(use.user, RefWrite) and use.user.value is not ref)
            )
            for use in self.def_use.uses[ref]
        )

    def add_block(self, block: Block) -> None:
        self.implies(block.owner, block.result)
        for var, value in block.bindings:
            if not isinstance(value, RefWrite):
                self.implies(var, value)
            if not isinstance(value, ATOMS):
                for operand in value.operands():
                    self.implies(value, operand)
                if isinstance(value, OpCall) and value.op == EVENT:
                    self.implies(_ALWAYS, Mutates(value))
                if self.effects.of(value) & WRITE:
                    self.implies(Mutates(value), value, also=block.owner)
        for write, observers in self.observers_of_writes(block):
            self._add_write(write, observers, block)

    def observers_of_writes(self, block: Block) -> Iterator[tuple[RefWrite, Iterable[Hashable]]]:
        """For each write, facts of which one holds if it is needed.

        The sweep goes backwards. It collects the reads that can see a reference's contents before the next
        write, and gives up on a reference when a call or an alias might read it.
        """
        confined = [var for var, _ in block.bindings if var in self._confined]
        private: dict[Expr, list[Expr]] = {ref: [] for ref in confined if self._is_private(ref)}
        exposed: dict[Expr, list[Expr]] = {ref: [] for ref in confined if ref not in private}
        for _, value in reversed(block.bindings):
            if isinstance(value, RefWrite):
                reads = private if value.ref in private else exposed
                yield (
                    value,
                    reads[value.ref] if value.ref in reads else [self.anyone_can_read(value.ref)],
                )
                reads[value.ref] = []
            elif isinstance(value, RefRead) and value.ref in private:
                private[value.ref].append(value)
            elif isinstance(value, RefRead) and value.ref in exposed:
                exposed = {value.ref: exposed[value.ref]}
                exposed[value.ref].append(value)
            elif self.effects.of(value) & READ:
                exposed = {}

    def _is_private(self, ref: Var) -> bool:
        return all(use.block is self.def_use.homes[ref] for use in self.def_use.uses[ref])

    def anyone_can_read(self, ref: Expr) -> Hashable:
        """The fact that makes a write needed when its readers are not known."""
        return ref if isinstance(self.def_use.values.get(ref), RefNew) else _ALWAYS

    def _add_write(self, write: RefWrite, observers: Iterable[Hashable], block: Block) -> None:
        """A write to a confined reference keeps the branches around it, but no call of its function."""
        for observer in observers:
            self.implies(observer, write if write.ref in self._confined else Mutates(write))
        if write.ref in self._confined:
            needed: Hashable = write
            while block is not self.def_use.homes[write.ref] and block.parent is not None:
                self.implies(needed, block.owner)
                if (write.ref, block) in self._climbed:
                    break
                self._climbed.add((write.ref, block))
                needed, block = block.owner, block.parent

    def _add_calls(self) -> None:
        for arity in self.effects.outside:
            self.implies(_ALWAYS, Mutates(arity))
        for source, targets in self.effects.included_in.items():
            if (
                not isinstance(source, Expr)
                or isinstance(source, Function)
                or self.effects.of(source) & WRITE
            ):
                for target in targets:
                    self.implies(Mutates(source), Mutates(target))

    def _solve(self) -> set[Hashable]:
        facts: set[Hashable] = {_ALWAYS}
        pending: list[Hashable] = [_ALWAYS]
        while pending:
            for conclusion, also in self._consequences.get(pending.pop(), ()):
                if conclusion not in facts and also in facts:
                    facts.add(conclusion)
                    pending.append(conclusion)
        return facts
