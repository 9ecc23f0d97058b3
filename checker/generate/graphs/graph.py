"""A graph of operator calls that can be edited, and the program that it stands for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, Final

from ....spec.module import MAIN, Module
from ....spec.substitution import fresh_copy
from ....spec.syntax import Constant, Expr, Function, Let, OpCall, Projection, Tuple, Var
from ....spec.types import FLOATS, Tensor, TensorType, Type
from ..options import Options
from ..scope import Typed

# The kinds of node that are not operator calls. No operator's name has a space.
INPUT: Final = "an input"
CONSTANT: Final = "a constant"
TUPLE: Final = "a tuple"
FIELD: Final = "a field"

MAX_CALLS: Final = 12
MAX_ELEMENTS: Final = 400


@dataclass(frozen=True)
class Interests:
    """Operators, numbers, and names or values of attributes, to draw far more often than others.

    If they `are_tested`, a pass has just looked for them in vain, and little else is drawn.
    """

    operators: tuple[str, ...] = ()
    numbers: tuple[float, ...] = ()
    words: tuple[str | tuple[int, ...], ...] = ()
    are_tested: bool = False


@dataclass(eq=False, slots=True)
class Node:
    """Until the graph is fitted, `type`, `attrs` and `value` are preferences, and None is no preference.

    Fitting may not change what is `pinned`: a leaf's "type", or the attribute of that name.
    """

    op: str
    operands: list[Node] = field(default_factory=list)
    attrs: dict[str, Any] | None = None
    type: Type | None = None
    value: Tensor | None = None
    pinned: str = ""

    @property
    def is_leaf(self) -> bool:
        return self.op in (INPUT, CONSTANT)

    @property
    def is_call(self) -> bool:
        return self.op not in (INPUT, CONSTANT, TUPLE, FIELD)

    @property
    def tensor_type(self) -> TensorType:
        assert isinstance(self.type, TensorType)
        return self.type

    def copy(self) -> Node:
        """A node like this one, over the same operands."""
        return Node(self.op, self.operands[:], self.attrs, self.type, self.value)


@dataclass
class Graph:
    """With `uses_lets`, each call is bound by a let instead of being nested in its consumer."""

    outputs: list[Node]
    uses_lets: bool = False

    def nodes(self) -> list[Node]:
        """Every node once, operands first. A graph has few calls, so this may recurse."""
        order: dict[Node, None] = {}

        def visit(node: Node) -> None:
            if node not in order:
                for operand in node.operands:
                    visit(operand)
                order[node] = None

        for output in self.outputs:
            visit(output)
        return list(order)

    def calls(self) -> list[Node]:
        return [node for node in self.nodes() if node.is_call]

    def use_counts(self) -> Counter[Node]:
        return Counter(each for node in self.nodes() for each in node.operands) + Counter(self.outputs)

    def has_gradient(self) -> bool:
        """Whether it takes floats and gives floats."""
        inputs = [node for node in self.nodes() if node.op == INPUT]
        return all(
            any(getattr(each.type, "dtype", "") in FLOATS for each in side)
            for side in (inputs, self.outputs[:1])
        )

    def copy(self) -> Graph:
        copies: dict[Node, Node] = {}
        for node in self.nodes():
            copies[node] = node.copy()
            copies[node].pinned = node.pinned
            copies[node].operands = [copies[each] for each in node.operands]
        return replace(self, outputs=[copies[each] for each in self.outputs])

    def replace_uses(self, old: Node, new: Node) -> None:
        """Make every use of `old` so far a use of `new`, which may itself use `old`."""
        for node in self.nodes():
            node.operands = [new if each is old else each for each in node.operands]
        self.outputs = [new if each is old else each for each in self.outputs]


def to_expressions(
    graph: Graph, make_input: Callable[[Type], Expr], use: Callable[[Node, Expr], Expr]
) -> list[Typed]:
    """The outputs of a fitted graph. `use(node, expression)` gives what its consumers use for a node."""
    made: dict[Node, Expr] = {}
    for node in graph.nodes():
        assert node.type is not None
        operands = tuple(made[each] for each in node.operands)
        if node.op == INPUT:
            made[node] = make_input(node.type)
        elif node.op == CONSTANT:
            assert node.value is not None
            made[node] = Constant(node.value)
        elif node.op == TUPLE:
            made[node] = Tuple(operands)
        elif node.op == FIELD:
            made[node] = use(node, Projection(operands[0], (node.attrs or {})["index"]))
        else:
            made[node] = use(node, OpCall(node.op, operands, MappingProxyType(node.attrs or {})))
    return [Typed(made[each], each.type) for each in graph.outputs if each.type is not None]


def to_module(graph: Graph, options: Options) -> Module:
    """A fitted graph as a program, which uses lets and shared nodes only if the options allow them."""
    features = options.usable_features
    uses = graph.use_counts()
    params: list[Var] = []
    lets: list[tuple[Var, Expr]] = []

    def make_input(type_: Type) -> Expr:
        params.append(Var(f"x{len(params)}", type_))
        return params[-1]

    def use(node: Node, value: Expr) -> Expr:
        if "let" in features and (graph.uses_lets or (uses[node] > 1 and "sharing" not in features)):
            lets.append((Var(f"v{len(lets)}"), value))
            return lets[-1][0]
        return value if "sharing" in features else value.with_children([*map(fresh_copy, value.children())])

    outputs = [each.expr for each in to_expressions(graph, make_input, use)]
    body = Tuple(tuple(outputs)) if len(outputs) > 1 and "tuples" in features else outputs[0]
    for var, value in reversed(lets):
        body = Let(var, value, body)
    return Module({MAIN: Function(tuple(params), body)}, operators=options.table)
