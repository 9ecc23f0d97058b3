"""The wording of type errors: which node is at fault, and how it got its type."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import islice

from ..errors import TypeCheckError
from ..syntax import Constant, Expr, Function, Global, Let, OpCall, Tuple, Var
from ..types import TupleType, Type
from .unify import Mismatch, Unifier, resolve

_LEVELS = 4
_LINES = 14
_NAMED_NODE = re.compile(r"\s*(%\S+ = )")


class TypeErrors:
    """Builds type errors, with notes that trace where each type came from."""

    def __init__(self, types: Mapping[Expr, Type], definitions: Mapping[Expr, Expr]) -> None:
        self.types = types
        self.definitions = definitions

    def mismatch(self, what: str, expected: Type, node: Expr, at: Expr, rule: str) -> TypeCheckError:
        """The error for `node`, a child of `at`, which does not have the expected type."""
        what, expected, node = self._narrow(what, resolve(expected), node)
        message = f"{what} should be {expected}, but is {resolve(self.types[node])}"
        # A variable's span is its binder's, which is not where it was misused.
        span = at.span if isinstance(node, Var) else node.span or at.span
        return TypeCheckError(message, span, rule=rule, notes=self.history(node))

    def history(self, node: Expr) -> list[str]:
        lines = list(islice(self._origins(node, 1, set()), _LINES))
        return ["where the types come from:", *lines] if len(lines) > 1 else []

    def _narrow(self, what: str, expected: Type, node: Expr) -> tuple[str, Type, Expr]:
        while isinstance(node, Let):
            node = node.body
        if (
            isinstance(node, Tuple)
            and isinstance(expected, TupleType)
            and len(node.fields) == len(expected.parts)
        ):
            for index, (field, wanted) in enumerate(zip(node.fields, expected.parts, strict=True)):
                try:
                    Unifier().unify(wanted, self.types[field])
                except Mismatch:
                    return self._narrow(f"field {index} of {what}", wanted, field)
        return what, expected, node

    def _origins(self, node: Expr, level: int, shown: set[Expr]) -> Iterator[str]:
        if node in shown or level > _LEVELS:
            return
        shown.add(node)
        found = f"  has type {resolve(self.types[node])}" if node in self.types else ""
        place = f"line {node.span.line}: " if node.span else ""
        yield f"{'  ' * level}{place}{_describe(node)}{found}"
        source = self.definitions.get(node, node)
        for operand in (source.body,) if isinstance(source, Let) else source.operands():
            yield from self._origins(operand, level + 1, shown)


def _describe(node: Expr) -> str:
    match node:
        case Var(name):
            return f"%{name}"
        case Global(name):
            return f"@{name}"
        case Constant():
            return "a constant"
    if node.span:
        line, index = node.span.excerpt()
        if _NAMED_NODE.fullmatch(line[:index]) and not isinstance(node, Function):
            return re.sub(r"\s*/\*.*?(\*/|$)", "", line).strip().rstrip(";")
    return f"{node.op}(...)" if isinstance(node, OpCall) else f"a {type(node).__name__} expression"
