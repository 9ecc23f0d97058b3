"""`relayspec reduce`"""

from __future__ import annotations

import json
import math
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import click

from ..checker.findings import Finding
from ..checker.findings.finding import aligned
from ..checker.judgement import Status as Verdict
from ..checker.reducer import Reduction
from ..checker.reducer.command import CommandTest
from ..checker.reducing import reduce_failure
from ..checker.subject import Subject
from ..checker.targets import OUTSIDE_KINDS, load_function, outside_subjects, resolve
from ..interp.values import Value
from ..spec.errors import InputError
from ..spec.module import Module, size
from ..spec.operators import OperatorTable
from .arguments import gather_arguments
from .common import Status, json_option, operators_option, read_module

_INTERRUPTED = 130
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
        self.notes = f"{finding.title}: {finding.message}\n{aligned(finding.facts())}"
        self._take(finding.text, finding.nodes)

    def _take(self, text: str, nodes: int) -> None:
        self.text, self.nodes = text, nodes
        if self.output:
            unfinished = self.output.with_name(f".{self.output.name}.{os.getpid()}")
            try:
                unfinished.write_text(self.listing(), encoding="utf-8")
                unfinished.replace(self.output)
            finally:
                unfinished.unlink(missing_ok=True)
        if time.monotonic() - self._last_shown >= 1:
            self._last_shown = time.monotonic()
            click.echo(f"{nodes:,} nodes", err=True)

    def listing(self) -> str:
        """The notes are comments, so that the whole is a program."""
        comments = "".join(f"// {line}".rstrip() + "\n" for line in self.notes.strip().splitlines())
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
@click.option("--fault", metavar="NAME", help="The test is a seeded fault; `relayspec faults` lists them.")
@click.option("--subject", type=click.Choice(OUTSIDE_KINDS), help="PIPELINE names this compiler's passes.")
@click.option("--python", metavar="PATH", help="The Python that has TVM, for --subject relay.")
@click.option(
    "--command", "filter_", metavar="CMD", help="The test is a pass that reads and writes Relay text."
)
@click.option(
    "--predicate", metavar="FILE.py:NAME", help="A function that says whether a module still fails."
)
@click.option(
    "--test", metavar="'CMD {}'", help="A shell command, run on the candidate's path in place of {}."
)
@click.option("--match", metavar="REGEX", help="What the output of --test must go on containing.")
@click.option(
    "-i", "--input", "inputs", multiple=True, metavar="INPUT", help="An input to try first, as for `run`."
)
@click.option("--inexact", is_flag=True, help="A Python pass may change float rounding.")
@click.option("--seed", type=int, help="For the inputs that are drawn.")
@click.option("--seconds", type=_SECONDS, help="Stop after this long, with the best so far.")
@click.option("--timeout", type=_SECONDS, help="The seconds after which one run of the test is a hang.")
@click.option("-o", "--output", metavar="FILE", help="Keep the best program so far in this file.")
@json_option
@operators_option
@click.pass_context
def command(
    ctx: click.Context,
    /,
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
    destination = _destination(output, file)
    module = read_module(file, operators)
    module.typing  # noqa: B018
    best, interrupted = _Best(module, destination), False
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if given["test"] is not None or given["predicate"] is not None:
            _reduce_by_predicate(module, best, given)
        else:
            _reduce_by_subject(ctx, module, best, given)
    except KeyboardInterrupt:
        if best.text is None:
            raise
        interrupted = True
    finally:
        signal.signal(signal.SIGTERM, previous)
    best.report(as_json, interrupted)
    ctx.exit(_INTERRUPTED if interrupted else Status.FINDING)


def _check_options(given: dict[str, Any]) -> None:
    named = {name for name, value in given.items() if value not in (None, (), False)}
    tests = named & {"pipeline", "fault", "subject", "filter_", "predicate", "test"}
    if len(tests - {"pipeline"} if "subject" in tests else tests) != 1:
        raise click.UsageError(
            "give one test: PIPELINE, --fault, --subject, --command, --predicate or --test"
        )
    if "match" in named and "test" not in named:
        raise click.UsageError("--match goes with --test")
    if "python" in named and "subject" not in named:
        raise click.UsageError("--python goes with --subject relay")
    if tests & {"predicate", "test"} and named & {"inputs", "inexact"}:
        raise click.UsageError("--input and --inexact have no effect on --predicate or --test")
    if "predicate" in tests and "timeout" in named:
        raise click.UsageError("--timeout cannot stop a --predicate; run it as a --test command")
    if any(math.isnan(given[name]) for name in named & {"seconds", "timeout"}):
        raise click.UsageError("--seconds and --timeout take a number")


def _destination(output: str | None, file: str) -> Path | None:
    if output in (None, "-"):
        return None
    path = Path(str(output)).resolve()
    with suppress(OSError):
        if os.path.samestat(path.stat(), os.fstat(0) if file == "-" else os.stat(file)):
            raise InputError(f"{output} is the program itself, which is never overwritten; name another file")
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise InputError(f"cannot keep a program in {output}: it must be a file, in a folder that exists")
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


def _reduce_by_subject(ctx: click.Context, module: Module, best: _Best, given: dict[str, Any]) -> None:
    inputs = gather_arguments(module, given["inputs"], given["seed"]) if given["inputs"] else None
    limits = {
        "seconds": given["seconds"] or math.inf,
        "timeout": given["timeout"],
        "seed": given["seed"] or 0,
    }
    outcomes = []
    for subject in _subjects(given):
        found = reduce_failure(subject, module, best.take_finding, inputs=inputs, **limits)
        if isinstance(found, Finding):
            best.take_finding(found)
            return
        outcomes.append((subject.name, found))
    undecided = [
        (name, each) for name, each in outcomes if each.status not in (Verdict.PASSED, Verdict.PROVED)
    ]
    for name, each in undecided:
        click.echo(f"{name}: {each.status}: {each.reason}", err=True)
    if len(undecided) == len(outcomes):
        ctx.exit(Status.UNDECIDED)
    names = " or ".join(name for name, _ in outcomes)
    raise InputError(f"the program does not fail under {names}, so there is nothing to reduce")


def _subjects(given: dict[str, Any]) -> Sequence[Subject]:
    if given["fault"] is not None:
        from ..checker.faults import select

        return [select(given["fault"])]
    if given["filter_"] is not None:
        return outside_subjects("command", None, command=given["filter_"])
    if given["subject"] is not None:
        settings = {"python": given["python"]} if given["python"] else {}
        return outside_subjects(given["subject"], given["pipeline"], **settings)
    return [resolve(given["pipeline"], exact=not given["inexact"])]
