"""The result of a run: its findings, its counts and its exit status."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Final

from ..findings import Finding
from ..findings.finding import own_versions
from .table import campaign_table, watch_table
from .tally import Tally
from .text import aligned_table, printable, reach_lines, replay_hint

FORMAT: Final = "relayspec-report"
VERSION: Final = 1

_SHOWN_REASONS: Final = 8
_SHOWN_REASONS_PER_PASS: Final = 3


@dataclass(frozen=True, kw_only=True, repr=False)
class Report:
    """`findings` are the new ones, the clearest first.

    Of a list of known findings, `known` still fail, `fixed` no longer do, and `unchecked` could not be tried.
    `rows` has the counts by subject. `errors` says why the run ended early, and `notes` what else a reader
    should know. Each subject had to change `min_changed` programs. A `watched` run counts the passes that
    other code applied.
    """

    findings: Sequence[Finding] = ()
    known: Sequence[Finding] = ()
    fixed: Sequence[Finding] = ()
    unchecked: Sequence[Finding] = ()
    rows: Mapping[str, Tally] = field(default_factory=dict)
    seed: int = 0
    seconds: float = 0.0
    interrupted: bool = False
    min_changed: int = 0
    watched: bool = False
    errors: Sequence[str] = ()
    notes: Sequence[str] = ()
    reach: Mapping[str, Any] | None = None
    # How many programs `validate` was given. Its rows count their steps, and each step must be decided.
    given_programs: int | None = None

    @property
    def total(self) -> Tally:
        total = Tally()
        for row in self.rows.values():
            total.merge(row)
        return total

    @property
    def programs(self) -> int:
        return self.total.tried if self.given_programs is None else self.given_programs

    def shortfall(self, name: str) -> str | None:
        """Why one row is no evidence that its subject is right, if it is none."""
        row = self.rows[name]
        if errors := row.internal_errors.total():
            return f"relayspec itself failed on {_counted(errors, 'program')}"
        if row.changed < self.min_changed:
            return f"it changed {_counted(row.changed, 'program')}, and had to change {self.min_changed:,}"
        if self.given_programs is not None and row.undecided:
            return f"{_counted(row.undecided, 'step')} could not be decided"
        return row.shortfall

    @property
    def shortfalls(self) -> list[str]:
        """Each reason why the run checked too little to count as a success."""
        if not self.rows:
            return [*self.errors, "no pass was applied"]
        if self.watched:
            # Which passes run, and on what, is not the user's choice, so the run is judged as a whole.
            return [*self.errors, *filter(None, [self.total.shortfall])]
        return [
            *self.errors,
            *(f"{name}: {reason}" for name in self.rows if (reason := self.shortfall(name))),
        ]

    @property
    def exit_status(self) -> int:
        """1 for a new finding, 3 if too little was checked, else 0."""
        return 1 if self.findings else 3 if self.shortfalls else 0

    @property
    def summary(self) -> str:
        total, count = self.total, len(self.findings)
        parts = [f"{count or 'no'}{' new' if self.known else ''} finding{'' if count == 1 else 's'}"]
        if self.exit_status == 3:
            parts = [
                "nothing could be decided" if total.undecided == total.tried else "too little was checked"
            ]
        if not count and not total.changed and total.undecided < total.tried:
            parts.append("no program was changed, so no rewrite was checked")
        listed = {"known": self.known, "fixed": self.fixed, "known but not checked": self.unchecked}
        parts += [f"{len(findings)} {label}" for label, findings in listed.items() if findings]
        counts = f"{_counted(self.programs, 'program')}, {self.seconds:.1f} s, seed {self.seed}"
        if self.watched:
            decided = f"{total.changed - total.changed_undecided:,} of those decided"
            counts = f"{_counted(total.tried, 'application')}, {total.changed:,} changed, {decided}"
        return f"{'interrupted: ' * self.interrupted}{', '.join(parts)} ({counts})"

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
            "shortfalls": self.shortfalls,
            "notes": list(self.notes),
            "reach": self.reach,
            "versions": own_versions(),
        }

    def table(self) -> list[list[str]]:
        return (watch_table if self.watched else campaign_table)(self.rows, self.total)

    def _reasons_by_pass(self) -> Iterator[str]:
        for name, row in self.rows.items():
            reasons = row.reasons.most_common()
            for (status, reason), count in reasons[:_SHOWN_REASONS_PER_PASS]:
                yield f"{'proved' if status == 'proved' else 'undecided'} in {name}: {reason} ({count:,})"
            if others := len(reasons[_SHOWN_REASONS_PER_PASS:]):
                yield f"undecided in {name}: {others} rarer reasons, which the JSON lists"

    def _reasons(self) -> Iterator[str]:
        total = self.total
        reasons = total.reasons.most_common()
        always_shown = [
            ((status, reason), count)
            for (status, reason), count in reasons[_SHOWN_REASONS:]
            if status == "proved" or reason in total.internal_errors
        ]
        for (status, reason), count in reasons[:_SHOWN_REASONS] + always_shown:
            yield f"{status}: {reason} ({count:,})"
        if others := len(reasons[_SHOWN_REASONS:]) - len(always_shown):
            yield f"and {others} rarer reasons, which --json lists"
        for name, row in self.rows.items():
            if not row.changed and not self.shortfall(name) and self.given_programs is None:
                yield f"warning: {name} changed no program"

    def remarks(self) -> Iterator[str]:
        """The lines under the table: reasons, warnings, known findings and notes."""
        yield from self._reasons_by_pass() if self.watched else self._reasons()
        yield from (f"not enough checked: {reason}" for reason in self.shortfalls)
        for label, findings in (
            ("known", self.known),
            ("fixed", self.fixed),
            ("not checked", self.unchecked),
        ):
            yield from (f"{label}: {finding.cause}" for finding in findings)
        yield from self.notes

    def __str__(self) -> str:
        count = len(self.findings)
        sections = [
            f"--- finding {number} of {count} ---\n{finding}{replay_hint(finding)}"
            for number, finding in enumerate(self.findings, 1)
        ]
        sections += [
            aligned_table(self.table()),
            "\n".join(self.remarks()),
            "\n".join(reach_lines(self.reach)),
        ]
        return printable("\n\n".join([*filter(None, sections), self.summary]))

    def __repr__(self) -> str:
        return f"<Report: {self.summary}>"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _entry(finding: Finding) -> dict[str, Any]:
    return {**finding.to_json(), "folder": finding.folder and str(finding.folder)}
