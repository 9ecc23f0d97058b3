"""Checking recorded applications in a forked process, whose crash or hang costs only one verdict."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Final

from ...spec.errors import InputError
from ..campaign.failure_tasks import Minimize, why_unconfirmed, with_scripts
from ..campaign.plan import DEFAULT_MEMORY, Plan, input_choices, row_of
from ..campaign.targets import recorded_application
from ..compare.status import Status
from ..findings import Finding, flatten
from ..findings.encoding import Json
from ..findings.files import write_file
from ..findings.finding import finding_from
from ..properties.pipeline_check import CheckSettings, check_pipeline
from ..sandbox import Returned, Task, Watchdog, Worker, limit_memory
from ..subjects.failure import Kind
from ..subjects.messages import gist
from ..subjects.program import Program
from ..subjects.subject import Stage
from .application import Application

_SECONDS_TO_MINIMISE: Final = 10.0
# In characters. A larger module is mostly weights, which teach a search nothing.
_LARGEST_SAVED_MODULE: Final = 1_000_000


@dataclass(frozen=True)
class Judged:
    """The verdict on one application of the pass `name`. It is that of its worst public function."""

    name: str
    origin: str
    status: Status
    reason: str = ""
    changed: bool = True
    internal_error: bool = False
    seconds: float = 0.0
    finding: Finding | None = None

    def to_json(self) -> Json:
        fields = asdict(replace(self, finding=None))
        return fields | {"status": self.status.value, "finding": self.finding and self.finding.to_json()}

    @classmethod
    def from_json(cls, stored: Json) -> Judged:
        finding = stored["finding"] and Finding.from_json(stored["finding"], stored["origin"])
        return replace(cls(**stored), status=Status(stored["status"]), finding=finding)


@dataclass(frozen=True)
class WatchSettings:
    """`patience` is the seconds that checking one application may take.

    Each module that a pass changed is saved in the folder `save_corpus`, if there is one. The script of
    a failure that is among the `known` findings is not run.
    """

    prove: bool = False
    patience: float = 60.0
    save_corpus: Path | None = None
    known: Sequence[Finding] = ()


def judge(applications: Sequence[Application], settings: WatchSettings) -> list[Judged]:
    """A verdict for each application. Inner ones must come before the pass that ran them."""
    from .recorder import are_equal

    verdicts: dict[Application, Judged] = {}
    with Worker(applications) as worker:
        for index, each in enumerate(applications):
            inner = (verdicts[inner] for inner in each.descendants() if inner in verdicts)
            if each.after is None:
                verdict = _verdict(each, Status.UNSUPPORTED, "the pass raised an error", changed=False)
            elif are_equal(each.before, each.after):
                verdict = _verdict(each, Status.UNCHANGED, changed=False)
            elif any(verdict.finding for verdict in inner):
                verdict = _verdict(each, Status.INCONCLUSIVE, "a pass that it ran is wrong")
            else:
                verdict = _judge_in(worker, index, settings)
            verdicts[each] = verdict
    return list(verdicts.values())


def _verdict(application: Application, status: Status, reason: str = "", **others: Any) -> Judged:
    return Judged(application.name, application.origin, status, reason, **others)


def _judge_in(worker: Worker[Sequence[Application]], index: int, settings: WatchSettings) -> Judged:
    application, start = worker.context[index], time.monotonic()
    match worker.run(_Check(index, replace(settings, known=()))):
        case Returned(verdict):
            pass
        case problem:
            reason = f"the checker failed: {gist(str(problem))}"
            verdict = _verdict(application, Status.INCONCLUSIVE, reason, internal_error=True)
    if verdict.finding:
        known = [each for each in flatten(settings.known) if each.kind is verdict.finding.kind]
        match worker.run(_Minimize(index, verdict.finding, known)):
            case Returned(finding):
                verdict = replace(verdict, finding=finding)
    return replace(verdict, seconds=time.monotonic() - start)


@dataclass(frozen=True)
class _Check(Task[Sequence[Application], Judged]):
    index: int
    settings: WatchSettings

    def run(self, applications: Sequence[Application], watchdog: Watchdog) -> Judged:
        application = applications[self.index]
        watchdog.restart(self.settings.patience)
        limit_memory(2 * DEFAULT_MEMORY)
        with _pass_context(application):
            try:
                programs = _stages_and_programs(application)
            except InputError as error:
                return _verdict(application, Status.UNSUPPORTED, gist(error.message))
            if self.settings.save_corpus:
                _save_module(application.before, self.settings.save_corpus)
            verdicts = [self._check(application, stage, program) for stage, program in programs]
        worst = max(verdicts, key=lambda each: list(Status).index(each.status), default=None)
        if worst is None:
            return _verdict(application, Status.UNSUPPORTED, "the module has no public function")
        # Its public functions are as they were, so it changed only what none of them reaches.
        return replace(worst, status=Status.PROVED) if worst.status is Status.UNCHANGED else worst

    def _check(self, application: Application, stage: Stage, program: Program) -> Judged:
        settings = CheckSettings(prove=self.settings.prove)
        # The inputs depend on nothing but the program, so that a test gets the same verdict in any order.
        case = f"watch/{hashlib.sha256(program.text.encode()).hexdigest()[:12]}"
        outcome = check_pipeline(stage, program, input_choices(case), settings=settings)
        if outcome.failure is None:
            return _verdict(
                application, outcome.status, outcome.reason, internal_error=outcome.internal_error
            )
        if outcome.failure.kind is Kind.INVALID and application.followed_by_error:
            return _verdict(
                application, Status.UNSUPPORTED, "its output is ill-formed, and TVM raised an error"
            )
        finding = finding_from([stage], program, outcome, case)
        return _verdict(application, Status.FAILED, finding=replace(finding, origin=application.origin))


@dataclass(frozen=True)
class _Minimize(Task[Sequence[Application], Finding]):
    index: int
    failure: Finding
    known: Sequence[Finding]

    def run(self, applications: Sequence[Application], watchdog: Watchdog) -> Finding:
        application = applications[self.index]
        with _pass_context(application):
            stage, _ = _stages_and_programs(application)[0]
            plan = Plan((row_of(stage),))
            if application.transform is None:
                finding = with_scripts(plan, self.failure)
            else:
                finding = Minimize(self.failure, _SECONDS_TO_MINIMISE).run(plan, watchdog).finding
        finding = replace(finding, origin=application.origin)
        if finding.unconfirmed or any(is_listed_as(finding, entry) for entry in self.known):
            return finding
        return replace(finding, unconfirmed=why_unconfirmed(plan, finding, watchdog))


def is_listed_as(failure: Finding, entry: Finding) -> bool:
    """A failure that was not minimised is known only if the same test shows it on the same program."""
    if (failure.origin, failure.signature, failure.case) == (entry.origin, entry.signature, entry.case):
        return True
    return failure.minimised and failure.cause == entry.cause


def _save_module(module: Any, folder: Path) -> None:
    """Save it as TVM's JSON, which keeps the constants. Equal modules get one name."""
    import tvm
    import tvm_ffi

    if len(text := tvm.ir.save_json(module)) <= _LARGEST_SAVED_MODULE:
        write_file(folder / f"{tvm_ffi.structural_hash(module):016x}.json", text)


def _stages_and_programs(each: Application) -> list[tuple[Stage, Program]]:
    return recorded_application(each.name, each.before, each.after, each.arguments, each.transform)


def _pass_context(application: Application) -> AbstractContextManager[object]:
    """The context in which the pass ran, without the user's instruments."""
    import tvm

    context: AbstractContextManager[object] = tvm.transform.PassContext(
        opt_level=application.opt_level, config=application.config
    )
    return context
