"""Asking z3 about formulas over sizes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, Final, TypeAlias

import z3

from .symbolic import Formula

# A query, up to the names of its variables.
Key: TypeAlias = tuple[tuple[int, ...], ...]

# Each attempt is a solver, z3's number for an arithmetic engine, and a limit on steps. A nonlinear proof is
# found at once or not at all, so several short attempts beat one long one.
_NONLINEAR: Final = partial(z3.SolverFor, "QF_NIA")
_ATTEMPTS: Final = (
    (z3.SimpleSolver, 6, 10_000),
    (_NONLINEAR, 6, 300_000),
    (z3.SimpleSolver, 2, 150_000),
    (z3.SimpleSolver, 6, 150_000),
    (_NONLINEAR, 2, 1_000_000),
    (z3.SimpleSolver, 6, 1_000_000),
)
_QUICK_ATTEMPTS: Final = 2
_answers: Final[dict[Key, bool | None]] = {}
_quick_answers: Final[dict[Key, bool | None]] = {}
_values: Final[dict[Key, int | None]] = {}


class Premises:
    """What is assumed in one case."""

    def __init__(self) -> None:
        self.formulas: dict[Formula, None] = {}
        self._about: defaultdict[str, list[Formula]] = defaultdict(list)

    def add(self, formula: Formula) -> None:
        if formula not in self.formulas:
            self.formulas[formula] = None
            for name in formula.variables:
                self._about[name].append(formula)

    def around(self, formula: Formula) -> list[Formula]:
        """The formula, then the premises linked to it by variables. The others are irrelevant to it."""
        linked, names = {formula: None}, list(formula.variables)
        seen = set(names)
        for name in names:
            for premise in self._about[name]:
                if premise not in linked:
                    linked[premise] = None
                    names += [each for each in premise.variables if each not in seen]
                    seen.update(premise.variables)
        return list(linked)


def key_of(formulas: Sequence[Formula]) -> Key:
    numbers: dict[str, int] = {}
    return tuple([formula.outline(numbers) for formula in formulas])


def is_satisfiable(formulas: Sequence[Formula], key: Key) -> bool | None:
    """Whether the formulas can all hold, or None if z3 cannot tell."""
    if key not in _answers:
        _answers[key] = _solve([formula.term for formula in formulas])[0]
    return _answers[key]


def is_possible(formulas: Sequence[Formula]) -> bool:
    """False only if a short search shows that the formulas cannot all hold."""
    key = key_of(formulas)
    if key not in _quick_answers:
        _quick_answers[key] = _solve([formula.term for formula in formulas], _QUICK_ATTEMPTS)[0]
    return _quick_answers[key] is not False


def some_value(formulas: Sequence[Formula]) -> int | None:
    """A value that the last variable of the first formula can have, if a short search finds one."""
    key = key_of(formulas)
    if key not in _values:
        found, solver = _solve([formula.term for formula in formulas], 1)
        variable = z3.Int(formulas[0].variables[-1])
        _values[key] = solver.model().eval(variable, True).as_long() if found else None
    return _values[key]


def _solve(terms: Sequence[Any], attempts: int = len(_ATTEMPTS)) -> tuple[bool | None, Any]:
    for seed, (make, arithmetic, steps) in enumerate(_ATTEMPTS[:attempts]):
        solver = make()
        solver.set("rlimit", steps, "arith.solver", arithmetic, "random_seed", seed, "ctrl_c", False)
        solver.add(terms)
        answer = solver.check()
        if answer != z3.unknown:
            return answer == z3.sat, solver
    return None, None


def smallest_model(formulas: Collection[Formula], sizes: Collection[str]) -> dict[str, int] | None:
    """Values of least total magnitude. No variable among `sizes` is 0, if that is possible."""
    variables = {name: z3.Int(name) for formula in formulas for name in formula.variables}
    magnitude = z3.Sum([z3.IntVal(0), *map(z3.Abs, variables.values())])
    for extra in ([variables[name] > 0 for name in sizes], []):
        terms, best, low = [*(formula.term for formula in formulas), *extra], None, 0
        bound: list[Any] = []
        while True:
            found, solver = _solve(terms + bound)
            if found:
                model = solver.model()
                best = {name: model.eval(each, True).as_long() for name, each in variables.items()}
            if best is None:
                break
            high = sum(map(abs, best.values()))
            low = low if found else (low + high) // 2 + 1
            if low >= high:
                return best
            bound = [magnitude <= (low + high) // 2]
    return None


def as_smtlib(formulas: Sequence[Formula], answer: bool | None) -> str:
    names = dict.fromkeys(name for formula in formulas for name in formula.variables)
    return "\n".join(
        [
            "(set-logic QF_NIA)",
            f"(set-info :status {'unknown' if answer is None else 'sat' if answer else 'unsat'})",
            *(f"(declare-const {z3.Int(name).sexpr()} Int)" for name in names),
            *(f"(assert {formula.term.sexpr()})" for formula in formulas),
            "(check-sat)",
            "(reset)\n",
        ]
    )
