"""Modules: global functions, data types, and the operators they may call."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from .errors import InputError
from .operators import OPERATORS, OperatorTable
from .syntax import Attrs, Call, Construct, Expr, Function, Global, OpCall, binders, rewrite, walk
from .types import HAS_PARAMETER, DataType, Type, TypeParameter, substitute, subtypes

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
    """An immutable program. Its definitions include what it uses of the prelude.

    A global that declares no type parameters gets those that its annotations mention.
    """

    functions: Mapping[str, Function]
    data_types: Mapping[str, DataDefinition] = field(default_factory=dict)
    operators: OperatorTable = field(default_factory=lambda: OPERATORS)

    def __post_init__(self) -> None:
        functions = {
            name: _with_type_params(each) if _lacks_type_params(each) else each
            for name, each in self.functions.items()
        }
        object.__setattr__(self, "functions", MappingProxyType(functions))
        object.__setattr__(self, "data_types", MappingProxyType(dict(self.data_types)))

    @property
    def main(self) -> Function:
        if MAIN not in self.functions:
            defined = ", ".join(f"@{name}" for name in self.functions) or "no function"
            raise InputError(f"the module has no @main; it defines {defined}")
        return self.functions[MAIN]

    def with_functions(self, functions: Mapping[str, Function]) -> Module:
        """A module with these functions in place of all of its own."""
        polymorphic = {name for name, each in self.functions.items() if each.type_params}
        declared = {name: _with_type_params(each) for name, each in functions.items() if name in polymorphic}
        return replace(self, functions={**functions, **declared})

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

    @cached_property
    def originals(self) -> dict[Expr, Expr]:
        """For each copy that `map_nodes` made of a call or a constructor, the node of this module."""
        return {}

    def attrs_of(self, call: OpCall) -> Attrs:
        """Every attribute of an operator call, in normal form, with the defaults filled in."""
        return MappingProxyType(vars(self.operators[call.op].settings(call.attrs)))

    def field_types(self, data: DataType, constructor: str) -> tuple[Type, ...]:
        """The types of a constructor's fields at the instance `data`."""
        definition = self.data_types[data.name]
        arguments = dict(zip(definition.type_params, data.arguments, strict=True))
        return tuple(substitute(each, arguments) for each in definition.constructors[constructor])

    def variants(self, data: DataType) -> dict[str, tuple[Type, ...]]:
        """Each constructor of `data`, with its field types at that instance."""
        return {name: self.field_types(data, name) for name in self.data_types[data.name].constructors}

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

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Hypothesis and IPython show a module as its text."""
        printer.text(f'rs.parse("""\n{self}""")')

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle would recurse once per node, so a module travels as its text.
        return _from_text, (str(self), None if self.operators is OPERATORS else self.operators)


def _signature_types(function: Function) -> list[Type | None]:
    return [*(param.annotation for param in function.params), function.result_type]


def _lacks_type_params(function: Function) -> bool:
    if not isinstance(function, Function) or function.type_params:
        return False
    return any(
        isinstance(each, Type) and each.contains & HAS_PARAMETER for each in _signature_types(function)
    )


def _with_type_params(function: Function) -> Function:
    """The function, declaring the type parameters that its annotations mention if it declared none."""
    if not isinstance(function, Function) or function.type_params:
        return function
    written = _signature_types(function)
    for node in walk(function.body):
        written += (
            _signature_types(node)
            if isinstance(node, Function)
            else [var.annotation for var in binders(node)]
        )
    mentioned = (inner for each in dict.fromkeys(written) if each for inner in subtypes(each))
    names = dict.fromkeys(each.name for each in mentioned if isinstance(each, TypeParameter))
    return replace(function, type_params=tuple(names)) if names else function


def _from_text(text: str, operators: OperatorTable | None) -> Module:
    from .text import parse

    return parse(text, operators=OPERATORS if operators is None else operators)


def map_nodes(module: Module, rule: Callable[[Expr], Expr]) -> Module:
    """The module with `rule` applied bottom-up to every node in the body of every global."""

    def note_copy(copy: Expr, original: Expr) -> None:
        # Only these can have a type argument that their children do not determine.
        if isinstance(copy, Call | Construct):
            module.originals[copy] = original

    functions = module.functions.items()
    return module.with_functions(
        {name: each.with_children([rewrite(each.body, rule, on_copy=note_copy)]) for name, each in functions}
    )


def size(module: Module) -> int:
    """The number of expression nodes. A shared node counts once, and so does a variable or a global."""
    nodes = [node for function in module.functions.values() for node in walk(function)]
    return len({node.name if isinstance(node, Global) else node for node in nodes})
