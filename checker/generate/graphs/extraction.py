"""Cut a graph of calls out of any program, such as a user's model."""

from __future__ import annotations

import math
from collections.abc import Collection
from functools import lru_cache
from typing import Final

from ....spec.module import Module
from ....spec.operators.choices import Choices
from ....spec.syntax import Constant, Expr, Let, OpCall, Projection, Tuple, walk
from ....spec.types import TensorType, Type
from ..options import Options
from .graph import CONSTANT, FIELD, INPUT, MAX_CALLS, MAX_ELEMENTS, TUPLE, Graph, Node

_SMALL_SIZES: Final = (2, 3, 4)


class _Dataflow:
    """A module's operator calls, and which of them feed each other through lets, tuples and projections."""

    def __init__(self, module: Module) -> None:
        nodes = [node for function in module.functions.values() for node in walk(function)]
        self.values: dict[Expr, Expr] = {node.var: node.value for node in nodes if isinstance(node, Let)}
        self.calls = [node for node in nodes if isinstance(node, OpCall)]
        self.neighbours: dict[OpCall, list[OpCall]] = {call: [] for call in self.calls}
        for call in self.calls:
            for producer in self._producers(call):
                self.neighbours[call].append(producer)
                self.neighbours[producer].append(call)

    def definition(self, node: Expr) -> Expr:
        while node in self.values or isinstance(node, Let):
            node = node.body if isinstance(node, Let) else self.values[node]
        return node

    def _producers(self, call: OpCall) -> list[OpCall]:
        found = [self.definition(each) for each in call.args]
        for kind in (Tuple, Projection):
            found += [
                self.definition(each) for node in found if isinstance(node, kind) for each in node.operands()
            ]
        return [each for each in found if isinstance(each, OpCall)]


_dataflow = lru_cache(maxsize=1024)(_Dataflow)


def extract(module: Module, choices: Choices, options: Options, near: Collection[str] = ()) -> Graph | None:
    """All the calls of a small graph, or a few connected ones of any other program, around one of `near`.

    The result still has to be fitted. It is None if the module has no call that the options allow.
    """
    flow = _dataflow(module)
    usable = [call for call in flow.calls if call.op in options.usable_operators]
    if not usable:
        return None
    if len(flow.calls) <= MAX_CALLS and is_graph(module):
        return _Cut(module, flow, usable).graph()
    wanted = [call for call in usable if call.op in near]
    chosen = [choices.pick(wanted if wanted and not choices.chance(20) else usable)]
    for _ in range(choices.integer(1, 5)):
        adjacent = [each for call in chosen for each in flow.neighbours[call][:MAX_CALLS]]
        if frontier := [
            each for each in adjacent if each not in chosen and each.op in options.usable_operators
        ]:
            chosen.append(choices.pick(frontier))
    return _Cut(module, flow, chosen).graph()


@lru_cache(maxsize=1024)
def is_graph(module: Module) -> bool:
    """Whether the module is one function of operator calls on tensors, without control flow or effects."""
    nodes = walk(module.main.body)
    is_plain = all(
        not node.children() or isinstance(node, OpCall | Let | Tuple | Projection) for node in nodes
    )
    return is_plain and len(module.functions) == 1


class _Cut:
    """The chosen calls as a graph. What else they use becomes an input, and large sizes become small."""

    def __init__(self, module: Module, flow: _Dataflow, calls: list[OpCall]) -> None:
        self.type_of = module.typing.type_of
        self.flow = flow
        self.calls = calls
        self.nodes: dict[Expr, Node] = {}

    def graph(self) -> Graph:
        calls = [self._node(each) for each in self.calls]
        used = {each for node in self.nodes.values() for each in node.operands}
        self._make_small([node for node in self.nodes.values() if node.is_leaf and node.type])
        return Graph([each for each in calls if each not in used], uses_lets=bool(self.flow.values))

    def _node(self, expr: Expr) -> Node:
        expr = self.flow.definition(expr)
        if expr not in self.nodes:
            self.nodes[expr] = self._new_node(expr, self.type_of(expr))
        return self.nodes[expr]

    def _new_node(self, expr: Expr, type_: Type) -> Node:
        if isinstance(expr, OpCall) and expr in self.calls:
            return Node(expr.op, [*map(self._node, expr.args)], dict(expr.attrs))
        if isinstance(expr, Tuple):
            return Node(TUPLE, [*map(self._node, expr.fields)])
        if isinstance(expr, Projection) and self.flow.definition(expr.operand) in self.calls:
            return Node(FIELD, [self._node(expr.operand)], {"index": expr.index})
        if isinstance(expr, Constant):
            return Node(CONSTANT, type=type_, value=expr.value)
        if isinstance(type_, TensorType):
            return Node(INPUT, type=type_)
        return Node(TUPLE, [Node(INPUT) for _ in type_.parts])

    @staticmethod
    def _make_small(leaves: list[Node]) -> None:
        """Equal sizes stay equal. A `?` or a 0 becomes 2."""
        shapes = [
            [size if isinstance(size, int) and size else 2 for size in each.tensor_type.shape]
            for each in leaves
        ]
        is_large = any(math.prod(each) > MAX_ELEMENTS for each in shapes)
        large = sorted({size for shape in shapes for size in shape if is_large and size > _SMALL_SIZES[-1]})
        small = {size: _SMALL_SIZES[at % len(_SMALL_SIZES)] for at, size in enumerate(large)}
        for leaf, shape in zip(leaves, shapes, strict=True):
            leaf.type = TensorType((small.get(size, size) for size in shape), leaf.tensor_type.dtype)
