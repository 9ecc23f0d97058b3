"""Minimising a failure: its pipeline, its program and its inputs."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Final

from ...interp.observation import has_plain_interface
from ...interp.values import Handle, Value
from ...spec.errors import InputError
from ...spec.module import Module
from ..compare.trial import Trial, draw_trial
from ..findings import Cause, Finding
from ..properties.pipeline_check import needs_finite_inputs
from ..properties.samples import are_arguments
from ..reduce import Reduction, minimize_inputs, minimize_pipeline
from ..subjects.failure import Kind
from ..subjects.pipeline import Pipeline
from ..subjects.program import Inputs, Program, RelayProgram
from ..subjects.subject import Runner, Stage
from .operator_edits import control_for, without_operators
from .plan import input_choices
from .program_checker import ProgramChecker, program_of

# A candidate that hangs or runs out of memory is stopped early. The last one is checked at the full limits.
_QUICK_PATIENCE_SHARE: Final = 1 / 25
_QUICK_MEMORY_SHARE: Final = 1 / 8
_SECONDS_FOR_INPUTS: Final = 1.0
_INPUTS_TRIED_ALONE: Final = 6
_CALLERS_TRIED: Final = 12


class Minimizer:
    """`best` is at all times a finding with the signature of the first.

    If the program holds a bug with one of the `known` causes and another one, the result shows the other.
    """

    def __init__(
        self,
        checker: ProgramChecker,
        failure: Finding,
        known: Collection[Cause] = (),
        on_improvement: Callable[[Finding], None] = lambda finding: None,
    ) -> None:
        self.checker = checker
        self.plan = plan = checker.plan
        self.known = known
        self.on_improvement = on_improvement
        self.first = self.best = self.result = failure
        self.stages = plan.stages_of(failure)
        self.program = program_of(plan, failure)
        self.settings, self.memory = replace(plan.settings, prove=False), plan.memory
        if failure.kind.family is Kind.HANG:
            patience = self.stages[-1].compiler.patience * _QUICK_PATIENCE_SHARE
            self.settings = replace(self.settings, patience=patience)
            self.memory = int(plan.memory * _QUICK_MEMORY_SHARE)

    def run(self, seconds: float, have: Collection[Cause] = ()) -> bool:
        """Set `result`, and say whether the failure happened again.

        It stops early if the compiler traces the failure to one of the causes that we `have`.
        """
        start = time.monotonic()
        if not self._fails_again_with_least_fuel():
            return False
        stages, program = self.stages, self.program
        self._minimize(start + seconds, have)
        while self.best.cause in self.known and isinstance(program, RelayProgram):
            rest = without_operators(program.module, self.best.cause.needs)
            if rest is None or not self._keep_if_fails(stages, RelayProgram(rest), self.first.trials):
                break
            program = self.program
            self._minimize(start + seconds, have)
        if self.first.kind.family is Kind.HANG and not self._fails_at_the_full_limits():
            return False
        self.result = replace(
            self.best,
            minimised=self.best is not self.first and seconds > 0,
            original_nodes=self.first.nodes,
            seconds_to_minimise=time.monotonic() - start,
        )
        return True

    def _minimize(self, deadline: float, have: Collection[Cause]) -> None:
        self._narrow()
        if self.best.cause.needs or self.best.cause not in have:
            self._drop_stages()
            self._reduce(max(0.0, deadline - time.monotonic()))
            self._drop_stages()
            self._shorten_the_callers_steps()

    def _failure_on(
        self, stages: Sequence[Stage], program: Program, trials: Sequence[Trial], *, only: bool
    ) -> Finding | None:
        """A failure with the first one's signature: on these inputs `only`, or on a few drawn ones too."""
        settings = replace(self.settings, inputs=1) if only else self.settings
        found = self.checker.check(stages, program, trials, settings, self.memory).finding
        return found if found and found.signature == self.first.signature else None

    def _keep_if_fails(
        self, stages: Sequence[Stage], program: Program, trials: Sequence[Trial], *, only: bool = False
    ) -> bool:
        if found := self._failure_on(stages, program, trials, only=only):
            self.best, self.stages, self.program = found, list(stages[: len(found.pipeline)]), program
            self.on_improvement(found)
        return found is not None

    def _fails_again_with_least_fuel(self) -> bool:
        """Many candidates loop, so they get extra fuel only if the failure itself needs it."""
        usual, self.settings = self.settings, replace(self.settings, fuel_factor=1)
        if self._fails_again():
            return True
        self.settings = usual
        return self.first.kind in (Kind.DIFFERS, Kind.GRADIENT) and self._fails_again()

    def _fails_again(self) -> bool:
        if self._needs_one_input and not self.first.trials:
            return self._keep_with_one_input(self.stages, self.program)
        return self._keep_if_fails(self.stages, self.program, self.first.trials, only=self._needs_one_input)

    def _keep_with_one_input(self, stages: Sequence[Stage], program: Program) -> bool:
        """Compiled code that crashed did not record its input, so each input is tried alone."""
        choices, finite = input_choices(self.first.case), needs_finite_inputs(Pipeline(stages))
        drawn = (draw_trial(program.module, choices, finite=finite) for _ in range(_INPUTS_TRIED_ALONE))
        return any(self._keep_if_fails(stages, program, [each], only=True) for each in drawn)

    @property
    def _needs_one_input(self) -> bool:
        return self.first.killed_process and isinstance(self.stages[-1], Runner)

    @property
    def _needs_telling_inputs(self) -> bool:
        """Where our interpreter traps, compiled code may read another element, and zeros would hide that."""
        return self.stages[-1].compiler.outside and isinstance(self.best.actual, Handle)

    @property
    def _inputs_of_the_program(self) -> Inputs:
        """The failure's inputs, unless they are for other parameters, which some stages give a program."""
        inputs = self.best.inputs
        fit = (
            inputs is not None
            and not self.program.why_unreadable
            and are_arguments(inputs, self.program.module)
        )
        return inputs if fit else None

    def _trials(self, inputs: Inputs) -> list[Trial]:
        return [] if inputs is None else [Trial(inputs, self.best.caller_seed)]

    def _narrow(self) -> None:
        guilty = self.stages[-1]
        failure = self.plan.attach(self.best).failure(guilty.compiler)
        if isinstance(self.program, RelayProgram):
            for module, inputs in guilty.grouping.narrow(failure):
                if self._keep_if_fails([guilty], RelayProgram(module), self._trials(inputs), only=True):
                    return
        else:
            for part in guilty.grouping.parts(failure):
                if self._keep_program([guilty], part, None):
                    return

    def _drop_stages(self) -> None:
        def still_fails(stages: list[Stage]) -> bool:
            return self._keep_if_fails(stages, self.program, self.best.trials, only=self._needs_one_input)

        minimize_pipeline(self.stages, still_fails)

    def _reduce(self, seconds: float) -> None:
        if isinstance(self.program, RelayProgram):
            self._reduce_module(self.program.module, seconds)
        else:
            self.program.minimize(
                partial(self._keep_program, self.stages), self._inputs_of_the_program, seconds
            )
        # The inputs that the reducer carried are not the witness if a drawn one took their place.
        if (inputs := self._inputs_of_the_program) and seconds > 0 and not self._needs_telling_inputs:
            minimize_inputs(self.program.module, inputs, self._keep_inputs, seconds=_SECONDS_FOR_INPUTS)

    def _reduce_module(self, start: Module, seconds: float) -> None:
        def still_fails(module: Module, inputs: Inputs) -> bool:
            if self.first.kind is Kind.DIFFERS and self.best.plain and not has_plain_interface(module):
                # Two values side by side are easier to read than a caller's steps, even at a node more.
                return False
            only = inputs is None or self._needs_one_input or module is reduction.module
            only, trials = only and self._inputs_of_the_program is not None, self._trials(inputs)
            control = control_for(self.program.module, module)
            if control and not self._failure_on(self.stages, RelayProgram(control), trials, only=only):
                return False
            return self._keep_if_fails(self.stages, RelayProgram(module), trials, only=only)

        reduction = Reduction(start, still_fails, self._inputs_of_the_program, seconds=seconds)
        with suppress(InputError):
            reduction.run()

    def _keep_program(self, stages: Sequence[Stage], program: Program, inputs: Inputs) -> bool:
        if self._needs_one_input and inputs is None:
            may_fail = not program.why_unreadable and self._failure_on(stages, program, [], only=False)
            return bool(may_fail) and self._keep_with_one_input(stages, program)
        return self._keep_if_fails(stages, program, self._trials(inputs), only=self._needs_one_input)

    def _keep_inputs(self, inputs: tuple[Value, ...]) -> bool:
        return self._keep_if_fails(self.stages, self.program, self._trials(inputs), only=True)

    def _shorten_the_callers_steps(self) -> None:
        if self.best.plain or self.best.kind is not Kind.DIFFERS:
            return
        for seed in range(_CALLERS_TRIED):
            found = self._failure_on(
                self.stages, self.program, [Trial(self.best.inputs or (), seed)], only=True
            )
            if found and len(found.message) < len(self.best.message):
                self.best = found

    def _fails_at_the_full_limits(self) -> bool:
        self.settings = replace(self.settings, patience=self.plan.settings.patience)
        self.memory = self.plan.memory
        settings = replace(self.settings, inputs=1) if self._needs_one_input else self.settings
        found = self.checker.check(self.stages, self.program, self.best.trials, settings, self.memory).finding
        if found and (found.signature == self.first.signature or _is_explosion_of(found, self.first)):
            self.best = found
            return True
        self.stages, self.program = self.plan.stages_of(self.first), program_of(self.plan, self.first)
        if not self._fails_again():
            return False
        self.first = self.best
        return True


def _is_explosion_of(found: Finding, hang: Finding) -> bool:
    """A pass that hangs because its output explodes shows the explosion itself on a smaller program."""
    return found.kind is Kind.EXPLOSION and found.guilty == hang.guilty
