"""The formulas of one call of an operator."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

from ..operators import OPERATORS, Operator, Settings
from ..operators.formula import Apply, Input, Output, OverTheReals, Reduce, Scalar, subterms, variables
from ..types import FLOATS, TensorType, TupleType, Type


class Formula(NamedTuple):
    """One tensor of a call's result: its element at the index `output.at`, unless the call traps.

    If `is_exact` it gives every bit. If not, the kernel may round in another way.
    """

    output: Output
    element: Scalar
    is_exact: bool


def has_formula(operator: Operator) -> bool:
    """Whether the entry has a formula. A copy of a built-in entry with another kernel does not inherit it."""
    built_in = OPERATORS.get(operator.name)
    if built_in is None or operator.formula is not built_in.formula:
        return operator.formula is not None
    is_unchanged = (operator.kernel, operator.relation) == (built_in.kernel, built_in.relation)
    return operator.formula is not None and is_unchanged


def formulas(
    operator: Operator, attrs: Settings, types: Sequence[Type], result: Type | None = None
) -> list[Formula]:
    """A formula for each tensor in the result of a well-typed call without `?` sizes.

    Sizes and integer attributes may be abstract. The type of the `result` must then be given.
    """
    definition, positions = operator.formula, count()
    assert definition is not None

    def operand(name: str, type_: Type) -> Any:
        if isinstance(type_, TensorType):
            return Input(name, next(positions), type_.shape, type_.dtype)
        return [operand(f"{name}.{field}", each) for field, each in enumerate(type_.parts)]

    operands = [operand(each.name, type_) for each, type_ in zip(operator.operands, types, strict=True)]
    result, found = result or operator.result_type(attrs, tuple(types)), []
    for field, tensor in enumerate(result.parts if isinstance(result, TupleType) else [result]):
        assert isinstance(tensor, TensorType)
        output = Output(variables("i", tensor.rank), tensor.shape, tensor.dtype, field)
        element = definition(attrs, output, *operands)
        may_round = isinstance(definition, OverTheReals) and any(map(_rounds, subterms(element)))
        found.append(Formula(output, element, not may_round))
    return found


def _rounds(term: Scalar) -> bool:
    is_selection = not isinstance(term, Apply | Reduce) or term.function in ("maximum", "minimum", "where")
    return term.dtype in FLOATS and not is_selection
