"""What each Relax operator means, in our operators. `registry.py` says how to add one."""

from . import (  # noqa: F401
    attention,
    creation,
    elementwise,
    image,
    indexing,
    linear_algebra,
    losses,
    nn,
    normalization,
    pooling,
    reductions,
    sets,
    shapes,
)
from .registry import RULES, RelaxCall, rule_for

__all__ = ["RULES", "RelaxCall", "rule_for"]
