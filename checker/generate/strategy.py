"""The generator as a Hypothesis strategy.

Hypothesis draws a string of bytes for each part of a program, not an integer for each choice. That is
faster, and lets it delete or simplify one part without disturbing the choices of the others.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Final

from ...spec.module import Module
from ...spec.operators.choices import Choices
from .grammar import assemble, most_parts
from .options import Options

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

_HEAD_BYTES: Final = 96
_PART_BYTES: Final = 128
_TAIL_BYTES: Final = 24


class _RecordedChoices(Choices):
    """Lower bytes make lower choices. Past the end, every choice is the lowest."""

    def __init__(self, record: bytes) -> None:
        self._bytes = iter(record)

    def integer(self, low: int, high: int) -> int:
        count, drawn, scale = high - low + 1, 0, 1
        while scale < 2 * count - 1:
            drawn, scale = drawn * 256 + next(self._bytes, 0), scale * 256
        return low + drawn * count // scale


def programs(options: Options | None = None, **settings: Any) -> SearchStrategy[Module]:
    """A strategy of well-typed, terminating modules. The keywords are the fields of `Options`."""
    # Hypothesis is slow to import, and a campaign does without it.
    from hypothesis import strategies

    chosen = replace(options or Options(), **settings)

    def record(length: int) -> SearchStrategy[Choices]:
        return strategies.binary(min_size=length, max_size=length).map(_RecordedChoices)

    parts = strategies.lists(record(_PART_BYTES), min_size=1, max_size=most_parts(chosen))
    return strategies.builds(
        assemble, strategies.just(chosen), record(_HEAD_BYTES), parts, record(_TAIL_BYTES)
    )
