"""Attributes of operator calls and functions."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ..errors import LimitError, ParseError
from ..limits import MAX_TYPE_DEPTH
from ..tir.syntax import Kernel
from .lexer import END, Tokens, quoted
from .literals import is_number, read_number, read_string
from .metadata import CONSTANT_REFERENCE, Metadata

_WORDS = {"True": True, "False": False, "None": None, "nullptr": None}
_DEVICE_ATTRIBUTE = re.compile(
    r"virtual_device|result_(virtual_device|se_scope)|param_(virtual_device|se_scope)s"
)


class AttributeParser:
    def __init__(self, tokens: Tokens, metadata: Metadata, kernels: Mapping[str, Kernel]) -> None:
        self._tokens = tokens
        self._metadata = metadata
        self._kernels = kernels

    def is_next(self) -> bool:
        """Whether the next item of an argument or parameter list is an attribute."""
        word = self._tokens.words[self._tokens.index]
        if word.startswith("meta["):
            return not word.startswith(CONSTANT_REFERENCE)
        return self._tokens.words[self._tokens.index + 1] == "=" and word[0] != "%"

    def read_into(self, attrs: dict[str, Any], *, are_notes: bool = False) -> None:
        """Read `name=value`, or a reference to an attribute object.

        With `are_notes`, no value depends on it, so it is dropped if it needs metadata that cannot be read.
        """
        tokens, start = self._tokens, self._tokens.index
        try:
            self._read_into(attrs)
        except ParseError:
            if not (are_notes and tokens.peek().startswith("meta[")):
                raise
            tokens.index = start
            self.skip()

    def _read_into(self, attrs: dict[str, Any]) -> None:
        tokens, span = self._tokens, self._tokens.span()
        if tokens.peek().startswith("meta["):
            given = self._metadata.attributes()
        else:
            name = tokens.identifier("an attribute's name")
            tokens.expect("=")
            if _DEVICE_ATTRIBUTE.fullmatch(name):
                self.skip()
                return
            given = {name: self._value(0)}
        if repeated := given.keys() & attrs.keys():
            raise tokens.error(f"the attribute `{min(repeated)}` is given twice", span)
        attrs.update(given)

    def skip(self) -> None:
        """Pass over an attribute, such as a device, that has no bearing on what a program means."""
        tokens, depth = self._tokens, 0
        while depth or tokens.peek() not in (",", ")", "}"):
            if tokens.peek() == END:
                raise tokens.unexpected("the rest of the attribute")
            depth += (tokens.peek() in ("(", "[", "{")) - (tokens.peek() in (")", "]", "}"))
            tokens.index += 1

    def _value(self, depth: int) -> Any:
        tokens, word = self._tokens, self._tokens.peek()
        if depth > MAX_TYPE_DEPTH:
            raise LimitError(f"an attribute is nested more than {MAX_TYPE_DEPTH} deep", tokens.span())
        if word in ("[", "("):
            return tuple([self._value(depth + 1) for _ in tokens.items(word)])
        if word == "{":
            return tuple([self._entry(depth + 1) for _ in tokens.items(word)])
        if word == "-" or is_number(word):
            return self._number()
        if word.startswith("meta["):
            return self._metadata.value()
        if word.startswith("@"):
            if word[1:] not in self._kernels:
                raise tokens.error(f"no kernel {quoted(word)} is defined before this place")
            tokens.index += 1
            return self._kernels[word[1:]]
        if len(word) > 1 and word[0] in "\"'":
            tokens.index += 1
            return read_string(word)
        return _WORDS.get(tokens.identifier("an attribute's value"), word)

    def _entry(self, depth: int) -> tuple[Any, Any]:
        key = self._value(depth)
        self._tokens.expect("=")
        return key, self._value(depth)

    def _number(self) -> int | float:
        tokens = self._tokens
        sign = "-" if tokens.accept("-") else ""
        if not is_number(tokens.peek()):
            raise tokens.unexpected("a number")
        try:
            value, _ = read_number(sign + tokens.peek())
        except ValueError as error:
            raise tokens.error(f"{quoted(sign + tokens.peek())} {error}") from None
        tokens.index += 1
        return value
