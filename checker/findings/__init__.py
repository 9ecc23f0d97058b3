"""Findings: what they hold, how they are grouped, and how they are stored."""

from .cause import Cause
from .finding import Finding
from .storage import known_list, load_findings, save

__all__ = ["Cause", "Finding", "known_list", "load_findings", "save"]
