"""Resolving global names: a text's own definitions come first, then the prelude's."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ..errors import ParseError, Span
from ..module import DataDefinition, Module
from ..operators import OperatorTable
from ..syntax import Function
from ..tir.syntax import Kernel
from ..types import DataType, Type, TypeParameter, substitute, subtypes
from .lexer import Tokens, did_you_mean


class Linker:
    """Collects definitions and uses, and adds what the text uses of the prelude.

    No prelude function calls another, so a text's own `@foldl` cannot change the prelude's `@sum`.
    """

    def __init__(self, tokens: Tokens, prelude: Callable[[], Module]) -> None:
        self._tokens = tokens
        self._prelude = prelude
        self.type_names: set[str] = set()
        self.data_types: dict[str, DataDefinition] = {}
        self.field_counts: dict[str, int] = {}
        self.functions: dict[str, Function] = {}
        self.kernels: dict[str, Kernel] = {}
        self.used_globals: dict[str, Span] = {}
        self._used_prelude_types: dict[str, Span] = {}

    def define(self, definition: DataDefinition) -> None:
        self.data_types[definition.name] = definition
        self.field_counts.update((name, len(fields)) for name, fields in definition.constructors.items())

    def has_type(self, name: str, span: Span) -> bool:
        if name not in self.type_names:
            if name not in self._prelude().data_types:
                return False
            self._used_prelude_types.setdefault(name, span)
        return True

    def field_count(self, constructor: str, span: Span) -> int | None:
        """None if there is no such constructor."""
        if constructor in self.field_counts:
            return self.field_counts[constructor]
        if (owner := self._prelude().constructors.get(constructor)) is None:
            return None
        self._used_prelude_types.setdefault(owner.name, span)
        return len(owner.constructors[constructor])

    def known_types(self) -> list[str]:
        return [*sorted(self.type_names), *self._prelude().data_types]

    def known_constructors(self) -> list[str]:
        return [*self.field_counts, *self._prelude().constructors]

    def link(self, operators: OperatorTable) -> Module:
        imported: dict[str, Function] = {}
        for name, span in self._used_prelude_types.items():
            self._add_types([DataType(name, ())], f"the prelude's `{name}`", span)
        for name, span in self.used_globals.items():
            if name not in self.functions:
                function = imported[name] = self._prelude_function(name, span)
                signature = [function.result_type, *(param.annotation for param in function.params)]
                self._add_types(filter(None, signature), f"the prelude's @{name}", span)
        return Module({**imported, **self.functions}, self.data_types, operators)

    def _prelude_function(self, name: str, span: Span) -> Function:
        if name not in self._prelude().functions:
            known = [f"@{each}" for each in (*self.functions, *self._prelude().functions)]
            raise self._tokens.error(f"unknown global `@{name}`{did_you_mean(f'@{name}', known)}", span)
        return self._prelude().functions[name]

    def _add_types(self, roots: Iterable[Type], user: str, span: Span) -> None:
        prelude = self._prelude()
        within = [inner for root in roots for each in subtypes(root) for inner in prelude.types_within(each)]
        for name in dict.fromkeys(each.name for each in within if isinstance(each, DataType)):
            needed = prelude.data_types[name]
            if name in self.data_types:
                if _layout(self.data_types[name]) != _layout(needed):
                    raise _clash(user, needed, f"a different `{name}`", span)
            elif taken := needed.constructors.keys() & self.field_counts.keys():
                raise _clash(user, needed, f"`{min(taken)}` in a type of its own", span)
            else:
                self.define(needed)


def _layout(definition: DataDefinition) -> object:
    """Equal for definitions that differ only in the names of parameters and the order of constructors."""
    numbered = {name: TypeParameter(str(index)) for index, name in enumerate(definition.type_params)}
    constructors = definition.constructors.items()
    return len(numbered), {
        name: [substitute(each, numbered) for each in fields] for name, fields in constructors
    }


def _clash(user: str, needed: DataDefinition, own: str, span: Span) -> ParseError:
    message = f"this uses {user}, which needs `{needed.name}` with {' and '.join(needed.constructors)}"
    return ParseError(f"{message}, but the text defines {own}; rename that, or do without the prelude", span)
