"""Generating code that applies one operation to every tensor in a tuple or a data value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...spec.syntax import Clause, Construct, ConstructorPattern, Expr, Function, Match, Var
from ...spec.types import FLOATS, UNIT, DataType, TensorType, TupleType, Type, check_written_size
from ..blocks import LetList, type_of
from .context import Context, call_global


class View:
    """How values of a source type are represented. This one represents them as they are."""

    def type(self, source: Type) -> Type:
        return source

    def constructor(self, name: str) -> str:
        return name


PLAIN = View()


@dataclass(frozen=True, eq=False)
class Traversal:
    """Walks several values of one source type side by side. Data values must be built alike, or it traps.

    `leaf(out, type, *tensors)` handles a tensor. Without a `result` view, the walk is for its effects.
    `whole`, if given, handles a part without floats in one go.
    """

    context: Context
    name: str
    operands: tuple[View, ...]
    result: View | None
    leaf: Callable[..., Expr]
    whole: Callable[..., Expr] | None = None

    def __call__(self, out: LetList, source: Type, *atoms: Expr) -> Expr:
        if self.whole and not self.context.has_floats(source):
            return self.whole(out, source, *atoms)
        check_written_size(source)
        if isinstance(source, TupleType):
            columns = zip(*(out.fields(atom) for atom in atoms), strict=True)
            results = [
                self(out, field, *column) for field, column in zip(source.fields, columns, strict=True)
            ]
            return out.pack(results if self.result else [])
        if isinstance(source, DataType) and self.context.source.variants(source):
            self.context.check_regular(source)
            helper = self.context.request(
                (self, source), f"{self.name}_{source.name}", lambda: self._helper(source)
            )
            return call_global(out, helper, atoms, self._result_type(source))
        if not isinstance(source, TensorType):
            # No value has this type: it is empty data, or a reference or function that is never made.
            return atoms[0] if self.result else out.pack([])
        return out.coerce(self.leaf(out, source, *atoms), self._result_type(source))

    def _result_type(self, source: Type) -> Type:
        return self.result.type(source) if self.result else UNIT

    def _helper(self, data: DataType) -> Function:
        params = tuple(Var(name, view.type(data)) for name, view in zip("ab", self.operands, strict=False))
        variants = self.context.source.variants(data)
        clauses = tuple(self._clause(data, name, fields, params, []) for name, fields in variants.items())
        body = LetList()
        result = body.bind(Match(params[0], clauses), self._result_type(data))
        return Function(params, body.finish(result), type_of(result))

    def _clause(
        self,
        data: DataType,
        name: str,
        fields: Sequence[Type],
        params: Sequence[Var],
        opened: list[list[Var]],
    ) -> Clause:
        """Take the next operand apart, then the one after it, then visit the fields."""
        view, body = self.operands[len(opened)], LetList()
        parts = [Var("", view.type(field)) for field in fields]
        opened = [*opened, parts]
        if len(opened) < len(params):
            inner = self._clause(data, name, fields, params, opened)
            value: Expr = Match(params[len(opened)], (inner,), complete=False)
            result: Expr = body.bind(value, self._result_type(data))
        else:
            results = tuple(self(body, *column) for column in zip(fields, *opened, strict=True))
            built = Construct(self.result.constructor(name), results) if self.result else None
            result = body.bind(built, self._result_type(data)) if built else body.pack([])
        return Clause(ConstructorPattern(view.constructor(name), tuple(parts)), body.finish(result))


class Arithmetic:
    """Zeros, ones and sums of gradients of any first-order type. Their integer and bool leaves are zeros."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.zeros = Traversal(context, "zeros", (PLAIN,), PLAIN, self._zeros)
        self.ones = Traversal(context, "ones", (PLAIN,), PLAIN, self._ones)
        self.floats_of = Traversal(context, "floats", (PLAIN,), PLAIN, self._floats_of)
        self.add = Traversal(context, "add", (PLAIN, PLAIN), PLAIN, self._add, keep_first)

    def _zeros(self, out: LetList, _: TensorType, like: Expr) -> Expr:
        return self.context.operator(out, "zeros_like", like)

    def _ones(self, out: LetList, leaf: TensorType, like: Expr) -> Expr:
        return self.context.operator(out, "ones_like" if leaf.dtype in FLOATS else "zeros_like", like)

    def _floats_of(self, out: LetList, leaf: TensorType, tensor: Expr) -> Expr:
        return tensor if leaf.dtype in FLOATS else self._zeros(out, leaf, tensor)

    def _add(self, out: LetList, _: TensorType, first: Expr, second: Expr) -> Expr:
        return self.context.operator(out, "add", first, second)


def keep_first(out: LetList, source: Type, first: Expr, *_: Expr) -> Expr:
    return first
