"""Where in a module something is, for messages."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Final

from ...spec.errors import Source, Span, Unsupported

_MOST_PLACES: Final = 3


@dataclass
class Problems:
    """What could not be read, with its places. `source` is the text that the module was parsed from."""

    source: Source | None = None
    places: dict[str, list[str]] = field(default_factory=dict)

    @cached_property
    def _line_starts(self) -> list[int]:
        text = self.source.text if self.source else ""
        return [0, *(newline.end() for newline in re.finditer("\n", text))]

    def span(self, node: Any) -> Span | None:
        """The position of a Relax expression in the source."""
        span = node.span if self.source else None
        if self.source is None or not 0 < getattr(span, "line", 0) <= len(self._line_starts):
            return None
        return Span(self.source, self._line_starts[span.line - 1] + max(span.column - 1, 0))  # type: ignore[union-attr]

    def add(self, cause: str, place: str, span: Span | None) -> None:
        places = self.places.setdefault(cause, [])
        place = f"{place} ({span})" if span else place
        places += [] if place in places else [place]

    def raise_if_any(self) -> None:
        if not self.places:
            return
        lines = [f"{cause}, at {_listed(places)}" for cause, places in self.places.items()]
        raise UnreadableRelax("cannot read " + "\nnor ".join(lines), tuple(self.places))


class UnreadableRelax(Unsupported):
    """A Relax module uses what has no reading. `causes` names each such thing, without its place."""

    def __init__(self, message: str, causes: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.causes = causes


def _listed(places: list[str]) -> str:
    more = len(places) - _MOST_PLACES
    return ", ".join(places[:_MOST_PLACES]) + (f" and {more} more" if more > 0 else "")
