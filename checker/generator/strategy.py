"""The generator as a Hypothesis strategy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from ...spec.module import Module
from ...spec.operators.choices import Choices
from .grammar import generate
from .options import Options

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


@cache
def _integers(span: int) -> SearchStrategy[int]:
    # Hypothesis is slow to import, and a campaign does without it.
    from hypothesis import strategies

    return strategies.integers(0, span)


class HypothesisChoices(Choices):
    """Choices that Hypothesis records and shrinks. `draw` is a composite's, or that of `st.data()`."""

    def __init__(self, draw: Callable[[SearchStrategy[int]], int]) -> None:
        self._draw = draw

    def integer(self, low: int, high: int) -> int:
        return low + self._draw(_integers(high - low)) if high > low else low


def programs(options: Options | None = None, **settings: Any) -> SearchStrategy[Module]:
    """A strategy of well-typed, terminating modules. The keywords are the fields of `Options`."""
    from hypothesis import strategies

    chosen = replace(options or Options(), **settings)

    @strategies.composite
    def modules(draw: strategies.DrawFn) -> Module:
        return generate(HypothesisChoices(draw), chosen)

    return modules()
