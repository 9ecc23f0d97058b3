"""Add writes to a log, so that the result shows in which order and how often nodes are evaluated.

A tick folds a number of its own into a log, in a way that does not commute with other ticks. It mentions
nothing but the log, so it can go anywhere in a finished body, and one tick node can be used in many places.
"""

from __future__ import annotations

from typing import Final

from ...spec.syntax import Call, Expr, Let, Projection, RefNew, RefRead, RefWrite, Tuple, Var, walk
from ...spec.types import TensorType
from .builder import Builder
from .calls import call, number
from .scope import Typed

_MAX_TICKS: Final = 7


class Trace:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        dtypes = tuple(builder.options.dtypes)
        self.type = TensorType((), "int32" if "int32" in dtypes else dtypes[0])
        self.log = Var("log")
        self.ticks = 0
        self.shared: list[Expr] = []
        self.own: set[Expr] = set()

    def tick(self) -> Expr:
        self.ticks += 1
        mark, old = number(self.ticks**2, self.type.dtype), Typed(RefRead(self.log), self.type)
        if self.builder.choices.chance(30):
            old = call(self.builder, "multiply", old, number(3, self.type.dtype)) or old
        return RefWrite(self.log, (call(self.builder, "subtract", mark, old) or mark).expr)

    def closing(self, result: Expr) -> Expr:
        """@main's result with the log. The shared ticks get a use here, outside every block."""
        if self.builder.may("sharing", 80):
            self.shared = [self.tick(), self.tick()]
            for tick in (self.tick(), *self.shared[self.builder.choices.chance(25) :]):
                self.own.update(walk(tick))
                self.builder.let(Var(self.builder.name("u")), tick)
        closed = Tuple((result, RefRead(self.log)))
        self.own.update((closed, closed.fields[1]))
        return closed

    def scattered(self, body: Expr) -> Expr:
        """The body with ticks in the children of a few nodes. Rare kinds of node get their fair share."""
        nodes = walk(body)
        by_kind: dict[type, list[Expr]] = {}
        for node in nodes:
            if node.children() and not isinstance(node, Let) and node not in self.own:
                by_kind.setdefault(type(node), []).append(node)
        kinds, choices = list(by_kind.values()), self.builder.choices
        count = min(len(kinds), choices.integer(1, 4))
        sites = {choices.pick(kinds.pop(choices.integer(0, len(kinds) - 1))) for _ in range(count)}
        new: dict[Expr, Expr] = {}
        for node in nodes:
            children = tuple([new[child] for child in node.children()])
            if node in sites and self.ticks < _MAX_TICKS:
                children = self._ticked(node, children)
            new[node] = node if children == node.children() else node.with_children(children)
        return Let(self.log, RefNew(number(0, self.type.dtype).expr), new[body])

    def _ticked(self, node: Expr, children: tuple[Expr, ...]) -> tuple[Expr, ...]:
        """Ticks in the last few children, or in any one of them."""
        choices, last = self.builder.choices, len(children) - 1
        chosen = [choices.integer(0, last)] if choices.chance(25) else range(max(last - 2, 0), last + 1)
        shared = self.shared[:] if choices.chance(75 if node.blocks() else 15) else []
        ticked = list(children)
        for at in reversed(chosen):
            tick = shared.pop() if shared else self.tick()
            is_callee = isinstance(node, Call) and at == last
            if not is_callee and choices.chance(25):
                ticked[at] = Projection(Tuple((tick, children[at])), 1)
            else:
                ticked[at] = Let(Var(self.builder.name("u")), tick, children[at])
        return tuple(ticked)
