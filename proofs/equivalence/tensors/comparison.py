"""Proving two tensors equal, case by case of their sizes and of the index of an element."""

from __future__ import annotations

import enum
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Final

from ....spec.operators.sizes import Condition, all_of, same_shape
from ..logic import GaveUp
from .elements import Elements, Method
from .integers import Integer, named
from .nodes import MOST_OPENED, Node, differing_calls
from .polynomials import NormalForms
from .queries import Assignment, Query
from .scope import Scope, Split
from .terms import Budget, Element, TooCostly

# How many levels of the calls that both tensors share are opened, in turn.
_EXTRA_DEPTHS: Final = (0, 1, 2, MOST_OPENED)
_STEPS_WITH_SHARED_CALLS: Final = 20_000
# This bounds the memory that one case takes.
_STEPS_PER_CASE: Final = 2_000_000
_STEPS_FOR_A_CASE: Final = 4
_MOST_VALUES_TRIED: Final = 1 << 16
_SHARE_PER_QUERY: Final = 0.2
# It sorts after the names of sizes, so that an index is put in terms of a size and not the other way round.
_AXIS: Final = "~axis {}"


class Equality(enum.Enum):
    BITS = enum.auto()
    REALS = enum.auto()


class Comparisons:
    """`counterexamples` collects the elements on which z3 found two tensors to differ."""

    def __init__(self, seconds: float, *, reals: bool) -> None:
        self.deadline = time.monotonic() + seconds
        self.reals = reals
        self.counterexamples: list[Assignment] = []
        self._kept_known_range = False

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def prove(self, first: Node, second: Node, facts: Sequence[Condition]) -> Equality | None:
        """In which sense `second` is defined and equal to `first` wherever that is, if it can be shown."""
        scope = Scope(conditions=[*facts, *first.premises])
        if not scope.implies(all_of(second.premises) & same_shape(first.shape, second.shape)):
            return None
        methods = [*self._methods(first, second)]
        for method, steps in methods:
            self._kept_known_range = False
            with suppress(TooCostly, GaveUp):
                if self.everywhere(first, second, scope, method, Budget(steps, self.deadline)):
                    return Equality.REALS if method.reals else Equality.BITS
            if self._kept_known_range:
                methods.append((method._replace(write_out=True), steps))
        return None

    def _methods(self, first: Node, second: Node) -> Iterator[tuple[Method, float]]:
        tried = set()
        for depth in _EXTRA_DEPTHS:
            calls = differing_calls(first, second, depth)
            exact = frozenset(each for each in calls if each.call and each.call.formula.is_exact)
            for attempt in [(exact, False), (calls, True)][: 1 + self.reals]:
                if attempt not in tried:
                    tried.add(attempt)
                    yield Method(*attempt), _STEPS_WITH_SHARED_CALLS if depth else math.inf

    def everywhere(self, first: Node, second: Node, scope: Scope, method: Method, total: Budget) -> bool:
        """Whether two tensors of one shape are shown equal. May raise `TooCostly` or `GaveUp`."""
        axes = [_AXIS.format(axis) for axis in range(len(first.shape))]
        cases = [(scope, False)]
        while cases:
            (case, has_index), allowed = cases.pop(), min(total.steps, _STEPS_PER_CASE)
            budget = Budget(allowed, self.deadline)
            budget.spend(_STEPS_FOR_A_CASE)
            try:
                if not has_index:
                    cases.append((case.assuming(_within(axes, [*map(case.integer, first.shape)])), True))
                elif not case.is_empty():
                    if (finer := self._finer_cases(first, second, axes, case, method, budget)) is None:
                        return False
                    cases += ((each, True) for each in finer)
            except Split as split:
                cases += ((each, has_index) for each in split.cases(case))
            total.steps -= allowed - budget.steps
        return True

    def _finer_cases(
        self, first: Node, second: Node, axes: Sequence[str], case: Scope, method: Method, budget: Budget
    ) -> list[Scope] | None:
        """The parts of the case that are left to show, or None if the comparison fails."""
        elements = Elements(method, budget, case)
        index = tuple(map(case.variable, axes))
        try:
            x, y = elements.at(first, index), elements.at(second, index)
        finally:
            self._kept_known_range |= elements.kept_known_range
        if x is y or elements.forms.are_equal(x, y):
            return []
        ranges = {name: case.interval(named(name)) for name in axes if name in elements.telling}
        widths = sorted((high - low, name) for name, (low, high) in ranges.items())
        if widths and 0 < widths[0][0] < _MOST_VALUES_TRIED:
            axis, (low, high) = named(widths[0][1]), ranges[widths[0][1]]
            return [case.assuming([axis - at, at - axis]) for at in range(int(low), int(high) + 1)]
        return [] if not method.where_defined and self._by_solver(x, y, elements.forms) else None

    def _by_solver(self, first: Element, second: Element, forms: NormalForms) -> bool:
        query = Query(forms, self.seconds_left())
        differs = query.difference(first, second)
        # IEEE arithmetic is slow, and not needed if the reals will do.
        if differs is None or (query.has_ieee_floats and self.reals):
            return False
        model = query.theory.find_model(differs, share=_SHARE_PER_QUERY)
        if model is not None:
            self.counterexamples.append(query.assignment(model))
        return model is None


def _within(axes: Sequence[str], sizes: Sequence[Integer]) -> Iterator[Integer]:
    for axis, size in zip(map(named, axes), sizes, strict=True):
        yield from (axis, size - 1 - axis)
