"""The language in which an entry states one element of its result.

It has index arithmetic, scalar functions, and a sum or an extreme over a range. A size in a term is an int,
or an `AbstractSize` in a proof and in the reference. Terms are simplified only by what is known of a size,
so building one never splits a proof into cases.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Final, NamedTuple, Self, TypeAlias

from ..types import Size
from .sizes import AbstractCondition, Condition

INDEX_OPERATIONS: Final[Mapping[str, Callable[[Any, Any], Any]]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
}
COMPARISONS: Final = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")


def _is(value: Index, *numbers: int) -> bool:
    return isinstance(value, int) and value in numbers


@dataclass(frozen=True)
class IndexTerm:
    """An unbounded integer. Its factors and divisors are sizes. `label` is its name in the reference."""

    label: str = field(default="", compare=False, repr=False, kw_only=True)

    def __add__(self, other: Index) -> Index:
        if isinstance(other, int) and other <= 0:
            return self - -other
        return Arithmetic("+", self, other)

    def __radd__(self, other: int) -> Index:
        return self + other

    def __sub__(self, other: Index) -> Index:
        return self if _is(other, 0) else Arithmetic("-", self, other)

    def __rsub__(self, other: Size) -> Index:
        return Arithmetic("-", other, self)

    def __mul__(self, factor: Size) -> Index:
        return 0 if _is(factor, 0) else self if _is(factor, 1) else Arithmetic("*", self, factor)

    def __floordiv__(self, divisor: Size) -> Index:
        # A divisor of 0 is the size of an empty axis, so the index is never used.
        return self if _is(divisor, 0, 1) else Arithmetic("//", self, divisor)

    def __mod__(self, divisor: Size) -> Index:
        return 0 if _is(divisor, 0, 1) else Arithmetic("%", self, divisor)


Index: TypeAlias = IndexTerm | int


@dataclass(frozen=True)
class Variable(IndexTerm):
    name: str


@dataclass(frozen=True)
class Arithmetic(IndexTerm):
    operation: str
    left: Index
    right: Index


@dataclass(frozen=True)
class Clamped(IndexTerm):
    """The number from `low` to `high` that is nearest to `index`."""

    index: Index
    low: Size
    high: Size


@dataclass(frozen=True)
class Choose(IndexTerm):
    """One of two indices, by a condition on abstract sizes."""

    condition: Condition
    if_true: Index
    if_false: Index


@dataclass(frozen=True)
class Lookup(IndexTerm):
    """The value of an integer element, as an index."""

    element: Scalar


class Within(NamedTuple):
    """The condition `low <= value < end`."""

    value: Index
    low: Size
    end: Size


@dataclass(frozen=True)
class Scalar:
    """A term for one element. A Python number in its arithmetic takes its dtype."""

    dtype: str
    label: str = field(default="", compare=False, repr=False, kw_only=True)

    def named(self, label: str) -> Self:
        """The same term, which the reference shows by this name and defines on a line of its own."""
        return replace(self, label=label)

    def number(self, value: float) -> Number:
        """A number of the same dtype."""
        return Number(self.dtype, value)

    def apply(self, function: str, *others: Scalar | float) -> Scalar:
        args = (self, *(each if isinstance(each, Scalar) else self.number(each) for each in others))
        return Apply("bool" if function in COMPARISONS else args[-1].dtype, function, args)

    def where(self, if_true: Scalar, if_false: Scalar) -> Scalar:
        return self.apply("where", if_true, if_false)

    def cast(self, dtype: str) -> Scalar:
        return self if dtype == self.dtype else Apply(dtype, "cast", (self,))

    def reinterpret(self, dtype: str) -> Scalar:
        return self if dtype == self.dtype else Apply(dtype, "reinterpret", (self,))

    def __and__(self, other: Scalar) -> Scalar:
        return self.apply("minimum", other)

    def __or__(self, other: Scalar) -> Scalar:
        return self.apply("maximum", other)

    def __add__(self, other: Scalar | float) -> Scalar:
        return self.apply("add", other)

    def __sub__(self, other: Scalar | float) -> Scalar:
        return self.apply("subtract", other)

    def __mul__(self, other: Scalar | float) -> Scalar:
        return self.apply("multiply", other)

    def __truediv__(self, other: Scalar | float) -> Scalar:
        return self.apply("divide", other)


@dataclass(frozen=True)
class Number(Scalar):
    """The value of the dtype that is nearest to `value`."""

    value: float


@dataclass(frozen=True)
class IndexValue(Scalar):
    """An index or a size, as an int64 element."""

    index: Index


@dataclass(frozen=True)
class Read(Scalar):
    tensor: Input
    index: tuple[Index, ...]


@dataclass(frozen=True)
class Earlier(Scalar):
    """An element of the result itself that comes before this one in row-major order."""

    index: tuple[Index, ...]


@dataclass(frozen=True)
class Apply(Scalar):
    """`function` names the elementwise operator that computes it."""

    function: str
    args: tuple[Scalar, ...]


@dataclass(frozen=True)
class Cases(Scalar):
    """`then` where all the conditions hold, and `otherwise` elsewhere."""

    conditions: tuple[Within, ...]
    then: Scalar
    otherwise: Scalar


@dataclass(frozen=True)
class Reduce(Scalar):
    """`body` combined by `function`, in any order, over the points of `ranges` that meet the conditions.

    Each variable runs from 0 to below its size. Over no points the result is `empty`.
    """

    function: str
    ranges: tuple[tuple[Variable, Size], ...]
    conditions: tuple[Within, ...]
    body: Scalar
    empty: Number


@dataclass(frozen=True)
class Input:
    """An operand, or a field of one. `position` counts through all the tensors of the call."""

    name: str
    position: int
    shape: tuple[Size, ...]
    dtype: str

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __getitem__(self, index: Sequence[Index]) -> Scalar:
        return Read(self.dtype, self, tuple(index))

    def broadcast(self, index: Sequence[Index], shape: Sequence[Size]) -> Scalar:
        """The element that broadcasting to `shape` puts at an index."""
        added = len(index) - self.rank
        return self[[*map(broadcast_index, index[added:], self.shape, shape[added:])]]


class Output(NamedTuple):
    """The tensor that a formula defines, and the index of the element. `field` is its place in a tuple."""

    at: tuple[Variable, ...]
    shape: tuple[Size, ...]
    dtype: str
    field: int


# `formula(attrs, output, *operands)` gets an `Input` for each operand, or a list of them for a tuple.
Definition: TypeAlias = Callable[..., Scalar]


@dataclass(frozen=True)
class OverTheReals:
    """A formula whose float results a kernel may compute in any way that is equal over the reals."""

    definition: Definition

    def __call__(self, *arguments: Any) -> Scalar:
        return self.definition(*arguments)


def named(label: str, index: Index) -> Index:
    """The same index, which the reference shows by this name and defines on a line of its own."""
    is_compound = isinstance(index, IndexTerm) and not isinstance(index, Variable)
    return replace(index, label=label) if isinstance(index, IndexTerm) and is_compound else index


def choose(condition: Condition, if_true: Index, if_false: Index) -> Index:
    if isinstance(condition, AbstractCondition):
        return Choose(condition, if_true, if_false)
    return if_true if condition else if_false


def broadcast_index(at: Index, size: Size, target: Size) -> Index:
    """The index into an axis of `size` that is broadcast to `target`."""
    return at if size is target and not _is(size, 1) else choose(size == 1, 0, at)


def equals(first: Index, second: Index) -> Within:
    return Within(first, second, second + 1) if isinstance(second, int) else Within(first - second, 0, 1)


def cases(conditions: Sequence[Within], then: Scalar, otherwise: Scalar) -> Scalar:
    return Cases(then.dtype, tuple(conditions), then, otherwise) if conditions else then


def reduce_over(
    function: str,
    ranges: Mapping[Variable, Size],
    body: Scalar,
    conditions: Sequence[Within] = (),
    empty: float | Number = 0,
) -> Scalar:
    if not ranges and not conditions:
        return body
    start = empty if isinstance(empty, Number) else Number(body.dtype, empty)
    return Reduce(body.dtype, function, tuple(ranges.items()), tuple(conditions), body, start)


def index_value(index: Index) -> Scalar:
    return Number("int64", index) if isinstance(index, int) else IndexValue("int64", index)


def count(number: Size, dtype: str) -> Scalar:
    """A number of elements. Over the reals it is exact, even if the dtype cannot hold it."""
    return index_value(number).cast(dtype)


def variables(letter: str, number: int) -> tuple[Variable, ...]:
    return tuple(Variable(letter if number == 1 else f"{letter}{each}") for each in range(number))


def flatten(index: Sequence[Any], shape: Sequence[Size]) -> Any:
    """The position in row-major order."""
    position = index[0] if index else 0
    for at, size in zip(index[1:], shape[1:], strict=True):
        position = position * size + at
    return position


def unflatten(position: Index, shape: Sequence[Size]) -> list[Index]:
    """The inverse of `flatten`."""
    index: list[Index] = []
    stride: Size = 1
    for axis, given in reversed(list(enumerate(shape))):
        size = 1 if _is(given, 0) else given
        index.insert(0, position // stride % size if axis else position // stride)
        stride = size * stride
    return index


def with_entry(index: Sequence[Index], axis: int, entry: Index) -> list[Index]:
    changed = list(index)
    changed[axis] = entry
    return changed


def parts(term: Scalar | Index) -> Sequence[Scalar | Index]:
    """The scalars, indices and sizes that a term is made of."""
    match term:
        case Arithmetic(_, first, second) | Choose(_, first, second):
            return first, second
        case Clamped(index, low, high):
            return index, low, high
        case Lookup(part) | IndexValue(_, part):
            return (part,)
        case Read(index=found) | Earlier(index=found) | Apply(args=found):
            return found
        case Cases(_, conditions, first, second) | Reduce(conditions=conditions, body=first, empty=second):
            return first, second, *(each.value for each in conditions)
    return ()


def all_parts(root: Scalar) -> Iterator[Scalar | Index]:
    """The term, and every scalar and index within it."""
    pending: list[Scalar | Index] = [root]
    for each in pending:
        yield each
        pending += parts(each)


def subterms(term: Scalar) -> Iterator[Scalar]:
    return (each for each in all_parts(term) if isinstance(each, Scalar))
