"""Reducing a user's own program under a subject, with the checks and the minimiser of a campaign."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Final

from ...interp.values import Value
from ...spec.operators import OperatorTable
from ..compare.trial import Trial
from ..findings import Finding
from ..generate import Options
from ..properties.pipeline_check import CheckSettings
from ..sandbox import Watchdog
from ..subjects.pipeline import stages_of
from ..subjects.program import Program
from ..subjects.subject import Subject
from .minimizer import Minimizer
from .plan import Plan, row_of
from .program_checker import Checked, ProgramChecker
from .tasks import load_stages

__all__ = ["reduce_failure"]

# A failure that is known to exist deserves more inputs, and more fuel, than a program in a campaign.
_FIRST_INPUTS: Final = 30
_FIRST_FUEL: Final = 100_000


def reduce_failure(
    subject: Subject,
    program: Program,
    on_improvement: Callable[[Finding], None],
    *,
    operators: OperatorTable,
    inputs: Sequence[Value] | None = None,
    seconds: float,
    timeout: float | None = None,
    seed: int = 0,
) -> Checked:
    """Check `subject` on `program`. If it fails, the result has the smallest failure of the same kind.

    `on_improvement` gets the first failure, then each smaller one. `timeout` is for one run of the subject.
    """
    rows, options, stages = (row_of(subject),), Options(table=operators), stages_of(subject)
    trials = [] if inputs is None else [Trial(tuple(inputs), seed)]
    for fuel in (CheckSettings().fuel, _FIRST_FUEL):
        plan = Plan(rows, seed, options, settings=CheckSettings(fuel=fuel, patience=timeout))
        load_stages(plan)
        with ProgramChecker(plan, f"{seed}/reduce", Watchdog(armed=False), isolated=True) as checker:
            settings = CheckSettings(_FIRST_INPUTS, fuel, patience=timeout)
            checked = checker.check(stages, program, trials, settings, plan.memory)
            if checked.finding:
                return Checked(
                    checked.status, finding=_minimized(checker, checked.finding, seconds, on_improvement)
                )
        if "fuel" not in checked.reason:
            break
    return checked


def _minimized(
    checker: ProgramChecker, first: Finding, seconds: float, report: Callable[[Finding], None]
) -> Finding:
    attach = checker.plan.attach
    report(attach(first))
    minimizer = Minimizer(checker, first, on_improvement=lambda finding: report(attach(finding)))
    minimizer.run(seconds)
    return attach(minimizer.result)
