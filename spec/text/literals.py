"""Scalars and strings, read and written so that no bit is lost."""

from __future__ import annotations

import math
import re
from functools import lru_cache

import numpy as np

from ..types import DTYPE_NAMES, Tensor

_NUMBER = re.compile(r"(-?(?:inf|nan|[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?))([fiu][0-9]*)?")
_DTYPE_OF_SUFFIX = {
    "f": "float32",
    "i": "int32",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
# TVM has literals of these types only. Other scalars go in the metadata.
_SUFFIXES = {"float16": "f16", "float32": "f", "float64": "f64", "int16": "i16", "int32": "", "int64": "i64"}
_NOT_FINITE = frozenset(word + suffix for word in ("inf", "nan") for suffix in ("f", "f16", "f32", "f64"))
_MAX_DIGITS = 400

_ESCAPE = re.compile(rb"\\(x[0-9a-fA-F]{2}|[0-3][0-7]{2}|.)", re.DOTALL)
_UNESCAPED = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}
_NEEDS_ESCAPE = re.compile(r'[^ -~]|["\\]')


def is_number(token: str) -> bool:
    return "0" <= token[:1] <= "9" or token in _NOT_FINITE


@lru_cache(maxsize=4096)
def read_number(token: str) -> tuple[int | float, str | None]:
    """The value of a number, and the dtype that its suffix names. Raises `ValueError`."""
    match = _NUMBER.fullmatch(token) if len(token) < _MAX_DIGITS else None
    if match is None or (match[4] and match[4] not in _DTYPE_OF_SUFFIX):
        raise ValueError("is not a number; they look like 3, 3i64, 0.5f and 0.5f64")
    digits, dtype = match[1], _DTYPE_OF_SUFFIX.get(match[4])
    is_float = dtype is not None and dtype.startswith("float")
    if digits.lstrip("-").isdigit() and not is_float:
        return int(digits), dtype
    if dtype and not is_float:
        raise ValueError("is not an integer")
    if math.isinf(value := float(digits)) and "inf" not in digits:
        raise ValueError("does not fit in float64")
    return value, dtype


@lru_cache(maxsize=4096)
def read_scalar(token: str) -> Tensor:
    """The read-only tensor that a literal stands for. Raises `ValueError`."""
    if token in ("True", "False"):
        scalar = np.array(token == "True")
    else:
        value, dtype = read_number(token)
        if dtype is None:
            dtype = (
                "float32" if isinstance(value, float) else "int32" if -(2**31) <= value < 2**31 else "int64"
            )
        try:
            with np.errstate(over="raise", under="ignore"):
                scalar = np.array(value, dtype)
        except (OverflowError, FloatingPointError):
            raise ValueError(f"does not fit in {dtype}") from None
    scalar.flags.writeable = False
    return scalar


def write_scalar(tensor: Tensor) -> str | None:
    """A literal with exactly this value, if there is one."""
    return None if tensor.ndim else _write_scalar(DTYPE_NAMES[tensor.dtype], tensor.tobytes())


@lru_cache(maxsize=4096)
def _write_scalar(dtype: str, bits: bytes) -> str | None:
    value = np.frombuffer(bits, dtype)[0]
    if dtype == "bool":
        return str(value)
    if dtype not in _SUFFIXES:
        return None
    if dtype.startswith("int"):
        return f"{value}{_SUFFIXES[dtype]}"
    # The shortest digits can round differently by way of float64, and a NaN may carry a payload.
    for digits in (str(value).removesuffix(".0"), _float_digits(float(value))):
        if read_scalar(literal := digits + _SUFFIXES[dtype]).tobytes() == bits:
            return literal
    return None


def _float_digits(value: float) -> str:
    if math.isnan(value):
        return "-nan" if math.copysign(1, value) < 0 else "nan"
    return repr(value).removesuffix(".0")


def write_float(value: float) -> str:
    """A float attribute. Whatever its suffix, it is read back as a float64."""
    return _float_digits(value) + "f"


def read_string(token: str) -> str:
    def unescape(match: re.Match[bytes]) -> bytes:
        code = match[1]
        if len(code) == 3:
            return bytes([int(code[1:], 16) if code.startswith(b"x") else int(code, 8)])
        return _UNESCAPED.get(code, code)

    return _ESCAPE.sub(unescape, token[1:-1].encode(errors="replace")).decode(errors="replace")


def write_string(value: str) -> str:
    def escape(match: re.Match[str]) -> str:
        if match[0] in '"\\':
            return "\\" + match[0]
        return "".join(f"\\x{byte:02X}" for byte in match[0].encode(errors="replace"))

    return f'"{_NEEDS_ESCAPE.sub(escape, value)}"'
