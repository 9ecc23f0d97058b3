"""The call graph: which globals mention which."""

from __future__ import annotations

from collections.abc import Iterable

import networkx as nx

from .module import MAIN, Module
from .syntax import Global, walk


class CallGraph:
    def __init__(self, module: Module) -> None:
        self.graph: nx.DiGraph[str] = nx.DiGraph()
        self.graph.add_nodes_from(module.functions)
        for name, function in module.functions.items():
            mentioned = (node.name for node in walk(function) if isinstance(node, Global))
            self.graph.add_edges_from((name, other) for other in mentioned if other in module.functions)

    def groups(self) -> list[list[str]]:
        """The recursion groups, each after all those that it mentions."""
        # Tarjan's algorithm, which networkx uses, finishes a group only after its successors.
        return [sorted(group) for group in nx.strongly_connected_components(self.graph)]

    def recursive(self) -> set[str]:
        groups = [
            group for group in self.groups() if len(group) > 1 or self.graph.has_edge(group[0], group[0])
        ]
        return {name for group in groups for name in group}

    def reachable(self, roots: Iterable[str]) -> set[str]:
        return {name for layer in nx.bfs_layers(self.graph, list(roots)) for name in layer}

    def entry_points(self) -> set[str]:
        """@main, and every global that it cannot reach: those can only be there for other callers."""
        names = set(self.graph)
        return names - self.reachable([MAIN]) | {MAIN} if MAIN in names else names
