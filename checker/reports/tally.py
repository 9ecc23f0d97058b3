"""The counts in one row of a report."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Final

from ..compare.status import COUNTED, Status
from ..properties.outcome import Outcome

_UNDECIDED: Final = (Status.INCONCLUSIVE, Status.UNSUPPORTED)
# Among fewer programs than this, a majority of undecided ones may be chance.
_ENOUGH_FOR_A_MAJORITY: Final = 10


@dataclass
class Tally:
    """`reasons` says why programs were inconclusive or unsupported, and `examples` has one such for each.

    `changed_undecided` counts the changed programs among them. `internal_errors` are the reasons that are
    relayspec's own failures. `seconds` is summed over the workers. In `lets_only` of the changed programs
    no call or construct changed. `unreached_lines` are those of a Python pass that were not seen to run.
    """

    verdicts: Counter[Status] = field(default_factory=Counter)
    reasons: Counter[tuple[Status, str]] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    internal_errors: Counter[str] = field(default_factory=Counter)
    changed: int = 0
    changed_undecided: int = 0
    lets_only: int = 0
    seconds: float = 0.0
    unreached_lines: list[str] = field(default_factory=list)

    @property
    def rewritten(self) -> int:
        return self.changed - self.lets_only

    @property
    def tried(self) -> int:
        return self.verdicts.total()

    @property
    def undecided(self) -> int:
        return sum(self.verdicts[status] for status in _UNDECIDED)

    @property
    def shortfall(self) -> str | None:
        """Why these counts say too little about the subject, if they do."""
        if not self.tried:
            return "no program was tried"
        for undecided, total, which in (
            (self.undecided, self.tried, "programs"),
            (self.changed_undecided, self.changed, "programs that it changed"),
        ):
            if 0 < undecided == total or (total >= _ENOUGH_FOR_A_MAJORITY and 2 * undecided > total):
                return f"{undecided:,} of the {total:,} {which} could not be decided"
        return None

    def add(self, outcome: Outcome) -> None:
        agrees = outcome.status in (Status.PASSED, Status.PROVED)
        self.verdicts[Status.UNCHANGED if agrees and not outcome.changed else outcome.status] += 1
        self.changed += outcome.changed
        self.changed_undecided += outcome.changed and outcome.status in _UNDECIDED
        if outcome.reason:
            self.reasons[outcome.status, outcome.reason] += 1
        if outcome.internal_error:
            self.internal_errors[outcome.reason] += 1

    def retract(self, reason: str) -> None:
        """Count one of the failed programs as inconclusive."""
        self.verdicts[Status.FAILED] -= 1
        self.add(Outcome(Status.INCONCLUSIVE, reason))

    def merge(self, other: Tally) -> None:
        self.verdicts += other.verdicts
        self.reasons += other.reasons
        self.examples = other.examples | self.examples
        self.internal_errors += other.internal_errors
        self.changed += other.changed
        self.changed_undecided += other.changed_undecided
        self.lets_only += other.lets_only
        self.seconds += other.seconds

    def to_json(self) -> dict[str, Any]:
        reasons = [
            {"verdict": status, "reason": reason, "programs": count, "example": self.examples.get(reason)}
            for (status, reason), count in self.reasons.most_common()
        ]
        verdicts = {status.value: self.verdicts[status] for status in COUNTED}
        seconds = round(self.seconds, 3)
        return {
            "tried": self.tried,
            "changed": self.changed,
            "rewritten": self.rewritten,
            **verdicts,
            "changed_undecided": self.changed_undecided,
            "internal_errors": self.internal_errors.total(),
            "seconds": seconds,
            "reasons": reasons,
            "unreached_lines": self.unreached_lines,
        }
