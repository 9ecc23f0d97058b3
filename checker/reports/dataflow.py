"""A function's dataflow graph as SVG: values flow downwards, and a let is drawn as its value's label."""

from __future__ import annotations

from collections.abc import Hashable
from html import escape
from itertools import pairwise
from statistics import fmean
from typing import Final

import networkx as nx

from ...interp.display import show
from ...spec import syntax
from ...spec.syntax import Expr, Function, Let, Var, walk
from .text import printable

MAX_NODES: Final = 120

_ROW: Final = 54
_HEIGHT: Final = 24
_GAP: Final = 16
_CHARACTER: Final = 7.3
_LONGEST_LABEL: Final = 28
_SWEEPS: Final = 4

_KEYWORDS: Final = {
    syntax.RefNew: "ref",
    syntax.RefRead: "ref_read",
    syntax.RefWrite: "ref_write",
    syntax.Function: "fn",
}
_STYLES: Final = {
    **dict.fromkeys((syntax.RefNew, syntax.RefRead, syntax.RefWrite), "effect"),
    **dict.fromkeys((syntax.Var, syntax.Constant, syntax.Global), "source"),
    **dict.fromkeys((syntax.Function, syntax.Call, syntax.If, syntax.Match), "control"),
}


def draw(name: str, function: Function) -> str | None:
    """The function's graph as SVG, or None if it is too large to be readable."""
    nodes = walk(function)
    if len(nodes) > MAX_NODES:
        return None
    graph = _graph(name, nodes)
    rows, routes = _layers(graph)
    return _svg(graph, rows, routes, f"The dataflow graph of @{name}")


def _graph(name: str, nodes: list[Expr]) -> nx.DiGraph[Hashable]:
    lets = [node for node in nodes if isinstance(node, Let)]
    stands_for: dict[Expr, Expr] = {let: let.body for let in lets}
    # A function keeps a node for its name, or a recursive one would make a cycle.
    stands_for |= {let.var: let.value for let in lets if not isinstance(let.value, Function)}

    def source(node: Expr) -> Expr:
        for _ in stands_for:
            node = stands_for.get(node, node)
        return node

    names = {source(let.value): f"%{let.var.name} = " for let in reversed(lets) if let.var.name}
    graph: nx.DiGraph[Hashable] = nx.DiGraph()
    for node in nodes:
        if node not in stands_for:
            label = (
                f"@{name}"
                if node is nodes[-1]
                else names.get(node, "") * (type(node) is not Var) + _label(node)
            )
            label = printable(label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…")
            style = "result" if node is nodes[-1] else _STYLES.get(type(node), "pure")
            graph.add_node(node, label=label, style=style)
    edges = [(source(child), node) for node in nodes if node not in stands_for for child in node.children()]
    edges += [(let.value, let.var) for let in lets if let.var in graph]
    for start, end in edges:
        if not nx.has_path(graph, end, start):
            graph.add_edge(start, end)
    return graph


def _label(node: Expr) -> str:
    match node:
        case Var(name):
            return f"%{name}"
        case syntax.Global(name):
            return f"@{name}"
        case syntax.Constant(value):
            return show(value)
        case syntax.OpCall(name) | syntax.Construct(name):
            return name
        case syntax.Projection(_, index):
            return f".{index}"
    return _KEYWORDS.get(type(node), type(node).__name__.lower())


def _layers(graph: nx.DiGraph[Hashable]) -> tuple[list[list[Hashable]], list[list[Hashable]]]:
    """The nodes of each row, and each edge's route. A long edge has a waypoint in each row on its way."""
    depth = {node: row for row, nodes in enumerate(nx.topological_generations(graph)) for node in nodes}
    for node in graph:
        if not graph.in_degree(node) and graph.out_degree(node):
            depth[node] = min(depth[user] for user in graph.successors(node)) - 1
    rows: list[list[Hashable]] = [[] for _ in range(max(depth.values()) + 1)]
    for node in graph:
        rows[depth[node]].append(node)
    routes: list[list[Hashable]] = []
    for start, end in graph.edges:
        waypoints = [(start, row) for row in range(depth[start] + 1, depth[end])]
        for waypoint in waypoints:
            rows[waypoint[1]] += [] if waypoint in rows[waypoint[1]] else [waypoint]
        routes.append([start, *waypoints, end])
    _untangle(rows, nx.Graph(step for route in routes for step in pairwise(route)))
    return rows, routes


def _untangle(rows: list[list[Hashable]], links: nx.Graph[Hashable]) -> None:
    """Sort each row by the mean position of its neighbours, upwards and downwards in turn."""
    for sweep in range(_SWEEPS):
        for fixed, free in pairwise(rows if sweep % 2 else rows[::-1]):
            place = {node: (index + 0.5) / len(fixed) for index, node in enumerate(fixed)}
            pull = {node: [place[each] for each in links.adj.get(node, ()) if each in place] for node in free}
            free.sort(key={node: fmean(places or [1.0]) for node, places in pull.items()}.__getitem__)


def _svg(
    graph: nx.DiGraph[Hashable], rows: list[list[Hashable]], routes: list[list[Hashable]], title: str
) -> str:
    def width(node: Hashable) -> float:
        return len(graph.nodes[node]["label"]) * _CHARACTER + 16 if node in graph else 0

    spans = [sum(width(node) + _GAP for node in row) for row in rows]
    centre: dict[Hashable, tuple[float, float]] = {}
    for index, row in enumerate(rows):
        left = (max(spans) - spans[index] + _GAP) / 2
        for node in row:
            centre[node] = left + width(node) / 2, index * _ROW + _HEIGHT / 2 + 2
            left += width(node) + _GAP
    parts = [_edge([centre[node] for node in route]) for route in routes]
    for node, facts in graph.nodes(data=True):
        x, y = centre[node]
        box = f'x="{x - width(node) / 2:.0f}" y="{y - _HEIGHT / 2:.0f}" width="{width(node):.0f}"'
        parts.append(f'<rect class="{facts["style"]}" {box} height="{_HEIGHT}" rx="6"/>')
        parts.append(f'<text x="{x:.0f}" y="{y + 4:.0f}">{escape(facts["label"])}</text>')
    size = f'width="{max(spans):.0f}" height="{(len(rows) - 1) * _ROW + _HEIGHT + 4}"'
    return f'<svg {size} role="img" aria-label="{escape(printable(title))}">{"".join(parts)}</svg>'


def _edge(points: list[tuple[float, float]]) -> str:
    half, path = _HEIGHT / 2, f"M{points[0][0]:.0f},{points[0][1]:.0f}"
    for (x0, y0), (x1, y1) in pairwise(points):
        middle = (y0 + y1) / 2
        path += (
            f"V{y0 + half:.0f}C{x0:.0f},{middle:.0f} {x1:.0f},{middle - 4:.0f} {x1:.0f},{y1 - half - 4:.0f}"
        )
    x, y = points[-1]
    return f'<path class="edge" d="{path}"/><path class="tip" d="M{x:.0f},{y - half:.0f}l-3,-6h6z"/>'
