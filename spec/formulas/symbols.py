"""Sizes that have a name, so that running a relation or a formula on them writes it down for every size.

Each also has its value in one real call. Where a definition branches on a size, that value picks the branch,
and the condition is noted as an assumption.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Final

from ..operators.formula import INDEX_OPERATIONS, IndexTerm
from ..operators.sizes import MAYBE, UNKNOWN, AbstractCondition, AbstractSize, Condition
from ..types import Size

_COMPARISONS: Final = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}
_OPPOSITES: Final = {"equal": "not_equal", "less": "greater_equal", "greater": "less_equal", "and": "or"}
_OPPOSITES.update({second: first for first, second in _OPPOSITES.items()})


class NamedFloat(float):
    """A float attribute. Arithmetic on it gives a plain float."""

    name: str


def value_of(size: Size) -> Any:
    return size.value if isinstance(size, Symbol) else size


@dataclass(frozen=True, eq=False)
class Proposition(AbstractCondition):
    """A comparison of two sizes, or `and` or `or` of two propositions."""

    head: str
    parts: tuple[Any, Any]
    value: bool
    assumptions: list[Proposition]

    def select(self, if_true: Size, if_false: Size) -> Size:
        if (if_true == if_false) is True or UNKNOWN is if_true or UNKNOWN is if_false:
            return MAYBE.select(if_true, if_false) if if_true is not if_false else if_true
        value = value_of(if_true if self.value else if_false)
        extreme = {"less_equal": "minimum", "greater_equal": "maximum"}.get(self.head)
        if extreme and self.parts[0] is if_true and self.parts[1] is if_false:
            return Symbol(extreme, self.parts, value, self.assumptions)
        return Symbol("if", (self, if_true, if_false), value, self.assumptions)

    def __and__(self, other: Condition) -> Condition:
        if isinstance(other, Proposition):
            return Proposition("and", (self, other), self.value and other.value, self.assumptions)
        return self if other is MAYBE or other else False

    def __or__(self, other: Condition) -> Condition:
        if isinstance(other, Proposition):
            return Proposition("or", (self, other), self.value or other.value, self.assumptions)
        return MAYBE if other is MAYBE else True if other else self

    __rand__, __ror__ = __and__, __or__

    def __invert__(self) -> Proposition:
        first, second = self.parts
        parts = (~first, ~second) if self.head in ("and", "or") else self.parts
        return Proposition(_OPPOSITES[self.head], parts, not self.value, self.assumptions)

    def __bool__(self) -> bool:
        self.assumptions.append(self if self.value else ~self)
        return self.value

    def conjuncts(self) -> Iterator[Proposition]:
        if self.head == "and":
            yield from (each for part in self.parts for each in part.conjuncts())
        else:
            yield self


def _is(size: Size, number: int) -> bool:
    return isinstance(size, int) and size == number


def _simplified(head: str, left: Size, right: Size) -> Size | None:
    if _is(right, 0 if head in "+-" else 1):
        return 0 if head == "%" else left
    if head in "+*" and _is(left, head == "*"):
        return right
    if (head != "+" and head != "-" and _is(left, 0)) or (head == "*" and _is(right, 0)):
        return 0
    if head == "-" and left is right:
        return 0
    if head in "+-" and isinstance(right, int):
        offset = right if head == "+" else -right
        if isinstance(left, Symbol) and left.head in ("+", "-") and isinstance(left.parts[1], int):
            return left.parts[0] + (offset + INDEX_OPERATIONS[left.head](0, left.parts[1]))
        if right < 0:
            return left + offset if offset > 0 else left - -offset
    return None


def _arithmetic(head: str, is_reflected: bool = False) -> Callable[[Symbol, Size], Size]:
    def method(self: Symbol, other: Size) -> Size:
        if other is UNKNOWN or isinstance(other, IndexTerm):
            return NotImplemented
        left, right = (other, self) if is_reflected else (self, other)
        if not isinstance(other, Symbol | int):
            return INDEX_OPERATIONS[head](*(int(each) if each is self else each for each in (left, right)))
        if (simpler := _simplified(head, left, right)) is not None:
            return simpler
        # A definition may divide by 0 in an alternative that it does not select.
        second = value_of(right) or int(head in ("//", "%"))
        return Symbol(head, (left, right), INDEX_OPERATIONS[head](value_of(left), second), self.assumptions)

    return method


def _comparison(head: str) -> Callable[[Symbol, Any], Condition]:
    def method(self: Symbol, other: Any) -> Condition:
        if not isinstance(other, Symbol | int):
            return NotImplemented
        holds = _COMPARISONS[head](self.value, value_of(other))
        return holds if self is other else Proposition(head, (self, other), holds, self.assumptions)

    return method


def _at_its_value(operation: Callable[[Any, Any], Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """A method and its reflection for an operation that has no notation. The case is then about one size."""
    return lambda size, other: operation(int(size), other), lambda size, other: operation(other, int(size))


@dataclass(frozen=True, eq=False)
class Symbol(AbstractSize):
    """An operation on `parts`, or without parts the size whose name is `head`."""

    head: str
    parts: tuple[Any, ...]
    value: int
    assumptions: list[Proposition]

    __add__, __radd__ = _arithmetic("+"), _arithmetic("+", True)
    __sub__, __rsub__ = _arithmetic("-"), _arithmetic("-", True)
    __mul__, __rmul__ = _arithmetic("*"), _arithmetic("*", True)
    __floordiv__, __rfloordiv__ = _arithmetic("//"), _arithmetic("//", True)
    __mod__, __rmod__ = _arithmetic("%"), _arithmetic("%", True)
    __eq__, __ne__ = _comparison("equal"), _comparison("not_equal")
    __lt__, __le__ = _comparison("less"), _comparison("less_equal")
    __gt__, __ge__ = _comparison("greater"), _comparison("greater_equal")
    __hash__ = object.__hash__

    def __neg__(self) -> Size:
        return 0 - self

    def __abs__(self) -> Size:
        return (self < 0).select(-self, self)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        self.assumptions.append(self == self.value)
        return self.value

    __truediv__, __rtruediv__ = _at_its_value(operator.truediv)
    __pow__, __rpow__ = _at_its_value(operator.pow)
    __lshift__, __rlshift__ = _at_its_value(operator.lshift)
    __rshift__, __rrshift__ = _at_its_value(operator.rshift)
    __divmod__, __rdivmod__ = _at_its_value(divmod)
