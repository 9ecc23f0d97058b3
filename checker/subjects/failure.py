"""How a stage can fail, and the errors with which it says so."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from ...interp.values import Value
from ...spec.errors import RelayError
from ...spec.module import Module
from .program import Program


class Malformed(RelayError):
    """A stage's output is not a well-formed program."""


class Crash(RelayError):
    """A stage failed, or a process that it ran in died. The message is shown as it is."""


class Kind(enum.StrEnum):
    """The kinds of failure."""

    CRASH = "crash"
    HANG = "hang"
    MEMORY = "memory"
    INVALID = "invalid"
    POSTCONDITION = "postcondition"
    MUTATION = "mutation"
    EXPLOSION = "explosion"
    DIFFERS = "differs"
    GRADIENT = "gradient"
    RELATION = "relation"

    @property
    def family(self) -> Kind:
        """`MEMORY` is grouped with `HANG`, since it is chance whether time or memory runs out first."""
        return Kind.HANG if self is Kind.MEMORY else self


@dataclass(frozen=True)
class Failure:
    """How a stage failed on a program.

    `before` and `after` are the stage's input and output in the compiler's own IR, and `program` and `output`
    are their readings. `inputs`, `expected` and `actual` are None if no run was needed to show the failure.
    For a gradient, the last two are `(result, gradients)`, and `actual` is None if the stage gave no value.
    `upstream` is the extra argument of `CotangentMode.PARAMETER`. `symptom` stays the same while the program
    is minimised. `tolerance` has the structure of `expected`, and bounds the absolute error that was allowed
    in each element. It is None if every bit had to be kept.
    """

    kind: Kind
    message: str
    program: Module
    output: Module | None = None
    inputs: tuple[Value, ...] | None = None
    expected: Value = None
    actual: Value = None
    upstream: Value = None
    symptom: str = ""
    tolerance: Value = None
    before: Program | None = None
    after: Program | None = None
