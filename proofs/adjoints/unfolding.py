"""An expression over small tensors, as a term for each element of its value."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from ...interp.leaves import leaves, map_leaves, with_leaves
from ...spec.formulas import formulas, has_formula
from ...spec.operators import Expansion, Operator, Settings
from ...spec.syntax import OpCall
from ...spec.types import TensorType, Type
from ..equivalence.logic import NOTHING, GaveUp
from ..equivalence.tensors.elements import Budget, Element, Elements, can_unfold
from ..equivalence.tensors.nodes import Call, Node
from ..equivalence.values import Symbolic


def _constant(value: Any) -> Node:
    return Node(value, value.dtype.name, value.shape, (), is_finite=True)


def unknown(type_: Type) -> Any:
    """A node that may be any tensor of the type, or a tuple of such nodes."""
    if not isinstance(type_, TensorType):
        return tuple(map(unknown, type_.parts))
    return Node(Symbolic(NOTHING, type_.dtype, type_.shape), type_.dtype, type_.shape, (), is_finite=True)


class Unfolder:
    def __init__(self, operators: Mapping[str, Operator], budget: Budget) -> None:
        self.operators = operators
        self._opened: set[Node] = set()
        self.elements = Elements(self._opened, budget, reals=True)

    def value(self, graph: Expansion, operands: Sequence[Any]) -> Any:
        def apply(node: OpCall, values: list[Any]) -> Any:
            operator, types = self.operators[node.op], [graph.types[each] for each in node.args]
            return self._call(operator, operator.settings(node.attrs), types, values)

        return graph.evaluate(operands, apply, _constant)

    def flattened(self, value: Any) -> list[Element]:
        """The elements of every tensor in the value, in row-major order."""
        return [self.elements.at(node, index) for node in leaves(value) for index in np.ndindex(node.shape)]

    def _call(self, operator: Operator, attrs: Settings, types: Sequence[Type], values: list[Any]) -> Any:
        for at in operator.traits.type_only:
            values[at] = map_leaves(lambda each: _constant(np.zeros(each.shape, each.dtype)), values[at])
        nodes = leaves(tuple(values))
        if all(each.is_constant for each in nodes):
            return map_leaves(
                _constant, operator.evaluate(attrs, map_leaves(lambda x: x.value, tuple(values)))
            )
        result = unknown(operator.result_type(attrs, tuple(types)))
        found = formulas(operator, attrs, types) if has_formula(operator) else []
        if found and all(map(can_unfold, found)):
            for node, formula in zip(leaves(result), found, strict=True):
                node.call = Call(formula, nodes)
                self._opened.add(node)
        else:
            self._move(operator, attrs, values, result)
        return result

    def _move(self, operator: Operator, attrs: Settings, values: Sequence[Any], result: Node) -> None:
        """Find what an index map with constant indices does, by running it on the elements' numbers."""
        moved = tuple(values[at] for at in operator.traits.moves)
        others = [each for at, each in enumerate(values) if at not in operator.traits.moves]
        if not all(each.is_constant for each in leaves(tuple(others))):
            raise GaveUp(f"the rule calls {operator.name}, which has no formula")
        numbers = count(1)
        numbered = (np.fromiter(numbers, float, math.prod(x.shape)).reshape(x.shape) for x in leaves(moved))
        given = dict(zip(operator.traits.moves, with_leaves(moved, numbered), strict=True))
        origins = operator.evaluate(attrs, [given.get(at, x.value) for at, x in enumerate(values)])
        sources = [self.elements.number(np.zeros((), result.dtype)), *self.flattened(moved)]
        for index in np.ndindex(result.shape):
            self.elements.define(result, index, sources[int(origins[index])])
