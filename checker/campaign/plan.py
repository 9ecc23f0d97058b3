"""What a campaign checks, and with which settings. Every worker has a copy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import Final

from ...passes import PASSES
from ...spec.module import Module
from ...spec.operators import OperatorTable
from ...spec.operators.choices import Choices, SeededChoices
from ..findings import Finding
from ..generate import Options
from ..properties.operator_table import with_accepting_operators
from ..properties.pipeline_check import CheckSettings
from ..search import Mentions, Observer, Progress, mentions_of
from ..subjects.pipeline import OurPass, Pipeline, stages_of
from ..subjects.program import Program
from ..subjects.subject import OperatorsUnderTest, Stage, Subject, Transformer

DEFAULT_MEMORY: Final = 2 << 30

_PIPELINES_WEIGHT: Final = 3.0
_LONGEST_PIPELINE: Final = 5
_PIPELINES_WITH_A_GRADIENT: Final = 10


@dataclass(frozen=True)
class Row:
    """A row of the report: one subject or, if `mixed`, random pipelines of several."""

    name: str
    subjects: tuple[Subject, ...]
    weight: float = 1.0
    mixed: bool = False

    @property
    def observed_stages(self) -> Sequence[Stage]:
        """The stages that the search learns from: those up to the first that changes a program's type."""
        stages = () if self.mixed else stages_of(self.subjects[0])
        return tuple(
            takewhile(lambda each: isinstance(each, Transformer) and not each.cotangent_mode, stages)
        )

    def subject(self, choices: Choices) -> Subject:
        if not self.mixed:
            return self.subjects[0]
        rewrites = [each for each in self.subjects if not stages_of(each)[0].cotangent_mode]
        gradients = [each for each in self.subjects if each not in rewrites]
        stages = [choices.pick(rewrites) for _ in range(choices.integer(2, _LONGEST_PIPELINE))]
        if gradients and choices.chance(_PIPELINES_WITH_A_GRADIENT):
            stages[choices.integer(0, 1)] = choices.pick(gradients)
        return Pipeline(stages)


def row_of(subject: Subject) -> Row:
    return Row(subject.name, (subject,), subject.hints.weight)


def default_rows() -> list[Row]:
    passes = tuple(map(OurPass, PASSES.values()))
    return [*map(row_of, passes), Row("random pipelines", passes, _PIPELINES_WEIGHT, mixed=True)]


def input_choices(case_name: str) -> Choices:
    return SeededChoices(f"{case_name}/inputs")


@dataclass(frozen=True)
class Plan:
    rows: tuple[Row, ...]
    seed: int = 0
    options: Options = field(default_factory=Options)
    corpus: tuple[Module, ...] = ()
    settings: CheckSettings = field(default_factory=CheckSettings)
    reach: bool = False
    memory: int = DEFAULT_MEMORY
    # Programs to check as they are, in their own IR, before any is generated.
    given: tuple[Program, ...] = ()
    progress: Mapping[str, Progress] = field(default_factory=dict)
    # The only operators that programs may call, as the user named them.
    named_operators: tuple[str, ...] | None = None

    @cached_property
    def stages(self) -> Mapping[str, Stage]:
        subjects = (subject for row in self.rows for subject in row.subjects)
        return {stage.name: stage for subject in subjects for stage in stages_of(subject)}

    @cached_property
    def observers(self) -> Sequence[Observer]:
        """Each row's observer in this worker."""
        return [Observer(row.observed_stages, self.options.table) for row in self.rows]

    def stages_of(self, finding: Finding) -> list[Stage]:
        return [self.stages[name] for name in finding.pipeline]

    def operators_for(self, stages: Sequence[Stage]) -> OperatorTable:
        return stages[0].table if isinstance(stages[0], OperatorsUnderTest) else self.options.table

    def attach(self, finding: Finding) -> Finding:
        """A finding travels without its operator table."""
        return replace(finding, operators=self.operators_for(self.stages_of(finding)))

    def program_of(self, finding: Finding) -> Module:
        first, program = self.stages_of(finding)[0], self.attach(finding).program
        return with_accepting_operators(first, program) if isinstance(first, OperatorsUnderTest) else program

    def progress_of(self, row: Row) -> Progress:
        return self.progress.get(row.name, Progress())

    def mentions(self, row: Row) -> Mentions:
        return mentions_of(row.observed_stages, self.options.table)
