"""Sums and extremes that are not written out, in a normal form.

A sum is multiplied out and split into independent factors. Its variables are changed to the positions that it
reads, and each starts at 0 if it can. So two sums over the same elements look alike, however their indices
were computed and wherever their ranges were cut.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Final, NamedTuple

from ....spec.types import FLOATS
from ..logic import GaveUp
from .binding import Bindings, as_positions, bound_within
from .domains import Domain, is_bound
from .integers import Integer, Quotient, coefficient, named, names_of, substituted
from .polynomials import NormalForms
from .scope import Scope
from .terms import NUMBER, REDUCTION, Binder, Element, is_widening

# A range of at most this many values is always written out.
SHORT: Final = 7


class _Product(NamedTuple):
    """The product of the factors, at each point of the domain."""

    domain: Domain
    factors: tuple[Element, ...]

    @property
    def names(self) -> frozenset[str]:
        return frozenset[str]().union(*(each.names for each in self.factors))


class Reductions:
    """Its methods raise `Split` where the scope leaves open whether a range is empty."""

    def __init__(self, bindings: Bindings, forms: NormalForms, scope: Scope) -> None:
        self.bindings, self.terms = bindings, bindings.terms
        self.forms = forms
        self.scope = scope

    def total(self, domain: Domain, body: Element) -> list[Element]:
        """Terms that add up to the sum of the body over the domain."""
        found: list[Element] = []
        for inner, factors in self._multiplied_out(body, domain.variables):
            is_zero = any(each.function == NUMBER and not each.source for each in factors)
            if not is_zero or self._is_partial(factors):
                found += map(self._factored, self._simplified(_Product(domain.joined(inner), factors), "add"))
        return found

    def extreme(self, function: str, domain: Domain, body: Element) -> list[Element]:
        """Terms whose maximum, or minimum, is that of the body over the domain."""
        if body.function == function:
            return [each for arg in body.args for each in self.extreme(function, domain, arg)]
        varying = [each for each in body.args if not each.names.isdisjoint(domain.variables)]
        is_shift = body.function == "add" and body.dtype in FLOATS and self.terms.reals
        is_outer = len(varying) == 1 and (is_shift or self.terms.is_increasing(body))
        if is_outer and domain.has_points(self.scope) and not self._is_partial([body]):
            best = self.terms.apply(function, body.dtype, self.extreme(function, domain, varying[0]))
            return [
                self.terms.apply(body.function, body.dtype, [best if x in varying else x for x in body.args])
            ]
        if _is_reduction(body, function):
            inner, body = self.bindings.opened(body)
            domain = domain.joined(inner)
        return [
            self.bindings.closed(Binder(function, points), term) if points.variables else term
            for points, (term,) in self._simplified(_Product(domain, (body,)), function)
        ]

    def _multiplied_out(self, element: Element, variables: Collection[str]) -> list[_Product]:
        """Products that add up to it. A part that does not depend on the variables stays whole."""
        function, dtype, args = element.function, element.dtype, element.args
        apply, whole = self.terms.apply, [_Product(Domain(), (element,))]

        def parts(each: Element) -> list[_Product]:
            return self._multiplied_out(each, variables)

        if element.names.isdisjoint(variables):
            return whole
        if function == "add":
            return [term for each in args for term in parts(each)]
        if function in ("subtract", "negative"):
            negated = self._products([parts(args[-1]), parts(self.terms.whole(-1, dtype))])
            return [*(parts(args[0]) if function == "subtract" else ()), *negated]
        if function == "multiply":
            return self._products(map(parts, args))
        if _is_reduction(element, "add"):
            domain, body = self.bindings.opened(element)
            inner = self._multiplied_out(body, [*variables, *domain.variables])
            return [_Product(domain.joined(each.domain), each.factors) for each in inner]
        if function == "divide" and dtype in FLOATS:
            reciprocal = apply("divide", dtype, [self.terms.whole(1, dtype), args[1]])
            return self._products([parts(args[0]), [_Product(Domain(), (reciprocal,))]])
        if function == "cast" and is_widening(args[0].dtype, dtype):
            return [
                _Product(domain, tuple(apply("cast", dtype, [each]) for each in factors))
                for domain, factors in parts(args[0])
            ]
        if function == "exp" and not self._is_partial(args):
            powers = parts(args[0])
            if not any(each.domain.variables for each in powers):
                exponents = (apply("multiply", dtype, each.factors) for each in powers)
                return [_Product(Domain(), tuple(apply("exp", dtype, [each]) for each in exponents))]
        return whole

    def _products(self, sums: Iterable[Sequence[_Product]]) -> list[_Product]:
        found = []
        for terms in product(*sums):
            self.terms.budget.spend(len(terms))
            self._check_independent(terms)
            factors = tuple(each for term in terms for each in term.factors)
            found.append(_Product(Domain().joined(*(each.domain for each in terms)), factors))
        return found

    def _is_partial(self, factors: Iterable[Element]) -> bool:
        return not self.forms.where_defined and any(self.forms.of(each).partial for each in factors)

    def _check_independent(self, terms: Sequence[_Product]) -> None:
        """A factor that may have no real value cannot enter or leave a sum that may have no terms."""
        partial = [each for each in terms if self._is_partial(each.factors)]
        for term in terms:
            if any(each is not term for each in partial) and not term.domain.has_points(self.scope):
                raise GaveUp("a sum may be empty")

    def _with_values(self, term: _Product, values: Mapping[str, Integer], *new: str) -> _Product:
        (variables, bounds), done = term.domain, dict[Element, Element]()
        kept = (*(each for each in variables if each not in values), *new)
        domain = Domain(kept, tuple(dict.fromkeys(substituted(each, values) for each in bounds)))
        return _Product(domain, tuple(self.bindings.substituted(each, values, done) for each in term.factors))

    def _simplified(self, term: _Product, function: str) -> Iterator[_Product]:
        """The same reduction in pieces, each with as few variables as possible."""
        term = self._without_quotients(term)
        while (solved := self._solved(term, term.domain.variables)) is not None:
            term = solved
        variables, values = as_positions(term.domain.variables, term.factors, self.bindings.fresh)
        pending = [self._with_values(term, values, *variables)]
        for (variables, bounds), factors in pending:
            self.terms.budget.spend(8)
            outer = [each for each in bounds if names_of(each).isdisjoint(variables)]
            if any(self.scope.is_below(each, 0) for each in outer):
                continue
            term = _Product(Domain(variables, tuple(each for each in bounds if each not in outer)), factors)
            if solved := self._solved(term, (x for x in variables if x not in term.names), freely=True):
                pending.append(solved)
            elif (domain := term.domain.tidied(self.scope)) is not None:
                term = _Product(domain, factors)
                attempts = (self._pieces(term, name, function) for name in variables)
                if (pieces := next((each for each in attempts if each is not None), None)) is None:
                    yield term
                pending += pieces or ()

    def _without_quotients(self, term: _Product) -> _Product:
        """Each quotient of the variables becomes a variable, with the bounds that define it."""
        while quotient := next(self._quotients(term), None):
            name = next(self.bindings.fresh)
            domain, factors = self._with_values(term, {quotient: named(name)}, name)
            rest = quotient.dividend - named(name) * quotient.divisor
            term = _Product(domain.joined(Domain((), (rest, quotient.divisor - 1 - rest))), factors)
        return term

    def _quotients(self, term: _Product) -> Iterator[Quotient]:
        """Those of the term's own variables, the innermost first."""
        names, inner = term.names.union(*map(names_of, term.domain.bounds)), bound_within(term.factors)
        for name in sorted(names, key=lambda each: (len(each), each)):
            within = names_of(named(name))
            is_own = within.isdisjoint(inner) and not within.isdisjoint(term.domain.variables)
            if isinstance(name, Quotient) and is_own and self.scope.is_natural(name.divisor - 1):
                yield name

    def _solved(self, term: _Product, names: Iterable[str], *, freely: bool = False) -> _Product | None:
        """The term without one of these variables, which `0 <= e - d * variable < d` fixes as `e // d`.

        Unless `freely`, no quotient of other variables is made.
        """
        variables, bounds = term.domain
        for name, upper in product(names, bounds):
            if not (slope := coefficient(upper, name)) or is_bound(slope):
                continue
            divisor = slope * -1
            value, lower = upper + named(name) * divisor, divisor - 1 - upper
            is_allowed = freely or divisor == 1 or names_of(value).isdisjoint(variables)
            if is_allowed and lower in bounds and self.scope.is_natural(divisor - 1):
                rest = Domain(variables, tuple(each for each in bounds if each not in (upper, lower)))
                quotient = self.scope.quotient(value, divisor)
                return self._with_values(_Product(rest, term.factors), {name: quotient})
        return None

    def _pieces(self, term: _Product, name: str, function: str) -> list[_Product] | None:
        """The reduction with this variable written out, counted, or started at 0, if one of those applies."""
        for low, high in product(*term.domain.limits(name)):
            if isinstance(gap := high - low, int) and gap < SHORT:
                return [self._with_values(term, {name: low + step}) for step in range(gap + 1)]
        if (found := term.domain.range_of(name)) is None:
            return None
        (start, stop), others, dtype = found, term.domain.without(name), term.factors[0].dtype
        may_be_empty = function == "add" and self.forms.where_defined and self.scope.is_natural(stop - start)
        if not may_be_empty and not self.scope.is_below(start, stop):
            return []
        if name not in term.names:
            times = self.terms.apply("cast", dtype, [self.terms.index_value(stop - start)])
            return [_Product(others, (*term.factors, times) if function == "add" else term.factors)]
        if (
            function != "add"
            or start == 0
            or not self.scope.is_natural(start)
            or self._is_partial(term.factors)
        ):
            return None
        return [
            _Product(
                others.joined(Domain((name,), (named(name), end - 1 - named(name)))), term.factors + sign
            )
            for end, sign in ((stop, ()), (start, (self.terms.whole(-1, dtype),)))
        ]

    def _factored(self, term: _Product) -> Element:
        """A product of sums that share no variable."""
        variables, dtype = frozenset(term.domain.variables), term.factors[0].dtype
        items = [_Product(Domain(tuple(variables & names_of(x)), (x,)), ()) for x in term.domain.bounds]
        items += [_Product(Domain(tuple(variables & x.names)), (x,)) for x in term.factors]
        groups: list[_Product] = []
        for item in items:
            linked = [each for each in groups if set(each.domain.variables) & set(item.domain.variables)]
            names, bounds = item.domain.joined(*(each.domain for each in linked))
            factors = tuple(each for group in (*linked, item) for each in group.factors)
            groups = [each for each in groups if all(each is not other for other in linked)]
            groups.append(_Product(Domain(tuple(sorted(names)), bounds), factors))
        self._check_independent(groups)
        found = []
        for domain, factors in groups:
            body = self.terms.apply("multiply", dtype, factors or [self.terms.whole(1, dtype)])
            found.append(self.bindings.closed(Binder("add", domain), body) if domain.bounds else body)
        return self.terms.apply("multiply", dtype, found)


def _is_reduction(element: Element, function: str) -> bool:
    return element.function == REDUCTION and element.source.function == function
