"""Holding a subject to its promises on one program."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, Final, TypeAlias

from ...interp.observation import has_plain_interface
from ...interp.values import Value, copy_values
from ...spec.errors import InputError, LimitError, TypeCheckError, Unsupported
from ...spec.module import Module
from ...spec.operators.choices import Choices
from ...spec.typecheck import typecheck
from ...spec.types import FunctionType, TupleType
from ..compare.status import Status
from ..compare.trial import Trial, interface_change
from ..subjects.messages import gist
from ..subjects.pipeline import PythonPass, stages_of
from ..subjects.subject import (
    CotangentMode,
    Failure,
    Kind,
    OperatorsUnderTest,
    Runner,
    Subject,
    Transformer,
    TranslationError,
)
from .operator_table import Differentiator, TableAudit
from .outcome import Outcome, failure_from
from .results import CheckSettings, ResultCheck, Sampled, Trials
from .structure import Seal

__all__ = ["CheckSettings", "check_pipeline", "needs_tame_inputs"]

# `watch(stage, seconds)` encloses each stretch of time that a subject answers for.
Watch: TypeAlias = Callable[[int, float], AbstractContextManager[Any]]

_NODES_PER_PATIENCE: Final = 500
_GROWTH_ALLOWED: Final = 100
_SIZE_ALWAYS_ALLOWED: Final = 3000


def check_pipeline(
    subject: Subject,
    module: Module,
    choices: Choices,
    *,
    trials: Sequence[Trial] = (),
    effort: CheckSettings | None = None,
    watch: Watch = lambda stage, seconds: nullcontext(),
) -> Outcome:
    """Judge each stage on the output of the one before, on `trials` first and then on drawn inputs."""
    program = Sampled(module, Trials(module, choices, trials, tame=needs_tame_inputs(subject)))
    worst, changed = Outcome(Status.PROVED), False
    for index, stage in enumerate(stages_of(subject)):
        hearing = StageCheck(stage, program, choices, effort or CheckSettings(), partial(watch, index))
        judgement = hearing.hold()
        changed |= judgement.changed
        if judgement.status in (Status.FAILED, Status.UNSUPPORTED) or hearing.output is None:
            worst = max(worst, judgement, key=_severity)
            return replace(worst, changed=changed, guilty=index)
        worst, program = max(worst, judgement, key=_severity), hearing.output
    return replace(worst, changed=changed)


def needs_tame_inputs(subject: Subject) -> bool:
    """Infinities and NaNs decide nothing about a gradient, or within a tolerance."""
    stages = stages_of(subject)
    return any(
        each.cotangent_mode or not each.exact or isinstance(each, OperatorsUnderTest) for each in stages
    )


def _severity(judgement: Outcome) -> int:
    return list(Status).index(judgement.status)


class _Decided(Exception):
    def __init__(self, judgement: Outcome) -> None:
        self.judgement = judgement


class StageCheck:
    """One stage on one program."""

    def __init__(
        self,
        stage: Subject,
        source: Sampled,
        choices: Choices,
        effort: CheckSettings,
        watch: Callable[[float], AbstractContextManager[Any]],
    ) -> None:
        self.stage = stage
        self.source = source
        self.choices = choices
        self.effort = effort
        self.watch = watch
        self.output: Sampled | None = None
        self.results = ResultCheck(source, effort, exact=stage.exact, strict_kinks=not stage.outside)

    def hold(self) -> Outcome:
        try:
            try:
                judgement = self.by_kind_of_subject()
            except _Decided as decided:
                judgement = decided.judgement
            if judgement.failure and (excuse := self.stage.excuse(judgement.failure)):
                return Outcome(Status.UNSUPPORTED, gist(excuse, keep_dtypes=True), judgement.changed)
        except TranslationError as error:
            reason = f"our translation failed: {gist(error.message)}"
            return Outcome(Status.INCONCLUSIVE, reason, internal_error=True)
        except (Unsupported, LimitError) as error:
            return Outcome(Status.UNSUPPORTED, gist(error.message, keep_dtypes=True))
        return judgement

    def by_kind_of_subject(self) -> Outcome:
        if isinstance(self.stage, Transformer):
            return self.transformer(self.stage)
        if isinstance(self.stage, Runner):
            return self.runner(self.stage)
        if isinstance(self.stage, OperatorsUnderTest):
            return self.operators(self.stage)
        raise InputError(f"{self.stage.name} is neither a Transformer, a Runner nor an OperatorsUnderTest")

    @contextmanager
    def subjects_turn(self) -> Iterator[None]:
        """Whatever goes wrong in here is the subject's doing."""
        patience = self.effort.patience or self.stage.patience
        try:
            with self.watch(patience * max(1, self.source.size / _NODES_PER_PATIENCE)):
                yield
        except (Unsupported, TranslationError, LimitError, _Decided, KeyboardInterrupt):
            raise
        except BaseException as error:
            raise _Decided(self.fail(failure_from(error, self.source.module))) from None

    def fail(self, failure: Failure) -> Outcome:
        """A failure, with the output and the input that were in hand."""
        output = failure.output or (self.output.module if self.output else None)
        return self.results.fail(replace(failure, output=output))

    def refuse(self, kind: Kind, message: str, symptom: str, output: Module | None = None) -> _Decided:
        return _Decided(self.fail(Failure(kind, message, self.source.module, output, symptom=symptom)))

    def transformer(self, stage: Transformer) -> Outcome:
        source, module = self.source, self.valid_output(stage)
        cotangent_mode = stage.cotangent_mode
        if isinstance(stage, PythonPass) and typecheck(module) == _gradient_type(
            source.module, CotangentMode.ONES
        ):
            cotangent_mode = CotangentMode.ONES
        trials = (
            Trials(module, self.choices, tame=True)
            if cotangent_mode is CotangentMode.PARAMETER
            else source.trials
        )
        output = self.output = Sampled(module, trials)
        self.check_form(stage, output, cotangent_mode)
        if cotangent_mode:
            judgement = self.results.gradient(module, cotangent_mode)
        else:
            judgement = self.results.equivalence(output)
        if judgement.failure:
            judgement = replace(judgement, failure=replace(judgement.failure, output=module))
        else:
            self.results.trial = None
            with self.subjects_turn():
                complaint = stage.postcondition(module)
            if complaint:
                raise self.refuse(Kind.POSTCONDITION, complaint, gist(complaint))
        return judgement

    def valid_output(self, stage: Transformer) -> Module:
        given, seal = self.source.module, Seal(self.source.module)
        try:
            with self.subjects_turn():
                output: object = stage.transform(given)
        finally:
            if damage := seal.repair():
                raise self.refuse(Kind.MUTATION, f"it changed {damage} of the module that it was given", "")
        if not isinstance(output, Module):
            what = type(output).__name__
            raise self.refuse(Kind.INVALID, f"it returned {what}, not a module", "no module")
        if output.operators is not given.operators:
            output = replace(output, operators=given.operators)
        with self.subjects_turn():
            try:
                typecheck(output)
            except (TypeCheckError, InputError) as error:
                message, symptom = (
                    f"the output is not a valid program: {error}",
                    error.rule or gist(error.message),
                )
                raise self.refuse(Kind.INVALID, message, symptom, output) from None
        return output

    def check_form(self, stage: Transformer, output: Sampled, cotangent_mode: CotangentMode | None) -> None:
        source = self.source
        if cotangent_mode is None:
            complaint = interface_change(source.module, output.module)
        else:
            owed, found = _gradient_type(source.module, cotangent_mode), typecheck(output.module)
            complaint = (
                None if found == owed else f"the gradient has the type {found}, and should have {owed}"
            )
        if complaint:
            raise self.refuse(Kind.INVALID, complaint, "changed type")
        if output.size > _SIZE_ALWAYS_ALLOWED + _GROWTH_ALLOWED * source.size:
            self.output = None
            raise self.refuse(Kind.EXPLOSION, f"{source.size:,} nodes became {output.size:,}", "size")

    def runner(self, stage: Runner) -> Outcome:
        module = self.source.module
        if not has_plain_interface(module):
            raise Unsupported("functions and references cannot be passed to or from compiled code")
        with self.subjects_turn():
            compiled = stage.compile(module)

        def run(args: Sequence[Value]) -> Value:
            with self.subjects_turn():
                return compiled(copy_values(args))

        mode = stage.cotangent_mode
        return self.results.gradient(run, mode) if mode else self.results.compiled(run)

    def operators(self, stage: OperatorsUnderTest) -> Outcome:
        audit = TableAudit(stage, self.source.module)
        with self.subjects_turn():
            if failure := audit.typing_failure():
                return self.fail(failure)

        def attempt(trial: Trial) -> Failure | str | None:
            with self.subjects_turn():
                return audit.run(trial, self.results.fuel)

        judgement = replace(self.results.on_inputs(attempt), changed=True)
        if judgement.failure:
            return judgement
        self.source = Sampled(audit.trusted, self.source.trials)
        self.results = ResultCheck(self.source, self.effort, exact=stage.exact)
        try:
            gradient = self.transformer(Differentiator(stage))
        except Unsupported:
            return judgement
        return gradient if gradient.failure else judgement


def _gradient_type(source: Module, cotangent_mode: CotangentMode) -> FunctionType:
    signature = typecheck(source)
    upstream = (signature.result,) if cotangent_mode is CotangentMode.PARAMETER else ()
    result = TupleType((signature.result, TupleType(signature.parameters)))
    return FunctionType(signature.parameters + upstream, result)
