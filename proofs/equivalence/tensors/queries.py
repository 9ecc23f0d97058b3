"""Asking z3 whether two elements can differ, where their normal forms do not settle it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import Final, TypeAlias

import numpy as np
import z3

from ....spec.operators import Settings
from ....spec.operators.formula import flatten
from ....spec.types import FLOATS, Tensor
from ..logic import Model, Sort, Term, Theory
from ..scalars import Scalar, as_float, exact_result, float_bits, from_literal, literal, scalar_sort
from .integers import Integer, named, substituted, variables_of
from .nodes import Node
from .polynomials import NormalForms, Polynomial, Rational
from .terms import INDEX, NUMBER, READ, REDUCTION, Element

# Values for some elements of some tensors, by their positions in row-major order.
Assignment: TypeAlias = dict[Node, dict[int, Tensor]]

_HIGHEST_DEGREE: Final = 8
ON_REALS: Final[dict[str, Callable[..., Term]]] = {
    "maximum": lambda *args: reduce(lambda x, y: z3.If(x < y, y, x), args),
    "minimum": lambda *args: reduce(lambda x, y: z3.If(x < y, x, y), args),
    "abs": lambda x: z3.If(x < 0, -x, x),
    "sign": lambda x: z3.If(x < 0, -1, z3.If(x > 0, 1, x)),
    "where": z3.If,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}


class Query:
    """Integers are bit-vectors. Floats are IEEE 754 or, if the normal forms are real, real numbers."""

    def __init__(self, forms: NormalForms, seconds: float) -> None:
        self.forms = forms
        self.theory = Theory(seconds)
        self.has_ieee_floats = False
        self._terms: dict[Element, Term] = {}
        self._reads: dict[Element, Term] = {}

    def difference(self, first: Element, second: Element) -> Term | None:
        """The condition under which they differ, or None if one may have no real value."""
        if self.forms.of(first).partial or self.forms.of(second).partial:
            return None
        return self._term(first) != self._term(second)

    def assignment(self, model: Model) -> Assignment:
        """The elements that were read, where each variable is at its lowest."""
        found: Assignment = {}
        for element, term in self._reads.items():
            value, (node, at) = model.eval(term, model_completion=True), element.source
            if not node.is_static:
                continue
            if self.forms.is_real(element):
                fraction = (value.approx() if z3.is_algebraic_value(value) else value).as_fraction()
                with np.errstate(all="ignore"):
                    number = np.array(float(min(max(fraction, -1e300), 1e300))).astype(element.dtype)
            else:
                number = from_literal(value, element.dtype)
            found.setdefault(node, {})[self._lowest(flatten(at, node.shape))] = number
        return found

    def _lowest(self, position: Integer) -> int:
        lows = {
            name: int(max(self.forms.scope.interval(named(name))[0], 0)) for name in variables_of(position)
        }
        found = substituted(position, lows)
        return found if isinstance(found, int) else 0

    def _unknown(self, name: Hashable, sort: Sort) -> Term:
        return self.theory.apply(name, [], sort)

    def _term(self, element: Element) -> Term:
        if element not in self._terms:
            self.forms.budget.spend(4)
            is_real = self.forms.is_real(element)
            self._terms[element] = (
                self._polynomial(self.forms.of(element)) if is_real else self._bits(element)
            )
        return self._terms[element]

    def _bits(self, element: Element) -> Term:
        function, dtype, args = element.function, element.dtype, element.args
        self.has_ieee_floats |= dtype in FLOATS
        if function == NUMBER:
            return literal(element.source)
        if function in (READ, INDEX, REDUCTION):
            bits = self._unknown((dtype, self.forms.of(element).key), scalar_sort(dtype))
            self._reads |= {element: bits} if function == READ else {}
            return float_bits(as_float(Scalar(bits, dtype)), dtype) if dtype in FLOATS else bits
        if self.forms.is_real(args[0]):
            term = self._on_reals(element)
            name = dtype, self.forms.of(element).key
            return self._unknown(name, scalar_sort(dtype)) if term is None else term
        scalars = [Scalar(self._term(each), each.dtype) for each in args]
        while len(scalars) > 2 and function != "where":
            scalars[-2:] = [Scalar(self._applied(function, scalars[-2:], dtype), dtype)]
        return self._applied(function, scalars, dtype)

    def _applied(self, function: str, args: Sequence[Scalar], dtype: str) -> Term:
        term = exact_result(function, Settings(), args, dtype)
        if term is None:
            return self.theory.apply((function, dtype), [each.term for each in args], scalar_sort(dtype))
        return term

    def _on_reals(self, element: Element) -> Term | None:
        function, args = element.function, element.args
        if any(self.forms.of(each).partial for each in args):
            return None
        if function == "cast" and args[0].dtype == "bool":
            return z3.If(self._term(args[0]), z3.RealVal(1), z3.RealVal(0))
        if function == "cast" and element.dtype == "bool":
            return self._term(args[0]) != 0
        return ON_REALS[function](*map(self._term, args)) if function in ON_REALS else None

    def _polynomial(self, polynomial: Polynomial) -> Term:
        self.forms.budget.spend(4 * len(polynomial.terms))
        products = [
            reduce(operator.mul, (self._power(*each) for each in monomial), z3.RealVal(coefficient))
            for monomial, coefficient in polynomial.terms.items()
        ]
        return z3.Sum(products) if products else z3.RealVal(0)

    def _power(self, number: int, exponent: Rational) -> Term:
        if exponent.denominator == 1 and 1 < exponent <= _HIGHEST_DEGREE:
            return z3.Product([self._power(number, 1)] * int(exponent))
        atom, term = self.forms.atoms[number], self._unknown(("power", number, exponent), z3.RealSort())
        if atom.is_positive:
            self.theory.know(term > 0)
        if atom.element is None or exponent != 1:
            return term
        if atom.element.function == READ:
            self._reads[atom.element] = term
        defined = self._on_reals(atom.element)
        return term if defined is None else defined
