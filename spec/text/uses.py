"""How often each node of a function is used, which the printer needs before it writes the first line."""

from __future__ import annotations

from ..syntax import ATOMS, Constant, Expr, Function, If, Let, Match, Var, binders


class Uses:
    """`counts` gives the number of uses of each node. `has_sharing` ignores shared atoms."""

    def __init__(self, function: Function) -> None:
        self.counts: dict[Expr, int] = {function: 1}
        self.variables: list[Var] = []
        self.has_sharing = False
        pending: list[Expr] = [function]
        while pending:
            self._count_children(pending.pop(), pending)

    def _count_children(self, node: Expr, pending: list[Expr]) -> None:
        uses, children = self.counts, node.operands()
        if isinstance(node, (Let, Function, If, Match)):
            self.variables += binders(node)
            children += node.blocks()
        for child in children:
            if child in uses:
                uses[child] += 1
                self.has_sharing = self.has_sharing or not isinstance(child, ATOMS)
                continue
            uses[child] = 1
            if isinstance(child, Var):
                self.variables.append(child)
            elif not isinstance(child, Constant):
                pending.append(child)
