"""Campaigns: checking subjects on many programs in worker processes, and minimising what fails."""

from ..reports.report import Report
from .entry import assert_sound, check
from .replaying import Replay, replay
from .validation import validate

__all__ = ["Replay", "Report", "assert_sound", "check", "replay", "validate"]
