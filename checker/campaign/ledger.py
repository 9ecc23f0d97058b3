"""The findings so far, one per cause, and which failures are still worth minimising."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Final, TypeAlias

from ..findings import Cause, Finding, storage
from ..subjects.subject import Kind

Signature: TypeAlias = tuple[str, Kind, str]

_WAITING_PER_SIGNATURE: Final = 12
_SECOND_CHANCES: Final = 3
_HURRIED_PER_SIGNATURE: Final = 3


class Ledger:
    """The first failure with a signature is always minimised. Later ones wait for time to spare.

    Until it is minimised, a first failure stands in as a finding, so that an interruption cannot lose it.
    """

    def __init__(self, directory: Path | None) -> None:
        self.directory = directory
        self.findings: list[Finding] = []
        self.stand_ins: dict[Signature, Finding] = {}
        self.seen: set[Signature] = set()
        self.waiting: dict[Signature, list[Finding]] = {}
        self.repeats: Counter[Signature] = Counter()
        self.hurried: Counter[Signature] = Counter()
        self.written: set[Path] = set()

    @property
    def causes(self) -> frozenset[Cause]:
        return frozenset(finding.cause for finding in self.findings)

    def explaining(self, failure: Finding) -> Finding | None:
        return next((each for each in self.findings if each.cause.explains(failure.cause)), None)

    def suspect(self, failure: Finding) -> bool:
        """Note a failure, and say whether it is to be minimised at once."""
        if self._is_settled(failure):
            return False
        if failure.signature not in self.seen:
            self.seen.add(failure.signature)
            return True
        queue = self.waiting.setdefault(failure.signature, [])
        queue.append(failure)
        queue.sort(key=self._promise)
        del queue[_WAITING_PER_SIGNATURE:]
        return False

    def _is_settled(self, failure: Finding) -> bool:
        """Minimising could not give it another cause."""
        known = self.explaining(failure)
        if known is not None and not failure.cause.needs:
            self.seen.add(failure.signature)
        return known is not None and not failure.cause.needs

    def _promise(self, failure: Finding) -> tuple[bool, int, int]:
        """Lowest for the failure that is likeliest to have a new cause."""
        return self.explaining(failure) is not None, self.repeats[failure.signature], failure.nodes

    def next_suspect(self, *, time_to_spare: bool) -> Finding | None:
        """Without time to spare, only one that no finding explains, and only a few per signature."""
        for queue in self.waiting.values():
            queue[:] = [failure for failure in queue if not self._is_settled(failure)]
        ready = [each for key, queue in self.waiting.items() if key not in self.stand_ins for each in queue]
        if not time_to_spare:
            hopeful = (each for each in ready if self.hurried[each.signature] < _HURRIED_PER_SIGNATURE)
            ready = [each for each in hopeful if self.explaining(each) is None]
        best = min(ready, key=self._promise, default=None)
        if best is not None:
            self.waiting[best.signature].remove(best)
            self.hurried[best.signature] += not time_to_spare
        return best

    def stand_in(self, failure: Finding) -> None:
        self.stand_ins[failure.signature] = self._save(failure)

    def withdraw(self, signature: Signature) -> None:
        if stand_in := self.stand_ins.pop(signature, None):
            self._unsave(stand_in)

    def reject(self, failure: Finding) -> Finding | None:
        """Drop a failure that was not confirmed. Another with its signature gets the chance, a few times."""
        signature = failure.signature
        self.withdraw(signature)
        self.repeats[signature] += 1
        if self.repeats[signature] > _SECOND_CHANCES or any(e.signature == signature for e in self.findings):
            return None
        if self.waiting.get(signature):
            return self.waiting[signature].pop(0)
        self.seen.discard(signature)
        return None

    def would_keep(self, finding: Finding) -> bool:
        """Whether it has a new cause, or shows a known cause more simply."""
        earlier = self.explaining(finding)
        if earlier is None:
            return True
        simpler = finding.obscurity < earlier.obscurity
        return earlier.cause == finding.cause and simpler and not earlier.known

    def record(self, finding: Finding) -> bool:
        """Keep a minimised finding in place of those that it explains. True if there were none."""
        if not self.would_keep(finding):
            self.repeats[finding.signature] += 1
            return False
        replaced = [each for each in self.findings if finding.cause.explains(each.cause)]
        found_after = min(each.seconds_to_find for each in (finding, *replaced))
        finding = replace(
            finding, seconds_to_find=found_after, known=finding.known or any(e.known for e in replaced)
        )
        self.findings = [each for each in self.findings if each not in replaced]
        self.findings.append(finding if finding.known else self._save(finding))
        for each in replaced:
            self._unsave(each)
        return not replaced

    def _save(self, finding: Finding) -> Finding:
        if self.directory is None:
            return finding
        if not (folder := storage.folder_for(finding, self.directory)).exists():
            self.written.add(folder)
        return replace(finding, folder=storage.save(finding, self.directory))

    def _unsave(self, finding: Finding) -> None:
        """Only a folder that this campaign wrote, and that no other finding of it has."""
        in_use = {each.folder for each in self.findings}
        if finding.folder in self.written and finding.folder not in in_use:
            self.written.remove(finding.folder)
            storage.discard(finding.folder)
