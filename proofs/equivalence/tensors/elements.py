"""Unfolding formulas into a term for one element of a tensor."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice, product
from typing import Final, NamedTuple, TypeAlias

from ....spec.formulas.evaluation import number
from ....spec.operators import formula
from ....spec.types import FLOATS, INTEGERS
from ..logic import GaveUp
from .binding import OPEN, Bindings
from .domains import Domain, is_bound
from .integers import Integer, Quotient, coefficient, divided, named, names_of, substituted, terms_of
from .nodes import Node
from .polynomials import NormalForms
from .reductions import SHORT, Reductions
from .scope import Scope, Split
from .terms import EXTREMES, INDEX, NUMBER, Budget, Element, Terms

_Values: TypeAlias = Mapping[formula.Variable, Integer]

# So starts the name of an index that is the value of an element.
_LOOKED_UP: Final = "value of "


class Method(NamedTuple):
    """One way to compare two tensors: by the formulas of the `opened` calls.

    With `write_out`, a reduction over a known range becomes one term for each point, and otherwise only a
    short one does. `where_defined` ignores the inputs at which a term has no real value.
    """

    opened: Container[Node]
    reals: bool
    write_out: bool = False
    where_defined: bool = False


class Elements(Terms):
    """Unfolds formulas in the one case that `scope` describes.

    `kept_known_range` says whether a reduction that could have been written out was not.
    """

    def __init__(self, method: Method, budget: Budget, scope: Scope) -> None:
        super().__init__(budget, reals=method.reals)
        self.method = method
        self.kept_known_range = False
        # `scope` also knows the ranges of the reductions that are being unfolded.
        self.case = self.scope = scope
        self.forms = NormalForms(budget, scope, reals=method.reals, where_defined=method.where_defined)
        self.bindings = Bindings(self)
        self.known: ChainMap[Hashable, Element] = ChainMap()
        self._variables: dict[int, list[formula.Variable]] = {}

    def at(self, node: Node, index: tuple[Integer, ...]) -> Element:
        """Raises `Split` if it is not the same term all over the scope."""
        if (element := self.known.get((node, index))) is None:
            if node.call and node in self.method.opened:
                values = dict(zip(node.call.formula.output.at, index, strict=True))
                element = _Unfolding(self, node, node.call.operands).scalar(node.call.formula.element, values)
            else:
                element = self.read(node, index)
            self.known[node, index] = element
        return element

    def variables_in(self, term: formula.Scalar) -> list[formula.Variable]:
        if id(term) not in self._variables:
            pending: list[formula.Scalar | formula.Index] = [term]
            for each in pending:
                pending += formula.parts(each)
            self._variables[id(term)] = [
                *dict.fromkeys(x for x in pending if isinstance(x, formula.Variable))
            ]
        return self._variables[id(term)]

    @contextmanager
    def assuming(self, bounds: Sequence[Integer]) -> Iterator[None]:
        outer = self.scope, self.known
        self.scope, self.known = self.scope.assuming(bounds), self.known.new_child()
        try:
            yield
        finally:
            self.scope, self.known = outer


class _Unfolding:
    """Reads the formula of one call."""

    def __init__(self, elements: Elements, node: Node, operands: Sequence[Node]) -> None:
        self.elements = elements
        self.node = node
        self.operands = operands

    def scalar(self, term: formula.Scalar, at: _Values) -> Element:
        elements = self.elements
        match term:
            case formula.Read(_, tensor, index):
                return elements.at(self.operands[tensor.position], tuple([self.index(x, at) for x in index]))
            case formula.Apply(dtype, function, args):
                return elements.apply(function, dtype, [self.scalar(each, at) for each in args])
            case formula.Cases(_, conditions, then, otherwise):
                return self.scalar(then if self._hold(conditions, at) else otherwise, at)
            case formula.Number():
                return elements.number(number(term))
            case formula.IndexValue(_, value):
                return elements.index_value(self.index(value, at))
            case formula.Reduce():
                own = dict(term.ranges)
                key = self.node, id(term), *(at.get(x) for x in elements.variables_in(term) if x not in own)
                if key not in elements.known:
                    elements.known[key] = self._reduction(term, at)
                return elements.known[key]
        raise GaveUp("an element depends on earlier ones")

    def index(self, term: formula.Index, at: _Values) -> Integer:
        match term:
            case int():
                return term
            case formula.Variable():
                return at[term]
            case formula.Arithmetic(operation, left, right):
                return self.elements.scope.calculate(operation, self.index(left, at), self.index(right, at))
            case formula.Clamped(index, low, high):
                return self._clamped(*(self.index(each, at) for each in (index, low, high)))
            case formula.Choose(condition, if_true, if_false):
                return self.index(if_true if self.elements.case.decide(condition) else if_false, at)
            case formula.Lookup(element):
                return _looked_up(self.scalar(element, at))
        return self.elements.case.integer(term)

    def _clamped(self, index: Integer, low: Integer, high: Integer) -> Integer:
        if not is_bound(index) and any(name.startswith(_LOOKED_UP) for name in names_of(index)):
            return named(f"{_LOOKED_UP}({index}) from ({low}) to ({high})")
        scope = self.elements.scope
        return low if scope.is_below(index, low) else high if scope.is_below(high, index) else index

    def _hold(self, conditions: Sequence[formula.Within], at: _Values) -> bool:
        is_below = self.elements.scope.is_below
        triples = ([self.index(part, at) for part in each] for each in conditions)
        return all(not is_below(value, low) and is_below(value, end) for value, low, end in triples)

    def _reduction(self, term: formula.Reduce, at: _Values) -> Element:
        elements, parts = self.elements, list[Element]()
        sizes = {variable: self.index(size, at) for variable, size in term.ranges}
        # That a sum has terms matters only for factors with no real value, and for sizes that divide.
        may_be_empty = elements.method.where_defined and term.function == "add" and not term.empty.value
        may_be_empty &= all(len(names) <= 1 for size in sizes.values() for names, _ in terms_of(size))
        if not may_be_empty and not all(elements.scope.is_below(0, size) for size in sizes.values()):
            return self.scalar(term.empty, at)
        may_stay_bound = _may_stay_bound(term, elements.reals)
        must_write_out = elements.method.write_out or not may_stay_bound
        written = {
            variable: range(size)
            for variable, size in sizes.items()
            if isinstance(size, int) and (must_write_out or size <= SHORT)
        }
        kept = {variable: size for variable, size in sizes.items() if variable not in written}
        if kept and not may_stay_bound:
            raise GaveUp("a reduction of this kind needs known sizes")
        elements.kept_known_range |= any(isinstance(size, int) for size in kept.values())
        for point in product(*written.values()):
            elements.budget.spend()
            inner = {**at, **dict(zip(written, point, strict=True))}
            if kept:
                parts += self._over_ranges(term, kept, inner)
            elif self._hold(term.conditions, inner):
                parts.append(self.scalar(term.body, inner))
        return elements.apply(term.function, term.dtype, parts) if parts else self.scalar(term.empty, at)

    def _over_ranges(self, term: formula.Reduce, sizes: _Values, at: _Values) -> Iterator[Element]:
        """Parts that combine to the reduction. Its domain is cut wherever a case changes."""
        elements = self.elements
        names = dict(zip(sizes, elements.bindings.fresh, strict=False))
        inner = {**at, **{variable: named(name) for variable, name in names.items()}}
        reductions = Reductions(elements.bindings, elements.forms, elements.scope)
        pending = [_Piece({names[each]: size for each, size in sizes.items()}, (), inner)]
        for piece in pending:
            elements.budget.spend(8)
            try:
                with elements.assuming(piece.domain.bounds):
                    body = self.scalar(term.body, piece.at) if self._hold(term.conditions, piece.at) else None
            except Split as split:
                if split.bound is None or names_of(split.bound).isdisjoint(piece.sizes):
                    raise
                pending += (piece._replace(cuts=(*piece.cuts, x)) for x in (split.bound, -1 - split.bound))
                continue
            if body is None:
                continue
            if finer := piece.with_digits(body, elements.bindings.fresh):
                pending.append(finer)
            elif term.function == "add":
                yield from reductions.total(piece.domain, body)
            else:
                yield from reductions.extreme(term.function, piece.domain, body)


class _Piece(NamedTuple):
    """The points below these sizes at which no cut is negative. `at` has the formula's variables there."""

    sizes: Mapping[str, Integer]
    cuts: tuple[Integer, ...]
    at: _Values

    @property
    def domain(self) -> Domain:
        box = (bound for name, size in self.sizes.items() for bound in (named(name), size - 1 - named(name)))
        return Domain(tuple(self.sizes), (*box, *self.cuts))

    def with_digits(self, body: Element, fresh: Iterator[str]) -> _Piece | None:
        """The same points, with `d * q + r` for a variable that the body divides by `d`."""
        for quotient, (name, size) in product(sorted(body.names), self.sizes.items()):
            if not isinstance(quotient, Quotient) or coefficient(quotient.dividend, name) != 1:
                continue
            divisor = quotient.divisor
            whole, rest = divided(size, divisor)
            if isinstance(divisor, int) and divisor > 1 and rest == 0 and whole != 1:
                high, low = islice(fresh, 2)
                value = {name: named(high) * divisor + named(low)}
                sizes = {x: n for x, n in self.sizes.items() if x != name} | {high: whole, low: divisor}
                at = {variable: substituted(each, value) for variable, each in self.at.items()}
                return _Piece(sizes, tuple(substituted(each, value) for each in self.cuts), at)
        return None


def _may_stay_bound(term: formula.Reduce, reals: bool) -> bool:
    """Whether it can be cut into parts, of which some may be empty, without that changing its value."""
    if term.function == "add":
        is_ring = term.dtype in INTEGERS or (reals and term.dtype in FLOATS)
        return is_ring and not (term.conditions and term.empty.value)
    return term.function in EXTREMES and not term.conditions


def _looked_up(element: Element) -> Integer:
    if element.function in (NUMBER, INDEX):
        return int(element.source) if element.function == NUMBER else element.source
    if any(name.startswith(OPEN) for name in element.names):
        raise GaveUp("a reduction reads at indices that are elements")
    return named(_LOOKED_UP + element.digest)
