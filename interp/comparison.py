"""Finding where two values differ."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final, NamedTuple

import numpy as np

from ..spec.types import Tensor
from .values import Data, Handle, Value

__all__ = ["Difference", "first_difference", "mismatches", "part_at"]

# By the size of a float in bytes. Near zero, a hundredth of this is allowed as an absolute error.
TOLERANCE: Final = {2: 2e-2, 4: 1e-4, 8: 1e-9}


class Difference(NamedTuple):
    """`path` holds the index of a field for each level down to the two parts that differ."""

    path: tuple[int, ...]
    expected: Value
    actual: Value


def first_difference(expected: Value, actual: Value, *, exact: bool = True) -> Difference | None:
    """The leftmost difference between two values made of tensors, tuples, data and handles."""
    pending: list[tuple[Value, Value, Any]] = [(expected, actual, None)]
    compared: set[tuple[int, int]] = set()
    while pending:
        left, right, trail = pending.pop()
        if left is right:
            continue
        if not _same_at_top_level(left, right, exact):
            return Difference(_path(trail), left, right)
        if isinstance(left, tuple | Data) and (id(left), id(right)) not in compared:
            compared.add((id(left), id(right)))
            pairs = enumerate(zip(_fields(left), _fields(right), strict=True))
            pending += reversed([(one, other, (trail, index)) for index, (one, other) in pairs])
    return None


def mismatches(expected: Tensor, actual: Tensor, *, exact: bool) -> Tensor:
    """Which elements differ, of two tensors of one type. All NaNs are alike."""
    unequal: Tensor = np.asarray(expected != actual)
    if expected.dtype.kind != "f":
        return unequal
    if exact:
        unequal = unequal | (np.signbit(expected) != np.signbit(actual))
    else:
        wide = expected.astype(np.float64)
        with np.errstate(all="ignore"):
            close = abs(wide - actual) <= TOLERANCE[expected.itemsize] * (abs(wide) + 0.01)
        unequal = unequal & ~(close & np.isfinite(wide))
    return np.asarray(unequal & ~(np.isnan(expected) & np.isnan(actual)))


def part_at(value: Value, path: Sequence[int]) -> Value:
    """The part that `path` leads to, or None if the value has no such part."""
    for index in path:
        if not isinstance(value, tuple | Data) or index >= len(_fields(value)):
            return None
        value = _fields(value)[index]
    return value


def _same_at_top_level(left: Value, right: Value, exact: bool) -> bool:
    if isinstance(left, np.ndarray | np.generic):
        if not isinstance(right, np.ndarray | np.generic):
            return False
        if left.dtype != right.dtype or left.shape != right.shape:
            return False
        if left.tobytes() == right.tobytes():
            return True
        return not mismatches(np.asarray(left), np.asarray(right), exact=exact).any()
    if isinstance(left, tuple):
        return isinstance(right, tuple) and len(left) == len(right)
    if isinstance(left, Data):
        same_constructor = isinstance(right, Data) and left.constructor == right.constructor
        return same_constructor and len(left.fields) == len(right.fields)
    return isinstance(left, Handle) and isinstance(right, Handle) and left == right


def _fields(value: tuple[Value, ...] | Data) -> tuple[Value, ...]:
    return value.fields if isinstance(value, Data) else value


def _path(trail: Any) -> tuple[int, ...]:
    steps = []
    while trail is not None:
        trail, index = trail
        steps.append(index)
    return tuple(reversed(steps))
