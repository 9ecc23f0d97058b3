"""`relayspec reduce`"""

from __future__ import annotations

import json
import math
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from ..checker.campaign.reduce_file import reduce_failure
from ..checker.findings import Finding
from ..checker.findings.files import write_file
from ..checker.findings.finding import aligned
from ..checker.reduce import Reduction
from ..checker.reduce.command import CommandTest
from ..checker.subjects.loading import load_function
from ..interp.values import Value
from ..spec.errors import InputError
from ..spec.module import Module, size
from ..spec.operators import OperatorTable
from .arguments import gather_arguments
from .common import input_option, json_option, operator_files, operators_option, output_path, read_module
from .exits import Exit
from .outputs import files_named_in, require_separate
from .subjects import subject_files, subject_options, take_subjects

_COMMAND_SECONDS = 60.0
_SECONDS = click.FloatRange(min=0, min_open=True, max=1e8)


class _Best:
    """The smallest failing program so far. With an output file, each one is saved as it comes."""

    def __init__(self, original: Module, output: Path | None) -> None:
        self.original_nodes = self.nodes = size(original)
        self.output = output
        self.text: str | None = None
        self.notes = ""
        self.finding: Finding | None = None
        self._last_shown = -math.inf

    def take_module(self, module: Module) -> None:
        self._take(str(module), size(module))

    def take_finding(self, finding: Finding) -> None:
        self.finding = finding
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
        """The notes are comments, so that the whole is a program."""
        found = self.finding
        notes = f"{found.title}: {found.message}\n{aligned(found.facts())}" if found else self.notes
        comments = "".join(f"// {line}".rstrip() + "\n" for line in notes.strip().splitlines())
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
    and --test. Ctrl-C leaves the best so far. FILE is never changed.

    Exit status: 1 a failure was reduced, 2 bad input or no failure, 3 nothing could be decided.
    """
    _check_options(given)
    destination = _destination(output, file, given)
    module = read_module(file, operators)
    module.typing  # noqa: B018
    best, interrupted = _Best(module, destination), False
    try:
        if given["test"] is not None or given["predicate"] is not None:
            _reduce_by_predicate(module, best, given)
        else:
            _reduce_by_subject(module, best, given)
    except KeyboardInterrupt:
        if best.text is None:
            raise
        interrupted = True
    best.report(as_json, interrupted)
    sys.exit(Exit.INTERRUPTED if interrupted else Exit.FINDING)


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


def _reduce_by_predicate(module: Module, best: _Best, given: dict[str, Any]) -> None:
    test: Callable[[Module], object]
    if given["test"] is not None:
        test = CommandTest(
            given["test"], module, timeout=given["timeout"] or _COMMAND_SECONDS, pattern=given["match"]
        )
        best.notes = f"the test command {test.ending}"
        click.echo(best.notes, err=True)
    else:
        test = _predicate(given["predicate"])
        require_separate({"-o": best.output}, [])

    def still_fails(candidate: Module, _: Sequence[Value] | None) -> bool:
        fails = bool(test(candidate))
        if fails and best.text is None:
            best.take_module(candidate)
        return fails

    Reduction(
        module, still_fails, seconds=given["seconds"], on_improvement=lambda it: best.take_module(it.module)
    ).run()


def _predicate(address: str) -> Callable[[Module], bool]:
    if ":" not in address:
        raise InputError(f"say which function is the predicate: {address}:FUNCTION")
    function = load_function(address)

    def answer(module: Module) -> bool:
        try:
            # What it prints must not end up in the program.
            with redirect_stdout(sys.stderr):
                found = function(module)
            if not isinstance(found, Module):
                return bool(found)
        except (Exception, SystemExit) as error:
            raise InputError(f"{address} raised {type(error).__name__}: {error}") from error
        raise InputError(f"{address} returns a module, so it is a pass: give it as PIPELINE")

    return answer


def _reduce_by_subject(module: Module, best: _Best, given: dict[str, Any]) -> None:
    inputs = gather_arguments(module, given["inputs"], given["seed"]) if given["inputs"] else None
    limits = {
        "seconds": given["seconds"] or math.inf,
        "timeout": given["timeout"],
        "seed": given["seed"] or 0,
    }
    outcomes = []
    subjects = take_subjects(given)
    require_separate({"-o": best.output}, [])
    for subject in subjects:
        found = reduce_failure(subject, module, best.take_finding, inputs=inputs, **limits)
        if found.finding:
            best.take_finding(found.finding)
            return
        outcomes.append((subject.name, found))
    undecided = [(name, each) for name, each in outcomes if not each.is_correct]
    for name, each in undecided:
        click.echo(f"{name}: {each.status}: {each.reason}", err=True)
    if len(undecided) == len(outcomes):
        sys.exit(Exit.UNDECIDED)
    names = " or ".join(name for name, _ in outcomes)
    raise InputError(f"the program does not fail under {names}, so there is nothing to reduce")
