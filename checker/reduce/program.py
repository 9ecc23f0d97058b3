"""The best program so far, with what the strategies need to know about it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import count

import numpy as np

from ...interp.observation import is_plain
from ...interp.values import Value
from ...spec.module import MAIN, Module
from ...spec.syntax import (
    ATOMS,
    Constant,
    Construct,
    Expr,
    Function,
    Let,
    Match,
    RefNew,
    Tuple,
    Var,
    free_vars,
    pattern_vars,
    walk,
)
from ...spec.types import (
    ANY,
    HAS_PARAMETER,
    UNIT,
    DataType,
    FunctionType,
    RefType,
    TensorType,
    TupleType,
    Type,
)
from .editing import Edit, substitute
from .samples import Sample

# The most elements in a constant that the reducer makes up, and how deep such an expression goes.
_MAX_ELEMENTS = 1 << 16
_MAX_DEPTH = 8


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Scope:
    """The innermost variable in scope, and those around it. `let` is its binding, once that has finished."""

    var: Var
    let: Let | None
    outer: Scope | None
    depth: int


def _inside(scope: Scope | None, var: Var, let: Let | None = None) -> Scope:
    return Scope(var, let, scope, _depth(scope) + 1)


def _depth(scope: Scope | None) -> int:
    return scope.depth if scope else 0


class Program:
    def __init__(self, module: Module, inputs: tuple[Value, ...] | None) -> None:
        self.module = module
        self.inputs = inputs
        self.type_of = module.typing.type_of
        self.sample = Sample(module, inputs)
        self.owners = {node: name for name, each in module.functions.items() for node in walk(each)}
        self._origins: dict[Var, Expr] = {}
        self._parameters: dict[Expr, Var] = {}
        taken = {node.name for node in self.owners if isinstance(node, Var)}
        self._names = (name for number in count() if (name := f"p{number}") not in taken)

    @cached_property
    def nodes(self) -> list[Expr]:
        """Every node but the definitions themselves, parents before children."""
        definitions = set(self.module.functions.values())
        return [node for node in reversed(self.owners) if node not in definitions]

    @cached_property
    def compound(self) -> list[Expr]:
        return [node for node in self.nodes if not isinstance(node, ATOMS)]

    @cached_property
    def lets(self) -> dict[Expr, Let]:
        """Each let, by its variable, the innermost first."""
        return {node.var: node for node in self.owners if isinstance(node, Let)}

    @cached_property
    def uses(self) -> Mapping[Expr, int]:
        return Counter(child for node in self.owners for child in node.children())

    def definition(self, node: Expr) -> Expr:
        """The node, or what a let binds it to."""
        while node in self.lets:
            node = self.lets[node].value
        return node

    def is_recursive(self, let: Let) -> bool:
        return isinstance(let.value, Function) and let.var in free_vars(let.value)

    def in_scope(self, node: Expr) -> Iterator[Scope]:
        scope = self._scopes.get(node)
        while scope:
            yield scope
            scope = scope.outer

    @cached_property
    def _scopes(self) -> dict[Expr, Scope | None]:
        """A shared node gets the scope of its outermost use."""
        scopes: dict[Expr, Scope | None] = {}
        for node in reversed(self.owners):
            for child, scope in zip(node.children(), _child_scopes(node, scopes.get(node)), strict=True):
                if child not in scopes or _depth(scope) < _depth(scopes[child]):
                    scopes[child] = scope
        return scopes

    def edited(self, edit: Edit) -> Module:
        touched = {self.owners[node] for node in edit if node in self.owners}
        functions = dict(self.module.functions)
        for name in touched:
            function = substitute(functions[name], edit)
            assert isinstance(function, Function)
            functions[name] = self._closed(function)
        return self.module.with_functions(functions)

    def with_result(self, body: Expr) -> Module:
        """The module with a new @main, whose parameters are the placeholders that `body` uses."""
        return self.module.with_main(self._closed(Function((), body)))

    def _closed(self, function: Function) -> Function:
        nodes = walk(function) if self._origins else ()
        added = [node for node in nodes if isinstance(node, Var) and node in self._origins]
        return replace(function, params=(*function.params, *added))

    def placeholder(self, node: Expr, in_main: bool = False) -> Expr | None:
        """An expression of the node's type that uses nothing of the program: in @main, a new parameter."""
        wanted = self.type_of(node)
        if not in_main and self.owners.get(node, MAIN) != MAIN:
            return self.constant_for(node) or self.simplest(wanted)
        if wanted is UNIT or wanted.contains & HAS_PARAMETER or not is_plain(self.module, wanted):
            return self.simplest(wanted)
        if node not in self._parameters:
            self._parameters[node] = Var(next(self._names), wanted)
            self._origins[self._parameters[node]] = node
        return self._parameters[node]

    def constant_for(self, node: Expr) -> Constant | None:
        """The tensor that the node evaluated to."""
        if not isinstance(self.type_of(node), TensorType):
            return None
        value = self.sample.values.get(node)
        return Constant(value) if isinstance(value, np.ndarray) and value.size <= _MAX_ELEMENTS else None

    def simplest(self, wanted: Type, number: int = 1, opened: tuple[Type, ...] = ()) -> Expr | None:
        """A small closed expression of a type, with `number` in its tensors."""
        if len(opened) > _MAX_DEPTH or wanted in opened:
            return None
        if isinstance(wanted, TensorType):
            shape = [1 if size is ANY else size for size in wanted.shape]
            small = np.prod(shape, dtype=float) <= _MAX_ELEMENTS
            return Constant(np.full(shape, number, wanted.dtype)) if small else None

        def each_of(types: tuple[Type, ...]) -> tuple[Expr, ...] | None:
            parts = [self.simplest(each, number, (*opened, wanted)) for each in types]
            return None if None in parts else tuple(part for part in parts if part)

        match wanted:
            case TupleType(fields) if (parts := each_of(fields)) is not None:
                return Tuple(parts)
            case RefType(contents) if parts := each_of((contents,)):
                return RefNew(parts[0])
            case FunctionType(parameters, result) if parts := each_of((result,)):
                return Function(tuple(Var("unused", each) for each in parameters), parts[0])
            case DataType():
                for name, fields in sorted(self.module.variants(wanted).items(), key=lambda v: len(v[1])):
                    if (parts := each_of(fields)) is not None:
                        return Construct(name, parts)
        return None

    def inputs_for(self, candidate: Module) -> tuple[Value, ...] | None:
        """The inputs, carried over to the parameters of a candidate."""
        if self.inputs is None:
            return None
        old, new = self.module.main.params, candidate.main.params
        by_position = dict(zip(new, old, strict=True)) if len(old) == len(new) else {}
        sources = [var if var in old else self._origins.get(var) or by_position.get(var) for var in new]
        return self.sample.inputs_for(candidate, sources)


def _child_scopes(node: Expr, scope: Scope | None) -> list[Scope | None]:
    if isinstance(node, Let):
        recursive = isinstance(node.value, Function)
        return [_inside(scope, node.var) if recursive else scope, _inside(scope, node.var, node)]
    if isinstance(node, Function):
        return [reduce(_inside, node.params, scope)]
    if isinstance(node, Match):
        return [scope, *(reduce(_inside, pattern_vars(each.pattern), scope) for each in node.clauses)]
    return [scope] * len(node.children())
