"""What a check can conclude, and why a run may not count towards it."""

from __future__ import annotations

import enum


class Status(enum.StrEnum):
    """From best to worst.

    Comparing two programs gives `PROVED`, `PASSED`, `INCONCLUSIVE`, `DIFFERS` or `INVALID`. A campaign counts
    the last two, with crashes and hangs, as `FAILED`.
    """

    UNCHANGED = "unchanged"
    PROVED = "proved"
    PASSED = "passed"
    INCONCLUSIVE = "inconclusive"
    UNSUPPORTED = "unsupported"
    DIFFERS = "differs"
    INVALID = "invalid"
    FAILED = "failed"

    def __repr__(self) -> str:
        return repr(self.value)


# The columns of a campaign's report.
COUNTED = tuple(each for each in Status if each not in (Status.DIFFERS, Status.INVALID))


class Skip(enum.StrEnum):
    """Why a run on one input could not have shown a difference."""

    SOURCE_TRAPPED = "the source trapped"
    SOURCE_OUT_OF_FUEL = "the source ran out of fuel"
    SOURCE_OVER_LIMIT = "the source passed a limit on size or memory"
    TARGET_OUT_OF_FUEL = "the target ran out of fuel"
    TARGET_OVER_LIMIT = "the target passed a limit on size or memory"
    TARGET_TOO_SLOW = "a kernel of the target is too slow to interpret"
    NOT_A_NUMBER = "both results are NaN"
    ROUNDING = "rounding decides the result"
    NO_DERIVATIVE = "the derivative is not finite"
    UNKNOWN_DERIVATIVE = "finite differences cannot find an operator's derivative here"
    GRADIENT_OVERFLOWS = "the gradient is not finite, perhaps only through an overflow"

    def __repr__(self) -> str:
        return repr(self.value)
