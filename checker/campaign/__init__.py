"""Campaigns: many programs through subjects, in worker processes, with failures minimised and grouped."""

from .entry import Replay, assert_sound, check, replay
from .report import Report

__all__ = ["Replay", "Report", "assert_sound", "check", "replay"]
