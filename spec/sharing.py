"""Where a shared node is evaluated.

A node's home is the innermost block that encloses all its uses, and it is evaluated once per run of that
block: at its first use or, if sooner, just before an `fn`, `if` or `match` that uses it inside a block.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .syntax import ATOMS, Expr, Function, walk
from .trampoline import Step, run


@dataclass(frozen=True)
class Sharing:
    """`shared` gives, for each node but an atom that has more than one use, how deep its home is nested.

    `hoisted[node]` lists, in order, what is evaluated after the operands of an `fn`, `if` or `match` and
    before its blocks. A node stands in at most one list, and only if it was not evaluated earlier.
    """

    shared: Mapping[Expr, int]
    hoisted: Mapping[Expr, Sequence[Expr]]


class _Block:
    __slots__ = ("depth", "open_construct", "parent")

    def __init__(self, parent: _Block | None) -> None:
        self.parent: _Block = parent or self
        self.depth: int = parent.depth + 1 if parent else 0
        self.open_construct: Expr | None = None


def analyse_sharing(function: Function) -> Sharing:
    used: set[Expr] = set()
    shared: set[Expr] = set()
    pending: list[Expr] = [function]
    while pending:
        for child in pending.pop().children():
            if child in used:
                shared.add(child)
            elif not isinstance(child, ATOMS):
                used.add(child)
                pending.append(child)
    if not shared:
        return Sharing({}, {})
    hoisting = _Hoisting([node for node in walk(function) if not isinstance(node, ATOMS)])
    depths = {node: hoisting.home[node].depth for node in shared}
    run(hoisting.visit(function, hoisting.home[function]))
    return Sharing(depths, hoisting.hoisted)


def _enclosing(first: _Block, second: _Block) -> _Block:
    while first is not second:
        if first.depth < second.depth:
            first, second = second, first
        first = first.parent
    return first


class _Hoisting:
    def __init__(self, nodes: Sequence[Expr]) -> None:
        self.home = {nodes[-1]: _Block(None)}
        self.latest_use: dict[Expr, _Block] = {}
        self.inner: dict[Expr, list[_Block]] = {}
        self.hoisted: dict[Expr, list[Expr]] = {}
        for node in reversed(nodes):
            self.place_children(node)

    def place_children(self, node: Expr) -> None:
        here = self.home[node]
        uses = [(operand, here) for operand in node.operands()]
        if bodies := node.blocks():
            self.inner[node] = [_Block(here) for _ in bodies]
            uses += zip(bodies, self.inner[node], strict=True)
        for child, block in uses:
            if not isinstance(child, ATOMS):
                # Successive uses are close to each other, though they may be far below the home.
                around_both = _enclosing(self.latest_use.get(child, block), block)
                self.latest_use[child] = block
                if around_both.depth <= self.home.get(child, block).depth:
                    self.home[child] = around_both

    def visit(self, node: Expr, used_in: _Block) -> Step[None]:
        """Visit nodes in the order of first use. Taking a node out of `home` marks it as visited."""
        here = self.home.pop(node)
        waiting = here.open_construct
        if here is not used_in and waiting is not None:
            self.hoisted.setdefault(waiting, []).append(node)
        for operand in node.operands():
            if operand in self.home:
                yield self.visit(operand, here)
        here.open_construct = node
        for body, block in zip(node.blocks(), self.inner.get(node, ()), strict=True):
            if body in self.home:
                yield self.visit(body, block)
        here.open_construct = waiting
