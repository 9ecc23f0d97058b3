"""The loop of a campaign: hand out tasks, and take in what comes of them. No subject runs here."""

from __future__ import annotations

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Final

from ...spec.errors import InputError, RelayError
from ..compare.status import Status
from ..findings import Finding
from ..properties.outcome import Outcome
from ..reports.reach import Reach
from ..reports.report import Report
from ..reports.tally import Tally
from ..sandbox.process import NOBODY, WorkerExit
from ..subjects.subject import Kind
from .batch import CHECKER_FAILED, Batch, CrashReport, Harvest
from .cluster import ClusterLost
from .ledger import Ledger
from .plan import Plan
from .pools import Pool
from .schedule import Schedule
from .tasks import Confirm, Rerun, Shrink, ShrinkInSandbox, Task

# The part of the workers' time that may go to minimising what turns out to be known already.
_SHARE_FOR_REPEATS: Final = 0.25
# A failure is minimised for this many times its subject's patience, at most.
_SHRINK_PATIENCES: Final = 4
_INPUTS_FOR_A_KNOWN_FINDING: Final = 10
_TICK: Final = 0.2


@dataclass(frozen=True)
class Budget:
    """The search ends with whichever limit comes first. Failures in hand are still minimised."""

    seconds: float | None = None
    programs: int | None = None
    findings: int | None = None


class Supervisor:
    def __init__(
        self, plan: Plan, pool: Pool, budget: Budget, directory: Path | None, operator_files: tuple[str, ...]
    ) -> None:
        self.plan = plan
        self.pool = pool
        self.budget = budget
        self.operator_files = operator_files
        self.ledger = Ledger(directory)
        self.schedule = Schedule(plan.lanes, budget.programs)
        self.rows = [Tally() for _ in plan.lanes]
        self.urgent: deque[Task] = deque()
        self.running = self.known_pending = 0
        self.known: list[Finding] = []
        self.fixed: list[Finding] = []
        self.unchecked: list[Finding] = []
        self.notes: Counter[str] = Counter()
        self.reach: Reach | None = None
        self.seconds_on_repeats = 0.0
        self.interrupted = False
        self.start = time.monotonic()

    def run(self, known: Sequence[Finding], progress: Callable[[Report], None] | None) -> Report:
        try:
            self._queue_known(known)
            while self._hand_out():
                for task, answer in self.pool.collect(_TICK):
                    self.running -= 1
                    self._take_in(task, answer)
                if progress:
                    progress(self.report())
        except KeyboardInterrupt:
            self.interrupted = True
        except ClusterLost as error:
            if not any(row.tried for row in self.rows):
                raise
            self.interrupted = True
            self.notes[error.message] += 1
        finally:
            self.pool.close()
        return self.report()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.start

    @property
    def remaining(self) -> float:
        return math.inf if self.budget.seconds is None else self.budget.seconds - self.elapsed

    def _hand_out(self) -> bool:
        while self.pool.has_room and (task := self._next_task()):
            self.pool.submit(task)
            self.running += 1
        return self.running > 0

    def _next_task(self) -> Task | None:
        if self.urgent:
            task = self.urgent.popleft()
            return self._timed(task) if isinstance(task, Shrink) else task
        if self.known_pending or self._found_enough() or self.remaining <= 0:
            return None
        searching = sum(row.seconds for row in self.rows)
        time_to_spare = self.seconds_on_repeats <= _SHARE_FOR_REPEATS * searching
        if suspect := self.ledger.next_suspect(time_to_spare=time_to_spare):
            return self._timed(_shrink_task(suspect))
        # Short batches at first, so that every lane has its turn in a short campaign too.
        fair_part = (self.budget.seconds or math.inf) / (3 * len(self.plan.lanes))
        seconds = min(self.pool.batch_seconds, fair_part, self.remaining)
        taken = self.schedule.take(seconds)
        return taken and Batch(*taken, seconds, frozenset(self.ledger.seen))

    def _found_enough(self) -> bool:
        new = sum(not each.known for each in self.ledger.findings) + len(self.ledger.stand_ins)
        return self.budget.findings is not None and new >= self.budget.findings

    def _timed(self, task: Shrink) -> Shrink:
        """Minimising may run past the end of the search, by one patience for each failure in hand."""
        patience = self.plan.stages[task.finding.guilty].compiler.patience
        longest = _SHRINK_PATIENCES * patience
        seconds = min(longest, max(self.remaining, patience), max(0.0, self.remaining + longest))
        return replace(task, seconds=seconds, settled=self.ledger.causes)

    def _take_in(self, task: Task, answer: Any) -> None:
        if isinstance(task, Batch | CrashReport):
            self._take_in_cases(task, answer)
        elif isinstance(task, Shrink):
            self._take_in_shrunk(task, answer)
        elif isinstance(task, Confirm):
            self._take_in_confirmation(task.finding, answer)
        elif isinstance(task, Rerun):
            self._take_in_known(task.finding, answer)

    def _take_in_cases(self, task: Batch | CrashReport, answer: Any) -> None:
        if isinstance(task, Batch):
            self.schedule.spent[task.lane] -= task.seconds
        if isinstance(answer, Harvest):
            self._reap(task.lane, answer)
        elif isinstance(task, CrashReport):
            self.rows[task.lane].add(Outcome(Status.INCONCLUSIVE, f"{CHECKER_FAILED}: {_trouble(answer)}"))
        elif isinstance(answer, WorkerExit) and answer.case != NOBODY:
            # The counts of the cases before it died with the worker, so those are run again.
            self.schedule.give_back(task.lane, range(task.numbers.start, answer.case))
            self.schedule.give_back(task.lane, range(answer.case + 1, task.numbers.stop))
            self.urgent.append(CrashReport(task.lane, answer))
        elif isinstance(answer, RelayError):
            raise answer
        else:
            raise InputError(f"a worker could not start: {_trouble(answer)}")

    def _reap(self, lane: int, harvest: Harvest) -> None:
        self.rows[lane].merge(harvest.tally)
        self.schedule.spent[lane] += harvest.tally.seconds
        self.schedule.give_back(lane, harvest.left)
        if self.reach is None:
            self.reach = harvest.reach
        elif harvest.reach is not None:
            self.reach.merge(harvest.reach)
        for found in harvest.suspects:
            failure = replace(found, seconds_to_find=self.elapsed, operator_files=self.operator_files)
            if self.ledger.suspect(failure):
                self.urgent.append(_shrink_task(failure))
                if not self._is_outside(failure) and not self.ledger.explaining(failure):
                    self.ledger.stand_in(self.plan.attach(failure))

    def _take_in_shrunk(self, task: Shrink, answer: Any) -> None:
        first = task.finding
        if isinstance(answer, WorkerExit) and not isinstance(task, ShrinkInSandbox):
            self.urgent.appendleft(ShrinkInSandbox(first, 0, frozenset()))
            return
        if isinstance(answer, Finding):
            finding = replace(
                answer, seconds_to_find=first.seconds_to_find, operator_files=self.operator_files
            )
        elif answer is not None:
            self.notes[f"a failure of {first.guilty} could not be minimised: {_trouble(answer)}"] += 1
            finding = first
        elif self._is_outside(first) or first.kind.family is Kind.HANG:
            self._reject(first, "it did not happen again")
            return
        else:
            finding = replace(
                first, message=f"{first.message}\nIt did not happen again on this program alone."
            )
        if self._is_outside(finding) and self.ledger.would_keep(finding):
            self.urgent.appendleft(Confirm(finding))
        else:
            self._record(finding)
            # A hang can come back as an explosion.
            self.ledger.withdraw(first.signature)

    def _take_in_confirmation(self, finding: Finding, objection: Any) -> None:
        if objection is None:
            self._record(finding)
        else:
            self._reject(finding, objection if isinstance(objection, str) else _trouble(objection))

    def _record(self, finding: Finding) -> None:
        if not self.ledger.record(self.plan.attach(finding)):
            self.seconds_on_repeats += max(finding.seconds_to_minimise, 0.01)
        self.ledger.withdraw(finding.signature)

    def _reject(self, failure: Finding, why: str) -> None:
        lane = failure.case.partition("/")[2].rpartition("/")[0]
        reason = f"a failure ({failure.kind} in {failure.guilty}) is not reported, since {why}"
        if row := self.report().rows.get(lane):
            row.retract(reason)
        else:
            self.notes[reason] += 1
        self.seconds_on_repeats += max(failure.seconds_to_minimise, 0.01)
        if successor := self.ledger.reject(failure):
            self.urgent.append(_shrink_task(successor))

    def _queue_known(self, known: Sequence[Finding]) -> None:
        """They are run with this campaign's subjects, by name: nothing that the list names is imported."""
        for finding in known:
            if all(name in self.plan.stages for name in finding.pipeline):
                self.urgent.append(Rerun(finding, _INPUTS_FOR_A_KNOWN_FINDING))
                self.known_pending += 1
            else:
                self.unchecked.append(finding)

    def _take_in_known(self, finding: Finding, answer: Any) -> None:
        self.known_pending -= 1
        finding = replace(self.plan.attach(finding), known=True)
        if isinstance(answer, Finding) and answer.kind.family is finding.kind.family:
            self.known.append(finding)
            self.ledger.findings.append(finding)
        elif isinstance(answer, Outcome) and answer.status in (Status.PASSED, Status.PROVED):
            self.fixed.append(finding)
        else:
            self.unchecked.append(finding)
            if isinstance(answer, Finding) and self.ledger.suspect(answer):
                self.urgent.append(_shrink_task(answer))

    def _is_outside(self, finding: Finding) -> bool:
        return self.plan.stages[finding.guilty].compiler.outside

    def report(self) -> Report:
        found = [each for each in (*self.ledger.findings, *self.ledger.stand_ins.values()) if not each.known]
        return Report(
            findings=sorted(found, key=lambda each: each.obscurity),
            known=list(self.known),
            fixed=list(self.fixed),
            unchecked=list(self.unchecked),
            rows={lane.name: row for lane, row in zip(self.plan.lanes, self.rows, strict=True)},
            seed=self.plan.seed,
            seconds=self.elapsed,
            interrupted=self.interrupted,
            notes=[note if times == 1 else f"{note} ({times:,} times)" for note, times in self.notes.items()],
            reach=None if self.reach is None else self.reach.summary(),
        )


def _shrink_task(failure: Finding) -> Shrink:
    risky = failure.killed_process or failure.kind is Kind.MEMORY
    return (ShrinkInSandbox if risky else Shrink)(failure, 0, frozenset())


def _trouble(answer: Any) -> str:
    if isinstance(answer, WorkerExit):
        return f"{answer.how}\n{answer.stderr_tail}".rstrip()
    return f"{type(answer).__name__}: {answer}"
