"""The gradient oracle: forward mode in float64, which shares nothing with the reverse rules."""

from .check import GradientCheck, check_gradient
from .probe import forward_gradient

__all__ = ["GradientCheck", "check_gradient", "forward_gradient"]
