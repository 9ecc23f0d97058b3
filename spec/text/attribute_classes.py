"""How the fields of TVM's attribute objects are stored in the metadata.

Every field is a JSON string, and `"4"` may be the number 4 or the index of a node. Only the field's C++
type tells which. TVM prints such an object where an operator does not declare its class of attributes.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any


def _flag(digit: str) -> bool:
    return bool(int(digit))


# The numbers and flags that each class stores by value.
_BY_VALUE: Mapping[str, Mapping[str, Callable[[str], Any]]] = {
    "AvgPool2DAttrs": {"ceil_mode": _flag, "count_include_pad": _flag},
    "CastHintAttrs": {},
    "CompilerAttrs": {},
    "DFTAttrs": {},
    "DilateAttrs": {"dilation_value": float},
    "DynExpandDimsAttrs": {"num_newaxis": int},
    "InitOpAttrs": {},
    "ReshapeAttrs": {"allowzero": _flag},
    "ScanopAttrs": {},
    "ScatterElementsAttrs": {},
    "ScatterNDAttrs": {},
    "StftAttrs": {"n_fft": int, "hop_length": int, "win_length": int, "normalized": _flag, "onesided": _flag},
    "TriluAttrs": {"upper": _flag},
    "UniqueAttrs": {"sorted": _flag, "return_counts": _flag},
}


def plain_field(kind: str, name: str, text: str) -> Callable[[str], Any] | None:
    """How to read a field that is stored by value; None if it is a node's index. Raises `ValueError`."""
    by_value = _BY_VALUE.get(kind.removeprefix("relay.attrs."))
    if by_value is None:
        raise ValueError(f"the fields of {kind} are not known; write them out as name=value")
    return by_value.get(name) or (None if text.isdigit() else str)
