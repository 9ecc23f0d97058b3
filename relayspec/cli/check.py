"""`relayspec check`"""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from ..checker.campaign import Report, check
from ..checker.findings import save_known
from ..checker.findings.storage import require_writable, write_file
from ..checker.reports import as_html, as_junit, as_text
from ..checker.reports.terminal import printable
from ..checker.subject import Subject
from ..checker.targets import OUTSIDE_KINDS, outside_subjects, rebuild, resolve
from .common import json_option, load_operators

_INTERRUPTED = 130
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("pipeline", required=False)
@click.option("--seconds", type=click.FloatRange(min=0), help="Search for this long.  [default: 30]")
@click.option("--programs", type=click.IntRange(min=0), help="Try this many programs.")
@click.option("--max-findings", type=click.IntRange(min=1), help="Stop after this many findings.")
@click.option("--seed", type=int, default=0, show_default=True, help="Another seed gives other programs.")
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(min=0),
    default=1,
    show_default=True,
    help="Worker processes; 0 for none, to use a debugger.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on the workers of this dask scheduler.")
@click.option(
    "--fault", metavar="NAME", help="Check a seeded fault (see `relayspec faults`), until it is caught."
)
@click.option(
    "--subject",
    type=click.Choice([kind for kind in OUTSIDE_KINDS if kind != "command"]),
    help="Check TVM; PIPELINE then names its passes.",
)
@click.option("--python", metavar="PATH", help="The Python that has TVM 0.19, for --subject relay.")
@click.option(
    "--command", "shell_command", metavar="CMD", help="Check a command from Relay text to Relay text."
)
@click.option("--inexact", is_flag=True, help="Your pass may change float rounding and the sign of zero.")
@click.option("--prove", is_flag=True, help="Also validate each case for all inputs, with z3.")
@click.option("--features", metavar="A,B", help="Generate only these features; -A leaves one out.")
@click.option("--ops", metavar="A,B", help="Generate only these operators.")
@click.option(
    "--operators",
    "operator_files",
    metavar="FILE.py",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False),
    help="Add, and check, the operators that this Python file defines.",
)
@click.option(
    "--corpus", metavar="DIR", type=click.Path(exists=True), help="Also try, and mutate, these .relay files."
)
@click.option(
    "--reach", is_flag=True, help="Report what the programs executed, and what reached their results."
)
@click.option(
    "--patience",
    type=click.FloatRange(min=0, min_open=True),
    help="Seconds on one program that make a hang.  [default: 5]",
)
@click.option(
    "--memory",
    metavar="MB",
    type=click.IntRange(min=64),
    default=2048,
    show_default=True,
    help="What a worker may allocate.",
)
@click.option(
    "--save",
    metavar="DIR",
    default="relayspec-findings",
    show_default=True,
    help="Save each finding in a folder here.",
)
@click.option("--no-save", is_flag=True, help="Save no findings.")
@click.option(
    "--known",
    metavar="PATH",
    type=click.Path(exists=True),
    help="Fail only on findings that are not in this list.",
)
@click.option(
    "--write-known", metavar="FILE", type=_FILE, help="Write the list of what fails now, for --known."
)
@click.option("--html", metavar="FILE", type=_FILE, help="Write the report as a page.")
@click.option("--junit", metavar="FILE", type=_FILE, help="Write the report as JUnit XML.")
@json_option
@click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
def command(
    pipeline: str | None,
    fault: str | None,
    subject: str | None,
    python: str | None,
    shell_command: str | None,
    inexact: bool,
    operator_files: Sequence[str],
    max_findings: int | None,
    memory: int,
    save: str,
    no_save: bool,
    write_known: Path | None,
    html: Path | None,
    junit: Path | None,
    as_json: bool,
    quiet: bool,
    **settings: Any,
) -> None:
    """Generate programs, compare them before and after, and minimise what fails.

    PIPELINE is passes with commas between them. Yours is FILE.py:FUNCTION or MODULE:FUNCTION, from a
    module to a module. With no PIPELINE, every pass is checked, and random pipelines of them.

    \b
      relayspec check
      relayspec check anf,my_pass.py:simplify,dce --seconds 60 --jobs 4
      relayspec check --subject relax DeadCodeElimination
    """
    writers: list[tuple[Path | None, Callable[[Report], str]]] = [(junit, as_junit), (html, as_html)]
    for wanted in filter(None, (write_known, html, junit)):
        require_writable(wanted, directory=False)
    progress = _Progress()
    try:
        report = check(
            *_subjects(pipeline, fault, subject, python, shell_command, exact=not inexact),
            max_findings=max_findings or (1 if fault else None),
            operators=load_operators(operator_files),
            operator_files=operator_files,
            memory=memory << 20,
            save=None if no_save else save,
            progress=None if quiet else progress,
            **settings,
        )
    finally:
        progress.clear()
    try:
        if write_known:
            save_known([*report.findings, *report.known, *report.unchecked], write_known)
        for path, render in writers:
            if path:
                write_file(path, render(report))
    finally:
        click.echo(json.dumps(report.to_json(), indent=1) if as_json else as_text(report))
    sys.exit(_INTERRUPTED if report.interrupted and not report.findings else report.exit_status)


def _subjects(
    pipeline: str | None,
    fault: str | None,
    subject: str | None,
    python: str | None,
    shell_command: str | None,
    *,
    exact: bool,
) -> list[Subject]:
    if sum(each is not None for each in (fault, subject, shell_command)) > 1:
        raise click.UsageError("give only one of --fault, --subject and --command")
    if python is not None and subject != "relay":
        raise click.UsageError("--python goes with --subject relay")
    if fault is not None and pipeline is not None:
        raise click.UsageError("--fault takes no PIPELINE")
    if fault is not None:
        return [rebuild({"kind": "fault", "name": fault})]
    if shell_command is not None:
        return outside_subjects("command", pipeline, exact=exact, command=shell_command)
    if subject is not None:
        return outside_subjects(subject, pipeline, exact=exact, **({"python": python} if python else {}))
    return [] if pipeline is None else [resolve(pipeline, exact=exact)]


class _Progress:
    """One line that is rewritten on a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self.live = sys.stderr.isatty()
        self.interval = 0.2 if self.live else 5.0
        self.due = time.monotonic() + min(1.0, self.interval)
        self.announced: set[object] = set()

    def __call__(self, report: Report) -> None:
        for finding in report.findings:
            if (finding.signature, finding.minimised) not in self.announced:
                self.announced.add((finding.signature, finding.minimised))
                self.clear()
                state = f"minimised to {finding.nodes} nodes" if finding.minimised else "found"
                click.echo(printable(f"{report.seconds:.1f} s: {state}: {finding.title}"), err=True)
        if time.monotonic() >= self.due and report.programs:
            self.due = time.monotonic() + self.interval
            self.clear()
            line = f"{report.seconds:.0f} s: {report.programs:,} programs, {len(report.findings)} finding(s)"
            click.echo(line, err=True, nl=not self.live)

    def clear(self) -> None:
        if self.live:
            click.echo("\r\x1b[K", err=True, nl=False)
