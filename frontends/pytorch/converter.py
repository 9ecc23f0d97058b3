"""The interface of a converter, which translates one ATen operator, and PyTorch's rules for dtypes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from ...spec.operators import Term
from ...spec.operators.numerics import convert
from ...spec.operators.terms import Builder
from ...spec.types import HALF_FLOATS
from .tensors import import_torch, torch_dtype_name


@dataclass(frozen=True)
class Result:
    """The shape and dtype that PyTorch gives a call's result, or the first of its results."""

    builder: Builder
    shape: tuple[int, ...]
    dtype: str

    @property
    def opmath(self) -> Result:
        """The same, in the dtype that PyTorch computes in: float32 for a half-precision result."""
        return replace(self, dtype="float32") if self.dtype in HALF_FLOATS else self

    def operand(self, value: Term | float) -> Term:
        """A tensor or a number in the result's dtype: PyTorch promotes, and Relay does not."""
        if isinstance(value, Term):
            return value.cast(self.dtype)
        with np.errstate(over="ignore"):
            return self.builder.constant(convert(np.asarray(value), self.dtype), self.dtype)

    def wide(self, value: Term | float) -> Term:
        """A tensor or a number, promoted to the result's dtype and then widened to that of `opmath`."""
        return self.operand(value).cast(self.opmath.dtype)


# Takes the `Result`, then every argument in the operator's schema, with tensors as terms. It returns a term
# in the result's dtype or in that of `opmath`, or a list of the leading results if there are several.
Converter: TypeAlias = Callable[..., Any]


def in_opmath(converter: Converter) -> Converter:
    """The converter, with its half-precision operands widened to float32."""

    def widened(out: Result, *args: Any, **keywords: Any) -> Any:
        operands = (x.cast("float32") if isinstance(x, Term) and x.dtype in HALF_FLOATS else x for x in args)
        return converter(out.opmath, *operands, **keywords)

    return widened


def promoted_dtype(first: Term, second: Term | float) -> str:
    """PyTorch's common dtype, in which a number or a 0-d tensor counts for less than another tensor."""
    torch = import_torch()
    examples = (
        torch.empty(each.shape, dtype=getattr(torch, each.dtype), device="meta")
        if isinstance(each, Term)
        else each
        for each in (first, second)
    )
    return torch_dtype_name(torch.result_type(*examples))


def reshaped(term: Term, shape: Sequence[int]) -> Term:
    if term.shape == tuple(shape):
        return term
    return term.apply("reshape", newshape=shape, **({"allowzero": True} if 0 in shape else {}))


def at_least_1d(term: Term) -> Term:
    """PyTorch lets a 0-d tensor have the axis 0, and Relay does not."""
    return term if term.rank else reshaped(term, (1,))
