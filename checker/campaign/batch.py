"""The tasks that generate programs and check a subject on them."""

from __future__ import annotations

import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Final

from ..compare.status import Status
from ..compare.trial import draw_trial
from ..findings import Finding, Signature
from ..findings.finding import finding_from
from ..properties.outcome import Outcome
from ..properties.pipeline_check import CheckSettings, check_pipeline
from ..reports.reach import Reach
from ..reports.tally import Tally
from ..sandbox import Watchdog, WorkerExit
from ..search import Feedback, Guide, Observer
from ..subjects.messages import gist
from ..subjects.native import Drawn, Kept
from ..subjects.pipeline import stages_of
from ..subjects.program import Program
from .cases import Case, draw_case, generator_of
from .plan import Plan, input_choices
from .program_checker import check_of_exit
from .tasks import Task

CHECKER_FAILED: Final = "the checker failed"

_FAILURES_PER_BATCH: Final = 6
_PATTERN_INPUTS: Final = 7
_USERS_INPUTS: Final = 40
_USERS_SECONDS: Final = 3.0


@dataclass
class BatchResult:
    """What came of some cases. `left` are those that were not reached."""

    left: range
    tally: Tally = field(default_factory=Tally)
    failures: list[Finding] = field(default_factory=list)
    reach: Reach | None = None
    feedback: Feedback = field(default_factory=Feedback)


@dataclass(frozen=True)
class Batch(Task[BatchResult]):
    """Cases of a row. It ends early after `seconds`, or with a failure whose signature is not `seen`."""

    row: int
    numbers: range
    seconds: float
    seen: frozenset[Signature]
    guide: Guide

    def run(self, plan: Plan, watchdog: Watchdog) -> BatchResult:
        result, start = BatchResult(self.numbers), time.monotonic()
        result.reach = Reach() if plan.reach else None
        observer = plan.observers[self.row]
        observer.start_batch(self.guide.best_sizes, self.guide.mentioned)
        for number in self.numbers:
            watchdog.start_case(number)
            result.left = result.left[1:]
            observer.start_case(number)
            self._try(plan, number, watchdog, observer, result)
            result.tally.seconds = time.monotonic() - start
            news = any(failure.signature not in self.seen for failure in result.failures)
            if news or result.tally.seconds >= self.seconds or len(result.failures) >= _FAILURES_PER_BATCH:
                break
        result.feedback = observer.finish_batch()
        result.tally.lets_only = result.feedback.total("lets only")
        return result

    def _try(
        self, plan: Plan, number: int, watchdog: Watchdog, observer: Observer, result: BatchResult
    ) -> None:
        case = None
        try:
            case = draw_case(plan, self.row, number, self.guide)
            outcome = _check_case(plan, case, watchdog, observer, result)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            reason = f"{CHECKER_FAILED}: {type(error).__name__} in {place.name}: {gist(str(error))}"
            outcome = Outcome(Status.INCONCLUSIVE, reason, internal_error=True)
        result.tally.add(outcome)
        if case and outcome.reason and outcome.reason not in result.tally.examples:
            with suppress(Exception):
                result.tally.examples[outcome.reason] = case.given.text


def _check_case(
    plan: Plan, case: Case, watchdog: Watchdog, observer: Observer, result: BatchResult
) -> Outcome:
    @contextmanager
    def watch(stage: int, seconds: float) -> Iterator[None]:
        with watchdog(stage, seconds), observer.running(stage):
            yield

    program, changes = case.given, dict[int, tuple[Program, Program]]()
    outcome = check_pipeline(
        case.subject,
        program,
        input_choices(case.name),
        settings=_settings(plan.settings, case),
        watch=watch,
        on_output=None if isinstance(case.program, Drawn) else observer.on_output,
        on_change=lambda stage, *programs: changes.update({stage: programs}),
    )
    if isinstance(case.program, Drawn):
        observer.note_branches()
        _learn(observer.feedback, case, changes.get(len(stages_of(case.subject)) - 1), outcome)
    else:
        observer.finish_case(case.program, case.origin, outcome)
    if outcome.failure:
        result.failures.append(finding_from(stages_of(case.subject), program, outcome, case.name))
    if result.reach is not None and not program.why_unreadable:
        result.reach.add(program.module, draw_trial(program.module, input_choices(case.name)).inputs)
    return outcome


def _settings(usual: CheckSettings, case: Case) -> CheckSettings:
    if case.is_users:
        return replace(usual, inputs=_USERS_INPUTS, seconds=_USERS_SECONDS)
    return replace(usual, inputs=max(usual.inputs, _PATTERN_INPUTS)) if case.is_for_patterns else usual


def _learn(feedback: Feedback, case: Case, change: tuple[Program, Program] | None, outcome: Outcome) -> None:
    """Count a program in the compiler's own IR. `change` is the last stage's input and output."""
    generator, learnt = generator_of(case.subject), feedback.native
    assert generator and isinstance(case.program, Drawn)
    rewrite = generator.rewrite(*change) if change and not outcome.failure else ""
    learnt.count(case.program.traits, rewritten=bool(rewrite), failed=outcome.failure is not None)
    feedback.counts[case.origin, "lets only"] += bool(change) and not (rewrite or outcome.failure)
    if rewrite and outcome.status in (Status.PASSED, Status.PROVED):
        learnt.keep(rewrite, Kept(case.given.size, case.name, case.given.stored))


@dataclass(frozen=True)
class CrashReport(Task[BatchResult]):
    """Make the program again on which a worker crashed or hung, and count it."""

    row: int
    ended: WorkerExit
    guide: Guide

    def run(self, plan: Plan, watchdog: Watchdog) -> BatchResult:
        result = BatchResult(range(0), Tally(seconds=self.ended.seconds))
        if self.ended.case is None or self.ended.stage is None:
            reason = f"{CHECKER_FAILED}: {self.ended.how}"
            result.tally.add(Outcome(Status.INCONCLUSIVE, reason, internal_error=True))
            return result
        case = draw_case(plan, self.row, self.ended.case, self.guide)
        checked = check_of_exit(self.ended, stages_of(case.subject), case.given, case.name)
        result.tally.add(Outcome(checked.status))
        result.failures += filter(None, [checked.finding])
        if isinstance(case.program, Drawn):
            result.feedback.native.count(case.program.traits, rewritten=False, failed=bool(checked.finding))
        else:
            result.feedback.count(case.program, case.origin, failed=checked.finding is not None)
        return result
