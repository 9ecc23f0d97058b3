"""`memory.kill`, which frees a value and so means nothing, provided that no use of the variable follows."""

from __future__ import annotations

from collections.abc import Collection

from ..errors import ParseError
from ..syntax import Expr, Function, Let, Var
from ..trampoline import Step, run


def require_no_use_after_kill(function: Function, kills: Collection[Var]) -> None:
    """Each of `kills` is bound by the `let` that stands for one call, to the call's operand."""
    seen: set[Expr] = set()

    def visit(node: Expr, user: Expr, dead: frozenset[Expr]) -> Step[frozenset[Expr]]:
        """The variables that may be dead once `node` has run."""
        if isinstance(node, Var) and node in dead:
            raise ParseError(f"`%{node.name}` is used after `memory.kill` has freed it", user.span)
        if node in seen and not isinstance(node, Var):
            return dead
        seen.add(node)
        for operand in node.operands():
            dead = yield visit(operand, node, dead)
        if isinstance(node, Let) and node.var in kills:
            return dead | {node.value}
        before = dead
        for block in node.blocks():
            after = yield visit(block, node, before)
            dead = dead if isinstance(node, Function) else dead | after
        return dead

    run(visit(function, function, frozenset()))
