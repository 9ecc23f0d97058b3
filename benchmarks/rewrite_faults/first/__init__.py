"""The faults that the search was first tuned on."""

from . import arithmetic, layers, shapes  # noqa: F401
