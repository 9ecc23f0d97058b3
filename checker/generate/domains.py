"""Operands inside the domains that an operator's table entry declares."""

from __future__ import annotations

import math

import numpy as np

from ...spec.operators import Operand, Operator
from ...spec.operators.choices import Choices
from ...spec.operators.definition import Settings
from ...spec.syntax import Constant
from ...spec.types import FLOATS, INTEGERS, TensorType, Type
from .builder import Builder
from .calls import call, number
from .scope import Typed
from .tensors import draw_tensor


def is_restricted(operand: Operand, type_: Type) -> bool:
    """Whether some floats of this type give NaN as this operand."""
    is_float = isinstance(type_, TensorType) and type_.dtype in FLOATS
    return is_float and operand.real_domain != (-math.inf, math.inf)


def _unit_interval(operand: Operand) -> tuple[float, float]:
    """The start and the width of a range inside the operand's real domain: 0 and 1 if that fits."""
    low, high = operand.real_domain
    width = min(high - low, 1)
    return min(max(low, 0), high - width), width


def constant_in_domain(operand: Operand, type_: TensorType, choices: Choices) -> Constant:
    start, width = _unit_interval(operand)
    return Constant((start + width * draw_tensor(type_, choices, "unit")).astype(type_.dtype))


def mapped_into_domain(builder: Builder, operand: Operand, value: Typed) -> Typed:
    """A function of the value that lies in the operand's real domain, if the options allow one."""
    assert isinstance(value.type, TensorType)
    start, width = _unit_interval(operand)
    mapped = call(builder, "sigmoid", value)
    if width != 1:
        mapped = call(builder, "multiply", mapped, number(width, value.type.dtype))
    if start:
        mapped = call(builder, "add", mapped, number(start, value.type.dtype))
    return mapped or value


def constant_that_cannot_trap(
    operator: Operator, settings: Settings, types: tuple[Type, ...], position: int, choices: Choices
) -> Constant | None:
    """A value for an integer operand that has a domain, such as a divisor or an index."""
    domain, type_ = operator.operands[position].domain, types[position]
    if domain is None or not isinstance(type_, TensorType) or type_.dtype not in INTEGERS:
        return None
    if operator.traits.divides:
        return Constant(draw_tensor(type_, choices, "nonzero"))
    limits = np.iinfo(type_.dtype)
    low, high = (int(min(max(each, limits.min), limits.max)) for each in domain(settings, *types))
    spread = draw_tensor(TensorType(type_.shape, "int64"), choices, "wide")
    return Constant((low + spread % max(high - low + 1, 1)).astype(type_.dtype))
