"""Values as JSON.

A value is a flat list of parts that refer to each other by position, with the whole value at `root`. That
keeps aliases and cycles, and a long list does not nest.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ...interp.values import Data, Handle, Ref, Responder, Value
from ...spec import trampoline
from ...spec.trampoline import Step
from ...spec.types import DTYPES

Json: TypeAlias = dict[str, Any]


def encode(value: Value) -> Json | None:
    """A value as JSON. What cannot be stored, such as a closure, is kept as its printed text."""
    if value is None:
        return None
    parts: list[Json] = []
    positions: dict[int, int] = {}

    def add(original: Value, part: Json) -> int:
        positions[id(original)] = len(parts)
        parts.append(part)
        return len(parts) - 1

    def each(values: Sequence[Value]) -> Step[list[int]]:
        found = []
        for inner in values:
            found.append(positions[id(inner)] if id(inner) in positions else (yield one(inner)))
        return found

    def one(current: Value) -> Step[int]:
        if isinstance(current, tuple):
            return add(current, {"tuple": (yield each(current))})
        if isinstance(current, Data):
            return add(current, {"constructor": current.constructor, "fields": (yield each(current.fields))})
        if isinstance(current, Ref):
            position = add(current, {})
            parts[position]["ref"] = (yield each([current.value]))[0]
            return position
        if isinstance(current, Responder):
            position = add(current, {})
            parts[position]["returns"] = yield each(current.results)
            return position
        if isinstance(current, np.ndarray | np.generic) and current.dtype.name in DTYPES:
            data = [x if math.isfinite(x) else str(x) for x in np.ravel(current).tolist()]
            return add(current, {"dtype": current.dtype.name, "shape": list(current.shape), "data": data})
        return add(current, {"text": repr(current)})

    root: int = trampoline.run(one(value))
    return {"root": root, "parts": parts}


def decode(encoded: Json | None) -> Value:
    """The value back. Damaged JSON raises `ValueError`, `LookupError`, `TypeError` or `ArithmeticError`."""
    if encoded is None:
        return None
    parts: list[Json] = encoded["parts"]
    values: dict[int, Value] = {}
    for position, part in enumerate(parts):
        if "ref" in part or "returns" in part:
            values[position] = Ref(None) if "ref" in part else Responder(())
    for position, part in enumerate(parts):
        if position not in values:
            values[position] = _immutable(part, values)
    for position, part in enumerate(parts):
        if "ref" in part:
            values[position].value = values[part["ref"]]
        elif "returns" in part:
            values[position].results = tuple(values[index] for index in part["returns"])
    return values[encoded["root"]]


def _immutable(part: Json, values: dict[int, Value]) -> Value:
    if "tuple" in part:
        return tuple(values[index] for index in part["tuple"])
    if "constructor" in part:
        return Data(part["constructor"], (values[index] for index in part["fields"]))
    if "text" in part:
        return Handle(part["text"])
    if part["dtype"] not in DTYPES:
        raise ValueError(f"there is no dtype {part['dtype']}")
    data = [float(x) if isinstance(x, str) else x for x in part["data"]]
    return np.array(data, dtype=part["dtype"]).reshape(part["shape"])
