"""The source of choices that everything random is written over."""

from __future__ import annotations

import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


class Choices(ABC):
    """Backed by a seeded PRNG or by Hypothesis, which shrinks towards low numbers: put simple cases first."""

    @abstractmethod
    def integer(self, low: int, high: int) -> int:
        """A number from `low` to `high`, both included."""

    def pick(self, options: Sequence[T]) -> T:
        return options[self.integer(0, len(options) - 1)]

    def chance(self, percent: int) -> bool:
        return self.integer(0, 99) >= 100 - percent


class SeededChoices(Choices):
    def __init__(self, seed: int | str) -> None:
        self._uniform = random.Random(seed).random

    def integer(self, low: int, high: int) -> int:
        return low + int(self._uniform() * (high - low + 1))
