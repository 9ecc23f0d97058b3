"""Making, opening and renaming the terms that bind variables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Final

from .domains import BOUND, Domain
from .integers import Integer, coefficient, named, names_of, substituted, terms_of
from .terms import INDEX, READ, REDUCTION, Binder, Element, Place, Terms, beneath

# So starts the name of a variable whose reduction is not yet closed.
OPEN: Final = f"{BOUND}k"


class Bindings:
    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.fresh: Iterator[str] = (f"{OPEN}{number:06}" for number in count())

    def closed(self, binder: Binder, body: Element) -> Element:
        """The reduction, with its variables named after the positions that it reads.

        Their names have more primes than those of any reduction inside, so none is captured.
        """
        primes = "'" * (1 + max((name.count("'") for name in bound_within([body])), default=0))
        names = (f"{BOUND}{number}{primes}" for number in count())
        variables, values = as_positions(binder.domain.variables, [body], names)
        bounds = sorted({substituted(each, values) for each in binder.domain.bounds}, key=str)
        renamed = Binder(binder.function, Domain(variables, tuple(bounds)))
        return self.terms.reduction(renamed, self.substituted(body, values, {}))

    def opened(self, reduction: Element) -> tuple[Domain, Element]:
        """Its domain and its body, with fresh variables."""
        variables, bounds = reduction.source.domain
        fresh = dict(zip(variables, self.fresh, strict=False))
        values = {old: named(new) for old, new in fresh.items()}
        domain = Domain(tuple(fresh.values()), tuple(substituted(each, values) for each in bounds))
        return domain, self.substituted(reduction.args[0], values, {})

    def substituted(
        self, element: Element, values: Mapping[str, Integer], done: dict[Element, Element]
    ) -> Element:
        if element.names.isdisjoint(values):
            return element
        if element not in done:
            self.terms.budget.spend()
            done[element] = self._rebuilt(element, values, done)
        return done[element]

    def _rebuilt(
        self, element: Element, values: Mapping[str, Integer], done: dict[Element, Element]
    ) -> Element:
        if element.function == READ:
            return self.terms.read(
                element.source.node, tuple(substituted(x, values) for x in element.integers)
            )
        if element.function == INDEX:
            return self.terms.index_value(substituted(element.source, values))
        if element.function == REDUCTION:
            (variables, bounds), body = self.opened(element)
            domain = Domain(variables, tuple(substituted(each, values) for each in bounds))
            return self.closed(Binder(element.source.function, domain), self.substituted(body, values, done))
        args = [self.substituted(each, values, done) for each in element.args]
        return self.terms.apply(element.function, element.dtype, args)


def bound_within(elements: Iterable[Element]) -> set[str]:
    reductions = (each for each in beneath(elements) if each.function == REDUCTION)
    return {name for each in reductions for name in each.source.domain.variables}


def as_positions(
    variables: Sequence[str], factors: Sequence[Element], names: Iterator[str]
) -> tuple[tuple[str, ...], dict[str, Integer]]:
    """New variables, which are as far as possible positions that are read, and the old in their terms.

    Each step adds to one variable, or to its negation, what does not depend on it. So it is one to one.
    """
    inner = bound_within(factors)
    reads = sorted((each.source for each in reversed(beneath(factors)) if each.function == READ), key=_order)
    entries = [each for _, at in reads for each in at if names_of(each).isdisjoint(inner)]
    read_first = [name for each in entries for name in sorted(names_of(each)) if name in variables]
    values: dict[str, Integer] = {}
    new = []
    for entry in (*entries, *map(named, (*read_first, *variables))):
        position = substituted(entry, values)
        for name in (each for each in variables if each in names_of(position)):
            if (slope := coefficient(position, name)) in (1, -1):
                assert slope is not None
                new.append(next(names))
                solved = {name: (named(new[-1]) - position) * slope + named(name)}
                values = {old: substituted(each, solved) for old, each in values.items()} | solved
                break
    assert len(new) == len(variables)
    return tuple(new), values


def _order(place: Place) -> tuple[int, list[str]]:
    """A key for a read that does not depend on the names of bound variables."""
    free = ([term for term in terms_of(each) if BOUND not in "".join(term[0])] for each in place.at)
    return place.node.serial, [*map(str, free)]
