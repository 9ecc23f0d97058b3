"""What each Relax operator means, in our operators. `registry.py` says how to add one."""

from . import (  # noqa: F401
    attention,
    creation,
    einsum,
    elementwise,
    image,
    indexing,
    linear_algebra,
    losses,
    nn,
    normalization,
    pooling,
    quantization,
    reductions,
    scattering,
    sets,
    shapes,
    vision,
)
from .registry import RULES, RelaxCall, rule_for

__all__ = ["RULES", "RelaxCall", "rule_for"]
