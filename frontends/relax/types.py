"""Relax's types as ours."""

from __future__ import annotations

from typing import Any, Final

import tvm
from tvm import relax

from ...spec.errors import Unsupported
from ...spec.types import ANY, DTYPES, FunctionType, TensorType, TupleType, Type
from .open_types import OBJECT, OPEN

_TEXT: Final = TensorType([ANY], "uint8")


def read_dtype(dtype: Any) -> str | None:
    """None if it is unknown."""
    name = str(getattr(dtype, "dtype", dtype) or "void")
    if name in ("void", "handle", ""):
        return None
    if name not in DTYPES:
        raise Unsupported(f"the dtype {name}")
    return name


def stated_sizes(type_: Any) -> list[Any] | None:
    """The size expressions in a tensor type or a shape type, if it has them."""
    if isinstance(type_, relax.ShapeType):
        return None if type_.values is None else list(type_.values)
    shape = type_.shape
    return list(shape.values) if isinstance(shape, relax.ShapeExpr) else None


def read_type(type_: Any, like: Type = OPEN) -> Type:
    """A named size is `?`. What the type leaves open is taken from `like`, the type of a value."""
    if isinstance(type_, relax.TensorType):
        return _tensor_type(type_, like)
    if isinstance(type_, relax.ShapeType):
        return TensorType([type_.ndim], "int64") if type_.ndim >= 0 else like
    if isinstance(type_, tvm.ir.PrimType):
        dtype = read_dtype(type_.dtype)
        return like if dtype is None else TensorType((), dtype)
    if isinstance(type_, tvm.ir.StringType):
        return _TEXT
    if isinstance(type_, relax.TupleType):
        return TupleType(_parts(list(type_.fields), like, TupleType))
    if isinstance(type_, relax.FuncType):
        if type_.params is None or like == OBJECT:
            return like
        *parameters, result = _parts([*type_.params, type_.ret], like, FunctionType)
        return FunctionType(parameters, result)
    if isinstance(type_, relax.AnyType | relax.PackedFuncType) or type(type_) is tvm.ir.Type:
        return like
    raise Unsupported(f"the type {type(type_).__name__}")


def _parts(types: list[Any], like: Type, kind: type[Type]) -> list[Type]:
    likes = like.parts if isinstance(like, kind) and len(like.parts) == len(types) else [OPEN] * len(types)
    return list(map(read_type, types, likes))


def _tensor_type(type_: Any, like: Type) -> Type:
    dtype, rank, sizes = read_dtype(type_.dtype), type_.ndim, stated_sizes(type_)
    if (dtype is None or rank < 0) and not isinstance(like, TensorType):
        return OPEN
    if sizes is not None:
        shape = [size.value if isinstance(size, tvm.tirx.IntImm) else ANY for size in sizes]
    else:
        shape = list(like.shape) if rank < 0 and isinstance(like, TensorType) else [ANY] * rank
    return TensorType(shape, like.dtype if dtype is None and isinstance(like, TensorType) else str(dtype))


def instance_of(type_: Any, rank: int, dtype: str, others: Type) -> Type:
    """A type for `type_`, with this rank and dtype where a tensor's are open, and `others` for `R.Any`."""
    if isinstance(type_, relax.TupleType):
        return TupleType(instance_of(each, rank, dtype, others) for each in type_.fields)
    if isinstance(type_, relax.FuncType) and type_.params is not None:
        *parameters, result = (instance_of(each, rank, dtype, others) for each in [*type_.params, type_.ret])
        return FunctionType(parameters, result)
    if isinstance(type_, relax.TensorType):
        return read_type(type_, TensorType([ANY] * rank, dtype))
    return read_type(type_, TensorType([rank], "int64") if isinstance(type_, relax.ShapeType) else others)
