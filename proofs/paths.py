"""Paths through a theorem: which option each choice takes, and what is assumed along the way.

A theorem is a Python function. It is run once per path, on symbolic sizes, and once more on numbers to
replay a counterexample.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ..spec.operators.sizes import Condition
from ..spec.types import Size
from .solver import Key, Premises, is_satisfiable, key_of
from .symbolic import Formula, Symbolic


class Excluded(Exception):
    """The premises rule this case out."""


class Path(ABC):
    """The choices and assumptions of one case. Choices have labels, so that a replay can find them."""

    @abstractmethod
    def choose(self, label: str, count: int) -> int: ...

    @abstractmethod
    def integer(self, label: str, minimum: int | None) -> Size: ...

    @abstractmethod
    def assume(self, condition: Condition) -> None:
        """Add a premise. Raises `Excluded` if it cannot hold."""

    @abstractmethod
    def may_fail(self, condition: Condition) -> bool: ...


@dataclass(frozen=True)
class Replay(Path):
    values: Mapping[str, int]

    def choose(self, label: str, count: int) -> int:
        return self.values.get(label, 0)

    def integer(self, label: str, minimum: int | None) -> int:
        return self.values.get(label, max(minimum or 0, 1))

    def assume(self, condition: Condition) -> None:
        if not condition:
            raise Excluded

    def may_fail(self, condition: Condition) -> bool:
        return not condition


@dataclass
class QueryLog:
    """The queries made for one theorem. `lemmas` are the queries that settle a claim."""

    queries: dict[Key, tuple[Sequence[Formula], bool | None]] = field(default_factory=dict)
    lemmas: set[Key] = field(default_factory=set)
    undecided: int = 0


def searches(log: QueryLog, pinned: Mapping[str, int]) -> Iterator[Search]:
    """Every path. Each must be run to its end before the next is asked for."""
    trail: list[list[int]] | None = []
    while trail is not None:
        search = Search(log, trail, pinned)
        yield search
        trail = search.next_trail()


class Search(Path):
    """One path of a depth-first search. `trail` holds each decision's option and the number of options."""

    def __init__(self, log: QueryLog, trail: list[list[int]], pinned: Mapping[str, int]) -> None:
        self.premises = Premises()
        self.chosen: dict[str, int] = {}
        self.sizes: list[str] = []
        self.surely_satisfiable = True
        self._log, self._trail, self._pinned, self._depth = log, trail, pinned, 0

    def next_trail(self) -> list[list[int]] | None:
        trail = self._trail
        while trail and trail[-1][0] + 1 == trail[-1][1]:
            trail.pop()
        if not trail:
            return None
        trail[-1][0] += 1
        return trail

    def choose(self, label: str, count: int) -> int:
        if not count:
            raise Excluded
        self.chosen[label] = self._pinned[label] % count if label in self._pinned else self._decide(count)
        return self.chosen[label]

    def integer(self, label: str, minimum: int | None) -> Size:
        variable = Symbolic.make(label)
        if minimum is not None:
            self.premises.add(variable >= minimum)
        if minimum == 0:
            self.sizes.append(label)
        return variable

    def assume(self, condition: Condition) -> None:
        if not isinstance(condition, Formula):
            if not condition:
                raise Excluded
            return
        for formula in condition.conjuncts():
            if formula not in self.premises.formulas:
                answer = self._ask(formula)[0]
                if answer is False:
                    raise Excluded
                self._adopt(formula, answer)

    def may_fail(self, condition: Condition) -> bool:
        """Whether the condition can be false. If so, its negation becomes a premise of the counterexample."""
        if not isinstance(condition, Formula):
            return not condition
        for formula in condition.conjuncts():
            if formula not in self.premises.formulas:
                answer, key = self._ask(~formula)
                self._log.lemmas.add(key)
                self._log.undecided += answer is None
                if answer:
                    self.premises.add(~formula)
                    return True
        return False

    def fork(self, condition: Formula) -> bool:
        """Decide a Python `if`. When both outcomes are possible, a later path takes the other one."""
        for formula in condition.conjuncts():
            if formula in self.premises.formulas or (fails := self._ask(~formula)[0]) is False:
                continue
            if (holds := self._ask(formula)[0]) is False:
                return False
            if self._decide(2):
                self._adopt(~formula, fails)
                return False
            self._adopt(formula, holds)
        return True

    def _adopt(self, formula: Formula, satisfiable: bool | None) -> None:
        self.premises.add(formula)
        self.surely_satisfiable &= bool(satisfiable)

    def _ask(self, formula: Formula) -> tuple[bool | None, Key]:
        formulas = self.premises.around(formula)
        key = key_of(formulas)
        answer = is_satisfiable(formulas, key)
        self._log.queries.setdefault(key, (formulas, answer))
        return answer, key

    def _decide(self, count: int) -> int:
        if self._depth == len(self._trail):
            self._trail.append([0, count])
        self._depth += 1
        return self._trail[self._depth - 1][0]
