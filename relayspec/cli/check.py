"""`relayspec check`"""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import click

from ..checker.campaign import Report, check
from ..checker.reports.text import printable
from ..checker.subjects.loading import load_operators
from ..frontends.loading import RelaxInput
from ..spec.module import Module
from .common import memory_option, operator_files_option, read_input
from .reporting import Destinations, report_options
from .subjects import subject_files, subject_options, take_subjects


@click.command()
@click.argument("pipeline", required=False)
@click.option("--seconds", type=click.FloatRange(min=0), help="Search for this long.  [default: 30]")
@click.option("--programs", type=click.IntRange(min=0), help="Try this many programs.")
@click.option("--max-findings", type=click.IntRange(min=1), help="Stop after this many findings.")
@click.option(
    "--min-changed",
    metavar="N",
    type=click.IntRange(min=0),
    default=0,
    help="Exit with status 3 if a pass changed fewer programs than this.",
)
@click.option("--seed", type=int, default=0, show_default=True, help="Another seed gives other programs.")
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(min=0),
    help="Worker processes; 0 for none, to use a debugger.  [default: one per core]",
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
    "--state",
    metavar="FILE",
    type=click.Path(dir_okay=False),
    help="Keep what the search learns in this file, and start from it.",
)
@click.option(
    "--reach", is_flag=True, help="Report what the programs executed, and what reached their results."
)
@click.option(
    "--patience",
    type=click.FloatRange(min=0, min_open=True),
    help="Seconds on one program that make a hang.  [default: 5]",
)
@memory_option(default=2048)
@report_options
@click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
def command(
    corpus: Sequence[str], max_findings: int | None, memory: int, quiet: bool, **settings: Any
) -> None:
    """Generate programs, compare them before and after, and minimise what fails.

    PIPELINE is passes with commas between them. Yours is FILE.py:FUNCTION or MODULE:FUNCTION, from a
    module to a module. With no PIPELINE, every pass is checked, and random pipelines of them.

    \b
      relayspec check
      relayspec check anf,my_pass.py:simplify,dce --seconds 60 --jobs 4
      relayspec check --subject relax DeadCodeElimination
    """
    destinations = Destinations.take(settings)
    inputs = [*corpus, *settings["operator_files"], *subject_files(settings)]
    max_findings = max_findings or (1 if settings["fault"] else None)
    subjects, progress = take_subjects(settings), Progress()
    destinations.require_usable(inputs)
    try:
        # With no jobs a pass runs in this process, and may print.
        with redirect_stdout(sys.stderr if destinations.uses_standard_output else sys.stdout):
            report = check(
                *subjects,
                corpus=[_piped(settings["operator_files"]) if each == "-" else each for each in corpus],
                max_findings=max_findings,
                memory=memory << 20,
                save=destinations.save,
                known=destinations.known,
                minimise_all=destinations.write_known is not None,
                progress=None if quiet else progress,
                **settings,
            )
    finally:
        progress.clear()
    destinations.finish(report)


def _piped(operator_files: Sequence[str]) -> Module | RelaxInput:
    return read_input("-", load_operators(operator_files))


class Progress:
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
