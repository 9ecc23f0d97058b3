"""Starting a campaign: `check` and `assert_sound`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Final

from ...spec.errors import InputError
from ...spec.operators import OPERATORS, OperatorTable
from ..findings import load_findings
from ..findings.files import require_writable
from ..generate import Options
from ..properties.pipeline_check import CheckSettings
from ..reports.report import Report
from ..sandbox.signals import interrupt_on_termination
from ..subjects.compiler import Compiler
from ..subjects.loading import load_operators
from ..subjects.pipeline import stages_of
from ..subjects.subject import Stage, Subject
from .cluster import ClusterPool
from .corpus import Corpus, PathLike, read_corpus
from .learning import conclude, read_state
from .plan import DEFAULT_MEMORY, Plan, Row, default_rows, row_of
from .supervisor import Budget, Supervisor
from .targets import Target, outside_subjects, resolve, users_operators
from .tasks import local_pool

DEFAULT_SECONDS: Final = 30.0

_MAX_JOBS: Final = 256


def check(
    *targets: Target | None,
    seconds: float | None = None,
    programs: int | None = None,
    max_findings: int | None = None,
    min_changed: int = 0,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    subject: str | None = None,
    exact: bool | None = None,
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
    state: PathLike | None = None,
    minimise_all: bool = False,
    progress: Callable[[Report], None] | None = None,
) -> Report:
    """Generate programs, check each target on them, and minimise what fails.

    A target is a function from a module to a module, the text of a pipeline, a list of those to run in a
    row, or a TVM pass. With `subject="relax"`, text names Relax passes and a function takes an IRModule.
    With no target, every pass is checked, and random pipelines of them. The search ends after `seconds`,
    `programs` or `max_findings`, and after 30 seconds if neither of the first two is given. Targets run in
    `jobs` forked processes, by default one per core; with 0 they run in this one, unprotected. Ctrl-C gives
    the report so far. docs/campaigns.md describes the other arguments.
    """
    require_sensible(seconds=seconds, patience=patience)
    require_sensible(programs=programs, max_findings=max_findings, min_changed=min_changed)
    jobs = worker_count(jobs)
    if not isinstance(operators, OperatorTable | None):
        raise InputError("operators is a table, such as rs.OPERATORS.extend(...); files go in operator_files")
    if operator_files:
        operators = load_operators(operator_files, operators or OPERATORS)
    subjects = [resolve(target, exact=exact, subject=subject) for target in targets if target is not None]
    if subject and not subjects:
        subjects = outside_subjects(subject, None, exact=exact)
    compilers = [stages_of(each)[0].compiler for each in subjects] or [Compiler()]
    named = None if ops is None else tuple(_names(ops))
    ops = None if named is None else compilers[0].operator_names(named)
    options = _narrowed(options or Options(), features, ops, operators)
    settings = CheckSettings(prove=prove, patience=patience)
    takes_relax = all(each.language == "relax" for each in compilers)
    modules, given = read_corpus(() if corpus is None else corpus, options.table, keep_relax=takes_relax)
    plan = Plan(rows_for(subjects, options.table), seed, options, modules, settings, reach, memory, given)
    plan = replace(plan, progress=read_state(state), named_operators=named)
    listed = [] if known is None else load_findings(known)
    directory = None if save is None else Path(save)
    if directory:
        require_writable(directory, directory=True)
    seconds = DEFAULT_SECONDS if seconds is None and programs is None else seconds
    to_generate = None if programs is None else max(0, programs - len(given) * len(plan.rows))
    budget = Budget(seconds, to_generate, max_findings)
    with interrupt_on_termination(then_terminate=True):
        supervisor = Supervisor(
            plan,
            ClusterPool(plan, scheduler) if scheduler else local_pool(plan, jobs),
            budget,
            known=listed,
            directory=directory,
            operator_files=tuple(map(os.fspath, operator_files)),
            thorough=minimise_all,
        )
        report = replace(supervisor.run(progress), min_changed=min_changed)
        return conclude(report, plan, supervisor.schedule.feedback(), state)


def assert_sound(target: Target, *, programs: int = 500, **settings: Any) -> Report:
    """For a test suite: raise `AssertionError` with a counterexample, or if too little was checked."""
    __tracebackhide__ = True
    report = check(target, programs=programs, **{"max_findings": 1, **settings})
    if report.interrupted:
        raise KeyboardInterrupt
    if report.findings:
        raise AssertionError("\n\n".join([*map(str, report.findings), report.summary]))
    if report.exit_status:
        raise AssertionError(str(report))
    return report


def worker_count(jobs: int | None) -> int:
    jobs = min(available_cores(), _MAX_JOBS) if jobs is None else jobs
    if not isinstance(jobs, int) or not 0 <= jobs <= _MAX_JOBS:
        raise InputError(f"jobs must be a whole number from 0 to {_MAX_JOBS}, not {jobs!r}")
    return jobs


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def require_sensible(**limits: float | None) -> None:
    for name, limit in limits.items():
        whole = name in ("programs", "max_findings", "min_changed")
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


def rows_for(subjects: Sequence[Subject], table: OperatorTable) -> tuple[Row, ...]:
    if not subjects:
        own = [replace(row_of(users_operators(table)), weight=4.0)] if _users_own(table) else []
        return (*own, *default_rows())
    _tell_apart([stage for subject in subjects for stage in stages_of(subject)])
    named = {subject.name: subject for subject in subjects}
    return tuple(map(row_of, named.values()))


def _tell_apart(stages: Sequence[Stage]) -> None:
    """Stages go by their names, and two functions may have the same one."""
    owners: dict[str, object] = {stage.name: None for stage in stages if stage.identity is None}
    for stage in stages:
        while (
            stage.identity is not None and owners.setdefault(stage.name, stage.identity) is not stage.identity
        ):
            stage.name += "'"
