"""What a campaign tries. A case is a lane and a number, and any worker makes the same program of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Final

from ...passes import PASSES
from ...spec.module import Module
from ...spec.operators import OperatorTable
from ...spec.operators.choices import Choices, SeededChoices
from ...spec.syntax import Expr, Let, OpCall, Projection, Tuple, Var
from ...spec.typecheck import typecheck
from ...spec.types import FLOATS, HAS_ANY, TensorType, TupleType, Type
from ..findings import Finding
from ..generate import Options, generate, mutate, new_test_case
from ..properties.operator_table import with_accepting_operators
from ..properties.pipeline_check import CheckSettings
from ..subjects.pipeline import OurPass, Pipeline, lean, stages_of
from ..subjects.program import Program
from ..subjects.subject import CotangentMode, OperatorsUnderTest, Stage, Subject

DEFAULT_MEMORY: Final = 2 << 30

_PIPELINES_WEIGHT: Final = 3.0
_LONGEST_PIPELINE: Final = 5
_PIPELINES_WITH_A_GRADIENT: Final = 10
_FROM_THE_CORPUS: Final = 50


@dataclass(frozen=True)
class Lane:
    """A row of the report: one subject or, if `mixed`, random pipelines of several."""

    name: str
    subjects: tuple[Subject, ...]
    weight: float = 1.0
    mixed: bool = False

    def subject(self, choices: Choices) -> Subject:
        if not self.mixed:
            return self.subjects[0]
        rewrites = [each for each in self.subjects if not stages_of(each)[0].cotangent_mode]
        gradients = [each for each in self.subjects if each not in rewrites]
        stages = [choices.pick(rewrites) for _ in range(choices.integer(2, _LONGEST_PIPELINE))]
        if gradients and choices.chance(_PIPELINES_WITH_A_GRADIENT):
            stages[choices.integer(0, 1)] = choices.pick(gradients)
        return Pipeline(stages)


def lane_of(subject: Subject) -> Lane:
    return Lane(subject.name, (subject,), subject.hints.weight)


def default_lanes() -> list[Lane]:
    passes = tuple(map(OurPass, PASSES.values()))
    return [*map(lane_of, passes), Lane("random pipelines", passes, _PIPELINES_WEIGHT, mixed=True)]


@dataclass(frozen=True)
class Case:
    name: str
    subject: Subject
    program: Module


def input_choices(case_name: str) -> Choices:
    return SeededChoices(f"{case_name}/inputs")


@dataclass(frozen=True)
class Plan:
    lanes: tuple[Lane, ...]
    seed: int = 0
    options: Options = field(default_factory=Options)
    corpus: tuple[Module, ...] = ()
    effort: CheckSettings = field(default_factory=CheckSettings)
    reach: bool = False
    memory: int = DEFAULT_MEMORY
    # Programs to check as they are, in their own IR, before any is generated.
    given: tuple[Program, ...] = ()

    @cached_property
    def stages(self) -> Mapping[str, Stage]:
        subjects = (subject for lane in self.lanes for subject in lane.subjects)
        return {stage.name: stage for subject in subjects for stage in stages_of(subject)}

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

    def case(self, lane: int, number: int) -> Case:
        name = f"{self.seed}/{self.lanes[lane].name}/{number}"
        choices = new_test_case(name)
        subject = self.lanes[lane].subject(choices)
        program = self._program(subject, number, choices)
        typecheck(program)
        return Case(name, subject, program)

    def _program(self, subject: Subject, number: int, choices: Choices) -> Module:
        """The corpus comes first, as it is. After that, half of the programs are mutations of it."""
        if number < len(self.corpus):
            return self.corpus[number]
        options = _interned(self._options(subject, choices))
        if self.corpus and choices.chance(_FROM_THE_CORPUS):
            return mutate(choices.pick(self.corpus), choices, options)
        program = generate(choices, options)
        seeded_with_ones = any(
            each.cotangent_mode not in (None, CotangentMode.PARAMETER) for each in stages_of(subject)
        )
        return with_weighted_result(program) if seeded_with_ones and _can_weight(options) else program

    def _options(self, subject: Subject, choices: Choices) -> Options:
        options = self.options
        if isinstance(subject, OperatorsUnderTest):
            # Only programs made by the table under test can show that it accepts too much.
            table = subject.table if choices.chance(30) else subject.trusted
            options = replace(
                options, table=table, profiles=("operators",), differentiable=choices.chance(60)
            )
        elif any(stage.cotangent_mode for stage in stages_of(subject)):
            options = replace(lean(options, ["operators"]), differentiable=True)
        return subject.hints.restrict(options)


@lru_cache(maxsize=512)
def _interned(options: Options) -> Options:
    """The first of equal options, which has its tables worked out already."""
    return options


def _can_weight(options: Options) -> bool:
    return "multiply" in options.usable_operators and "let" in options.features


def with_weighted_result(module: Module) -> Module:
    """Multiply the float tensors of @main's result by new parameters: a random upstream gradient."""
    main, result_type = module.main, typecheck(module).result
    weights: list[Var] = []

    def weighted(value: Expr, of: Type) -> Expr:
        if isinstance(of, TupleType) and of.fields:
            return Tuple(tuple(weighted(Projection(value, i), field) for i, field in enumerate(of.fields)))
        if not isinstance(of, TensorType) or of.dtype not in FLOATS:
            return value
        weights.append(
            Var(f"upstream{len(weights)}", TensorType((), of.dtype) if of.contains & HAS_ANY else of)
        )
        return OpCall("multiply", (value, weights[-1]))

    result = Var("result")
    body = Let(result, main.body, weighted(result, result_type))
    return module.with_main(replace(main, params=(*main.params, *weights), body=body)) if weights else module
