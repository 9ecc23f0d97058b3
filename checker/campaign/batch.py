"""The tasks that generate programs and check a subject on them."""

from __future__ import annotations

import time
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Final

from ..compare.status import Status
from ..compare.trial import draw_trial
from ..findings import Finding
from ..findings.finding import finding_from
from ..properties.outcome import Outcome, failed
from ..properties.pipeline_check import check_pipeline
from ..reports.reach import Reach
from ..reports.tally import Tally
from ..sandbox.process import NOBODY, Watch, WorkerExit
from ..subjects.messages import gist
from ..subjects.pipeline import stages_of
from ..subjects.subject import Kind
from .examine import outcome_of_death
from .plan import Case, Plan, input_choices
from .tasks import Task

CHECKER_FAILED: Final = "the checker failed"

_SUSPECTS_PER_BATCH: Final = 6


@dataclass
class Harvest:
    """What came of some cases. `left` are those that were not reached."""

    left: range
    tally: Tally = field(default_factory=Tally)
    suspects: list[Finding] = field(default_factory=list)
    reach: Reach | None = None


@dataclass(frozen=True)
class Batch(Task):
    """Cases of a lane. It ends early after `seconds`, or with a failure whose signature is not `seen`."""

    lane: int
    numbers: range
    seconds: float
    seen: frozenset[tuple[str, Kind, str]]

    def run(self, plan: Plan, watch: Watch) -> Harvest:
        harvest, start = Harvest(self.numbers), time.monotonic()
        harvest.reach = Reach() if plan.reach else None
        for number in self.numbers:
            watch.begin(number)
            harvest.left = harvest.left[1:]
            self._try(plan, number, watch, harvest)
            harvest.tally.seconds = time.monotonic() - start
            news = any(suspect.signature not in self.seen for suspect in harvest.suspects)
            if news or harvest.tally.seconds >= self.seconds or len(harvest.suspects) >= _SUSPECTS_PER_BATCH:
                break
        return harvest

    def _try(self, plan: Plan, number: int, watch: Watch, harvest: Harvest) -> None:
        case = None
        try:
            case = plan.case(self.lane, number)
            outcome = _judge_case(plan, case, watch, harvest)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            reason = f"{CHECKER_FAILED}: {type(error).__name__} in {place.name}: {gist(str(error))}"
            outcome = Outcome(Status.INCONCLUSIVE, reason)
        harvest.tally.add(outcome)
        if case and outcome.reason and outcome.reason not in harvest.tally.examples:
            with suppress(Exception):
                harvest.tally.examples[outcome.reason] = str(case.program)


def _judge_case(plan: Plan, case: Case, watch: Watch, harvest: Harvest) -> Outcome:
    outcome = check_pipeline(
        case.subject, case.program, input_choices(case.name), effort=plan.effort, watch=watch
    )
    if outcome.failure:
        harvest.suspects.append(finding_from(stages_of(case.subject), case.program, outcome, case.name))
    if harvest.reach is not None:
        harvest.reach.add(case.program, draw_trial(case.program, input_choices(case.name)).inputs)
    return outcome


@dataclass(frozen=True)
class CrashReport(Task):
    """Make the program again on which a worker died."""

    lane: int
    death: WorkerExit

    def run(self, plan: Plan, watch: Watch) -> Harvest:
        harvest = Harvest(range(0), Tally(seconds=self.death.seconds))
        if self.death.stage == NOBODY:
            harvest.tally.add(Outcome(Status.INCONCLUSIVE, f"{CHECKER_FAILED}: {self.death.how}"))
            return harvest
        watch.begin(self.death.case)
        case = plan.case(self.lane, self.death.case)
        finding = outcome_of_death(self.death, stages_of(case.subject), case.program, case.name)
        assert isinstance(finding, Finding)
        harvest.tally.add(failed(plan.attach(finding).failure()))
        harvest.suspects.append(finding)
        return harvest
