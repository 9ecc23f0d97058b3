"""Proving two tensors equal, one box of elements at a time."""

from __future__ import annotations

import enum
import math
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Final, TypeAlias

from ..logic import GaveUp
from .elements import Budget, Element, Elements, TooCostly
from .indices import Undecided, anywhere_in
from .nodes import MOST_OPENED, Node, differing_calls
from .polynomials import NormalForms
from .queries import Assignment, Query

_Box: TypeAlias = tuple[range, ...]

# How many levels of the calls that both tensors share are opened, in turn.
_EXTRA_DEPTHS: Final = (0, 1, 2, MOST_OPENED)
_STEPS_WITH_SHARED_CALLS: Final = 20_000
# This bounds the memory that one box takes.
_STEPS_PER_BOX: Final = 2_000_000
_SHARE_PER_QUERY: Final = 0.2


class Equality(enum.Enum):
    BITS = enum.auto()
    REALS = enum.auto()


class Comparisons:
    """`counterexamples` collects the elements on which z3 found two tensors to differ."""

    def __init__(self, seconds: float, *, reals: bool) -> None:
        self.deadline = time.monotonic() + seconds
        self.reals = reals
        self.counterexamples: list[Assignment] = []

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def prove(self, first: Node, second: Node) -> Equality | None:
        """In which sense two tensors of one type are equal on all inputs, if that can be shown."""
        tried = set()
        for depth in _EXTRA_DEPTHS:
            calls = differing_calls(first, second, depth)
            exact = frozenset(each for each in calls if each.call and each.call.formula.is_exact)
            attempts = [(Equality.BITS, exact), (Equality.REALS, calls)][: 1 + self.reals]
            for equality, opened in attempts:
                if (equality, opened) not in tried:
                    tried.add((equality, opened))
                    steps = _STEPS_WITH_SHARED_CALLS if depth else math.inf
                    with suppress(TooCostly, GaveUp):
                        if self._everywhere(first, second, opened, equality is Equality.REALS, steps):
                            return equality
        return None

    def _everywhere(
        self, first: Node, second: Node, opened: Collection[Node], reals: bool, steps: float
    ) -> bool:
        boxes: list[_Box] = [] if 0 in first.shape else [tuple(map(range, first.shape))]
        while boxes:
            box, allowed = boxes.pop(), min(steps, _STEPS_PER_BOX)
            budget = Budget(allowed, self.deadline)
            elements, forms = Elements(opened, budget, reals=reals), NormalForms(budget, reals=reals)
            index = tuple(anywhere_in(*each) for each in enumerate(box))
            try:
                x, y = elements.at(first, index), elements.at(second, index)
            except Undecided as undecided:
                boxes += _cut(box, undecided.axis.number, [undecided.at])
            else:
                if x is not y and forms.of(x) != forms.of(y):
                    if elements.telling_axes:
                        axis = min(elements.telling_axes, key=lambda each: (each.high - each.low, each))
                        boxes += _cut(box, axis.number, range(axis.low + 1, axis.high + 1))
                    elif not self._by_solver(x, y, forms):
                        return False
            steps -= allowed - budget.steps
        return True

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


def _cut(box: _Box, axis: int, cuts: Collection[int]) -> Iterator[_Box]:
    for start, stop in zip([box[axis].start, *cuts], [*cuts, box[axis].stop], strict=True):
        yield (*box[:axis], range(start, stop), *box[axis + 1 :])
