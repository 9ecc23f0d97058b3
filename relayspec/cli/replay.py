"""`relayspec replay`"""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from ..checker.campaign.replaying import CodeNotNamed, Replay, replay
from ..checker.findings import Finding, load_findings
from ..checker.findings.replay_options import declared_exactness
from ..checker.reports.text import printable
from ..checker.subjects.loading import load_operators
from ..spec.errors import InputError
from .common import json_option, operator_files_option
from .exits import Exit
from .subjects import subject_options, take_subjects


@click.command()
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@click.option("--pipeline", metavar="PIPELINE", help="The passes to run, as for `relayspec check`.")
@subject_options
@operator_files_option("Add the operators that this Python file defines.")
@json_option
def command(paths: Sequence[Path], operator_files: Sequence[str], as_json: bool, **given: Any) -> None:
    """Run saved findings again.

    PATH is a finding's folder, a directory of those, or a list of known findings. The exit status is 1 if
    one still fails.

    Only relayspec's passes, TVM's, and the code that you name here are run. For a finding that needs other
    code, this prints the command that names it, and exits with 2.
    """
    findings = [finding for path in paths for finding in load_findings(path)]
    if not findings:
        raise InputError(f"there is no finding in {', '.join(map(str, paths))}")
    if given["subject"] and not given["pipeline"]:
        raise click.UsageError("--subject needs --pipeline here")
    if not given["exact"] and not given["inexact"]:
        declared = set(map(declared_exactness, findings))
        given["exact"], given["inexact"] = declared == {True}, declared == {False}
    target = next(iter(take_subjects(given)), None)
    operators = load_operators(operator_files) if operator_files else None
    outcomes = []
    for finding in findings:
        try:
            outcome = replay(finding, target, operators=operators)
        except CodeNotNamed as error:
            outcome = Replay("not run", reason=str(error))
        outcomes.append(outcome)
        if not as_json:
            text = printable(_as_text(finding, outcome, in_full=len(findings) == 1))
            click.echo(text, err=outcome.status == "not run")
    if as_json:
        entries = list(map(_as_json, findings, outcomes))
        click.echo(json.dumps({"format": "relayspec-replay", "version": 1, "findings": entries}, indent=1))
    statuses = {outcome.status for outcome in outcomes}
    if any(outcome.now for outcome in outcomes):
        sys.exit(Exit.FINDING)
    sys.exit(
        Exit.BAD_INPUT if "not run" in statuses else Exit.OK if statuses == {"fixed"} else Exit.UNDECIDED
    )


def _as_text(finding: Finding, outcome: Replay, *, in_full: bool) -> str:
    line = f"{outcome.status}: {finding.folder or finding.cause}"
    if outcome.now:
        return f"{line}\n\n{outcome.now}" if in_full else f"{line}: {outcome.now.title}"
    return f"{line}: {outcome.reason}" if outcome.reason else line


def _as_json(finding: Finding, outcome: Replay) -> dict[str, Any]:
    return {
        "status": outcome.status,
        "reason": outcome.reason,
        "cause": str(finding.cause),
        "folder": finding.folder and str(finding.folder),
        "now": outcome.now and outcome.now.to_json(),
    }
