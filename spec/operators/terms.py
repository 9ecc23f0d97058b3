"""Typed expressions, from which gradient rules, decompositions and rewrites are built."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from ..errors import TypeCheckError
from ..syntax import NO_ATTRS, Constant, Expr, OpCall, Projection, Tuple
from ..types import HALF_FLOATS, Size, TensorType, TupleType, Type, type_of_tensor
from .definition import Operator, Settings, close_sizes, open_sizes
from .sizes import UNKNOWN, Condition, SizeNeeded, identical


class Builder:
    """Makes terms, and type-checks each call as it is made. The proofs override `result_type`."""

    def __init__(self, operators: Mapping[str, Operator]) -> None:
        self.operators = operators
        self.types: dict[Expr, Type] = {}

    def term(self, expr: Expr, type_: Type) -> Term:
        self.types[expr] = type_
        return Term(self, expr, open_sizes(type_))

    def call(self, op: str, *operands: Term, **attrs: Any) -> Term:
        given = MappingProxyType({name: _frozen(each) for name, each in attrs.items()}) if attrs else NO_ATTRS
        node = OpCall(op, tuple(operand.expr for operand in operands), given)
        return self.term(node, self.result_type(node))

    def result_type(self, node: OpCall) -> Type:
        if node.op not in self.operators:
            raise TypeCheckError(f"there is no operator {node.op}", rule="T-Op")
        operator = self.operators[node.op]
        return operator.result_type(
            operator.settings(node.attrs), tuple(self.types[arg] for arg in node.args)
        )

    def constrain(self, name: str, condition: Condition) -> None:
        """State a constraint in a decomposition. It is checked where the relation is derived from that."""

    def constant(self, value: Any, dtype: str) -> Term:
        """A number, a size, or nested lists of them."""
        with np.errstate(over="ignore"):
            node = Constant(np.array(_frozen(value), dtype))
        return self.term(node, type_of_tensor(node.value))

    def iota(self, count: Size, dtype: str) -> Term:
        """The vector 0, 1, ..., count - 1."""
        bounds = [self.constant(each, "int64") for each in (0, count, 1)]
        return self.call("arange", *bounds, start=0, stop=count, step=1, dtype="int64").cast(dtype)

    def pack(self, fields: Iterable[Term]) -> Term:
        exprs = tuple(field.expr for field in fields)
        return self.term(Tuple(exprs), TupleType(self.types[expr] for expr in exprs))


def _frozen(value: Any) -> Any:
    if value is UNKNOWN:
        raise SizeNeeded
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple | range) else value


@dataclass(frozen=True, slots=True, eq=False)
class Term:
    """A typed expression. `+ - * /` call the operators; a Python number takes the other side's dtype."""

    builder: Builder
    expr: Expr
    type: Type

    @property
    def shape(self) -> tuple[Size, ...]:
        assert isinstance(self.type, TensorType)
        return self.type.shape

    @property
    def dtype(self) -> str:
        assert isinstance(self.type, TensorType)
        return self.type.dtype

    @property
    def rank(self) -> int:
        return len(self.shape)

    def apply(self, op: str, *others: Term | float, **attrs: Any) -> Term:
        """`op(self, *others, **attrs)`"""
        return self.builder.call(op, self, *map(self.scalar, others), **attrs)

    def scalar(self, value: Term | float) -> Term:
        """A number as a constant of this term's dtype."""
        return value if isinstance(value, Term) else self.builder.constant(value, self.dtype)

    def where(self, if_true: Term | float, if_false: Term | float) -> Term:
        """`where(self, if_true, if_false)`. A number takes the dtype of the other alternative."""
        typed = if_true if isinstance(if_true, Term) else if_false
        assert isinstance(typed, Term)
        return self.apply("where", typed.scalar(if_true), typed.scalar(if_false))

    def cast(self, dtype: str) -> Term:
        return self if dtype == self.dtype else self.apply("cast", dtype=dtype)

    def widened(self) -> Term:
        """A 16-bit float as float32. Any other term stays as it is."""
        return self.cast("float32") if self.dtype in HALF_FLOATS else self

    def size_of(self, axis: int) -> Term:
        """The size of an axis, which may be a `?`, as a scalar of this term's dtype."""
        if self.shape[axis] is not UNKNOWN:
            return self.scalar(self.shape[axis])
        return self.apply("shape_of", dtype="int64").apply("take", axis).cast(self.dtype)

    def collapse_to(self, like: Term) -> Term:
        """`collapse_sum_like`, unless the shapes are known to be equal."""
        return self if identical(self.shape, like.shape) else self.apply("collapse_sum_like", like)

    def broadcast_to(self, like: Term) -> Term:
        """`broadcast_to_like`, unless the shapes are known to be equal."""
        return self if identical(self.shape, like.shape) else self.apply("broadcast_to_like", like)

    def __getitem__(self, index: int) -> Term:
        return self.builder.term(Projection(self.expr, index), close_sizes(self.type.parts[index]))

    def __iter__(self) -> Iterator[Term]:
        return (self[index] for index in range(len(self.type.parts)))

    def __neg__(self) -> Term:
        return self.apply("negative")

    def __add__(self, other: Term | float) -> Term:
        return self.apply("add", other)

    def __sub__(self, other: Term | float) -> Term:
        return self.apply("subtract", other)

    def __mul__(self, other: Term | float) -> Term:
        return self.apply("multiply", other)

    def __truediv__(self, other: Term | float) -> Term:
        return self.apply("divide", other)

    def __floordiv__(self, other: Term | float) -> Term:
        return self.apply("floor_divide", other)

    def __mod__(self, other: Term | float) -> Term:
        return self.apply("floor_mod", other)

    def __rfloordiv__(self, other: float) -> Term:
        return self.scalar(other) // self

    def __rmod__(self, other: float) -> Term:
        return self.scalar(other) % self

    def __radd__(self, other: float) -> Term:
        return self.scalar(other) + self

    def __rsub__(self, other: float) -> Term:
        return self.scalar(other) - self

    def __rmul__(self, other: float) -> Term:
        return self.scalar(other) * self

    def __rtruediv__(self, other: float) -> Term:
        return self.scalar(other) / self


@dataclass(frozen=True, slots=True)
class Backward:
    """A gradient rule's first argument: the call's attributes, its result and the result's gradient."""

    builder: Builder
    attrs: Settings
    result: Term
    upstream: Term
