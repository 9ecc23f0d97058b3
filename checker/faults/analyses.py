"""Wrong variants of the effect analysis."""

from __future__ import annotations

from dataclasses import replace

from ...passes.def_use import Block
from ...passes.effects import Effects
from ...spec.syntax import Call, Expr, If, Let, Match, Tuple


class UnknownCalleesArePure(Effects):
    def add_call(self, call: Call) -> None:
        if self.known_function(call.callee) is not None:
            super().add_call(call)


class OutsideIsPure(Effects):
    def takes_functions_from_outside(self) -> bool:
        return False


class RecursiveCallsArePure(Effects):
    """Assumes it of a call inside the function's own body, and never looks again."""

    def add_call(self, call: Call) -> None:
        callee = self.known_function(call.callee)
        if not any(
            use.user is call and use.block.function is callee for use in self.def_use.uses[call.callee]
        ):
            super().add_call(call)


class ElseIsPure(Effects):
    def add_block(self, block: Block) -> None:
        is_else = isinstance(block.owner, If) and _is_body(block, block.owner.otherwise)
        super().add_block(replace(block, owner=Tuple(())) if is_else else block)


class MatchIsPure(Effects):
    def add_block(self, block: Block) -> None:
        super().add_block(replace(block, owner=Tuple(())) if isinstance(block.owner, Match) else block)


def _is_body(block: Block, body: Expr) -> bool:
    return isinstance(body, Let) and bool(block.bindings) and block.bindings[0][0] is body.var
