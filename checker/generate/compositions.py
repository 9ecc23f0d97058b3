"""A graph of operator calls inside a general program."""

from __future__ import annotations

from ...spec.syntax import Expr
from ...spec.types import Type
from .draft import Draft
from .graphs import Graph, Interests, new_graph, to_expressions
from .graphs.graph import Node


def bind_graph(draft: Draft, graph: Graph) -> None:
    """Its inputs are parameters, or values of the program around it."""

    def make_input(type_: Type) -> Expr:
        own = None if draft.choices.chance(15) else draft.new_input(type_)
        return own or draft.follow(draft.bind(draft.expression(type_, 1), type_, as_let=True))

    def use(node: Node, value: Expr) -> Expr:
        assert node.type is not None
        is_named = graph.uses_lets or ("sharing" not in draft.features and uses[node] > 1)
        return draft.follow(draft.bind(value, node.type, as_let=True)) if is_named else value

    uses = graph.use_counts()
    for output in to_expressions(graph, make_input, use):
        draft.bind(*output)


def bind_composition(draft: Draft, size: int) -> None:
    """A few connected calls of any operators."""
    _bind_new_graph(draft, Interests())


def _bind_new_graph(draft: Draft, interests: Interests) -> None:
    graph = new_graph(draft.choices, draft.options, interests)
    if graph and can_hold(draft, graph):
        bind_graph(draft, graph)


def can_hold(draft: Draft, graph: Graph) -> bool:
    """Whether the program's features allow the graph's tuples, and its values with several uses."""
    has_tuples = any(each.type and each.type.parts for each in graph.nodes())
    return "let" in draft.features and ("tuples" in draft.features or not has_tuples)
