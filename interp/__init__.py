"""The definitional interpreter."""

from .entry import run
from .evaluator import DEFAULT_FUEL
from .values import Data, Ref

__all__ = ["DEFAULT_FUEL", "Data", "Ref", "run"]
