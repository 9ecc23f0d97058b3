"""The run-time check behind `?`: does a value have the sizes that a type states?"""

from __future__ import annotations

from collections.abc import Sequence

from ..spec.module import Module
from ..spec.types import ANY, DataType, Size, TensorType, TupleType, Type
from .values import Data, Value


def shape_fits(actual: Sequence[int], declared: Sequence[Size]) -> bool:
    return len(actual) == len(declared) and all(
        wanted is ANY or wanted == size for size, wanted in zip(actual, declared, strict=True)
    )


class SizeChecker:
    """Checks tuples and data throughout. References are checked when read, and functions when called."""

    def __init__(self, module: Module) -> None:
        self.module = module
        # Data never changes. Without this, a recursion over a list would check each tail again.
        self.fitting: set[tuple[Data, Type]] = set()

    def mismatch(self, value: Value, expected: Type) -> str | None:
        """A message if some tensor in the value has a size that the type rules out."""
        pending, opened, tuples = [(value, expected)], set(), set()
        while pending:
            value, expected = pending.pop()
            if isinstance(expected, TensorType) and not shape_fits(value.shape, expected.shape):
                return f"a tensor of shape {tuple(value.shape)} does not fit {expected}"
            if isinstance(expected, TupleType) and (id(value), expected) not in tuples:
                tuples.add((id(value), expected))
                pending += zip(value, expected.fields, strict=True)
            elif isinstance(expected, DataType) and isinstance(value, Data):
                key = (value, expected)
                if key not in self.fitting and key not in opened:
                    opened.add(key)
                    types = self.module.field_types(expected, value.constructor)
                    pending += zip(value.fields, types, strict=True)
        self.fitting |= opened
        return None
