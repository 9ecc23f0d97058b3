"""Faults that were written without sight of the search. It was tuned on them after their first score."""

from . import arithmetic, layers, shapes  # noqa: F401
