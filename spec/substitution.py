"""Substituting for variables, copying with new variables, and counting uses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from .syntax import ATOMS, Expr, Var, binders, rewrite, walk, with_binders


def fresh_copy(root: Expr) -> Expr:
    """A copy in which every bound variable is new, so that it can stand beside the original.

    Every node but an atom is new too, so the copy is evaluated on its own. Free variables are kept.
    """
    renamed = {
        var: Var(var.name, var.annotation, span=var.span) for node in walk(root) for var in binders(node)
    }

    def copy(node: Expr) -> Expr:
        if isinstance(node, ATOMS):
            return renamed.get(node, node) if isinstance(node, Var) else node
        return with_binders(node.with_children(node.children()), renamed.__getitem__)

    return rewrite(root, copy)


def substitute(root: Expr, values: Mapping[Var, Expr]) -> Expr:
    """`root` with `values[var]` for each use of `var`. A value used twice becomes a shared node."""
    return rewrite(root, lambda node: values.get(node, node) if isinstance(node, Var) else node)


def count_uses(root: Expr) -> Counter[Expr]:
    """How often each node or variable is a child of a node under `root`. `root` itself counts once."""
    return Counter([root, *(child for node in walk(root) for child in node.children())])
