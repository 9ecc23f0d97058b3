"""Which parts of a program's text a pass changed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import Final, NamedTuple

# A name with its sigil, a number, a run of white space, or one other character.
_TOKEN: Final = re.compile(r"[%@]?[\w.]+|\s+|.")
# Matching takes quadratic time, so in a larger block the lines are marked whole.
_MOST_TOKENS: Final = 4000


class Part(NamedTuple):
    text: str
    changed: bool


def changed_parts(before: str, after: str) -> tuple[list[Part], list[Part]]:
    """Each text in parts, with those marked that the other lacks. Lines are matched first, then words."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    removed: list[Part] = []
    added: list[Part] = []
    for tag, i, j, k, m in SequenceMatcher(None, old, new).get_opcodes():
        first, second = _TOKEN.findall("".join(old[i:j])), _TOKEN.findall("".join(new[k:m]))
        blocks = [(tag, 0, len(first), 0, len(second))]
        if tag == "replace" and len(first) + len(second) <= _MOST_TOKENS:
            blocks = list(SequenceMatcher(None, first, second, autojunk=False).get_opcodes())
        for kind, start, stop, other_start, other_stop in blocks:
            removed += _parts(first[start:stop], changed=kind != "equal")
            added += _parts(second[other_start:other_stop], changed=kind != "equal")
    return _joined(removed), _joined(added)


def _parts(tokens: Sequence[str], *, changed: bool) -> list[Part]:
    return [Part(token, changed and "\n" not in token) for token in tokens]


def _joined(parts: Sequence[Part]) -> list[Part]:
    runs = groupby(parts, key=lambda part: part.changed)
    return [Part("".join(part.text for part in run), changed) for changed, run in runs]
