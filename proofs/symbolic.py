"""Sizes and conditions that stand for z3 terms, with Python's meaning for every operation.

Equal expressions are one object. Each has a `pattern`, which it shares with those that differ only in
the names of their variables: a fact about one axis is then asked once, whatever the axis.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, ClassVar, Final, NoReturn, Self

import z3

from ..spec.operators.formula import IndexTerm
from ..spec.operators.sizes import MAYBE, UNKNOWN, AbstractCondition, AbstractSize, Condition
from ..spec.types import Size

# Answers a Python `if` on a condition, by taking one side now and the other in a later case.
FORK: Final[ContextVar[Callable[[Formula], bool]]] = ContextVar("fork")

_TO_Z3: Final[dict[str, Callable[..., Any]]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    # These two agree with Python's only for a positive divisor, and are given no other.
    "div": operator.truediv,
    "mod": operator.mod,
    "=": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    "and": z3.And,
    "or": z3.Or,
    "not": z3.Not,
    "if": z3.If,
}


class NotSymbolic(Exception):
    """A definition needs a size as a Python number."""


class _Node:
    __slots__ = ("_term", "head", "parts", "pattern", "variables")
    head: str
    parts: tuple[Any, ...]
    pattern: int
    variables: tuple[str, ...]
    _term: Any
    _nodes: ClassVar[dict[tuple[Any, ...], Any]] = {}
    _patterns: ClassVar[dict[tuple[Any, ...], int]] = {}

    @classmethod
    def make(cls, head: str, *parts: Any) -> Self:
        """The one node with this operation and these parts. A variable has its name as `head`."""
        key = (head, *[(id(part),) if isinstance(part, _Node) else part for part in parts])
        node: Self | None = cls._nodes.get(key)
        if node is None:
            node = cls._nodes[key] = cls()
            numbers: dict[str, int] = {}
            outline = [part.outline(numbers) if isinstance(part, _Node) else part for part in parts]
            node.head, node.parts, node._term = head, parts, None
            node.variables = tuple(numbers) if parts else (head,)
            node.pattern = cls._patterns.setdefault((head, *outline) if parts else (), len(cls._patterns))
        return node

    def outline(self, numbers: dict[str, int]) -> tuple[int, ...]:
        """The pattern and its variables, which `numbers` numbers in order of appearance."""
        return self.pattern, *[numbers.setdefault(name, len(numbers)) for name in self.variables]

    @property
    def term(self) -> Any:
        if self._term is None:
            parts = [part.term if isinstance(part, _Node) else z3.IntVal(part) for part in self.parts]
            self._term = _TO_Z3[self.head](*parts) if parts else z3.Int(self.head)
        return self._term

    def __repr__(self) -> str:
        # Caches are keyed on the repr of attributes, so no two nodes may share one.
        return f"<{self.head} {id(self):x}>" if self.parts else f"<{self.head}>"


class Formula(_Node, AbstractCondition):
    __slots__ = ()

    def select(self, if_true: Size, if_false: Size) -> Size:
        return if_true if (if_true == if_false) is True else Symbolic.make("if", self, if_true, if_false)

    def __and__(self, other: Condition) -> Condition:
        if isinstance(other, Formula):
            return Formula.make("and", self, other)
        return MAYBE if other is MAYBE else self if other else False

    def __or__(self, other: Condition) -> Condition:
        if isinstance(other, Formula):
            return Formula.make("or", self, other)
        return MAYBE if other is MAYBE else True if other else self

    __rand__, __ror__ = __and__, __or__

    def __invert__(self) -> Condition:
        return self.parts[0] if self.head == "not" else Formula.make("not", self)

    def __bool__(self) -> bool:
        return FORK.get()(self)

    def conjuncts(self) -> Iterator[Formula]:
        pending = [self]
        while pending:
            formula = pending.pop()
            if formula.head == "and":
                pending += reversed(formula.parts)
            else:
                yield formula


def _operand(value: object) -> Size:
    if isinstance(value, Symbolic):
        return value
    try:
        return operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        raise NotSymbolic from None


def _arithmetic(head: str, left: Size, right: Size) -> Size:
    left, right = _operand(left), _operand(right)
    if isinstance(left, int) and head in ("+", "*"):
        left, right = right, left
    if isinstance(right, int) and right == (1 if head == "*" else 0):
        return left
    return Symbolic.make(head, left, right)


def _floor_division(head: str, dividend: Size, divisor: Size) -> Size:
    dividend, divisor = _operand(dividend), _operand(divisor)
    if isinstance(divisor, int) and divisor == 1:
        return dividend if head == "div" else 0
    if divisor > 0:
        return Symbolic.make(head, dividend, divisor)
    if divisor == 0:
        raise ZeroDivisionError("integer division or modulo by zero")
    mirrored = Symbolic.make(head, -dividend, -divisor)
    return mirrored if head == "div" else -mirrored


def _comparison(head: str, left: Size, right: Size) -> Condition:
    if left is UNKNOWN or right is UNKNOWN:
        return MAYBE
    return head != "<" if left is right else Formula.make(head, _operand(left), _operand(right))


class Symbolic(_Node, AbstractSize):
    __slots__ = ()
    __hash__ = object.__hash__

    def __add__(self, other: Size) -> Size:
        return other + self if isinstance(other, IndexTerm) else _arithmetic("+", self, other)

    def __mul__(self, other: Size) -> Size:
        return other * self if isinstance(other, IndexTerm) else _arithmetic("*", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Size) -> Size:
        return NotImplemented if isinstance(other, IndexTerm) else _arithmetic("-", self, other)

    def __rsub__(self, other: Size) -> Size:
        return _arithmetic("-", other, self)

    def __neg__(self) -> Size:
        return 0 - self

    def __floordiv__(self, other: Size) -> Size:
        return _floor_division("div", self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return _floor_division("div", other, self)

    def __mod__(self, other: Size) -> Size:
        return _floor_division("mod", self, other)

    def __rmod__(self, other: Size) -> Size:
        return _floor_division("mod", other, self)

    def __eq__(self, other: object) -> Condition:
        return False if other is None or isinstance(other, str | tuple) else _comparison("=", self, other)

    def __ne__(self, other: object) -> Condition:
        equal = self == other
        return ~equal if isinstance(equal, Formula) else not equal

    def __lt__(self, other: Size) -> Condition:
        return _comparison("<", self, other)

    def __le__(self, other: Size) -> Condition:
        return _comparison("<=", self, other)

    def __gt__(self, other: Size) -> Condition:
        return _comparison("<", other, self)

    def __ge__(self, other: Size) -> Condition:
        return _comparison("<=", other, self)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> NoReturn:
        raise NotSymbolic

    def __truediv__(self, other: object) -> NoReturn:
        raise NotSymbolic

    __rtruediv__ = __truediv__
