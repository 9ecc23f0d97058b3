"""Operators on the contents of a storage: a pair of its bytes, and a flag for each that says it was written.

They are pure. A program keeps a storage in a reference, and so can have tensors that share memory.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Final

import numpy as np

from ..errors import Trap
from ..types import ANY, DTYPES, Tensor, TensorType, TupleType, Type
from .common_formulas import filled
from .definition import Operand, Operator, Require, Settings, open_sizes
from .drawing import Draw, Proposal
from .formula import (
    Definition,
    Index,
    Input,
    Lookup,
    Number,
    Output,
    Scalar,
    Variable,
    Within,
    cases,
    flatten,
    index_value,
    named,
    reduce_over,
    unflatten,
)
from .sizes import product
from .traits import Traits

STORAGE: Final = TupleType([TensorType([ANY], "uint8"), TensorType([ANY], "bool")])

_Storage = tuple[Tensor, Tensor]


def _width(dtype: str) -> int:
    return np.dtype(dtype).itemsize


def _byte(value: Input, position: Index) -> Scalar:
    """One byte of a tensor's elements in row-major order. An element's least significant byte is first."""
    width = _width(value.dtype)
    element = value[unflatten(position // width, value.shape)]
    if value.dtype == "bool":
        return element.cast("uint8")
    bits = element.reinterpret(f"uint{8 * width}")
    return bits.apply("right_shift", index_value(position % width * 8).cast(bits.dtype)).cast("uint8")


def _holding_formula(attrs: Settings, out: Output, value: Input) -> Scalar:
    return Number("bool", True) if out.field else _byte(value, out.at[0])


def _read_formula(
    attrs: Settings, out: Output, storage: Sequence[Input], offset: Input, like: Input
) -> Scalar:
    k, width, bits = Variable("k"), _width(like.dtype), f"uint{8 * _width(like.dtype)}"
    byte = storage[out.field][[Lookup(offset[()]) + flatten(out.at, out.shape) * width + k]]
    if out.field:
        return reduce_over("minimum", {k: width}, byte, empty=True)
    whole = reduce_over("add", {k: width}, byte.cast(bits).apply("left_shift", index_value(k * 8).cast(bits)))
    return whole.cast("bool") if like.dtype == "bool" else whole.reinterpret(like.dtype)


def _write_formula(
    attrs: Settings, out: Output, storage: Sequence[Input], offset: Input, value: Input, written: Input
) -> Scalar:
    position, width = named("p", out.at[0] - Lookup(offset[()])), _width(value.dtype)
    old, new = storage[out.field][out.at], Number("bool", True) if out.field else _byte(value, position)
    is_written = written[unflatten(position // width, written.shape)]
    return cases([Within(position, 0, product(value.shape) * width)], is_written.where(new, old), old)


def _allocate(attrs: Settings, like: Tensor) -> _Storage:
    return np.zeros(like.nbytes, np.uint8), np.zeros(like.nbytes, bool)


def _holding(attrs: Settings, value: Tensor) -> _Storage:
    return _bytes(value), np.ones(value.nbytes, bool)


def _bytes(value: Tensor) -> Tensor:
    return np.ascontiguousarray(value).reshape(-1).view(np.uint8)


def _span(offset: Tensor, like: Tensor, available: int) -> slice:
    start = int(offset)
    if not 0 <= start <= available - like.nbytes:
        raise Trap(f"a tensor of {like.nbytes} bytes at offset {start} does not fit in {available} bytes")
    return slice(start, start + like.nbytes)


def _offset_within(attrs: Settings, whole: Tensor, offset: Tensor, like: Tensor) -> Tensor:
    _span(offset, like, whole.nbytes)
    return offset


def _read(attrs: Settings, storage: _Storage, offset: Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
    span = _span(offset, like, min(map(len, storage)))
    data, flags = (np.ascontiguousarray(each[span]) for each in storage)
    value = data != 0 if like.dtype == bool else np.require(data.view(like.dtype), requirements="A")
    # An element is written if each of its bytes is: one comparison of a word that holds all their flags.
    word = f"u{like.itemsize}"
    written = flags.view(word) == np.ones(like.itemsize, bool).view(word)
    return value.reshape(like.shape), written.reshape(like.shape)


def _load(attrs: Settings, storage: _Storage, offset: Tensor, like: Tensor) -> Tensor:
    value, written = _read(attrs, storage, offset, like)
    if not written.all():
        indices = ", ".join(map(str, np.unravel_index(np.argmin(written), written.shape)))
        raise Trap(f"a tensor is read, but its element [{indices}] was never written")
    return value


def _write(attrs: Settings, storage: _Storage, offset: Tensor, value: Tensor, written: Tensor) -> _Storage:
    span = _span(offset, value, min(map(len, storage)))
    if written.shape not in ((), value.shape):
        raise Trap("a value and its flags differ in shape")
    data, flags = (each.copy() for each in storage)
    if written.all():
        data[span], flags[span] = _bytes(value), True
    elif written.any():
        chosen = np.repeat(written, value.itemsize)
        np.copyto(data[span], _bytes(value), where=chosen)
        flags[span] |= chosen
    return data, flags


def _draw(source: Draw) -> Proposal:
    value = TensorType(source.shape(0, 2), source.dtype(DTYPES))
    room = product(value.shape) * _width(value.dtype) + source.integer(0, 4)
    types = {
        "storage": TupleType([TensorType([room], "uint8"), TensorType([room], "bool")]),
        "whole": TensorType([room], "uint8"),
        "offset": TensorType((), "int64"),
        "written": TensorType(source.pick((value.shape, ())), "bool"),
    }
    return [types.get(each.name, value) for each in source.operator.operands], {}


def _entry(
    name: str,
    summary: str,
    operands: tuple[Operand, ...],
    result: Callable[..., Type],
    formula: Definition,
    kernel: Any,
) -> Operator:
    def relation(require: Require, attrs: Settings, *given: Any) -> Type:
        for operand, each in zip(operands, given, strict=True):
            if operand is _STORAGE:
                require("storage", [(p.rank, p.dtype) for p in each.fields] == [(1, "uint8"), (1, "bool")])
            if operand is _OFFSET:
                require("offset", each.rank == 0)
        return result(*given)

    return Operator(
        name=f"storage.{name}",
        summary=summary,
        operands=operands,
        constraints={each.name: _CONSTRAINTS[each.name] for each in (_STORAGE, _OFFSET) if each in operands},
        relation=relation,
        formula=formula,
        kernel=kernel,
        may_trap=lambda *_: _OFFSET in operands,
        draw=_draw,
        traits=Traits(
            exact=True, type_only=tuple(i for i, each in enumerate(operands) if each in _TEMPLATES)
        ),
        listed=False,
    )


def _a_storage(*_: Type) -> Type:
    return open_sizes(STORAGE)


_STORAGE: Final = Operand("storage", is_tuple=True)
_OFFSET: Final = Operand("offset", ("int64",), domain=lambda *_: (0, 2))
_CONSTRAINTS: Final = {
    "storage": "A storage is a pair of a vector of uint8 and a vector of bool.",
    "offset": "The offset is a scalar.",
}
_VALUE: Final = Operand("value")
_LIKE: Final = Operand("like")
_WHOLE: Final = Operand("whole")
_TEMPLATES: Final = (_LIKE, _WHOLE)

OPERATORS: Final = (
    _entry(
        "allocate",
        "Room for a tensor like this one, none of it written.",
        (_LIKE,),
        _a_storage,
        filled(0),
        _allocate,
    ),
    _entry(
        "holding",
        "A storage that holds exactly this tensor.",
        (_VALUE,),
        _a_storage,
        _holding_formula,
        _holding,
    ),
    _entry(
        "offset_within",
        "The offset in bytes, or a trap unless a tensor like `like` fits in `whole` at that offset.",
        (_WHOLE, _OFFSET, _LIKE),
        lambda whole, offset, like: offset,
        lambda attrs, out, whole, offset, like: offset[()],
        _offset_within,
    ),
    _entry(
        "read",
        "The tensor like `like` at an offset in bytes, and which of its elements are written.",
        (_STORAGE, _OFFSET, _LIKE),
        lambda storage, offset, like: TupleType([like, TensorType(like.shape, "bool")]),
        _read_formula,
        _read,
    ),
    _entry(
        "load",
        "The tensor like `like` at an offset in bytes, or a trap unless all of it is written.",
        (_STORAGE, _OFFSET, _LIKE),
        lambda storage, offset, like: like,
        _read_formula,
        _load,
    ),
    _entry(
        "write",
        "The storage with the flagged elements of `value` written at an offset in bytes.",
        (_STORAGE, _OFFSET, _VALUE, Operand("written", ("bool",))),
        _a_storage,
        _write_formula,
        _write,
    ),
)
