"""Giving the variables and globals of a reduced program short names."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

from ...spec.module import MAIN, Module
from ...spec.syntax import Expr, Global, Var, binders
from ...spec.types import FunctionType, RefType
from .editing import rebuild_module
from .program import Program


def _names(letters: str) -> Iterator[str]:
    return (f"{letter}{number or ''}" for number in count() for letter in letters)


def renamed(program: Program) -> Module:
    """Inputs are x, y, z; functions f, g, h; references r, s, t; what is never used is u."""
    inputs, functions, references, unused, others = map(_names, ("xyz", "fgh", "rst", "u", "abcde"))
    definitions = program.module.functions
    global_names = {name: name if name == MAIN else next(functions) for name in definitions}
    parameters = set(definitions[MAIN].params if MAIN in definitions else ())

    def supply(var: Var) -> Iterator[str]:
        if isinstance(program.type_of(var), FunctionType | RefType) and program.uses[var]:
            return functions if isinstance(program.type_of(var), FunctionType) else references
        return inputs if var in parameters else others if program.uses[var] else unused

    def rule(_: Expr, node: Expr) -> Expr:
        return Global(global_names[node.name]) if isinstance(node, Global) else node

    names = {var: next(supply(var)) for node in _in_reading_order(program) for var in binders(node)}
    module = rebuild_module(program.module, rule, lambda var: Var(names[var], var.annotation))
    return module.with_functions({global_names[name]: each for name, each in module.functions.items()})


def _in_reading_order(program: Program) -> Iterator[Expr]:
    seen: set[Expr] = set()
    pending: list[Expr] = list(reversed(list(program.module.functions.values())))
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            yield node
            pending += reversed(node.children())
