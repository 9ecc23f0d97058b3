"""Judging a given program again: in this process, or in one that may die of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...spec.module import Module
from ...spec.text import parse
from ..compare.status import Status
from ..compare.trial import Trial
from ..findings.encoding import Json, decode, encode
from ..findings.finding import Finding, finding_from
from ..properties.operator_table import with_accepting_operators
from ..properties.outcome import Outcome, failed
from ..properties.pipeline_check import CheckSettings, check_pipeline
from ..sandbox.process import NOBODY, Process, Watch, WorkerExit, limit_memory
from ..subjects.pipeline import Pipeline, given_to_last
from ..subjects.subject import Failure, Kind, OperatorsUnderTest, Stage
from .plan import Plan, input_choices


@dataclass(frozen=True)
class _Request:
    pipeline: tuple[str, ...]
    text: str
    trials: list[tuple[Json | None, int]]
    effort: CheckSettings
    memory: int


class Examiner:
    """Examines variants of one case."""

    def __init__(self, plan: Plan, case: str, watch: Watch, *, isolated: bool) -> None:
        self.plan = plan
        self.case = case
        self.watch = watch
        self.sandbox = Process(self._serve, parent=watch) if isolated and watch.armed else None

    def __enter__(self) -> Examiner:
        return self

    def __exit__(self, *_: object) -> None:
        if self.sandbox:
            self.sandbox.stop()

    def examine(
        self,
        stages: Sequence[Stage],
        program: Module,
        trials: Sequence[Trial],
        effort: CheckSettings,
        memory: int,
    ) -> Finding | Outcome:
        if self.sandbox is None:
            return self._examine(stages, program, trials, effort, self.watch)
        encoded = [(encode(trial.inputs), trial.seed) for trial in trials]
        self.watch.allow(NOBODY, 0)
        answer = self.sandbox.ask(
            _Request(tuple(s.name for s in stages), str(program), encoded, effort, memory)
        )
        self.watch.begin(self.watch.slots.case)
        if not isinstance(answer, WorkerExit):
            assert isinstance(answer, Finding | Outcome)
            return answer
        only_trial = trials[0] if trials and effort.inputs == 1 else None
        return outcome_of_death(answer, stages, program, self.case, only_trial)

    def _examine(
        self,
        stages: Sequence[Stage],
        program: Module,
        trials: Sequence[Trial],
        effort: CheckSettings,
        watch: Watch,
    ) -> Finding | Outcome:
        choices = input_choices(self.case)
        outcome = check_pipeline(
            Pipeline(stages), program, choices, trials=trials, effort=effort, watch=watch
        )
        return finding_from(stages, program, outcome, self.case) if outcome.failure else outcome

    def _serve(self, request: _Request, watch: Watch) -> Finding | Outcome:
        stages = [self.plan.stages[name] for name in request.pipeline]
        watch.begin(0)
        for stage in stages:
            stage.load()
        limit_memory(request.memory)
        program = parse(request.text, operators=self.plan.operators_for(stages))
        if isinstance(stages[0], OperatorsUnderTest):
            program = with_accepting_operators(stages[0], program)
        trials = [Trial(decode(inputs), seed) for inputs, seed in request.trials]
        return self._examine(stages, program, trials, request.effort, watch)


def outcome_of_death(
    death: WorkerExit, stages: Sequence[Stage], program: Module, case: str, trial: Trial | None = None
) -> Finding | Outcome:
    """A death is the subject's doing only if it came in the subject's turn."""
    if death.stage == NOBODY:
        return Outcome(Status.INCONCLUSIVE, f"the checker failed: {death.how}")
    given = given_to_last(stages[: death.stage + 1], program)
    kind = Kind.HANG if death.timed_out else Kind.CRASH
    symptom = "" if death.timed_out else f"{death.how} in {death.place}".removesuffix(" in ")
    message = f"{death.how}\n{death.stderr_tail}".rstrip()
    failure = Failure(
        kind,
        message,
        given.module_or_empty,
        inputs=trial.inputs if trial else None,
        symptom=symptom,
        before=given,
    )
    outcome = replace(failed(failure, trial), guilty=death.stage)
    return replace(finding_from(stages, program, outcome, case), killed_process=True)
