"""Symbolic values, and how the values of two branches become one.

The interpreter's own values stay as they are while they are known: arrays, tuples, `Data` and closures.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
import z3

from ...interp.values import Closure, Data, Value
from ...spec.trampoline import Step, run
from ...spec.types import DTYPE_NAMES, DataType, FunctionType, Type
from .logic import FALSE, TRUE, Sort, Term, choose
from .scalars import literal, scalar_sort, with_one_nan

# An int, or an integer term where the size is a `?`.
SizeTerm: TypeAlias = Term


@dataclass(frozen=True, eq=False, slots=True)
class Symbolic:
    """A tensor. A scalar's term is a boolean or a bit-vector, and any other's is uninterpreted."""

    term: Term
    dtype: str
    shape: tuple[SizeTerm, ...]


class Origin(NamedTuple):
    """An unknown value holds only addresses below `bound`. Unless `sized`, its type's sizes may be wrong."""

    bound: Term
    sized: bool


@dataclass(frozen=True, eq=False, slots=True)
class Unknown:
    """A value that comes from the caller. The base class stands for one of a type parameter's type."""

    term: Term


@dataclass(frozen=True, eq=False, slots=True)
class UnknownData(Unknown):
    type: DataType
    origin: Origin


@dataclass(frozen=True, eq=False, slots=True)
class UnknownFunction(Unknown):
    type: FunctionType


@dataclass(frozen=True, eq=False, slots=True)
class UnknownRef(Unknown):
    """`term` is an integer address."""

    contents: Type


@dataclass(frozen=True, eq=False, slots=True)
class Choice:
    """Data, a function or a reference that depends on the path. Exactly one of the guards holds."""

    options: Sequence[tuple[Term, Value]]


def options_of(value: Value) -> Sequence[tuple[Term, Value]]:
    return value.options if isinstance(value, Choice) else [(TRUE, value)]


def is_concrete(value: Value) -> bool:
    return all(map(is_concrete, value)) if isinstance(value, tuple) else not isinstance(value, Symbolic)


@cache
def tensor_sort(dtype: str, rank: int) -> Sort:
    return z3.DeclareSort(f"{dtype} of rank {rank}") if rank else scalar_sort(dtype)


def symbolic(tensor: Value) -> Symbolic:
    """A tensor with its term. A constant's is named after its bits."""
    if isinstance(tensor, Symbolic):
        return tensor
    dtype = DTYPE_NAMES[tensor.dtype]
    if not tensor.ndim:
        return Symbolic(literal(tensor), dtype, ())
    name = f"{tensor.shape} {hashlib.sha256(with_one_nan(tensor).tobytes()).hexdigest()}"
    return Symbolic(z3.Const(name, tensor_sort(dtype, tensor.ndim)), dtype, tensor.shape)


def size_term(size: SizeTerm) -> Term:
    return z3.IntVal(size) if isinstance(size, int) else size


def merge(condition: Term, then: Value, otherwise: Value) -> Value:
    """The value that is `then` where the condition holds, and `otherwise` elsewhere."""
    if condition is TRUE or condition is FALSE:
        return then if condition is TRUE else otherwise
    return run(_Merger(condition).value(then, otherwise))


def merge_all(options: Sequence[tuple[Term, Value]]) -> Value:
    """The value of the option whose guard holds, given that one does."""
    merged = options[-1][1]
    for guard, value in reversed(options[:-1]):
        merged = merge(guard, value, merged)
    return merged


class _Merger:
    def __init__(self, condition: Term) -> None:
        self.condition = condition
        self.done: dict[tuple[int, int], Value] = {}

    def value(self, then: Value, otherwise: Value) -> Step[Value]:
        if then is otherwise:
            return then
        key = id(then), id(otherwise)
        if key not in self.done:
            if isinstance(then, tuple):
                self.done[key] = yield self.each(then, otherwise)
            elif isinstance(then, Symbolic | np.ndarray | np.generic):
                self.done[key] = self.tensor(then, otherwise)
            else:
                self.done[key] = yield self.choice(then, otherwise)
        return self.done[key]

    def each(self, thens: Iterable[Value], otherwises: Iterable[Value]) -> Step[tuple[Value, ...]]:
        merged = []
        for pair in zip(thens, otherwises, strict=True):
            merged.append((yield self.value(*pair)))
        return tuple(merged)

    def tensor(self, then: Value, otherwise: Value) -> Value:
        first, second = symbolic(then), symbolic(otherwise)
        if first.term.eq(second.term) and is_concrete(then):
            return then
        shape = tuple(
            m if isinstance(m, int) and isinstance(n, int) and m == n else self.size(m, n)
            for m, n in zip(first.shape, second.shape, strict=True)
        )
        return Symbolic(choose(self.condition, first.term, second.term), first.dtype, shape)

    def size(self, then: SizeTerm, otherwise: SizeTerm) -> Term:
        return choose(self.condition, size_term(then), size_term(otherwise))

    def choice(self, then: Value, otherwise: Value) -> Step[Value]:
        thens, otherwises = ({_kind(v): (g, v) for g, v in options_of(side)} for side in (then, otherwise))
        options = []
        for kind, (_, value) in (otherwises | thens).items():
            guards = (side[kind][0] if kind in side else FALSE for side in (thens, otherwises))
            if isinstance(value, Data) and kind in thens and kind in otherwises:
                value = Data(value.constructor, (yield self.each(value.fields, otherwises[kind][1].fields)))
            options.append((choose(self.condition, *guards), value))
        return Choice(options[::-1]) if len(options) > 1 else options[0][1]


def _kind(value: Value) -> object:
    """A key that is equal for options of a `Choice` that can be merged."""
    if isinstance(value, Data):
        return value.constructor
    if isinstance(value, Closure):
        return value.function, id(value.frame)
    return value.term.get_id() if isinstance(value, Unknown) else value


def is_same(first: Value, second: Value) -> bool:
    """Whether two values are the same, as far as can be seen without the solver."""
    if first is second:
        return True
    if isinstance(first, tuple):
        return all(map(is_same, first, second))
    return all(isinstance(each, Closure | Unknown) for each in (first, second)) and _kind(first) == _kind(
        second
    )
