"""Check one stage on one program: its output's type, its form and its results."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Final

from ...interp import run
from ...interp.observation import has_plain_interface
from ...interp.values import Handle, Value, copy_values
from ...spec.errors import InputError, LimitError, TranslationError, Trap, Unsupported
from ...spec.module import Module
from ...spec.typecheck import typecheck
from ...spec.types import FLOATS
from ..compare.run_both import RunResult
from ..compare.status import Skip, Status
from ..compare.trial import Trial
from ..subjects.failure import Failure, Kind, Malformed
from ..subjects.messages import gist
from ..subjects.pipeline import PythonPass
from ..subjects.program import Program, RelayProgram
from ..subjects.relation import Sides
from ..subjects.subject import CotangentMode, OperatorsUnderTest, Runner, Stage, Transformer
from . import form
from .fallback import compare_compiled, undecided
from .operator_table import Differentiator, TableAudit
from .outcome import Outcome, failed, failure_from
from .results import CheckSettings, ResultCheck
from .samples import Samples
from .structure import Snapshot

_NODES_PER_PATIENCE: Final = 500


class _Failed(Exception):
    """Ends the check of a stage that has failed."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class StageCheck:
    """After `run`, `before` is what the stage was given, and `after` is its output if it gave one."""

    def __init__(
        self,
        stage: Stage,
        program: Program,
        samples: Samples,
        settings: CheckSettings,
        watch: Callable[[float], AbstractContextManager[Any]],
    ) -> None:
        self.stage = stage
        self.before = program
        self.after: Program | None = None
        self.samples = samples
        self.settings = settings
        self.watch = watch
        self._results: ResultCheck | None = None
        self._is_valid = False

    def run(self) -> Outcome:
        try:
            outcome = self._check()
            if outcome.failure is None:
                return outcome
            failure = self._with_programs(outcome.failure)
            if limitation := self.stage.limitations.known_limitation(failure):
                return Outcome(Status.UNSUPPORTED, gist(limitation, keep_dtypes=True), outcome.changed)
            return self._blame(
                replace(outcome, failure=failure, changed=outcome.changed or self.after is not None)
            )
        except TranslationError as error:
            reason = f"our translation failed: {gist(error.message)}"
            return Outcome(Status.INCONCLUSIVE, reason, internal_error=True)
        except (Unsupported, LimitError) as error:
            return Outcome(Status.UNSUPPORTED, gist(error.message, keep_dtypes=True))

    def _blame(self, outcome: Outcome) -> Outcome:
        """A failure is the compiler's if it goes away without the code that the compiler ran unasked."""
        control = self.stage.control() if isinstance(self.stage, Transformer) else None
        if control is None or outcome.failure is None:
            return outcome
        check = StageCheck(control.stage, self.before, self.samples, self.settings, self.watch)
        again = check.run()
        if again.status in (Status.UNCHANGED, Status.PROVED, Status.PASSED):
            self.after, self._is_valid = check.after, check._is_valid
            return replace(
                again, reason=f"{control.reason}: {outcome.failure.symptom or outcome.failure.kind}"
            )
        return again if again.failure and again.failure.kind is not outcome.failure.kind else outcome

    def readings(self) -> tuple[Module, Module] | None:
        """The readings of the input and of a valid output that differs from it."""
        if (
            self.after is None
            or not self._is_valid
            or self.after.only_normalized
            or self.before.why_unreadable
            or self.after.why_unreadable
        ):
            return None
        return self.before.module, self.after.module

    def _check(self) -> Outcome:
        self.before = self.stage.compiler.translate(self.before)
        try:
            if isinstance(self.stage, Transformer):
                return self._check_transformer(self.stage)
            if isinstance(self.stage, Runner):
                return self._check_runner(self.stage)
            if isinstance(self.stage, OperatorsUnderTest):
                return self._check_operators(self.stage)
        except _Failed as error:
            return error.outcome
        raise InputError(f"{self.stage.name} is neither a Transformer, a Runner nor an OperatorsUnderTest")

    def _with_programs(self, failure: Failure) -> Failure:
        output = failure.output
        if output is None and self.after is not None:
            output = form.reading_if_any(self.after)
        return replace(failure, output=output, before=self.before, after=self.after)

    @contextmanager
    def _running_the_stage(self) -> Iterator[None]:
        """Runs the stage's own code on the clock. Whatever it raises is a failure of the stage."""
        patience = self.settings.patience or self.stage.compiler.patience
        try:
            with self.watch(patience * max(1, self.before.size / _NODES_PER_PATIENCE)):
                yield
        except (Unsupported, TranslationError, LimitError, KeyboardInterrupt, _Failed):
            raise
        except BaseException as error:
            failure = failure_from(error, self.before.module_or_empty)
            raise _Failed(self._results.fail(failure) if self._results else failed(failure)) from None

    def _failed(self, kind: Kind, message: str, symptom: str) -> _Failed:
        return _Failed(failed(Failure(kind, message, self.before.module_or_empty, symptom=symptom)))

    def _compare_with(self, reference: Module) -> ResultCheck:
        self._results = ResultCheck(
            self.samples.of(reference),
            self.settings,
            exact=self.stage.exact,
            strict_kinks=not self.stage.compiler.outside,
        )
        return self._results

    def _check_transformer(self, stage: Transformer) -> Outcome:
        self.before = stage.normalize(self.before)
        after = self.after = self._apply(stage)
        if after.same_ir(self.before) and stage.cotangent_mode is None:
            self.after, outcome = self.before, Outcome(Status.UNCHANGED)
        else:
            self._check_form(after)
            outcome = self._check_results(stage, after)
            if after.only_normalized and outcome.failure is None:
                outcome = Outcome(Status.UNCHANGED)
        if outcome.failure is None:
            self._results = None
            with self._running_the_stage():
                complaint = stage.postcondition(after)
            if complaint:
                raise self._failed(Kind.POSTCONDITION, complaint, gist(complaint))
        return outcome

    def _apply(self, stage: Transformer) -> Program:
        # Other compilers' stages hand their passes a copy.
        snapshot = Snapshot(self.before.module) if isinstance(self.before, RelayProgram) else None
        try:
            with self._running_the_stage():
                return stage.apply(self.before)
        finally:
            if snapshot and (damage := snapshot.restore()):
                raise self._failed(Kind.MUTATION, f"it changed {damage} of the module that it was given", "")

    def _check_form(self, after: Program) -> None:
        with self._running_the_stage():
            after.require_well_formed()
        # The time that our reader takes is not the stage's.
        form.reading_if_any(after)
        with self._running_the_stage():
            form.require_well_typed(after)
        if complaint := form.excessive_growth(self.before, after):
            self.after = None
            raise self._failed(Kind.EXPLOSION, complaint, "size")
        self._is_valid = True

    def _check_results(self, stage: Transformer, after: Program) -> Outcome:
        try:
            sides = stage.relation.sides(self.before, after)
            form.require_well_typed(sides.target)
        except Malformed as error:
            raise self._failed(Kind.INVALID, error.message, error.rule or gist(error.message)) from None
        except Unsupported as error:
            return Outcome(Status.INCONCLUSIVE, gist(error.message), changed=True)
        if sides.reference.why_unreadable or sides.target.why_unreadable:
            return compare_compiled(stage, sides, self.samples, self.settings)
        reference, target = sides.reference.module, sides.target.module
        mode = self._cotangent_mode(stage, sides)
        is_ours = isinstance(after, RelayProgram)
        if complaint := form.wrong_signature(reference, target, mode, sizes_are_inferred=not is_ours):
            raise self._failed(Kind.INVALID, complaint, form.CHANGED_TYPE)
        results = self._compare_with(reference)
        if mode:
            return results.gradient(target, mode)
        if self._rounds_too_coarsely(stage, reference, target):
            return results.compiled(partial(_result_of, target))
        outcome = results.equivalence(self.samples.of(target))
        if outcome.failure and self._has_new_kernels(stage, reference, target):
            as_compiled = results.compiled(partial(_result_of, target))
            # Only the first comparison explains a trap, and only the second names an element that is far off.
            gave_no_value = outcome.failure.actual is None or isinstance(outcome.failure.actual, Handle)
            outcome = outcome if as_compiled.failure and gave_no_value else as_compiled
        if outcome.status is Status.INCONCLUSIVE and Skip.TARGET_TOO_SLOW in outcome.reason and not is_ours:
            return compare_compiled(stage, sides, self.samples, self.settings)
        if is_ours or outcome.changed:
            return outcome
        # The IR changed only in ways that have no meaning, such as attributes and the bounds of blocks.
        is_identical = outcome.status is Status.PASSED and not reference.typing.dynamic
        return replace(outcome, status=Status.PROVED if is_identical else outcome.status, changed=True)

    @staticmethod
    def _rounds_too_coarsely(stage: Transformer, reference: Module, target: Module) -> bool:
        """Whether the output uses a narrower float than it may. Its own rounding then earns no tolerance."""
        allowed = stage.relation.narrow_floats
        if stage.exact or allowed >= set(FLOATS) or not has_plain_interface(reference):
            return False
        return not form.narrower_floats(reference, target) <= allowed

    @staticmethod
    def _has_new_kernels(stage: Transformer, reference: Module, target: Module) -> bool:
        """A kernel rounds at steps that no perturbed run shows, so it gets the tolerance of compiled code."""
        are_new = form.count_kernel_calls(target) > form.count_kernel_calls(reference)
        return are_new and not stage.exact and has_plain_interface(reference)

    @staticmethod
    def _cotangent_mode(stage: Transformer, sides: Sides) -> CotangentMode | None:
        """A user's function need not declare that it differentiates, since its output's type shows it."""
        seeded_with_ones = sides.differentiates or (
            isinstance(stage, PythonPass)
            and typecheck(sides.target.module)
            == form.gradient_type(sides.reference.module, CotangentMode.ONES)
        )
        return CotangentMode.ONES if seeded_with_ones else stage.cotangent_mode

    def _check_runner(self, stage: Runner) -> Outcome:
        if reason := self.before.why_unreadable:
            return undecided(f"the input cannot be read: {gist(reason)}")
        if not has_plain_interface(self.before.module):
            raise Unsupported("functions and references cannot be passed to or from compiled code")
        with self._running_the_stage():
            compiled = stage.compile(self.before)

        def run_compiled(args: Sequence[Value]) -> Value:
            with self._running_the_stage():
                return compiled(copy_values(args))

        return self._compare_with(self.before.module).compiled(run_compiled)

    def _check_operators(self, stage: OperatorsUnderTest) -> Outcome:
        audit = TableAudit(stage, self.before.module)
        with self._running_the_stage():
            if failure := audit.typing_failure():
                return failed(failure)
        results = self._compare_with(self.before.module)

        def attempt(trial: Trial, fuel: int) -> RunResult:
            with self._running_the_stage():
                found = audit.run(trial, fuel)
            if isinstance(found, Failure):
                raise _Failed(results.fail(found))
            return found

        outcome = replace(results.on_inputs(attempt), changed=True)
        if outcome.failure:
            return outcome
        self._results, self.before = None, RelayProgram(audit.trusted)
        try:
            gradient = self._check_transformer(Differentiator(stage))
        except Unsupported:
            return outcome
        return gradient if gradient.failure else outcome


def _result_of(module: Module, args: Sequence[Value]) -> Value:
    try:
        return run(module, *args)
    except Trap as trap:
        return Handle(f"<{trap.message}>")
