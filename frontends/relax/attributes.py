"""The attributes of a Relax call, as Python data."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

import tvm
import tvm_ffi

from ...spec.operators import Settings, Term
from .context import Context
from .types import read_dtype


def read_attributes(context: Context, attrs: Any) -> Settings:
    """An array is a tuple, a dtype is its name or None, and an index map is a function of terms."""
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
        return partial(_map_indices, context, value)
    return context.term(value) if isinstance(value, tvm.ir.Expr) else value


def _map_indices(context: Context, index_map: Any, *indices: Term) -> list[Term]:
    with context.scope():
        for var, index in zip(index_map.initial_indices, indices, strict=True):
            context.values[var.id_] = index.cast(str(var.ty.dtype))
        return [context.term(each) for each in index_map.final_indices]
