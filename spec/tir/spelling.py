"""The words and symbols of kernel text, shared by its parser, its printer and whoever makes up names."""

from __future__ import annotations

import re
from collections.abc import Container
from typing import Final

from ..types import NUMBERS

# Each infix symbol, with its primitive and how tightly it binds. All group to the left.
INFIX: Final = {
    "or": ("or", 1),
    "and": ("and", 2),
    "==": ("equal", 3),
    "!=": ("not_equal", 3),
    "<": ("less", 3),
    "<=": ("less_equal", 3),
    ">": ("greater", 3),
    ">=": ("greater_equal", 3),
    "+": ("add", 4),
    "-": ("subtract", 4),
    "*": ("multiply", 5),
    "/": ("divide", 5),
}

# What follows the digits of a literal: `3`, `3i32`, `0.5f`, `0.5f16`.
SUFFIXES: Final = {
    **{dtype: dtype.replace("float", "f").replace("uint", "u").replace("int", "i") for dtype in NUMBERS},
    "int64": "",
    "float32": "f",
}

_RESERVED: Final = re.compile(r"def|type|extern|meta|Tensor|else|and|or|True|False|(inf|nan)b?f[0-9]*")


def is_name(word: str) -> bool:
    return word.isidentifier() and not _RESERVED.fullmatch(word)


def fresh_name(hint: str, taken: Container[str]) -> str:
    """A name like the hint that kernel text can spell, and that is not taken."""
    stem = re.sub(r"\W", "_", hint, flags=re.ASCII)
    stem = name = stem if is_name(stem) else f"_{stem}"
    count = 0
    while name in taken:
        count += 1
        name = f"{stem}_{count}"
    return name
