"""How the higher-order mode represents values: each float tensor is paired with a cell for its adjoint."""

from __future__ import annotations

from functools import cache

from ...spec.module import DataDefinition
from ...spec.syntax import Expr
from ...spec.types import FLOATS, DataType, RefType, TensorType, TupleType, Type, TypeParameter
from ..blocks import LetList
from .traversal import PLAIN, Arithmetic, Traversal, View, keep_first


class Duals(View):
    """The type translation, and code that converts between the two representations.

    A data type needs a copy only if its own definition mentions a float: `List[A]` serves for duals too.
    """

    def __init__(self, arithmetic: Arithmetic) -> None:
        context = self.context = arithmetic.context
        self.arithmetic = arithmetic
        self._copies: dict[str, str] = {}
        self._constructors: dict[str, str] = {}
        self._translate = cache(self._translated)
        self.lift = Traversal(context, "lift", (PLAIN,), self, self._lift, keep_first)
        self.value = Traversal(context, "value", (self,), PLAIN, self._value, keep_first)
        self.adjoint = Traversal(context, "adjoint", (self,), PLAIN, self._adjoint, arithmetic.zeros)
        self.accumulate = Traversal(context, "accumulate", (self, PLAIN), None, self._accumulate, _nothing)

    def type(self, source: Type) -> Type:
        return self._translate(source)

    def constructor(self, name: str) -> str:
        self._data_name(self.context.source.constructors[name].name)
        return self._constructors.get(name, name)

    def _translated(self, source: Type) -> Type:
        if isinstance(source, TensorType):
            return TupleType([source, RefType(source)]) if source.dtype in FLOATS else source
        if isinstance(source, DataType):
            return DataType(self._data_name(source.name), map(self.type, source.arguments))
        return source.with_parts(map(self.type, source.parts))

    def _data_name(self, name: str) -> str:
        definition = self.context.source.data_types[name]
        generic = DataType(name, map(TypeParameter, definition.type_params))
        if name not in self._copies and self.context.has_floats(generic):
            copy = self._copies[name] = self.context.fresh_name(f"{name}_dual")
            self._constructors |= {
                each: self.context.fresh_name(f"{each}_dual") for each in definition.constructors
            }
            constructors = {
                self._constructors[each]: tuple(map(self.type, fields))
                for each, fields in definition.constructors.items()
            }
            self.context.define_data(DataDefinition(copy, definition.type_params, constructors))
        return self._copies.get(name, name)

    def _lift(self, out: LetList, leaf: TensorType, tensor: Expr) -> Expr:
        return out.pack([tensor, out.ref(self.arithmetic.zeros(out, leaf, tensor))])

    def _value(self, out: LetList, _: TensorType, dual: Expr) -> Expr:
        return out.field(dual, 0)

    def _adjoint(self, out: LetList, _: TensorType, dual: Expr) -> Expr:
        return out.read(out.field(dual, 1))

    def _accumulate(self, out: LetList, leaf: TensorType, dual: Expr, more: Expr) -> Expr:
        cell = out.field(dual, 1)
        return out.write(cell, self.arithmetic.add(out, leaf, out.read(cell), more))


def _nothing(out: LetList, *_: object) -> Expr:
    return out.pack([])
