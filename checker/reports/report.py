"""What a campaign found, and how hard it looked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Final

from ..findings import Finding
from ..findings.finding import own_versions
from .tally import Tally

FORMAT: Final = "relayspec-report"
VERSION: Final = 1


@dataclass(frozen=True, kw_only=True, repr=False)
class Report:
    """`findings` are the new ones, the clearest first.

    Of a list of known findings, `known` still fail, `fixed` no longer do, and `unchecked` could not be tried.
    `rows` has the counts by subject. `notes` says what else a reader should know.
    """

    findings: Sequence[Finding] = ()
    known: Sequence[Finding] = ()
    fixed: Sequence[Finding] = ()
    unchecked: Sequence[Finding] = ()
    rows: Mapping[str, Tally] = field(default_factory=dict)
    seed: int = 0
    seconds: float = 0.0
    interrupted: bool = False
    notes: Sequence[str] = ()
    reach: Mapping[str, Any] | None = None

    @property
    def total(self) -> Tally:
        total = Tally()
        for row in self.rows.values():
            total.merge(row)
        return total

    @property
    def programs(self) -> int:
        return self.total.tried

    @property
    def exit_status(self) -> int:
        """1 for a new finding, 3 if nothing could be decided, else 0."""
        return 1 if self.findings else 0 if self.total.decided else 3

    @property
    def summary(self) -> str:
        effort = (
            f"{self.programs:,} program{'s' * (self.programs != 1)}, {self.seconds:.1f} s, seed {self.seed}"
        )
        count, new = len(self.findings), " new" if self.known else ""
        verdict = f"{count or 'no'}{new} finding{'' if count == 1 else 's'}"
        parts = ["nothing could be decided" if self.exit_status == 3 else verdict]
        listed = {"known": self.known, "fixed": self.fixed, "known but not checked": self.unchecked}
        parts += [f"{len(findings)} {label}" for label, findings in listed.items() if findings]
        return f"{'interrupted: ' * self.interrupted}{', '.join(parts)} ({effort})"

    def to_json(self) -> dict[str, Any]:
        lists = {
            "findings": self.findings,
            "known": self.known,
            "fixed": self.fixed,
            "unchecked": self.unchecked,
        }
        return {
            "format": FORMAT,
            "version": VERSION,
            "exit_status": self.exit_status,
            "seed": self.seed,
            "seconds": round(self.seconds, 3),
            "programs": self.programs,
            "interrupted": self.interrupted,
            **{name: [_entry(finding) for finding in findings] for name, findings in lists.items()},
            "subjects": {name: row.to_json() for name, row in self.rows.items()},
            "notes": list(self.notes),
            "reach": self.reach,
            "versions": own_versions(),
        }

    def __str__(self) -> str:
        from . import as_text

        return as_text(self)

    def __repr__(self) -> str:
        return f"<Report: {self.summary}>"


def _entry(finding: Finding) -> dict[str, Any]:
    return {**finding.to_json(), "folder": finding.folder and str(finding.folder)}
