"""`relayspec replay`"""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from ..checker.campaign import Replay, replay
from ..checker.findings import Finding, load_findings
from ..checker.reports.terminal import printable
from ..checker.subjects.loading import load_operators
from ..spec.errors import InputError
from .common import json_option, operator_files_option
from .exits import Exit


@click.command()
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@click.option("--pipeline", metavar="PIPELINE", help="Use these passes in place of the stored ones.")
@operator_files_option("Use these operators in place of the stored files.")
@json_option
def command(
    paths: Sequence[Path], pipeline: str | None, operator_files: Sequence[str], as_json: bool
) -> None:
    """Run saved findings again.

    PATH is a finding's folder, a directory of those, or a list of known findings. The exit status is 1 if
    one still fails. This runs the code or command that a finding names, so replay only those you trust.
    """
    findings = [finding for path in paths for finding in load_findings(path)]
    if not findings:
        raise InputError(f"there is no finding in {', '.join(map(str, paths))}")
    operators = load_operators(operator_files) if operator_files else None
    outcomes = []
    for finding in findings:
        outcome = replay(finding, pipeline, operators=operators)
        outcomes.append(outcome)
        if not as_json:
            click.echo(printable(_as_text(finding, outcome, in_full=len(findings) == 1)))
    if as_json:
        entries = list(map(_as_json, findings, outcomes))
        click.echo(json.dumps({"format": "relayspec-replay", "version": 1, "findings": entries}, indent=1))
    if any(outcome.now for outcome in outcomes):
        sys.exit(Exit.FINDING)
    sys.exit(Exit.OK if all(outcome.status == "fixed" for outcome in outcomes) else Exit.UNDECIDED)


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
