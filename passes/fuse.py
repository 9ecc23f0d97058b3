"""Groups operator calls into closed functions marked `Primitive=1`, each of which could be one kernel.

A call joins a group if all its uses are in that group, so no work is repeated. The group runs where its
last call stood. Operators read and write no references, so the others may wait until then.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Final

from ..spec.module import Module
from ..spec.operators import Fusion, OperatorTable
from ..spec.syntax import Call, Constant, Expr, Function, OpCall, Projection, Tuple, Var
from ..spec.trampoline import Step
from .blocks import Binding, LetList, Rewriter, signature_of, type_of
from .def_use import Block, DefUse
from .definition import Pass
from .restore import restore
from .typed_anf import lower

# A longer chain is cut, as in TVM, since compilers take superlinear time on one kernel.
MAX_GROUP_SIZE: Final = 256

_PRIMITIVE: Final = MappingProxyType({"Primitive": 1})


def is_primitive(value: Expr) -> bool:
    return isinstance(value, Function) and bool(value.attrs.get("Primitive"))


@dataclass(eq=False)
class Group:
    """`members` is in reverse order, so the first is the result."""

    block: Block
    members: list[Binding] = field(default_factory=list)
    has_anchor: bool = False


class Grouping:
    """Sweeps each block backwards, so that a call's uses are placed before it is."""

    def __init__(self, def_use: DefUse, operators: OperatorTable) -> None:
        self.def_use = def_use
        self.operators = operators
        self.groups: dict[Expr, Group] = {}
        # The members that may take in a producer, and those with only elementwise calls down to the result.
        self.open: set[Expr] = set()
        self.elementwise: set[Expr] = set()
        for block in unfused_blocks(def_use):
            for var, value in reversed(block.bindings):
                if value not in self.groups:
                    self.place(var, value, block)

    def place(self, var: Var, value: Expr, block: Block) -> None:
        members = [(var, value)]
        if isinstance(value, Projection) and (producer := self.sole_producer(value, block)):
            members.append(producer)
        last = members[-1][1]
        if not isinstance(last, OpCall | Tuple):
            return
        pattern = self.operators[last.op].traits.fusion if isinstance(last, OpCall) else Fusion.INJECTIVE
        users = [use.user for use in self.def_use.uses[var]]
        group = self.group_to_join(users, pattern, block)
        if group is None and isinstance(last, Tuple):
            return
        if pattern is Fusion.ELEMENTWISE and (group is None or self.elementwise.issuperset(users)):
            self.elementwise.add(last)
        if pattern not in (Fusion.ANCHOR, Fusion.OPAQUE):
            self.open.add(last)
        group = group or Group(block)
        group.has_anchor |= pattern is Fusion.ANCHOR
        group.members += members
        self.groups.update((node, group) for _, node in members)

    def sole_producer(self, projection: Projection, block: Block) -> Binding | None:
        """A call that gives a tuple, of which only this field is used, counts as giving the field."""
        packed = projection.operand
        value = self.def_use.values.get(packed)
        if isinstance(packed, Var) and isinstance(value, OpCall) and self.def_use.homes[packed] is block:
            return (packed, value) if len(self.def_use.uses[packed]) == 1 else None
        return None

    def group_to_join(self, users: list[Expr | None], pattern: Fusion, block: Block) -> Group | None:
        if pattern in (Fusion.REDUCTION, Fusion.OPAQUE) or not self.open.issuperset(users):
            return None
        groups = {self.groups[user] for user in users if user}
        if (
            len(groups) != 1
            or (group := groups.pop()).block is not block
            or len(group.members) >= MAX_GROUP_SIZE
        ):
            return None
        fits = pattern is not Fusion.ANCHOR or (not group.has_anchor and self.elementwise.issuperset(users))
        return group if fits else None


def unfused_blocks(def_use: DefUse) -> list[Block]:
    """The blocks that are not inside a primitive function."""
    inside: set[Block] = set()
    for block in def_use.blocks:
        if is_primitive(block.owner) or block.parent in inside:
            inside.add(block)
    return [block for block in def_use.blocks if block not in inside]


class Fuser(Rewriter):
    def __init__(self, groups: dict[Expr, Group]) -> None:
        super().__init__()
        self.groups = groups

    def binding(self, var: Var, value: Expr, out: LetList) -> Step[None]:
        group = self.groups.get(value)
        if group is None:
            out.append(var, (yield self.value(value)))
        elif group.members[0][0] is var:
            function, args = _outline(group)
            out.append(var, Call(out.bind(function, signature_of(function)), args, span=value.span))


def _outline(group: Group) -> tuple[Function, tuple[Expr, ...]]:
    """The group as a closed function, and its arguments. Scalar constants stay inside."""
    body = LetList()
    params: dict[Expr, Var] = {}
    inner: dict[Expr, Expr] = {}

    def operand(atom: Expr) -> Expr:
        if isinstance(atom, Constant) and atom.value.ndim == 0:
            return atom
        if atom not in inner:
            inner[atom] = params[atom] = Var(f"p{len(params)}", type_of(atom))
        return inner[atom]

    for var, value in reversed(group.members):
        inner[var] = body.bind(value.with_children(list(map(operand, value.operands()))), type_of(var))
    result = inner[group.members[0][0]]
    function = Function(tuple(params.values()), body.finish(result), type_of(result), attrs=_PRIMITIVE)
    return function, tuple(params)


def fuse(module: Module) -> Module:
    lowered = lower(module)
    fuser = Fuser(Grouping(DefUse(lowered), module.operators).groups)
    return restore(fuser.functions(lowered)) if fuser.groups else module


def check_fused(module: Module) -> str | None:
    for block in unfused_blocks(DefUse(lower(module))):
        for _, value in block.bindings:
            if isinstance(value, OpCall):
                return f"a call of {value.op} is outside every primitive function"
    return None


FUSE = Pass("fuse", "Group operator calls into functions marked Primitive=1.", fuse, check_fused)
