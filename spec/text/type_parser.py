"""Types and data type definitions."""

from __future__ import annotations

import re
from collections.abc import Container

from ..errors import LimitError, ParseError, Source, Span
from ..limits import MAX_SIZE_DIGITS, MAX_TYPE_DEPTH
from ..module import DataDefinition
from ..operators.storage import STORAGE
from ..types import (
    ANY,
    DTYPE_ALIASES,
    DTYPES,
    UNIT,
    DataType,
    FunctionType,
    RefType,
    Size,
    TensorType,
    TupleType,
    Type,
    TypeParameter,
    check_limits,
)
from .lexer import Tokens, did_you_mean, quoted
from .linker import Linker

_DTYPES = {"uint1": "bool", **{name: name for name in DTYPES}}
# Not reserved, so a type of the text's own may have such a name.
_SHORT_DTYPES = {name: dtype for name, dtype in DTYPE_ALIASES.items() if name not in _DTYPES}
_SCALARS = {word: TensorType((), dtype) for word, dtype in _DTYPES.items()}
_TYPE_WORDS = frozenset({"Tensor", "Ref", "ref", "fn", *_DTYPES})
_EXPRESSION_WORDS = frozenset(
    "def type extern let free_var fn if else match ref ref_read ref_write True False _".split()  # noqa: SIM905
)
_SIZE = re.compile(rf"([0-9]{{1,{MAX_SIZE_DIGITS}}})(?:i32|i64)?")
_TYPE_COMMENT = re.compile(r"\s*+/\* *+(?:ty=)?(Tensor\[[^\]\n]*+\]|\w++)(?: span=| *+\*/)")
_LAST_SEGMENT = re.compile(r"(?<!:):(\w+)$")

# By the token that spells them, for all texts.
_known_tensor_types: dict[str, Type] = {}
_MAX_KNOWN = 4096


def annotation_start(name: str, data_types: Container[str]) -> int | None:
    """The index of the colon, if a binder like `%x:int32` is an annotated `%x` and not one long name."""
    last = _LAST_SEGMENT.search(name)
    if last is None:
        return None
    is_type = any(last[1] in words for words in (_TYPE_WORDS, _SHORT_DTYPES, data_types))
    return last.start() if is_type or last[1][0].isupper() else None


class TypeParser:
    def __init__(self, tokens: Tokens, linker: Linker) -> None:
        self._tokens = tokens
        self._linker = linker
        self.parameters: tuple[str, ...] = ()
        self._has_gap = False

    def annotation(self) -> Type | None:
        """A type, or None if it or a part of it is left to inference."""
        self._has_gap = False
        given = self.type(0)
        return None if self._has_gap else given

    def in_comment(self, index: int) -> TensorType | None:
        """The tensor type in a comment like `/* ty=float32 */`, if one follows the token at `index`."""
        tokens = self._tokens
        comment = _TYPE_COMMENT.match(tokens.source.text, tokens.offsets[index] + len(tokens.words[index]))
        if comment is None or not (comment[1] in _SCALARS or comment[1].startswith("Tensor[")):
            return None
        try:
            found = TypeParser(Tokens(Source("", comment[1])), self._linker).type(0)
        except (ParseError, LimitError) as error:
            raise type(error)(error.message, Span(tokens.source, comment.start(1))) from None
        return found if isinstance(found, TensorType) else None

    def type(self, depth: int) -> Type:
        tokens, word = self._tokens, self._tokens.peek()
        if known := _known_tensor_types.get(word) or _SCALARS.get(word):
            tokens.index += 1
            return known
        if depth > MAX_TYPE_DEPTH:
            raise LimitError(f"a type is nested more than {MAX_TYPE_DEPTH} deep", tokens.span())
        if word.startswith("Tensor["):
            if len(_known_tensor_types) > _MAX_KNOWN:
                _known_tensor_types.clear()
            tokens.split(len("Tensor"))
            return _known_tensor_types.setdefault(word, self._tensor_type())
        if word == "_" or word.startswith("meta[IncompleteType]"):
            tokens.index += 1
            self._has_gap = True
            return UNIT
        if word == "(":
            return TupleType(self._types("(", depth))
        span = tokens.span()
        match tokens.identifier("a type"):
            case "Tensor":
                return self._tensor_type()
            case "fn":
                return self._function_type(depth)
            case "ref" | "Ref" if word not in self._linker.type_names:
                contents = self._types("(" if word == "ref" else "[", depth)
                if len(contents) != 1:
                    raise tokens.error("a reference holds one type", span)
                return RefType(contents[0])
            case "Storage" if word not in self._linker.type_names and word not in self.parameters:
                if tokens.accept("["):
                    tokens.expect("]")
                return RefType(STORAGE)
            case name if name in self.parameters:
                return TypeParameter(name)
            case name if name in _SHORT_DTYPES and name not in self._linker.type_names:
                return _SCALARS[_SHORT_DTYPES[name]]
            case name:
                self._check_data_type(name, span)
                return DataType(name, self._types("[", depth) if tokens.peek() == "[" else ())

    def _function_type(self, depth: int) -> Type:
        """No value has a type that declares parameters, so such a type is left to inference."""
        outer, own = self.parameters, self.type_parameters()
        self.parameters += own
        self._has_gap |= bool(own)
        parameters = self._types("(", depth)
        self._tokens.expect("->")
        result = self.type(depth + 1)
        self.parameters = outer
        return FunctionType(parameters, result)

    def type_parameters(self) -> tuple[str, ...]:
        """Read `[A, B]`, if it is there."""
        tokens, names = self._tokens, dict[str, None]()
        for _ in tokens.items("[") if tokens.peek() == "[" else ():
            span, name = tokens.span(), self._new_name("a type parameter", _TYPE_WORDS)
            if name in names:
                raise tokens.error(f"the type parameter `{name}` is declared twice", span)
            names[name] = None
            if tokens.accept(":"):
                tokens.expect("Type")
        return tuple(names)

    def definition(self) -> None:
        """Read what follows the word `type`, and define it."""
        tokens, span = self._tokens, self._tokens.span()
        name = self._new_name("the name of a type", _TYPE_WORDS - {"Ref"})
        if name in self._linker.data_types:
            raise tokens.error(f"the type `{name}` is defined twice", span)
        self.parameters = self.type_parameters()
        constructors: dict[str, tuple[Type, ...]] = {}
        for _ in tokens.items("{") if tokens.peek() == "{" else ():
            span, constructor = tokens.span(), self._new_name("a constructor", _EXPRESSION_WORDS)
            if constructor in constructors or constructor in self._linker.field_counts:
                raise tokens.error(f"the constructor `{constructor}` is defined twice", span)
            constructors[constructor] = tuple(self._types("(", -1)) if tokens.peek() == "(" else ()
            if self._has_gap:
                raise tokens.error(f"the fields of `{constructor}` need whole types", span)
        self._linker.define(DataDefinition(name, self.parameters, constructors))
        self.parameters = ()

    def _new_name(self, what: str, reserved: Container[str]) -> str:
        if self._tokens.peek() in reserved or self._tokens.peek() in _EXPRESSION_WORDS:
            raise self._tokens.error(f"`{self._tokens.peek()}` is a reserved word, and cannot be {what}")
        return self._tokens.identifier(what)

    def _types(self, opener: str, depth: int) -> list[Type]:
        return [self.type(depth + 1) for _ in self._tokens.items(opener)]

    def _check_data_type(self, name: str, span: Span) -> None:
        if not self._linker.has_type(name, span):
            known = [*self.parameters, *self._linker.known_types(), *DTYPES, "Tensor"]
            raise self._tokens.error(f"unknown type {quoted(name)}{did_you_mean(name, known)}", span)

    def _tensor_type(self) -> TensorType:
        tokens, span = self._tokens, self._tokens.span()
        tokens.expect("[")
        shape = [self._size() for _ in tokens.items("(")]
        tokens.expect(",")
        at_dtype, dtype = tokens.span(), tokens.identifier("a dtype")
        dtype = _SHORT_DTYPES.get(dtype, dtype)
        if dtype not in _DTYPES:
            raise tokens.error(f"unknown dtype {quoted(dtype)}; there are {', '.join(DTYPES)}", at_dtype)
        tokens.expect("]")
        tensor = TensorType(shape, _DTYPES[dtype])
        check_limits(tensor, span)
        return tensor

    def _size(self) -> Size:
        tokens = self._tokens
        if tokens.peek() == "?" or tokens.peek().startswith(
            ("meta[tir.Any]", "meta[relay.Any]", "meta[Any]")
        ):
            tokens.index += 1
            return ANY
        if tokens.peek().startswith("meta["):
            raise tokens.error("a size is a number or `?`; symbolic sizes are not supported")
        if (size := _SIZE.fullmatch(tokens.peek())) is None:
            raise tokens.unexpected(f"a size (a number of up to {MAX_SIZE_DIGITS} digits, or `?`)")
        tokens.index += 1
        return int(size[1])
