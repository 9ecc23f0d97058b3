"""The derivative of a graph of formulas in one direction, as a graph of formulas."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import add

from ...spec.operators.formula import Apply, Cases, Earlier, Input, Number, Read, Reduce, Scalar
from ...spec.types import FLOATS
from ..equivalence.logic import GaveUp
from ..equivalence.tensors.nodes import Node
from .derivative import slopes
from .unfolding import Unfolder


class Tangents:
    """`directions` has the tangent of each input. A tangent of None is zero."""

    def __init__(self, unfolder: Unfolder, directions: Mapping[Node, Node]) -> None:
        self.unfolder = unfolder
        self._known: dict[Node, Node | None] = {**directions}

    def of(self, node: Node) -> Node | None:
        if node not in self._known and node.call and node.dtype in FLOATS:
            formula, operands = node.call
            tangents = [self.of(each) for each in operands]
            element = _tangent(formula.element, tangents)
            read = [*operands, *(tangent or each for tangent, each in zip(tangents, operands, strict=True))]
            self._known[node] = self.unfolder.defined(node.shape, element, read) if element else None
        return self._known.get(node)


def _tangent(term: Scalar, tangents: Sequence[Node | None]) -> Scalar | None:
    """It reads the tangent of an operand at the operand's position plus the number of operands."""
    match term if term.dtype in FLOATS else None:
        case Read(_, Input(name, position, shape, dtype), index) if tangents[position]:
            return Input(name, position + len(tangents), shape, dtype)[index]
        case Apply(_, function, args):
            inner = [_tangent(each, tangents) for each in args]
            pairs = zip(slopes(function, args), inner, strict=True) if any(inner) else ()
            parts = [slope * each for slope, each in pairs if each]
            return reduce(add, parts) if parts else None
        case Cases(dtype, conditions, then, otherwise):
            first, second = (_tangent(each, tangents) or Number(dtype, 0) for each in (then, otherwise))
            return Cases(dtype, conditions, first, second)
        case Reduce(dtype, "add", body=body) as total:
            inner_body = _tangent(body, tangents)
            return inner_body and replace(total, body=inner_body, empty=Number(dtype, 0))
        case Reduce() | Earlier():
            raise GaveUp("only a sum is differentiated for every size")
    return None
