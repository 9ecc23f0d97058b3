"""Reducing a user's own program under a subject, with the judging and shrinking that campaigns use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Final

from ...interp.values import Value
from ...spec.module import Module
from ..compare.trial import Trial
from ..findings import Finding
from ..generate import Options
from ..properties.outcome import Outcome
from ..properties.pipeline_check import CheckSettings
from ..sandbox.process import NOBODY, Watch
from ..subjects.pipeline import stages_of
from ..subjects.subject import Stage, Subject
from .examine import Examiner
from .plan import Plan, lane_of
from .shrinking import Shrinker

__all__ = ["reduce_failure"]

# A failure that is known to exist deserves more inputs, and more fuel, than a program in a campaign.
_FIRST_INPUTS: Final = 30
_FIRST_FUEL: Final = 100_000


class _Sandbox(Examiner):
    """The subject runs in a process that may die of it. This one has no clock, and hears of each turn."""

    def __init__(self, plan: Plan, case: str) -> None:
        super().__init__(plan, case, Watch(), isolated=True)
        self.before_each: Callable[[], None] = lambda: None

    def examine(
        self,
        stages: Sequence[Stage],
        program: Module,
        trials: Sequence[Trial],
        effort: CheckSettings,
        memory: int,
    ) -> Finding | Outcome:
        self.before_each()
        try:
            return super().examine(stages, program, trials, effort, memory)
        finally:
            self.watch.allow(NOBODY, 0)


def reduce_failure(
    subject: Subject,
    module: Module,
    on_improvement: Callable[[Finding], None],
    *,
    inputs: Sequence[Value] | None = None,
    seconds: float,
    timeout: float | None = None,
    seed: int = 0,
) -> Finding | Outcome:
    """The smallest failure of the kind that `subject` shows on `module`, or the outcome that it shows none.

    `on_improvement` gets the first failure, then each smaller one. `timeout` is for one turn of the subject.
    """
    lanes, options, stages = (lane_of(subject),), Options(table=module.operators), stages_of(subject)
    trials = [] if inputs is None else [Trial(tuple(inputs), seed)]
    for fuel in (CheckSettings().fuel, _FIRST_FUEL):
        plan = Plan(lanes, seed, options, effort=CheckSettings(fuel=fuel, patience=timeout))
        sandbox = _Sandbox(plan, f"{seed}/reduce")
        with sandbox:
            effort = CheckSettings(_FIRST_INPUTS, fuel, patience=timeout)
            found = sandbox.examine(stages, module, trials, effort, plan.memory)
            if isinstance(found, Finding):
                return _shrunk(sandbox, found, seconds, on_improvement)
        if "fuel" not in found.reason:
            break
    return found


def _shrunk(sandbox: _Sandbox, first: Finding, seconds: float, report: Callable[[Finding], None]) -> Finding:
    shrinker, reported = Shrinker(sandbox, first), None

    def report_news() -> None:
        nonlocal reported
        if shrinker.best is not reported:
            reported = shrinker.best
            report(sandbox.plan.attach(reported))

    sandbox.before_each = report_news
    try:
        return sandbox.plan.attach(shrinker.shrink(seconds, ()) or first)
    finally:
        report_news()
