"""Campaigns: many programs through subjects, in worker processes, with failures minimised and grouped."""

from ..reports.report import Report
from .entry import Replay, assert_sound, check, replay

__all__ = ["Replay", "Report", "assert_sound", "check", "replay"]
