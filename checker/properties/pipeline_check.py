"""Check a pipeline on one program, stage by stage."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, TypeAlias

from ...spec.module import Module
from ...spec.operators.choices import Choices
from ..compare.status import Status
from ..compare.trial import Trial
from ..subjects.pipeline import stages_of
from ..subjects.program import Program, as_program
from ..subjects.subject import OperatorsUnderTest, Subject
from .outcome import Outcome, combined
from .results import CheckSettings
from .samples import Samples
from .stage_check import StageCheck

__all__ = ["CheckSettings", "check_pipeline", "needs_finite_inputs"]

# `watch(stage, seconds)` encloses each stretch of time in which a stage's own code runs.
Watch: TypeAlias = Callable[[int, float], AbstractContextManager[Any]]


def check_pipeline(
    subject: Subject,
    program: Module | Program,
    choices: Choices,
    *,
    trials: Sequence[Trial] = (),
    settings: CheckSettings | None = None,
    watch: Watch = lambda stage, seconds: nullcontext(),
    on_output: Callable[[int, Module, Module], None] | None = None,
    on_change: Callable[[int, Program, Program], None] | None = None,
) -> Outcome:
    """Check each stage on the output of the one before, on `trials` first and then on drawn inputs.

    `on_output(stage, before, after)` is told of each valid output that can be read. `on_change` gets the
    programs of each stage that changed its own, without reading them.
    """
    samples = Samples(choices, trials, finite=needs_finite_inputs(subject))
    given = as_program(program)
    steps: list[Outcome] = []
    for index, stage in enumerate(stages_of(subject)):
        check = StageCheck(stage, given, samples, settings or CheckSettings(), partial(watch, index))
        steps.append(check.run())
        if on_output and (readings := check.readings()):
            on_output(index, *readings)
        if on_change and check.after and steps[-1].changed:
            on_change(index, check.before, check.after)
        if steps[-1].status in (Status.FAILED, Status.UNSUPPORTED) or check.after is None:
            break
        given = check.after
    return combined(steps)


def needs_finite_inputs(subject: Subject) -> bool:
    """Infinities and NaNs decide nothing about a gradient, or within a tolerance."""
    stages = stages_of(subject)
    return any(
        each.cotangent_mode or not each.exact or isinstance(each, OperatorsUnderTest) for each in stages
    )
