"""Formulas, the symbols that both programs share, and the solver."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Final, TypeAlias

import z3

Term: TypeAlias = Any
Sort: TypeAlias = Any
Model: TypeAlias = Any

# The connectives below return these very objects when they can, so `is` tests for a constant condition.
TRUE: Final[Term] = z3.BoolVal(True)
FALSE: Final[Term] = z3.BoolVal(False)
BOOL: Final[Sort] = z3.BoolSort()
INT: Final[Sort] = z3.IntSort()
# Any value as a caller sees it, and also all that has passed between the program and its caller so far.
VALUE: Final[Sort] = z3.DeclareSort("Value")
NOTHING: Final[Term] = z3.Const("nothing", VALUE)


class GaveUp(Exception):
    """The prover cannot go on. The argument is the reason, as the user will read it."""


def both(*conditions: Term) -> Term:
    open_ = [each for each in conditions if each is not TRUE]
    if any(each is FALSE for each in open_):
        return FALSE
    return z3.And(open_) if len(open_) > 1 else open_[0] if open_ else TRUE


def either(*conditions: Term) -> Term:
    open_ = [each for each in conditions if each is not FALSE]
    if any(each is TRUE for each in open_):
        return TRUE
    return z3.Or(open_) if len(open_) > 1 else open_[0] if open_ else FALSE


def negation(condition: Term) -> Term:
    return FALSE if condition is TRUE else TRUE if condition is FALSE else z3.Not(condition)


def implies(premise: Term, conclusion: Term) -> Term:
    return TRUE if conclusion is TRUE else either(negation(premise), conclusion)


def choose(condition: Term, then: Term, otherwise: Term) -> Term:
    if condition is TRUE or then.eq(otherwise):
        return then
    if condition is FALSE:
        return otherwise
    return condition if then is TRUE and otherwise is FALSE else z3.If(condition, then, otherwise)


def equal(left: Term, right: Term) -> Term:
    return TRUE if left.eq(right) else left == right


class Theory:
    """Uninterpreted functions, and what is known about them.

    Every fact is true of the real operators and values, on every path. `definitions` give float
    operations on scalars their IEEE meaning. That is costly, so a query says whether it wants them.
    `matched` holds the unknown data that a program has looked into.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.deadline = time.monotonic() + seconds
        self.facts: dict[int, Term] = {}
        self.matched: dict[int, Term] = {}
        self.definitions: list[tuple[Term, Term]] = []
        self._functions: dict[Hashable, Term] = {}

    def apply(
        self,
        name: Hashable,
        args: Sequence[Term],
        result: Sort = VALUE,
        meaning: Callable[..., Term] | None = None,
    ) -> Term:
        """The function of this name and these sorts, applied. `meaning(*args)` may give its definition."""
        sorts = [arg.sort() for arg in args]
        key = (name, result.get_id(), *(sort.get_id() for sort in sorts))
        if key not in self._functions:
            function = self._functions[key] = z3.Function(f"f{len(self._functions)}", *sorts, result)
            body = meaning(*(z3.Var(*each) for each in enumerate(sorts))) if meaning else None
            if body is not None:
                self.definitions.append((function, body))
        return self._functions[key](*args)

    def know(self, fact: Term) -> None:
        if fact is not TRUE:
            self.facts[fact.get_id()] = fact

    def seconds_left(self) -> float:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise GaveUp(f"the time limit of {self.seconds:g} s was reached")
        return left

    def find_model(self, formula: Term, *, floats: bool = False, share: float = 1.0) -> Model | None:
        """A model, or None if there is none. Raises `GaveUp` after that share of the remaining time."""
        if formula is FALSE:
            return None
        formula = both(formula, *self.facts.values())
        solver = z3.SimpleSolver()
        solver.set(timeout=min(int(1000 * share * self.seconds_left()) + 1, 2**31 - 1))
        solver.add(self.with_floats(formula) if floats else formula)
        answer = solver.check()
        if answer == z3.unknown:
            if "interrupted" in solver.reason_unknown():
                raise KeyboardInterrupt
            raise GaveUp(f"z3 answered unknown ({solver.reason_unknown()})")
        return solver.model() if answer == z3.sat else None

    def with_floats(self, term: Term) -> Term:
        return z3.substitute_funs(term, *self.definitions) if self.definitions else term

    def rules_out(self, formula: Term, *, floats: bool = False) -> bool:
        """Whether a quick query shows that the formula cannot hold."""
        try:
            return self.find_model(formula, floats=floats, share=0.2) is None
        except GaveUp:
            self.seconds_left()
            return False
