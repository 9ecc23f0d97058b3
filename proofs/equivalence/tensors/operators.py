"""The model of operators that also knows their formulas."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ....interp.leaves import leaves
from ....interp.values import Value
from ....spec.formulas import has_formula
from ....spec.operators import OPERATORS, Operator, expand
from ....spec.syntax import OpCall
from ....spec.types import FLOATS
from ..logic import TRUE, Term, Theory, both
from ..operators import Call, Operators, type_of_value
from ..values import Symbolic, is_concrete, symbolic
from .graph import TensorGraph


class OperatorsWithFormulas(Operators):
    """A call on known shapes gives an earlier tensor in place of its result, if the two are proved equal."""

    def __init__(self, theory: Theory, graph: TensorGraph) -> None:
        super().__init__(theory)
        self.graph = graph

    def note_inputs(self, inputs: Value) -> None:
        tensors = (each for each in leaves(inputs) if isinstance(each, Symbolic))
        self.graph.inputs |= {each.term.get_id(): each for each in tensors}

    def describe(self, operator: Operator, node: OpCall, operands: Sequence[Value]) -> Call:
        # A term that stands for another may come from a path that is not taken, where its operands have other
        # shapes. With the shapes in its name it still means what it was proved to.
        call = super().describe(operator, node, operands)
        return call._replace(key=(call.key, tuple(map(type_of_value, operands))))

    def apply(self, operator: Operator, node: OpCall, operands: Sequence[Value]) -> tuple[Term, Value]:
        call, operands = self.describe(operator, node, operands), tuple(operands)
        has_known_shapes = all(isinstance(size, int) for each in leaves(operands) for size in each.shape)
        if not call.is_built_in or not has_known_shapes or is_concrete(operands):
            return super().apply(operator, node, operands)
        if OPERATORS[operator.name].decomposition:
            return self._composite(call, operands)
        succeeds, result = super().apply(operator, node, operands)
        if not has_formula(operator) or is_concrete(result):
            return succeeds, result
        if operator.traits.divides and result.dtype not in FLOATS and result.shape:
            succeeds = self._has_no_zero(operands[1]) if math.prod(operands[0].shape) else TRUE
        types = tuple(map(type_of_value, operands))
        return succeeds, self.graph.result(operator, call.attrs, types, operands, result)

    def _composite(self, call: Call, operands: Sequence[Value]) -> tuple[Term, Value]:
        conditions = []

        def apply(node: OpCall, values: list[Value]) -> Value:
            succeeds, value = self.apply(OPERATORS[node.op], node, values)
            conditions.append(succeeds)
            return value

        types = tuple(map(type_of_value, operands))
        result = expand(OPERATORS, call.operator.name, call.attrs, types).evaluate(operands, apply)
        return both(*conditions), result

    def _has_no_zero(self, tensor: Value) -> Term:
        for node in (OpCall("cast", (), {"dtype": "bool"}), OpCall("all", (), {})):
            _, tensor = self.apply(OPERATORS[node.op], node, [tensor])
        return symbolic(tensor).term
