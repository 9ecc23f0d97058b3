"""The task that checks a subject on a program that the user gave, in its own IR."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Final

from ..compare.status import Status
from ..findings import Finding
from ..findings.finding import finding_from
from ..properties.outcome import Outcome
from ..properties.pipeline_check import check_pipeline
from ..sandbox import Watchdog, WorkerExit
from ..subjects.pipeline import Pipeline, stages_of
from .plan import Plan, input_choices
from .program_checker import check_of_exit
from .tasks import Task

# A user's program may be a whole network, so it gets more inputs and more time than a generated one.
INPUTS: Final = 100
SECONDS_OF_INPUTS: Final = 5.0
_FUEL: Final = 20_000
_OWN_SECONDS: Final = 900.0


@dataclass(frozen=True)
class Steps:
    """The outcome and the seconds of each stage that ran. A failure is in `finding`, which can be pickled."""

    outcomes: list[Outcome]
    seconds: list[float] = field(default_factory=list)
    finding: Finding | None = None


@dataclass(frozen=True)
class CheckGiven(Task[Steps]):
    """Check the subject of a row on one of `Plan.given`.

    If a worker `ended` on this very task, the stages before the one that was running are checked again.
    """

    row: int
    number: int
    seconds_of_inputs: float = SECONDS_OF_INPUTS
    ended: WorkerExit | None = None

    def run(self, plan: Plan, watchdog: Watchdog) -> Steps:
        (subject,) = plan.rows[self.row].subjects
        stages, program = stages_of(subject), plan.given[self.number]
        case = f"{plan.seed}/{subject.name}/given/{self.number}"
        starts: dict[int, float] = {}

        @contextmanager
        def watch(stage: int, seconds: float) -> Iterator[None]:
            starts.setdefault(stage, time.monotonic())
            try:
                with watchdog(stage, seconds):
                    yield
            finally:
                watchdog.restart(_OWN_SECONDS)

        watchdog.start_case(self.number)
        watchdog.restart(_OWN_SECONDS)
        settings = replace(plan.settings, inputs=INPUTS, seconds=self.seconds_of_inputs, fuel=_FUEL)
        outcome = Outcome(Status.UNCHANGED)
        if to_run := stages[: self.ended.stage] if self.ended else stages:
            outcome = check_pipeline(
                Pipeline(to_run), program, input_choices(case), settings=settings, watch=watch
            )
        outcomes = [replace(step, failure=None, trial=None) for step in outcome.steps]
        finding = finding_from(stages, program, outcome, case) if outcome.failure else None
        if self.ended and not finding:
            finding = check_of_exit(self.ended, stages, program, case).finding
            outcomes.append(Outcome(Status.FAILED))
        times = [*starts.values(), time.monotonic()]
        return Steps(outcomes, [end - start for start, end in pairwise(times)], finding)
