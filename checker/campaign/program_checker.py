"""Checking one given program, in this process or in a child that may crash."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...spec.operators import OperatorTable
from ..compare.status import Status
from ..compare.trial import Trial
from ..findings.encoding import Json, decode, encode
from ..findings.finding import Finding, finding_from
from ..properties.operator_table import with_accepting_operators
from ..properties.outcome import Outcome, failed
from ..properties.pipeline_check import CheckSettings, check_pipeline
from ..sandbox import Raised, Returned, Watchdog, Worker, WorkerExit, limit_memory
from ..subjects.compiler import Compiler
from ..subjects.failure import Failure, Kind
from ..subjects.pipeline import Pipeline, given_to_last
from ..subjects.program import Program, RelayProgram
from ..subjects.subject import OperatorsUnderTest, Stage
from .plan import Plan, input_choices
from .tasks import Task


@dataclass(frozen=True)
class Checked:
    """How a program fared. A failure is in `finding`, which unlike `Outcome.failure` can be pickled."""

    status: Status
    reason: str = ""
    finding: Finding | None = None

    @classmethod
    def of(cls, outcome: Outcome, stages: Sequence[Stage], program: Program, case: str) -> Checked:
        finding = finding_from(stages, program, outcome, case) if outcome.failure else None
        return cls(outcome.status, outcome.reason, finding)

    @property
    def is_correct(self) -> bool:
        return self.status in (Status.UNCHANGED, Status.PASSED, Status.PROVED)


class ProgramChecker:
    """Checks variants of one case. If `isolated`, it does so in a child process, and survives a crash."""

    def __init__(self, plan: Plan, case: str, watchdog: Watchdog, *, isolated: bool) -> None:
        self.plan = plan
        self.case = case
        self.watchdog = watchdog
        self.child = Worker(plan, parent=watchdog) if isolated else None

    def __enter__(self) -> ProgramChecker:
        return self

    def __exit__(self, *_: object) -> None:
        if self.child:
            self.child.stop()

    def check(
        self,
        stages: Sequence[Stage],
        program: Program,
        trials: Sequence[Trial],
        settings: CheckSettings,
        memory: int,
    ) -> Checked:
        if self.child is None:
            choices = input_choices(self.case)
            outcome = check_pipeline(
                Pipeline(stages), program, choices, trials=trials, settings=settings, watch=self.watchdog
            )
            return Checked.of(outcome, stages, program, self.case)
        names = tuple(stage.name for stage in stages)
        encoded = [(encode(trial.inputs), trial.seed) for trial in trials]
        is_relay = isinstance(program, RelayProgram)
        self.watchdog.pause()
        result = self.child.run(_Check(self.case, names, program.stored, is_relay, encoded, settings, memory))
        self.watchdog.restart()
        match result:
            case Returned(checked):
                return checked
            case Raised():
                result.raise_if_bad_input()
                raise RuntimeError(str(result))
            case WorkerExit():
                only_trial = trials[0] if trials and settings.inputs == 1 else None
                return check_of_exit(result, stages, program, self.case, only_trial)


@dataclass(frozen=True)
class _Check(Task[Checked]):
    case: str
    pipeline: tuple[str, ...]
    stored: str
    is_relay: bool
    trials: list[tuple[Json | None, int]]
    settings: CheckSettings
    memory: int

    def run(self, plan: Plan, watchdog: Watchdog) -> Checked:
        limit_memory(self.memory)
        stages = [plan.stages[name] for name in self.pipeline]
        program = _restore(stages[0], self.stored, plan.operators_for(stages), is_relay=self.is_relay)
        trials = [Trial(decode(inputs), seed) for inputs, seed in self.trials]
        checker = ProgramChecker(plan, self.case, watchdog, isolated=False)
        return checker.check(stages, program, trials, self.settings, self.memory)


def program_of(plan: Plan, finding: Finding) -> Program:
    """The program that a finding's pipeline was given."""
    stages, native = plan.stages_of(finding), finding.native.get("program")
    stored = native.stored if native else finding.text
    return _restore(stages[0], stored, plan.operators_for(stages), is_relay=native is None)


def _restore(first: Stage, stored: str, operators: OperatorTable, *, is_relay: bool) -> Program:
    program = (Compiler() if is_relay else first.compiler).restore(stored, operators)
    if isinstance(first, OperatorsUnderTest):
        return RelayProgram(with_accepting_operators(first, program.module))
    return program


def check_of_exit(
    ended: WorkerExit, stages: Sequence[Stage], program: Program, case: str, trial: Trial | None = None
) -> Checked:
    """A crash or a hang of the stage that was running when the process ended, if one was."""
    if ended.stage is None:
        return Checked(Status.INCONCLUSIVE, f"the checker failed: {ended.how}")
    given = given_to_last(stages[: ended.stage + 1], program)
    failure = Failure(
        Kind.HANG if ended.timed_out else Kind.CRASH,
        str(ended),
        (given if ended.stage else program).module_or_empty,
        inputs=trial.inputs if trial else None,
        symptom="" if ended.timed_out else f"{ended.how} in {ended.function}".removesuffix(" in "),
        before=given,
    )
    finding = finding_from(stages, program, replace(failed(failure, trial), guilty=ended.stage), case)
    return Checked(Status.FAILED, finding=replace(finding, killed_process=True))
