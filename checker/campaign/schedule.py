"""Which cases come next, and what the search has learnt by the time that they are drawn.

A lane's cases are numbered, and cut into rounds at fixed numbers. A round is guided by the feedback of all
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
from ..search import Feedback, Guide, guide_from
from .batch import Batch, BatchResult, CrashReport
from .plan import Plan

_CASES_PER_BATCH: Final = 500
_QUICK_SECONDS: Final = 0.05
# So many rounds of a lane can be under way at once.
_OPEN_ROUNDS: Final = 3
# Rounds grow with the run, so that learning stays prompt and many workers still have enough to do.
_SMALLEST_ROUND: Final = 16
_ROUND_GROWTH: Final = 1 / 24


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


class _LaneSchedule:
    """The open rounds of one lane. `learnt` is the feedback of the closed ones."""

    def __init__(self, weight: float, quota: int, learnt: Feedback) -> None:
        self.weight = weight
        self.learnt = learnt
        # The seconds that finished batches took, and those that running ones may take.
        self.worked = self.promised = 0.0
        self.cases = 0
        self.rounds: deque[_Round] = deque()
        self._quota = quota
        self._next = 0
        for _ in range(_OPEN_ROUNDS):
            self._open_round()

    @property
    def share_used(self) -> float:
        """Both time and programs count, so a pass four times as slow gets twice the time and half as many."""
        return math.sqrt(max(self.worked + self.promised, 0) * (self.cases + 1)) / self.weight

    def _open_round(self) -> None:
        length = max(_SMALLEST_ROUND, int(self._next * _ROUND_GROWTH))
        if numbers := range(self._next, min(self._next + length, self._quota)):
            self.rounds.append(_Round(numbers, guide_from(self.learnt), [numbers], len(numbers)))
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
    """Shares the run among the lanes by weight. With `programs`, each lane has a fixed part of those."""

    def __init__(self, plan: Plan, programs: int | None) -> None:
        weights = [lane.weight for lane in plan.lanes]
        quotas = [sys.maxsize] * len(weights) if programs is None else _shares(programs, weights)
        self._names = [lane.name for lane in plan.lanes]
        self._lanes = [
            _LaneSchedule(lane.weight, quota, Feedback(mentions=plan.mentions(lane)))
            for lane, quota in zip(plan.lanes, quotas, strict=True)
        ]

    def next_batch(self, seconds: float, seen: frozenset[Signature]) -> Batch | None:
        """Some cases of a lane, which is charged `seconds` for now. None if none can be drawn yet."""
        ready = [at for at, lane in enumerate(self._lanes) if any(each.waiting for each in lane.rounds)]
        if not ready:
            return None
        at = min(ready, key=lambda each: self._lanes[each].share_used)
        lane = self._lanes[at]
        current = next(each for each in lane.rounds if each.waiting)
        numbers = current.waiting.pop(0)
        # Rounds are halved, so that many workers can share one, but a quick batch is not worth splitting.
        quick = int(_QUICK_SECONDS * lane.cases / max(lane.worked, _QUICK_SECONDS))
        count = min(_CASES_PER_BATCH, max(-(-len(numbers) // 2), quick))
        current.put_back(numbers[count:])
        lane.promised += seconds
        return Batch(at, numbers[:count], seconds, seen, current.guide)

    def record(self, task: Batch | CrashReport, result: BatchResult) -> None:
        lane = self._lanes[task.lane]
        lane.worked += result.tally.seconds
        if isinstance(task, CrashReport):
            assert task.ended.case is not None
            lane.finish(task.ended.case, 1, result.feedback)
            return
        lane.promised -= task.seconds
        lane.round_of(task.numbers.start).put_back(result.left)
        lane.finish(task.numbers.start, len(task.numbers) - len(result.left), result.feedback)

    def record_exit(self, batch: Batch, ended: WorkerExit) -> CrashReport:
        """The results of the cases before the crash were lost with the worker, so those are run again."""
        assert ended.case is not None
        lane = self._lanes[batch.lane]
        lane.promised -= batch.seconds
        lane.round_of(ended.case).put_back(range(batch.numbers.start, ended.case))
        lane.round_of(ended.case).put_back(range(ended.case + 1, batch.numbers.stop))
        return CrashReport(batch.lane, ended, batch.guide)

    def feedback(self) -> Mapping[str, Feedback]:
        """All that each lane has learnt, by its name."""
        return {name: lane.all_feedback() for name, lane in zip(self._names, self._lanes, strict=True)}


def _shares(total: int, weights: Sequence[float]) -> list[int]:
    bounds = [round(total * sum(weights[:end]) / sum(weights)) for end in range(len(weights) + 1)]
    return [high - low for low, high in pairwise(bounds)]
