"""The main loop of a campaign: it hands out tasks and takes in their results. No subject runs here."""

from __future__ import annotations

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Final

from ...spec.errors import InputError
from ..compare.status import Status
from ..findings import Finding, group
from ..findings.storage import FindingsDirectory
from ..properties.outcome import Outcome, combined
from ..reports.reach import Reach
from ..reports.report import Report
from ..reports.tally import Tally
from ..sandbox import Job, Pool, Raised, Result, Returned, WorkerExit
from ..subjects.failure import Kind
from .batch import CHECKER_FAILED, Batch, BatchResult, CrashReport
from .cluster import ClusterError
from .failure_tasks import Confirm, Minimize, MinimizeInChild, Retried, RunScript
from .given_programs import SECONDS_OF_INPUTS, CheckGiven, Steps
from .known import KnownList
from .plan import Plan
from .schedule import Schedule
from .triage import Triage

# The share of the workers' time that may go to minimising failures that turn out to be repeats.
_SHARE_FOR_REPEATS: Final = 0.25
# A failure is minimised for at most this many times its stage's patience.
_PATIENCES_TO_MINIMISE: Final = 4
# How long after the end of the search we wait for a pool that may stall.
_STALL_SECONDS: Final = 3.0
_POLL_SECONDS: Final = 0.2


@dataclass(frozen=True)
class Budget:
    """The search ends with the first limit that it reaches. Failures found by then are still minimised."""

    seconds: float | None = None
    programs: int | None = None
    findings: int | None = None
    # For each step of a program that was given.
    seconds_of_inputs: float = SECONDS_OF_INPUTS


class Supervisor:
    def __init__(
        self,
        plan: Plan,
        pool: Pool[Plan],
        budget: Budget,
        *,
        known: Sequence[Finding] = (),
        directory: Path | None = None,
        operator_files: tuple[str, ...] = (),
        thorough: bool = False,
    ) -> None:
        self.plan = plan
        self.pool = pool
        self.budget = budget
        self.operator_files = operator_files
        self.directory = FindingsDirectory(directory) if directory else None
        self.triage = Triage(thorough=thorough)
        self.known = KnownList(known, plan, self.triage)
        self.schedule = Schedule(plan, budget.programs)
        self.tallies = [Tally() for _ in plan.rows]
        self.row_of_case: dict[str, int] = {}
        self.follow_ups: deque[Callable[[], None]] = deque()
        self.given = deque(
            CheckGiven(row, number, budget.seconds_of_inputs)
            for number in range(len(plan.given))
            for row in range(len(plan.rows))
        )
        self.findings: list[Finding] = []
        self.findings_are_stale = False
        self.notes: Counter[str] = Counter()
        self.errors: list[str] = []
        self.reach: Reach | None = None
        self.seconds_on_repeats = self.seconds_on_given = 0.0
        self.interrupted = False
        self.start = time.monotonic()

    def run(self, progress: Callable[[Report], None] | None = None) -> Report:
        try:
            self._loop(progress)
        except KeyboardInterrupt:
            self.interrupted = True
        except ClusterError as error:
            if not any(row.tried for row in self.tallies):
                raise
            self.errors.append(error.message)
        finally:
            self.pool.close()
        if self.given and self.remaining <= 0:
            self.notes[f"time ran out before {len(self.given):,} checks of the corpus as it is"] += 1
        self._update_findings(final=True)
        return self.report()

    def _loop(self, progress: Callable[[Report], None] | None) -> None:
        while True:
            while self.pool.has_room and self._submit_next():
                pass
            if not self.pool.running:
                return
            if self._has_stalled():
                self.notes[f"{self.pool.running} tasks gave no result in time, and were abandoned"] += 1
                return
            self.pool.poll(_POLL_SECONDS)
            if self.findings_are_stale:
                self._update_findings(final=False)
            if progress:
                progress(self.report())

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.start

    @property
    def remaining(self) -> float:
        return math.inf if self.budget.seconds is None else self.budget.seconds - self.elapsed

    def _patience(self, stage: str) -> float:
        return self.plan.stages[stage].compiler.patience

    def _has_stalled(self) -> bool:
        """Whether every task that is running should have ended by now."""
        patience = self.plan.settings.patience or max(map(self._patience, self.plan.stages))
        patiences = 1 + _PATIENCES_TO_MINIMISE * bool(self.triage.in_progress)
        return self.pool.may_stall and -self.remaining > patiences * patience + _STALL_SECONDS

    def _submit_next(self) -> bool:
        if self.follow_ups:
            self.follow_ups.popleft()()
            return True
        if job := self.known.next_job():
            self.pool.submit(job)
            return True
        if self.known.pending:
            return False
        found_enough = self.budget.findings is not None and len(self.findings) >= self.budget.findings
        is_over = found_enough or self.remaining <= 0
        if self._submit_failure(only_required=is_over):
            return True
        # A large corpus must leave time for the programs that are made from it.
        searching = sum(row.seconds for row in self.tallies) - self.seconds_on_given
        is_due = self.seconds_on_given <= searching + (self.budget.seconds or math.inf) / 4
        return not is_over and (
            (is_due and self._submit_given()) or self._submit_batch() or self._submit_given()
        )

    # The programs that were given

    def _submit_given(self) -> bool:
        if not self.given:
            return False
        task = self.given.popleft()
        self.pool.submit(Job(task, partial(self._on_given, task)))
        return True

    def _on_given(self, task: CheckGiven, result: Result[Steps]) -> None:
        match result:
            case Returned(steps):
                self.count_steps(task, steps)
            case WorkerExit(stage=int()) if task.ended is None:
                self.given.appendleft(replace(task, ended=result))
            case Raised(bad_input=True):
                result.raise_if_bad_input()
            case _:
                failed = Outcome(Status.INCONCLUSIVE, f"{CHECKER_FAILED}: {result}", internal_error=True)
                self.count_steps(task, Steps([failed]))

    def count_steps(self, task: CheckGiven, steps: Steps) -> None:
        row = self.tallies[task.row]
        row.add(combined(steps.outcomes))
        row.seconds += sum(steps.seconds)
        self.seconds_on_given += sum(steps.seconds)
        if steps.finding:
            self.triage.add(replace(steps.finding, seconds_to_find=self.elapsed))
            self.findings_are_stale = True

    # Searching

    def _submit_batch(self) -> bool:
        # Short batches at first, so that every row gets some programs in a short campaign too.
        fair_part = (self.budget.seconds or math.inf) / (3 * len(self.tallies))
        seconds = min(self.pool.batch_seconds, fair_part, self.remaining)
        if batch := self.schedule.next_batch(seconds, self.triage.seen):
            self.pool.submit(Job(batch, partial(self._on_batch, batch)))
        return batch is not None

    def _on_batch(self, batch: Batch, result: Result[BatchResult]) -> None:
        match result:
            case Returned(cases):
                self.schedule.record(batch, cases)
                self._count(batch.row, cases)
            case WorkerExit(case=int()):
                report = self.schedule.record_exit(batch, result)
                job = Job(report, partial(self._on_crash_report, report))
                self.follow_ups.append(partial(self.pool.submit, job))
            case Raised(bad_input=True):
                result.raise_if_bad_input()
            case _:
                raise InputError(f"a worker could not start: {result}")

    def _on_crash_report(self, report: CrashReport, result: Result[BatchResult]) -> None:
        match result:
            case Returned(cases):
                self.schedule.record(report, cases)
            case _:
                cases = BatchResult(range(0))
                cases.tally.add(
                    Outcome(Status.INCONCLUSIVE, f"{CHECKER_FAILED}: {result}", internal_error=True)
                )
                self.schedule.record(report, cases)
        self._count(report.row, cases)

    def _count(self, row: int, cases: BatchResult) -> None:
        for failure in cases.failures:
            self.findings_are_stale |= failure.signature not in self.triage.new_signatures
            self.triage.add(replace(failure, seconds_to_find=self.elapsed))
            self.row_of_case[failure.case] = row
        self.tallies[row].merge(cases.tally)
        if self.reach is None:
            self.reach = cases.reach
        elif cases.reach is not None:
            self.reach.merge(cases.reach)

    # Minimising and confirming

    def _submit_failure(self, *, only_required: bool) -> bool:
        longest = _PATIENCES_TO_MINIMISE * max(map(self._patience, self.plan.stages))
        if self.remaining + longest <= 0:
            return False
        spare_time = self.seconds_on_repeats <= _SHARE_FOR_REPEATS * sum(row.seconds for row in self.tallies)
        if failure := self.triage.take(spare_time=spare_time, only_required=only_required):
            self._minimize(failure, in_child=failure.killed_process or failure.kind is Kind.MEMORY)
        return failure is not None

    def _minimize(self, failure: Finding, *, in_child: bool) -> None:
        """Each failure gets one timeout for minimising, even after the search has ended."""
        patience = self._patience(failure.guilty)
        seconds = min(_PATIENCES_TO_MINIMISE * patience, max(self.remaining, patience))
        causes = frozenset(self.triage.known_causes), self.triage.firm_causes
        task = (MinimizeInChild if in_child else Minimize)(failure, seconds, *causes)
        self.pool.submit(Job(task, partial(self._on_minimized, failure, in_child)))

    def _on_minimized(self, failure: Finding, in_child: bool, result: Result[Retried]) -> None:
        match result:
            case Returned(Retried(finding, recurred=True)) if self._needs_confirming(finding):
                finding = replace(finding, seconds_to_find=failure.seconds_to_find)
                self.triage.update(failure, finding)
                self.findings_are_stale = True
                job = Job(RunScript(finding), partial(self._on_script, finding))
                self.follow_ups.append(partial(self.pool.submit, job))
            case Returned(retried):
                self._record(failure, retried)
            case WorkerExit() if not in_child:
                self.follow_ups.append(partial(self._minimize, failure, in_child=True))
            case _:
                self.notes[f"a failure of {failure.guilty} could not be minimised: {result}"] += 1
                self._record(failure, Retried(failure))

    def _needs_confirming(self, finding: Finding) -> bool:
        is_outside = self.plan.stages[finding.guilty].compiler.outside
        return is_outside and not finding.unconfirmed and self.triage.would_keep(finding)

    def _on_script(self, finding: Finding, result: Result[str]) -> None:
        problem = result.value if isinstance(result, Returned) else f"its script could not be run: {result}"
        if finding.reproducer is not None and not problem:
            self._record(finding, Retried(finding))
        else:
            job = Job(Confirm(replace(finding, unconfirmed=problem)), partial(self._on_confirmed, finding))
            self.follow_ups.append(partial(self.pool.submit, job))

    def _on_confirmed(self, finding: Finding, result: Result[Retried]) -> None:
        match result:
            case Returned(retried):
                self._record(finding, retried)
            case _:
                reason = f"the attempt to confirm it failed: {result}"
                self._record(finding, Retried(replace(finding, unconfirmed=reason)))

    def _record(self, failure: Finding, retried: Retried) -> None:
        finding = replace(retried.finding, seconds_to_find=failure.seconds_to_find)
        self.findings_are_stale = True
        row = self.row_of_case.get(failure.case)
        if row is not None and failure.kind.family is Kind.HANG and not retried.recurred:
            # A busy machine is enough to cause one timeout, and no wrong output was seen.
            self.triage.drop(failure)
            self.tallies[row].retract(
                f"{failure.guilty} ran out of time or memory once, and not when tried again"
            )
        elif not self.triage.record(failure, finding):
            self.seconds_on_repeats += max(finding.seconds_to_minimise, 0.01)
        elif row is not None:
            self.schedule.reward(row, is_silent=finding.kind in (Kind.DIFFERS, Kind.GRADIENT))

    # Reporting

    def _update_findings(self, *, final: bool) -> None:
        self.findings_are_stale = False
        self.findings = list(map(self._completed, self.triage.new_findings(final=final)))
        if self.directory:
            self.findings = self.directory.update(self.findings, final=final)
            self.notes.update(self.directory.errors)

    def _completed(self, finding: Finding) -> Finding:
        variants = tuple(map(self._completed, finding.variants))
        return replace(self.plan.attach(finding), operator_files=self.operator_files, variants=variants)

    def report(self) -> Report:
        return Report(
            findings=list(self.findings),
            known=group(self.known.failing),
            fixed=list(self.known.fixed),
            unchecked=list(self.known.unchecked),
            rows={row.name: tally for row, tally in zip(self.plan.rows, self.tallies, strict=True)},
            seed=self.plan.seed,
            seconds=self.elapsed,
            interrupted=self.interrupted,
            errors=list(self.errors),
            notes=[note if times == 1 else f"{note} ({times:,} times)" for note, times in self.notes.items()],
            reach=None if self.reach is None else self.reach.summary(),
        )
