"""A report as plain text."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Final

from ..findings import Finding
from ..judgement import Status

if TYPE_CHECKING:
    from ..campaign.report import Report
    from ..campaign.tally import Tally

_SHOWN_REASONS: Final = 8


def as_text(report: Report) -> str:
    count = len(report.findings)
    sections = [
        f"--- finding {number} of {count} ---\n{finding}{replay_hint(finding)}"
        for number, finding in enumerate(report.findings, 1)
    ]
    sections += [
        _aligned(table(report)),
        "\n".join(remarks(report)),
        "\n".join(reach_lines(report.reach or {})),
    ]
    return printable("\n\n".join([*filter(None, sections), report.summary]))


def printable(text: str) -> str:
    """A subject's message, or a name in a program, must not be able to drive a terminal or break XML."""
    return "".join(each if each.isprintable() or each in "\n\t" else ascii(each)[1:-1] for each in text)


def replay_hint(finding: Finding) -> str:
    return f"\n\nsaved: relayspec replay {shlex.quote(str(finding.folder))}" if finding.folder else ""


def table(report: Report) -> list[list[str]]:
    """A header, a row for each subject, and their total."""
    total = report.total
    always = (Status.PASSED, Status.INCONCLUSIVE, Status.FAILED)
    columns = [status for status in Status if status in always or total.verdicts[status]]

    def cells(name: str, row: Tally) -> list[str]:
        changed = f"{row.changed:,} ({row.changed / row.tried:4.0%})" if row.tried else "0"
        return [name, f"{row.tried:,}", changed, *(f"{row.verdicts[status]:,}" for status in columns)]

    rows = [cells(name, row) for name, row in report.rows.items()]
    return [
        ["pass", "tried", "changed", *columns],
        *rows,
        *([cells("total", total)] if len(rows) > 1 else []),
    ]


def remarks(report: Report) -> Iterator[str]:
    """What the table does not show."""
    reasons = report.total.reasons.most_common()
    ours = [each for each in reasons[_SHOWN_REASONS:] if "failed" in each[0][1]]
    for (status, reason), count in reasons[:_SHOWN_REASONS] + ours:
        yield f"{status}: {reason} ({count:,})"
    if others := len(reasons[_SHOWN_REASONS:]) - len(ours):
        yield f"and {others} rarer reasons, which --json lists"
    for name, row in report.rows.items():
        if not row.decided:
            yield f"warning: nothing was decided about {name}"
        elif not row.changed:
            yield f"warning: {name} changed no program"
    for label, findings in (
        ("known", report.known),
        ("fixed", report.fixed),
        ("not checked", report.unchecked),
    ):
        yield from (f"{label}: {finding.cause}" for finding in findings)
    yield from report.notes


def reach_lines(reach: Mapping[str, Any]) -> Iterator[str]:
    for name, value in reach.items():
        if isinstance(value, Mapping):
            value = ", ".join(f"{key} {_number(each)}" for key, each in value.items())
        elif isinstance(value, list | tuple):
            value = ", ".join(map(str, value)) or "none"
        yield f"{name.replace('_', ' ')}: {_number(value)}"


def _number(value: Any) -> str:
    return (
        f"{value:.0%}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else str(value)
    )


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows)
