"""How a stage's output must relate to its input."""

from __future__ import annotations

from typing import NamedTuple

from ...spec.types import FLOATS
from .program import Program


class Sides(NamedTuple):
    """Two programs whose results are compared: one made from a stage's input, and one from its output.

    If it `differentiates`, the target must give the reference's result and gradients, seeded with ones.
    """

    reference: Program
    target: Program
    differentiates: bool = False


class Relation:
    """By default, the output must give the results of the input."""

    # The float types narrower than any of the input's in which an inexact output may round.
    narrow_floats: frozenset[str] = frozenset(FLOATS)

    def sides(self, before: Program, after: Program) -> Sides:
        """Raises `Malformed` if the output lacks the promised form, or `Unsupported` if none can be made."""
        return Sides(before, after)
