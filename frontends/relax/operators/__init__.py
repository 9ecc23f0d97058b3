"""What each Relax operator means, in our operators. `registry.py` says how to add one."""

from . import creation, elementwise, indexing, linear_algebra, nn, reductions, sets, shapes  # noqa: F401
from .registry import RULES, RelaxCall, rule_for

__all__ = ["RULES", "RelaxCall", "rule_for"]
