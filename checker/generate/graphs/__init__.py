"""Small graphs of operator calls, which is what tensor rewrites match.

A graph is built and varied by the same edits. After each edit, `fitting` makes it well-typed again.
"""

from .drawing import Aim, new_graph, varied
from .extraction import extract, is_graph
from .graph import Graph, Interests, to_expressions, to_module
from .placement import placed

__all__ = [
    "Aim",
    "Graph",
    "Interests",
    "extract",
    "is_graph",
    "new_graph",
    "placed",
    "to_expressions",
    "to_module",
    "varied",
]
