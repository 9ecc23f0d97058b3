"""Attributes. An attribute's kind describes its values for the type checker, the generator, the proofs
and the manual."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any, Final, Protocol, TypeVar, cast

import numpy as np

from ..types import DTYPE_ALIASES, DTYPES, Size
from .choices import Choices
from .sizes import AbstractSize

T = TypeVar("T")

REQUIRED: Final = object()
_INT64_BOUND: Final = 1 << 63


class Cases(Protocol):
    """How a proof ranges over an attribute's values."""

    @property
    def rank(self) -> int:
        """The larger rank of the first two operands."""

    @property
    def max_rank(self) -> int:
        """The bound on ranks in this round of the proof."""

    def each(self, options: Sequence[T]) -> T:
        """One case per option."""

    def integer(self, minimum: int | None) -> Size:
        """A symbolic integer."""

    def axis(self, count: int) -> int:
        """One of `count` axes, counted from either end, or one just out of range."""

    def subset(self, count: int) -> tuple[int, ...]:
        """Some of `count` axes, in ascending order."""

    def shape(self) -> tuple[Size, ...]: ...

    def dtype(self, options: Sequence[str]) -> str: ...


class Kind(ABC):
    @abstractmethod
    def normalise(self, value: Any) -> Any:
        """`value` in the canonical form that relations, kernels and rules get. Raises `ValueError`."""

    @abstractmethod
    def draw(self, choices: Choices, rank: int) -> Any:
        """A small value that is likely to suit a first operand of this rank."""

    @abstractmethod
    def cover(self, cases: Cases) -> Any:
        """The value in one case of a proof."""

    @abstractmethod
    def __str__(self) -> str:
        """The values it takes, as a noun phrase: "a list of axes"."""


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: Kind
    default: Any = REQUIRED
    summary: str = ""


def _integer(value: Any, minimum: int | None = None) -> Size:
    if isinstance(value, AbstractSize):
        # On a symbolic size this `if` splits the proof into two cases, so the bound is proved too.
        if minimum is not None and cast(Size, value) < minimum:
            raise ValueError
        return value
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise ValueError
    if not (-_INT64_BOUND if minimum is None else minimum) <= value < _INT64_BOUND:
        raise ValueError
    return int(value)


def _list(value: Any) -> Sequence[Any]:
    if not isinstance(value, tuple | list):
        raise ValueError
    return value


def _at_least(minimum: float | None) -> str:
    return "" if minimum is None else f" of at least {minimum}"


def _small_integer(choices: Choices, minimum: int | None) -> int:
    return choices.pick((0, 1, 2, -1, 3, -2, -3)) if minimum is None else minimum + choices.integer(0, 2)


@dataclass(frozen=True)
class Flag(Kind):
    def normalise(self, value: Any) -> bool:
        if not isinstance(value, int) or value not in (0, 1):
            raise ValueError
        return bool(value)

    def draw(self, choices: Choices, rank: int) -> bool:
        return choices.chance(50)

    def cover(self, cases: Cases) -> bool:
        return cases.each((False, True))

    def __str__(self) -> str:
        return "True or False"


@dataclass(frozen=True)
class Integer(Kind):
    """A count, step or offset. It is symbolic in proofs, so it must not decide a rank: see `Count`."""

    minimum: int | None = None

    def normalise(self, value: Any) -> Size:
        return _integer(value, self.minimum)

    def draw(self, choices: Choices, rank: int) -> int:
        return _small_integer(choices, self.minimum)

    def cover(self, cases: Cases) -> Size:
        return cases.integer(self.minimum)

    def __str__(self) -> str:
        return f"an integer{_at_least(self.minimum)}"


@dataclass(frozen=True)
class Count(Integer):
    """A number of axes or of fields. Proofs enumerate it."""

    minimum: int = 0

    def cover(self, cases: Cases) -> int:
        return cases.each(range(self.minimum, self.minimum + max(cases.rank, 2) + 1))


@dataclass(frozen=True)
class Number(Kind):
    """A real number that no type depends on. Draws and proofs use `typical`."""

    minimum: float | None = None
    maximum: float | None = None
    typical: tuple[float, ...] = (0.5, 1.0, 0.0, -1.0, 2.0, 0.25, -0.5)

    def normalise(self, value: Any) -> float:
        if not isinstance(value, float | np.floating):
            value = _integer(value)
        if isinstance(value, AbstractSize) or not self._admits(value):
            raise ValueError
        return float(value)

    def draw(self, choices: Choices, rank: int) -> float:
        return choices.pick([value for value in self.typical if self._admits(value)])

    def cover(self, cases: Cases) -> float:
        return cases.each([value for value in self.typical if self._admits(value)][:2])

    def _admits(self, value: Any) -> bool:
        low = -np.inf if self.minimum is None else self.minimum
        return bool(low <= value <= (np.inf if self.maximum is None else self.maximum))

    def __str__(self) -> str:
        at_most = "" if self.maximum is None else f" up to {self.maximum}"
        return f"a number{_at_least(self.minimum)}{at_most}"


@dataclass(frozen=True)
class Axis(Kind):
    """An axis, counted from the end if negative. The relation checks its range: see `axes.axis_index`.

    `extra` is how many more positions there are than the operand has axes.
    """

    extra: int = 0

    def normalise(self, value: Any) -> Size:
        return _integer(value)

    def draw(self, choices: Choices, rank: int) -> int:
        positions = max(rank + self.extra, 1)
        return choices.integer(0, positions - 1) - positions * choices.chance(35)

    def cover(self, cases: Cases) -> int:
        return cases.axis(cases.rank + self.extra)

    def __str__(self) -> str:
        return "an axis"


@dataclass(frozen=True)
class Axes(Kind):
    """A list of axes, or a single axis. With `permutation`, it lists each axis once."""

    permutation: bool = False

    def normalise(self, value: Any) -> tuple[int, ...]:
        return tuple(map(_integer, value if isinstance(value, tuple | list) else [value]))

    def draw(self, choices: Choices, rank: int) -> tuple[int, ...]:
        left = list(range(rank))
        count = rank if self.permutation else choices.integer(0 if choices.chance(15) else min(1, rank), rank)
        return tuple(
            left.pop(choices.integer(0, len(left) - 1)) - rank * choices.chance(30) for _ in range(count)
        )

    def cover(self, cases: Cases) -> tuple[int, ...]:
        rank = cases.rank
        chosen = cases.each(list(permutations(range(rank)))) if self.permutation else cases.subset(rank)
        from_the_end = tuple(axis - rank for axis in reversed(chosen))
        return cases.each((chosen, from_the_end)) if chosen else chosen

    def __str__(self) -> str:
        return "a list of axes"


@dataclass(frozen=True)
class Integers(Kind):
    """A list of integers. If `lengths` is given, it has one of them, and may be a single integer."""

    minimum: int | None = None
    lengths: tuple[int, ...] = ()

    def normalise(self, value: Any) -> tuple[Size, ...]:
        values = [value] if self.lengths and not isinstance(value, tuple | list) else _list(value)
        if self.lengths and len(values) not in self.lengths:
            raise ValueError
        return tuple(_integer(each, self.minimum) for each in values)

    def draw(self, choices: Choices, rank: int) -> tuple[int, ...]:
        length = choices.pick(self.lengths or range(max(rank, 3) + 1))
        return tuple(_small_integer(choices, self.minimum) for _ in range(length))

    def cover(self, cases: Cases) -> tuple[Size, ...]:
        length = cases.each(self.lengths or range(max(cases.rank, 2) + 2))
        return tuple(cases.integer(self.minimum) for _ in range(length))

    def __str__(self) -> str:
        count = " or ".join(map(str, self.lengths)) + " " if self.lengths else ""
        return f"a list of {count}integers{_at_least(self.minimum)}"


@dataclass(frozen=True)
class Shape(Integers):
    minimum: int | None = 0

    def draw(self, choices: Choices, rank: int) -> tuple[int, ...]:
        return tuple(choices.size() for _ in range(choices.integer(0, 3)))

    def cover(self, cases: Cases) -> tuple[Size, ...]:
        return cases.shape()

    def __str__(self) -> str:
        return "a list of sizes"


class Choice(Kind):
    def __init__(self, *options: Any) -> None:
        self.options = options

    def normalise(self, value: Any) -> Any:
        return self.options[self.options.index(value)]

    def draw(self, choices: Choices, rank: int) -> Any:
        return choices.pick(self.options)

    def cover(self, cases: Cases) -> Any:
        return cases.each(self.options)

    def __str__(self) -> str:
        listed = ", ".join(f'"{each}"' if isinstance(each, str) else str(each) for each in self.options)
        return f"one of {listed}" if len(self.options) > 1 else listed


@dataclass(frozen=True)
class Dtype(Kind):
    among: tuple[str, ...] = DTYPES

    def normalise(self, value: Any) -> str:
        return self.among[self.among.index(DTYPE_ALIASES.get(str(value), value))]

    def draw(self, choices: Choices, rank: int) -> str:
        return choices.dtype(self.among)

    def cover(self, cases: Cases) -> str:
        return cases.dtype(self.among)

    def __str__(self) -> str:
        return "a dtype" if self.among == DTYPES else f"a dtype among {', '.join(self.among)}"


@dataclass(frozen=True)
class Optional(Kind):
    """`kind` or None. TVM writes an absent dtype or layout as "", and an absent dtype also as "void"."""

    kind: Kind

    def normalise(self, value: Any) -> Any:
        absent = value is None or (isinstance(value, str) and value in ("", "void"))
        return None if absent else self.kind.normalise(value)

    def draw(self, choices: Choices, rank: int) -> Any:
        return self.kind.draw(choices, rank) if choices.chance(85) else None

    def cover(self, cases: Cases) -> Any:
        return self.kind.cover(cases) if cases.each((False, True)) else None

    def __str__(self) -> str:
        return f"{self.kind}, or None"


@dataclass(frozen=True)
class Either(Kind):
    first: Kind
    second: Kind

    def normalise(self, value: Any) -> Any:
        try:
            return self.first.normalise(value)
        except ValueError:
            return self.second.normalise(value)

    def draw(self, choices: Choices, rank: int) -> Any:
        return choices.pick((self.first, self.second)).draw(choices, rank)

    def cover(self, cases: Cases) -> Any:
        return cases.each((self.first, self.second)).cover(cases)

    def __str__(self) -> str:
        return f"{self.first}, or {self.second}"


class Unused(Kind):
    """An attribute that TVM prints, and that has no effect in the calls that are accepted."""

    def normalise(self, value: Any) -> None:
        return None

    def draw(self, choices: Choices, rank: int) -> None:
        return None

    def cover(self, cases: Cases) -> None:
        return None

    def __str__(self) -> str:
        return "anything"
