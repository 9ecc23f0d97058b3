"""The lexer. A token is a string of the source text, and the empty string marks the end."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Iterable, Iterator
from copy import copy
from itertools import accumulate, compress

from ..errors import LimitError, ParseError, Source, Span
from ..limits import MAX_FILE_BYTES

END = ""
METADATA_MARK = "#[metadata]"

# No group here has a possessive quantifier, which Python before 3.11.5 matches wrongly.

# Frontends put all of these in names. Where such a token really ends depends on what is bound.
VARIABLE_NAME = r"\w++(?:(?:[.:]++|[/-])\w++)*"

_STRING = r"""(?:"(?:[^"\\\n]|\\.)*"|'[^'\n]*+')"""
_PLAIN_TOKEN = rf"""
    [(),;{{}}\[\]:]
  | %{VARIABLE_NAME}(?:(?<=[0-9][eE])\+[0-9]\w*+)?
  | meta\[[\w.]++\]\[[0-9]{{1,18}}\]
  | [^\W\d]\w*+(?:\.[^\W\d]\w*+)*
  | [0-9]++(?:\.[0-9]*+)?(?:[eE][+-]?[0-9]++)?\w*+
  | \.[0-9]++
  | @\w++(?:[.:]++\w++)*
  | -> | => | [<>=!]=
  | {_STRING}
  | \S
"""
# Tensor types are most of an annotated program, so one in the usual spelling is a single token.
_TOKEN = re.compile(rf"(?=\S)(Tensor\[\([0-9,?\ ]*+\),\ \w++\] | {_PLAIN_TOKEN})", re.VERBOSE)
# Importers copy a tensor's name whole, as in `%model/conv;model/bias[0]`. Its binder shows where it ends.
_ANNOTATED_NAME = re.compile(r"""(%[^\s%,(){}"]+?)(?:: |\ \{virtual_device)""")
_PLAIN_NAME = re.compile(f"%{VARIABLE_NAME}")
_PIECE = re.compile(_PLAIN_TOKEN, re.VERBOSE)
_NOT_CODE = re.compile(rf"{_STRING}|//[^\r\n]*+|/\*|\#\[metadata\]|[\"'][^\n]*+")
_COMMENT_MARK = re.compile(r"/\*|\*/")
_HEADER = re.compile(r'\s*+(?:#\[\s*+version\s*+=\s*+"([^"\n]*+)"\s*+\]|v(0\.0\.[0-9]++)\b)')
_CLOSER = {"(": ")", "[": "]", "{": "}"}


def decode(text: str | bytes, name: str) -> Source:
    """The text as a `Source`, without its byte-order mark."""
    if len(text) > MAX_FILE_BYTES:
        raise LimitError(f"{name} is longer than the limit of {MAX_FILE_BYTES:,} bytes")
    if not isinstance(text, str):
        try:
            text = text.decode(json.detect_encoding(text))
        except UnicodeDecodeError as error:
            message = f"{name} is not Relay text: byte {error.start} is not valid {error.encoding.upper()}"
            raise ParseError(message) from None
    return Source(name, text.removeprefix("\ufeff"))


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    close = difflib.get_close_matches(word[:100], (each for each in known if len(each) < 200), n=1)
    return f"; did you mean `{close[0]}`?" if close else ""


def quoted(token: str) -> str:
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in token[:60])
    return f"`{shown}...`" if len(token) > 60 else f"`{shown}`"


def _end_of_comment(source: Source, start: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(source.text, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    raise ParseError("the text ends inside this comment; was it cut off?", Span(source, start))


def _code(source: Source) -> tuple[str, int | None]:
    """The text before the metadata section, with blanks for comments, and where that section starts."""
    text, copied, position = source.text, 0, 0
    pieces: list[str] = []
    if "/" not in text and METADATA_MARK not in text:
        return text, None
    while (found := _NOT_CODE.search(text, position)) and found[0] != METADATA_MARK:
        start, position = found.span()
        if text[start] == "/":
            if found[0] == "/*":
                position = _end_of_comment(source, start)
            pieces += text[copied:start], " " * (position - start)
            copied = position
    end = found.start() if found else None
    return "".join([*pieces, text[copied:end]]), end


def _without_header(source: Source, code: str) -> str:
    header = _HEADER.match(code)
    if header is None:
        return code
    version = header[1] or header[2] or ""
    if not version.startswith("0.0."):
        message = f"unknown version {quoted(version)} of the text format; the current one is 0.0.5"
        raise ParseError(message, Span(source, header.end() - len(header[0].lstrip())))
    return " " * header.end() + code[header.end() :]


def _token_pattern(odd_names: Iterable[str]) -> re.Pattern[str]:
    names = "".join(rf"{re.escape(name)}(?!\w)|" for name in sorted(odd_names, key=len, reverse=True))
    return re.compile(_TOKEN.pattern.replace("(Tensor", f"({names}Tensor", 1), re.VERBOSE)


class Tokens:
    """A cursor over the tokens: `words[index]` is the next token, and `words[index + 1]` exists too."""

    def __init__(self, source: Source) -> None:
        code, self.metadata_offset = _code(source)
        self.odd_names = {name for name in _ANNOTATED_NAME.findall(code) if not _PLAIN_NAME.fullmatch(name)}
        pattern = _token_pattern(self.odd_names) if self.odd_names else _TOKEN
        parts = pattern.split(_without_header(source, code).rstrip())
        self.source = source
        self.words: list[str] = [*parts[1::2], END, END]
        self.offsets = list(accumulate(map(len, parts)))[::2]
        self.offsets.append(self.offsets[-1])
        self.index = 0

    def extract(self, chosen: list[bool]) -> Tokens:
        """Move the chosen tokens to a cursor of their own."""
        taken, kept = copy(self), [not each for each in chosen]
        taken.words = [*compress(self.words, chosen), END, END]
        taken.offsets = [*compress(self.offsets, chosen), *self.offsets[-2:]]
        self.words, self.offsets = list(compress(self.words, kept)), list(compress(self.offsets, kept))
        return taken

    def peek(self) -> str:
        return self.words[self.index]

    def span(self) -> Span:
        return tuple.__new__(Span, (self.source, self.offsets[self.index]))

    def accept(self, word: str) -> bool:
        if self.words[self.index] == word:
            self.index += 1
            return True
        return False

    def expect(self, word: str) -> None:
        if self.words[self.index] != word:
            raise self.unexpected(f"`{word}`")
        self.index += 1

    def identifier(self, what: str) -> str:
        word = self.words[self.index]
        if not word.replace(".", "_").isidentifier() or word[0] == ".":
            raise self.unexpected(what)
        self.index += 1
        return word

    def items(self, opener: str) -> Iterator[None]:
        """Read the brackets and commas of a list, stopping wherever the caller has an item to read."""
        closer = _CLOSER[opener]
        self.expect(opener)
        while self.words[self.index] != closer:
            yield
            if self.words[self.index] == ",":
                self.index += 1
            elif self.words[self.index] != closer:
                raise self.unexpected(f"`,` or `{closer}`")
        self.index += 1

    def split(self, consumed: int) -> None:
        """Consume the start of the next token, and put the tokens of its remainder in its place."""
        start = self.offsets[self.index]
        pieces = list(_PIECE.finditer(self.words[self.index], consumed))
        if len(pieces) > self.index:
            self.words[:0], self.offsets[:0] = [END] * len(pieces), [0] * len(pieces)
            self.index += len(pieces)
        # Overwriting tokens that were already read keeps this from shifting the whole list.
        end = self.index + 1
        self.index = end - len(pieces)
        self.words[self.index : end] = [piece[0] for piece in pieces]
        self.offsets[self.index : end] = [start + piece.start() for piece in pieces]

    def unexpected(self, wanted: str) -> ParseError:
        if self.peek() == END:
            return ParseError(f"the text ends where {wanted} should follow; was it cut off?", self.span())
        if self.source.text.startswith(("...", "\u2026"), self.offsets[self.index]):
            return ParseError(
                "a part of the program was left out here; the whole of it is needed", self.span()
            )
        message = f"expected {wanted}, but found {quoted(self.peek())}"
        if self.words[self.index + 1] == END and self.peek() not in _CLOSER.values():
            return ParseError(f"{message} at the end of the text; was it cut off?", self.span())
        return self.error(message)

    def error(self, message: str, span: Span | None = None) -> ParseError:
        """An error at `span` or the next token. On an unfinished last line, it suggests a truncated file."""
        span = span or self.span()
        on_last_line = self.source.text.find("\n", span.offset, self.offsets[-1]) < 0
        if on_last_line and self._is_unfinished():
            message = f"{message.rstrip('?')} (the text ends before its brackets close; was it cut off?)"
        return ParseError(message, span)

    def _is_unfinished(self) -> bool:
        code, _ = _code(self.source)
        return sum(map(code.count, _CLOSER)) > sum(map(code.count, _CLOSER.values()))
