"""Arithmetic and logic that work alike on known sizes, on `?`, and on symbolic sizes.

A relation or gradient rule uses `+ - * // %` and comparisons on sizes, and the functions here in place
of `and`, `or`, `not`, `min`, `max` and conditional expressions. A Python `if` on a size is allowed but
has a cost: a proof splits into two cases there, and a `?` raises `SizeNeeded`.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, Final, NoReturn, TypeAlias

from ..types import Size

# A bool or an `AbstractCondition`.
Condition: TypeAlias = Any


class SizeNeeded(Exception):
    """Something depends on the value of a `?` size."""


class AbstractSize:
    """A size that is not a Python int. It has an int's arithmetic, and compares to an `AbstractCondition`."""

    __slots__ = ()


class AbstractCondition(ABC):
    """A condition that is not a Python bool. Its `&` and `|` also take bools, on either side."""

    __slots__ = ()

    @abstractmethod
    def select(self, if_true: Size, if_false: Size) -> Size: ...

    @abstractmethod
    def __invert__(self) -> Condition: ...

    @abstractmethod
    def __bool__(self) -> bool: ...


class _Maybe(AbstractCondition):
    __slots__ = ()

    def select(self, if_true: Size, if_false: Size) -> Size:
        known = isinstance(if_true, int) and isinstance(if_false, int)
        return if_true if known and if_true == if_false else UNKNOWN

    def __and__(self, other: Condition) -> Condition:
        return False if other is False else self

    def __or__(self, other: Condition) -> Condition:
        return True if other is True else self

    __rand__, __ror__ = __and__, __or__

    def __invert__(self) -> Condition:
        return self

    def __bool__(self) -> NoReturn:
        raise SizeNeeded


class _Unknown(AbstractSize):
    __slots__ = ()

    def _absorb(self, *_: object) -> Size:
        return self

    def _compare(self, _: object) -> Condition:
        return MAYBE

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _absorb
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _absorb
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _compare

    def __hash__(self) -> int:
        return id(self)

    def __index__(self) -> NoReturn:
        raise SizeNeeded

    def __repr__(self) -> str:
        return "?"


# What a relation or a rule sees in place of `?`, and the answer to any comparison with it.
UNKNOWN: Final[Size] = _Unknown()
MAYBE: Final[Condition] = _Maybe()


def select(condition: Condition, if_true: Size, if_false: Size) -> Size:
    if isinstance(condition, AbstractCondition):
        return condition.select(if_true, if_false)
    return if_true if condition else if_false


def all_of(conditions: Iterable[Condition]) -> Condition:
    result: Condition = True
    for condition in conditions:
        if (result := result & condition) is False:
            break
    return result


def any_of(conditions: Iterable[Condition]) -> Condition:
    return negate(all_of(map(negate, conditions)))


def negate(condition: Condition) -> Condition:
    return ~condition if isinstance(condition, AbstractCondition) else not condition


def implies(premise: Condition, conclusion: Condition) -> Condition:
    return negate(premise) | conclusion


def smaller(first: Size, second: Size) -> Size:
    return select(first <= second, first, second)


def larger(first: Size, second: Size) -> Size:
    return select(first >= second, first, second)


def ceil_div(dividend: Size, divisor: Size) -> Size:
    return (dividend + divisor - 1) // divisor


def product(sizes: Iterable[Size]) -> Size:
    return math.prod(sizes)


def same_shape(first: Sequence[Size], second: Sequence[Size]) -> Condition:
    return len(first) == len(second) and all_of(a == b for a, b in zip(first, second, strict=True))


def best_known(first: Size, second: Size) -> Size:
    """Of two sizes that are required to be equal, one that is not `?` if there is one."""
    return second if first is UNKNOWN else first


def identical(first: Sequence[Size], second: Sequence[Size]) -> bool:
    """Whether two shapes are equal whatever their `?` and symbolic sizes stand for."""
    return len(first) == len(second) and all(
        (a is b and a is not UNKNOWN) or (a == b) is True for a, b in zip(first, second, strict=True)
    )
