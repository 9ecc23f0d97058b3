"""A-normal form: every intermediate value has a name, and the lets spell out the order of evaluation."""

from __future__ import annotations

from ..spec.module import Module
from ..spec.syntax import ATOMS, Expr, Let, walk
from .definition import Pass
from .restore import inline_lets
from .typed_anf import lower


def to_anf(module: Module) -> Module:
    return inline_lets(lower(module), (), keep_tails=True)


def check_anf(module: Module) -> str | None:
    for name, function in module.functions.items():
        seen: set[Expr] = set()
        for node in walk(function):
            if problem := _problem(node):
                return f"in @{name}, {problem}"
            for child in node.children():
                if child in seen and not isinstance(child, ATOMS):
                    return f"in @{name}, a {type(child).__name__} is shared"
                seen.add(child)
    return None


def _problem(node: Expr) -> str | None:
    if isinstance(node, Let):
        if isinstance(node.value, Let):
            return f"the value of %{node.var.name} is another let"
    elif not all(isinstance(operand, ATOMS) for operand in node.operands()):
        return f"a {type(node).__name__} has an operand that is not an atom"
    tails = (node.body,) if isinstance(node, Let) else node.blocks()
    if not all(isinstance(tail, (Let, *ATOMS)) for tail in tails):
        return "a block does not end in an atom"
    return None


ANF = Pass("anf", "Name every intermediate value, in the order of evaluation.", to_anf, check_anf)
