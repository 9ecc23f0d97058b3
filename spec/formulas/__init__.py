"""What each primitive operator computes, as a formula for one element of its result."""

from .evaluation import evaluate
from .notation import notation
from .table import FORMULAS, Formula, formulas, has_formula

__all__ = ["FORMULAS", "Formula", "evaluate", "formulas", "has_formula", "notation"]
