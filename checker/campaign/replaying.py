"""Running a saved finding again, with no code but relayspec's, TVM's and what the caller names."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Final, Literal

from ...spec.errors import InputError
from ...spec.operators import OPERATORS, OperatorTable
from ..findings import Finding, flatten
from ..findings.replay_options import declared_exactness, is_built_in, replay_command, stage_options
from ..generate import Options
from ..sandbox import Raised, Result, Returned, Watchdog, Worker
from ..sandbox.task import run_task
from ..subjects.pipeline import Pipeline, stages_of
from .entry import rows_for
from .failure_tasks import Rerun
from .plan import Plan
from .program_checker import Checked
from .targets import Target, rebuild, resolve
from .tasks import load_stages

_DRAWN_INPUTS: Final = 20


@dataclass(frozen=True)
class Replay:
    """`now` is how the program fails today, if it does. `reason` explains the last two statuses."""

    status: Literal["reproduced", "fails differently", "fixed", "inconclusive", "not run"]
    now: Finding | None = None
    reason: str = ""


class CodeNotNamed(InputError):
    """A finding refers to code of the user's that the caller did not name."""


def replay(
    finding: Finding, target: Target | None = None, *, operators: OperatorTable | None = None
) -> Replay:
    """Run a finding's program again in a new process, and then those of its variants until one fails.

    A finding about your own pass or command needs that as `target`, and one with your own operators needs
    `operators`. Code that only the finding names is never run.
    """
    if not isinstance(finding, Finding):
        raise InputError("replay takes a finding; rs.load_findings(path) reads saved ones")
    results = []
    for each in flatten([finding]):
        _require_named(replace(each, folder=finding.folder, listed_in=finding.listed_in), target, operators)
        results.append(_replay_one(each, target, operators or each.operators or OPERATORS))
        if results[-1].now:
            return results[-1]
    return next((each for each in results if each.status != "fixed"), results[0])


def _require_named(finding: Finding, target: Target | None, operators: OperatorTable | None) -> None:
    lacks_stages = target is None and not all(map(is_built_in, finding.subjects))
    lacks_operators = finding.operator_files and operators is None and finding.operators is None
    if not lacks_stages and not lacks_operators:
        return
    if stage_options(finding) is None:
        how = f"`{finding.guilty}` cannot be named in a command: use rs.replay(finding, the_pass)"
    else:
        how = f"If you trust that code, run: {replay_command(finding, finding.folder or finding.listed_in)}"
    raise CodeNotNamed("this finding needs code that was not named, so it was not run", notes=[how])


def _replay_one(finding: Finding, target: Target | None, operators: OperatorTable) -> Replay:
    if target is None:
        subject = Pipeline([rebuild(each, operators) for each in finding.subjects])
    else:
        compiler = "relax" if finding.subjects[0].get("kind") == "relax" else None
        subject = Pipeline([resolve(target, exact=declared_exactness(finding), subject=compiler)])
    plan = Plan(rows_for([subject], OPERATORS), options=Options(table=operators))
    pipeline = tuple(stage.name for stage in stages_of(subject))
    result = _run_alone(plan, Rerun(replace(finding, pipeline=pipeline, operators=None), _DRAWN_INPUTS))
    match result:
        case Returned(Checked(finding=Finding() as now)):
            now = replace(
                plan.attach(now), minimised=finding.minimised, original_nodes=finding.original_nodes
            )
            return Replay(
                "reproduced" if now.kind.family is finding.kind.family else "fails differently", now
            )
        case Returned(checked):
            return Replay("fixed") if checked.is_correct else Replay("inconclusive", reason=checked.reason)
        case Raised():
            result.raise_if_bad_input()
    return Replay("inconclusive", reason=str(result))


def _run_alone(plan: Plan, task: Rerun) -> Result[Checked]:
    load_stages(plan)
    if not hasattr(os, "fork"):
        return run_task(task, plan, Watchdog(armed=False))
    with Worker(plan) as worker:
        return worker.run(task)
