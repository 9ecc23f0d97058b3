"""The attributes of a Relax call, as Python data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import tvm
import tvm_ffi

from ...spec.operators import Settings, Term
from .builder import Size
from .context import Context
from .types import read_dtype


def read_attributes(context: Context, attrs: Any) -> Settings:
    """An array is a tuple, a dtype is its name or None, and an index map is an `IndexMap`."""
    names = () if attrs is None else field_names(attrs.__class__)
    return Settings(**{name: _plain(context, getattr(attrs, name)) for name in names})


@cache
def field_names(attrs_class: Any) -> tuple[str, ...]:
    return tuple(each.name for each in attrs_class.__tvm_ffi_type_info__.fields)


def _plain(context: Context, value: Any) -> Any:
    if isinstance(value, tvm_ffi.dtype | tvm.ir.PrimType):
        return read_dtype(value)
    if isinstance(value, str):
        return str(value)
    if isinstance(value, tvm.tirx.IntImm | tvm.tirx.FloatImm):
        return value.value
    if isinstance(value, tvm_ffi.Array | list | tuple):
        return tuple(_plain(context, each) for each in value)
    if isinstance(value, tvm.tirx.IndexMap):
        return IndexMap(context, value)
    return context.term(value) if isinstance(value, tvm.ir.Expr) else value


@dataclass(frozen=True)
class IndexMap:
    """One of TIR's index maps, over terms."""

    context: Context
    node: Any

    def indices(self, sources: Sequence[Term]) -> list[Term]:
        return self._evaluate(self.node.final_indices, self.node.initial_indices, sources)

    def shape(self, sizes: Sequence[Size]) -> list[Size]:
        """The shape that a tensor of these sizes is mapped into."""
        builder = self.context.builder
        names = {
            axis: tvm.ir.Var("size", "int64") for axis, size in enumerate(sizes) if isinstance(size, Term)
        }
        given = [
            names[axis] if axis in names else tvm.tirx.IntImm("int64", size)
            for axis, size in enumerate(sizes)
        ]
        values = [builder.scalar(sizes[axis]) for axis in names]
        return list(
            map(builder.as_size, self._evaluate(self.node.map_shape(given), list(names.values()), values))
        )

    def _evaluate(
        self, formulas: Sequence[Any], variables: Sequence[Any], values: Sequence[Term]
    ) -> list[Term]:
        with self.context.scope():
            for var, value in zip(variables, values, strict=True):
                self.context.values[var.id_] = value.cast(str(var.ty.dtype))
            return [self.context.term(each) for each in formulas]
