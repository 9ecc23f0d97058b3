"""What a converter of one ATen operator is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ...spec.operators import Term
from ...spec.operators.terms import Builder


class Refusal(Exception):
    """This use of the operator has no translation. The argument says which, as in "with a dilation"."""


@dataclass(frozen=True)
class Result:
    """The shape and dtype that PyTorch gives a call's result, or the first of its results."""

    builder: Builder
    shape: tuple[int, ...]
    dtype: str

    def operand(self, value: Term | float) -> Term:
        """A tensor or a number in the result's dtype: PyTorch promotes, and Relay does not."""
        return value.cast(self.dtype) if isinstance(value, Term) else self.builder.constant(value, self.dtype)


# Gets the `Result`, then every argument in the operator's schema, with tensors as terms. For several
# results it gives a list, with None for those that it cannot compute.
Converter: TypeAlias = Callable[..., Any]


def reshaped(term: Term, shape: Sequence[int]) -> Term:
    if term.shape == tuple(shape):
        return term
    return term.apply("reshape", newshape=shape, **({"allowzero": True} if 0 in shape else {}))
