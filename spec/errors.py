"""Errors that a user can cause, and the source positions they point at."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

_QUOTE_WIDTH = 160


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Source:
    """A source text, and its name in messages."""

    name: str
    text: str


class Span(NamedTuple):
    """A position in a source. Line and column are worked out only when a message needs them."""

    source: Source
    offset: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.offset) + 1

    @property
    def column(self) -> int:
        return self.offset - self.source.text.rfind("\n", 0, self.offset)

    def excerpt(self) -> tuple[str, int]:
        """The line, cut to a readable width around the position, and the position's index in it."""
        text, index = self.source.text, self.column - 1
        end = text.find("\n", self.offset)
        line = text[self.offset - index : end if end >= 0 else len(text)].rstrip()
        if index > _QUOTE_WIDTH // 2 and len(line) > _QUOTE_WIDTH:
            line, index = "..." + line[index - _QUOTE_WIDTH // 2 :], _QUOTE_WIDTH // 2 + 3
        if len(line) > _QUOTE_WIDTH:
            line = line[:_QUOTE_WIDTH] + "..."
        return "".join(char if char.isprintable() else " " for char in line), index

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def __repr__(self) -> str:
        return f"<Span {self}>"


class RelayError(Exception):
    """Something is wrong with a program or its input.

    `rule` names the rule or operator constraint of the specification that was broken.
    """

    def __init__(
        self, message: str, span: Span | None = None, *, rule: str | None = None, notes: Sequence[str] = ()
    ) -> None:
        super().__init__(message)
        self.message = message
        self.span = span
        self.rule = rule
        self.notes = tuple(notes)

    def __str__(self) -> str:
        headline = f"{self.message} [{self.rule}]" if self.rule else self.message
        if self.span is None:
            return "\n".join([headline, *self.notes])
        line, index = self.span.excerpt()
        return "\n".join([f"{self.span}: {headline}", f"    {line}", f"    {' ' * index}^", *self.notes])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.message,), self.__dict__


class ParseError(RelayError):
    """The text is not a Relay module."""


class TypeCheckError(RelayError):
    """The module is ill-scoped or ill-typed."""


class InputError(RelayError):
    """An argument, option or file is not valid."""


class LimitError(RelayError):
    """A stated limit on size, nesting or memory would be exceeded."""


class TooManyIterations(LimitError):
    """A kernel's loops are too long for our interpreter. That is no fault of the kernel."""


class Unsupported(RelayError):
    """A transformation refuses a valid program, for a documented reason that the message names."""


class TranslationError(RelayError):
    """Our translation to or from another compiler's IR failed."""


class Trap(RelayError):
    """Evaluation ended in a trap: an outcome that the semantics defines."""


class OutOfFuel(RelayError):
    """Evaluation was stopped before it had an outcome."""


class Stuck(Exception):
    """No rule applies. It cannot happen to a well-typed program, so it is a bug and no `RelayError`."""
