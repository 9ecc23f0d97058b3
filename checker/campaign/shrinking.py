"""From a failure to its smallest form: pipeline, program and inputs."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Final

from ...interp.observation import has_plain_interface
from ...interp.values import Value
from ...spec.errors import InputError
from ...spec.module import Module
from ..compare.trial import Trial, draw_trial
from ..findings import Cause, Finding
from ..properties.pipeline_check import needs_tame_inputs
from ..reduce import Reduction, minimize_inputs, minimize_pipeline
from ..subjects.pipeline import Pipeline
from ..subjects.subject import Kind, Runner, Stage
from .examine import Examiner
from .plan import input_choices

# A candidate that hangs or hoards is stopped early. The last one is then held to the real limits.
_QUICK_PATIENCE_SHARE: Final = 1 / 25
_QUICK_MEMORY_SHARE: Final = 1 / 8
_SECONDS_FOR_INPUTS: Final = 1.0
_INPUTS_TRIED_ALONE: Final = 6
_CALLERS_TRIED: Final = 12


class Shrinker:
    """`best` is at all times a finding with the signature of the first."""

    def __init__(self, examiner: Examiner, finding: Finding) -> None:
        self.examiner = examiner
        self.plan = plan = examiner.plan
        self.first = self.best = finding
        self.stages = plan.stages_of(finding)
        self.program = plan.program_of(finding)
        self.effort, self.memory = replace(plan.effort, prove=False), plan.memory
        if finding.kind.family is Kind.HANG:
            self.effort = replace(
                self.effort, patience=self.stages[-1].compiler.patience * _QUICK_PATIENCE_SHARE
            )
            self.memory = int(plan.memory * _QUICK_MEMORY_SHARE)

    def shrink(self, seconds: float, settled: Collection[Cause]) -> Finding | None:
        """None if the failure does not happen again. It stops as soon as its cause is among `settled`."""
        start = time.monotonic()
        if not self._fails_again():
            return None
        self._narrow()
        if self.best.cause.needs or self.best.cause not in settled:
            self._drop_stages()
            self._reduce(max(0.0, start + seconds - time.monotonic()))
            self._drop_stages()
            self._shorten_the_callers_steps()
        if self.first.kind.family is Kind.HANG and not self._holds_under_the_real_limits():
            return None
        minimised = self.best is not self.first and seconds > 0
        took = time.monotonic() - start
        return replace(
            self.best, minimised=minimised, original_nodes=self.first.nodes, seconds_to_minimise=took
        )

    def _fails(
        self, stages: Sequence[Stage], program: Module, trials: Sequence[Trial], *, only: bool
    ) -> bool:
        """With `only`, on those very inputs; without, on a few drawn ones as well."""
        if self.first.kind is Kind.DIFFERS and self.best.plain and not has_plain_interface(program):
            # Two results side by side are worth a node more than a story about a caller.
            return False
        effort = replace(self.effort, inputs=1) if only else self.effort
        found = self.examiner.examine(stages, program, trials, effort, self.memory)
        if not isinstance(found, Finding) or found.signature != self.first.signature:
            return False
        self.best, self.stages, self.program = found, list(stages[: len(found.pipeline)]), program
        return True

    def _fails_again(self) -> bool:
        """Compiled code that died left no word of its input, so each one is tried alone."""
        if self._carries_one_input and not self.first.trials:
            choices, tame = input_choices(self.first.case), needs_tame_inputs(Pipeline(self.stages))
            drawn = (draw_trial(self.program, choices, tame=tame) for _ in range(_INPUTS_TRIED_ALONE))
            return any(self._fails(self.stages, self.program, [trial], only=True) for trial in drawn)
        return self._fails(self.stages, self.program, self.first.trials, only=self._carries_one_input)

    @property
    def _carries_one_input(self) -> bool:
        return self.first.killed_process and isinstance(self.stages[-1], Runner)

    def _narrow(self) -> None:
        guilty = self.stages[-1]
        for program, inputs in guilty.grouping.narrow(self.plan.attach(self.best).failure()):
            if self._fails([guilty], program, [Trial(tuple(inputs), self.best.caller_seed)], only=True):
                return

    def _drop_stages(self) -> None:
        def still_fails(stages: list[Stage]) -> bool:
            return self._fails(stages, self.program, self.best.trials, only=self._carries_one_input)

        minimize_pipeline(self.stages, still_fails)

    def _reduce(self, seconds: float) -> None:
        def still_fails(program: Module, inputs: tuple[Value, ...] | None) -> bool:
            trials = [] if inputs is None else [Trial(inputs, self.best.caller_seed)]
            only = inputs is None or self._carries_one_input or program is reduction.module
            return self._fails(self.stages, program, trials, only=only and self.best.inputs is not None)

        reduction = Reduction(self.program, still_fails, self.best.inputs, seconds=seconds)
        try:
            reduction.run()
        except InputError:
            return
        # The inputs that the reducer carried are not the witness if a drawn one took their place.
        if (inputs := self.best.inputs) and seconds > 0:
            minimize_inputs(self.program, inputs, self._fails_on, seconds=_SECONDS_FOR_INPUTS)

    def _fails_on(self, inputs: tuple[Value, ...]) -> bool:
        return self._fails(self.stages, self.program, [Trial(inputs, self.best.caller_seed)], only=True)

    def _shorten_the_callers_steps(self) -> None:
        if self.best.plain or self.best.kind is not Kind.DIFFERS:
            return
        shortest = self.best
        for seed in range(_CALLERS_TRIED):
            if self._fails(self.stages, self.program, [Trial(shortest.inputs or (), seed)], only=True):
                shortest = min(shortest, self.best, key=lambda finding: len(finding.message))
        self.best = shortest

    def _holds_under_the_real_limits(self) -> bool:
        self.effort, self.memory = replace(self.effort, patience=self.plan.effort.patience), self.plan.memory
        effort = replace(self.effort, inputs=1) if self._carries_one_input else self.effort
        found = self.examiner.examine(self.stages, self.program, self.best.trials, effort, self.memory)
        if isinstance(found, Finding) and (
            found.signature == self.first.signature or _outgrew(found, self.first)
        ):
            self.best = found
            return True
        self.stages, self.program = self.plan.stages_of(self.first), self.plan.program_of(self.first)
        if not self._fails_again():
            return False
        self.first = self.best
        return True


def _outgrew(found: Finding, hang: Finding) -> bool:
    """A pass that hangs because its output explodes shows the explosion itself on a smaller program."""
    return found.kind is Kind.EXPLOSION and found.guilty == hang.guilty
