"""Running the programs of a list of known findings, to see which of them still fail."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Final

from ...passes.pipeline_text import parse_calls
from ..compilers.relax.names import PREFIX
from ..findings import Finding, flatten
from ..findings.cause import operators_made
from ..sandbox import Job, Result, Returned
from ..subjects.failure import Kind
from .failure_tasks import Rerun
from .plan import Plan
from .program_checker import Checked
from .triage import Triage

_DRAWN_INPUTS: Final = 10


class KnownList:
    """Each entry is `unchecked` until its program has run, and then `failing` or `fixed`.

    Entries are matched to the plan's stages by name. Nothing that they refer to is imported or run.
    """

    def __init__(self, entries: Sequence[Finding], plan: Plan, triage: Triage) -> None:
        self.plan = plan
        self.triage = triage
        self.unchecked = list(map(_with_a_stage_per_pass, flatten(entries)))
        self.failing: list[Finding] = []
        self.fixed: list[Finding] = []
        self.to_run = [each for each in self.unchecked if set(each.pipeline) <= plan.stages.keys()]
        self.pending = len(self.to_run)

    def next_job(self) -> Job[Plan, Checked] | None:
        if not self.to_run:
            return None
        entry = self.to_run.pop(0)
        return Job(Rerun(entry, _DRAWN_INPUTS), partial(self._on_result, entry))

    def _on_result(self, entry: Finding, result: Result[Checked]) -> None:
        self.pending -= 1
        match result:
            case Returned(checked) if checked.is_correct:
                self._move(entry, self.fixed)
            case Returned(Checked(finding=Finding() as now)):
                listed = self.plan.attach(entry)
                if _fails_alike(listed, self.plan.attach(now)):
                    # Its cause is worked out afresh, since the list may come from another release.
                    self.triage.add_known(now)
                    self._move(entry, self.failing, replace(listed, cause=now.cause))
                else:
                    self.triage.add(now)

    def _move(self, entry: Finding, to: list[Finding], updated: Finding | None = None) -> None:
        to.append(replace(updated or self.plan.attach(entry), known=True))
        self.unchecked = [each for each in self.unchecked if each is not entry]


def _with_a_stage_per_pass(entry: Finding) -> Finding:
    """Release 0.1.0 stored a whole Relax pipeline as one stage."""
    if len(entry.pipeline) > 1 or not entry.guilty.startswith(PREFIX):
        return entry
    calls = parse_calls(entry.guilty.removeprefix(PREFIX))
    return replace(entry, pipeline=tuple(f"{PREFIX}{call}" for call in calls))


def _fails_alike(listed: Finding, now: Finding) -> bool:
    """Whether a listed program fails as it did, and not through another bug that it happens to reach."""
    if now.kind.family is not listed.kind.family:
        return False
    if now.kind is Kind.CRASH:
        return _exception_name(now) == _exception_name(listed)
    return not now.cause.needs or operators_made(now.failure()) == operators_made(listed.failure())


def _exception_name(finding: Finding) -> str:
    """The rest of a symptom quotes source code, which may have been edited since."""
    return re.split(r"[:\n]", finding.message, maxsplit=1)[0]
