"""Parsing a whole module: its definitions, and those of the prelude that it uses."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from importlib.resources import files
from itertools import pairwise

from ..errors import InputError, LimitError, ParseError, Source, Span
from ..limits import MAX_FILE_BYTES
from ..module import MAIN, Module
from ..operators import OPERATORS, OperatorTable
from ..syntax import Function
from ..trampoline import collector_paused, run
from .constant_parameters import with_constant_parameters
from .expression_parser import ExpressionParser
from .kernel_parser import parse_kernel
from .kills import require_no_use_after_kill
from .lexer import END, Tokens, decode
from .linker import Linker
from .local_generics import without_local_generics
from .paste import program_in
from .scope import is_graph_name
from .type_parser import TypeParser

_CHUNK_BYTES = 1 << 20


def parse(text: str | bytes, *, name: str = "<text>", operators: OperatorTable = OPERATORS) -> Module:
    """Read Relay text, which messages call `name`. Raises `ParseError` or `LimitError`."""
    if not isinstance(text, str | bytes):
        raise InputError(f"parse takes Relay text, not a {type(text).__name__}; load takes a path")
    if isinstance(text, str) and re.fullmatch(r"[\w./\\-]+\.relay", text):
        raise ParseError(f"{text} is the name of a file, not Relay text; load reads a file")
    source = decode(text, name)
    with collector_paused():
        try:
            return _ModuleParser(source, operators, prelude).module()
        except ParseError:
            # Only now, so that no rule for pastes can change what a valid text means.
            if (program := program_in(source)).text.split() == source.text.split():
                raise
        return _ModuleParser(program, operators, prelude).module()


def load(path: str | os.PathLike[str], *, operators: OperatorTable = OPERATORS) -> Module:
    """Read a file of Relay text."""
    return parse(read_file(os.fspath(path)), name=os.fspath(path), operators=operators)


def read_file(name: str) -> bytes:
    content = bytearray()
    if "{" in name and not os.path.exists(name):
        raise InputError("load takes the path of a file, and this looks like Relay text; parse reads text")
    try:
        with open(name, "rb") as file:
            # A pipe has no size to ask for, so count while reading as well.
            size = os.fstat(file.fileno()).st_size
            while size <= MAX_FILE_BYTES and (chunk := file.read(_CHUNK_BYTES)):
                content += chunk
                size = len(content)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from None
    if size > MAX_FILE_BYTES:
        raise LimitError(f"{name} is longer than the limit of {MAX_FILE_BYTES:,} bytes")
    return bytes(content)


@cache
def prelude() -> Module:
    """The definitions that every text may use."""
    text = files(__name__.rsplit(".", 2)[0]).joinpath("prelude.relay").read_text(encoding="utf-8")
    return _ModuleParser(Source("<prelude>", text), OPERATORS, lambda: Module({})).module()


class _ModuleParser:
    def __init__(self, source: Source, operators: OperatorTable, library: Callable[[], Module]) -> None:
        self._operators = operators
        self._tokens = Tokens(source)
        self._linker = Linker(self._tokens, library)
        self._types = TypeParser(self._tokens, self._linker)
        self._expressions = ExpressionParser(self._tokens, self._types, self._linker, operators)

    def module(self) -> Module:
        tokens = self._tokens
        if tokens.peek() == END:
            raise ParseError(f"{tokens.source.name} holds no program")
        self._type_definitions()
        while tokens.peek() != END:
            span = tokens.span()
            if tokens.accept("def"):
                self._definition(span)
                tokens.accept(";")
            elif tokens.peek() == "kernel" and tokens.words[tokens.index + 1].startswith("@"):
                self._kernel()
            else:
                self._bare_main(span)
        module, omitted = self._linker.link(self._operators), self._expressions.metadata.omitted
        return with_constant_parameters(module, [*omitted.values()]) if omitted else module

    def _type_definitions(self) -> None:
        """Read these first, since they may stand after their uses."""
        if "type" not in self._tokens.words:
            return
        definitions = self._tokens.extract(_type_definition_places(self._tokens.words))
        words = definitions.words
        self._linker.type_names.update(name for word, name in pairwise(words) if word == "type")
        types = TypeParser(definitions, self._linker)
        while definitions.peek() != END:
            definitions.accept("extern")
            definitions.expect("type")
            types.definition()

    def _definition(self, span: Span) -> None:
        tokens, word = self._tokens, self._tokens.peek()
        if word[:1] != "@" or len(word) < 2:
            raise tokens.unexpected("a global name, like `@main`")
        if word[1:] in self._linker.functions:
            raise tokens.error(f"`{word}` is defined twice")
        tokens.index += 1
        self._expressions.start_definition()
        scope = self._expressions.scope
        function = scope.resolve(run(self._expressions.function(span)))
        if scope.free:
            raise ParseError(f"`{word}` has a free variable; make it a parameter", scope.free[0].span)
        assert isinstance(function, Function)
        self._define(word[1:], function)

    def _define(self, name: str, function: Function) -> None:
        if self._expressions.kills:
            require_no_use_after_kill(function, self._expressions.kills)
        if self._expressions.has_local_generics:
            taken = {word[1:] for word in self._tokens.words if word.startswith("@")}
            self._linker.functions.update(without_local_generics(name, function, taken))
        else:
            self._linker.functions[name] = function

    def _kernel(self) -> None:
        tokens = self._tokens
        tokens.expect("kernel")
        name = tokens.peek()[1:]
        if name in self._linker.kernels:
            raise tokens.error(f"the kernel `@{name}` is defined twice")
        tokens.index += 1
        self._linker.kernels[name] = parse_kernel(tokens, name)

    def _bare_main(self, span: Span) -> None:
        tokens = self._tokens
        if MAIN in self._linker.functions:
            raise tokens.unexpected("`def` or `type`")
        self._expressions.start_definition()
        scope = self._expressions.scope
        scope.is_excerpt = is_graph_name(tokens.peek()) or tokens.peek() in ("let", "free_var")
        body = scope.resolve(run(self._expressions.sequence()))
        if tokens.peek() in ("fn", "#") or (tokens.peek() == "def" and isinstance(body, Function)):
            raise tokens.error("a second program starts here; put each in a file of its own")
        if tokens.peek() != END:
            raise tokens.unexpected("`;` or the end of the text")
        main = body if isinstance(body, Function) else Function((), body, span=span)
        self._define(MAIN, replace(main, params=(*main.params, *scope.free)))


def _type_definition_places(words: list[str]) -> list[bool]:
    """For each token, whether it belongs to a type definition. One ends at its `}` or the next definition."""
    places, inside, depth = [], False, 0
    for word in words:
        if word in ("def", END) or (word in ("type", "extern") and not depth):
            inside = word in ("type", "extern")
        places.append(inside)
        depth += (word in ("(", "{")) - (word in (")", "}"))
        inside = inside and word != "}"
    return places
