"""The one loop that decides: run on input after input, and say what the runs together have shown."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Final, TypeAlias

from ...interp.observation import has_plain_interface
from ...interp.recorder import Recorder
from ...interp.values import Value, copy_values
from ...spec.errors import LimitError
from ...spec.module import Module
from ...spec.syntax import Expr
from .mismatch import Mismatch
from .run_both import RunResult
from .status import Skip, Status
from .tolerance import Agreement, Unchecked
from .trial import Trial, Trials, observe

# Compares two programs on a trial, with so much fuel for the source.
Compare: TypeAlias = Callable[[Trial, int], RunResult]

_FEWEST_RUNS: Final = 6
# A source that keeps running out of fuel gets only this much, until the retries.
_LITTLE_FUEL: Final = 1000
_UNFINISHED_RUNS_AT_FIRST_FUEL: Final = 2
_FUEL_FACTOR_FOR_A_RETRY: Final = 5


@dataclass(frozen=True)
class Verdict:
    """`runs` counts the inputs that were compared, and `skipped` those that could not be, by reason."""

    status: Status
    message: str
    runs: int = 0
    skipped: Mapping[Skip, int] = field(default_factory=dict)
    witness: Trial | None = None
    mismatch: Mismatch | None = field(default=None, repr=False)
    # Why it is inconclusive, without the counts.
    reason: Skip | None = field(default=None, repr=False)
    # A proof that holds for real numbers, and not for every bit.
    over_the_reals: bool = field(default=False, repr=False)

    @property
    def inputs(self) -> tuple[Value, ...] | None:
        """The witness's arguments: a new copy each time, since a run changes the references it is given."""
        return None if self.witness is None else copy_values(self.witness.inputs)

    @property
    def expected(self) -> Value:
        return self.mismatch and self.mismatch.expected

    @property
    def actual(self) -> Value:
        return self.mismatch and self.mismatch.actual

    def __bool__(self) -> bool:
        return self.status in (Status.PROVED, Status.PASSED)

    def __str__(self) -> str:
        return f"{self.status}: {self.message}"


@dataclass(frozen=True, kw_only=True)
class Budget:
    """How hard to look.

    After `runs` inputs or `seconds`, up to `spare_runs` more are drawn while some of the result is unchecked.
    The source first gets `first_fuel`, so that inputs on which it loops are cheap, and `fuel` where that
    matters. After a trap or a long story, the search for a plainer witness goes on up to run `plainer_runs`.
    """

    runs: int
    spare_runs: int
    first_fuel: int
    fuel: int
    seconds: float = math.inf
    plainer_runs: int = 0


def decide(
    compare: Compare, source: Module, target: Module | None, trials: Trials, budget: Budget
) -> Verdict:
    """`passed`, `differs` or `inconclusive`, from comparing on one trial after another."""
    search = _Search(compare, source, budget)
    for number in count():
        if search.is_over(number):
            break
        in_domain = number >= budget.runs or (search.skips_in_a_row > 0 and number % 2 == 1)
        loops = len(search.unfinished) >= _UNFINISHED_RUNS_AT_FIRST_FUEL
        fuel = min(budget.first_fuel, _LITTLE_FUEL) if loops else budget.first_fuel
        search.attempt(trials.get(number, target, in_domain=in_domain), fuel)
    if not search.mismatches:
        search.retry_unfinished()
    return search.verdict()


def witnessed(trial: Trial, mismatch: Mismatch) -> Verdict:
    status = Status.INCONCLUSIVE if mismatch.unfinished else Status.DIFFERS
    return Verdict(status, mismatch.message, witness=trial, mismatch=mismatch, reason=mismatch.unfinished)


class _Search:
    def __init__(self, compare: Compare, source: Module, budget: Budget) -> None:
        self.compare = compare
        self.source = source
        self.budget = budget
        self.deadline = time.monotonic() + budget.seconds
        self.has_one_input = not source.main.params and has_plain_interface(source)
        self.compared = self.skips_in_a_row = self.spare_runs = 0
        self.skipped: Counter[Skip] = Counter()
        self.mismatches: list[tuple[Trial, Mismatch]] = []
        # The elements that no run has checked yet.
        self.unchecked: dict[int, Unchecked] = {}
        # The trials on which the source was cut off, and those on which it was compared.
        self.unfinished: list[tuple[Trial, Skip]] = []
        self.finished: list[Trial] = []
        self.unreached: Skip | None = None

    def is_over(self, number: int) -> bool:
        if self.mismatches:
            is_plain = min(map(_complexity, self.mismatches)) == (False, 0, False)
            is_unfinished = all(mismatch.unfinished for _, mismatch in self.mismatches)
            last = (
                self.budget.runs if is_unfinished and self.budget.plainer_runs else self.budget.plainer_runs
            )
            if is_plain or number >= last or time.monotonic() > self.deadline:
                return True
        if number and self.has_one_input:
            return True
        if number < self.budget.runs and (number < _FEWEST_RUNS or time.monotonic() < self.deadline):
            return False
        self.spare_runs += 1
        is_complete = self.compared and not any(each.mask.size for each in self.unchecked.values())
        always_loops = len(self.unfinished) == number > _UNFINISHED_RUNS_AT_FIRST_FUEL
        return (
            bool(is_complete or always_loops or self.mismatches) or self.spare_runs > self.budget.spare_runs
        )

    def attempt(self, trial: Trial, fuel: int) -> RunResult:
        result = self.compare(trial, fuel)
        self.skips_in_a_row = self.skips_in_a_row + 1 if isinstance(result, Skip) else 0
        if isinstance(result, Agreement):
            self._note_unchecked(result.unchecked)
            self.compared += 1
            self.finished += [trial] if _is_small(trial) else []
        elif isinstance(result, Mismatch):
            self.mismatches.append((trial, result))
            self.compared += not result.unfinished
            self.skipped.update([result.unfinished] if result.unfinished else [])
        else:
            self.skipped[result] += 1
            if result in (Skip.SOURCE_OUT_OF_FUEL, Skip.SOURCE_OVER_LIMIT):
                self.unfinished.append((trial, result))
        return result

    def _note_unchecked(self, now: Mapping[int, Unchecked]) -> None:
        if not self.compared:
            self.unchecked = dict(now)
            return
        both = ((place, _in_both(old, now[place])) for place, old in self.unchecked.items() if place in now)
        self.unchecked = {place: each for place, each in both if each.mask.any() or not each.mask.size}

    def retry_unfinished(self) -> None:
        """A run cut off in code that no compared run reached gets all the fuel. One other gets more."""
        if not self.unfinished or (self.budget.fuel <= self.budget.first_fuel and not self.compared):
            return
        reached = set[Expr]().union(*map(self._reached, self.finished))
        for number, (trial, reason) in enumerate(list(self.unfinished)):
            code = self._reached(trial)
            if not code <= reached:
                self.unreached = reason if self._retry(trial, reason, self.budget.fuel) is reason else None
            elif number == 0:
                self._retry(
                    trial, reason, min(self.budget.fuel, _FUEL_FACTOR_FOR_A_RETRY * self.budget.first_fuel)
                )
            if self.mismatches or self.unreached:
                return
            reached |= code

    def _retry(self, trial: Trial, reason: Skip, fuel: int) -> RunResult:
        if reason is not Skip.SOURCE_OUT_OF_FUEL or fuel <= self.budget.first_fuel:
            return reason
        self.skipped[reason] -= 1
        return self.attempt(trial, fuel)

    def _reached(self, trial: Trial) -> set[Expr]:
        recorder = Recorder(self.source, min(self.budget.first_fuel, _LITTLE_FUEL))
        with suppress(LimitError):
            observe(recorder, trial)
        return set(recorder.reached)

    def verdict(self) -> Verdict:
        skipped = dict(+self.skipped)
        if self.mismatches:
            return replace(
                witnessed(*min(self.mismatches, key=_complexity)), runs=self.compared, skipped=skipped
            )
        reasons = ", ".join(f"{reason} ({times:,})" for reason, times in skipped.items())
        status, reason = Status.INCONCLUSIVE, self.unreached or self._never_checked()
        if not self.compared:
            reason = max(skipped, key=skipped.__getitem__, default=None)
            message = f"nothing was compared: {reasons or 'no runs'}"
        elif self.unreached:
            message = f"some code was never compared: wherever it ran, {reason}"
        elif reason:
            message = f"a part of the result was never compared: in every run, {reason} there"
        else:
            status, message = (
                Status.PASSED,
                f"no difference in {self.compared:,} run{'s' * (self.compared > 1)}",
            )
            message += f"; skipped: {reasons}" if reasons else ""
        return Verdict(status, message, self.compared, skipped, reason=reason)

    def _never_checked(self) -> Skip | None:
        """A few elements that are NaN on both sides for every input are no obstacle. A whole tensor is."""
        for mask, reason in self.unchecked.values():
            if mask.size and (mask.all() or reason is Skip.ROUNDING):
                return reason
        return None


def _in_both(old: Unchecked, new: Unchecked) -> Unchecked:
    """Where a `?` gave a tensor two shapes, the run that checked more of it stands for both."""
    if old.mask.shape == new.mask.shape:
        return Unchecked(old.mask & new.mask, Skip.ROUNDING if new.reason is Skip.ROUNDING else old.reason)
    return min(old, new, key=lambda each: each.mask.mean() if each.mask.size else math.inf)


def _is_small(trial: Trial) -> bool:
    """A network's weights are not kept for each run."""
    return sum(getattr(each, "nbytes", 0) for each in trial.inputs) < 1 << 22


def _complexity(found: tuple[Trial, Mismatch]) -> tuple[bool, int, bool]:
    """Lowest for two results of @main that differ."""
    mismatch = found[1]
    return mismatch.unfinished is not None, mismatch.steps, mismatch.stopped
