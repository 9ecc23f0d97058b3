"""Where two values differ, bit for bit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..spec.types import Tensor
from .values import Data, Handle, Value

__all__ = ["Difference", "Pairing", "first_difference", "mismatches", "part_at", "same_form"]


class Difference(NamedTuple):
    """`path` holds the index of a field for each level down to the two parts that differ."""

    path: tuple[int, ...]
    expected: Value
    actual: Value


class Pairing:
    """The corresponding parts of two values, numbered left to right, with parents before their fields.

    The fields of two parts of different form are not listed. Those of a shared part are listed once.
    """

    def __init__(self, expected: Value, actual: Value) -> None:
        self.pairs: list[tuple[Value, Value]] = []
        self._places: list[tuple[int, int]] = []
        pending, opened = [(expected, actual, -1, 0)], set()
        while pending:
            left, right, parent, field = pending.pop()
            number = len(self.pairs)
            self.pairs.append((left, right))
            self._places.append((parent, field))
            if isinstance(left, tuple | Data) and same_form(left, right):
                if (id(left), id(right)) not in opened:
                    fields = enumerate(zip(_fields(left), _fields(right), strict=True))
                    pending += reversed([(one, other, number, index) for index, (one, other) in fields])
                opened.add((id(left), id(right)))

    def unequal(self) -> list[int]:
        """The numbers of the pairs that differ in form or, for tensors, in an element."""
        return [number for number, pair in enumerate(self.pairs) if not _same_on_top(*pair)]

    def difference(self, number: int) -> Difference:
        path, pair = [], self.pairs[number]
        while number > 0:
            number, field = self._places[number]
            path.append(field)
        return Difference(tuple(reversed(path)), *pair)

    def parts_of(self, value: Value) -> list[Value]:
        """The parts of a third value at the same places, with None where it has none."""
        parts = [value]
        for parent, field in self._places[1:]:
            parts.append(part_at(parts[parent], (field,)))
        return parts


def first_difference(expected: Value, actual: Value) -> Difference | None:
    """The leftmost difference between two values made of tensors, tuples, data and handles."""
    pairing = Pairing(expected, actual)
    return next(map(pairing.difference, pairing.unequal()), None)


def mismatches(expected: Tensor, actual: Tensor) -> Tensor:
    """Which elements differ, of two tensors of one type. All NaNs are alike, and 0 is not -0."""
    unequal: Tensor = np.asarray(expected != actual)
    if expected.dtype.kind in "biu":
        return unequal
    unequal = unequal | (np.signbit(expected) != np.signbit(actual))
    return np.asarray(unequal & ~(np.isnan(expected) & np.isnan(actual)))


def part_at(value: Value, path: Sequence[int]) -> Value:
    """The part that `path` leads to, or None if the value has no such part."""
    for index in path:
        if not isinstance(value, tuple | Data) or index >= len(_fields(value)):
            return None
        value = _fields(value)[index]
    return value


def same_form(left: Value, right: Value) -> bool:
    """Whether two values are tensors of one type, tuples of one length, of one constructor, or one handle."""
    if isinstance(left, np.ndarray | np.generic):
        return isinstance(right, np.ndarray | np.generic) and (left.dtype, left.shape) == (
            right.dtype,
            right.shape,
        )
    if isinstance(left, tuple):
        return isinstance(right, tuple) and len(left) == len(right)
    if isinstance(left, Data):
        same_constructor = isinstance(right, Data) and left.constructor == right.constructor
        return same_constructor and len(left.fields) == len(right.fields)
    return left is right or (isinstance(left, Handle) and isinstance(right, Handle) and left == right)


def _same_on_top(left: Value, right: Value) -> bool:
    if not same_form(left, right):
        return False
    if not isinstance(left, np.ndarray | np.generic) or left.tobytes() == right.tobytes():
        return True
    return not mismatches(np.asarray(left), np.asarray(right)).any()


def _fields(value: tuple[Value, ...] | Data) -> tuple[Value, ...]:
    return value.fields if isinstance(value, Data) else value
