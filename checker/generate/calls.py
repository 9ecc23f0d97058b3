"""Calls of named operators that convert and combine values. Each is None if the options rule it out."""

from __future__ import annotations

from collections.abc import Sequence
from types import MappingProxyType
from typing import Any, Final

import numpy as np

from ...spec.errors import LimitError, TypeCheckError
from ...spec.syntax import NO_ATTRS, Constant, Expr, OpCall, Projection
from ...spec.types import ANY, HAS_ANY, TensorType, Type
from .builder import Builder
from .scope import Typed
from .tensors import draw_constant

_MIXERS: Final = ("add", "subtract", "add", "multiply")
_BOOL_MIXERS: Final = ("not_equal", "equal", "logical_or", "logical_and")
COMPARISONS: Final = ("less", "greater", "less_equal", "greater_equal", "equal", "not_equal")


def tensor_of(value: Typed) -> TensorType:
    assert isinstance(value.type, TensorType)
    return value.type


def call_type(builder: Builder, op: str, operands: tuple[Type, ...], attrs: dict[str, Any]) -> Type | None:
    """The type of a call, if it is well-typed, allowed, and keeps each `?` at the program's extent."""
    operator = builder.options.usable_operators.get(op)
    if operator is None:
        return None
    try:
        settings = operator.settings(attrs)
        result = operator.result_type(settings, operands)
        if "dynamic" in builder.features and any(each.contains & HAS_ANY for each in (*operands, result)):
            actual = operator.result_type(settings, tuple(map(builder.at_run_time, operands)))
            if actual != builder.at_run_time(result):
                return None
    except (TypeCheckError, LimitError):
        return None
    return result if is_allowed(builder, result) else None


def is_allowed(builder: Builder, type_: Type) -> bool:
    """Whether an operator may take or give this type."""
    if not isinstance(type_, TensorType):
        return "tuples" in builder.features and all(is_allowed(builder, each) for each in type_.parts)
    elements = 1
    for size in type_.shape:
        if size is ANY and "dynamic" not in builder.features:
            return False
        elements *= builder.extent if size is ANY else size
    return type_.dtype in builder.options.dtypes and (
        0 < elements <= builder.max_elements or (not elements and "empty" in builder.features)
    )


def node(op: str, operands: Sequence[Expr], attrs: dict[str, Any]) -> OpCall:
    return OpCall(op, tuple(operands), MappingProxyType(attrs) if attrs else NO_ATTRS)


def call(builder: Builder, op: str, *operands: Typed | None, **attrs: Any) -> Typed | None:
    given = [each for each in operands if each is not None]
    if len(given) < len(operands):
        return None
    result = call_type(builder, op, tuple([each.type for each in given]), attrs)
    return None if result is None else Typed(node(op, [each.expr for each in given], attrs), result)


def number(value: float, dtype: str, shape: tuple[int, ...] = ()) -> Typed:
    """A constant. A value that the dtype cannot hold wraps or overflows."""
    with np.errstate(all="ignore"):
        return Typed(Constant(np.full(shape, value).astype(dtype)), TensorType(shape, dtype))


def literal(builder: Builder, type_: TensorType, pattern: str | None = None) -> Expr:
    if type_.contains & HAS_ANY:
        known = builder.at_run_time(type_)
        assert isinstance(known, TensorType)
        return builder.checked(literal(builder, known, pattern), type_)
    return Constant(draw_constant(type_, builder.choices, pattern))


def typed(builder: Builder, goal: Type, size: int) -> Typed:
    return Typed(builder.expression(goal, size), goal)


def as_dtype(builder: Builder, value: Typed | None, dtype: str) -> Typed | None:
    if value is None or tensor_of(value).dtype == dtype:
        return value
    if dtype == "bool":
        threshold = number(builder.choices.integer(0, 1), tensor_of(value).dtype)
        return call(builder, builder.choices.pick(COMPARISONS[:4]), value, threshold)
    return call(builder, "cast", value, dtype=dtype)


def broadcastable(builder: Builder, value: Typed, goal: TensorType) -> Typed | None:
    """The tensor with the goal's dtype, summed if its shape does not broadcast to the goal's."""
    source = tensor_of(value)
    sizes = zip(reversed(source.shape), reversed(goal.shape), strict=False)
    if source.rank <= goal.rank and all(have in (1, wanted) for have, wanted in sizes):
        return as_dtype(builder, value, goal.dtype)
    if source.dtype != "bool":
        return as_dtype(builder, call(builder, "sum", value), goal.dtype)
    if goal.dtype == "bool":
        return call(builder, builder.choices.pick(("any", "all")), value)
    return call(builder, "sum", as_dtype(builder, value, goal.dtype))


def combined(builder: Builder, base: Typed, other: Typed) -> Typed:
    """A tensor of the type of `base` that depends on `other` too, or else `base` itself."""
    goal = tensor_of(base)
    op = builder.choices.pick(_BOOL_MIXERS if goal.dtype == "bool" else _MIXERS)
    operands = (base, broadcastable(builder, other, goal))
    result = call(builder, op, *(operands[::-1] if builder.choices.chance(40) else operands))
    return result if result is not None and result.type == goal else base


def turned_into(builder: Builder, value: Typed | None, goal: TensorType) -> Expr | None:
    """An expression of type `goal` that depends on an operator's result."""
    if value is None or not (value.type.parts or isinstance(value.type, TensorType)):
        return None
    if value.type.parts:
        index = builder.choices.integer(0, len(value.type.parts) - 1)
        return turned_into(builder, Typed(Projection(value.expr, index), value.type.parts[index]), goal)
    if value.type == goal:
        return value.expr
    if not goal.shape:
        scalar = broadcastable(builder, value, goal)
        return scalar.expr if scalar else None
    return combined(builder, typed(builder, goal, 1), value).expr
