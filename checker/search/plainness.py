"""How far a program is from the plain, general case of its pattern.

A rule fires most easily on a degenerate program, such as one whose slice takes everything or whose channels
number 1. But nearly every rewrite is right there, so the search prefers to keep other programs.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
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


def degeneracy(program: Module, calls: Sequence[OpCall]) -> float:
    """0 for the general case. It grows with calls that do nothing, shared operands and axes of size 1."""
    if program.typing.dynamic:
        return _UNKNOWN_SIZES
    operands = [each for call in calls for each in _tensor_operands(call) if not isinstance(each, Constant)]
    results, leaves = (
        [each.shape for each in map(program.typing.type_of, nodes) if isinstance(each, TensorType)]
        for nodes in (calls, program.main.params)
    )
    ones = sum(each.count(1) for each in results) / 2 + sum(each.count(1) for each in leaves) / 4
    is_tiny = max(map(math.prod, leaves), default=0) < _FEW_ELEMENTS
    is_scalar = bool(results) and not results[-1]
    identities = sum(_does_nothing(program, each) for each in calls)
    counts = ones, len(operands) - len(set(operands)), 1.5 * identities
    return sum(min(each, _MOST) for each in counts) + is_tiny + is_scalar / 2 + (not leaves)


def unusual_attributes(program: Module, call: OpCall) -> int:
    """How many of a call's optional attributes differ from their defaults."""
    operator = program.operators[call.op]
    given = operator.without_defaults(vars(operator.settings(call.attrs))) if call.attrs else {}
    return sum(each.name in given and each.default is not REQUIRED for each in operator.attributes)


def _tensor_operands(call: OpCall) -> list[Expr]:
    return [each for arg in call.args for each in (arg.fields if isinstance(arg, Tuple) else [arg])]


def _does_nothing(program: Module, call: OpCall) -> bool:
    """Whether the call gives one of its operands back. A user's own kernel is not run here."""
    operator, type_of = program.operators[call.op], program.typing.type_of
    result, tensors = type_of(call), _tensor_operands(call)
    if operator.kernel is not getattr(OPERATORS.get(call.op), "kernel", None):
        return False
    if result not in map(type_of, tensors[:2]) or not all(_can_sample(type_of(each)) for each in tensors):
        return False
    values = {
        each: each.value if isinstance(each, Constant) else _sample(type_of(each), at)
        for at, each in enumerate(tensors)
    }
    args = [tuple(map(values.get, arg.fields)) if isinstance(arg, Tuple) else values[arg] for arg in call.args]
    with suppress(RelayError):
        output = operator.evaluate(operator.settings(call.attrs), args)
        return any(np.array_equal(output, values[each]) for each in tensors[:2])
    return False


def _can_sample(type_: Type) -> bool:
    return isinstance(type_, TensorType) and ANY not in type_.shape and math.prod(type_.shape) <= _MAX_SAMPLED


@lru_cache(maxsize=1024)
def _sample(type_: TensorType, seed: int) -> Tensor:
    elements = np.random.default_rng(seed).uniform(-50, 50, type_.shape)
    if type_.dtype not in FLOATS:
        elements = elements > 0 if type_.dtype == "bool" else elements.astype(np.int64)
    return np.asarray(elements).astype(type_.dtype)
