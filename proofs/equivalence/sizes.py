"""Sizes that are known only at run time, in the form that relations and formulas take.

The type checker's `?` will not do: it is one object, so a relation can take two different unknown sizes for
the same one.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Final, NamedTuple

import z3

from ...interp.leaves import leaves
from ...interp.values import Value
from ...spec.errors import TypeCheckError
from ...spec.limits import MAX_TENSOR_BYTES
from ...spec.operators import Operator, Settings
from ...spec.operators.definition import Violation
from ...spec.operators.sizes import Condition, SizeNeeded
from ...spec.types import Size, TensorType, TupleType, Type
from .. import symbolic as expressions
from .logic import FALSE, TRUE, Term, both
from .tensors.scope import Scope, Split
from .values import SizeTerm, Symbolic

# No tensor has more elements than this, even if each size of 0 is counted as 1.
MOST_ELEMENTS: Final = MAX_TENSOR_BYTES
SAMPLE_SIZE: Final = 3


class Typed(NamedTuple):
    """A call has the type `result` if the `constraints` hold, and traps if not."""

    constraints: list[Condition]
    result: Type


class Sizes:
    """Translates between z3's terms for sizes and expressions in variables.

    `facts` are conditions that every proof may assume. `samples` has a typical value for some variables.
    """

    def __init__(self) -> None:
        self.facts: list[Condition] = []
        self.samples: dict[str, int] = {}
        self.constraints: dict[Condition, None] = {}
        self.variables: dict[str, Term] = {}
        # Each entry keeps its term, so that no other can get its id.
        self._sizes: dict[int, tuple[Term, Size]] = {}
        self._premises: dict[int, tuple[Term, Sequence[Condition]]] = {}

    def of(self, term: SizeTerm) -> Size:
        if isinstance(term, int):
            return term
        if term.get_id() not in self._sizes:
            variable = expressions.Symbolic.make(f"size {len(self.variables):04}")
            self.variables[variable.head] = term
            self.facts += variable >= 0, variable <= MOST_ELEMENTS
            self.define(term, variable)
        return self._sizes[term.get_id()][1]

    def define(self, term: Term, size: Size) -> None:
        self._sizes[term.get_id()] = term, size

    def type_of(self, value: Value) -> Type:
        if isinstance(value, tuple):
            return TupleType(map(self.type_of, value))
        return TensorType(map(self.of, value.shape), str(value.dtype))

    def term(self, expression: Size | Condition) -> Term:
        """The z3 term for an integer or a condition."""
        if isinstance(expression, bool):
            return TRUE if expression else FALSE
        if isinstance(expression, int):
            return z3.IntVal(expression)
        return z3.substitute(expression.term, *((z3.Int(x), self.variables[x]) for x in expression.variables))

    def with_shape(self, tensor: Symbolic, shape: Iterable[Size]) -> Symbolic:
        return Symbolic(tensor.term, tensor.dtype, tuple(map(self._size_term, shape)))

    def _size_term(self, size: Size) -> SizeTerm:
        if isinstance(size, int):
            return size
        if not size.parts:
            return self.variables[size.head]
        # Size terms are asserted not to be negative, even on paths where the call that made them trapped.
        term = z3.If(self.term(size) >= 0, self.term(size), 0)
        self.define(term, size)
        return term

    def sample(self, size: Size) -> int:
        if isinstance(size, int):
            return size
        values = ((z3.Int(x), z3.IntVal(self.samples.get(x, SAMPLE_SIZE))) for x in size.variables)
        value = z3.simplify(z3.substitute(size.term, *values))
        return max(0, int(value.as_long())) if z3.is_int_value(value) else 0

    def premises(self, value: Value) -> list[Condition]:
        """The constraints of the calls that made the value."""
        terms = (each.term.get_id() for each in leaves(value) if isinstance(each, Symbolic))
        return [
            *dict.fromkeys(x for term in terms if term in self._premises for x in self._premises[term][1])
        ]

    def note_premises(self, value: Value, premises: Iterable[Condition]) -> None:
        distinct = [*dict.fromkeys(premises)]
        self.constraints |= dict.fromkeys(distinct)
        for tensor in (each for each in leaves(value) if isinstance(each, Symbolic) and distinct):
            self._premises.setdefault(tensor.term.get_id(), (tensor.term, distinct))

    @contextmanager
    def deciding(self, premises: Sequence[Condition]) -> Iterator[None]:
        """A Python `if` on a size gets the answer that the premises imply. With none, the block is left."""
        token = expressions.FORK.set(lambda test: Scope(conditions=[*self.facts, *premises]).decide(test))
        try:
            with suppress(Split, expressions.NotSymbolic, SizeNeeded, ZeroDivisionError):
                yield
        finally:
            expressions.FORK.reset(token)

    def typed(self, operator: Operator, attrs: Settings, operands: Sequence[Value]) -> Typed | None:
        """What the relation says of a call, or None if it branches on a size or must fail."""
        constraints: list[Condition] = []

        def require(name: str, condition: Condition) -> None:
            if isinstance(condition, expressions.Formula):
                constraints.append(condition)
            elif not condition:
                raise Violation(name)

        with self.deciding(constraints), suppress(TypeCheckError, Violation):
            return Typed(constraints, operator.relation(require, attrs, *map(self.type_of, operands)))
        return None

    def all_hold(self, conditions: Iterable[Condition]) -> Term:
        return both(*map(self.term, conditions))
