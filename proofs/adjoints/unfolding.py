"""An expression over tensors, as a graph of formulas."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...interp.leaves import leaves, map_leaves
from ...spec.formulas import Formula, formulas, has_formula
from ...spec.operators import Expansion, Operator, Settings
from ...spec.operators.decomposition import graph_of
from ...spec.operators.formula import Output, Scalar, variables
from ...spec.operators.terms import Builder
from ...spec.syntax import OpCall, Var
from ...spec.types import Size, TensorType, Type
from ..equivalence.logic import NOTHING
from ..equivalence.tensors.nodes import Call, Node
from ..equivalence.values import Symbolic
from .tracing import traced_elements


def constant(value: Any) -> Node:
    return Node(value, value.dtype.name, value.shape, (), is_finite=True)


def unknown(type_: Type) -> Any:
    """A node that may be any tensor of the type, or a tuple of such nodes."""
    if not isinstance(type_, TensorType):
        return tuple(map(unknown, type_.parts))
    return Node(Symbolic(NOTHING, type_.dtype, type_.shape), type_.dtype, type_.shape, (), is_finite=True)


class Unfolder:
    """`calls` holds the nodes that have a formula. The builder types the calls of decompositions."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.calls: set[Node] = set()

    def constant(self, value: Any) -> Node:
        return constant(value)

    def defined(self, shape: Sequence[Size], element: Scalar, operands: Sequence[Node]) -> Node:
        """The tensor with this element at the index `variables("i", rank)`."""
        node: Node = unknown(TensorType(shape, element.dtype))
        output = Output(variables("i", len(shape)), tuple(shape), element.dtype, 0)
        node.call = Call(Formula(output, element, is_exact=False), operands)
        self.calls.add(node)
        return node

    def value(self, graph: Expansion, operands: Sequence[Any]) -> Any:
        def apply(node: OpCall, values: list[Any]) -> Any:
            operator, types = self.builder.operators[node.op], [graph.types[each] for each in node.args]
            return self.call(operator, operator.complete(node.attrs), types, graph.types[node], values)

        return graph.evaluate(operands, apply, self.constant)

    def call(
        self, operator: Operator, attrs: Settings, types: Sequence[Type], result: Type, values: Sequence[Any]
    ) -> Any:
        if operator.decomposition and not has_formula(operator):
            params = [Var(each.name) for each in operator.operands]
            term = operator.decomposition(attrs, *map(self.builder.term, params, types))
            return self.value(graph_of(params, term), values)
        nodes = leaves(tuple(values))
        is_known = all(isinstance(x, int) for each in leaves(unknown(result)) for x in each.shape)
        if is_known and all(each.is_constant and each.dtype != "float64" for each in nodes) and nodes:
            computed = operator.evaluate(attrs, map_leaves(lambda each: each.value, tuple(values)))
            return map_leaves(lambda each: constant(np.asarray(each)), computed)
        if has_formula(operator):
            elements = iter([each.element for each in formulas(operator, attrs, types, result)])
        else:
            elements = iter(traced_elements(operator, attrs, types))
        return map_leaves(lambda each: self.defined(each.shape, next(elements), nodes), unknown(result))
