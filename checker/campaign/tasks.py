"""The work that a campaign hands to its workers."""

from __future__ import annotations

import subprocess
import tempfile
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Final

from ..findings import Cause, Finding
from ..properties.outcome import Outcome
from ..sandbox.process import NOBODY, Watch, limit_memory
from ..subjects.compiler import script_shows_failure
from ..subjects.messages import gist
from ..subjects.pipeline import given_to_last
from ..subjects.subject import Kind, Stage
from .examine import Examiner
from .plan import Plan
from .shrinking import Shrinker

_SCRIPT_SECONDS: Final = 120


class Task(ABC):
    # Whether it must start in a process that has run no subject yet.
    fresh: ClassVar[bool] = False

    @abstractmethod
    def run(self, plan: Plan, watch: Watch) -> Any: ...


def serve(plan: Plan, task: Task, watch: Watch) -> Any:
    watch.begin(NOBODY)
    for stage in plan.stages.values():
        stage.load()
    if watch.armed:
        limit_memory(plan.memory)
    return task.run(plan, watch)


@dataclass(frozen=True)
class Shrink(Task):
    """Gives a smaller finding, or None if the failure does not happen again."""

    finding: Finding
    seconds: float
    settled: frozenset[Cause]

    def run(self, plan: Plan, watch: Watch) -> Finding | None:
        return self._shrink(plan, watch, isolated=False)

    def _shrink(self, plan: Plan, watch: Watch, *, isolated: bool) -> Finding | None:
        watch.begin(0)
        with Examiner(plan, self.finding.case, watch, isolated=isolated) as examiner:
            found = Shrinker(examiner, self.finding).shrink(self.seconds, self.settled)
        if found is None:
            return None
        stages = plan.stages_of(found)
        versions = {name: version for stage in stages for name, version in stage.compiler.versions().items()}
        failure = replace(plan.attach(found).failure(), before=given_to_last(stages, plan.program_of(found)))
        script = stages[-1].scripts.reproducer(failure)
        return replace(found, reproducer=script, versions={**found.versions, **versions})


@dataclass(frozen=True)
class ShrinkInSandbox(Shrink):
    """For a failure that may take its process with it."""

    fresh = True

    def run(self, plan: Plan, watch: Watch) -> Finding | None:
        return self._shrink(plan, watch, isolated=True)


@dataclass(frozen=True)
class Rerun(Task):
    """Judge a finding's program again in a new process: on its inputs, then on `inputs` drawn ones."""

    finding: Finding
    inputs: int = 0
    fresh = True

    def run(self, plan: Plan, watch: Watch) -> Finding | Outcome:
        watch.begin(0)
        trials = self.finding.trials
        effort = replace(plan.effort, inputs=self.inputs + len(trials) or plan.effort.inputs)
        stages, program = plan.stages_of(self.finding), plan.program_of(self.finding)
        with Examiner(plan, self.finding.case, watch, isolated=True) as examiner:
            return examiner.examine(stages, program, trials, effort, plan.memory)


@dataclass(frozen=True)
class Confirm(Task):
    """Why an outside subject or its script does not fail in a new process, or None if both do."""

    finding: Finding
    fresh = True

    def run(self, plan: Plan, watch: Watch) -> str | None:
        again = Rerun(self.finding).run(plan, watch)
        if not isinstance(again, Finding) or again.kind.family is not self.finding.kind.family:
            return "it did not happen again in a new process"
        if self.finding.reproducer is None:
            return None
        watch.allow(NOBODY, 2 * _SCRIPT_SECONDS)
        return _objection_of_script(plan.stages_of(self.finding)[-1], self.finding, self.finding.reproducer)


def _objection_of_script(stage: Stage, finding: Finding, script: str) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "reproduce.py")
        path.write_text(script, encoding="utf-8")
        seconds = _SCRIPT_SECONDS / (4 if finding.kind is Kind.HANG else 1)
        try:
            done = subprocess.run([stage.compiler.python, path], capture_output=True, timeout=seconds)
        except subprocess.TimeoutExpired as late:
            shown = script_shows_failure(finding.kind, None, late.stdout or b"")
            return None if shown else "its script did not finish"
    if script_shows_failure(finding.kind, done.returncode, done.stdout):
        return None
    stderr_tail = gist(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    return f"its script ended with status {done.returncode}: {stderr_tail}".removesuffix(": ")
