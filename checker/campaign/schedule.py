"""Which cases come next."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from itertools import pairwise
from typing import Final

from ..findings import Signature
from ..sandbox import WorkerExit
from .batch import Batch, BatchResult, CrashReport
from .plan import Lane

_CASES_PER_BATCH: Final = 500


class Schedule:
    """Shares the time among the lanes by weight. With `programs`, each lane has a fixed part of those."""

    def __init__(self, lanes: Sequence[Lane], programs: int | None) -> None:
        self.weights = [lane.weight for lane in lanes]
        quotas = [sys.maxsize] * len(lanes) if programs is None else _shares(programs, self.weights)
        self.left = [[range(quota)] if quota else [] for quota in quotas]
        self.spent = [0.0] * len(lanes)

    def next_batch(self, seconds: float, seen: frozenset[Signature]) -> Batch | None:
        """Some cases of a lane, which is charged `seconds` for now. None when all have been handed out."""
        lanes = [lane for lane, left in enumerate(self.left) if left]
        if not lanes:
            return None
        lane = min(lanes, key=lambda each: self.spent[each] / self.weights[each])
        numbers = self.left[lane].pop(0)
        # The last cases are halved, so that no worker is left with nothing while another has many.
        count = min(_CASES_PER_BATCH, -(-len(numbers) // 2))
        self.give_back(lane, numbers[count:])
        self.spent[lane] += seconds
        return Batch(lane, numbers[:count], seconds, seen)

    def record(self, task: Batch | CrashReport, result: BatchResult) -> None:
        self.spent[task.lane] += result.tally.seconds - (task.seconds if isinstance(task, Batch) else 0)
        self.give_back(task.lane, result.left)

    def record_exit(self, batch: Batch, ended: WorkerExit) -> CrashReport:
        """The counts of the cases before the crash were lost with the worker, so those are run again."""
        assert ended.case is not None
        self.spent[batch.lane] -= batch.seconds
        self.give_back(batch.lane, range(batch.numbers.start, ended.case))
        self.give_back(batch.lane, range(ended.case + 1, batch.numbers.stop))
        return CrashReport(batch.lane, ended)

    def give_back(self, lane: int, numbers: range) -> None:
        merged: list[range] = []
        for each in sorted(filter(None, [*self.left[lane], numbers]), key=lambda each: each.start):
            joins = merged and merged[-1].stop == each.start
            merged.append(range(merged.pop().start, each.stop) if joins else each)
        self.left[lane] = merged


def _shares(total: int, weights: Sequence[float]) -> list[int]:
    bounds = [round(total * sum(weights[:end]) / sum(weights)) for end in range(len(weights) + 1)]
    return [high - low for low, high in pairwise(bounds)]
