"""Abstract syntax.

Nodes are immutable and compare by identity. An expression is a DAG: a node with two parents is shared,
and `sharing.py` says when it is evaluated. A variable is one `Var` object, at its binder and at each use.

A node's children are its `operands`, in the order of evaluation, then its `blocks`: the function body,
branches or clause bodies, which run later, conditionally or many times.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from types import MappingProxyType
from typing import Any, Final, TypeAlias, dataclass_transform

import numpy as np

from .errors import Span
from .types import Tensor, TensorType, Type

# Attribute values are None, bools, ints, floats, strings, and tuples of them.
Attrs: TypeAlias = Mapping[str, Any]
NO_ATTRS: Final[Attrs] = MappingProxyType({})

_REPR_DEPTH: Final = 3
_REPR_ITEMS: Final = 6


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def _node(cls: type[Any]) -> Any:
    return dataclass(frozen=True, slots=True, eq=False, repr=False)(cls)


class _Syntax:
    """An expression, a pattern or a clause."""

    __slots__ = ()

    def __repr__(self) -> str:
        return _describe(self, _REPR_DEPTH)


def _describe(value: Any, depth: int) -> str:
    """A node as the constructor calls that build it, with `...` for what lies too deep or too far along."""
    if isinstance(value, np.ndarray):
        return (
            f"{value.dtype}({value[()]!s})"
            if value.ndim == 0
            else f"<{TensorType(value.shape, str(value.dtype))}>"
        )
    if isinstance(value, tuple):
        shown = [_describe(each, depth) for each in value[:_REPR_ITEMS]] + ["..."] * (
            len(value) > _REPR_ITEMS
        )
        return f"({shown[0]},)" if len(value) == 1 else f"({', '.join(shown)})"
    if not isinstance(value, _Syntax):
        return repr(dict(value) if isinstance(value, Mapping) else value)
    if depth <= 0 and not isinstance(value, ATOMS):
        return f"{type(value).__name__}(...)"
    arguments = []
    for each in fields(value):  # type: ignore[arg-type]
        given = getattr(value, each.name)
        if each.default is MISSING and each.default_factory is MISSING:
            arguments.append(_describe(given, depth - 1))
        elif each.name != "span" and given not in (each.default, NO_ATTRS):
            arguments.append(f"{each.name}={_describe(given, depth - 1)}")
    return f"{type(value).__name__}({', '.join(arguments)})"


@_node
class Expr(_Syntax):
    span: Span | None = field(default=None, kw_only=True)

    def operands(self) -> tuple[Expr, ...]:
        return ()

    def blocks(self) -> tuple[Expr, ...]:
        return ()

    def children(self) -> tuple[Expr, ...]:
        return self.operands() + self.blocks()

    def with_children(self, children: Sequence[Expr]) -> Expr:
        """A node like this one over other children, given in the order of `children()`."""
        return self


@_node
class Var(Expr):
    """`name` is without the `%`. It is only a hint for printing, and may be empty."""

    name: str
    annotation: Type | None = None


@_node
class Global(Expr):
    """`name` is without the `@`."""

    name: str


@_node
class Constant(Expr):
    value: Tensor

    def __post_init__(self) -> None:
        if not isinstance(self.value, np.ndarray) or self.value.flags.writeable:
            frozen = np.array(self.value, order="C")
            frozen.flags.writeable = False
            object.__setattr__(self, "value", frozen)


@_node
class Let(Expr):
    var: Var
    value: Expr
    body: Expr

    def operands(self) -> tuple[Expr, ...]:
        return self.value, self.body

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Let(self.var, children[0], children[1], span=self.span)


@_node
class Function(Expr):
    params: tuple[Var, ...]
    body: Expr
    result_type: Type | None = None
    type_params: tuple[str, ...] = ()
    attrs: Attrs = field(default_factory=lambda: NO_ATTRS)

    def blocks(self) -> tuple[Expr, ...]:
        return (self.body,)

    def with_children(self, children: Sequence[Expr]) -> Function:
        return Function(
            self.params, children[0], self.result_type, self.type_params, self.attrs, span=self.span
        )


@_node
class Call(Expr):
    callee: Expr
    args: tuple[Expr, ...]

    def operands(self) -> tuple[Expr, ...]:
        return (*self.args, self.callee)

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Call(children[-1], tuple(children[:-1]), span=self.span)


@_node
class OpCall(Expr):
    """A call of an operator. `attrs` holds the attributes as written; `Module.attrs_of` adds the defaults."""

    op: str
    args: tuple[Expr, ...]
    attrs: Attrs = field(default_factory=lambda: NO_ATTRS)

    def operands(self) -> tuple[Expr, ...]:
        return self.args

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return OpCall(self.op, tuple(children), self.attrs, span=self.span)


@_node
class If(Expr):
    condition: Expr
    then: Expr
    otherwise: Expr

    def operands(self) -> tuple[Expr, ...]:
        return (self.condition,)

    def blocks(self) -> tuple[Expr, ...]:
        return self.then, self.otherwise

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return If(children[0], children[1], children[2], span=self.span)


@_node
class Tuple(Expr):
    fields: tuple[Expr, ...]

    def operands(self) -> tuple[Expr, ...]:
        return self.fields

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Tuple(tuple(children), span=self.span)


@_node
class Projection(Expr):
    operand: Expr
    index: int

    def operands(self) -> tuple[Expr, ...]:
        return (self.operand,)

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Projection(children[0], self.index, span=self.span)


@_node
class RefNew(Expr):
    value: Expr

    def operands(self) -> tuple[Expr, ...]:
        return (self.value,)

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return RefNew(children[0], span=self.span)


@_node
class RefRead(Expr):
    ref: Expr

    def operands(self) -> tuple[Expr, ...]:
        return (self.ref,)

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return RefRead(children[0], span=self.span)


@_node
class RefWrite(Expr):
    ref: Expr
    value: Expr

    def operands(self) -> tuple[Expr, ...]:
        return self.ref, self.value

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return RefWrite(children[0], children[1], span=self.span)


@_node
class Construct(Expr):
    """A constructor applied to all its fields."""

    constructor: str
    args: tuple[Expr, ...] = ()

    def operands(self) -> tuple[Expr, ...]:
        return self.args

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Construct(self.constructor, tuple(children), span=self.span)


@_node
class Wildcard(_Syntax):
    pass


@_node
class TuplePattern(_Syntax):
    fields: tuple[Pattern, ...]


@_node
class ConstructorPattern(_Syntax):
    constructor: str
    fields: tuple[Pattern, ...] = ()


Pattern: TypeAlias = Wildcard | Var | TuplePattern | ConstructorPattern


@_node
class Clause(_Syntax):
    pattern: Pattern
    body: Expr


@_node
class Match(Expr):
    """`complete` is false for `match?`."""

    scrutinee: Expr
    clauses: tuple[Clause, ...]
    complete: bool = True

    def operands(self) -> tuple[Expr, ...]:
        return (self.scrutinee,)

    def blocks(self) -> tuple[Expr, ...]:
        return tuple(clause.body for clause in self.clauses)

    def with_children(self, children: Sequence[Expr]) -> Expr:
        clauses = (Clause(old.pattern, body) for old, body in zip(self.clauses, children[1:], strict=True))
        return Match(children[0], tuple(clauses), self.complete, span=self.span)


# Leaves: evaluating one does nothing, so where it is evaluated does not matter.
ATOMS: Final = (Var, Global, Constant)


def pattern_vars(pattern: Pattern) -> list[Var]:
    """The variables that a pattern binds, left to right."""
    if isinstance(pattern, Var):
        return [pattern]
    if isinstance(pattern, Wildcard):
        return []
    return [var for part in pattern.fields for var in pattern_vars(part)]


def map_pattern_vars(pattern: Pattern, change: Callable[[Var], Pattern]) -> Pattern:
    if isinstance(pattern, Var):
        return change(pattern)
    if isinstance(pattern, Wildcard):
        return pattern
    return replace(pattern, fields=tuple(map_pattern_vars(part, change) for part in pattern.fields))


def binders(node: Expr) -> Sequence[Var]:
    """The variables that this node itself binds."""
    if isinstance(node, Let):
        return (node.var,)
    if isinstance(node, Function):
        return node.params
    if isinstance(node, Match):
        return [var for clause in node.clauses for var in pattern_vars(clause.pattern)]
    return ()


def with_binders(node: Expr, change: Callable[[Var], Var]) -> Expr:
    """The node with `change(var)` for each variable that it binds. Uses are left as they are."""
    if isinstance(node, Let):
        return Let(change(node.var), node.value, node.body, span=node.span)
    if isinstance(node, Function):
        return replace(node, params=tuple(map(change, node.params)))
    if isinstance(node, Match):
        clauses = (Clause(map_pattern_vars(each.pattern, change), each.body) for each in node.clauses)
        return replace(node, clauses=tuple(clauses))
    return node


def walk(root: Expr) -> list[Expr]:
    """Every node under `root` once, children before parents, in the order of first use."""
    order: list[Expr] = []
    seen = {root}
    path: list[tuple[Expr, Iterator[Expr]]] = [(root, iter(root.children()))]
    while path:
        node, unvisited = path[-1]
        for child in unvisited:
            if child in seen:
                continue
            seen.add(child)
            if isinstance(child, ATOMS):
                order.append(child)
            else:
                path.append((child, iter(child.children())))
                break
        else:
            path.pop()
            order.append(node)
    return order


def rewrite(
    root: Expr, rule: Callable[[Expr], Expr], *, on_copy: Callable[[Expr, Expr], None] | None = None
) -> Expr:
    """Apply `rule` bottom-up, once to each node, after its children were rewritten. Sharing is kept.

    A node whose children changed is copied first, and `on_copy(copy, node)` is told of that.
    """
    new: dict[Expr, Expr] = {}
    for node in walk(root):
        children = node.children()
        rewritten = tuple([new[child] for child in children])
        current = node if rewritten == children else node.with_children(rewritten)
        if on_copy and current is not node:
            on_copy(current, node)
        new[node] = rule(current)
    return new[root]


def free_vars(root: Expr) -> list[Var]:
    """The variables used under `root` and not bound there, in the order of first use."""
    nodes = walk(root)
    bound = {var for node in nodes for var in binders(node)}
    return [node for node in nodes if isinstance(node, Var) and node not in bound]
