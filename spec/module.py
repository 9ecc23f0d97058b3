"""Modules: global functions, data types, and the operators they may call."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from .errors import InputError
from .operators import OPERATORS, OperatorTable
from .syntax import Expr, Function, Global, rewrite, walk
from .types import DataType, Type, substitute, subtypes

if TYPE_CHECKING:
    from .typecheck import Typing

MAIN = "main"


@dataclass(frozen=True)
class DataDefinition:
    """`type name[type_params] { constructor(field types), ... }`"""

    name: str
    type_params: tuple[str, ...]
    constructors: Mapping[str, tuple[Type, ...]]


@dataclass(frozen=True, eq=False, repr=False)
class Module:
    """An immutable program. It is whole: what it uses of the prelude is among its definitions."""

    functions: Mapping[str, Function]
    data_types: Mapping[str, DataDefinition] = field(default_factory=dict)
    operators: OperatorTable = field(default_factory=lambda: OPERATORS)

    def __post_init__(self) -> None:
        object.__setattr__(self, "functions", MappingProxyType(dict(self.functions)))
        object.__setattr__(self, "data_types", MappingProxyType(dict(self.data_types)))

    @property
    def main(self) -> Function:
        if MAIN not in self.functions:
            defined = ", ".join(f"@{name}" for name in self.functions) or "no function"
            raise InputError(f"the module has no @main; it defines {defined}")
        return self.functions[MAIN]

    def with_functions(self, functions: Mapping[str, Function]) -> Module:
        """A module with these functions in place of all of its own."""
        return replace(self, functions=functions)

    def with_main(self, main: Function) -> Module:
        return self.with_functions({**self.functions, MAIN: main})

    @cached_property
    def typing(self) -> Typing:
        """The type of every node. Raises `TypeCheckError` if the module is ill-scoped or ill-typed."""
        from .typecheck import infer

        return infer(self)

    @cached_property
    def constructors(self) -> Mapping[str, DataDefinition]:
        """The data type that each constructor belongs to."""
        return {name: owner for owner in self.data_types.values() for name in owner.constructors}

    def variants(self, data: DataType) -> dict[str, tuple[Type, ...]]:
        """Each constructor of `data`, with its field types at that instance."""
        definition = self.data_types[data.name]
        arguments = dict(zip(definition.type_params, data.arguments, strict=True))
        return {
            name: tuple(substitute(each, arguments) for each in fields)
            for name, fields in definition.constructors.items()
        }

    def types_within(self, root: Type) -> list[Type]:
        """The types that occur in `root`, or in the definition of a data type that does."""
        found, opened = list(subtypes(root)), set()
        for current in found:
            if isinstance(current, DataType) and current.name not in opened:
                opened.add(current.name)
                for fields in self.data_types[current.name].constructors.values():
                    found.extend(inner for each in fields for inner in subtypes(each))
        return found

    def __str__(self) -> str:
        from .text import print_module

        return print_module(self)

    def __repr__(self) -> str:
        return f"<Module {' '.join(f'@{name}' for name in self.functions)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle would recurse once per node, so a module travels as its text.
        return _from_text, (str(self), None if self.operators is OPERATORS else self.operators)


def _from_text(text: str, operators: OperatorTable | None) -> Module:
    from .text import parse

    return parse(text, operators=OPERATORS if operators is None else operators)


def map_nodes(module: Module, rule: Callable[[Expr], Expr]) -> Module:
    """The module with `rule` applied bottom-up to every node in the body of every global."""
    functions = module.functions.items()
    return module.with_functions(
        {name: each.with_children([rewrite(each.body, rule)]) for name, each in functions}
    )


def size(module: Module) -> int:
    """The number of expression nodes. A shared node counts once, and so does a variable or a global."""
    nodes = [node for function in module.functions.values() for node in walk(function)]
    return len({node.name if isinstance(node, Global) else node for node in nodes})
