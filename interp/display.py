"""Values as text for people."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import MutableMapping

import numpy as np

from .values import Data, Ref, Store, Value

_MAX_ELEMENTS = 64
_MAX_PIECES = 2000


class _Text(str):
    """Punctuation, among the values that are still to be shown."""


def show(value: Value, store: Store | None = None) -> str:
    """One line. References are numbered, so aliases can be seen; very long values are cut short.

    Given the `store`, a reference is shown as its address there, without its contents.
    """
    pieces: list[str] = []
    numbers: MutableMapping[Ref, int] = ChainMap({}, store.addresses) if store else {}
    pending = [value]
    while pending and len(pieces) < _MAX_PIECES:
        current = pending.pop()
        if isinstance(current, _Text):
            pieces.append(current)
        else:
            pending += reversed(_expand(current, numbers))
    return "".join(pieces) + ("..." if pending else "")


def show_store(store: Store) -> str:
    cells = (f"ref#{address} = {show(ref.value, store)}" for ref, address in store.addresses.items())
    return f"{{{', '.join(cells)}}}"


def _expand(value: Value, numbers: MutableMapping[Ref, int]) -> list[Value]:
    if isinstance(value, np.ndarray | np.generic):
        return [_Text(_show_tensor(np.asarray(value)))]
    if isinstance(value, tuple):
        return _bracketed("", value, ",)" if len(value) == 1 else ")")
    if isinstance(value, Data):
        return (
            _bracketed(value.constructor, value.fields, ")") if value.fields else [_Text(value.constructor)]
        )
    if isinstance(value, Ref):
        if value in numbers:
            return [_Text(f"ref#{numbers[value]}")]
        return _bracketed(f"ref#{numbers.setdefault(value, len(numbers))}", (value.value,), ")")
    return [_Text("<function>" if callable(value) else repr(value))]


def _bracketed(name: str, fields: tuple[Value, ...], closing: str) -> list[Value]:
    separated = [piece for field in fields for piece in (_Text(", "), field)]
    return [_Text(f"{name}("), *separated[1:], _Text(closing)]


def _show_tensor(tensor: Value) -> str:
    if tensor.ndim == 0:
        return str(tensor[()])
    if tensor.size == 0:
        return f"[] of shape {tensor.shape}"
    text = np.array2string(tensor, separator=", ", threshold=_MAX_ELEMENTS, formatter={"all": str})
    return re.sub(r"\s+", " ", text)
