"""Gathering the verdicts of a watched run into a report. This needs no TVM."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ..compilers.relax.names import PREFIX
from ..findings import Finding, flatten, group
from ..findings.storage import FindingsDirectory
from ..properties.outcome import Outcome
from ..reports.report import Report
from ..reports.tally import Tally
from .judging import Judged, is_listed_as


class Collector:
    """Findings are saved under `save` as they come. Those with the cause of a `known` one are left out."""

    def __init__(self, known: Sequence[Finding] = (), save: Path | None = None) -> None:
        self.listed = flatten(known)
        self.directory = FindingsDirectory(save) if save else None
        self.rows: defaultdict[str, Tally] = defaultdict(Tally)
        self.new: dict[object, Finding] = {}
        self.failures: list[Finding] = []
        # Each pass with the places where all its applications were right, or not.
        self.was_right: dict[tuple[str, str], bool] = {}
        self.notes: list[str] = []
        self.start = time.monotonic()

    def add(self, verdicts: Iterable[Judged]) -> None:
        count = len(self.new)
        for each in verdicts:
            row, place = self.rows[PREFIX + each.name], (PREFIX + each.name, each.origin)
            row.add(Outcome(each.status, each.reason, each.changed, internal_error=each.internal_error))
            row.seconds += each.seconds
            self.was_right[place] = self.was_right.get(place, True) and not (each.reason or each.finding)
            if each.reason:
                row.examples.setdefault(each.reason, each.origin)
            if finding := each.finding:
                self.failures.append(finding)
                if not any(is_listed_as(finding, entry) for entry in self.listed):
                    found = replace(finding, seconds_to_find=time.monotonic() - self.start)
                    self.new.setdefault((finding.cause, finding.origin), found)
        if self.directory and len(self.new) > count:
            self.directory.update(group(self.new.values()), final=False)

    def report(self, *, interrupted: bool = False) -> Report:
        """The final report."""
        findings, notes = group(self.new.values()), list(self.notes)
        if self.directory:
            findings = self.directory.update(findings, final=True)
            notes += self.directory.errors
        known, fixed, unchecked = [], [], []
        for entry in (replace(each, known=True) for each in self.listed):
            if any(is_listed_as(failure, entry) for failure in self.failures):
                known.append(entry)
            elif self.was_right.get((entry.guilty, entry.origin)):
                fixed.append(entry)
            else:
                unchecked.append(entry)
        return Report(
            findings=findings,
            known=known,
            fixed=fixed,
            unchecked=unchecked,
            rows=dict(sorted(self.rows.items())),
            seconds=time.monotonic() - self.start,
            interrupted=interrupted,
            notes=notes,
            watched=True,
        )
