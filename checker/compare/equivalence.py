"""Is one program observationally equivalent to another?"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Final, Literal, TypeAlias

from ...interp.evaluator import DEFAULT_FUEL, Evaluator
from ...interp.observation import Observation
from ...interp.values import Value, copy_values
from ...spec.errors import InputError, LimitError, TypeCheckError
from ...spec.module import Module, size
from ...spec.operators.choices import SeededChoices
from ...spec.typecheck import typecheck
from .conditioning import is_ill_conditioned
from .trial import (
    SOURCE_OUT_OF_FUEL,
    Mismatch,
    Trial,
    draw_trial,
    find_mismatch,
    fuel_for_target,
    interface_change,
    observe,
    why_not_compared,
)

__all__ = ["Runs", "Verdict", "compare", "equivalent"]

Status: TypeAlias = Literal["proved", "passed", "differs", "invalid", "inconclusive"]

ILL_CONDITIONED: Final = "rounding decides the result"
_QUICK_FUEL = 10_000
_FEWEST_RUNS = 3
_RUNS_FOR_A_PLAINER_WITNESS = 20


@dataclass(frozen=True)
class Verdict:
    """`runs` counts the inputs that were compared, and `skipped` those that could not be, by reason."""

    status: Status
    message: str
    runs: int = 0
    skipped: Mapping[str, int] = field(default_factory=dict)
    witness: Trial | None = None
    expected: Value = None
    actual: Value = None

    @property
    def inputs(self) -> tuple[Value, ...] | None:
        """The witness's arguments: a new copy each time, since a run changes the references it is given."""
        return None if self.witness is None else copy_values(self.witness.inputs)

    def __bool__(self) -> bool:
        return self.status in ("proved", "passed")

    def __str__(self) -> str:
        return f"{self.status}: {self.message}"


class Runs:
    """A program with its observations, which are kept because one stage's target is the next one's source."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._observed: dict[Trial, Observation] = {}

    @cached_property
    def size(self) -> int:
        return size(self.module)

    def observe(self, trial: Trial, fuel: int) -> Observation:
        if trial not in self._observed:
            self._observed[trial] = observe(Evaluator(self.module, fuel), trial)
        return self._observed[trial]

    def forget(self) -> None:
        self._observed.clear()


def compare(
    before: Runs, after: Runs, trial: Trial, *, exact: bool, fuel: int, target_fuel: int = 0
) -> Mismatch | str | None:
    """A mismatch, or why this input decides nothing, or None if the programs agree on it."""
    try:
        source = before.observe(trial, fuel)
        if source.returned == 0:
            return why_not_compared(source)
        enough = max(target_fuel, fuel_for_target(source, after.size))
        target = after.observe(trial, enough)
        mismatch = find_mismatch(source, target, exact=exact)
        if mismatch is None:
            return why_not_compared(source)
        sides = [(before.module, source), (after.module, target)]
        if not exact and is_ill_conditioned(mismatch, trial, enough, sides):
            return ILL_CONDITIONED
    except LimitError as error:
        return error.message
    return mismatch


def equivalent(
    before: Module,
    after: Module,
    prove: bool = False,
    *,
    exact: bool = True,
    inputs: Sequence[Value] | None = None,
    runs: int = 100,
    seconds: float = 5.0,
    seed: int = 0,
    fuel: int = DEFAULT_FUEL,
) -> Verdict:
    """Whether, wherever `before` returns, `after` returns something that no caller can tell apart.

    Tries `inputs`, if given, and then drawn ones until `runs` or `seconds` are used up. With `exact=False`,
    floats are compared with a tolerance. With `prove`, z3 then tries to cover all inputs.
    """
    if not isinstance(before, Module) or not isinstance(after, Module):
        raise InputError("equivalent compares two modules; rs.parse(text) and rs.load(path) make one")
    if complaint := _invalidity(before, after):
        return Verdict("invalid", complaint)
    search = _Search(before, after, exact, fuel)
    if inputs is not None:
        search.attempt(Trial(tuple(inputs), seed), fuel)
    search.sample(_drawn(before, seed, exact), runs, seconds)
    verdict = search.verdict()
    if prove and verdict.status != "differs":
        from .proving import by_proof

        proof = by_proof(before, after, exact=exact, fuel=fuel)
        if proof.status != "inconclusive":
            return replace(proof, runs=verdict.runs, skipped=verdict.skipped)
        return replace(verdict, message=f"{verdict.message}; not proved: {proof.message}")
    return verdict


def differing(trial: Trial, mismatch: Mismatch) -> Verdict:
    status: Status = "inconclusive" if mismatch.out_of_fuel else "differs"
    return Verdict(status, mismatch.message, 0, {}, trial, mismatch.expected, mismatch.actual)


def _invalidity(before: Module, after: Module) -> str | None:
    for role, module in (("source", before), ("target", after)):
        try:
            typecheck(module)
        except TypeCheckError as error:
            return f"the {role} is not a valid program: {error}"
    return interface_change(before, after)


def _drawn(module: Module, seed: int, exact: bool) -> Iterator[Trial]:
    choices = SeededChoices(seed)
    for number in count():
        # Ordinary numbers come first, as they make the clearest witness.
        yield draw_trial(module, choices, tame=number < _FEWEST_RUNS or not exact)


class _Search:
    def __init__(self, before: Module, after: Module, exact: bool, fuel: int) -> None:
        self.before, self.after = Runs(before), Runs(after)
        self.exact = exact
        self.fuel = fuel
        self.compared = 0
        self.skipped: Counter[str] = Counter()
        self.starved_source: Trial | None = None
        self.starved_target: tuple[Trial, Mismatch] | None = None
        self.found: list[tuple[Trial, Mismatch]] = []

    def sample(self, trials: Iterator[Trial], runs: int, seconds: float) -> None:
        """Use little fuel at first: inputs on which the source loops should not use up the time."""
        deadline = time.monotonic() + seconds
        for number in range(runs):
            if self.found and (min(map(_obscurity, self.found)) == 0 or number > _RUNS_FOR_A_PLAINER_WITNESS):
                break
            if number >= _FEWEST_RUNS and time.monotonic() > deadline:
                break
            self.attempt(next(trials), min(self.fuel, _QUICK_FUEL))
        if not self.found and self.starved_source and self.fuel > _QUICK_FUEL and not self.compared:
            self.attempt(self.starved_source, self.fuel)

    def attempt(self, trial: Trial, fuel: int) -> None:
        self.before.forget()
        self.after.forget()
        target_fuel = 0 if self.starved_target else self.fuel
        outcome = compare(
            self.before, self.after, trial, exact=self.exact, fuel=fuel, target_fuel=target_fuel
        )
        if isinstance(outcome, str):
            self.skipped[outcome] += 1
            if outcome == SOURCE_OUT_OF_FUEL:
                self.starved_source = self.starved_source or trial
        elif outcome is not None and outcome.out_of_fuel:
            self.skipped["the target ran out of fuel"] += 1
            self.starved_target = self.starved_target or (trial, outcome)
        else:
            self.compared += 1
            self.found += [(trial, outcome)] if outcome else []

    def verdict(self) -> Verdict:
        if shown := min(self.found, key=_obscurity, default=self.starved_target):
            return replace(differing(*shown), runs=self.compared, skipped=dict(self.skipped))
        reasons = ", ".join(f"{reason} ({times:,})" for reason, times in self.skipped.items())
        if not self.compared:
            return Verdict(
                "inconclusive", f"nothing was compared: {reasons or 'no runs'}", 0, dict(self.skipped)
            )
        message = f"no difference in {self.compared:,} runs" + (f"; skipped: {reasons}" if reasons else "")
        return Verdict("passed", message, self.compared, dict(self.skipped))


def _obscurity(found: tuple[Trial, Mismatch]) -> int:
    """Zero for two results of @main that differ, more for a trap, and more for each step that it takes."""
    mismatch = found[1]
    return 2 * mismatch.index + (mismatch.difference is None)
