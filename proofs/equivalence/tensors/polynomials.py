"""Normal forms of elements: polynomials over the reals, or over the integers that wrap at a dtype's width.

Whatever is not a ring operation is an atom, named by its function and the normal forms of its arguments.

A division, a root or a logarithm may have no real value. Its atom is *partial*, and a polynomial remembers
the partial atoms that went into it even if they cancel, since `0 * log(x)` is NaN where `x` is negative. Two
polynomials are equal only if they remember the same ones.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import Final, NamedTuple, TypeAlias

import numpy as np

from ....spec.operators import OPERATORS
from ....spec.types import FLOATS, INTEGERS
from .integers import Integer, named, terms_of
from .scope import Scope
from .terms import EXTREMES, INDEX, NUMBER, READ, REDUCTION, Budget, Element, is_widening

Rational: TypeAlias = Fraction | int
# Pairs of an atom's number and its exponent, in order. Only a positive atom's may be negative or a fraction.
Monomial: TypeAlias = tuple[tuple[int, Rational], ...]

PARTIAL_FUNCTIONS: Final = (
    *("divide", "mod", "power", "sqrt", "log", "log2", "log10", "asin", "acos", "acosh", "atanh"),
    "reinterpret",
)
_RING: Final = ("add", "subtract", "negative", "multiply")
_CONVERSIONS: Final = ("cast", "reinterpret")
_HIGHEST_POWER: Final = 8


class Polynomial(NamedTuple):
    terms: Mapping[Monomial, Rational]
    partial: frozenset[int] = frozenset()

    @property
    def key(self) -> Hashable:
        return frozenset(self.terms.items()), self.partial

    @property
    def constant(self) -> Rational | None:
        return None if self.partial or any(self.terms) else self.terms.get((), 0)


@dataclass(frozen=True)
class Atom:
    """`element` is a term that it stands for. `exponent_of` and `logarithm_of` relate it to other atoms.

    With `root_of`, a power and a polynomial in earlier atoms, the atom to that power is the polynomial.
    """

    element: Element | None = None
    is_partial: bool = False
    is_positive: bool = False
    exponent_of: Monomial | None = None
    logarithm_of: int | None = None
    root_of: tuple[int, Polynomial] | None = None


def _constant(value: Rational) -> Polynomial:
    return Polynomial({(): value.numerator if value.denominator == 1 else value} if value else {})


def _monomial(powers: Iterable[tuple[int, Rational]]) -> Monomial:
    exponents: dict[int, Rational] = {}
    for atom, exponent in powers:
        exponents[atom] = exponents.get(atom, 0) + exponent
    return tuple(sorted(each for each in exponents.items() if each[1]))


def _collected(terms: Iterable[tuple[Monomial, Rational]], parts: Iterable[Polynomial]) -> Polynomial:
    sums: dict[Monomial, Rational] = {}
    for monomial, coefficient in terms:
        sums[monomial] = sums[monomial] + coefficient if monomial in sums else coefficient
    partial = frozenset[int]().union(*(each.partial for each in parts))
    return Polynomial({monomial: total for monomial, total in sums.items() if total}, partial)


def _sum(parts: Sequence[Polynomial]) -> Polynomial:
    return _collected((term for each in parts for term in each.terms.items()), parts)


def _scaled(polynomial: Polynomial, factor: Rational) -> Polynomial:
    return _collected(((x, c * factor) for x, c in polynomial.terms.items()), [polynomial])


def _index_in(element: Element) -> Integer | None:
    """The index that it is, or is cast from."""
    inner = element.args[0] if element.function == "cast" else element
    return inner.source if inner.function == INDEX else None


class NormalForms:
    """Without `reals`, every float operation is an atom.

    With `where_defined`, forms need be equal only on the inputs at which every atom has a real value.
    """

    def __init__(self, budget: Budget, scope: Scope, *, reals: bool, where_defined: bool = False) -> None:
        self.where_defined = where_defined
        self.scope = scope
        self.budget = budget
        self.reals = reals
        self.atoms: list[Atom] = []
        self._numbers: dict[Hashable, int] = {}
        self._forms: dict[Element, Polynomial] = {}

    def of(self, element: Element) -> Polynomial:
        if element not in self._forms:
            args = [self.of(each) for each in element.args]
            if element.dtype in INTEGERS:
                form = self._integer(element, args)
            else:
                form = self._real(element, args) if self.is_real(element) else self._opaque(element, args)
            self._forms[element] = form
        return self._forms[element]

    def are_equal(self, first: Element, second: Element) -> bool:
        """Whether their forms are, once denominators are cleared."""
        x, y = self.of(first), self.of(second)
        if x.partial != y.partial and not self.where_defined:
            return False
        if x.terms == y.terms:
            return True
        return self.is_real(first) and self._vanishes(_sum([x, _scaled(y, -1)]))

    def _vanishes(self, x: Polynomial) -> bool:
        present = sorted({atom for monomial in x.terms for atom, _ in monomial}, reverse=True)
        usable = (each for each in present if self.where_defined or not self.atoms[each].is_partial)
        atom, root_of = next(((a, r) for a in usable if (r := self.atoms[a].root_of)), (0, None))
        if root_of is None:
            return not x.terms
        power, value = root_of
        by_exponent: defaultdict[Rational, dict[Monomial, Rational]] = defaultdict(dict)
        for monomial, coefficient in x.terms.items():
            others = dict(monomial)
            exponent = others.pop(atom, 0) * (1 if power > 0 else -1)
            by_exponent[exponent][tuple(others.items())] = coefficient
        # A positive power may be 0, and so is not divided out.
        lowest = min(0, *by_exponent)
        by_remainder: defaultdict[Rational, list[Polynomial]] = defaultdict(list)
        for exponent, terms in by_exponent.items():
            times, remainder = divmod(exponent - lowest, abs(power))
            by_remainder[remainder].append(reduce(self._product, [value] * int(times), Polynomial(terms)))
        return all(self._vanishes(_sum(each)) for each in by_remainder.values())

    def is_real(self, element: Element) -> bool:
        return self.reals and element.dtype in FLOATS

    def _atom(self, name: Hashable, atom: Atom) -> int:
        if name not in self._numbers:
            self._numbers[name] = len(self.atoms)
            self.atoms.append(atom)
        return self._numbers[name]

    def _single(self, powers: Iterable[tuple[int, Rational]], coefficient: Rational = 1) -> Polynomial:
        monomial = _monomial(powers)
        return Polynomial(
            {monomial: coefficient}, frozenset(x for x, _ in monomial if self.atoms[x].is_partial)
        )

    def _function(self, name: Hashable, atom: Atom) -> Polynomial:
        return self._single([(self._atom(name, atom), 1)])

    def _opaque(
        self, element: Element, args: Sequence[Polynomial], *, is_partial: bool = False
    ) -> Polynomial:
        function, dtype = element.function, element.dtype
        if not args:
            return self._function(element, Atom(element, is_partial))
        if function == REDUCTION:
            is_positive = self.is_real(element) and self._is_positive(args[0])
            is_positive = is_positive and element.source.domain.has_points(self.scope)
            key = element.source, "real" if self.is_real(element) else dtype, args[0].key
            return self._function(key, Atom(element, is_partial, is_positive))
        # A real function does not depend on a dtype, but a cast does.
        dtypes = ["real" if self.is_real(x) else x.dtype for x in element.args]
        keys = [(dtype, form.key) for dtype, form in zip(dtypes, args, strict=True)]
        is_unordered = function in EXTREMES or (len(args) == 2 and OPERATORS[function].traits.commutative)
        name = function, function in _CONVERSIONS and dtype, frozenset(keys) if is_unordered else tuple(keys)
        return self._function(name, Atom(element, is_partial))

    def _product(self, first: Polynomial, second: Polynomial) -> Polynomial:
        self.budget.spend(len(first.terms) * len(second.terms))
        pairs = ((x, a, y, b) for x, a in first.terms.items() for y, b in second.terms.items())
        return _collected(((_monomial(x + y), a * b) for x, a, y, b in pairs), [first, second])

    def _ring(self, function: str, args: Sequence[Polynomial]) -> Polynomial:
        if function == "multiply":
            return reduce(self._product, args)
        self.budget.spend(sum(len(each.terms) for each in args) // 8)
        return _sum(args if function == "add" else [*args[:-1], _scaled(args[-1], -1)])

    def _integer(self, element: Element, args: Sequence[Polynomial]) -> Polynomial:
        if element.function == NUMBER:
            form = _constant(int(element.source))
        elif (index := _index_in(element)) is not None:
            form = self._of_index(index, element.dtype)
        else:
            form = (
                self._ring(element.function, args)
                if element.function in _RING
                else self._opaque(element, args)
            )
        modulus = 1 << 8 * np.dtype(element.dtype).itemsize
        return _collected(((x, coefficient % modulus) for x, coefficient in form.terms.items()), [])

    def _of_index(self, index: Integer, dtype: str) -> Polynomial:
        def atom(name: str) -> int:
            is_positive = dtype == "real" and self.scope.is_natural(named(name) - 1)
            return self._atom((INDEX, name, dtype), Atom(is_positive=is_positive))

        return _collected(((_monomial((atom(x), 1) for x in names), a) for names, a in terms_of(index)), [])

    def _real(self, element: Element, args: Sequence[Polynomial]) -> Polynomial:
        function = element.function
        if function == NUMBER:
            value = float(element.source)
            return (
                _constant(Fraction(value))
                if np.isfinite(value)
                else self._opaque(element, [], is_partial=True)
            )
        if function == READ:
            return self._opaque(element, [], is_partial=not element.source[0].is_finite)
        if function in _RING:
            return self._ring(function, args)
        if (form := self._by_a_law(element, args)) is not None:
            return form
        narrows = function == "reinterpret" or (function == "cast" and element.args[0].dtype in FLOATS)
        is_partial = narrows or function in PARTIAL_FUNCTIONS or any(each.partial for each in args)
        return self._opaque(element, args, is_partial=is_partial)

    def _by_a_law(self, element: Element, args: Sequence[Polynomial]) -> Polynomial | None:
        function, first, x = element.function, element.args[0], args[0]
        if (index := _index_in(element)) is not None:
            return self._of_index(index, "real")
        if function == "cast" and first.function == NUMBER:
            return _constant(int(first.source))
        if function == "cast" and is_widening(first.dtype, element.dtype):
            return x
        if self.where_defined and function in ("cast", "where") and first.dtype == "bool":
            holds = self._function(("holds", x.key), Atom())
            then, otherwise = args[1:] or [_constant(1), _constant(0)]
            return _sum([self._product(holds, _sum([then, _scaled(otherwise, -1)])), otherwise])
        if function == "divide":
            return self._product(x, self._reciprocal(args[1]))
        if function == "exp":
            return self._exp(x)
        if function == "sigmoid":
            return self._reciprocal(_sum([_constant(1), self._exp(_scaled(x, -1))]))
        if function == "sqrt":
            return self._sqrt(x)
        if function == "log" and self._is_positive(x):
            return self._log(x)
        if function == "power" and (exponent := args[1].constant):
            return self._power(x, exponent)
        if function in (*EXTREMES, "where") and all(each == args[-1] for each in args[function == "where" :]):
            return args[-1]
        return None

    def _is_positive(self, x: Polynomial) -> bool:
        atoms = (self.atoms[atom] for monomial in x.terms for atom, _ in monomial)
        has_positive_terms = min(x.terms.values(), default=0) > 0
        return not x.partial and has_positive_terms and all(each.is_positive for each in atoms)

    def _factored(self, x: Polynomial) -> tuple[Rational, Monomial]:
        """A polynomial with no partial atom as a number times powers of atoms, of which a sum is one."""
        if len(x.terms) == 1:
            ((monomial, coefficient),) = x.terms.items()
            return coefficient, monomial
        powers = [dict(monomial) for monomial in x.terms]
        positive = {atom for each in powers for atom in each if self.atoms[atom].is_positive}
        self.budget.spend(len(positive) * len(powers) // 8)
        common = _monomial((atom, min(each.get(atom, 0) for each in powers)) for atom in positive)
        rest = self._product(x, self._single((atom, -exponent) for atom, exponent in common))
        leading = rest.terms[min(rest.terms)]
        rest = _scaled(rest, 1 / Fraction(leading))
        return leading, (
            *common,
            (self._atom(("sum", rest.key), Atom(is_positive=self._is_positive(rest), root_of=(1, rest))), 1),
        )

    def _reciprocal(self, x: Polynomial) -> Polynomial:
        is_product = len(x.terms) == 1 and x.partial <= {atom for atom, _ in next(iter(x.terms))}
        if not x.terms or (x.partial and not is_product):
            return self._function(("reciprocal", x.key), Atom(is_partial=True, root_of=(-1, x)))
        coefficient, monomial = self._factored(x)
        powers = (
            (atom, -exponent) if self.atoms[atom].is_positive else (self._reciprocal_of(atom), exponent)
            for atom, exponent in monomial
        )
        return self._single(powers, 1 if coefficient == 1 else 1 / Fraction(coefficient))

    def _reciprocal_of(self, atom: int) -> int:
        return self._atom(
            ("reciprocal", atom), Atom(is_partial=True, root_of=(-1, self._single([(atom, 1)])))
        )

    def _exp(self, x: Polynomial) -> Polynomial:
        if x.partial:
            return self._function(("exp", x.key), Atom(is_partial=True))
        return self._single((self._exp_of(monomial), factor) for monomial, factor in x.terms.items())

    def _exp_of(self, monomial: Monomial) -> int:
        if len(monomial) == 1 and monomial[0][1] == 1:
            argument = self.atoms[monomial[0][0]].logarithm_of
            if argument is not None:
                return argument
        return self._atom(("exp of a monomial", monomial), Atom(is_positive=True, exponent_of=monomial))

    def _log(self, x: Polynomial) -> Polynomial:
        coefficient, powers = self._factored(x)
        if coefficient != 1:
            powers += ((self._atom(("constant", coefficient), Atom(is_positive=True)), 1),)
        return _collected(((self._log_of(atom), exponent) for atom, exponent in powers), [])

    def _log_of(self, atom: int) -> Monomial:
        exponent = self.atoms[atom].exponent_of
        return ((self._atom(("log", atom), Atom(logarithm_of=atom)), 1),) if exponent is None else exponent

    def _sqrt(self, x: Polynomial) -> Polynomial:
        is_positive = self._is_positive(x)
        atom = Atom(is_partial=not is_positive, is_positive=is_positive, root_of=(2, x))
        return self._function(("sqrt", x.key), atom)

    def _power(self, x: Polynomial, exponent: Rational) -> Polynomial | None:
        if abs(exponent) == Fraction(1, 2) and not x.partial:
            power = self._sqrt(x)
        elif exponent.denominator == 1 and abs(int(exponent)) <= _HIGHEST_POWER:
            power = reduce(self._product, [x] * abs(int(exponent)))
        else:
            return None
        return power if exponent > 0 else self._reciprocal(power)
