"""The language of formulas: index arithmetic, scalar functions, and a sum or an extreme over a range."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final, NamedTuple, TypeAlias

INDEX_OPERATIONS: Final[Mapping[str, Callable[[Any, Any], Any]]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
}
_COMPARISONS: Final = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")


class IndexTerm:
    """An unbounded integer that depends on index variables. Factors and divisors are plain ints."""

    def __add__(self, other: Index) -> Index:
        if isinstance(other, int) and other <= 0:
            return self - -other
        return Arithmetic("+", self, other)

    def __radd__(self, other: int) -> Index:
        return self + other

    def __sub__(self, other: Index) -> Index:
        return self if other == 0 else Arithmetic("-", self, other)

    def __rsub__(self, other: int) -> Index:
        return Arithmetic("-", other, self)

    def __mul__(self, factor: int) -> Index:
        return 0 if factor == 0 else self if factor == 1 else Arithmetic("*", self, factor)

    def __floordiv__(self, divisor: int) -> Index:
        # A divisor of 0 is the size of an empty axis, so the index is never used.
        return self if divisor <= 1 else Arithmetic("//", self, divisor)

    def __mod__(self, divisor: int) -> Index:
        return 0 if divisor <= 1 else Arithmetic("%", self, divisor)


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
    low: int
    high: int


class Within(NamedTuple):
    """The condition `low <= value < end`."""

    value: Index
    low: int
    end: int


@dataclass(frozen=True)
class Scalar:
    """A term for one element. A Python number in its arithmetic takes its dtype."""

    dtype: str

    def apply(self, function: str, *others: Scalar | float) -> Scalar:
        args = (self, *(each if isinstance(each, Scalar) else Number(self.dtype, each) for each in others))
        return Apply("bool" if function in _COMPARISONS else args[-1].dtype, function, args)

    def cast(self, dtype: str) -> Scalar:
        return self if dtype == self.dtype else Apply(dtype, "cast", (self,))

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
class Read(Scalar):
    tensor: Input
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
    ranges: tuple[tuple[Variable, int], ...]
    conditions: tuple[Within, ...]
    body: Scalar
    empty: Number


@dataclass(frozen=True)
class Input:
    """An operand, or a field of one. `position` counts through all the tensors of the call."""

    name: str
    position: int
    shape: tuple[int, ...]
    dtype: str

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __getitem__(self, index: Sequence[Index]) -> Scalar:
        return Read(self.dtype, self, tuple(index))

    def broadcast(self, index: Sequence[Index]) -> Scalar:
        """The element that broadcasting puts at an index of a larger tensor."""
        aligned = zip(index[len(index) - self.rank :], self.shape, strict=True)
        return self[[0 if size == 1 else at for at, size in aligned]]


class Output(NamedTuple):
    """The tensor that a formula defines, and the index of the element. `field` is its place in a tuple."""

    at: tuple[Variable, ...]
    shape: tuple[int, ...]
    dtype: str
    field: int


class Definition(NamedTuple):
    """`element(attrs, output, *operands)` builds an operator's formula for one call.

    Unless `rounds_as_written`, a float result may be computed in any way that is equal over the reals.
    """

    element: Callable[..., Scalar]
    rounds_as_written: bool = True


def cases(conditions: Sequence[Within], then: Scalar, otherwise: Scalar) -> Scalar:
    return Cases(then.dtype, tuple(conditions), then, otherwise) if conditions else then


def reduce_over(
    function: str,
    ranges: Mapping[Variable, int],
    body: Scalar,
    conditions: Sequence[Within] = (),
    empty: float = 0,
) -> Scalar:
    if not ranges and not conditions:
        return body
    dtype = body.dtype
    return Reduce(dtype, function, tuple(ranges.items()), tuple(conditions), body, Number(dtype, empty))


def count(number: int, dtype: str) -> Scalar:
    """A number of elements. Over the reals it is exact, even if the dtype cannot hold it."""
    return Number("int64", number).cast(dtype)


def variables(letter: str, number: int) -> tuple[Variable, ...]:
    return tuple(Variable(letter if number == 1 else f"{letter}{each}") for each in range(number))


def flatten(index: Sequence[Any], shape: Sequence[int]) -> Any:
    """The position in row-major order."""
    position = 0
    for at, size in zip(index, shape, strict=True):
        position = position * size + at
    return position


def unflatten(position: Index, shape: Sequence[int]) -> list[Index]:
    index: list[Index] = []
    stride = 1
    for axis, size in reversed(list(enumerate(shape))):
        index.insert(0, position // stride % max(size, 1) if axis else position // stride)
        stride *= max(size, 1)
    return index


def with_entry(index: Sequence[Index], axis: int, entry: Index) -> list[Index]:
    changed = list(index)
    changed[axis] = entry
    return changed


def subterms(term: Scalar) -> Iterator[Scalar]:
    pending = [term]
    for each in pending:
        yield each
        match each:
            case Apply():
                pending += each.args
            case Cases():
                pending += each.then, each.otherwise
            case Reduce():
                pending += each.body, each.empty
