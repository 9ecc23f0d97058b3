"""An index of a module in typed ANF: its blocks, and where each variable is bound and used."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ..spec.module import Module
from ..spec.syntax import ATOMS, Expr, Function, Var
from .blocks import Binding, unroll


@dataclass(eq=False, slots=True)
class Block:
    """`owner` is the `fn`, `if` or `match` that the block is part of, and `function` the innermost `fn`."""

    owner: Expr
    function: Function
    parent: Block | None
    bindings: list[Binding]
    result: Expr


class Use(NamedTuple):
    """`user` is the value that has the variable as an operand; None for a block's result or a bare atom."""

    block: Block
    user: Expr | None


class DefUse:
    """`blocks` lists each block before those inside it. `recursive` holds the local recursive functions."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.blocks: list[Block] = []
        self.values: dict[Expr, Expr] = {}
        self.homes: dict[Expr, Block] = {}
        self.uses: defaultdict[Expr, list[Use]] = defaultdict(list)
        self.recursive: set[Expr] = set()
        for function in module.functions.values():
            self._visit(function)

    def bindings(self) -> Iterator[Binding]:
        return (binding for block in self.blocks for binding in block.bindings)

    def is_used_in_own_function(self, var: Var) -> bool:
        """Whether some use is not inside a closure, which may run many times for one run of the binding."""
        return any(use.block.function is self.homes[var].function for use in self.uses[var])

    def _visit(self, definition: Function) -> None:
        being_defined: set[Expr] = set()
        pending: list[tuple[Var | None, Block | None]] = [(None, _block(definition, definition.body, None))]
        while pending:
            name, block = pending.pop()
            if block is None:
                being_defined.discard(name)
                continue
            if name is not None:
                being_defined.add(name)
                pending.append((name, None))
            self._index(block, being_defined)
            for var, value in reversed(block.bindings):
                for body in value.blocks():
                    pending.append((var if isinstance(value, Function) else None, _block(value, body, block)))

    def _index(self, block: Block, being_defined: set[Expr]) -> None:
        self.blocks.append(block)
        bare = Use(block, None)
        used = [(block.result, bare)]
        for var, value in block.bindings:
            self.values[var] = value
            self.homes[var] = block
            if isinstance(value, ATOMS):
                used.append((value, bare))
            else:
                use = Use(block, value)
                used += [(operand, use) for operand in value.operands()]
        for atom, use in used:
            self.uses[atom].append(use)
            if atom in being_defined:
                self.recursive.add(atom)


def _block(owner: Expr, body: Expr, parent: Block | None) -> Block:
    function = owner if isinstance(owner, Function) or parent is None else parent.function
    assert isinstance(function, Function)
    return Block(owner, function, parent, *unroll(body))
