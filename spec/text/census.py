"""What the printer must know about a function before it writes the first line."""

from __future__ import annotations

from ..syntax import ATOMS, Constant, Expr, Function, If, Let, Match, Var, binders


class Census:
    """`uses` counts the parents of each node. `is_flat` holds in A-normal form: operands are atoms."""

    def __init__(self, function: Function) -> None:
        self.uses: dict[Expr, int] = {function: 1}
        self.variables: list[Var] = []
        self.constants: list[Constant] = []
        self.has_sharing = False
        self.is_flat = True
        pending: list[Expr] = [function]
        while pending:
            self._count_children(pending.pop(), pending)

    def _count_children(self, node: Expr, pending: list[Expr]) -> None:
        uses, children = self.uses, node.operands()
        if self.is_flat and not isinstance(node, Let):
            self.is_flat = all(isinstance(operand, ATOMS) for operand in children)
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
            elif isinstance(child, Constant):
                self.constants.append(child)
            else:
                pending.append(child)
