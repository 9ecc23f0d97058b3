"""Gradient rules for 16-bit floats, whose intermediate values would overflow or lose their digits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..types import FLOATS, HALF_FLOATS
from .terms import Backward, Term


def in_float32(op: str, rule: Callable[..., Sequence[Any]]) -> Callable[..., Sequence[Any]]:
    """The gradient rule of `op`, run in float32 if the first operand is a 16-bit float.

    The result is computed again, since the rounded one may have overflowed or underflowed.
    """

    def gradient(call: Backward, *operands: Term) -> Sequence[Any]:
        if operands[0].dtype not in HALF_FLOATS:
            return rule(call, *operands)
        wide = [each.widened() for each in operands]
        result = call.builder.call(op, *wide, **vars(call.attrs))
        is_tuple = bool(call.upstream.type.parts)
        upstream = (
            call.builder.pack(map(Term.widened, call.upstream)) if is_tuple else call.upstream.widened()
        )
        gradients = rule(Backward(call.builder, call.attrs, result, upstream), *wide)
        return [each and each.cast(operand.dtype) for each, operand in zip(gradients, operands, strict=True)]

    return gradient


def cast_back(gradient: Term, operand: Term) -> Term | None:
    """The gradient in the operand's dtype. Nothing flows through an integer or a bool."""
    return gradient.cast(operand.dtype) if gradient.dtype in FLOATS and operand.dtype in FLOATS else None


def sum_back(gradient: Term, scalar: Term) -> Term | None:
    """The gradient of a scalar that was copied to every element."""
    return cast_back(gradient.widened().apply("sum"), scalar)
