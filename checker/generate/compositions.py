"""Graphs of operator calls inside a general program. Operators are chosen by their traits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache

from ...spec.operators import Operator
from ...spec.operators.traits import Fusion
from ...spec.syntax import Expr
from ...spec.types import Type
from .builder import Builder
from .graphs import Graph, Interests, new_graph, to_expressions
from .graphs.graph import Node
from .options import Options


def bind_graph(builder: Builder, graph: Graph) -> None:
    """Its inputs are parameters, or values of the program around it."""

    def make_input(type_: Type) -> Expr:
        own = None if builder.choices.chance(15) else builder.new_input(type_)
        return own or builder.follow(builder.bind(builder.expression(type_, 1), type_, as_let=True))

    def use(node: Node, value: Expr) -> Expr:
        assert node.type is not None
        is_named = graph.uses_lets or ("sharing" not in builder.features and uses[node] > 1)
        return builder.follow(builder.bind(value, node.type, as_let=True)) if is_named else value

    uses = graph.use_counts()
    for output in to_expressions(graph, make_input, use):
        builder.bind(*output)


def bind_composition(builder: Builder, size: int) -> None:
    """A few connected calls of any operators."""
    _bind_new_graph(builder, Interests())


def bind_identity(builder: Builder, size: int) -> None:
    """Arithmetic with zeros and ones, and calls that can leave their operand as it is."""
    _bind_new_graph(builder, Interests(_named(builder.options, _may_be_identity), (0, 1, 0, 1, -1)))


def bind_network(builder: Builder, size: int) -> None:
    """A convolution or a pooling, with the layers and reductions that are found around one."""
    first = _named(builder.options, _has_layout)
    _bind_new_graph(builder, Interests(_named(builder.options, _is_layer)), first)


def _bind_new_graph(builder: Builder, interests: Interests, first: Sequence[str] = ()) -> None:
    graph = new_graph(builder.choices, builder.options, interests, first)
    if graph and can_hold(builder, graph):
        bind_graph(builder, graph)


@lru_cache(maxsize=256)
def _named(options: Options, weight: Callable[[Operator], int]) -> tuple[str, ...]:
    """The names of the usable operators, each as often as its weight."""
    return tuple(name for name, each in options.usable_operators.items() for _ in range(weight(each)))


def _may_be_identity(operator: Operator) -> int:
    traits = operator.traits
    is_arithmetic = traits.elementwise and bool(traits.linear_in)
    return 4 * is_arithmetic + traits.keeps_order + bool(traits.type_only) + bool(traits.moves)


def _has_layout(operator: Operator) -> int:
    """Layers on images count for most, and convolutions for more than poolings."""
    layouts = [each.default for each in operator.attributes if each.name in ("layout", "data_layout")]
    return sum((1 + 3 * (each == "NCHW")) * (1 + 2 * operator.traits.bilinear) for each in layouts)


def _is_layer(operator: Operator) -> int:
    has_axis = any(each.name == "axis" for each in operator.attributes)
    per_channel = has_axis and len(operator.operands) > 1 and not operator.traits.moves
    reduces = operator.traits.fusion is Fusion.REDUCTION
    return (
        6 * per_channel
        + 2 * reduces
        + bool(_has_layout(operator))
        + 2 * bool(operator.traits.elementwise and operator.traits.linear_in)
    )


def can_hold(builder: Builder, graph: Graph) -> bool:
    """Whether the program's features allow the graph's tuples, and its values with several uses."""
    has_tuples = any(each.type and each.type.parts for each in graph.nodes())
    return "let" in builder.features and ("tuples" in builder.features or not has_tuples)
