"""Sorting failures into new findings, known ones and repeats, and choosing which to minimise next."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Final

from ..findings import Cause, Finding, Signature, group
from ..subjects.failure import Kind

_WAITING_PER_SIGNATURE: Final = 12
_REPEATS_WITHOUT_SPARE_TIME: Final = 3
_NOT_YET_CONFIRMED: Final = "the run ended before it was tried again"


class Triage:
    """A failure is `waiting`, then `in_progress`, and then one of the `findings`, a known one or a repeat.

    A failure *must* be minimised while no new finding has its signature, since the verdict depends on it.
    The others are minimised as time allows, in case they have another cause, or all of them if `thorough`.
    """

    def __init__(self, *, thorough: bool = False) -> None:
        self.thorough = thorough
        self.findings: dict[Cause, Finding] = {}
        self.known_causes: set[Cause] = set()
        self.waiting: defaultdict[Signature, list[Finding]] = defaultdict(list)
        self.in_progress: list[Finding] = []
        # The signatures of the failures that turned out to be new, and of those that turned out to be known.
        self.new_signatures: set[Signature] = set()
        self.known_signatures: set[Signature] = set()
        self.repeats: Counter[Signature] = Counter()

    @property
    def seen(self) -> frozenset[Signature]:
        return frozenset({*self.waiting, *self.known_signatures})

    @property
    def firm_causes(self) -> frozenset[Cause]:
        return frozenset(cause for cause, finding in self.findings.items() if _has_firm_cause(finding))

    def add_known(self, finding: Finding) -> None:
        self.known_causes.add(finding.cause)
        self.known_signatures.add(finding.signature)

    def add(self, failure: Finding) -> None:
        queue = self.waiting[failure.signature]
        if not self._is_repeat(failure):
            queue.append(failure)
        if not self._must_minimise(failure.signature):
            queue.sort(key=self._priority)
            del queue[_WAITING_PER_SIGNATURE:]

    def take(self, *, spare_time: bool, only_required: bool) -> Finding | None:
        """The failure to minimise next, if any is worth it."""
        ready: list[Finding] = []
        for signature, queue in self.waiting.items():
            queue[:] = [failure for failure in queue if not self._is_repeat(failure)]
            if self._awaits_first_result(signature):
                continue
            if self._must_minimise(signature) or (spare_time and not only_required):
                ready += queue
            elif not only_required and self.repeats[signature] < _REPEATS_WITHOUT_SPARE_TIME:
                ready += [failure for failure in queue if not self._resembles_a_finding(failure)]
        best = min(ready, key=self._priority, default=None)
        if best is not None:
            queue = self.waiting[best.signature]
            queue[:] = [failure for failure in queue if failure is not best]
            self.in_progress.append(best)
        return best

    def update(self, failure: Finding, minimised: Finding) -> None:
        """Put a minimised failure, which has yet to be confirmed, in the place of the original."""
        self.drop(failure)
        self.in_progress.append(minimised)

    def drop(self, failure: Finding) -> None:
        self.in_progress = [each for each in self.in_progress if each is not failure]

    def would_keep(self, finding: Finding) -> bool:
        """Whether it has a new cause, or shows the cause of a new finding more clearly."""
        if finding.minimised and finding.cause in self.known_causes:
            return False
        earlier = self._counterpart(finding)
        return earlier is None or finding.complexity < earlier.complexity

    def record(self, failure: Finding, finding: Finding) -> bool:
        """Take in what became of a failure. Returns whether the report has gained a finding."""
        self.drop(failure)
        before = len(group(self.findings.values()))
        is_known = finding.minimised and finding.cause in self.known_causes
        signatures = self.known_signatures if is_known else self.new_signatures
        signatures.update((failure.signature, finding.signature))
        if self.would_keep(finding):
            if earlier := self._counterpart(finding):
                del self.findings[earlier.cause]
                finding = replace(
                    finding, seconds_to_find=min(earlier.seconds_to_find, finding.seconds_to_find)
                )
            self.findings[finding.cause] = finding
        gained = len(group(self.findings.values())) > before
        self.repeats[failure.signature] += not gained
        return gained

    def new_findings(self, *, final: bool) -> list[Finding]:
        """The new findings, and a failure for each signature that has none yet.

        Until the `final` call, failures that will probably turn out to be known are left out.
        """
        open_failures: dict[Signature, Finding] = {}
        for failure in (*self.in_progress, *(each for queue in self.waiting.values() for each in queue)):
            signature = failure.signature
            if signature not in self.new_signatures and (final or signature not in self.known_signatures):
                open_failures.setdefault(signature, failure)
        unconfirmed = [
            replace(each, unconfirmed=each.unconfirmed or _NOT_YET_CONFIRMED)
            for each in open_failures.values()
            if not self._is_repeat(each)
        ]
        return group([*self.findings.values(), *unconfirmed])

    def _counterpart(self, finding: Finding) -> Finding | None:
        """The finding with its cause. Where that is in doubt, one per key and signature will do."""
        if finding.cause in self.findings or _has_firm_cause(finding):
            return self.findings.get(finding.cause)
        doubtful = (each for each in self.findings.values() if not _has_firm_cause(each))
        return next(
            (
                each
                for each in doubtful
                if (each.signature, each.cause.key) == (finding.signature, finding.cause.key)
            ),
            None,
        )

    def _must_minimise(self, signature: Signature) -> bool:
        return self.thorough or signature not in self.new_signatures

    def _awaits_first_result(self, signature: Signature) -> bool:
        is_sorted = signature in self.new_signatures or signature in self.known_signatures
        return not is_sorted and any(each.signature == signature for each in self.in_progress)

    def _is_repeat(self, failure: Finding) -> bool:
        """Whether we have its cause already, and minimising could not give it another."""
        if failure.cause.needs:
            return False
        is_error = failure.kind in (Kind.CRASH, Kind.INVALID)
        earlier = self.findings.get(failure.cause)
        return (earlier is not None and _has_firm_cause(earlier)) or (
            is_error and failure.cause in self.known_causes
        )

    def _resembles_a_finding(self, failure: Finding) -> bool:
        return any(cause.is_part_of(failure.cause) for cause in (*self.findings, *self.known_causes))

    def _priority(self, failure: Finding) -> tuple[bool, bool, int, int]:
        """Lowest for the failure that is likeliest to have a new cause."""
        optional = failure.signature in self.new_signatures
        return optional, self._resembles_a_finding(failure), self.repeats[failure.signature], failure.nodes


def _has_firm_cause(finding: Finding) -> bool:
    return finding.minimised and not finding.unconfirmed
