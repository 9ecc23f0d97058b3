"""`relayspec reduce`"""

from __future__ import annotations

import json
import math
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress
from itertools import product
from pathlib import Path
from typing import Any

import click

from ..checker.campaign.reduce_file import reduce_failure
from ..checker.campaign.validation import names_our_passes, programs_in
from ..checker.compilers.relax import programs_of
from ..checker.findings import Finding
from ..checker.findings.files import write_file
from ..checker.findings.finding import aligned
from ..checker.reduce import Reduction
from ..checker.reduce.command import CommandTest
from ..checker.subjects.loading import load_function
from ..checker.subjects.program import Inputs, Program, RelayProgram
from ..frontends.loading import RelaxInput, is_program
from ..frontends.relax import entry_names
from ..spec.errors import InputError
from ..spec.module import Module
from ..spec.operators import OperatorTable
from .arguments import gather_arguments
from .common import input_option, json_option, operator_files, operators_option, output_path, read_input
from .exits import Exit
from .formats import RELAY, Format, format_of
from .outputs import files_named_in, require_separate
from .subjects import subject_files, subject_options, take_subjects

_COMMAND_SECONDS = 60.0
_SECONDS = click.FloatRange(min=0, min_open=True, max=1e8)


class _Best:
    """The smallest failing program so far. With an output file, each one is saved as it comes."""

    def __init__(self, original: Program, form: Format, output: Path | None) -> None:
        self.original_nodes = self.nodes = original.size
        self.form = form
        self.output = output
        self.text: str | None = None
        self.notes = ""
        self.finding: Finding | None = None
        self._last_shown = -math.inf

    def take_program(self, program: Program) -> None:
        self._take(self.form.write(program.ir), program.size)

    def take_finding(self, finding: Finding) -> None:
        self.finding = finding
        if native := finding.native.get("program"):
            from ..checker.compilers.relax.program import restore

            self.take_program(restore(native.stored))
        else:
            self.form = RELAY
            self._take(finding.text, finding.nodes)

    def _take(self, text: str, nodes: int) -> None:
        self.text, self.nodes = text, nodes
        if self.output:
            try:
                write_file(self.output, self.listing())
            except InputError as error:
                click.echo(f"error: {error}; the result goes to standard output", err=True)
                self.output = None
        if time.monotonic() - self._last_shown >= 1:
            self._last_shown = time.monotonic()
            click.echo(f"{nodes:,} nodes", err=True)

    def listing(self) -> str:
        """The program, followed by its failure as comments, so that it can still be parsed."""
        found = self.finding
        notes = f"{found.title}: {found.message}\n{aligned(found.facts())}" if found else self.notes
        lines = notes.strip().splitlines() if self.form.comment else []
        comments = "".join(f"{self.form.comment} {line}".rstrip() + "\n" for line in lines)
        return f"{self.text}".rstrip("\n") + "\n" + (comments and f"\n{comments}")

    def report(self, as_json: bool, interrupted: bool) -> None:
        if as_json:
            facts = {"nodes": self.nodes, "original_nodes": self.original_nodes, "interrupted": interrupted}
            finding = self.finding and self.finding.to_json()
            click.echo(json.dumps({"program": self.text, **facts, "finding": finding}))
        elif not self.output:
            click.echo(self.listing(), nl=False)
        saved = f", in {self.output}" if self.output else ""
        stopped = "interrupted; the best so far: " if interrupted else ""
        click.echo(f"{stopped}{self.nodes:,} nodes, from {self.original_nodes:,}{saved}", err=True)


@click.command()
@click.argument("file")
@click.argument("pipeline", required=False)
@subject_options
@click.option(
    "--predicate", metavar="FILE.py:NAME", help="A function that says whether a module still fails."
)
@click.option(
    "--test", metavar="'CMD {}'", help="A shell command, run on the candidate's path in place of {}."
)
@click.option("--match", metavar="REGEX", help="What the output of --test must go on containing.")
@input_option("Arguments to try first, as for `relayspec run`.")
@click.option("--seed", type=int, help="For the inputs that are drawn.")
@click.option("--seconds", type=_SECONDS, help="Stop after this long, with the best so far.")
@click.option("--timeout", type=_SECONDS, help="The seconds after which one run of the test is a hang.")
@click.option("-o", "--output", metavar="FILE", help="Keep the best program so far in this file.")
@json_option
@operators_option
def command(
    file: str,
    output: str | None,
    as_json: bool,
    operators: OperatorTable,
    **given: Any,
) -> None:
    """Make a failing program as small as it will go, keeping the kind of failure.

    The test is one of PIPELINE (such as anf,dce or my.py:my_pass), --fault, --subject, --command, --predicate
    and --test. Ctrl-C leaves the best so far. FILE is never changed. Relax stays Relax: PIPELINE names TVM's
    passes, --predicate gets an IRModule, and --test a file in the format of FILE.

    Exit status: 1 a failure was reduced, 2 bad input or no failure, 3 nothing could be decided.
    """
    _check_options(given)
    destination = _destination(output, file, given)
    source = read_input(file, operators)
    programs = _programs(source, operators)
    best, interrupted = _Best(programs[0], format_of(source), destination), False
    try:
        if given["test"] is not None or given["predicate"] is not None:
            _reduce_by_predicate(programs[0], best, given)
        else:
            _reduce_by_subject(programs, best, given, operators)
    except KeyboardInterrupt:
        if best.text is None:
            raise
        interrupted = True
    best.report(as_json, interrupted)
    sys.exit(Exit.INTERRUPTED if interrupted else Exit.FINDING)


def _programs(source: Module | RelaxInput, operators: OperatorTable) -> list[Program]:
    if not isinstance(source, Module):
        return programs_in(source, operators)
    source.typing  # noqa: B018
    return [RelayProgram(source)]


def _check_options(given: dict[str, Any]) -> None:
    named = {name for name, value in given.items() if value not in (None, (), False)}
    tests = named & {"pipeline", "fault", "subject", "shell_command", "predicate", "test"}
    if len(tests - {"pipeline"} if "subject" in tests else tests) != 1:
        raise click.UsageError(
            "give one test: PIPELINE, --fault, --subject, --command, --predicate or --test"
        )
    if "match" in named and "test" not in named:
        raise click.UsageError("--match goes with --test")
    if "python" in named and "subject" not in named:
        raise click.UsageError("--python goes with --subject relay")
    if tests & {"predicate", "test"} and named & {"inputs", "inexact", "exact"}:
        raise click.UsageError("--input, --exact and --inexact have no effect on --predicate or --test")
    if "predicate" in tests and "timeout" in named:
        raise click.UsageError("--timeout cannot stop a --predicate; run it as a --test command")
    if any(math.isnan(given[name]) for name in named & {"seconds", "timeout"}):
        raise click.UsageError("--seconds and --timeout take a number")


def _destination(output: str | None, file: str, given: dict[str, Any]) -> Path | None:
    if (path := output_path(output)) is None:
        return None
    if path.exists() and not path.is_file():
        raise InputError(f"cannot keep the best program so far in {output}: it must be a file")
    named = files_named_in(given["predicate"], given["test"], *given["inputs"])
    require_separate({"-o": path}, [file, *named, *subject_files(given), *operator_files()])
    return path


def _reduce_by_predicate(program: Program, best: _Best, given: dict[str, Any]) -> None:
    if given["test"] is not None:
        test = _command_test(program, best, given)
    else:
        test = _predicate(given["predicate"])
        require_separate({"-o": best.output}, [])

    if not isinstance(program, RelayProgram):
        _reduce_relax(program, test, best, given["seconds"] or math.inf)
        return

    def still_fails(candidate: Module, _: Inputs) -> bool:
        fails = test(candidate)
        if fails and best.text is None:
            best.take_program(RelayProgram(candidate))
        return fails

    Reduction(
        program.module,
        still_fails,
        seconds=given["seconds"],
        on_improvement=lambda it: best.take_program(RelayProgram(it.module)),
    ).run()


def _reduce_relax(program: Program, test: Callable[[Any], bool], best: _Best, seconds: float) -> None:
    def still_fails(candidate: Program, _: Inputs) -> bool:
        with suppress(InputError):
            if test(candidate.ir):
                best.take_program(candidate)
                return True
        return False

    if not test(program.ir):
        raise InputError("the program does not fail the test, so there is nothing to reduce")
    best.take_program(program)
    deadline = time.monotonic() + seconds
    # The minimiser keeps its entry, and the test may need any of the public functions.
    for name in entry_names(program.ir):
        if name in program.ir:
            (start,) = programs_of(program.ir, name)
            program = start.minimize(still_fails, None, deadline - time.monotonic())


def _command_test(program: Program, best: _Best, given: dict[str, Any]) -> Callable[[Any], bool]:
    form = best.form
    test = CommandTest(
        given["test"],
        form.write(program.ir),
        form.empty_program(),
        form.suffix,
        timeout=given["timeout"] or _COMMAND_SECONDS,
        pattern=given["match"],
    )
    best.notes = f"the test command {test.ending}"
    click.echo(best.notes, err=True)
    return lambda module: test(form.write(module))


def _predicate(address: str) -> Callable[[Any], bool]:
    if ":" not in address:
        raise InputError(f"say which function is the predicate: {address}:FUNCTION")
    function = load_function(address)

    def answer(module: Any) -> bool:
        try:
            # What it prints must not end up in the program.
            with redirect_stdout(sys.stderr):
                found = function(module)
            if not is_program(found):
                return bool(found)
        except (Exception, SystemExit) as error:
            raise InputError(f"{address} raised {type(error).__name__}: {error}") from error
        raise InputError(f"{address} returns a module, so it is a pass: give it as PIPELINE")

    return answer


def _reduce_by_subject(
    programs: Sequence[Program], best: _Best, given: dict[str, Any], operators: OperatorTable
) -> None:
    if given["inputs"] and len(programs) > 1:
        raise InputError("--input needs one function: choose it, as in FILE:NAME")
    inputs = gather_arguments(programs[0].module, given["inputs"], given["seed"]) if given["inputs"] else None
    if programs[0].language == "relax" and given["pipeline"] and not names_our_passes(given["pipeline"]):
        given["subject"] = given["subject"] or "relax"
    limits = {
        "seconds": given["seconds"] or math.inf,
        "timeout": given["timeout"],
        "seed": given["seed"] or 0,
    }
    outcomes = []
    subjects = take_subjects(given)
    require_separate({"-o": best.output}, [])
    for subject, program in product(subjects, programs):
        found = reduce_failure(
            subject, program, best.take_finding, operators=operators, inputs=inputs, **limits
        )
        if found.finding:
            best.take_finding(found.finding)
            return
        outcomes.append((subject.name, found))
    undecided = [(name, each) for name, each in outcomes if not each.is_correct]
    for name, each in undecided:
        click.echo(f"{name}: {each.status}: {each.reason}", err=True)
    if len(undecided) == len(outcomes):
        sys.exit(Exit.UNDECIDED)
    names = " or ".join(dict(outcomes))
    raise InputError(f"the program does not fail under {names}, so there is nothing to reduce")
