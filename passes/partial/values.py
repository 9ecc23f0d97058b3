"""What the partial evaluator knows about a value, and the residual blocks that it writes to.

A dynamic value is a residual `Var`, and a known tensor is a `Constant`. The other static values exist only
in the evaluator until residual code needs them. They are then bound at the end of their `home`: the block
in which they were made, which is still open because evaluation is inside it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from ...spec.syntax import Constant, Expr, Function, Var
from ...spec.types import Type, substitute
from ..blocks import LetList, type_of


class StaticStore:
    """What one residual function knows about the references that exist at run time.

    A fact holds while the block in which it was learnt is open. References that the evaluator allocated are
    distinct from each other, but a dynamic one may be any of them.
    """

    def __init__(self) -> None:
        self.allocated: dict[Partial, tuple[Partial, Scope]] = {}
        self.dynamic: dict[Partial, tuple[Partial, Scope]] = {}

    def lookup(self, ref: Partial) -> Partial | None:
        fact = self._facts(ref).get(ref)
        return fact[0] if fact and fact[1].is_open else None

    def learn(self, ref: Partial, contents: Partial, scope: Scope) -> None:
        self._facts(ref)[ref] = contents, scope

    def write(self, ref: Partial, contents: Partial, scope: Scope) -> None:
        self.dynamic.clear()
        if not isinstance(ref, StaticRef):
            self.allocated.clear()
        self.learn(ref, contents, scope)

    def forget(self) -> None:
        self.allocated.clear()
        self.dynamic.clear()

    def _facts(self, ref: Partial) -> dict[Partial, tuple[Partial, Scope]]:
        return self.allocated if isinstance(ref, StaticRef) else self.dynamic


class Scope(LetList):
    """A residual block. The blocks of one residual function share a `store`."""

    def __init__(self, store: StaticStore) -> None:
        super().__init__()
        self.store = store
        self.is_open = True
        self.is_reifying = False
        self.unwritten: list[StaticRef] = []


class Environment(dict[Expr, "Partial"]):
    """The variables of one call, and what its type parameters stand for."""

    __slots__ = ("parent", "type_arguments")

    def __init__(self, parent: Environment | None, type_arguments: Mapping[str, Type]) -> None:
        self.parent = parent
        self.type_arguments = type_arguments

    def __missing__(self, atom: Expr) -> Partial:
        if isinstance(atom, Constant):
            return atom
        outer = self.parent
        while outer is not None and atom not in outer:
            outer = outer.parent
        assert outer is not None
        return self.setdefault(atom, outer[atom])

    def type_of(self, var: Expr) -> Type:
        return substitute(type_of(var), self.type_arguments)


@dataclass(eq=False, slots=True)
class Static:
    type: Type
    name: str
    home: Scope
    residual: Var | None = field(default=None, kw_only=True)


@dataclass(eq=False, slots=True)
class StaticTuple(Static):
    fields: list[Partial]


@dataclass(eq=False, slots=True)
class StaticData(Static):
    constructor: str
    fields: list[Partial]


@dataclass(eq=False, slots=True)
class StaticRef(Static):
    """Once it has a `residual`, `contents` is frozen, and the `StaticStore` takes over."""

    initial: Partial
    contents: Partial


@dataclass(eq=False, slots=True)
class StaticFunction(Static):
    """A closure, or the global `global_name`."""

    function: Function
    environment: Environment
    global_name: str | None = None


Partial: TypeAlias = Var | Constant | Static


def type_of_partial(value: Partial) -> Type:
    return value.type if isinstance(value, Static) else type_of(value)
