"""Running a formula on arrays. It is far slower than a kernel, and is what the kernels are tested against."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from ..operators import OPERATORS
from ..types import FLOATS, Tensor
from .table import Formula
from .terms import (
    INDEX_OPERATIONS,
    Apply,
    Arithmetic,
    Cases,
    Clamped,
    Index,
    Number,
    Read,
    Reduce,
    Scalar,
    Variable,
    Within,
)


def apply_function(function: str, args: Sequence[Tensor], dtype: str) -> Tensor:
    """A scalar function of formulas, on each element. An integer division by zero traps."""
    operator = OPERATORS[function]
    result: Tensor = operator.evaluate(
        operator.settings({"dtype": dtype} if function == "cast" else {}), args
    )
    return result


def number(term: Number) -> Tensor:
    with np.errstate(all="ignore"):
        return np.array(term.value, term.dtype)


def evaluate(formula: Formula, tensors: Sequence[Tensor]) -> Tensor:
    """The result, given the operands' tensors in order. An inexact formula is computed in float64."""
    output = formula.output
    if 0 in output.shape:
        return np.zeros(output.shape, output.dtype)
    at = dict(zip(output.at, np.indices(output.shape, sparse=True), strict=True))
    result = _Evaluation(tensors, widens=not formula.is_exact).scalar(formula.element, at)
    with np.errstate(all="ignore"):
        return np.broadcast_to(result, output.shape).astype(output.dtype)


def _index(term: Index, at: Mapping[Variable, Any]) -> Any:
    match term:
        case Variable():
            return at[term]
        case Arithmetic(operation, left, right):
            return INDEX_OPERATIONS[operation](_index(left, at), _index(right, at))
        case Clamped(index, low, high):
            return np.clip(_index(index, at), low, high)
    return term


def _holds(conditions: Sequence[Within], at: Mapping[Variable, Any]) -> Any:
    holds = np.True_
    for index, low, end in conditions:
        holds = holds & (low <= _index(index, at)) & (_index(index, at) < end)
    return holds


class _Evaluation:
    """Computes all elements at once: a variable of the result's index stands for an array."""

    def __init__(self, tensors: Sequence[Tensor], widens: bool) -> None:
        self.tensors = tensors
        self.widens = widens

    def scalar(self, term: Scalar, at: Mapping[Variable, Any]) -> Tensor:
        value = np.asarray(self._value(term, at))
        return value.astype(np.float64) if self.widens and term.dtype in FLOATS else value

    def _value(self, term: Scalar, at: Mapping[Variable, Any]) -> Any:
        match term:
            case Number():
                return number(term)
            case Read(dtype, tensor, index):
                if 0 in tensor.shape:
                    return np.zeros((), dtype)
                # An index is out of range only where a condition discards the element.
                places = (_index(each, at) % size for each, size in zip(index, tensor.shape, strict=True))
                return self.tensors[tensor.position][tuple(places)]
            case Apply(dtype, function, args):
                return apply_function(function, [self.scalar(each, at) for each in args], dtype)
            case Cases(_, conditions, then, otherwise):
                return np.where(_holds(conditions, at), self.scalar(then, at), self.scalar(otherwise, at))
        assert isinstance(term, Reduce)
        return self._reduced(term, at)

    def _reduced(self, term: Reduce, at: Mapping[Variable, Any]) -> Tensor:
        total, started, ranges = self.scalar(term.empty, at), np.False_, dict(term.ranges)
        for point in product(*map(range, ranges.values())):
            inner = {**at, **dict(zip(ranges, point, strict=True))}
            value, counts = self.scalar(term.body, inner), _holds(term.conditions, inner)
            combined = np.where(started, apply_function(term.function, [total, value], term.dtype), value)
            total, started = np.where(counts, combined, total), started | counts
        return total
