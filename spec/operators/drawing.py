"""Draws random well-typed calls of an operator, using only its entry."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final, TypeAlias

from ..errors import LimitError, TypeCheckError
from ..syntax import Attrs
from ..types import NUMPY_DTYPES, TensorType, TupleType, Type
from .attributes import REQUIRED, Kind
from .choices import Choices
from .definition import Operand, Operator

DrawnCall: TypeAlias = tuple[tuple[Type, ...], dict[str, Any]]
# What a `draw` hook returns. Attributes that it leaves out are drawn from their kinds.
Proposal: TypeAlias = tuple[Sequence[Type], Attrs]

_ATTEMPTS: Final = 200
_ATTEMPTS_WITH_FIRST: Final = 6


class NoCall(Exception):
    """No well-typed call was found with the requested dtypes and first operand."""


class Draw(Choices):
    """What a `draw` hook draws from. Its proposal need not be well-typed: a bad one is drawn again."""

    def __init__(
        self, operator: Operator, choices: Choices, dtypes: Sequence[str], first: Type | None
    ) -> None:
        self.operator = operator
        self._choices = choices
        self._dtypes = dtypes
        self._first = first

    def integer(self, low: int, high: int) -> int:
        return self._choices.integer(low, high)

    def dtype(self, options: Sequence[str]) -> str:
        wanted = [each for each in options if each in self._dtypes]
        if not wanted:
            raise NoCall(self.operator.name)
        return super().dtype(wanted)

    def shape(self, min_rank: int = 0, max_rank: int = 4, min_size: int = 0) -> tuple[int, ...]:
        rank = min(self.integer(min_rank, max_rank), self.integer(min_rank + 1, max_rank + 1))
        return tuple(self.size(min_size) for _ in range(rank))

    def first(self, min_rank: int = 0, max_rank: int = 4, min_size: int = 0) -> TensorType:
        """The first operand, or its first field: the one that the caller asked for, or else a new one."""
        wanted = self._first.parts[0] if isinstance(self._first, TupleType) else self._first
        if wanted is None:
            dtype = self.dtype(self.operator.operands[0].dtypes)
            return TensorType(self.shape(min_rank, max_rank, min_size), dtype)
        assert isinstance(wanted, TensorType)
        if wanted.rank < min_rank or (min_rank == max_rank != wanted.rank):
            raise NoCall(self.operator.name)
        if any(size < min_size for size in wanted.shape):
            raise NoCall(self.operator.name)
        return wanted

    def kind(self, name: str) -> Kind:
        return next(each for each in self.operator.attributes if each.name == name).kind

    def attribute(self, name: str, rank: int = 0) -> Any:
        """A value of the named attribute, from its kind."""
        return self.kind(name).draw(self, rank)

    def axis(self, rank: int) -> int:
        return self.maybe_negative(self.integer(0, rank - 1), rank)

    def maybe_negative(self, axis: int, rank: int) -> int:
        """The axis, sometimes counted from the end."""
        return axis - rank * self.chance(35)

    def shrunk(self, shape: Sequence[int]) -> tuple[int, ...]:
        """A shape that broadcasts to `shape`."""
        kept = shape[self.integer(0, len(shape)) :] if self.chance(40) else shape
        return tuple(1 if self.chance(25) else size for size in kept)

    def grown(self, shape: Sequence[int]) -> tuple[int, ...]:
        """A shape that `shape` broadcasts to."""
        leading = self.shape(1, 2) if len(shape) < 3 and self.chance(40) else ()
        return leading + tuple(self.size() if size == 1 else size for size in shape)


def draw_call(
    operator: Operator, choices: Choices, *, dtypes: Sequence[str] = NUMPY_DTYPES, first: Type | None = None
) -> DrawnCall:
    """The operand types and the attributes of a well-typed call. Raises `NoCall`.

    Operands and result have only these `dtypes`. `first`, a type without `?`, is that of the first operand.
    """
    if first is not None and not (operator.operands and operator.operands[0].admits(first)):
        raise NoCall(operator.name)
    source = Draw(operator, choices, dtypes, first)
    for _ in range(_ATTEMPTS if first is None else _ATTEMPTS_WITH_FIRST):
        proposed, given = (operator.draw or _default_proposal)(source)
        operands = tuple(proposed) if first is None else (first, *proposed[1:])
        attrs = _with_other_attributes(source, given, _first_rank(operands))
        if _is_accepted(operator, operands, attrs, dtypes):
            return operands, attrs
    raise NoCall(operator.name)


def _default_proposal(source: Draw) -> Proposal:
    if not source.operator.operands:
        return (), {}
    first = source.first()
    head, *others = source.operator.operands
    fields = [
        first,
        *(_similar_type(source, head, first) for _ in range(source.integer(0, 2) if head.is_tuple else 0)),
    ]
    operands: list[Type] = [TupleType(fields) if head.is_tuple else first]
    for operand in others:
        if operand.is_tuple:
            operands.append(
                TupleType(_similar_type(source, operand, first) for _ in range(source.integer(1, 3)))
            )
        else:
            operands.append(_similar_type(source, operand, first))
    return operands, {}


def _similar_type(source: Draw, operand: Operand, first: TensorType) -> TensorType:
    """A type that mostly has the first operand's dtype and sizes, since most relations require that."""
    keep_dtype = first.dtype in operand.dtypes and not source.chance(10)
    dtype = first.dtype if keep_dtype else source.dtype(operand.dtypes)
    if not source.chance(50):
        return TensorType(first.shape, dtype)
    sizes = (source.pick((*first.shape, size)) for size in source.shape(0, max(first.rank, 2)))
    return TensorType(sizes, dtype)


def _first_rank(operands: Sequence[Type]) -> int:
    first = next((operand.parts[0] if operand.parts else operand for operand in operands), None)
    return first.rank if isinstance(first, TensorType) else 0


def _with_other_attributes(source: Draw, given: Attrs, rank: int) -> dict[str, Any]:
    attrs = {}
    for attribute in source.operator.attributes:
        if attribute.name in given:
            value = given[attribute.name]
        elif attribute.default is REQUIRED or source.chance(80):
            value = attribute.kind.draw(source, rank)
        else:
            continue
        if value is not None or attribute.default is not None:
            attrs[attribute.name] = value
    return attrs


def _is_accepted(operator: Operator, operands: tuple[Type, ...], attrs: Attrs, dtypes: Sequence[str]) -> bool:
    try:
        result = operator.result_type(operator.settings(attrs), operands)
    except (TypeCheckError, LimitError):
        return False
    parts = (part for each in (*operands, result) for part in each.parts or (each,))
    return all(each.dtype in dtypes for each in parts if isinstance(each, TensorType))
