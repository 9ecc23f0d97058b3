"""The work that a campaign hands to its workers."""

from __future__ import annotations

import subprocess
import tempfile
import time
import traceback
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Final

from ..compare.status import Status
from ..compare.trial import draw_trial
from ..findings import Cause, Finding
from ..findings.finding import finding_from
from ..properties.outcome import Outcome, failed
from ..properties.pipeline_check import check_pipeline
from ..reports.reach import Reach
from ..reports.tally import Tally
from ..sandbox.process import NOBODY, Watch, WorkerExit, limit_memory
from ..subjects.messages import gist
from ..subjects.pipeline import stages_of
from ..subjects.subject import Kind, Subject
from .examine import Examiner, outcome_of_death
from .plan import Case, Plan, input_choices
from .shrinking import Shrinker

CHECKER_FAILED: Final = "the checker failed"

_SUSPECTS_PER_BATCH: Final = 6
_SCRIPT_SECONDS: Final = 120


class Task(ABC):
    # Whether it must start in a process that has run no subject yet.
    fresh: ClassVar[bool] = False

    @abstractmethod
    def run(self, plan: Plan, watch: Watch) -> Any: ...


def serve(plan: Plan, task: Task, watch: Watch) -> Any:
    watch.begin(NOBODY)
    for stage in plan.stages.values():
        stage.load()
    if watch.armed:
        limit_memory(plan.memory)
    return task.run(plan, watch)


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


@dataclass(frozen=True)
class Shrink(Task):
    """Gives a smaller finding, or None if the failure does not happen again."""

    finding: Finding
    seconds: float
    settled: frozenset[Cause]

    def run(self, plan: Plan, watch: Watch) -> Finding | None:
        return self._shrink(plan, watch, isolated=False)

    def _shrink(self, plan: Plan, watch: Watch, *, isolated: bool) -> Finding | None:
        watch.begin(0)
        with Examiner(plan, self.finding.case, watch, isolated=isolated) as examiner:
            found = Shrinker(examiner, self.finding).shrink(self.seconds, self.settled)
        if found is None:
            return None
        stages = plan.stages_of(found)
        versions = {name: version for stage in stages for name, version in stage.versions().items()}
        script = stages[-1].reproducer(plan.attach(found).failure())
        return replace(found, reproducer=script, versions={**found.versions, **versions})


@dataclass(frozen=True)
class ShrinkInSandbox(Shrink):
    """For a failure that may take its process with it."""

    fresh = True

    def run(self, plan: Plan, watch: Watch) -> Finding | None:
        return self._shrink(plan, watch, isolated=True)


@dataclass(frozen=True)
class Rerun(Task):
    """Judge a finding's program again in a new process: on its inputs, then on `inputs` drawn ones."""

    finding: Finding
    inputs: int = 0
    fresh = True

    def run(self, plan: Plan, watch: Watch) -> Finding | Outcome:
        watch.begin(0)
        trials = self.finding.trials
        effort = replace(plan.effort, inputs=self.inputs + len(trials) or plan.effort.inputs)
        stages, program = plan.stages_of(self.finding), plan.program_of(self.finding)
        with Examiner(plan, self.finding.case, watch, isolated=True) as examiner:
            return examiner.examine(stages, program, trials, effort, plan.memory)


@dataclass(frozen=True)
class Confirm(Task):
    """Why an outside subject or its script does not fail in a new process, or None if both do."""

    finding: Finding
    fresh = True

    def run(self, plan: Plan, watch: Watch) -> str | None:
        again = Rerun(self.finding).run(plan, watch)
        if not isinstance(again, Finding) or again.kind.family is not self.finding.kind.family:
            return "it did not happen again in a new process"
        if self.finding.reproducer is None:
            return None
        watch.allow(NOBODY, 2 * _SCRIPT_SECONDS)
        return _objection_of_script(plan.stages_of(self.finding)[-1], self.finding, self.finding.reproducer)


def _objection_of_script(subject: Subject, finding: Finding, script: str) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "reproduce.py")
        path.write_text(script, encoding="utf-8")
        seconds = _SCRIPT_SECONDS / (4 if finding.kind is Kind.HANG else 1)
        try:
            done = subprocess.run([subject.python, path], capture_output=True, timeout=seconds)
        except subprocess.TimeoutExpired:
            return None if finding.kind is Kind.HANG else "its script did not finish"
    if done.returncode == 1 or (done.returncode < 0 and finding.kind in (Kind.CRASH, Kind.MEMORY)):
        return None
    stderr_tail = gist(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    return f"its script ended with status {done.returncode}: {stderr_tail}".removesuffix(": ")
