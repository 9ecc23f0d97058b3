"""The interface through which all random choices are made."""

from __future__ import annotations

import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")

_SIZES = (1,) * 8 + (2,) * 11 + (3,) * 9 + (4,) * 3 + (5, 0)


class Choices(ABC):
    """Backed by a seeded PRNG or by Hypothesis, which shrinks towards low numbers: put simple cases first."""

    @abstractmethod
    def integer(self, low: int, high: int) -> int:
        """A number from `low` to `high`, both included."""

    def pick(self, options: Sequence[T]) -> T:
        return options[self.integer(0, len(options) - 1)]

    def chance(self, percent: int) -> bool:
        return self.integer(0, 99) >= 100 - percent

    def begin_group(self) -> None:  # noqa: B027
        """The choices from here to `end_group` make one thing, so a shrinker can drop them together."""

    def end_group(self) -> None:  # noqa: B027
        pass

    def size(self, minimum: int = 0) -> int:
        """A small size: often 1, seldom 0."""
        return max(minimum, self.pick(_SIZES))

    def dtype(self, options: Sequence[str]) -> str:
        """Half the time, one of the first two options."""
        return self.pick(options if self.chance(50) else options[:2])


class SeededChoices(Choices):
    def __init__(self, seed: int | str) -> None:
        self._uniform = random.Random(seed).random

    def integer(self, low: int, high: int) -> int:
        return low + int(self._uniform() * (high - low + 1))
