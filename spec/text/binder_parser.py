"""Parsing binders and patterns."""

from __future__ import annotations

from ..errors import LimitError
from ..limits import MAX_TYPE_DEPTH
from ..syntax import ConstructorPattern, Pattern, TuplePattern, Var, Wildcard
from .attribute_parser import AttributeParser
from .lexer import Tokens, did_you_mean, quoted
from .linker import Linker
from .type_parser import TypeParser, annotation_start

# TVM appends this to a binder, but not to its uses, if it has printed the same variable before.
REPEATED_BINDER = "-malformed-ir"


class BinderParser:
    def __init__(
        self, tokens: Tokens, types: TypeParser, attributes: AttributeParser, linker: Linker
    ) -> None:
        self._tokens = tokens
        self._types = types
        self._attributes = attributes
        self._linker = linker

    def pattern(self, bound: list[Var], depth: int = 0) -> Pattern:
        """Adds the variables of the pattern to `bound`."""
        tokens, word, span = self._tokens, self._tokens.peek(), self._tokens.span()
        if depth > MAX_TYPE_DEPTH:
            raise LimitError(f"a pattern is nested more than {MAX_TYPE_DEPTH} deep", span)
        if tokens.accept("_"):
            return Wildcard()
        if word[:1] == "%":
            bound.append(self.binder())
            return bound[-1]
        if word != "(" and self._linker.field_count(tokens.identifier("a pattern"), span) is None:
            hint = did_you_mean(word, self._linker.known_constructors())
            raise tokens.error(f"unknown constructor {quoted(word)}{hint}", span)
        places = tokens.items("(") if tokens.peek() == "(" else ()
        fields = tuple([self.pattern(bound, depth + 1) for _ in places])
        return TuplePattern(fields) if word == "(" else ConstructorPattern(word, fields)

    def binder(self) -> Var:
        tokens, word, span = self._tokens, self._tokens.peek(), self._tokens.span()
        if word[:1] != "%" or len(word) < 2 or ("+" in word and word not in tokens.odd_names):
            raise tokens.unexpected("a variable, like `%x`")
        may_be_annotated = ":" in word and tokens.words[tokens.index + 1] != ":"
        if may_be_annotated and (colon := annotation_start(word, self._linker.type_names)):
            word = word[:colon]
            tokens.split(colon)
        else:
            tokens.index += 1
        if tokens.accept("{"):
            tokens.expect("virtual_device")
            self._attributes.skip()
            tokens.expect("}")
        annotation = self._types.annotation() if tokens.accept(":") else None
        return Var(word[1:].removesuffix(REPEATED_BINDER), annotation, span=span)
