"""A kernel whose casts give another integer wherever the float does not fit, to see what depends on those."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ...spec.tir.primitives import apply, cast
from ...spec.tir.syntax import Apply, Kernel, Literal
from ...spec.types import FLOATS, INTEGERS


def with_other_casts(kernel: Kernel, variant: int) -> Kernel:
    """Variants 0, 1 and 2 give 1, the largest integer and the least."""

    def changed(node: Any) -> Any:
        if not isinstance(node, tuple):
            return node
        parts = map(changed, node)
        node = tuple(parts) if type(node) is tuple else type(node)(*parts)
        is_cast = isinstance(node, Apply) and node.primitive == "cast" and node.dtype in INTEGERS
        return _guarded(node, variant) if is_cast and node.operands[0].dtype in FLOATS else node

    return replace(kernel, body=changed(kernel.body))


def _guarded(conversion: Apply, variant: int) -> Apply:
    limits, whole = np.iinfo(conversion.dtype), apply("trunc", cast(conversion.operands[0], "float64"))
    fits = apply(
        "and",
        apply("greater_equal", whole, Literal(float(limits.min), "float64")),
        apply("less", whole, Literal(float(limits.max + 1), "float64")),
    )
    return apply("select", fits, conversion, Literal((1, limits.max, limits.min)[variant], conversion.dtype))
