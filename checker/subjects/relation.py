"""How a stage's output must relate to its input."""

from __future__ import annotations

from typing import NamedTuple

from ...spec.module import Module
from .program import Program


class Sides(NamedTuple):
    """Two modules whose results are compared: one made from a stage's input, and one from its output."""

    reference: Module
    target: Module


class Relation:
    """By default a stage takes any program, and its output must give the same results."""

    def unmet_precondition(self, before: Program) -> str | None:
        """What the stage needs of its input and this program lacks, if anything."""
        return None

    def sides(self, before: Program, after: Program) -> Sides:
        """The modules to compare. Raises `Malformed` if the output does not have the promised form."""
        return Sides(before.module, after.module)
