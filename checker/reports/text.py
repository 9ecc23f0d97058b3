"""Pieces of text that every kind of report uses."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final

from ..findings import Finding
from ..findings.replay_options import replay_command

_WIDEST_NAME: Final = 60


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


def aligned_table(rows: Sequence[Sequence[str]]) -> str:
    """A name that is too long for the first column gets a line of its own."""
    _, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    first = max(len(row[0]) for row in rows if len(row[0]) <= _WIDEST_NAME)
    names = (row[0].ljust(first) if len(row[0]) <= first else f"{row[0]}\n{' ' * first}" for row in rows)
    return "\n".join(
        "  ".join([name, *map(str.rjust, row[1:], widths)]) for name, row in zip(names, rows, strict=True)
    )
