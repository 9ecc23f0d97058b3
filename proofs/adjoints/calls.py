"""One call of an operator, with the expression that its gradient rule builds."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Final

import numpy as np

from ...spec.errors import TypeCheckError
from ...spec.operators import Backward, Operator, OperatorTable, Settings, Term
from ...spec.operators.choices import SeededChoices
from ...spec.operators.decomposition import graph_of
from ...spec.operators.drawing import DrawnCall, draw_call
from ...spec.operators.terms import Builder
from ...spec.syntax import Var
from ...spec.types import FLOATS, TensorType, TupleType, Type, subtypes
from .derivative import DTYPE

_DTYPES: Final = (DTYPE, "int64", "int32", "bool")


def tensors_in(type_: Type) -> list[TensorType]:
    return [each for each in subtypes(type_) if isinstance(each, TensorType)]


def drawn_calls(operator: Operator, draws: int, most_elements: float = math.inf) -> Iterator[DrawnCall]:
    """Different calls that have a float operand and a float result, and no empty tensor."""
    choices, seen = SeededChoices(operator.name), set()
    for _ in range(draws):
        # A user's relation may crash on a call. The theorems about types report that.
        with suppress(Exception):
            types, attrs = draw_call(operator, choices, dtypes=_DTYPES)
            result = operator.result_type(operator.settings(attrs), tuple(types))
            operands, results = (tensors_in(each) for each in (TupleType(types), result))
            counts = [
                math.prod(x if isinstance(x, int) else 0 for x in t.shape) for t in (*operands, *results)
            ]
            has_floats = all(any(each.dtype == DTYPE for each in side) for side in (operands, results))
            is_small = min(counts) > 0 and 1 < max(counts) <= most_elements
            if has_floats and is_small and (key := repr((types, attrs))) not in seen:
                seen.add(key)
                yield types, attrs


def gradients(
    operator: Operator, attrs: Settings, operands: Sequence[Term], result: Term, upstream: Term
) -> Term:
    """A tuple of what the rule gives for each operand, with zeros for None."""
    assert operator.gradient is not None
    given = operator.gradient(Backward(result.builder, attrs, result, upstream), *operands)
    return result.builder.pack(map(_completed, given, operands))


def _completed(gradient: Any, operand: Term) -> Term:
    if isinstance(operand.type, TupleType):
        return operand.builder.pack(map(_completed, gradient or [None] * len(operand.type.parts), operand))
    return operand.apply("zeros_like") if gradient is None else gradient


class Differentiated:
    """A call on known shapes. `forward` computes its result from the operands, and `backward` runs its rule.

    Raises `TypeCheckError` if the rule is ill-typed.
    """

    def __init__(
        self, operators: OperatorTable, op: str, types: Sequence[Type], attrs: Mapping[str, Any]
    ) -> None:
        self.operators, self.operator, self.types = operators, operators[op], tuple(types)
        self.attrs, builder = self.operator.settings(attrs), Builder(operators)
        params = [Var(each.name, type_) for each, type_ in zip(self.operator.operands, types, strict=True)]
        operands = [*map(builder.term, params, types)]
        result = builder.call(op, *operands, **attrs)
        self.result_type, weight = result.type, Var("upstream", result.type)
        packed = gradients(self.operator, self.attrs, operands, result, builder.term(weight, result.type))
        if packed.type != TupleType(types):
            raise TypeCheckError(f"its gradients are {packed.type} for operands {TupleType(types)}")
        self.forward, self.backward = graph_of(params, result), graph_of([*params, weight], packed)

    def drawn_operands(self, random: np.random.Generator) -> tuple[Any, ...]:
        ranges = (x.domain(self.attrs, *self.types) if x.domain else (-3, 3) for x in self.operator.operands)
        return tuple(drawn(random, each, *next(ranges)) for each in self.types)


def drawn(random: np.random.Generator, type_: Type, low: float = -3, high: float = 3) -> Any:
    if not isinstance(type_, TensorType):
        return tuple(drawn(random, each, low, high) for each in type_.parts)
    values = np.asarray(random.uniform(low, high, type_.shape).round(5 if type_.dtype in FLOATS else 0))
    return np.asarray(values > 0 if type_.dtype == "bool" else values, type_.dtype)
