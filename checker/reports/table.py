"""The table of counts in a report."""

from __future__ import annotations

from collections.abc import Mapping

from ..compare.status import COUNTED, Status
from .tally import Tally


def campaign_table(rows: Mapping[str, Tally], total: Tally) -> list[list[str]]:
    """A header, a row for each subject, and their total."""
    always = (Status.UNCHANGED, Status.PASSED, Status.INCONCLUSIVE, Status.FAILED)
    columns = [status for status in COUNTED if status in always or total.verdicts[status]]

    def cells(name: str, row: Tally) -> list[str]:
        share = f"({row.changed / max(1, row.tried):.0%})"
        changed = f"{row.changed:,} {share:>6}"
        return [name, f"{row.tried:,}", changed, *(f"{row.verdicts[status]:,}" for status in columns)]

    lines = [cells(name, row) for name, row in rows.items()]
    return [
        ["pass", "tried", "changed", *columns],
        *lines,
        *([cells("total", total)] if len(rows) > 1 else []),
    ]


def watch_table(rows: Mapping[str, Tally], total: Tally) -> list[list[str]]:
    """The same for the passes that a watched program applied."""

    def cells(name: str, row: Tally) -> list[str]:
        counts = [row.tried, row.verdicts[Status.UNCHANGED], row.changed]
        counts += [row.verdicts[Status.PROVED], row.verdicts[Status.PASSED]]
        return [name, *(f"{count:,}" for count in (*counts, row.undecided, row.verdicts[Status.FAILED]))]

    header = ["pass", "applied", "unchanged", "changed", "proved", "passed", "undecided", "failed"]
    return [header, *(cells(name, row) for name, row in rows.items()), cells("total", total)]
