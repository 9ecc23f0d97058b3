"""Wrong type relations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...spec.operators import Operator, Require, Settings
from ...spec.operators.sizes import Condition
from ...spec.types import TensorType, Type
from .fault import Fault, in_operator


def _unchecked(name: str, summary: str, op: str, constraint: str) -> Fault:
    def change(right: Operator) -> Callable[..., Type]:
        def relation(require: Require, attrs: Settings, *operands: Type) -> Type:
            def lenient(checked: str, condition: Condition) -> None:
                if checked != constraint:
                    require(checked, condition)

            return right.relation(lenient, attrs, *operands)

        return relation

    return in_operator("relation", name, summary, op, change)


def _misread(name: str, summary: str, op: str, misreading: Callable[..., dict[str, Any]]) -> Fault:
    """The right relation, on attributes that `misreading(require, attrs, *operands)` has changed."""

    def change(right: Operator) -> Callable[..., Type]:
        def relation(require: Require, attrs: Settings, *operands: Type) -> Type:
            misread = Settings(**vars(attrs) | misreading(require, attrs, *operands))
            return right.relation(require, misread, *operands)

        return relation

    return in_operator("relation", name, summary, op, change)


def _within_input_rank(require: Require, attrs: Settings, data: Type) -> dict[str, Any]:
    first = data.parts[0]
    assert isinstance(first, TensorType)
    require("axis-in-range", -first.rank <= attrs.axis < first.rank)
    return {}


def _one_short(require: Require, attrs: Settings, data: TensorType, bias: Type) -> dict[str, Any]:
    require("axis-in-range", attrs.axis > -data.rank)
    return {}


FAULTS = (
    _unchecked("dense-unchecked", "Never compares the inner sizes.", "nn.dense", "inner-sizes"),
    _unchecked("reshape-unchecked", "Does not check the element count.", "reshape", "same-count"),
    _unchecked(
        "concatenate-unchecked", "Takes the other sizes from the first tensor.", "concatenate", "same-sizes"
    ),
    _unchecked("bias-unchecked", "Does not check the length of the bias.", "nn.bias_add", "vector-size"),
    _misread("bias-axis-off-by-one", "Refuses the lowest negative axis.", "nn.bias_add", _one_short),
    _misread(
        "stack-axis-bound",
        "Bounds the axis by the input's rank, not the output's.",
        "stack",
        _within_input_rank,
    ),
    _misread(
        "pool-one-padding",
        "Uses the top padding on all sides.",
        "nn.max_pool2d",
        lambda _, attrs, data: {"padding": (attrs.padding[0],) * 4},
    ),
    _misread(
        "pool-ignores-ceil-mode",
        "Always rounds the number of windows down.",
        "nn.avg_pool2d",
        lambda *_: {"ceil_mode": False},
    ),
)
