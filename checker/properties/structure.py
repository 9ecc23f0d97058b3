"""Tell whether a pass changed a program, and whether it overwrote the one that it was given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields
from functools import cache
from operator import attrgetter, is_
from typing import Any

import numpy as np

from ...spec.module import Module
from ...spec.syntax import (
    Constant,
    Construct,
    ConstructorPattern,
    Expr,
    Function,
    Global,
    Match,
    OpCall,
    Pattern,
    Projection,
    Var,
    Wildcard,
    binders,
    walk,
)


def outline(module: Module) -> dict[str, list[object]]:
    """Equal for two modules that differ only in names of variables, annotations and shared constants."""
    return {name: _outline(function) for name, function in module.functions.items()}


def _outline(function: Function) -> list[object]:
    names: dict[Expr, object] = {}
    entries: list[object] = []
    for node in walk(function):
        if type(node) is Constant:
            names[node] = (node.value.dtype, node.value.shape, node.value.tobytes())
        elif type(node) is Global:
            names[node] = node.name
        else:
            names[node] = len(entries)
            children = [names[child] for child in node.children()]
            bound = [names.get(var) for var in binders(node)]
            entries.append((type(node), _label(node), *children, *bound))
    return entries


def _label(node: Expr) -> object:
    if isinstance(node, OpCall | Function):
        return getattr(node, "op", None), repr(sorted(node.attrs.items())) if node.attrs else None
    if isinstance(node, Projection):
        return node.index
    if isinstance(node, Construct):
        return node.constructor
    if isinstance(node, Match):
        return node.complete, *(_pattern(clause.pattern) for clause in node.clauses)
    return None


def _pattern(pattern: Pattern) -> object:
    if isinstance(pattern, Var | Wildcard):
        return type(pattern)
    constructor = pattern.constructor if isinstance(pattern, ConstructorPattern) else None
    return constructor, *map(_pattern, pattern.fields)


@cache
def _field_names(kind: Any) -> tuple[str, ...]:
    return tuple(each.name for each in fields(kind))


@cache
def _reader(kind: Any) -> Callable[[Any], tuple[Any, ...]]:
    return attrgetter(*_field_names(kind), "__class__")


class Snapshot:
    """A record of everything in a module that Python would let a pass overwrite, frozen or not."""

    def __init__(self, module: Module) -> None:
        nodes = [node for function in module.functions.values() for node in walk(function)]
        clauses = [clause for node in nodes if type(node) is Match for clause in node.clauses]
        bound = [var for node in nodes for var in binders(node)]
        records: list[Any] = [module, *module.data_types.values(), *nodes, *clauses, *bound]
        self.records = [(record, _reader(record.__class__)(record)) for record in records]
        self.tensors = [(node.value, node.value.tobytes()) for node in nodes if type(node) is Constant]
        mappings = [node.attrs for node in nodes if isinstance(node, OpCall | Function)]
        mappings += [data.constructors for data in module.data_types.values()]
        self.dicts = [(each, dict(each)) for each in mappings if isinstance(each, dict)]

    def restore(self) -> str | None:
        """Undo any change, so that the module can still be shown, and say what was changed."""
        changed = None
        for record, values in self.records:
            if not all(map(is_, _reader(record.__class__)(record), values)):
                changed = f"a {type(record).__name__}"
                for name, value in zip(_field_names(record.__class__), values, strict=False):
                    object.__setattr__(record, name, value)
        for tensor, data in self.tensors:
            if tensor.tobytes() != data:
                changed = "the elements of a constant"
                tensor.flags.writeable = True
                tensor[...] = np.frombuffer(data, tensor.dtype).reshape(tensor.shape)
                tensor.flags.writeable = False
        for mapping, items in self.dicts:
            if mapping.keys() != items.keys() or any(mapping[key] is not items[key] for key in items):
                changed = "attributes"
                mapping.clear()
                mapping.update(items)
        return changed
