"""How the fields of TVM's attribute objects are stored in the metadata.

Every field is a JSON string, and `"4"` may be the number 4 or the index of a node. Only the field's C++
type tells which.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

_BOOLS = frozenset({"ceil_mode", "count_include_pad"})


def plain_field(kind: str, name: str, text: str) -> Callable[[str], Any] | None:
    """How to read a field that is stored by value. None if it is the index of a node."""
    if name in _BOOLS:
        return lambda digit: bool(int(digit))
    return None if text.isdigit() else str
