"""Whether two real terms are equal wherever a formula is defined and has no kink."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import reduce
from typing import Final, TypeAlias

import z3

from ...spec.types import FLOATS
from ..equivalence.logic import TRUE, GaveUp, Term, Theory
from ..equivalence.tensors.polynomials import NormalForms
from ..equivalence.tensors.queries import ON_REALS
from ..equivalence.tensors.terms import EXTREMES, NUMBER, Element, beneath

# Each query, kept so that no other gets its id, with z3's answer.
Answers: TypeAlias = dict[int, tuple[Term, object]]

# A limit on z3's work, and not on time, so that a busy machine gives the same answers.
_RESOURCES: Final = 300_000
_JUMPS_AT_TIES: Final = (*EXTREMES, "greater")
_MEANINGS: Final[dict[str, Callable[..., Term]]] = {
    **ON_REALS,
    "add": z3.Sum,
    "subtract": operator.sub,
    "negative": operator.neg,
    "multiply": lambda *args: reduce(operator.mul, args),
}
_ON_BOOLS: Final[dict[str, Callable[..., Term]]] = {
    "maximum": z3.Or,
    "minimum": z3.And,
    "logical_not": z3.Not,
}


class Identities:
    """`results` are the formula's elements. No divisor is 0, and every root is real."""

    def __init__(self, forms: NormalForms, results: Iterable[Element], answers: Answers) -> None:
        self.forms = forms
        self._answers = answers
        self._kinked = [each for each in beneath(results) if each.function in (*_JUMPS_AT_TIES, "abs")]

    def holds(self, first: Element, second: Element) -> bool:
        if self.forms.are_equal(first, second):
            return True
        theory, terms = Theory(0), dict[Element, Term]()
        for element in reversed(beneath([first, second])):
            terms[element] = self._term(theory, element, [terms[each] for each in element.args])
        # A kink's condition counts even if the two terms do not mention it.
        for element in self._kinked:
            if all(each in terms for each in element.args):
                self._avoid_kink(theory, element, [terms[each] for each in element.args])
        premises = [*theory.facts.values()]
        differs = terms[first] != terms[second]
        return bool(self._check(*premises, differs) == z3.unsat and self._check(*premises, TRUE) == z3.sat)

    def _check(self, *formulas: Term) -> object:
        # Variables are named in their order, so most elements of a tensor ask the same query.
        query = z3.And(formulas)
        if query.get_id() not in self._answers:
            for solver in (z3.SimpleSolver(), z3.Tactic("qfnra-nlsat").solver()):
                solver.set(rlimit=_RESOURCES)
                solver.add(query)
                if (answer := solver.check()) != z3.unknown:
                    break
            self._answers[query.get_id()] = query, answer
        return self._answers[query.get_id()][1]

    def _avoid_kink(self, theory: Theory, element: Element, args: list[Term]) -> None:
        if element.function in _JUMPS_AT_TIES:
            theory.know(z3.Distinct(args))
        else:
            theory.know(args[0] != 0)

    def _term(self, theory: Theory, element: Element, args: list[Term]) -> Term:
        function, is_bool = element.function, element.dtype == "bool"
        if function == NUMBER:
            return (
                z3.BoolVal(bool(element.source)) if is_bool else z3.RealVal(Fraction(element.source.item()))
            )
        if function == "cast" and is_bool:
            return args[0] != 0
        if function == "cast" and element.args[0].dtype == "bool":
            return z3.If(args[0], z3.RealVal(1), z3.RealVal(0))
        if is_bool and function in _ON_BOOLS:
            return _ON_BOOLS[function](*args)
        if function == "cast" and element.dtype in FLOATS:
            return args[0]
        if args and not is_bool and element.dtype not in FLOATS and function not in (*EXTREMES, "where"):
            raise GaveUp("the rule computes with integers")
        if function in _MEANINGS:
            return _MEANINGS[function](*args)
        value = theory.apply(self.forms.of(element).key, [], z3.BoolSort() if is_bool else z3.RealSort())
        if function == "divide":
            theory.know(z3.And(args[1] != 0, value * args[1] == args[0]))
        elif function == "sqrt":
            theory.know(z3.And(value > 0, value * value == args[0]))
        elif function == "exp":
            theory.know(value > 0)
        return value
