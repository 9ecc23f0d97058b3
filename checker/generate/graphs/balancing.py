"""Change a call's integer attributes until its result has a given shape again."""

from __future__ import annotations

import math
from typing import Any, Final

from ....spec.errors import LimitError, TypeCheckError
from ....spec.operators import Operator
from ....spec.operators.choices import Choices
from ....spec.types import TensorType, Type
from .graph import Node
from .vocabulary import held_value, steps_from

_MAX_STEPS: Final = 5


def balance(call: Node, operator: Operator, choices: Choices) -> bool:
    """Take steps of one towards the call's old type, such as more padding for a wider kernel."""
    operands = tuple(each.type for each in call.operands if each.type)
    distance = _distance(operator, call.attrs or {}, operands, call.tensor_type)
    for _ in range(_MAX_STEPS if distance < math.inf else 0):
        steps = [
            {**(call.attrs or {}), each.name: value}
            for each in operator.attributes
            if distance and each.name != call.pinned
            for held in held_value(call, each)
            for value in steps_from(held)
        ]
        first = choices.integer(0, len(steps))
        for attrs in steps[first:] + steps[:first]:
            if (nearer := _distance(operator, attrs, operands, call.tensor_type)) < distance:
                call.attrs, distance = attrs, nearer
                break
        else:
            break
    return not distance


def _distance(
    operator: Operator, attrs: dict[str, Any], operands: tuple[Type, ...], wanted: TensorType
) -> float:
    try:
        result = operator.result_type(operator.settings(attrs), operands)
    except (TypeCheckError, LimitError):
        return math.inf
    if not isinstance(result, TensorType) or result.rank != wanted.rank:
        return math.inf
    pairs = zip(result.shape, wanted.shape, strict=True)
    return sum(abs(own - other) if isinstance(own, int) else math.inf for own, other in pairs)
