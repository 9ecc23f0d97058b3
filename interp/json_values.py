"""Values as JSON that people write and read.

A tensor is a number, nested lists, or `{"dtype", "shape", "data"}` with flat data; a tuple is a list; a data
value is `{"constructor", "fields"}`; a reference is `{"ref": contents}`.
"""

from __future__ import annotations

import json
import math
from typing import Any

import numpy as np

from ..spec.errors import InputError, LimitError
from ..spec.limits import MAX_RANK, MAX_TENSOR_BYTES, MAX_VALUE_PARTS
from ..spec.types import DTYPES, TensorType
from .entry import exact_array
from .kernels import bytes_needed
from .values import Data, Ref, Value

_NOT_FINITE = ("nan", "inf", "-inf")


def parse_json(text: str | bytes, name: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise InputError(f"{name} is not JSON: {error}") from None
    except RecursionError:
        raise LimitError(f"{name} is nested too deep") from None


def from_json(document: Any) -> Value:
    """A list stays a list: the parameter's type says whether it is a tuple or a tensor."""
    try:
        return _value(document)
    except RecursionError:
        raise LimitError("a value in JSON is nested too deep") from None


def to_json(value: Value) -> Any:
    """Aliasing is not kept. A function is `{"function": true}`."""
    try:
        if _count_parts(value, {}) > MAX_VALUE_PARTS:
            raise LimitError(f"the value has more than the limit of {MAX_VALUE_PARTS:,} parts for JSON")
        return _document(value)
    except RecursionError:
        raise LimitError("the value is cyclic, or nested too deep for JSON") from None


def _value(document: Any) -> Value:
    match document:
        case list():
            return [_value(each) for each in document]
        case {"constructor": str(name), **rest} if isinstance(rest.get("fields", []), list):
            return Data(name, _value(rest.get("fields", [])))
        case {"ref": contents}:
            return Ref(_value(contents))
        case {"dtype": dtype, "shape": list(shape), "data": data}:
            return _tensor(dtype, shape, _value(data))
        case dict():
            raise InputError(
                f"an object with the keys {', '.join(document)} is no tensor, data value or reference"
            )
    return float(document) if document in _NOT_FINITE else document


def _tensor(dtype: Any, shape: list[Any], data: Any) -> Value:
    elements = exact_array(data, dtype) if dtype in DTYPES else None
    is_shape = all(type(size) is int and size >= 0 for size in shape)
    if elements is None or not is_shape or elements.size != math.prod(shape):
        raise InputError(f"the data given is not that of a tensor of dtype {dtype} and shape {shape}")
    if len(shape) > MAX_RANK or bytes_needed(TensorType(shape, dtype)) > MAX_TENSOR_BYTES:
        raise LimitError(
            f"a tensor may have {MAX_RANK} axes and {MAX_TENSOR_BYTES:,} bytes, not the shape {shape}"
        )
    return elements.reshape(shape)


def _count_parts(value: Value, counted: dict[int, int]) -> int:
    if id(value) not in counted:
        inside = (
            (value.value,) if isinstance(value, Ref) else value.fields if isinstance(value, Data) else value
        )
        fields = inside if isinstance(inside, tuple) else ()
        counted[id(value)] = 1 + sum([_count_parts(each, counted) for each in fields])
    return counted[id(value)]


def _document(value: Value) -> Any:
    if isinstance(value, tuple):
        return [_document(each) for each in value]
    if isinstance(value, Data):
        return {"constructor": value.constructor, "fields": _document(value.fields)}
    if isinstance(value, Ref):
        return {"ref": _document(value.value)}
    if isinstance(value, np.ndarray | np.generic):
        data = [each if math.isfinite(each) else str(each) for each in value.ravel().tolist()]
        return {"dtype": value.dtype.name, "shape": list(value.shape), "data": data}
    return {"function": True}
