"""Faults that were written without sight of the search, which has not been tuned on them."""

from . import arithmetic, layers, shapes  # noqa: F401
