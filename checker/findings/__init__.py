"""Findings: what they hold, how they are grouped, and how they are stored."""

from .cause import Cause
from .finding import Finding
from .storage import load_findings, save, save_known

__all__ = ["Cause", "Finding", "load_findings", "save", "save_known"]
