"""Tensor rewrites in the style of real optimisers, each with one side condition that can be left out.

Without its condition a rewrite is a fault, and with it the fault's sound twin. There are seven sets of 30.
"""

from . import fifth, first, fourth, second, seventh, sixth, third  # noqa: F401
from .rewrite import REWRITES, Rewrite

__all__ = ["REWRITES", "Rewrite"]
