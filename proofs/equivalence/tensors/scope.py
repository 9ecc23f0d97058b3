"""What is known about sizes and indices in one case of a comparison."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Final, TypeAlias

from ....spec.operators.formula import INDEX_OPERATIONS
from ....spec.operators.sizes import Condition, negate
from ....spec.types import Size
from ...solver import Premises, is_possible, some_value
from ...symbolic import Formula, Symbolic
from ..logic import GaveUp
from .integers import (
    Integer,
    Quotient,
    as_size,
    common_factors,
    divided,
    is_natural,
    named,
    terms_of,
    variables_of,
)

Interval: TypeAlias = tuple[float, float]
_ANY: Final[Interval] = (-math.inf, math.inf)


class Split(Exception):
    """The scope does not settle a condition on sizes, or whether a `bound` is at least 0."""

    def __init__(self, condition: Condition = None, bound: Integer | None = None) -> None:
        self.condition = condition
        self.bound = bound

    def cases(self, scope: Scope) -> list[Scope]:
        if self.bound is None:
            return [scope.assuming(conditions=[each]) for each in (self.condition, negate(self.condition))]
        return [scope.assuming([each]) for each in (self.bound, -1 - self.bound)]


class Scope:
    """Assumes that no bound is negative, and that the conditions hold. Intervals spare most calls of z3."""

    def __init__(self, bounds: Iterable[Integer] = (), conditions: Iterable[Condition] = ()) -> None:
        self.bounds, self.conditions = dict.fromkeys(bounds), tuple(conditions)
        self._intervals: dict[str, Interval] = {}
        # The variables of which more is known than an interval.
        self._linked = {name for x in self.conditions if isinstance(x, Formula) for name in x.variables}
        self._implied: dict[object, bool] = {}
        self._integers: dict[int, Integer] = {}
        for bound in self.bounds:
            self._note(bound)

    def assuming(self, bounds: Iterable[Integer] = (), conditions: Iterable[Condition] = ()) -> Scope:
        return Scope([*self.bounds, *bounds], [*self.conditions, *conditions])

    def _note(self, bound: Integer) -> None:
        terms = dict(terms_of(bound))
        constant = terms.pop((), 0)
        names = [name for monomial in terms for name in monomial]
        if len(names) != 1 or isinstance(names[0], Quotient):
            self._linked |= variables_of(bound)
        if len(names) == 1:
            (factor,), (low, high) = terms.values(), self._intervals.get(names[0], _ANY)
            limit = constant // abs(factor)
            self._intervals[names[0]] = (max(low, -limit), high) if factor > 0 else (low, min(high, limit))

    @cached_property
    def _premises(self) -> Premises:
        premises = Premises()
        for condition in (*self.conditions, *map(is_natural, self.bounds)):
            for formula in condition.conjuncts() if isinstance(condition, Formula) else ():
                premises.add(formula)
        return premises

    def is_empty(self) -> bool:
        """Whether the assumptions surely contradict each other."""
        if any(low > high for low, high in self._intervals.values()):
            return True
        if any(isinstance(each, int) and each < 0 for each in self.bounds):
            return True
        return bool(self._linked) and not is_possible([*self._premises.formulas])

    def interval(self, value: Integer) -> Interval:
        low: float = 0
        high: float = 0
        for monomial, factor in terms_of(value):
            ends: Iterable[float] = (factor,)
            for name in monomial:
                ends = [x * y if x and y else 0 for x in ends for y in self._interval_of(name)]
            low, high = low + min(ends), high + max(ends)
        return low, high

    def _interval_of(self, name: str) -> Interval:
        low, high = self._intervals.get(name, _ANY)
        if isinstance(name, Quotient) and isinstance(name.divisor, int):
            least, most = (x if math.isinf(x) else x // name.divisor for x in self.interval(name.dividend))
            return max(low, least), min(high, most)
        return low, high

    def implies(self, condition: Condition) -> bool:
        """False if the condition may fail, or if z3 cannot tell."""
        if not isinstance(condition, Formula):
            return bool(condition)
        if condition not in self._implied:
            self._implied[condition] = all(
                each in self._premises.formulas or not is_possible(self._premises.around(~each))
                for each in condition.conjuncts()
            )
        return self._implied[condition]

    def is_natural(self, value: Integer) -> bool:
        """Whether it is surely at least 0."""
        if isinstance(value, int):
            return value >= 0
        low, high = self.interval(value)
        if low >= 0 or value in self.bounds:
            return True
        is_linear = all(len(x) <= 1 and not any(isinstance(y, Quotient) for y in x) for x, _ in value.terms)
        if high < 0 or (is_linear and self._linked.isdisjoint(value.names)):
            return False
        return self.implies(is_natural(value))

    def decide(self, condition: Condition) -> bool:
        """Whether the condition holds. Raises `Split` if it may do either."""
        if self.implies(condition):
            return True
        if self.implies(negate(condition)):
            return False
        raise Split(condition)

    def is_below(self, first: Integer, second: Integer) -> bool:
        """Raises `Split` if it may be either."""
        gap = second - first - 1
        if self.is_natural(gap):
            return True
        if self.is_natural(-1 - gap):
            return False
        raise Split(bound=gap)

    def integer(self, size: Size) -> Integer:
        """A size as a polynomial. Raises `Split` if it depends on a condition."""
        if isinstance(size, int):
            return size
        if id(size) not in self._integers:
            self._integers[id(size)] = self._converted(size)
        return self._integers[id(size)]

    def _converted(self, size: Symbolic) -> Integer:
        if not size.parts:
            return self.variable(size.head)
        if size.head == "if":
            return self.integer(size.parts[1 if self.decide(size.parts[0]) else 2])
        left, right = map(self.integer, size.parts)
        return self.calculate({"div": "//", "mod": "%"}.get(size.head, size.head), left, right)

    def calculate(self, operation: str, left: Integer, right: Integer) -> Integer:
        if operation not in ("//", "%"):
            result: Integer = INDEX_OPERATIONS[operation](left, right)
            return result
        quotient = self.quotient(left, right)
        return quotient if operation == "//" else left - quotient * right

    def variable(self, name: str) -> Integer:
        """The variable or, if one is sure to have its value, a number or a variable of an earlier name."""
        low, high = self._intervals.get(name, _ANY)
        if low == high:
            return int(low)
        value = named(name)
        if name not in self._linked:
            return value
        if (number := self._only_value(value)) is not None:
            return number
        nearby = self._premises.around(is_natural(value))
        for other in sorted({each for formula in nearby for each in formula.variables if each < name}):
            if (offset := self._only_value(value - named(other))) is not None:
                return named(other) + offset
        return value

    def _only_value(self, value: Integer) -> int | None:
        number = some_value(self._premises.around(as_size(value) == Symbolic.make("the value")))
        return number if number is not None and self.implies(as_size(value) == number) else None

    def quotient(self, value: Integer, divisor: Integer) -> Integer:
        if not self.is_below(0, divisor):
            raise GaveUp("an index is divided by a size of 0")
        whole, rest = divided(value, divisor)
        if isinstance(divisor, int):
            low, high = self.interval(rest)
            if math.isfinite(low + high) and low // divisor == high // divisor:
                return whole + int(low // divisor)
        if self._is_within(rest, divisor):
            return whole
        if not isinstance(divisor, int) and self._is_within(rest + divisor, divisor):
            return whole - 1
        # (4 i + j) // 12 is i // 3 if j is below 4.
        for common in common_factors(rest, divisor):
            coarse, fine = divided(rest, common)
            if self._is_within(fine, common):
                return whole + self.quotient(coarse, divided(divisor, common)[0])
        for (name, *others), factor in (each for each in terms_of(rest) if each[0]):
            if isinstance(name, Quotient) and factor == 1 and not others:
                dividend = name.dividend + (rest - named(name)) * name.divisor
                return whole + self.quotient(dividend, name.divisor * divisor)
        return whole + named(Quotient(rest, divisor))

    def _is_within(self, value: Integer, end: Integer) -> bool:
        return self.is_natural(end - value - 1) and self.is_natural(value)
