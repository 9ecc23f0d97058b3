"""Typed ANF, the form in which passes work.

- Every block is a chain of lets that ends in an atom, and no compound node is shared. The order of the
  lets is the order of evaluation, so removing one moves nothing else.
- Every operand is a variable or a constant. A global stands only as a callee or as a let's value.
- Every variable and every function result is annotated.
- A let's annotation is exactly its value's type. The exception is a size check: `let %y: T = atom`, where
  the two types differ in a `?`.

`lower` makes this form, and `restore.py` turns it back into a readable program.

Where a shared node goes is worked out here and not taken from `spec/sharing.py`: the interpreter uses
that, and must be able to check the passes independently.
"""

from __future__ import annotations

from collections.abc import Mapping

from ..spec.module import Module
from ..spec.syntax import (
    ATOMS,
    Call,
    Constant,
    Expr,
    Function,
    Global,
    Let,
    Match,
    Var,
    free_vars,
    walk,
    with_binders,
)
from ..spec.trampoline import Step, run
from ..spec.types import Type
from .blocks import TEMPORARY, LetList, type_of


def lower(module: Module) -> Module:
    """The module in typed ANF. A let of a variable is substituted, and stays behind unused."""
    return Lowering.of_module(module)


class Scope(LetList):
    def __init__(self, parent: Scope | None) -> None:
        super().__init__()
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0

    def common_ancestor(self, other: Scope) -> Scope:
        inner, outer = self, other
        while inner is not outer:
            inner, outer = (inner, outer) if inner.depth >= outer.depth else (outer, inner)
            assert inner.parent is not None
            inner = inner.parent
        return inner


class Lowering:
    """Visits nodes in the order of evaluation, and appends each to the scope that encloses all its uses."""

    def __init__(self, definition: Function, types: Mapping[Expr, Type], has_sharing: bool) -> None:
        self.definition = definition
        self.types = types
        self.top = Scope(None)
        self.scopes: dict[tuple[Expr, int], Scope] = {}
        self.homes: dict[Expr, Scope] = {definition: self.top}
        self.previous_uses: dict[Expr, Scope] = {}
        self.atoms: dict[Expr, Expr] = {}
        if has_sharing:
            self.find_homes()

    @classmethod
    def of_module(cls, module: Module, atoms: dict[Expr, Expr] | None = None) -> Module:
        """`atoms`, if given, is filled with the atom that stands for each node."""
        typing, functions = module.typing, {}
        for name, function in module.functions.items():
            lowering = cls(function, typing.types, bool(typing.sharing[name].shared))
            functions[name] = run(lowering.function(function, lowering.top))
            if atoms is not None:
                atoms |= lowering.atoms
        return module.with_functions(functions)

    def find_homes(self) -> None:
        for node in reversed(walk(self.definition)):
            if not isinstance(node, ATOMS):
                home = self.homes[node]
                for operand in node.operands():
                    self.note_use(operand, home)
                for index, block in enumerate(node.blocks()):
                    self.note_use(block, self.scope(node, index, home))

    def note_use(self, node: Expr, scope: Scope) -> None:
        """The ancestor of all uses is the outermost of the ancestors of each use and the one before it."""
        if node in self.homes:
            ancestor = self.previous_uses[node].common_ancestor(scope)
            self.homes[node] = min(self.homes[node], ancestor, key=lambda each: each.depth)
        elif not isinstance(node, ATOMS):
            self.homes[node] = scope
        self.previous_uses[node] = scope

    def scope(self, node: Expr, index: int, parent: Scope) -> Scope:
        if (node, index) not in self.scopes:
            self.scopes[node, index] = Scope(parent)
        return self.scopes[node, index]

    def atom(self, node: Expr, used_in: Scope, name: str = TEMPORARY) -> Step[Expr] | Expr:
        if node in self.atoms:
            return self.atoms[node]
        if isinstance(node, Constant):
            return node
        if isinstance(node, Global):
            return used_in.bind(node, self.types[node], name)
        home = self.homes.get(node, used_in)
        return self.let(node, home) if isinstance(node, Let) else self.compound(node, home, name)

    def compound(self, node: Expr, home: Scope, name: str) -> Step[Expr]:
        value = yield self.value(node, home)
        self.atoms[node] = home.append(Var(name, self.types[node], span=node.span), value)
        return self.atoms[node]

    def value(self, node: Expr, home: Scope) -> Step[Expr]:
        if isinstance(node, Function):
            function: Function = yield self.function(node, home)
            return function
        children = []
        for operand in node.args if isinstance(node, Call) else node.operands():
            children.append((yield self.atom(operand, home)))
        if isinstance(node, Call):
            callee = node.callee
            children.append(callee if isinstance(callee, Global) else (yield self.atom(callee, home)))
        template = with_binders(node, self.declare) if isinstance(node, Match) else node
        for index, block in enumerate(node.blocks()):
            children.append((yield self.block(block, self.scope(node, index, home))))
        return template.with_children(children)

    def block(self, block: Expr, scope: Scope) -> Step[Expr]:
        return scope.finish((yield self.atom(block, scope)))

    def function(self, node: Function, home: Scope) -> Step[Function]:
        params = tuple(map(self.declare, node.params))
        body = yield self.block(node.body, self.scope(node, 0, home))
        return Function(
            params, body, self.types[node].parts[-1], node.type_params, node.attrs, span=node.span
        )

    def let(self, node: Let, home: Scope) -> Step[Expr]:
        var, value = node.var, node.value
        is_new = not isinstance(value, Var | Constant | Let) and value not in self.atoms
        is_exact = self.types[value] == self.types[var]
        if is_new and isinstance(value, Function) and (is_exact or var in free_vars(value)):
            atom = yield self.recursive_function(var, value, self.homes.get(value, home))
        else:
            atom = yield self.atom(value, home, var.name if is_exact else TEMPORARY)
        declared = self.declare(var)
        if type_of(atom) != declared.annotation or isinstance(atom, Constant):
            home.append(declared, atom)
        else:
            self.atoms[var] = atom
            if not is_new:
                home.append(declared, atom)
        self.atoms[node] = yield self.atom(node.body, home)
        return self.atoms[node]

    def recursive_function(self, var: Var, node: Function, home: Scope) -> Step[Expr]:
        itself = Var(var.name, self.types[node], span=var.span)
        self.atoms[var] = self.scope(node, 0, home).coerce(itself, self.types[var])
        self.atoms[node] = home.append(itself, (yield self.function(node, home)))
        return itself

    def declare(self, var: Var) -> Var:
        typed = self.atoms[var] = Var(var.name, self.types[var], span=var.span)
        return typed
