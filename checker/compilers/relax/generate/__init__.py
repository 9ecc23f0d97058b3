"""Draw Relax modules directly, with the operators and constructs that our own language lacks."""

from .body import shape_of
from .modules import Focus, draw_module
from .rules import RULES, operator_name

__all__ = ["RULES", "Focus", "draw_module", "operator_name", "shape_of"]
