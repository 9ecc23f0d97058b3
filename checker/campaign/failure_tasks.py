"""The tasks that follow up a failure: minimising it, running it again, and confirming it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Final

from ..findings import Cause, Finding
from ..sandbox import Watchdog
from ..subjects.compiler import Compiler, script_shows_failure
from ..subjects.failure import Kind
from ..subjects.messages import gist
from .minimizer import Minimizer
from .plan import Plan
from .program_checker import Checked, ProgramChecker, program_of
from .script_server import run_script
from .tasks import Task

_SCRIPT_SECONDS: Final = 120


@dataclass(frozen=True)
class Retried:
    """A finding after another attempt, and whether that attempt failed too."""

    finding: Finding
    recurred: bool = True


@dataclass(frozen=True)
class Minimize(Task[Retried]):
    """Minimise for at most `seconds`. `known` and `found` are the causes that the campaign has already."""

    failure: Finding
    seconds: float
    known: frozenset[Cause] = frozenset()
    found: frozenset[Cause] = frozenset()

    def run(self, plan: Plan, watchdog: Watchdog) -> Retried:
        isolated = self.needs_new_process and watchdog.armed
        with ProgramChecker(plan, self.failure.case, watchdog, isolated=isolated) as checker:
            minimizer = Minimizer(checker, self.failure, self.known)
            recurred = minimizer.run(self.seconds, self.known | self.found)
        finding = minimizer.result if recurred else self.failure
        if not recurred:
            finding = replace(finding, unconfirmed="it did not happen again on the same program")
        return Retried(with_scripts(plan, finding), recurred)


@dataclass(frozen=True)
class MinimizeInChild(Minimize):
    """For a failure that may end its process."""

    needs_new_process = True


def with_scripts(plan: Plan, finding: Finding) -> Finding:
    """The finding with its compiler's versions, its script and its bug report."""
    stages = plan.stages_of(finding)
    versions = {name: version for stage in stages for name, version in stage.compiler.versions().items()}
    finding, scripts = replace(finding, versions={**finding.versions, **versions}), stages[-1].scripts
    try:
        failure = plan.attach(finding).failure(stages[-1].compiler)
        return replace(
            finding, reproducer=scripts.reproducer(failure), bug_report=scripts.bug_report(failure)
        )
    except Exception as error:
        reason = f"its script could not be written: {type(error).__name__}: {gist(str(error))}"
        return replace(finding, unconfirmed=finding.unconfirmed or reason)


@dataclass(frozen=True)
class Rerun(Task[Checked]):
    """Check a finding's program in a new process: on its inputs, then on `inputs` drawn ones."""

    finding: Finding
    inputs: int = 0
    needs_new_process = True

    def run(self, plan: Plan, watchdog: Watchdog) -> Checked:
        trials = self.finding.trials
        settings = replace(plan.settings, inputs=self.inputs + len(trials) or plan.settings.inputs)
        stages, program = plan.stages_of(self.finding), program_of(plan, self.finding)
        with ProgramChecker(plan, self.finding.case, watchdog, isolated=watchdog.armed) as checker:
            return checker.check(stages, program, trials, settings, plan.memory)


@dataclass(frozen=True)
class RunScript(Task[str]):
    """Says why a finding's script does not show its failure. That is empty if it does."""

    finding: Finding

    def run(self, plan: Plan, watchdog: Watchdog) -> str:
        return why_unconfirmed(plan, self.finding, watchdog)


@dataclass(frozen=True)
class Confirm(Task[Retried]):
    """For a finding that no script has shown: mark it as unconfirmed unless it fails in a new process."""

    finding: Finding
    needs_new_process = True

    def run(self, plan: Plan, watchdog: Watchdog) -> Retried:
        finding, again = self.finding, Rerun(self.finding).run(plan, watchdog).finding
        if again is None or again.kind.family is not finding.kind.family:
            reason = "it did not happen again in a new process"
            return Retried(replace(finding, unconfirmed=reason), recurred=False)
        return Retried(finding)


def why_unconfirmed(plan: Plan, finding: Finding, watchdog: Watchdog) -> str:
    """Why the finding's script does not show its failure. Empty if it does, or if there is no script."""
    if finding.reproducer is None:
        return ""
    watchdog.restart(2 * _SCRIPT_SECONDS)
    return _script_problem(plan.stages[finding.guilty].compiler, finding.reproducer, finding.kind)


def _script_problem(compiler: Compiler, script: str, kind: Kind) -> str:
    """Why the script does not show a failure of this kind. Empty if it does."""
    seconds = _SCRIPT_SECONDS / (4 if kind is Kind.HANG else 1)
    ended = run_script(compiler.python, compiler.script_imports, script, seconds)
    if script_shows_failure(kind, ended.status, ended.stdout):
        return ""
    if ended.status is None:
        return "its script did not finish"
    last_line = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
    return f"its script ended with status {ended.status}: {last_line}".removesuffix(": ")
