"""Running a formula on arrays. It is far slower than a kernel, and is what the kernels are tested against."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..operators import OPERATORS, Settings
from ..operators.formula import (
    INDEX_OPERATIONS,
    Apply,
    Arithmetic,
    Cases,
    Clamped,
    Earlier,
    Index,
    IndexValue,
    Lookup,
    Number,
    Read,
    Reduce,
    Scalar,
    Variable,
    Within,
    subterms,
)
from ..types import FLOATS, Tensor
from .calls import Formula


def apply_function(function: str, args: Sequence[Tensor], dtype: str) -> Tensor:
    """A scalar function of formulas, on each element. An integer division by zero traps."""
    result: Tensor = OPERATORS[function].evaluate(Settings(dtype=dtype), args)
    return result


def number(term: Number) -> Tensor:
    with np.errstate(all="ignore"):
        return np.array(term.value, term.dtype)


def evaluate(formula: Formula, tensors: Sequence[Tensor]) -> Tensor:
    """The result, given the operands' tensors in order. An inexact formula is computed in float64."""
    output = formula.output
    result = np.zeros(output.shape, output.dtype)
    at: dict[Variable, Any] = dict(zip(output.at, np.indices(output.shape, sparse=True), strict=True))
    # If elements depend on earlier ones, each round settles at least one more.
    is_recursive = any(isinstance(each, Earlier) for each in subterms(formula.element))
    for _ in range(result.size if is_recursive else min(result.size, 1)):
        values = _Evaluation(tensors, result, widens=not formula.is_exact).scalar(formula.element, at)
        with np.errstate(all="ignore"):
            result = np.broadcast_to(values, output.shape).astype(output.dtype)
    return result


class _Evaluation:
    """Computes all elements at once: each variable stands for an array that runs along an axis of its own."""

    def __init__(self, tensors: Sequence[Tensor], result: Tensor, widens: bool) -> None:
        self.tensors = tensors
        self.result = result
        self.widens = widens

    def scalar(self, term: Scalar, at: Mapping[Variable, Any]) -> Tensor:
        value = np.asarray(self._value(term, at))
        return value.astype(np.float64) if self.widens and term.dtype in FLOATS else value

    def _value(self, term: Scalar, at: Mapping[Variable, Any]) -> Any:
        match term:
            case Number():
                return number(term)
            case IndexValue(dtype, index):
                return np.asarray(self._index(index, at), dtype)
            case Read(_, tensor, index):
                return self._read(self.tensors[tensor.position], index, at)
            case Earlier(_, index):
                return self._read(self.result, index, at)
            case Apply(dtype, function, args):
                return apply_function(function, [self.scalar(each, at) for each in args], dtype)
            case Cases(_, conditions, then, otherwise):
                holds = self._holds(conditions, at)
                return np.where(holds, self.scalar(then, at), self.scalar(otherwise, at))
        assert isinstance(term, Reduce)
        return self._reduced(term, at)

    def _read(self, tensor: Tensor, index: Sequence[Index], at: Mapping[Variable, Any]) -> Any:
        if not tensor.size:
            return np.zeros((), tensor.dtype)
        # An index is out of range only where a condition discards the element.
        places = (self._index(each, at) % size for each, size in zip(index, tensor.shape, strict=True))
        return tensor[tuple(np.asarray(each, np.int64) for each in places)]

    def _index(self, term: Index, at: Mapping[Variable, Any]) -> Any:
        match term:
            case Variable():
                return at[term]
            case Arithmetic(operation, left, right):
                return INDEX_OPERATIONS[operation](self._index(left, at), self._index(right, at))
            case Clamped(index, low, high):
                return np.clip(np.asarray(self._index(index, at), object), low, high)
            case Lookup(element):
                # Python's ints hold both int64 and uint64.
                return self.scalar(element, at).astype(object)
        return term

    def _holds(self, conditions: Sequence[Within], at: Mapping[Variable, Any]) -> Any:
        holds = np.True_
        for index, low, end in conditions:
            value = self._index(index, at)
            holds = holds & (low <= value) & (value < end)
        return holds

    def _reduced(self, term: Reduce, at: Mapping[Variable, Any]) -> Tensor:
        outer, sizes = (1,) * max(map(np.ndim, at.values()), default=0), [size for _, size in term.ranges]
        grids = np.indices((*sizes, *outer), sparse=True)
        inner = {**at, **{variable: grid for (variable, _), grid in zip(term.ranges, grids, strict=False)}}
        terms = self.scalar(term.body, inner), self._holds(term.conditions, inner), np.empty((*sizes, *outer))
        values, counted, _ = (
            each.reshape(math.prod(sizes), *each.shape[len(sizes) :]) for each in np.broadcast_arrays(*terms)
        )
        total, started = self.scalar(term.empty, at), np.False_
        for value, counts in zip(values, counted, strict=True):
            combined = np.where(started, apply_function(term.function, [total, value], term.dtype), value)
            total, started = np.where(counts, combined, total), started | counts
        return total
