"""Values of tensors, tuples and data, as a list of tensors and what is left without them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ...interp.values import Data, Value
from ...spec.types import TensorType


def _parts(value: Value) -> Iterator[Value]:
    """Parents before their fields, left to right."""
    pending = [value]
    while pending:
        part = pending.pop()
        yield part
        if isinstance(part, tuple | Data):
            pending += reversed(part.fields if isinstance(part, Data) else part)


def leaves(value: Value) -> list[Any]:
    return [part for part in _parts(value) if not isinstance(part, tuple | Data)]


def with_leaves(value: Value, new: Iterable[Any]) -> Value:
    unused = list(new)
    built: list[Value] = []
    for part in reversed(list(_parts(value))):
        if isinstance(part, Data):
            built.append(Data(part.constructor, [built.pop() for _ in part.fields]))
        else:
            built.append(tuple(built.pop() for _ in part) if isinstance(part, tuple) else unused.pop())
    return built.pop()


def _describe(part: Value) -> str:
    if isinstance(part, np.ndarray | np.generic):
        return str(TensorType(part.shape, str(part.dtype)))
    if isinstance(part, Data):
        return f"{part.constructor} with {len(part.fields)} field(s)"
    return f"a tuple of {len(part)}" if isinstance(part, tuple) else f"a {type(part).__name__}"


def _outline(part: Value) -> object:
    if isinstance(part, np.ndarray | np.generic):
        return part.shape, part.dtype
    return _describe(part)


def structure_mismatch(expected: Value, actual: Value) -> str | None:
    """Where two values first differ in anything but the numbers in their tensors."""
    for wanted, found in zip(_parts(expected), _parts(actual), strict=False):
        if _outline(wanted) != _outline(found):
            return f"{_describe(found)} in place of {_describe(wanted)}"
    return None
