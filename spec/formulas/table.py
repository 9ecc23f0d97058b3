"""The formulas of one call of a built-in operator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any, Final, NamedTuple

from ..operators import OPERATORS, Operator, Settings
from ..types import FLOATS, TensorType, Type
from . import elementwise, movement, reductions, windows
from .terms import Definition, Input, Output, Read, Scalar, variables

FORMULAS: Final[Mapping[str, Definition]] = {
    **elementwise.FORMULAS,
    **movement.FORMULAS,
    **reductions.FORMULAS,
    **windows.FORMULAS,
}


class Formula(NamedTuple):
    """One tensor of a call's result: its element at the index `output.at`.

    If `is_exact` it gives every bit. If not, the kernel may round in another way.
    """

    output: Output
    element: Scalar
    is_exact: bool


def has_formula(operator: Operator) -> bool:
    """Whether it is a built-in operator with a formula. An entry that replaces its kernel has none."""
    if operator.name not in FORMULAS:
        return False
    built_in = OPERATORS[operator.name]
    return (operator.kernel, operator.relation) == (built_in.kernel, built_in.relation)


def formulas(operator: Operator, attrs: Settings, types: Sequence[Type]) -> list[Formula]:
    """A formula for each tensor in the result of a well-typed call without `?` sizes."""
    definition, positions = FORMULAS[operator.name], count()

    def operand(name: str, type_: Type) -> Any:
        if isinstance(type_, TensorType):
            return Input(name, next(positions), type_.shape, type_.dtype)
        return [operand(f"{name}.{field}", each) for field, each in enumerate(type_.parts)]

    operands = [operand(each.name, type_) for each, type_ in zip(operator.operands, types, strict=True)]
    result, found = operator.result_type(attrs, tuple(types)), []
    for field, tensor in enumerate(result.parts or [result]):
        assert isinstance(tensor, TensorType)
        output = Output(variables("i", tensor.rank), tensor.shape, tensor.dtype, field)
        element = definition.element(attrs, output, *operands)
        is_exact = definition.rounds_as_written or tensor.dtype not in FLOATS or isinstance(element, Read)
        found.append(Formula(output, element, is_exact))
    return found
