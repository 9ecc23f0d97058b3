"""What a check can conclude."""

from __future__ import annotations

import enum


class Status(enum.StrEnum):
    """From best to worst."""

    UNCHANGED = "unchanged"
    PROVED = "proved"
    PASSED = "passed"
    INCONCLUSIVE = "inconclusive"
    UNSUPPORTED = "unsupported"
    FAILED = "failed"
