"""A report as plain text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Final

from ..compare.status import COUNTED, Status
from ..findings import Finding
from ..findings.replay_options import replay_command

if TYPE_CHECKING:
    from .report import Report
    from .tally import Tally

_SHOWN_REASONS: Final = 8
_SHOWN_REASONS_PER_PASS: Final = 3


def as_text(report: Report) -> str:
    count = len(report.findings)
    sections = [
        f"--- finding {number} of {count} ---\n{finding}{replay_hint(finding)}"
        for number, finding in enumerate(report.findings, 1)
    ]
    sections += [
        _aligned(table(report)),
        "\n".join(remarks(report)),
        "\n".join(reach_lines(report.reach)),
    ]
    return printable("\n\n".join([*filter(None, sections), report.summary]))


def printable(text: str) -> str:
    """The text with its control characters escaped, so that it cannot drive a terminal or break XML."""
    return "".join(each if each.isprintable() or each in "\n\t" else ascii(each)[1:-1] for each in text)


def replay_hint(finding: Finding) -> str:
    """Where a finding is saved, as the command that replays it."""
    if finding.folder is None:
        return ""
    if command := replay_command(finding, finding.folder):
        return f"\n\nsaved: {command}"
    load = f"rs.load_findings({str(finding.folder)!r})[0]"
    return f"\n\nsaved; replay it from Python with your pass: rs.replay({load}, your_pass)"


def table(report: Report) -> list[list[str]]:
    """A header, a row for each subject, and their total."""
    if report.watched:
        return _table_of_applications(report)
    total = report.total
    always = (Status.UNCHANGED, Status.PASSED, Status.INCONCLUSIVE, Status.FAILED)
    columns = [status for status in COUNTED if status in always or total.verdicts[status]]

    def cells(name: str, row: Tally) -> list[str]:
        share = f"({row.changed / max(1, row.tried):.0%})"
        changed = f"{row.changed:,} {share:>6}"
        return [name, f"{row.tried:,}", changed, *(f"{row.verdicts[status]:,}" for status in columns)]

    rows = [cells(name, row) for name, row in report.rows.items()]
    return [
        ["pass", "tried", "changed", *columns],
        *rows,
        *([cells("total", total)] if len(rows) > 1 else []),
    ]


def _table_of_applications(report: Report) -> list[list[str]]:
    def cells(name: str, row: Tally) -> list[str]:
        counts = [row.tried, row.verdicts[Status.UNCHANGED], row.changed]
        counts += [row.verdicts[Status.PROVED], row.verdicts[Status.PASSED]]
        return [name, *(f"{count:,}" for count in (*counts, row.undecided, row.verdicts[Status.FAILED]))]

    header = ["pass", "applied", "unchanged", "changed", "proved", "passed", "undecided", "failed"]
    return [header, *(cells(name, row) for name, row in report.rows.items()), cells("total", report.total)]


def _reasons_by_pass(report: Report) -> Iterator[str]:
    for name, row in report.rows.items():
        reasons = row.reasons.most_common()
        for (_, reason), count in reasons[:_SHOWN_REASONS_PER_PASS]:
            yield f"undecided in {name}: {reason} ({count:,})"
        if others := len(reasons[_SHOWN_REASONS_PER_PASS:]):
            yield f"undecided in {name}: {others} rarer reasons, which the JSON lists"


def _reasons(report: Report) -> Iterator[str]:
    total = report.total
    reasons = total.reasons.most_common()
    ours = [each for each in reasons[_SHOWN_REASONS:] if each[0][1] in total.internal_errors]
    for (status, reason), count in reasons[:_SHOWN_REASONS] + ours:
        yield f"{status}: {reason} ({count:,})"
    if others := len(reasons[_SHOWN_REASONS:]) - len(ours):
        yield f"and {others} rarer reasons, which --json lists"
    for name, row in report.rows.items():
        if not row.changed and not report.shortfall(name) and report.given_programs is None:
            yield f"warning: {name} changed no program"


def remarks(report: Report) -> Iterator[str]:
    """The lines under the table: reasons, warnings, known findings and notes."""
    yield from _reasons_by_pass(report) if report.watched else _reasons(report)
    yield from (f"not enough checked: {reason}" for reason in report.shortfalls)
    for label, findings in (
        ("known", report.known),
        ("fixed", report.fixed),
        ("not checked", report.unchecked),
    ):
        yield from (f"{label}: {finding.cause}" for finding in findings)
    yield from report.notes


def reach_lines(reach: Mapping[str, Any] | None) -> Iterator[str]:
    if not reach:
        return

    def share(part: str, whole: str) -> str:
        return f"{reach[part] / max(1, reach[whole]):.0%} of {reach[whole]:,}"

    yield f"distinct programs: {share('distinct_programs', 'programs')}"
    yield f"nodes in a program, on average: {reach['mean_nodes']}"
    yield f"programs that returned: {share('returned', 'programs')}"
    yield f"parameters that influence the result: {share('parameters_influencing', 'parameters')}"
    yield f"bindings that influence the result: {share('bindings_influencing', 'bindings')}"
    yield f"writes that are later read: {share('writes_read', 'writes')}"
    for name in ("constructs", "dtypes"):
        yield f"{name} executed: {', '.join(f'{key} {count:,}' for key, count in reach[name].items())}"
    missed = ", ".join(reach["operators_not_reached"]) or "none"
    yield f"operators executed: {len(reach['operators'])}; not reached: {missed}"


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows)
