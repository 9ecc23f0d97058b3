"""Draw Relax modules directly, with the operators and constructs that our own language lacks."""

from .body import shape_of
from .modules import Focus, draw_module
from .rules import RULES

__all__ = ["RULES", "Focus", "draw_module", "shape_of"]
