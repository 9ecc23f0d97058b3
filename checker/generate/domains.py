"""What an operator does with values, learnt by trying its table entry. Nothing here names an operator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Final

import numpy as np

from ...spec.errors import TypeCheckError
from ...spec.operators import Operator
from ...spec.operators.choices import Choices, SeededChoices
from ...spec.operators.definition import Settings
from ...spec.operators.drawing import NoCall, draw_call
from ...spec.types import FLOATS, INTEGERS, Tensor, TensorType, Type
from .tensors import draw_tensor

_NARROW_PATTERNS: Final = ("unit", "above_one")
_INDEX_PATTERNS: Final = ("nonzero", "nonzero", "small", "awkward", "signs", "counter", "positive", "bits")


@lru_cache(maxsize=4096)
def keeps_type(operator: Operator, dtype: str) -> bool:
    """Whether it takes tensors of one type, needs no attribute, cannot trap, and gives that type."""
    if not 1 <= len(operator.operands) <= 2:
        return False
    for shape in ((), (2, 3)):
        operands = (TensorType(shape, dtype),) * len(operator.operands)
        try:
            settings = operator.settings({})
            if operator.result_type(settings, operands) != operands[0] or operator.may_trap(
                settings, *operands
            ):
                return False
        except TypeCheckError:
            return False
    return True


@lru_cache(maxsize=1024)
def narrow_operands(operator: Operator) -> Mapping[int, str]:
    """The float operands that must keep to a range for a finite result, each with a pattern inside it."""
    choices = SeededChoices(operator.name)
    try:
        calls = [draw_call(operator, choices, dtypes=("float32", "int32", "bool")) for _ in range(2)]
    except NoCall:
        return {}

    def is_finite(patterns: Mapping[int, str]) -> bool:
        return all(_is_finite(operator, *each, patterns, choices) for each in calls)

    if is_finite({}):
        return {}
    positions = range(len(operator.operands))
    for pattern in _NARROW_PATTERNS:
        everywhere = dict.fromkeys(positions, pattern)
        if is_finite(everywhere):
            return {at: pattern for at in positions if not is_finite({**everywhere, at: "negative"})}
    return {}


def _is_finite(
    operator: Operator,
    operands: Sequence[Type],
    attrs: dict[str, Any],
    patterns: Mapping[int, str],
    choices: Choices,
) -> bool:
    values = [_sample(each, patterns.get(at, "negative"), choices) for at, each in enumerate(operands)]
    result = _try_kernel(operator, operator.settings(attrs), values)
    tensors = () if result is None else result if isinstance(result, tuple) else (result,)
    return all(np.isfinite(each).all() for each in tensors)


def _sample(type_: Type, pattern: str, choices: Choices) -> Any:
    if isinstance(type_, TensorType):
        return draw_tensor(type_, choices, pattern if type_.dtype in FLOATS else "ones")
    return tuple(_sample(each, pattern, choices) for each in type_.parts)


def _try_kernel(operator: Operator, settings: Settings, values: Sequence[Any]) -> Any:
    try:
        return operator.evaluate(settings, values)
    except Exception:  # A trap, or a kernel at fault: the checker reports that when it runs the program.
        return None


def harmless_operands(
    operator: Operator, settings: Settings, operands: Sequence[Type], choices: Choices
) -> Mapping[int, Tensor]:
    """Values for the integer operands after the first, such as divisors or indices, that do not trap."""
    suspects = {
        at: each
        for at, each in enumerate(operands)
        if at and isinstance(each, TensorType) and each.dtype in INTEGERS
    }
    others = [_sample(each, "unit", choices) for each in operands]
    for pattern in (*(choices.pick(_INDEX_PATTERNS) for _ in range(4)), "ones", "zeros"):
        values = {at: draw_tensor(each, choices, pattern) for at, each in suspects.items()}
        if (
            _try_kernel(operator, settings, [values.get(at, each) for at, each in enumerate(others)])
            is not None
        ):
            return values
    return {}
