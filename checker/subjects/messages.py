"""Error messages, reduced to what stays the same from one program to the next."""

from __future__ import annotations

import re


def gist(message: str, *, keep_dtypes: bool = False) -> str:
    """The first line of a message, without the names, types and numbers that vary with the program."""
    line = message.strip().partition("\n")[0]
    line = re.sub(r"^\S+:\d+:\d+: ", "", line)
    line = re.sub(r"Tensor\[[^\]]*\]", "T", line)
    line = line if keep_dtypes else re.sub(r"\b(?:u?int|float)\d+\b|\bbool\b", "T", line)
    line = re.sub(r"([%@])[\w.:]*\w", r"\1_", line)
    line = re.sub(r"\b0x[0-9a-f]+|-?\b\d[\d,.]*(?<![,.])", "N", line)
    return re.sub(r"[(\[][NT?, ]*[)\]]", "(...)", line.partition("; got ")[0])[:160]
