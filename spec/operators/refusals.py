"""Calls that break an operator's constraints, found by making small changes to well-typed calls."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, Final

from ..errors import LimitError, TypeCheckError
from ..limits import MAX_RANK
from ..types import DTYPES, TensorType, TupleType, Type
from .choices import Choices, SeededChoices
from .definition import Operator
from .drawing import DrawnCall, NoCall, draw_call

_ATTEMPTS: Final = 10_000
_CHANGES_PER_CALL: Final = 20


def refusals(operator: Operator) -> dict[str, tuple[DrawnCall, str]]:
    """For each constraint, a call that breaks it, and the rule that the error cites. Some may be missed."""
    found: dict[str, tuple[DrawnCall, str]] = {}
    for types, attrs in islice(near_misses(operator, SeededChoices(operator.name)), _ATTEMPTS):
        if len(found) == len(operator.constraints):
            break
        try:
            operator.result_type(operator.complete(attrs), types)
        except (TypeCheckError, LimitError) as error:
            # A composite's constraint may be reported by an operator of its decomposition.
            constraint = (error.rule or "").partition("/")[2]
            if constraint in operator.constraints:
                found.setdefault(constraint, ((types, attrs), str(error.rule)))
    return found


def near_misses(operator: Operator, choices: Choices) -> Iterator[DrawnCall]:
    """Well-typed calls with one thing changed, or now and then with more."""
    with suppress(NoCall):
        while True:
            drawn = draw_call(operator, choices)
            for _ in range(_CHANGES_PER_CALL):
                call = _changed(operator, drawn, choices)
                while choices.chance(30):
                    call = _changed(operator, call, choices)
                yield call


def _changed(operator: Operator, call: DrawnCall, choices: Choices) -> DrawnCall:
    operands, attrs = call
    if operator.attributes and (not operands or choices.chance(50)):
        attribute = choices.pick(operator.attributes)
        fresh = attribute.kind.draw(choices, choices.integer(0, 4))
        value = fresh if choices.chance(40) else _changed_value(attrs.get(attribute.name, fresh), choices)
        return operands, attrs | {attribute.name: value}
    return tuple(_with_a_change(operands, choices)), attrs


def _with_a_change(types: Sequence[Type], choices: Choices) -> Iterator[Type]:
    at = choices.integer(0, max(len(types) - 1, 0))
    return (_changed_type(each, choices) if index == at else each for index, each in enumerate(types))


def _changed_type(type_: Type, choices: Choices) -> Type:
    if not isinstance(type_, TensorType):
        return TupleType(type_.parts * 2 if choices.chance(15) else _with_a_change(type_.parts, choices))
    shape, at = list(type_.shape), choices.integer(0, type_.rank)
    match choices.integer(0, 5):
        case 0:
            return TensorType(shape, choices.pick(DTYPES))
        case 1:
            shape.insert(at, choices.size())
        case 2:
            shape = shape[:at]
        case 3:
            shape += [1] * (MAX_RANK - type_.rank)
        case _ if shape:
            shape[at - 1] = choices.integer(0, 6)
    return TensorType(shape[:MAX_RANK], type_.dtype)


def _changed_value(value: Any, choices: Choices) -> Any:
    if isinstance(value, tuple):
        at = choices.integer(0, len(value))
        changed = tuple(_changed_value(x, choices) if index == at - 1 else x for index, x in enumerate(value))
        return choices.pick((changed, changed, value[:at], value + value[at:], (1,) * (MAX_RANK + 8)))
    if isinstance(value, float):
        return choices.pick((-value, math.inf, math.nan, 1e300))
    if isinstance(value, str) and value.isupper():
        return f"{value}2{choices.pick(value).lower()}"
    return choices.pick((0, -1, 1, 2, 5, -7, 1 << 62, -(1 << 62))) if type(value) is int else value
