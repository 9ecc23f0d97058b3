"""`relayspec check`"""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from ..checker.campaign import Report, check
from ..checker.findings import known_list
from ..checker.findings.files import require_writable, write_file
from ..checker.reports import as_html, as_junit, as_text
from ..checker.reports.terminal import printable
from ..checker.subjects.loading import load_operators
from ..spec.module import Module
from .common import json_option, operator_files_option, read_module
from .exits import Exit
from .subjects import subject_options, take_subjects

_STANDARD_OUTPUT = Path("-")
_FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)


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
@subject_options
@click.option("--prove", is_flag=True, help="Also validate each case for all inputs, with z3.")
@click.option("--features", metavar="A,B", help="Generate only these features; -A leaves one out.")
@click.option("--ops", metavar="A,B", help="Generate only these operators.")
@operator_files_option("Add, and check, the operators that this Python file defines.")
@click.option(
    "--corpus",
    metavar="PATH",
    multiple=True,
    type=click.Path(exists=True, allow_dash=True),
    help="Also try, and mutate, this program or the .relay files in this folder.",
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
    corpus: Sequence[str],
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
    wanted = {_as_known: write_known, as_junit: junit, as_html: html}
    files = {render: path for render, path in wanted.items() if path and path != _STANDARD_OUTPUT}
    shown = [render for render, path in wanted.items() if path == _STANDARD_OUTPUT] + [_as_json] * as_json
    if len(shown) > 1:
        raise click.UsageError("only one report can go to standard output")
    for path in files.values():
        require_writable(path, directory=False)
    max_findings = max_findings or (1 if settings["fault"] else None)
    subjects, progress = take_subjects(settings), _Progress()
    try:
        # With no jobs a pass runs in this process, and may print.
        with redirect_stdout(sys.stderr if shown else sys.stdout):
            report = check(
                *subjects,
                corpus=[_piped(settings["operator_files"]) if each == "-" else each for each in corpus],
                max_findings=max_findings,
                memory=memory << 20,
                save=None if no_save else save,
                progress=None if quiet else progress,
                **settings,
            )
    finally:
        progress.clear()
    try:
        for render, path in files.items():
            write_file(path, render(report))
    finally:
        click.echo((shown[0] if shown else as_text)(report))
    sys.exit(Exit.INTERRUPTED if report.interrupted and not report.findings else report.exit_status)


def _piped(operator_files: Sequence[str]) -> Module:
    return read_module("-", load_operators(operator_files))


def _as_json(report: Report) -> str:
    return json.dumps(report.to_json(), indent=1)


def _as_known(report: Report) -> str:
    return known_list([*report.findings, *report.known, *report.unchecked])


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
            line = f"{report.seconds:.0f} s, programs: {report.programs:,}, findings: {len(report.findings)}"
            click.echo(line, err=True, nl=not self.live)

    def clear(self) -> None:
        if self.live:
            click.echo("\r\x1b[K", err=True, nl=False)
