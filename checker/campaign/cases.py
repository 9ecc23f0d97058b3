"""Draw a case: a row's subject and a program for it. Any worker draws the same one from the same guide."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

from ...spec.errors import RelayError
from ...spec.module import Module
from ...spec.operators.choices import Choices
from ...spec.syntax import Expr, Let, OpCall, Projection, Tuple, Var
from ...spec.text import parse
from ...spec.typecheck import typecheck
from ...spec.types import FLOATS, HAS_ANY, TensorType, TupleType, Type
from ..generate import Options, new_test_case
from ..search import Concern, Guide, Origin, propose
from ..subjects.native import Drawn, NativeGenerator, Sources
from ..subjects.pipeline import lean, stages_of
from ..subjects.program import Program, RelayProgram
from ..subjects.subject import CotangentMode, OperatorsUnderTest, Subject
from .plan import Plan


@dataclass(frozen=True)
class Case:
    name: str
    subject: Subject
    program: Module | Drawn
    origin: Origin
    # A program of the user's, unchanged. No other case will reach its constants, so it gets more inputs.
    is_users: bool = False
    # A graph for a pass that rewrites few. Another input costs far less than another graph that it rewrites.
    is_for_patterns: bool = False

    @property
    def given(self) -> Program:
        return self.program.program if isinstance(self.program, Drawn) else RelayProgram(self.program)


def draw_case(plan: Plan, row_index: int, number: int, guide: Guide) -> Case:
    """The corpus comes first, as it is, then the programs kept from earlier runs, then drawn ones."""
    row = plan.rows[row_index]
    progress = plan.progress_of(row)
    name = f"{plan.seed}/{row.name}/{progress.tried + number}"
    choices = new_test_case(name)
    subject = row.subject(choices)
    if number < len(plan.corpus):
        return Case(name, subject, plan.corpus[number], Origin.CORPUS, is_users=True)
    options = _options(_with_operators(plan.options, guide.mentioned), subject, choices)
    stored = progress.programs[number - len(plan.corpus) :][:1]
    if stored and (kept := _restored(stored[0], options, subject)):
        return Case(name, subject, kept, Origin.STORED)
    # An operator that our language lacks is just a word of the pass's code.
    qualified = (each for each in guide.interests.words if isinstance(each, str) and "." in each)
    sources = Sources(
        guide.native, plan.given, plan.named_operators, (*guide.interests.operators, *qualified)
    )
    if (generator := generator_of(subject)) and (drawn := generator.draw(choices, plan.options, sources)):
        return Case(name, subject, drawn, Origin.GRAPH)
    program, origin = propose(choices, options, guide, plan.corpus)
    if any(each.cotangent_mode not in (None, CotangentMode.PARAMETER) for each in stages_of(subject)):
        can_weight = "multiply" in options.usable_operators and "let" in options.features
        program = with_weighted_result(program) if can_weight else program
    program = stages_of(subject)[0].hints.adapt(program, choices)
    typecheck(program)
    is_for_patterns = guide.concern is Concern.PATTERNS and origin is not Origin.GENERAL
    return Case(name, subject, program, origin, is_for_patterns=is_for_patterns)


@lru_cache(maxsize=512)
def generator_of(subject: Subject) -> NativeGenerator | None:
    stages = stages_of(subject)
    return stages[0].compiler.generator([each.hints for each in stages])


def _restored(text: str, options: Options, subject: Subject) -> Module | Drawn | None:
    """A kept program, unless this run's operators or options no longer allow it."""
    try:
        if text.startswith("{") and generator_of(subject):
            return Drawn(stages_of(subject)[0].compiler.restore(text, options.table), frozenset())
        program = parse(text, operators=options.table)
        typecheck(program)
    except RelayError:
        return None
    return program if options.allows(program) else None


@lru_cache(maxsize=512)
def _with_operators(options: Options, mentioned: frozenset[str]) -> Options:
    """A specialised operator is drawn only if it is named, which a pass's code may do as well as its user."""
    named = mentioned.intersection(options.table.specialised)
    return (
        replace(options, operators={*options.table, *named})
        if named and options.operators is None
        else options
    )


def _options(options: Options, subject: Subject, choices: Choices) -> Options:
    if isinstance(subject, OperatorsUnderTest):
        # Only programs made by the table under test can show that it accepts too much.
        table = subject.table if choices.chance(30) else subject.trusted
        differing = [name for name in table if subject.table.get(name) is not subject.trusted.get(name)]
        options = replace(
            options,
            table=table,
            profiles=("operators",),
            differentiable=choices.chance(60),
            focus=differing if differing and choices.chance(50) else options.focus,
        )
    return _restricted(options, subject)


@lru_cache(maxsize=512)
def _restricted(options: Options, subject: Subject) -> Options:
    if any(stage.cotangent_mode for stage in stages_of(subject)):
        options = replace(lean(options, ["operators"]), differentiable=True)
    return _interned(subject.hints.restrict(options))


@lru_cache(maxsize=512)
def _interned(options: Options) -> Options:
    """The first of equal options, which has its tables worked out already."""
    return options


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
