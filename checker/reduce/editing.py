"""Ways to rebuild a function. The reducer has its own, since the passes may be what is under test."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeAlias, TypeVar

from ...spec.module import Module
from ...spec.syntax import ATOMS, Expr, Function, Var, binders, walk, with_binders
from ...spec.trampoline import Step, run

T = TypeVar("T")

# Nodes and what to put in their place. A replacement may hold nodes that are replaced in turn.
Edit: TypeAlias = Mapping[Expr, Expr]

# Gets a node as it was, and the same node over its rebuilt children and binders.
Rule: TypeAlias = Callable[[Expr, Expr], Expr]


def substitute(root: Expr, edit: Edit) -> Expr:
    done: dict[Expr, Expr] = {}

    def visit(node: Expr) -> Step[Expr]:
        # Until it is finished a node stands for itself, so a replacement may contain what it replaces.
        done[node] = node
        children = (edit[node],) if node in edit else node.children()
        rebuilt = []
        for child in children:
            if child in done or (isinstance(child, ATOMS) and child not in edit):
                rebuilt.append(done.get(child, child))
            else:
                rebuilt.append((yield visit(child)))
        if node in edit:
            done[node] = rebuilt[0]
        elif tuple(rebuilt) != children:
            done[node] = node.with_children(rebuilt)
        return done[node]

    run(visit(root))
    return done[root]


def _unchanged(old: Expr, new: Expr) -> Expr:
    return new


def rebuild(
    function: Function, rule: Rule = _unchanged, rebind: Callable[[Var], Var] | None = None
) -> Function:
    """Apply `rebind` to each variable that `function` binds, and `rule` to each node, bottom-up."""
    nodes = walk(function)
    variables = {var: rebind(var) for node in nodes for var in binders(node)} if rebind else {}
    done: dict[Expr, Expr] = {}
    for node in nodes:
        new = variables.get(node, node) if isinstance(node, Var) else node
        children = tuple([done[child] for child in node.children()])
        if children != node.children():
            new = new.with_children(children)
        done[node] = rule(node, with_binders(new, variables.__getitem__) if rebind else new)
    result = done[function]
    assert isinstance(result, Function)
    return result


def rebuild_module(
    module: Module, rule: Rule = _unchanged, rebind: Callable[[Var], Var] | None = None
) -> Module:
    return module.with_functions(
        {name: rebuild(each, rule, rebind) for name, each in module.functions.items()}
    )


def copy(function: Function) -> Function:
    """A copy of the function with new variables and nodes."""
    return rebuild(function, lambda _, new: new if isinstance(new, Var) else replace(new), replace)


def without(items: tuple[T, ...], index: int) -> tuple[T, ...]:
    return items[:index] + items[index + 1 :]
