"""Calls of named operators: the glue between values. Each is None where the options rule it out."""

from __future__ import annotations

from collections.abc import Sequence
from types import MappingProxyType
from typing import Any, Final

import numpy as np

from ...spec.errors import LimitError, TypeCheckError
from ...spec.syntax import NO_ATTRS, Constant, Expr, OpCall, Projection
from ...spec.types import ANY, HAS_ANY, TensorType, Type
from .draft import Draft
from .scope import Typed
from .tensors import draw_constant

_MIXERS: Final = ("add", "subtract", "add", "multiply")
_BOOL_MIXERS: Final = ("not_equal", "equal", "logical_or", "logical_and")
COMPARISONS: Final = ("less", "greater", "less_equal", "greater_equal", "equal", "not_equal")


def tensor_of(value: Typed) -> TensorType:
    assert isinstance(value.type, TensorType)
    return value.type


def call_type(draft: Draft, op: str, operands: tuple[Type, ...], attrs: dict[str, Any]) -> Type | None:
    """The type of a call, if it is well-typed, allowed, and keeps each `?` at the program's extent."""
    operator = draft.options.usable_operators.get(op)
    if operator is None:
        return None
    try:
        settings = operator.settings(attrs)
        result = operator.result_type(settings, operands)
        if "dynamic" in draft.features and any(each.contains & HAS_ANY for each in (*operands, result)):
            actual = operator.result_type(settings, tuple(map(draft.at_run_time, operands)))
            if actual != draft.at_run_time(result):
                return None
    except (TypeCheckError, LimitError):
        return None
    return result if is_allowed(draft, result) else None


def is_allowed(draft: Draft, type_: Type) -> bool:
    """Whether an operator may take or give this type."""
    if not isinstance(type_, TensorType):
        return "tuples" in draft.features and all(is_allowed(draft, each) for each in type_.parts)
    elements = 1
    for size in type_.shape:
        if size is ANY and "dynamic" not in draft.features:
            return False
        elements *= draft.extent if size is ANY else size
    return type_.dtype in draft.options.dtypes and (
        0 < elements <= draft.max_elements or (not elements and "empty" in draft.features)
    )


def node(op: str, operands: Sequence[Expr], attrs: dict[str, Any]) -> OpCall:
    return OpCall(op, tuple(operands), MappingProxyType(attrs) if attrs else NO_ATTRS)


def call(draft: Draft, op: str, *operands: Typed | None, **attrs: Any) -> Typed | None:
    given = [each for each in operands if each is not None]
    if len(given) < len(operands):
        return None
    result = call_type(draft, op, tuple([each.type for each in given]), attrs)
    return None if result is None else Typed(node(op, [each.expr for each in given], attrs), result)


def number(value: float, dtype: str, shape: tuple[int, ...] = ()) -> Typed:
    """A constant. A value that the dtype cannot hold wraps or overflows."""
    with np.errstate(all="ignore"):
        return Typed(Constant(np.full(shape, value).astype(dtype)), TensorType(shape, dtype))


def literal(draft: Draft, type_: TensorType, pattern: str | None = None) -> Expr:
    if type_.contains & HAS_ANY:
        known = draft.at_run_time(type_)
        assert isinstance(known, TensorType)
        return draft.checked(literal(draft, known, pattern), type_)
    return Constant(draw_constant(type_, draft.choices, pattern))


def typed(draft: Draft, goal: Type, size: int) -> Typed:
    return Typed(draft.expression(goal, size), goal)


def as_dtype(draft: Draft, value: Typed | None, dtype: str) -> Typed | None:
    if value is None or tensor_of(value).dtype == dtype:
        return value
    if dtype == "bool":
        threshold = number(draft.choices.integer(0, 1), tensor_of(value).dtype)
        return call(draft, draft.choices.pick(COMPARISONS[:4]), value, threshold)
    return call(draft, "cast", value, dtype=dtype)


def fitted(draft: Draft, value: Typed, goal: TensorType) -> Typed | None:
    """The tensor with the goal's dtype, summed if its shape does not broadcast to the goal's."""
    source = tensor_of(value)
    sizes = zip(reversed(source.shape), reversed(goal.shape), strict=False)
    if source.rank <= goal.rank and all(have in (1, wanted) for have, wanted in sizes):
        return as_dtype(draft, value, goal.dtype)
    if source.dtype != "bool":
        return as_dtype(draft, call(draft, "sum", value), goal.dtype)
    if goal.dtype == "bool":
        return call(draft, draft.choices.pick(("any", "all")), value)
    return call(draft, "sum", as_dtype(draft, value, goal.dtype))


def mixed(draft: Draft, base: Typed, other: Typed) -> Typed:
    """A tensor of the type of `base` that depends on `other` too, or else `base` itself."""
    goal = tensor_of(base)
    op = draft.choices.pick(_BOOL_MIXERS if goal.dtype == "bool" else _MIXERS)
    operands = (base, fitted(draft, other, goal))
    result = call(draft, op, *(operands[::-1] if draft.choices.chance(40) else operands))
    return result if result is not None and result.type == goal else base


def turned_into(draft: Draft, value: Typed | None, goal: TensorType) -> Expr | None:
    """An expression of type `goal` that depends on an operator's result."""
    if value is None or not (value.type.parts or isinstance(value.type, TensorType)):
        return None
    if value.type.parts:
        index = draft.choices.integer(0, len(value.type.parts) - 1)
        return turned_into(draft, Typed(Projection(value.expr, index), value.type.parts[index]), goal)
    if value.type == goal:
        return value.expr
    if not goal.shape:
        scalar = fitted(draft, value, goal)
        return scalar.expr if scalar else None
    return mixed(draft, typed(draft, goal, 1), value).expr
