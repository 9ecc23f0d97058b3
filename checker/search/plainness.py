"""How far a program is from the plain, general case of its pattern.

A rule fires most easily on a degenerate program, such as one whose slice takes everything or whose channels
number 1. But nearly every rewrite is right there, so the search prefers to keep other programs.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Final

import numpy as np

from ...spec.errors import RelayError
from ...spec.module import Module
from ...spec.operators import OPERATORS
from ...spec.operators.attributes import REQUIRED
from ...spec.syntax import Constant, Expr, OpCall, Tuple
from ...spec.types import ANY, FLOATS, Tensor, TensorType, Type

_MOST: Final = 3
# Graphs have static shapes, so the variants of a program with a `?` seldom behave as it did.
_UNKNOWN_SIZES: Final = 6
_FEW_ELEMENTS: Final = 4
_MAX_SAMPLED: Final = 1000
_ODDITY_OF_DTYPE: Final = {"float32": 0, "bool": 0, "int32": 0.5}
_USUAL_RANK: Final = 4


def degeneracy(program: Module, calls: Sequence[OpCall]) -> float:
    """0 for the general case. It grows with idle calls, shared operands and axes of size 1."""
    if program.typing.dynamic:
        return _UNKNOWN_SIZES
    operands = [each for call in calls for each in _tensor_operands(call) if not isinstance(each, Constant)]
    results, inputs = (
        [each.shape for each in map(program.typing.type_of, nodes) if isinstance(each, TensorType)]
        for nodes in (calls, program.main.params)
    )
    ones = sum(each.count(1) for each in results) / 2 + sum(each.count(1) for each in inputs) / 8
    is_tiny = max(map(math.prod, inputs), default=0) < _FEW_ELEMENTS
    is_scalar = bool(results) and not results[-1]
    idle = sum(_is_idle(program, each) for each in calls)
    idle += sum(isinstance(each, Tuple) and len(each.fields) == 1 for call in calls for each in call.args)
    counts = ones, len(operands) - len(set(operands)), 1.5 * idle
    return sum(min(each, _MOST) for each in counts) + is_tiny + is_scalar / 2 + (not inputs)


def oddities(program: Module, call: OpCall) -> float:
    """How many of a call's attributes, dtype and rank are unusual. A constant tensor is half so."""
    operator, result = program.operators[call.op], program.typing.type_of(call)
    given = operator.without_defaults(vars(operator.settings(call.attrs))) if call.attrs else {}
    count: float = sum(each.name in given and each.default is not REQUIRED for each in operator.attributes)
    if isinstance(result, TensorType):
        count += _ODDITY_OF_DTYPE.get(result.dtype, 1) + (result.rank > _USUAL_RANK)
    return count + sum(isinstance(each, Constant) and each.value.size > 1 for each in call.args) / 2


def _tensor_operands(call: OpCall) -> list[Expr]:
    return [each for arg in call.args for each in (arg.fields if isinstance(arg, Tuple) else [arg])]


def _is_idle(program: Module, call: OpCall) -> bool:
    """Whether the call gives back an operand, or one number throughout. A user's kernel is not run here."""
    operator, tensors = program.operators[call.op], _tensor_operands(call)
    types = [program.typing.type_of(each) for each in tensors]
    if operator.kernel is not getattr(OPERATORS.get(call.op), "kernel", None):
        return False
    if program.typing.type_of(call) not in types[:2] or not all(map(_can_sample, types)):
        return False
    values = {
        each: each.value if isinstance(each, Constant) else _sample(type_, at)
        for at, (each, type_) in enumerate(zip(tensors, types, strict=True))
    }
    args = [
        tuple(map(values.get, arg.fields)) if isinstance(arg, Tuple) else values[arg] for arg in call.args
    ]
    try:
        result = operator.evaluate(operator.settings(call.attrs), args)
    except RelayError:
        return False
    is_uniform = len(tensors) > 1 and result.size > _FEW_ELEMENTS and (result == result.flat[0]).all()
    return is_uniform or any(np.array_equal(result, values[each]) for each in tensors[:2])


def _can_sample(type_: Type) -> bool:
    return isinstance(type_, TensorType) and ANY not in type_.shape and math.prod(type_.shape) <= _MAX_SAMPLED


@lru_cache(maxsize=1024)
def _sample(type_: TensorType, seed: int) -> Tensor:
    elements: Tensor = np.random.default_rng(seed).uniform(-9, 9, type_.shape)
    if type_.dtype not in FLOATS:
        elements = elements > 0 if type_.dtype == "bool" else elements.astype(np.int64)
    return np.asarray(elements).astype(type_.dtype)
