"""Which cases come next, and what the search has learnt by the time that they are drawn.

A row's cases are numbered, and cut into rounds at fixed numbers. A round is guided by the feedback of all
rounds up to a fixed distance before it. So a seed gives the same programs however the work is divided.
"""

from __future__ import annotations

import math
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Final

from ..findings import Signature
from ..sandbox import WorkerExit
from ..search import Feedback, Guide, expected_variants, guide_from
from .batch import Batch, BatchResult, CrashReport
from .plan import Plan

_CASES_PER_BATCH: Final = 500
_QUICK_SECONDS: Final = 0.05
# So many rounds of a row can be under way at once.
_OPEN_ROUNDS: Final = 3
# Rounds grow with the run, so that learning stays prompt and many workers still have enough to do.
_SMALLEST_ROUND: Final = 16
_ROUND_GROWTH: Final = 1 / 64


@dataclass
class _Round:
    """`waiting` cases have not been handed out yet, and `unfinished` counts those without a result."""

    numbers: range
    guide: Guide
    waiting: list[range]
    unfinished: int
    feedback: Feedback = field(default_factory=Feedback)

    def put_back(self, numbers: range) -> None:
        self.waiting = sorted(filter(None, [*self.waiting, numbers]), key=lambda each: each.start)


class _RowSchedule:
    """The open rounds of one row. `learnt` is the feedback of the closed ones."""

    def __init__(self, weight: float, quota: int, learnt: Feedback) -> None:
        self.weight = weight
        self.learnt = learnt
        # The seconds that finished batches took, and those that running ones may take.
        self.worked = self.promised = 0.0
        self.cases = self.findings = 0
        self.rounds: deque[_Round] = deque()
        self._quota = quota
        self._next = 0
        for _ in range(_OPEN_ROUNDS):
            self._open_round()

    @property
    def share_used(self) -> float:
        """Both time and programs count, so a pass four times as slow gets twice the time and half as many."""
        used = math.sqrt(max(self.worked + self.promised, 0) * (self.cases + 1))
        return used / (self.weight * math.sqrt(1 + self.findings))

    def _open_round(self) -> None:
        length = max(_SMALLEST_ROUND, int(self._next * _ROUND_GROWTH))
        if numbers := range(self._next, min(self._next + length, self._quota)):
            guide = guide_from(self.learnt)
            self.learnt.variants.update(expected_variants(guide.pools, len(numbers)))
            self.rounds.append(_Round(numbers, guide, [numbers], len(numbers)))
            self._next = numbers.stop

    def round_of(self, number: int) -> _Round:
        return next(each for each in self.rounds if number in each.numbers)

    def finish(self, number: int, count: int, feedback: Feedback) -> None:
        """Take in the results of `count` cases, in the round of this number."""
        self.cases += count
        current = self.round_of(number)
        current.unfinished -= count
        current.feedback.merge(feedback)
        while self.rounds and not self.rounds[0].unfinished:
            self.learnt.merge(self.rounds.popleft().feedback)
            self._open_round()

    def all_feedback(self) -> Feedback:
        total = Feedback()
        for feedback in (self.learnt, *(each.feedback for each in self.rounds)):
            total.merge(feedback)
        return total


class Schedule:
    """Shares the run among the rows by weight. With `programs`, each row has a fixed part of those."""

    def __init__(self, plan: Plan, programs: int | None) -> None:
        weights = [row.weight for row in plan.rows]
        quotas = [sys.maxsize] * len(weights) if programs is None else _shares(programs, weights)
        self._names = [row.name for row in plan.rows]
        self._rows = [
            _RowSchedule(row.weight, quota, Feedback(mentions=plan.mentions(row)))
            for row, quota in zip(plan.rows, quotas, strict=True)
        ]

    def next_batch(self, seconds: float, seen: frozenset[Signature]) -> Batch | None:
        """Some cases of a row, which is charged `seconds` for now. None if none can be drawn yet."""
        ready = [at for at, row in enumerate(self._rows) if any(each.waiting for each in row.rounds)]
        if not ready:
            return None
        at = min(ready, key=lambda each: self._rows[each].share_used)
        row = self._rows[at]
        current = next(each for each in row.rounds if each.waiting)
        numbers = current.waiting.pop(0)
        # Rounds are halved, so that many workers can share one, but a quick batch is not worth splitting.
        quick = int(_QUICK_SECONDS * row.cases / max(row.worked, _QUICK_SECONDS))
        count = min(_CASES_PER_BATCH, max(-(-len(numbers) // 2), quick))
        current.put_back(numbers[count:])
        row.promised += seconds
        return Batch(at, numbers[:count], seconds, seen, current.guide)

    def record(self, task: Batch | CrashReport, result: BatchResult) -> None:
        row = self._rows[task.row]
        row.worked += result.tally.seconds
        if isinstance(task, CrashReport):
            assert task.ended.case is not None
            row.finish(task.ended.case, 1, result.feedback)
            return
        row.promised -= task.seconds
        row.round_of(task.numbers.start).put_back(result.left)
        row.finish(task.numbers.start, len(task.numbers) - len(result.left), result.feedback)

    def record_exit(self, batch: Batch, ended: WorkerExit) -> CrashReport:
        """The results of the cases before the crash were lost with the worker, so those are run again."""
        assert ended.case is not None
        row = self._rows[batch.row]
        row.promised -= batch.seconds
        row.round_of(ended.case).put_back(range(batch.numbers.start, ended.case))
        row.round_of(ended.case).put_back(range(ended.case + 1, batch.numbers.stop))
        return CrashReport(batch.row, ended, batch.guide)

    def reward(self, row: int, *, is_silent: bool) -> None:
        """Give more time to a row with a new finding, since bugs come in clusters. Silent ones are worst."""
        self._rows[row].findings += 3 if is_silent else 1

    def feedback(self) -> Mapping[str, Feedback]:
        """All that each row has learnt, by its name."""
        return {name: row.all_feedback() for name, row in zip(self._names, self._rows, strict=True)}


def _shares(total: int, weights: Sequence[float]) -> list[int]:
    bounds = [round(total * sum(weights[:end]) / sum(weights)) for end in range(len(weights) + 1)]
    return [high - low for low, high in pairwise(bounds)]
