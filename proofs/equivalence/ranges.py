"""Bounds on float scalars. They end a loop over a float counter, which would take z3 seconds per round."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np

from ...interp.values import Value
from ...spec.types import Tensor
from .logic import Term
from .values import Symbolic

# Rounding keeps order, so each of these takes the operands' bounds to the result's.
_MONOTONE: Final = {"add": np.add, "subtract": np.subtract, "minimum": np.minimum, "maximum": np.maximum}
# The operand that is said to be the larger, and whether strictly.
_ORDERINGS: Final = {
    "greater": (0, True),
    "greater_equal": (0, False),
    "less": (1, True),
    "less_equal": (1, False),
}


class Range(NamedTuple):
    """A scalar lies between these, or is NaN. A bound that is NaN says nothing."""

    low: Tensor
    high: Tensor


class Ranges:
    def __init__(self) -> None:
        self._known: dict[int, tuple[Term, Range]] = {}

    def of(self, scalar: Value) -> Range:
        if not isinstance(scalar, Symbolic):
            return Range(scalar, scalar)
        if known := self._known.get(scalar.term.get_id()):
            return known[1]
        return Range(np.array(-np.inf, scalar.dtype), np.array(np.inf, scalar.dtype))

    def note(self, name: str, operands: Sequence[Value], result: Symbolic) -> None:
        if name in _MONOTONE:
            first, second = map(self.of, operands)
            others = reversed(second) if name == "subtract" else second
            with np.errstate(all="ignore"):
                self._known[result.term.get_id()] = result.term, Range(*map(_MONOTONE[name], first, others))

    def refutes(self, name: str, operands: Sequence[Value]) -> bool:
        """Whether this is a comparison that cannot hold. None is certain to, as an operand may be NaN."""
        if name not in _ORDERINGS:
            return False
        larger, strictly = _ORDERINGS[name]
        most, least = self.of(operands[larger]).high, self.of(operands[1 - larger]).low
        return bool(most <= least if strictly else most < least)
