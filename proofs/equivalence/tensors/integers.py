"""Indices and sizes as polynomials in named integers, so that equal expressions look alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from math import gcd, prod
from operator import add
from typing import Any, TypeAlias

from ....spec.operators.sizes import Condition
from ....spec.types import Size
from ...symbolic import Symbolic

# The names that are multiplied, in order.
Monomial: TypeAlias = tuple[str, ...]


class Quotient(str):
    """The name of a quotient that is rounded down. It is used only where the divisor is positive."""

    dividend: Integer
    divisor: Integer

    def __new__(cls, dividend: Integer, divisor: Integer) -> Quotient:
        name = super().__new__(cls, f"({dividend} div {divisor})")
        name.dividend, name.divisor = dividend, divisor
        return name


@dataclass(frozen=True)
class Expression:
    """A sum of monomials with their coefficients, in order. It is never a constant."""

    terms: tuple[tuple[Monomial, int], ...]

    def __add__(self, other: Integer) -> Integer:
        return self if other == 0 else _collected((*self.terms, *terms_of(other)))

    def __mul__(self, other: Integer) -> Integer:
        if isinstance(other, int):
            return Expression(tuple([(x, factor * other) for x, factor in self.terms])) if other else 0
        return _collected((tuple(sorted(x + y)), a * b) for x, a in self.terms for y, b in terms_of(other))

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Integer) -> Integer:
        return self + other * -1

    def __rsub__(self, other: int) -> Integer:
        return self * -1 + other

    def __str__(self) -> str:
        return " + ".join("*".join((str(factor), *monomial)) for monomial, factor in self.terms)

    @cached_property
    def names(self) -> frozenset[str]:
        found = {name for monomial, _ in self.terms for name in monomial}
        inner = (names_of(x.dividend) | names_of(x.divisor) for x in found if isinstance(x, Quotient))
        return frozenset(found).union(*inner)

    @cached_property
    def size(self) -> Size:
        return reduce(add, (prod(map(_name_as_size, monomial)) * factor for monomial, factor in self.terms))


Integer: TypeAlias = Expression | int


def _collected(terms: Iterable[tuple[Monomial, int]]) -> Integer:
    sums: dict[Monomial, int] = {}
    for monomial, factor in terms:
        sums[monomial] = sums.get(monomial, 0) + factor
    kept = sorted(each for each in sums.items() if each[1])
    return Expression(tuple(kept)) if kept and kept[-1][0] else sums.get((), 0)


def _name_as_size(name: str) -> Size:
    if isinstance(name, Quotient):
        return Symbolic.make("div", as_size(name.dividend), as_size(name.divisor))
    return Symbolic.make(name)


def named(name: str) -> Integer:
    return Expression((((name,), 1),))


def terms_of(value: Integer) -> tuple[tuple[Monomial, int], ...]:
    return (((), value),) if isinstance(value, int) else value.terms


def names_of(value: Integer) -> frozenset[str]:
    """Its variables and its quotients, with those inside the quotients."""
    return frozenset() if isinstance(value, int) else value.names


def variables_of(value: Integer) -> frozenset[str]:
    return frozenset(name for name in names_of(value) if not isinstance(name, Quotient))


def as_size(value: Integer) -> Size:
    """The same number in the form that the solver takes."""
    return value if isinstance(value, int) else value.size


def is_natural(value: Integer) -> Condition:
    return as_size(value) >= 0


def substituted(value: Integer, values: Mapping[str, Integer]) -> Integer:
    if names_of(value).isdisjoint(values):
        return value

    def replaced(name: str) -> Any:
        if name in values or not isinstance(name, Quotient):
            return values.get(name, named(name))
        dividend, divisor = substituted(name.dividend, values), substituted(name.divisor, values)
        if isinstance(dividend, int) and isinstance(divisor, int) and divisor > 0:
            return dividend // divisor
        whole, rest = divided(dividend, divisor)
        return whole + named(Quotient(rest, divisor)) if rest != 0 else whole

    total: Integer = sum(prod(map(replaced, monomial)) * factor for monomial, factor in terms_of(value))
    return total


def coefficient(value: Integer, name: str) -> Integer | None:
    """`a`, if the value is `a * name + b` and neither `a` nor `b` depends on the name."""
    found = []
    for monomial, factor in terms_of(value):
        rest = tuple(each for each in monomial if each != name)
        if len(rest) + 1 < len(monomial) or any(name in names_of(named(each)) for each in rest):
            return None
        found += [(rest, factor)] if len(rest) < len(monomial) else []
    return _collected(found)


def divided(value: Integer, divisor: Integer) -> tuple[Integer, Integer]:
    """`whole` and `rest`, such that the value is `whole * divisor + rest`."""
    leading, by = max(terms_of(divisor), key=lambda each: (len(each[0]), each))
    quotients = []
    for monomial, factor in terms_of(value) if by else ():
        others = Counter(monomial) - Counter(leading)
        if others.total() + len(leading) == len(monomial) and (factor % by == 0 or not monomial):
            quotients.append((tuple(sorted(others.elements())), factor // by))
    whole = _collected(quotients)
    return whole, value - whole * divisor


def common_factors(value: Integer, divisor: Integer) -> list[Integer]:
    """For each term of the value, its greatest common factor with a divisor of one term, unless that is 1."""
    (names, by), *others = terms_of(divisor)
    factors = (
        _collected([(tuple(sorted((Counter(monomial) & Counter(names)).elements())), gcd(factor, by))])
        for monomial, factor in terms_of(value)
        if monomial and not others
    )
    return [each for each in dict.fromkeys(factors) if each not in (1, divisor)]
