"""Findings: what they hold, how they are grouped, and how they are stored."""

from .cause import Cause
from .finding import Finding, Signature
from .grouping import flatten, group
from .storage import known_list, load_findings, save

__all__ = ["Cause", "Finding", "Signature", "flatten", "group", "known_list", "load_findings", "save"]
