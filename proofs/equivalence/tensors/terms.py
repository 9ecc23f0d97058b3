"""Terms for one element of a tensor, over the elements of other tensors."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Final, NamedTuple

import numpy as np

from ....spec.formulas.evaluation import apply_function
from ....spec.operators import OPERATORS
from ....spec.operators.formula import flatten
from ....spec.types import DTYPE_NAMES, FLOATS, Tensor
from ..scalars import with_one_nan
from .domains import Domain, is_bound
from .integers import Integer, Quotient, named, names_of, variables_of
from .nodes import Node

NUMBER: Final = "number"
READ: Final = "read"
INDEX: Final = "index"
REDUCTION: Final = "reduction"
EXTREMES: Final = ("maximum", "minimum")
_INCREASING: Final = ("exp", "sigmoid", "tanh", "erf", "atan", "sinh", "asinh")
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


class Place(NamedTuple):
    node: Node
    at: tuple[Integer, ...]


class Binder(NamedTuple):
    """Combines a term's values at the points of the domain by `add`, `maximum` or `minimum`."""

    function: str
    domain: Domain


@dataclass(frozen=True, eq=False)
class Element:
    """A scalar function of `args`, or one of the four kinds below. Equal terms are one object.

    The `source` of a `NUMBER` is its value, of a `READ` its `Place`, of an `INDEX` its integer, and of a
    `REDUCTION` its `Binder`. `add`, `multiply`, `maximum` and `minimum` take any number of `args`.
    """

    function: str
    dtype: str
    args: tuple[Element, ...]
    source: Any
    serial: int

    @property
    def integers(self) -> Sequence[Integer]:
        """The indices and bounds that it holds itself."""
        if self.function == REDUCTION:
            return tuple(self.source.domain.bounds)
        return self.source.at if self.function == READ else [self.source] * (self.function == INDEX)

    @cached_property
    def names(self) -> frozenset[str]:
        """The variables and quotients in all its indices, with those that its own reductions bind."""
        return frozenset[str]().union(*map(names_of, self.integers), *(each.names for each in self.args))

    @cached_property
    def digest(self) -> str:
        """A name that is the same for the same term in another case."""
        source = self.source.node.serial if self.function == READ else self.source
        source = source.tobytes() if self.function == NUMBER else source
        parts = self.function, self.dtype, source, self.integers, [each.digest for each in self.args]
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def beneath(roots: Iterable[Element]) -> list[Element]:
    """The roots and all their subterms. Each comes before its arguments."""
    found = set(pending := list(roots))
    for element in pending:
        pending += set(element.args) - found
        found.update(element.args)
    return sorted(found, key=lambda each: -each.serial)


def is_widening(source: str, target: str) -> bool:
    """Whether both are float dtypes, and the second has every value of the first."""
    return source in FLOATS and target in FLOATS and np.dtype(target).itemsize > np.dtype(source).itemsize


def _may_skip(source: str, middle: str, target: str) -> bool:
    """Whether a cast by way of `middle` is the direct cast, because that dtype has every source value."""
    if source in FLOATS:
        return is_widening(source, middle)
    if "bfloat16" in (middle, target) or middle == "bool":
        return False
    low, high = (0, 1) if source == "bool" else (np.iinfo(source).min, np.iinfo(source).max)
    if middle in FLOATS:
        return bool(max(-low, high) <= 2 ** (int(np.finfo(middle).nmant) + 1))
    return bool(np.iinfo(middle).min <= low and high <= np.iinfo(middle).max)


class Terms:
    """Makes elements. With `reals`, it does no float arithmetic that rounds.

    Two terms that are unequal as written may be equal at each value of one of the `telling` variables:
    these index a constant, stand in a quotient, or are used as a number.
    """

    def __init__(self, budget: Budget, *, reals: bool) -> None:
        self.budget = budget
        self.reals = reals
        self.telling: set[str] = set()
        self._terms: dict[Hashable, Element] = {}

    def read(self, node: Node, at: tuple[Integer, ...]) -> Element:
        if node.is_uniform:
            return self.number(node.value.flat[0])
        # One position can be written as several indices, but a reduction needs those that it reads.
        is_flat = node.is_static and not any(map(is_bound, at))
        position = (flatten(at, node.shape),) if is_flat else at
        if (
            node.is_constant
            and is_flat
            and isinstance(position[0], int)
            and 0 <= position[0] < node.value.size
        ):
            return self.number(node.value.flat[position[0]])
        for name in frozenset[str]().union(*map(names_of, position)):
            if node.is_constant or isinstance(name, Quotient):
                self.telling |= variables_of(named(name))
        return self._term(READ, node.dtype, (), Place(node, at), (node, is_flat, position))

    def index_value(self, index: Integer) -> Element:
        if isinstance(index, int):
            return self.number(np.array(index, "int64"))
        self.telling |= variables_of(index)
        return self._term(INDEX, "int64", (), index, index)

    def reduction(self, binder: Binder, body: Element) -> Element:
        return self._term(REDUCTION, body.dtype, (body,), binder, binder)

    def whole(self, value: int, dtype: str) -> Element:
        return self.number(np.array(value).astype(dtype))

    def number(self, value: Tensor) -> Element:
        value = with_one_nan(np.asarray(value))
        return self._term(NUMBER, DTYPE_NAMES[value.dtype], (), value, value.tobytes())

    def apply(self, function: str, dtype: str, args: Sequence[Element]) -> Element:
        """The term for a function of these terms, simplified by laws that keep every bit."""
        first = args[0]
        if function == "where" and (first.function == NUMBER or args[1] is args[2]):
            return args[1] if first.function != NUMBER or first.source else args[2]
        if function == "cast" and first.dtype == dtype:
            return first
        if function == first.function == "cast" and _may_skip(first.args[0].dtype, first.dtype, dtype):
            inner = first.args[0]
            return inner if inner.dtype == dtype else self.apply("cast", dtype, [inner])
        if function == first.function and function in ("negative", "logical_not"):
            return first.args[0]
        if dtype in FLOATS and (simpler := self._by_a_float_law(function, dtype, args)):
            return simpler
        if function in EXTREMES:
            args = _distinct_candidates(function, args)
            if len(args) > 1 and self.is_increasing(args[0]) and len({x.function for x in args}) == 1:
                return self.apply(
                    args[0].function, dtype, [self.apply(function, dtype, [x.args[0] for x in args])]
                )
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

    def is_increasing(self, element: Element) -> bool:
        """Whether it is a real function that keeps order, and so can be taken out of an extreme."""
        return self.reals and element.function in _INCREASING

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
