"""Builds blocks of typed terms, over sizes that may be known only at run time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from ...passes.blocks import Binding
from ...spec.errors import Span, Unsupported
from ...spec.operators import OperatorTable, Term
from ...spec.operators.terms import Builder
from ...spec.syntax import ATOMS, Constant, Expr, OpCall, Tuple, Var
from ...spec.types import ANY, TensorType, Type
from .open_types import is_open

# A number, or an int64 scalar that is computed at run time. Both have `+ - * // %`.
Size: TypeAlias = int | Term


class BlockBuilder(Builder):
    """A `Builder` with a current block. Where all sizes are numbers, it calls the static operators."""

    def __init__(self, operators: OperatorTable) -> None:
        super().__init__(operators)
        self.bindings: list[Binding] = []
        self.span: Span | None = None
        self._definitions: dict[Expr, Expr] = {}

    @contextmanager
    def block(self) -> Iterator[list[Binding]]:
        """Collects the bindings that are made inside."""
        outer, self.bindings = self.bindings, []
        try:
            yield self.bindings
        finally:
            self.bindings = outer

    def term(self, expr: Expr, type_: Type) -> Term:
        if isinstance(expr, OpCall) and expr.span is None and expr not in self.types:
            object.__setattr__(expr, "span", self.span)
        return super().term(expr, type_)

    def bind(self, value: Term, name: str = "", type_: Type | None = None) -> Term:
        """A variable that a new `let` binds to `value`. If `type_` says more, it is checked at run time."""
        own = self.type_of(value)
        annotation = None if type_ is None or type_ == own or is_open(type_) else type_
        var = Var(name, annotation, span=self.span)
        self.bindings.append((var, value.expr))
        self._definitions[var] = self._definition(value.expr)
        return self.term(var, type_ or own)

    def type_of(self, term: Term) -> Type:
        """The term's type with `ANY` for `?`, where `term.type` has `UNKNOWN`."""
        return self.types[term.expr]

    def _definition(self, expr: Expr) -> Expr:
        return self._definitions.get(expr, expr)

    def origin(self, term: Term) -> Expr:
        """The expression that computed a term, past any variables that only name it again."""
        return self._definition(term.expr)

    def known(self, term: Term) -> Any:
        """The elements of a constant as Python data, or None if they are found at run time."""
        definition = self._definition(term.expr)
        return definition.value.tolist() if isinstance(definition, Constant) else None

    def fields(self, packed: Term) -> list[Term]:
        """The fields of a tuple. Those that are known to be constants stay so."""
        definition = self._definition(packed.expr)
        given = definition.fields if isinstance(definition, Tuple) else ()
        return [self._atom(given[index]) or field if given else field for index, field in enumerate(packed)]

    def _atom(self, expr: Expr) -> Term | None:
        return self.term(expr, self.types[expr]) if isinstance(expr, ATOMS) and expr in self.types else None

    def as_size(self, scalar: Term) -> Size:
        known = self.known(scalar)
        return scalar.cast("int64") if known is None else int(known)

    def scalar(self, value: Term | float, dtype: str = "int64") -> Term:
        return value.cast(dtype) if isinstance(value, Term) else self.constant(value, dtype)

    def text(self, value: str) -> Term:
        return self.constant(list(value.encode()), "uint8")

    def known_text(self, term: Term) -> str:
        known = self.known(term)
        if known is None:
            raise Unsupported("a string that is known only at run time")
        return bytes(known).decode()

    def sizes(self, tensor: Term) -> list[Size]:
        """The size of each axis."""
        shape = tensor.apply("shape_of", dtype="int64")
        return [
            size if isinstance(size, int) else shape.apply("take", axis, axis=0)
            for axis, size in enumerate(tensor.shape)
        ]

    def vector(self, sizes: Sequence[Size]) -> Term:
        """Sizes as a shape value."""
        if is_static(sizes):
            return self.constant(sizes, "int64")
        return self.call("stack", self.pack(map(self.scalar, sizes)), axis=0)

    def elements(self, vector: Term) -> list[Size]:
        """The sizes in a shape value."""
        if (known := self.known(vector)) is not None:
            return list(known)
        definition, wide = self._definition(vector.expr), vector.cast("int64")
        if isinstance(definition, OpCall) and definition.op == "stack":
            (packed,) = definition.args
            atoms = [self._atom(each) for each in packed.fields] if isinstance(packed, Tuple) else []
        else:
            atoms = []
        return [
            self.as_size((atoms and atoms[index]) or wide.apply("take", index, axis=0))
            for index in range(vector.shape[0])
        ]

    def zeros(self, sizes: Sequence[Size], dtype: str) -> Term:
        if is_static(sizes):
            return self.call("zeros", shape=sizes, dtype=dtype)
        return self.with_sizes(self.call("dyn.zeros", self.vector(sizes), dtype=dtype), sizes)

    def with_sizes(self, tensor: Term, sizes: Sequence[Size]) -> Term:
        """The tensor, with those of `sizes` that are numbers in its type."""
        stated = TensorType([size if isinstance(size, int) else ANY for size in sizes], tensor.dtype)
        return tensor if stated == self.type_of(tensor) else self.bind(tensor, type_=stated)

    def reshape(self, data: Term, sizes: Sequence[Size]) -> Term:
        if not is_static(sizes):
            return data.apply("reshape_like", self.zeros(sizes, data.dtype))
        if self.type_of(data) == TensorType(sizes, data.dtype):
            return data
        return data.apply("reshape", newshape=sizes, **({"allowzero": True} if 0 in sizes else {}))

    def broadcast_to(self, data: Term, sizes: Sequence[Size]) -> Term:
        if is_static(sizes):
            return data.apply("broadcast_to", shape=sizes)
        return data.apply("broadcast_to_like", self.zeros(sizes, data.dtype))

    def count_to(self, count: Size) -> Term:
        """The int64 vector 0, 1, ..., count - 1."""
        if isinstance(count, int):
            return self.iota(count, "int64")
        return self.zeros([count], "int64").apply("ones_like").apply("cumsum", axis=0, exclusive=True)

    def coordinates(self, sizes: Sequence[Size]) -> list[Term]:
        """For each axis, the indices along it, shaped to broadcast against a tensor of these sizes."""
        vectors = enumerate(map(self.count_to, sizes))
        return [each.apply("expand_dims", axis=1, num_newaxis=len(sizes) - 1 - at) for at, each in vectors]

    def minimum(self, first: Size, second: Size) -> Size:
        return self._extreme("minimum", first, second)

    def maximum(self, first: Size, second: Size) -> Size:
        return self._extreme("maximum", first, second)

    def _extreme(self, op: str, first: Size, second: Size) -> Size:
        if isinstance(first, int) and isinstance(second, int):
            return int(getattr(np, op)(first, second))
        return self.scalar(first).apply(op, second)

    def if_less(self, first: Size, second: Size, then: Size, otherwise: Size) -> Size:
        """`then if first < second else otherwise`"""
        if isinstance(first, int) and isinstance(second, int):
            return then if first < second else otherwise
        return self.scalar(first).apply("less", second).where(self.scalar(then), otherwise)

    def require(self, condition: Term, message: str) -> None:
        self.bind(condition.apply("require", message=message))

    def require_sizes(self, tensor: Term, sizes: Sequence[Size], message: str) -> None:
        """Trap unless the tensor starts with these sizes, where broadcasting would let a misfit through."""
        for own, owed in zip(self.sizes(tensor), sizes, strict=False):
            if not is_static([own, owed]) or own != owed:
                self.require(self.scalar(own).apply("equal", owed), message)


def is_static(sizes: Sequence[Size]) -> bool:
    return all(isinstance(size, int) for size in sizes)
