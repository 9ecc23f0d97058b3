"""Hypothesis as the source of every choice in a program. No other file uses Hypothesis's internals.

A strategy for each choice would be several times slower, so choices are drawn straight from the test case.
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable
from random import Random
from typing import Any, Final, Generic, TypeVar

from hypothesis.internal.conjecture.data import ConjectureData
from hypothesis.internal.conjecture.providers import HypothesisProvider
from hypothesis.internal.conjecture.utils import calc_label_from_name
from hypothesis.strategies import SearchStrategy

from ...spec.operators.choices import Choices

T = TypeVar("T")

# Hypothesis draws integers up to this one uniformly, and larger ones ever more seldom.
_UNIFORM: Final = 256
_GROUP: Final = calc_label_from_name("relayspec choices")
_KEEP: Final = calc_label_from_name("relayspec keep")
_ALMOST_ALWAYS: Final = 1 - 1e-9


class HypothesisChoices(Choices):
    """The choices of one Hypothesis test case."""

    def __init__(self, data: ConjectureData) -> None:
        self._data = data
        self._labels = itertools.count(_GROUP)

    def integer(self, low: int, high: int) -> int:
        count = high - low + 1
        if count == 1:
            return low
        if count <= _UNIFORM:
            return low + self._data.draw_integer(0, count - 1)
        blocks = -(-count // _UNIFORM)
        block = -(-count // blocks)
        return low + (self.integer(0, blocks - 1) * block + self.integer(0, block - 1)) % count

    def chance(self, percent: int) -> bool:
        return self._data.draw_boolean(percent / 100) if 0 < percent < 100 else percent > 0

    def keep(self) -> bool:
        """True when it is drawn, and false once it has been shrunk."""
        self._data.start_span(_KEEP)
        kept = self._data.draw_boolean(_ALMOST_ALWAYS)
        self._data.stop_span()
        return kept

    def begin_group(self) -> None:
        # Hypothesis copies choices between groups with equal labels, which mostly gives trivial programs.
        self._data.start_span(next(self._labels))

    def end_group(self) -> None:
        self._data.stop_span()


class ChoicesStrategy(SearchStrategy[T], Generic[T]):
    """A strategy of what `build` makes from the choices of the running test."""

    def __init__(self, build: Callable[[HypothesisChoices], T], name: str) -> None:
        super().__init__()
        self._build = build
        self._name = name

    def do_draw(self, data: ConjectureData) -> T:
        return self._build(HypothesisChoices(data))

    def __repr__(self) -> str:
        return self._name


class _RepeatableProvider(HypothesisProvider):
    """Hypothesis's provider, without the literals that it collects from whichever modules are imported.

    With them a seed would give other programs in another process, and their cache would be written to disk.
    """

    def _maybe_draw_constant(self, *args: Any, **settings: Any) -> None:
        return None


def new_test_case(seed: int | str) -> Choices:
    """A Hypothesis test case outside any test. It depends on the seed alone, not on settings or profiles."""
    data = ConjectureData(random=Random(seed), provider=_RepeatableProvider)
    data.max_length = sys.maxsize
    return HypothesisChoices(data)
