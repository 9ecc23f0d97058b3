"""The gradient oracle: forward mode in float64, which shares nothing with the reverse rules."""

from .check import check_gradient, compare_gradient
from .oracle import forward_gradient

__all__ = ["check_gradient", "compare_gradient", "forward_gradient"]
