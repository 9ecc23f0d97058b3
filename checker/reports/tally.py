"""The counts in one row of a report."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ..compare.status import Status
from ..properties.outcome import Outcome

_DECIDED = (Status.UNCHANGED, Status.PROVED, Status.PASSED, Status.FAILED)


@dataclass
class Tally:
    """`reasons` says why programs were inconclusive or unsupported, and `examples` has one such for each.

    `seconds` is summed over the workers.
    """

    verdicts: Counter[Status] = field(default_factory=Counter)
    reasons: Counter[tuple[Status, str]] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    changed: int = 0
    seconds: float = 0.0

    @property
    def tried(self) -> int:
        return self.verdicts.total()

    @property
    def decided(self) -> int:
        return sum(self.verdicts[each] for each in _DECIDED)

    def add(self, outcome: Outcome) -> None:
        agrees = outcome.status in (Status.PASSED, Status.PROVED)
        self.verdicts[Status.UNCHANGED if agrees and not outcome.changed else outcome.status] += 1
        self.changed += outcome.changed
        if outcome.reason:
            self.reasons[outcome.status, outcome.reason] += 1

    def retract(self, reason: str) -> None:
        """Count a failure that could not be confirmed as inconclusive."""
        self.verdicts[Status.FAILED] -= 1
        self.add(Outcome(Status.INCONCLUSIVE, reason))

    def merge(self, other: Tally) -> None:
        self.verdicts += other.verdicts
        self.reasons += other.reasons
        self.examples = other.examples | self.examples
        self.changed += other.changed
        self.seconds += other.seconds

    def to_json(self) -> dict[str, Any]:
        reasons = [
            {"verdict": status, "reason": reason, "programs": count, "example": self.examples.get(reason)}
            for (status, reason), count in self.reasons.most_common()
        ]
        verdicts = {status.value: self.verdicts[status] for status in Status}
        seconds = round(self.seconds, 3)
        return {
            "tried": self.tried,
            "changed": self.changed,
            **verdicts,
            "seconds": seconds,
            "reasons": reasons,
        }
