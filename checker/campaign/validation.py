"""`validate`: apply a pipeline to the user's own program, and check each step."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, repeat
from pathlib import Path
from typing import Any, Final

from ...frontends.loading import RelaxInput, is_program, load_input
from ...passes import PASSES
from ...passes.pipeline_text import parse_calls
from ...spec.errors import InputError
from ...spec.module import MAIN, Module
from ...spec.omitted import omission_note
from ...spec.operators import OPERATORS, OperatorTable
from ...spec.typecheck import typecheck
from ..compilers import relax
from ..findings import load_findings
from ..findings.files import require_writable
from ..generate import Options
from ..properties.pipeline_check import CheckSettings
from ..reports.report import Report
from ..reports.tally import Tally
from ..sandbox.signals import interrupt_on_termination
from ..subjects.loading import load_operators
from ..subjects.pipeline import stages_of
from ..subjects.program import Program, RelayProgram
from .corpus import PathLike
from .entry import require_sensible, rows_for, worker_count
from .given_programs import SECONDS_OF_INPUTS, CheckGiven, Steps
from .plan import DEFAULT_MEMORY, Plan
from .supervisor import Budget, Supervisor
from .targets import Target, resolve
from .tasks import local_pool

_INPUTS_WHILE_MINIMISING: Final = 8
_FUEL_WHILE_MINIMISING: Final = 20_000


def validate(
    program: Any,
    pipeline: Target,
    *,
    subject: str | None = None,
    exact: bool | None = None,
    seconds: float | None = None,
    seed: int = 0,
    prove: bool = False,
    min_changed: int = 0,
    max_findings: int | None = None,
    jobs: int | None = None,
    operators: OperatorTable | None = None,
    operator_files: Sequence[str] = (),
    patience: float | None = None,
    memory: int = 4 * DEFAULT_MEMORY,
    save: PathLike | None = None,
    known: PathLike | None = None,
    minimise_all: bool = False,
    progress: Callable[[Report], None] | None = None,
) -> Report:
    """Apply passes to this very program, check each step, and minimise what fails.

    `program` is a file, a module or a `tvm.IRModule`. Each public function of a Relax module is checked, and
    for such a module, text names Relax passes and a function takes an IRModule. Each step is compared on 100
    inputs, or as many as fit in `seconds`. The report has a row for each pass. The other arguments are those
    of `check`.
    """
    require_sensible(seconds=seconds, patience=patience, min_changed=min_changed, max_findings=max_findings)
    table = load_operators(operator_files, operators or OPERATORS)
    programs = programs_in(program, table)
    if programs[0].language == "relax" and not names_our_passes(pipeline):
        subject = subject or "relax"
    settings = CheckSettings(_INPUTS_WHILE_MINIMISING, _FUEL_WHILE_MINIMISING, prove, patience)
    rows = rows_for([resolve(pipeline, exact=exact, subject=subject)], table)
    plan = Plan(rows, seed, Options(table=table), settings=settings, memory=memory, given=tuple(programs))
    directory = None if save is None else Path(save)
    if directory:
        require_writable(directory, directory=True)
    listed = [] if known is None else load_findings(known)
    with interrupt_on_termination(then_terminate=True):
        validation = _Validation(
            plan,
            local_pool(plan, min(worker_count(jobs), len(programs))),
            Budget(
                programs=0,
                findings=max_findings,
                seconds_of_inputs=SECONDS_OF_INPUTS if seconds is None else seconds,
            ),
            known=listed,
            directory=directory,
            operator_files=tuple(map(os.fspath, operator_files)),
            thorough=minimise_all,
        )
        if isinstance(programs[0], RelayProgram) and (note := omission_note(programs[0].module)):
            validation.notes[note] += 1
        return replace(validation.run(progress), min_changed=min_changed)


def programs_in(given: Any, table: OperatorTable) -> list[Program]:
    """The programs to check in a file or a module: @main, or each public Relax function."""
    if isinstance(given, str | os.PathLike):
        given = load_input(given, table)
    if not is_program(given):
        raise InputError(f"validate takes a file, a module or a tvm.IRModule, not {type(given).__name__}")
    if isinstance(given, Module):
        if MAIN not in given.functions:
            raise InputError("the module has no @main, so it cannot be run")
        typecheck(given)
        return [RelayProgram(given)]
    given = given if isinstance(given, RelaxInput) else RelaxInput(given)
    if programs := relax.programs_of(given.ir_module, given.entry, table):
        return programs
    raise InputError("the module has no Relax function")


def names_our_passes(pipeline: Target) -> bool:
    """Our own passes have lower-case names that none of Relax's has. They get a Relax module's reading."""
    return isinstance(pipeline, str) and any(call.name in PASSES for call in parse_calls(pipeline))


class _Validation(Supervisor):
    """Counts each stage in a row of its own."""

    @cached_property
    def step_rows(self) -> dict[str, Tally]:
        return {stage.name: Tally() for stage in stages_of(self.plan.rows[0].subjects[0])}

    def count_steps(self, task: CheckGiven, steps: Steps) -> None:
        super().count_steps(task, steps)
        stages = stages_of(self.plan.rows[0].subjects[0])
        for stage, outcome, seconds in zip(
            stages, steps.outcomes, chain(steps.seconds, repeat(0.0)), strict=False
        ):
            self.step_rows[stage.name].add(outcome)
            self.step_rows[stage.name].seconds += seconds
        if left := ", ".join(each.name for each in stages[len(steps.outcomes) :]):
            self.notes[f"not reached: {left}"] += 1

    def report(self) -> Report:
        rows = {name: row for name, row in self.step_rows.items() if row.tried}
        return replace(super().report(), rows=rows, given_programs=self.tallies[0].tried)
