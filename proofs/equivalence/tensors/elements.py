"""One element of a tensor as a term over the elements of other tensors, with every sum written out."""

from __future__ import annotations

import time
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Final

import numpy as np

from ....spec.formulas import Formula
from ....spec.formulas.evaluation import apply_function, number
from ....spec.operators import OPERATORS
from ....spec.operators import formula as terms
from ....spec.types import DTYPE_NAMES, FLOATS, Tensor
from ..scalars import with_one_nan
from .indices import Axis, Position, axes_of, is_below
from .nodes import Node

NUMBER: Final = "number"
READ: Final = "read"
EXTREMES: Final = ("maximum", "minimum")
# Every float dtype holds these and their reciprocals.
_POWERS_OF_TWO: Final = frozenset(2.0**exponent for exponent in range(-14, 15))


class TooCostly(Exception):
    """A comparison has used up its steps or its time."""


@dataclass
class Budget:
    steps: float
    deadline: float

    def spend(self, steps: int = 1) -> None:
        self.steps -= steps
        if self.steps < 0 or time.monotonic() > self.deadline:
            raise TooCostly


@dataclass(frozen=True, eq=False, slots=True)
class Element:
    """A scalar function of `args`, a `NUMBER`, or a `READ`. Equal terms are one object.

    `source` is the number, or the node that is read and the position in row-major order. A reduction
    is `add`, `multiply`, `maximum` or `minimum` of any number of `args`.
    """

    function: str
    dtype: str
    args: tuple[Element, ...]
    source: Any
    serial: int


def is_widening(source: str, target: str) -> bool:
    """Whether both are float dtypes, and the second has every value of the first."""
    return source in FLOATS and target in FLOATS and np.dtype(target).itemsize > np.dtype(source).itemsize


def can_unfold(formula: Formula) -> bool:
    """Whether indices and elements stay apart in it, and no element depends on another of the result."""
    unread = terms.Lookup, terms.IndexValue, terms.Earlier
    return not any(isinstance(each, unread) for each in terms.all_parts(formula.element))


class Elements:
    """Unfolds the formulas of the `opened` calls. With `reals`, it does no float arithmetic that rounds.

    Two terms that are unequal for a whole box may be equal at each position of one of `telling_axes`: these
    index a constant, or stand in a quotient.
    """

    def __init__(self, opened: Collection[Node], budget: Budget, *, reals: bool) -> None:
        self.opened = opened
        self.budget = budget
        self.reals = reals
        self.telling_axes: set[Axis] = set()
        self._terms: dict[Hashable, Element] = {}
        self._elements: dict[tuple[Node, tuple[Position, ...]], Element] = {}

    def at(self, node: Node, index: tuple[Position, ...]) -> Element:
        """Raises `Undecided` if it is not the same term all over the box."""
        if (node, index) not in self._elements:
            if node.call and node in self.opened:
                formula, operands = node.call
                variables = dict(zip(formula.output.at, index, strict=True))
                element = _Unfolding(self, operands).scalar(formula.element, variables)
            else:
                element = self._read(node, terms.flatten(index, node.shape))
            self._elements[node, index] = element
        return self._elements[node, index]

    def define(self, node: Node, index: tuple[int, ...], element: Element) -> None:
        self._elements[node, index] = element

    def _read(self, node: Node, position: Position) -> Element:
        if node.is_uniform or (node.is_constant and isinstance(position, int)):
            return self.number(node.value.flat[position if isinstance(position, int) else 0])
        self.telling_axes.update(axes_of(position, only_in_quotients=not node.is_constant))
        return self._term(READ, node.dtype, (), (node, position), (node, position))

    def number(self, value: Tensor) -> Element:
        value = with_one_nan(np.asarray(value))
        return self._term(NUMBER, DTYPE_NAMES[value.dtype], (), value, value.tobytes())

    def apply(self, function: str, dtype: str, args: Sequence[Element]) -> Element:
        """The term for a function of these terms, simplified by laws that keep every bit."""
        first = args[0]
        if function == "where" and (first.function == NUMBER or args[1] is args[2]):
            return args[1] if first.function != NUMBER or first.source else args[2]
        if function == first.function == "cast" and is_widening(first.args[0].dtype, first.dtype):
            inner = first.args[0]
            return inner if inner.dtype == dtype else self.apply("cast", dtype, [inner])
        if function == first.function and function in ("negative", "logical_not"):
            return first.args[0]
        if dtype in FLOATS and (simpler := self._by_a_float_law(function, dtype, args)):
            return simpler
        if function in EXTREMES:
            args = _distinct_candidates(function, args)
        if OPERATORS[function].traits.commutative:
            if len(args) == 1:
                return args[0]
            args = sorted(args, key=lambda each: each.serial)
        if all(each.function == NUMBER for each in args) and self._may_fold(function, dtype, args):
            value = apply_function(function, [each.source for each in args[:2]], dtype)
            for each in args[2:]:
                value = apply_function(function, [value, each.source], dtype)
            return self.number(value)
        return self._term(function, dtype, tuple(args))

    def _by_a_float_law(self, function: str, dtype: str, args: Sequence[Element]) -> Element | None:
        """Laws of IEEE 754 that would take z3 seconds."""
        if function == "negative" and args[0].function in EXTREMES:
            opposite = EXTREMES[args[0].function == EXTREMES[0]]
            return self.apply(opposite, dtype, [self.apply("negative", dtype, [x]) for x in args[0].args])
        if function not in ("multiply", "divide") or len(args) != 2:
            return None
        x, factor = args[::-1] if function == "multiply" and args[0].function == NUMBER else args
        if factor.function != NUMBER:
            return None
        value = float(factor.source)
        if abs(value) == 1:
            return x if value == 1 else self.apply("negative", dtype, [x])
        if function == "multiply":
            return self.apply("add", dtype, [x, x]) if value == 2 else None
        if abs(value) in _POWERS_OF_TWO:
            return self.apply("multiply", dtype, [x, self.number(np.array(1 / value, dtype))])
        return None

    def _may_fold(self, function: str, dtype: str, args: Sequence[Element]) -> bool:
        traits = OPERATORS[function].traits
        if dtype not in FLOATS:
            return not traits.divides or bool(args[1].source)
        return not self.reals or (traits.exact and args[0].dtype in FLOATS)

    def _term(
        self, function: str, dtype: str, args: tuple[Element, ...], source: Any = None, name: Hashable = None
    ) -> Element:
        key = function, dtype, args, name
        if key not in self._terms:
            self.budget.spend()
            self._terms[key] = Element(function, dtype, args, source, len(self._terms))
        return self._terms[key]


def _distinct_candidates(function: str, args: Sequence[Element]) -> list[Element]:
    """The arguments of nested maxima or minima, each once, without an infinity that cannot win."""
    found = dict.fromkeys(x for each in args for x in (each.args if each.function == function else [each]))
    loser = -np.inf if function == "maximum" else np.inf
    return [x for x in found if x.function != NUMBER or float(x.source) != loser] or [*found]


class _Unfolding:
    """Reads the formula of one call."""

    def __init__(self, elements: Elements, operands: Sequence[Node]) -> None:
        self.elements = elements
        self.operands = operands

    def scalar(self, term: terms.Scalar, at: Mapping[terms.Variable, Position]) -> Element:
        match term:
            case terms.Read(_, tensor, index):
                return self.elements.at(self.operands[tensor.position], tuple([_index(x, at) for x in index]))
            case terms.Apply(dtype, function, args):
                return self.elements.apply(function, dtype, [self.scalar(each, at) for each in args])
            case terms.Cases(_, conditions, then, otherwise):
                return self.scalar(then if _hold(conditions, at) else otherwise, at)
            case terms.Number():
                return self.elements.number(number(term))
        assert isinstance(term, terms.Reduce)
        return self._reduction(term, at)

    def _reduction(self, term: terms.Reduce, at: Mapping[terms.Variable, Position]) -> Element:
        ranges, parts = dict(term.ranges), []
        for point in product(*map(range, ranges.values())):
            self.elements.budget.spend()
            inner = {**at, **dict(zip(ranges, point, strict=True))}
            if _hold(term.conditions, inner):
                parts.append(self.scalar(term.body, inner))
        return self.elements.apply(term.function, term.dtype, parts) if parts else self.scalar(term.empty, at)


def _index(term: terms.Index, at: Mapping[terms.Variable, Position]) -> Position:
    match term:
        case terms.Variable():
            return at[term]
        case terms.Arithmetic(operation, left, right):
            result: Position = terms.INDEX_OPERATIONS[operation](_index(left, at), _index(right, at))
            return result
        case terms.Clamped(index, low, high):
            position = _index(index, at)
            return low if is_below(position, low) else position if is_below(position, high + 1) else high
    assert isinstance(term, int)
    return term


def _hold(conditions: Sequence[terms.Within], at: Mapping[terms.Variable, Position]) -> bool:
    positions = ((_index(value, at), low, end) for value, low, end in conditions)
    return all(not is_below(position, low) and is_below(position, end) for position, low, end in positions)
