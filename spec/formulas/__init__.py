"""The formulas of one call: making them from its operator's entry, running them, and writing them down."""

from .calls import Formula, formulas, has_formula
from .evaluation import evaluate

__all__ = ["Formula", "evaluate", "formulas", "has_formula"]
