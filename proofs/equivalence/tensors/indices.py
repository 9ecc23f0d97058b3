"""Symbolic indices, which let one comparison cover a whole box of a tensor's elements."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias


class Axis(NamedTuple):
    """Any position from `low` to `high` along one axis of the tensors that are compared."""

    number: int
    low: int
    high: int


class Quotient(NamedTuple):
    """A quotient that is rounded down."""

    dividend: Affine
    divisor: int

    @property
    def low(self) -> int:
        return self.dividend.low // self.divisor

    @property
    def high(self) -> int:
        return self.dividend.high // self.divisor


class Undecided(Exception):
    """A condition on indices is not the same all over the box, which must be cut before position `at`."""

    def __init__(self, axis: Axis, at: int) -> None:
        self.axis = axis
        self.at = at


@dataclass(frozen=True)
class Affine:
    """A constant plus multiples of axes and quotients. It lies from `low` to `high`."""

    constant: int
    terms: frozenset[tuple[Axis | Quotient, int]]

    @cached_property
    def low(self) -> int:
        return self.constant + sum(min(x.low * factor, x.high * factor) for x, factor in self.terms)

    @cached_property
    def high(self) -> int:
        return self.constant + sum(max(x.low * factor, x.high * factor) for x, factor in self.terms)

    def __add__(self, other: Position) -> Position:
        if isinstance(other, int):
            return Affine(self.constant + other, self.terms) if other else self
        factors = dict(self.terms)
        for part, factor in other.terms:
            factors[part] = factors.get(part, 0) + factor
        return _affine(self.constant + other.constant, factors.items())

    __radd__ = __add__

    def __sub__(self, other: Position) -> Position:
        return self + other * -1

    def __rsub__(self, other: int) -> Position:
        return self * -1 + other

    def __mul__(self, by: int) -> Position:
        return (
            self if by == 1 else _affine(self.constant * by, ((x, factor * by) for x, factor in self.terms))
        )

    def __floordiv__(self, divisor: int) -> Position:
        whole, rest = self._divided(divisor)
        if isinstance(rest, int) or rest.low // divisor == rest.high // divisor:
            return whole + (rest if isinstance(rest, int) else rest.low) // divisor
        # (4 i + j) // 12 is i // 3 if j is below 4.
        for common in sorted({math.gcd(factor, divisor) for _, factor in rest.terms} - {1}):
            coarse, fine = rest._divided(common)
            if isinstance(fine, int) or (fine.low >= 0 and fine.high < common):
                return whole + coarse // (divisor // common)
        (part, factor), *others = rest.terms
        if isinstance(part, Quotient) and factor == 1 and not others:
            return whole + (part.dividend + rest.constant * part.divisor) // (part.divisor * divisor)
        return whole + _affine(0, [(Quotient(rest, divisor), 1)])

    def __mod__(self, divisor: int) -> Position:
        return self - self // divisor * divisor

    def _divided(self, divisor: int) -> tuple[Position, Position]:
        """`whole` and `rest`, such that this is `whole * divisor + rest`."""
        whole = ((x, factor // divisor) for x, factor in self.terms if factor % divisor == 0)
        rest = ((x, factor) for x, factor in self.terms if factor % divisor)
        return _affine(self.constant // divisor, whole), _affine(self.constant % divisor, rest)


Position: TypeAlias = Affine | int


def _affine(constant: int, terms: Iterable[tuple[Axis | Quotient, int]]) -> Position:
    kept = frozenset(each for each in terms if each[1])
    return Affine(constant, kept) if kept else constant


def anywhere_in(number: int, positions: range) -> Position:
    return (
        positions[0] if len(positions) == 1 else _affine(0, [(Axis(number, positions[0], positions[-1]), 1)])
    )


def axes_of(position: Position, *, only_in_quotients: bool = False) -> Iterator[Axis]:
    for part, _ in () if isinstance(position, int) else position.terms:
        if isinstance(part, Quotient):
            yield from axes_of(part.dividend)
        elif not only_in_quotients:
            yield part


def at_corner(position: Position) -> int:
    """Its value where every axis is at its lowest."""
    if isinstance(position, int):
        return position
    return position.constant + sum(
        factor * (part.low if isinstance(part, Axis) else at_corner(part.dividend) // part.divisor)
        for part, factor in position.terms
    )


def is_below(position: Position, bound: int) -> bool:
    """Whether `position < bound` all over the box. Raises `Undecided` if it holds only in a part."""
    if isinstance(position, int):
        return position < bound
    if position.high < bound or position.low >= bound:
        return position.high < bound
    (part, factor), *others = position.terms
    if isinstance(part, Axis) and not others:
        holds_at_first = position.constant + factor * part.low < bound
        steps = range(part.low, part.high + 1)
        changes = bisect_left(
            steps, True, key=lambda x: (position.constant + factor * x < bound) != holds_at_first
        )
        raise Undecided(part, part.low + changes)
    axis = min(axes_of(position))
    raise Undecided(axis, (axis.low + axis.high + 1) // 2)
