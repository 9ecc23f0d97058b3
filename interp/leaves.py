"""Flattening a value into its leaves: the parts of it that are neither tuples nor data."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Final, TypeGuard

from ..spec.errors import LimitError
from ..spec.limits import MAX_VALUE_PARTS
from .values import Data, Value

_NESTING: Final = frozenset((tuple, Data))


def parts(value: Value) -> Iterator[Value]:
    """The value and everything inside its tuples and data: parents before their fields, left to right."""
    pending, count = [value], 0
    while pending:
        part, count = pending.pop(), count + 1
        if count > MAX_VALUE_PARTS:
            raise LimitError(f"a value has more than the limit of {MAX_VALUE_PARTS:,} parts")
        yield part
        if isinstance(part, tuple | Data):
            pending += reversed(part.fields if isinstance(part, Data) else part)


def leaves(value: Value) -> list[Any]:
    """The tensors, references and functions of a value, left to right."""
    if not isinstance(value, tuple | Data):
        return [value]
    if _is_flat_tuple(value):
        return list(value)
    return [part for part in parts(value) if not isinstance(part, tuple | Data)]


def with_leaves(value: Value, new: Iterable[Any]) -> Value:
    """A value of the same structure whose leaves are `new`."""
    unused = list(new)
    if not isinstance(value, tuple | Data):
        return unused[0]
    if _is_flat_tuple(value):
        return tuple(unused)
    built: list[Value] = []
    for part in reversed(list(parts(value))):
        if isinstance(part, Data):
            built.append(Data(part.constructor, [built.pop() for _ in part.fields]))
        else:
            built.append(tuple(built.pop() for _ in part) if isinstance(part, tuple) else unused.pop())
    return built.pop()


def map_leaves(change: Callable[[Any], Any], value: Value) -> Value:
    """The value with `change` applied to each leaf, left to right."""
    return with_leaves(value, map(change, leaves(value)))


def _is_flat_tuple(value: Value) -> TypeGuard[tuple[Value, ...]]:
    """The operands of most calls are one, and are taken apart on every call of a checking run."""
    return type(value) is tuple and _NESTING.isdisjoint(map(type, value))
