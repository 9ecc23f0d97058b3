"""Simpler values: for the inputs of a failing run, and for constants."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from ...interp.values import Data, Value
from ...spec.module import Module
from ...spec.typecheck import typecheck
from ...spec.types import ANY, DataType, Tensor, TensorType, TupleType, Type, is_float_dtype

# The indices of the fields that lead to a part of a value.
_Path: TypeAlias = tuple[int, ...]

_MAX_BLOCKS = 16


def tensor_cost(tensor: Tensor) -> float:
    """Lowest for zeros, then for small whole numbers, then for short decimals."""
    with np.errstate(all="ignore"):
        numbers = tensor.astype(np.float64)
        magnitude = np.log2(1 + np.abs(np.where(np.isfinite(numbers), numbers, 1e300)))
        fraction = 4.0 * (numbers != np.round(numbers)) + 4.0 * (tensor != _rounded(tensor, 1))
    return float(np.sum(magnitude + fraction + 0.5 * np.signbit(numbers)))


def simpler_tensors(tensor: Tensor) -> Iterator[Tensor]:
    """Tensors of the same type that cost less, the largest change first."""
    cost = tensor_cost(tensor)
    return (each for each in _variations(tensor) if tensor_cost(each) < cost)


def _variations(tensor: Tensor) -> Iterator[Tensor]:
    yield np.zeros_like(tensor)
    yield np.ones_like(tensor)
    if tensor.dtype.kind != "b":
        for numbers in (2, np.arange(tensor.size).reshape(tensor.shape) % 100, 3):
            yield np.full(tensor.shape, numbers).astype(tensor.dtype)
        finite = np.where(np.isfinite(tensor), tensor, 0)
        ranks = np.unique(finite, return_inverse=True)[1].reshape(tensor.shape) % 100
        for numbers in (np.sign(finite), ranks, _rounded(tensor, 0), _rounded(tensor, 1), np.abs(tensor)):
            yield np.asarray(numbers).astype(tensor.dtype)
        yield np.asarray(finite // 2).astype(tensor.dtype)
    if tensor.size > 1:
        for block in np.array_split(np.arange(tensor.size), min(tensor.size, _MAX_BLOCKS)):
            for number in (0, 1):
                changed = tensor.copy()
                changed.flat[block] = number
                yield changed


def _rounded(tensor: Tensor, decimals: int) -> Tensor:
    if not is_float_dtype(tensor.dtype):
        return tensor
    with np.errstate(all="ignore"):
        return np.asarray(np.round(tensor.astype(np.float64), decimals)).astype(tensor.dtype)


def fit_tensor(tensor: Tensor, wanted: TensorType) -> Tensor:
    """`tensor` cropped or repeated to fit another type. Axes are matched from the last."""
    if tensor.ndim != wanted.rank and tensor.size:
        extra = tensor.ndim - wanted.rank
        tensor = np.asarray(tensor[(0,) * extra]) if extra > 0 else tensor[(None,) * -extra]
    sizes = tensor.shape if tensor.ndim == wanted.rank else (1,) * wanted.rank
    shape = [old if new is ANY else new for old, new in zip(sizes, wanted.shape, strict=True)]
    if tensor.ndim == wanted.rank:
        tensor = np.asarray(tensor[tuple(slice(size) for size in shape)])
    with np.errstate(all="ignore"):
        return np.resize(tensor, shape).astype(wanted.dtype)


def fit(value: Value, wanted: Type) -> Value | None:
    """`value` cut down to a type of tensors and tuples, or None if it has another structure."""
    if isinstance(value, np.ndarray | np.generic) and isinstance(wanted, TensorType):
        return fit_tensor(np.asarray(value), wanted)
    if isinstance(value, tuple) and isinstance(wanted, TupleType) and len(value) == len(wanted.fields):
        fields = tuple(map(fit, value, wanted.fields))
        return None if any(field is None for field in fields) else fields
    return None


def minimize_inputs(
    module: Module,
    inputs: Sequence[Value],
    still_fails: Callable[[tuple[Value, ...]], bool],
    *,
    seconds: float | None = None,
) -> tuple[Value, ...]:
    """Inputs for @main with simpler numbers and shorter data. Functions and references stay as they are."""
    deadline = math.inf if seconds is None else time.monotonic() + seconds
    best: tuple[Value, ...] = tuple(inputs)
    pending: list[tuple[_Path, Type]] = [((), TupleType(typecheck(module).parameters))]
    while pending:
        path, wanted = pending.pop()
        value = _part(best, path)
        types = (
            module.field_types(wanted, value.constructor) if isinstance(wanted, DataType) else wanted.parts
        )
        fields = list(zip(_fields(value), types, strict=False))
        tails = (field for field, each in fields if each is wanted)
        for simpler in simpler_tensors(value) if isinstance(value, np.ndarray) else tails:
            if time.monotonic() >= deadline:
                return best
            candidate = _with_part(best, path, simpler)
            if still_fails(candidate):
                best = candidate
                pending.append((path, wanted))
                break
        else:
            pending += [((*path, index), types[index]) for index in reversed(range(len(fields)))]
    return best


def _fields(value: Value) -> tuple[Value, ...]:
    if isinstance(value, Data):
        return value.fields
    return value if isinstance(value, tuple) else ()


def _part(value: Value, path: _Path) -> Value:
    for index in path:
        value = _fields(value)[index]
    return value


def _with_part(value: Value, path: _Path, part: Value) -> Value:
    parents = []
    for index in path:
        parents.append((value, index))
        value = _fields(value)[index]
    for parent, index in reversed(parents):
        fields = (*_fields(parent)[:index], part, *_fields(parent)[index + 1 :])
        part = Data(parent.constructor, fields) if isinstance(parent, Data) else fields
    return part
