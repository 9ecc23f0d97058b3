"""Relax's allocations, views and kills, and the packed functions with which its VM keeps shapes."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Mapping
from typing import Any, Final

import numpy as np
import tvm
from tvm import relax

from ....spec.errors import Unsupported
from ....spec.operators import Term
from ....spec.syntax import Var
from ....spec.types import UNIT, FunctionType, TensorType, TupleType
from ..builder import Size
from ..context import Context
from ..types import read_dtype
from . import placeholders

# Each takes the context and the call's arguments, as Relax expressions.
Rule = Callable[..., Term]


def _dtype(context: Context, node: Any) -> str:
    if (dtype := read_dtype(context.builder.known_text(context.term(node)))) is None:
        raise Unsupported("memory of an unknown dtype")
    return dtype


def _new(context: Context, tensor: Term) -> Term:
    context.unwritten.add(context.builder.origin(tensor))
    return tensor


def _allocate_tensor(context: Context, shape: Any, dtype: Any, *device: Any) -> Term:
    """R-Allocate."""
    like = context.builder.zeros(context.sizes(shape), _dtype(context, dtype))
    return _new(context, placeholders.allocate(context.builder, like))


def _allocate_bytes(context: Context, count: Size) -> Term:
    return placeholders.allocate(context.builder, context.builder.zeros([count], "uint8"))


def _memory_storage(context: Context, size: Any, *others: Any) -> Term:
    """The size is in bytes, and the dtype only a hint."""
    return _allocate_bytes(context, math.prod(context.sizes(size)))


def _vm_storage(context: Context, shape: Any, device: Any, dtype: Any, *scope: Any) -> Term:
    width: int = np.dtype(_dtype(context, dtype)).itemsize
    return _allocate_bytes(context, math.prod(context.sizes(shape), start=width))


def _tensor_in_storage(
    context: Context, storage: Any, offset: Any, shape: Any, dtype: Any, *device: Any
) -> Term:
    """R-View."""
    builder, bytes_ = context.builder, context.term(storage)
    if not isinstance(bytes_.type, TensorType) or bytes_.dtype != "uint8":
        raise Unsupported("a storage that the module does not allocate")
    like = builder.zeros(context.sizes(shape), _dtype(context, dtype))
    return _new(context, placeholders.view(builder, bytes_, context.size(offset), like))


def _view(context: Context, data: Any, shape: Any, dtype: Any, offset: Any) -> Term:
    """R-View. An argument that is void keeps what `data` has."""
    builder, source = context.builder, _tensor(context, data)
    has_shape, has_dtype, has_offset = (context.term(each).type != UNIT for each in (shape, dtype, offset))
    sizes = context.sizes(shape) if has_shape else builder.sizes(source)
    stated = read_dtype(builder.known_text(context.term(dtype))) if has_dtype else None
    like = builder.zeros(sizes, stated or source.dtype)
    return placeholders.view(builder, source, context.size(offset) if has_offset else 0, like)


def _reshape(context: Context, data: Any, shape: Any) -> Term:
    """R-View: TVM's virtual machine reshapes without copying."""
    builder, source = context.builder, _tensor(context, data)
    like = builder.reshape(source.apply("zeros_like"), context.sizes(shape))
    return placeholders.view(builder, source, 0, like)


def _tensor(context: Context, node: Any) -> Term:
    if not isinstance((term := context.term(node)).type, TensorType):
        raise Unsupported("a view of a tensor whose rank or dtype only a caller knows")
    return term


def _kill(context: Context, node: Any) -> Term:
    """R-Kill. Sizes and functions hold no memory, and the reader has uses of its own for them."""
    value = context.lookup(node) if isinstance(node, tvm.ir.Var) else None
    stays = isinstance(node.ty, tvm.ir.PrimType | relax.ShapeType | relax.FuncType)
    if stays or not isinstance(value, Term) or not isinstance(value.expr, Var):
        return context.builder.pack([])
    return placeholders.kill(context.builder, value)


class _Match(enum.IntEnum):
    """What `vm.builtin.match_shape` does with one size."""

    EQUALS_NUMBER = 0
    STORE = 1
    IGNORE = 2
    EQUALS_SLOT = 3


def _slot(context: Context, heap: Any, index: Any) -> Term:
    builder = context.builder
    return placeholders.view(builder, _tensor(context, heap), 8 * int(index), builder.zeros([], "int64"))


def _allocate_heap(context: Context, count: Any) -> Term:
    return placeholders.allocate(context.builder, context.builder.zeros([int(count)], "int64"))


def _match_size(context: Context, size: Size, heap: Any, code: Any, operand: Any) -> None:
    builder, action = context.builder, _Match(int(code))
    if action is _Match.STORE:
        placeholders.assign(builder, _slot(context, heap, operand), builder.scalar(size))
    elif action is not _Match.IGNORE:
        wanted = _made_size(context, heap, action is _Match.EQUALS_SLOT, operand)
        builder.require(builder.scalar(size).apply("equal", wanted), "a size does not match")


def _match_shape(context: Context, value: Any, heap: Any, count: Any, *codes: Any) -> Term:
    builder, term = context.builder, _tensor(context, value)
    is_shape = isinstance(value.ty, relax.ShapeType) or value.id_ in context.checked_shapes
    sizes = builder.elements(term) if is_shape else builder.sizes(term)
    for size, code, operand in zip(sizes, codes[0:-1:2], codes[1::2], strict=False):
        _match_size(context, size, heap, code, operand)
    return _check(context, len(sizes) == int(count), "a shape has the wrong length")


def _match_scalar(context: Context, value: Any, heap: Any, code: Any, operand: Any, message: Any) -> Term:
    _match_size(context, context.size(value), heap, code, operand)
    return context.builder.pack([])


def _made_size(context: Context, heap: Any, is_slot: Any, operand: Any) -> Size:
    return context.builder.bind(_slot(context, heap, operand).apply("copy")) if int(is_slot) else int(operand)


def _make_shape(context: Context, heap: Any, count: Any, *codes: Any) -> Term:
    pairs = zip(codes[::2], codes[1::2], strict=True)
    return context.builder.vector([_made_size(context, heap, *pair) for pair in pairs])


def _check(context: Context, holds: bool, message: str) -> Term:
    if not holds:
        context.builder.require(context.builder.constant(False, "bool"), message)
    return context.builder.pack([])


def _check_tensor(context: Context, value: Any, rank: Any, *others: Any) -> Term:
    term = context.term(value)
    stated = context.term(others[0]) if len(others) > 1 else None
    dtype = None if stated is None or stated.type == UNIT else read_dtype(context.builder.known_text(stated))
    fits = isinstance(term.type, TensorType) and int(rank) in (-1, term.rank) and dtype in (None, term.dtype)
    return _check(context, fits, "a tensor has the wrong rank or dtype")


def _check_shape(context: Context, value: Any, length: Any, message: Any) -> Term:
    type_ = context.term(value).type
    context.checked_shapes.add(value.id_)
    fits = isinstance(type_, TensorType) and type_.rank == 1 and int(length) in (-1, type_.shape[0])
    return _check(context, fits, "a shape has the wrong length")


def _check_scalar(context: Context, value: Any, *others: Any) -> Term:
    type_ = context.term(value).type
    return _check(context, isinstance(type_, TensorType) and type_.rank == 0, "a value is not a scalar")


def _check_tuple(context: Context, value: Any, length: Any, message: Any) -> Term:
    type_ = context.term(value).type
    fits = isinstance(type_, TupleType) and len(type_.fields) == int(length)
    return _check(context, fits, "a tuple has the wrong length")


def _check_function(context: Context, value: Any, message: Any) -> Term:
    return _check(context, isinstance(context.term(value).type, FunctionType), "a value is not a function")


def _same(context: Context, value: Any) -> Term:
    return context.term(value)


# By the name of an operator without `relax.`, or of a packed function.
_RULES: Final[Mapping[str, Rule]] = {
    "builtin.alloc_tensor": _allocate_tensor,
    "memory.alloc_storage": _memory_storage,
    "vm.alloc_storage": _vm_storage,
    "memory.alloc_tensor": _tensor_in_storage,
    "vm.alloc_tensor": _tensor_in_storage,
    "memory.view": _view,
    "runtime.TVMTensorCreateView": _view,
    "memory.ensure_zero_offset": _same,
    "vm.builtin.ensure_zero_offset": _same,
    "memory.kill_storage": _kill,
    "memory.kill_tensor": _kill,
    "vm.kill_object": _kill,
    "vm.builtin.alloc_shape_heap": _allocate_heap,
    "vm.builtin.match_shape": _match_shape,
    "vm.builtin.match_prim_value": _match_scalar,
    "vm.builtin.make_shape": _make_shape,
    "vm.builtin.make_prim_value": lambda context, *args: context.builder.scalar(_made_size(context, *args)),
    "vm.builtin.check_tensor_info": _check_tensor,
    "vm.builtin.check_shape_info": _check_shape,
    "vm.builtin.check_prim_value_info": _check_scalar,
    "vm.builtin.check_tuple_info": _check_tuple,
    "vm.builtin.check_func_info": _check_function,
    "vm.builtin.tuple_getitem": lambda context, value, index: context.term(value)[int(index)],
}
# Without explicit memory a view cannot be told from a copy, and these have their ordinary reading.
_VIEWS: Final[Mapping[str, Rule]] = {"reshape": _reshape, "vm.builtin.reshape": _reshape}


def memory_rule(context: Context, name: str) -> Rule | None:
    return _RULES.get(name) or (_VIEWS.get(name) if placeholders.has_memory(context.builder) else None)
