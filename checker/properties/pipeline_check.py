"""Holding a subject to its promises on one program."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Final, TypeAlias

from ...interp.observation import Event, Observation, has_plain_interface
from ...interp.values import Value, copy_values
from ...spec.errors import InputError, LimitError, TypeCheckError, Unsupported
from ...spec.module import Module
from ...spec.operators.choices import Choices, SeededChoices
from ...spec.typecheck import typecheck
from ...spec.types import FunctionType, TupleType
from ..compare.conditioning import is_ill_conditioned
from ..compare.equivalence import ILL_CONDITIONED, Runs, compare
from ..compare.status import Status
from ..compare.trial import Mismatch, Trial, draw_trial, find_mismatch, interface_change, why_not_compared
from ..gradcheck import check_gradient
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
from .outcome import Outcome, failed, failure_from
from .structure import Seal, outline

__all__ = ["CheckSettings", "check_pipeline", "needs_tame_inputs"]

# `watch(stage, seconds)` encloses each stretch of time that a subject answers for.
Watch: TypeAlias = Callable[[int, float], AbstractContextManager[Any]]

_SPARE_INPUTS: Final = 3
_SECONDS_PER_PROOF: Final = 3.0
_NODES_PER_PATIENCE: Final = 500
_GROWTH_ALLOWED: Final = 100
_SIZE_ALWAYS_ALLOWED: Final = 3000


@dataclass(frozen=True)
class CheckSettings:
    """`inputs` are compared per program, with `fuel` for the source. `patience` overrides the subjects'."""

    inputs: int = 3
    fuel: int = 2000
    prove: bool = False
    patience: float | None = None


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
    program = _Program(module, _Trials(module, choices, trials, tame=needs_tame_inputs(subject)))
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


class _Trials:
    """Inputs for programs with the same parameters, drawn when they are first needed."""

    def __init__(self, module: Module, choices: Choices, given: Sequence[Trial] = (), *, tame: bool) -> None:
        self.draw = partial(draw_trial, module, choices, tame=tame)
        self.known = list(given)

    def __iter__(self) -> Iterator[Trial]:
        yield from self.known
        while True:
            self.known.append(self.draw())
            yield self.known[-1]


class _Program(Runs):
    def __init__(self, module: Module, trials: _Trials) -> None:
        super().__init__(module)
        self.trials = trials

    @cached_property
    def outline(self) -> object:
        return outline(self.module)


class _Decided(Exception):
    def __init__(self, judgement: Outcome) -> None:
        self.judgement = judgement


class StageCheck:
    """One stage on one program."""

    def __init__(
        self,
        stage: Subject,
        source: _Program,
        choices: Choices,
        effort: CheckSettings,
        watch: Callable[[float], AbstractContextManager[Any]],
    ) -> None:
        self.stage = stage
        self.source = source
        self.choices = choices
        self.effort = effort
        self.fuel = effort.fuel + source.size
        self.watch = watch
        self.output: _Program | None = None
        self.trial: Trial | None = None

    def hold(self) -> Outcome:
        try:
            try:
                judgement = self.by_kind_of_subject()
            except _Decided as decided:
                judgement = decided.judgement
            if judgement.failure and (excuse := self.stage.excuse(judgement.failure)):
                return Outcome(Status.UNSUPPORTED, gist(excuse, keep_dtypes=True), judgement.changed)
        except TranslationError as error:
            return Outcome(Status.INCONCLUSIVE, f"our translation failed: {gist(error.message)}")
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
        except (Unsupported, TranslationError, LimitError, _Decided):
            raise
        except (Exception, SystemExit) as error:
            raise _Decided(self.fail(failure_from(error, self.source.module))) from None

    def fail(self, failure: Failure) -> Outcome:
        """A failure, with the output and the input that were in hand."""
        output = failure.output or (self.output.module if self.output else None)
        inputs = self.trial.inputs if self.trial else None
        return failed(replace(failure, output=output, inputs=inputs), self.trial)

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
            _Trials(module, self.choices, tame=True)
            if cotangent_mode is CotangentMode.PARAMETER
            else source.trials
        )
        output = self.output = _Program(module, trials)
        self.check_form(stage, output, cotangent_mode)
        if cotangent_mode:
            judgement = replace(
                self.on_inputs(partial(self.gradient_on, module, cotangent_mode)), changed=True
            )
        else:
            judgement = self.equivalence(output)
        if not judgement.failure:
            self.trial = None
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

    def check_form(self, stage: Transformer, output: _Program, cotangent_mode: CotangentMode | None) -> None:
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

    def equivalence(self, output: _Program) -> Outcome:
        source = self.source
        changed = output.module is not source.module and output.outline != source.outline
        if not changed and not source.module.typing.dynamic and not output.module.typing.dynamic:
            # The same program, since an annotation does something only where there is a `?`.
            return Outcome(Status.PROVED if self.effort.prove else Status.PASSED)
        judgement = self.on_inputs(partial(self.equivalence_on, output))
        if self.effort.prove and self.stage.exact and not judgement.failure:
            judgement = self.proof(output) or judgement
        return replace(judgement, changed=changed)

    def proof(self, output: _Program) -> Outcome | None:
        from ..compare.proving import by_proof

        verdict = by_proof(
            self.source.module, output.module, exact=True, fuel=self.fuel, seconds=_SECONDS_PER_PROOF
        )
        if verdict.status == "proved":
            return Outcome(Status.PROVED)
        self.trial = verdict.witness
        found = self.equivalence_on(output, self.trial) if self.trial else None
        return self.fail(found) if isinstance(found, Failure) else None

    def on_inputs(self, attempt: Callable[[Trial], Failure | str | None]) -> Outcome:
        """`attempt` gives a failure, or why an input decides nothing, or None if all is well on it."""
        compared, skipped = 0, Counter[str]()
        for self.trial in self.source.trials:  # noqa: B020
            outcome = attempt(self.trial)
            if isinstance(outcome, Failure):
                return self.fail(outcome)
            if outcome is None:
                compared += 1
            else:
                skipped[gist(outcome)] += 1
            tried = compared + skipped.total()
            if tried >= self.effort.inputs + (0 if compared or self.effort.inputs == 1 else _SPARE_INPUTS):
                break
        return (
            Outcome(Status.PASSED) if compared else Outcome(Status.INCONCLUSIVE, skipped.most_common(1)[0][0])
        )

    def equivalence_on(self, output: _Program, trial: Trial) -> Failure | str | None:
        outcome = compare(self.source, output, trial, exact=self.stage.exact, fuel=self.fuel)
        return self.differs(outcome) if isinstance(outcome, Mismatch) else outcome

    def differs(self, mismatch: Mismatch) -> Failure:
        kind, symptom = (Kind.EXPLOSION, "calls") if mismatch.out_of_fuel else (Kind.DIFFERS, "")
        values = {"expected": mismatch.expected, "actual": mismatch.actual}
        return Failure(kind, mismatch.message, self.source.module, symptom=symptom, **values)

    def gradient_on(
        self,
        derived: Module | Callable[[Sequence[Value]], Value],
        cotangent_mode: CotangentMode,
        trial: Trial,
    ) -> Failure | str | None:
        source = self.source.module
        found = check_gradient(
            source,
            derived,
            trial.inputs,
            SeededChoices(trial.seed),
            cotangent_mode=cotangent_mode,
            exact=self.stage.exact and isinstance(derived, Module),
            strict_kinks=not self.stage.outside,
            fuel=self.fuel,
        )
        if found.status != "differs":
            return None if found.status == "passed" else found.message
        upstream = found.upstream if cotangent_mode is CotangentMode.PARAMETER else None
        return Failure(
            Kind.GRADIENT, found.message, source, None, None, found.expected, found.actual, upstream
        )

    def runner(self, stage: Runner) -> Outcome:
        module = self.source.module
        if not has_plain_interface(module):
            raise Unsupported("functions and references cannot be passed to or from compiled code")
        with self.subjects_turn():
            compiled = stage.compile(module)

        def run(args: Sequence[Value]) -> Value:
            with self.subjects_turn():
                return compiled(copy_values(args))

        attempt = (
            partial(self.gradient_on, run, stage.cotangent_mode)
            if stage.cotangent_mode
            else partial(self.run_on, run)
        )
        return replace(self.on_inputs(attempt), changed=True)

    def run_on(self, run: Callable[[Sequence[Value]], Value], trial: Trial) -> Failure | str | None:
        source = self.source.observe(trial, self.fuel)
        if reason := why_not_compared(source):
            return reason
        result = run(trial.inputs)
        seen = Observation([Event(source.events[0].action, result)], None, 1, 0)
        mismatch = find_mismatch(source, seen, exact=self.stage.exact)
        if mismatch is None:
            return None
        sides = [(self.source.module, source)]
        if not self.stage.exact and is_ill_conditioned(mismatch, trial, self.fuel, sides):
            return ILL_CONDITIONED
        return self.differs(mismatch)

    def operators(self, stage: OperatorsUnderTest) -> Outcome:
        audit = TableAudit(stage, self.source.module)
        with self.subjects_turn():
            if failure := audit.typing_failure():
                return self.fail(failure)

        def attempt(trial: Trial) -> Failure | str | None:
            with self.subjects_turn():
                return audit.run(trial, self.fuel)

        judgement = replace(self.on_inputs(attempt), changed=True)
        if judgement.failure:
            return judgement
        self.trial, self.source = None, _Program(audit.trusted, self.source.trials)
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
