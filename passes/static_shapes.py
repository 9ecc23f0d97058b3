"""Calls of `*_like` operators whose second operand only supplies a type that is already known."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ..spec.operators.sizes import UNKNOWN
from ..spec.operators.terms import Builder, Term


def _collapse(data: Term, like: Term) -> Term:
    return data.apply("collapse_sum_to", data.builder.constant(like.shape, "int64"), shape=like.shape)


_FILLS = {"zeros_like": "zeros", "ones_like": "ones"}
_CONVERSIONS: Mapping[str, Callable[[Term, Term], Term]] = {
    "broadcast_to_like": lambda data, like: data.apply("broadcast_to", shape=like.shape),
    "collapse_sum_like": _collapse,
    "reshape_like": lambda data, like: data.apply("reshape", newshape=like.shape, allowzero=True),
    "cast_like": lambda data, like: data.apply("cast", dtype=like.dtype),
}


class StaticShapeBuilder(Builder):
    """Builds the static form of such a call, so that no tensor is kept alive for its shape alone."""

    def call(self, op: str, *operands: Term, **attrs: Any) -> Term:
        term = super().call(op, *operands, **attrs)
        if op not in _FILLS and op not in _CONVERSIONS:
            return term
        if attrs or any(size is UNKNOWN for operand in operands for size in operand.shape):
            return term
        if op in _FILLS:
            return self.call(_FILLS[op], shape=term.shape, dtype=term.dtype)
        return operands[0] if operands[0].type == term.type else _CONVERSIONS[op](*operands)
