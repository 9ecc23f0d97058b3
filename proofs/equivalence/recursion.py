"""Recursion whose depth depends on the input: by induction, or else unrolled while the solver finds a way on.

For induction, the function's body is run once on arbitrary arguments, with an uninterpreted function in
place of its recursive calls. The cells that it writes count as further arguments and results, and so does
the world if it writes to the heap or calls out. If the target's body then does what a body of the source
does, so does the whole function, by induction on the depth of the source's calls. Both get one symbol.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Final, NamedTuple

import z3

from ...interp.values import Closure, Value
from ...spec.module import Module
from ...spec.syntax import Function, Let, walk
from ...spec.trampoline import Step
from ...spec.types import TupleType, Type
from .boundary import OpenEvaluator
from .evaluator import Shared, Unreachable
from .logic import BOOL, FALSE, NOTHING, TRUE, VALUE, Term, both, equal, negation
from .store import Cell, State, in_order
from .values import is_same

_DEEPEST_CALL: Final = 10_000
# Recursion that branches only inside a helper function gets this many rounds to end by itself.
_ROUNDS_BEFORE_INDUCTION: Final = 3


class Body(NamedTuple):
    """What one round of a recursive function does. Only bodies of one `form` can be compared."""

    form: Hashable
    returns: Term
    outputs: Term


@dataclass(frozen=True)
class Strategy:
    """`rounds` bounds unrolling. `bodies` collects those of both programs, or is None for no induction."""

    rounds: int
    bodies: list[Body] | None = None


class _NotInductive(Exception):
    """The function has an effect that an uninterpreted function cannot summarise."""


class _Activation(NamedTuple):
    open_branches: int
    rounds: int


@dataclass
class _Loop:
    """A recursive function. Arguments that hold functions or references must be the same in every call."""

    closure: Closure
    type: Type
    fixed: dict[int, Value]
    depth: int
    cells: list[Cell] = field(default_factory=list)
    changes_world: bool = False

    def covers(self, closure: Closure, args: Sequence[Value]) -> bool:
        return is_same(closure, self.closure) and all(
            is_same(args[at], arg) for at, arg in self.fixed.items()
        )

    def with_cells(self, types: Sequence[Type]) -> TupleType:
        return TupleType([*types, *(cell.contents for cell in self.cells)])


class RecursiveEvaluator(OpenEvaluator):
    def __init__(self, module: Module, shared: Shared, strategy: Strategy, *, is_target: bool) -> None:
        super().__init__(module, shared)
        self.strategy = strategy
        self.is_target = is_target
        self.unrolled = False
        self.summarised: list[Function] = []
        self._active: defaultdict[Function, list[_Activation]] = defaultdict(list)
        self._assumed: list[_Loop] = []
        self._not_inductive: set[Function] = set()

    def apply(self, function: Value, args: Sequence[Value]) -> Step[Value]:
        if not isinstance(function, Closure):
            return super().apply(function, args)
        for loop in self._assumed:
            if loop.covers(function, args):
                return self._call_symbol(("itself", loop.depth), loop, args)
        active = self._active[function.function]
        if len(active) >= _DEEPEST_CALL:
            raise self._cut_recursion(function.function, f"{_DEEPEST_CALL:,} nested calls")
        if active and active[-1].open_branches < len(self.branching_in):
            return self._recur(function, args, active[-1].rounds + 1)
        return self._enter(function, args, active[-1].rounds if active else 0)

    def _enter(self, closure: Closure, args: Sequence[Value], rounds: int) -> Step[Value]:
        active, caller = self._active[closure.function], self.current
        active.append(_Activation(len(self.branching_in), rounds))
        self.current = closure.function
        try:
            return (yield super().apply(closure, args))
        finally:
            self.current = caller
            active.pop()

    def _recur(self, closure: Closure, args: Sequence[Value], rounds: int) -> Step[Value]:
        """A call from under a branch that has opened since the function was last entered."""
        function = closure.function
        due = function in self.branching_in or rounds > _ROUNDS_BEFORE_INDUCTION
        if self.strategy.bodies is not None and due and function not in self._not_inductive:
            if any(loop.closure.function is function for loop in self._assumed):
                raise _NotInductive
            try:
                symbol, loop = yield self._summarise(closure, args)
            except _NotInductive:
                self._not_inductive.add(function)
            else:
                self.summarised.append(function)
                return (yield self._call_symbol(symbol, loop, args))
        self.unrolled = True
        path, last = both(*self.path), rounds >= self.strategy.rounds
        if self.theory.rules_out(path) or (
            last and self.theory.definitions and self.theory.rules_out(path, floats=True)
        ):
            raise Unreachable
        if last:
            raise self._cut_recursion(function, f"{rounds} rounds")
        return (yield self._enter(closure, args, rounds))

    def _cut_recursion(self, function: Function, after: str) -> Exception:
        if self._assumed:
            return _NotInductive()
        return self.cut_off(f"recursion in {self.name_of(function)} was cut off after {after}")

    def name_of(self, function: Function) -> str:
        for name, definition in self.module.functions.items():
            if definition is function:
                return f"@{name}"
            for node in walk(definition):
                if isinstance(node, Let) and node.value is function and node.var.name:
                    return f"%{node.var.name}"
        return f"the function at {function.span}" if function.span else "a function without a name"

    def show_own(self, value: Cell | Closure, type_: Type, guard: Term) -> Step[Term]:
        if self._assumed:
            raise _NotInductive
        return super().show_own(value, type_, guard)

    def _summarise(self, closure: Closure, args: Sequence[Value]) -> Step[tuple[Hashable, _Loop]]:
        """The symbol for a function. Its body is rerun until the set of things that it writes is stable."""
        type_ = self.type_in(closure.frame, closure.function)
        fixed = {at: arg for at, arg in enumerate(args) if not self.encoding.is_plain(type_.parts[at])}
        loop = _Loop(closure, type_, fixed, self.depth + 1)
        while self.encoding.is_plain(loop.with_cells(type_.parts[-1:])):
            before = self.store.state
            ending = yield self._try_body(loop)
            after: State = ending.state or before
            written = {cell for cell, slot in before.slots.items() if after.slots[cell] is not slot}
            if not loop.changes_world and (after.log is not before.log or after.world is not before.world):
                # What the heap holds is published now, which the body may not do.
                self.store.enter_world((yield self.yield_to_caller(NOTHING)), sized=self.shared.sized)
                loop.cells, loop.changes_world = [], True
            elif not written <= set(loop.cells):
                loop.cells = in_order(written | set(loop.cells))
            else:
                form = loop.depth, loop.changes_world, len(loop.cells), len(args) - len(fixed)
                return self._symbol_for(
                    Body(form, ending.returns, ending.value if ending.state else NOTHING)
                ), loop
        raise _NotInductive

    def _try_body(self, loop: _Loop) -> Step[Value]:
        """Run the body with an empty path, since this call's conditions need not hold in later calls."""
        outside = self.path, self.branching_in, self._active
        self.path, self.branching_in, self._active = [], [], defaultdict(list)
        self._assumed.append(loop)
        self.depth += 1
        try:
            return (yield self.branch(TRUE, partial(self._one_round, loop), self.store.state.branch()))
        finally:
            self.depth -= 1
            self._assumed.pop()
            self.path, self.branching_in, self._active = outside

    def _one_round(self, loop: _Loop) -> Step[Term]:
        if loop.changes_world:
            self.store.enter_world(z3.Const(f"world at {loop.depth}", VALUE), sized=self.shared.sized)
        varying = [each for at, each in enumerate(loop.type.parts[:-1]) if at not in loop.fixed]
        given = iter(self._take(z3.Const(f"arguments at {loop.depth}", VALUE), varying, loop))
        args = [loop.fixed[at] if at in loop.fixed else next(given) for at in range(len(loop.type.parts) - 1)]
        return (yield self._give([(yield self._enter(loop.closure, args, 0))], loop))

    def _call_symbol(self, symbol: Hashable, loop: _Loop, args: Sequence[Value]) -> Step[Value]:
        inputs = yield self._give([arg for at, arg in enumerate(args) if at not in loop.fixed], loop)
        self.require(self.theory.apply((symbol, "returns"), [inputs], BOOL))
        outputs = self.theory.apply((symbol, "outputs"), [inputs])
        if loop.changes_world:
            self.store.enter_world(outputs, sized=self.shared.sized)
        return self._take(outputs, loop.type.parts[-1:], loop)[0]

    def _give(self, values: Sequence[Value], loop: _Loop) -> Step[Term]:
        """One term for the values and for all that the loop changes."""
        self.store.touched.update(loop.cells)
        term = self.encoding.encode((*values, *(self.store.state.slots[cell].value for cell in loop.cells)))
        return (yield self.yield_to_caller(term)) if loop.changes_world else term

    def _take(self, term: Term, types: Sequence[Type], loop: _Loop) -> Sequence[Value]:
        """Read values of these types out of a term, and after them the contents of the loop's cells."""
        state = self.store.state
        values: tuple[Value, ...] = self.encoding.decode(
            term, loop.with_cells(types), state.origin._replace(sized=self.shared.sized)
        )
        for cell, value in zip(loop.cells, values[len(types) :], strict=True):
            state.slots[cell] = state.slots[cell]._replace(value=value)
        return values[: len(types)]

    def _symbol_for(self, body: Body) -> Hashable:
        """The symbol of an equivalent body, or a new one. The target may take that of one that traps more."""
        bodies = self.strategy.bodies
        assert bodies is not None
        self.shared.operators.assert_constant_results()
        for number, known in enumerate(bodies):
            if (
                known.form == body.form
                and self._refines(known, body)
                and (self.is_target or self._refines(body, known))
            ):
                return "function", number
        bodies.append(body)
        return "function", len(bodies) - 1

    def _refines(self, source: Body, target: Body) -> bool:
        returns = TRUE if target.returns.eq(source.returns) else target.returns
        wrong = both(source.returns, negation(both(returns, equal(source.outputs, target.outputs))))
        return wrong is FALSE or self.theory.rules_out(wrong)
