"""What is in scope, and the ways to get a value of some type out of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Final, NamedTuple, TypeAlias

from ...spec.syntax import Constant, Expr, Global, Var, binders, rewrite, walk, with_binders
from ...spec.types import FunctionType, RefType, TupleType, Type

READ: Final = "read"

# Each step is the index of a field, READ, or the type of a function to call.
Route: TypeAlias = tuple[int | str | FunctionType, ...]
Routes: TypeAlias = Mapping[Type, tuple[Route, ...]]


class Typed(NamedTuple):
    expr: Expr
    type: Type


class Binding:
    """A variable, a global, or a graph node that waits for its uses.

    With `only_called`, it is never passed around. `first_argument` makes the argument that bounds a
    recursion. `plain` holds the routes that call nothing. `shown` overrules whether @main's result shows it.
    """

    __slots__ = ("expr", "first_argument", "only_called", "plain", "routes", "shown", "type", "used")

    def __init__(
        self,
        expr: Expr,
        type_: Type,
        *,
        only_called: bool = False,
        first_argument: Callable[[], Expr] | None = None,
    ) -> None:
        self.expr = expr
        self.type = type_
        self.only_called = only_called
        self.first_argument = first_argument
        self.routes, self.plain = _routes(type_, only_called)
        self.used = False
        self.shown: bool | None = None


@lru_cache(maxsize=4096)
def _routes(start: Type, only_called: bool) -> tuple[Routes, Routes]:
    reached: list[tuple[Type, Route]] = [(start, ())]
    for current, route in reached:
        if isinstance(current, TupleType):
            reached += [(each, (*route, index)) for index, each in enumerate(current.fields)]
        elif isinstance(current, RefType):
            reached.append((current.contents, (*route, READ)))
        elif isinstance(current, FunctionType):
            reached.append((current.result, (*route, current)))
    routes: dict[Type, tuple[Route, ...]] = {}
    plain: dict[Type, tuple[Route, ...]] = {}
    for current, route in reached[only_called:]:
        routes[current] = (*routes.get(current, ()), route)
        if not any(isinstance(step, FunctionType) for step in route):
            plain[current] = (*plain.get(current, ()), route)
    return routes, plain


def fresh_copy(root: Expr) -> Expr:
    """An equal expression that has no node, and no variable that it binds, in common with `root`."""
    renamed = {var: Var(var.name, var.annotation) for node in walk(root) for var in binders(node)}

    def copy(node: Expr) -> Expr:
        if isinstance(node, Var):
            return renamed.get(node, node)
        if isinstance(node, Constant):
            return Constant(node.value)
        if isinstance(node, Global):
            return Global(node.name)
        return with_binders(node.with_children(node.children()), renamed.__getitem__)

    return rewrite(root, copy)
