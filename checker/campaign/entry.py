"""The ways into a campaign: `check`, `assert_sound` and `replay`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Final, Literal, TypeAlias

from ...spec.errors import InputError, RelayError
from ...spec.module import MAIN, Module
from ...spec.operators import OPERATORS, OperatorTable
from ...spec.text import load
from ...spec.typecheck import typecheck
from ..compare.status import Status
from ..findings import Finding, storage
from ..findings.files import require_writable
from ..generate import Options
from ..properties.outcome import Outcome
from ..properties.pipeline_check import CheckSettings
from ..reports.report import Report
from ..subjects.loading import load_operators
from ..subjects.pipeline import Pipeline, PythonPass, stages_of
from ..subjects.subject import Subject
from .cluster import ClusterPool
from .plan import DEFAULT_MEMORY, Lane, Plan, default_lanes, lane_of
from .pools import local_pool
from .supervisor import Budget, Supervisor
from .targets import Target, rebuild, resolve, users_operators
from .tasks import Rerun

DEFAULT_SECONDS: Final = 30.0

_MAX_JOBS: Final = 256
_INPUTS_FOR_A_REPLAY: Final = 20

PathLike: TypeAlias = str | os.PathLike[str]
Corpus: TypeAlias = PathLike | Module | Iterable[PathLike | Module]


def check(
    *targets: Target | None,
    seconds: float | None = None,
    programs: int | None = None,
    max_findings: int | None = None,
    seed: int = 0,
    jobs: int = 1,
    scheduler: str | None = None,
    exact: bool = True,
    prove: bool = False,
    features: Iterable[str] | None = None,
    ops: Iterable[str] | None = None,
    operators: OperatorTable | None = None,
    operator_files: Sequence[str] = (),
    options: Options | None = None,
    corpus: Corpus | None = None,
    reach: bool = False,
    patience: float | None = None,
    memory: int = DEFAULT_MEMORY,
    save: PathLike | None = None,
    known: PathLike | None = None,
    progress: Callable[[Report], None] | None = None,
) -> Report:
    """Generate programs, hold each target to its promises on them, and minimise what fails.

    A target is a function from a module to a module, the text of a pipeline, a list of those to run in a
    row, or a `Subject`. With none, every pass is checked, and random pipelines of them. The search ends after
    `seconds`, `programs` or `max_findings`, and after 30 seconds if neither of the first two is given.
    Targets run in `jobs` forked processes; with 0 they run in this one, unprotected. Ctrl-C gives the report
    so far. docs/campaigns.md describes the other arguments.
    """
    _require_sensible(seconds=seconds, programs=programs, max_findings=max_findings, patience=patience)
    if not isinstance(jobs, int) or not 0 <= jobs <= _MAX_JOBS:
        raise InputError(f"jobs must be a whole number from 0 to {_MAX_JOBS}, not {jobs!r}")
    if not isinstance(operators, OperatorTable | None):
        raise InputError("operators is a table, such as rs.OPERATORS.extend(...); files go in operator_files")
    if operator_files:
        operators = load_operators(operator_files, operators or OPERATORS)
    options = _narrowed(options or Options(), features, ops, operators)
    subjects = [resolve(target, exact=exact) for target in targets if target is not None]
    effort = CheckSettings(prove=prove, patience=patience)
    modules = () if corpus is None else tuple(_modules(corpus, options.table))
    plan = Plan(_lanes(subjects, options.table), seed, options, modules, effort, reach, memory)
    listed = [] if known is None else storage.load_findings(known)
    directory = None if save is None else Path(save)
    if directory:
        require_writable(directory, directory=True)
    budget = Budget(
        DEFAULT_SECONDS if seconds is None and programs is None else seconds, programs, max_findings
    )
    pool = ClusterPool(plan, scheduler) if scheduler else local_pool(plan, jobs)
    return Supervisor(plan, pool, budget, directory, tuple(operator_files)).run(listed, progress)


def assert_sound(target: Target, *, programs: int = 500, **settings: Any) -> Report:
    """For a test suite: raise `AssertionError` with the first counterexample, or if nothing was compared."""
    __tracebackhide__ = True
    report = check(target, programs=programs, **{"max_findings": 1, **settings})
    if report.interrupted:
        raise KeyboardInterrupt
    if report.findings:
        raise AssertionError("\n\n".join([*map(str, report.findings), report.summary]))
    if report.exit_status:
        raise AssertionError(str(report))
    return report


@dataclass(frozen=True)
class Replay:
    """`now` is how the program fails today, if it does. `reason` explains an inconclusive replay."""

    status: Literal["reproduced", "fails differently", "fixed", "inconclusive"]
    now: Finding | None = None
    reason: str = ""


def replay(
    finding: Finding, target: Target | None = None, *, operators: OperatorTable | None = None
) -> Replay:
    """Run a finding's program again, in a new process, through `target` or the subject that it stored."""
    if not isinstance(finding, Finding):
        raise InputError("replay takes a finding; rs.load_findings(path) reads saved ones")
    operators = operators or load_operators(finding.operator_files, finding.operators or OPERATORS)
    exact = all(each.get("exact", True) for each in finding.subjects if isinstance(each, dict))
    stored = (rebuild(each, operators) for each in finding.subjects)
    subject = Pipeline(list(stored)) if target is None else resolve(target, exact=exact)
    plan = Plan(_lanes([subject], OPERATORS), options=Options(table=operators))
    retargeted = replace(finding, pipeline=tuple(stage.name for stage in stages_of(subject)))
    typecheck(plan.program_of(retargeted))
    answer = _run_alone(plan, Rerun(replace(retargeted, operators=None), _INPUTS_FOR_A_REPLAY))
    if isinstance(answer, Finding):
        shown = replace(
            plan.attach(answer), minimised=finding.minimised, original_nodes=finding.original_nodes
        )
        return Replay(
            "reproduced" if answer.kind.family is finding.kind.family else "fails differently", shown
        )
    if isinstance(answer, RelayError):
        raise answer
    if isinstance(answer, Outcome) and answer.status in (Status.PASSED, Status.PROVED):
        return Replay("fixed")
    return Replay("inconclusive", reason=answer.reason if isinstance(answer, Outcome) else repr(answer))


def _run_alone(plan: Plan, task: Rerun) -> Any:
    pool = local_pool(plan, int(hasattr(os, "fork")))
    try:
        pool.submit(task)
        while not (done := pool.collect(1.0)):
            pass
        return done[0][1]
    finally:
        pool.close()


def _require_sensible(**limits: float | None) -> None:
    for name, limit in limits.items():
        whole = name in ("programs", "max_findings")
        if limit is not None and not (isinstance(limit, int if whole else int | float) and 0 <= limit < 1e15):
            raise InputError(f"{name} must be a {'whole ' * whole}number, 0 or more, not {limit!r}")


def _narrowed(
    options: Options, features: Iterable[str] | None, ops: Iterable[str] | None, table: OperatorTable | None
) -> Options:
    if table is not None:
        options = replace(options, table=table, focus=_users_own(table))
    if ops is not None:
        options = replace(options, operators=_names(ops))
    if features is not None:
        named = _names(features)
        unwanted = [name[1:] for name in named if name.startswith("-")]
        wanted = [name for name in named if not name.startswith("-")]
        options = (replace(options, features=wanted) if wanted or not named else options).without(*unwanted)
    return options


def _names(given: Iterable[str]) -> list[str]:
    return [name.strip() for name in (given.split(",") if isinstance(given, str) else given) if name.strip()]


def _users_own(table: OperatorTable) -> list[str]:
    return [name for name, operator in table.items() if OPERATORS.get(name) is not operator]


def _lanes(subjects: Sequence[Subject], table: OperatorTable) -> tuple[Lane, ...]:
    if not subjects:
        own = [replace(lane_of(users_operators(table)), weight=4.0)] if _users_own(table) else []
        return (*own, *default_lanes())
    _tell_apart([stage for subject in subjects for stage in stages_of(subject)])
    named = {subject.name: subject for subject in subjects}
    return tuple(map(lane_of, named.values()))


def _tell_apart(stages: Sequence[Subject]) -> None:
    """Stages go by their names, and two functions may have the same one."""
    taken = {stage.name: None for stage in stages if not isinstance(stage, PythonPass)}
    functions: dict[str, object] = dict(taken)
    for stage in stages:
        if isinstance(stage, PythonPass):
            while functions.setdefault(stage.name, stage.function) is not stage.function:
                stage.name += "'"


def _modules(corpus: Corpus, table: OperatorTable) -> Iterator[Module]:
    if isinstance(corpus, Module):
        typecheck(corpus)
        yield corpus
    elif isinstance(corpus, str | os.PathLike):
        path = Path(corpus)
        files = sorted(path.rglob("*.relay")) if path.is_dir() else [path]
        if not files:
            raise InputError(f"there is no .relay file in {path}")
        for file in files:
            module = load(file, operators=table)
            if MAIN not in module.functions:
                raise InputError(f"{file} has no @main, so it cannot be run")
            yield from _modules(module, table)
    elif isinstance(corpus, Iterable):
        for each in corpus:
            yield from _modules(each, table)
    else:
        raise InputError(f"a corpus holds modules, files and folders, not {corpus!r}")
