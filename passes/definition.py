"""The definition of a pass: its function and what it guarantees."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ..spec.module import Module


@dataclass(frozen=True)
class Pass:
    """`postcondition` looks at an output and says what is wrong with its form, or gives None.

    A pass that is not `exact` may reorder float arithmetic or change the sign of a zero. One that has a
    `gradient_mode` does not keep the meaning of @main: it differentiates it.
    """

    name: str
    summary: str
    run: Callable[[Module], Module]
    postcondition: Callable[[Module], str | None]
    exact: bool = True
    gradient_mode: str | None = None


def until_stable(step: Callable[[Module], Module], module: Module) -> Module:
    """Repeat a step until it returns the same module object that it was given."""
    while (changed := step(module)) is not module:
        module = changed
    return module
