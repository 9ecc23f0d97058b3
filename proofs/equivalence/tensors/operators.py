"""The model of operators that also knows their results' sizes and their formulas."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress

from ....interp.kernels import call_kernel
from ....interp.leaves import leaves, map_leaves, with_leaves
from ....interp.values import Value
from ....spec.errors import TypeCheckError
from ....spec.formulas import has_formula
from ....spec.operators import OPERATORS, Operator, expand
from ....spec.operators.sizes import UNKNOWN, SizeNeeded
from ....spec.syntax import OpCall
from ....spec.types import FLOATS, TensorType, TupleType
from ..logic import BOOL, TRUE, Term, Theory, both
from ..operators import Call, Operators, type_of_value, zeros_for
from ..size_values import SizeValues
from ..sizes import Sizes, Typed
from ..values import Symbolic, is_concrete, size_term, symbolic
from .graph import TensorGraph


class OperatorsWithFormulas(Operators):
    """With a graph, a call gives an earlier tensor in place of its result, if the two are proved equal."""

    def __init__(self, theory: Theory, sizes: Sizes, graph: TensorGraph | None) -> None:
        super().__init__(theory)
        self.sizes = sizes
        self.graph = graph
        self._values = SizeValues(sizes)

    def note_inputs(self, inputs: Value) -> None:
        if self.graph:
            tensors = (each for each in leaves(inputs) if isinstance(each, Symbolic))
            self.graph.inputs |= {each.term.get_id(): each for each in tensors}

    def describe(self, operator: Operator, node: OpCall, operands: Sequence[Value]) -> Call:
        # A term that stands for another may come from a path that is not taken, where its operands have other
        # shapes. With the shapes in its name it still means what it was proved to.
        call = super().describe(operator, node, operands)
        return call._replace(key=(call.key, tuple(map(type_of_value, operands))))

    def apply(self, operator: Operator, node: OpCall, operands: Sequence[Value]) -> tuple[Term, Value]:
        operands = map_leaves(self._with_plainest_shape, tuple(operands))
        call = self.describe(operator, node, operands)
        if not call.is_built_in:
            return super().apply(operator, node, operands)
        if (
            operator.decomposition
            and not is_concrete(operands)
            and (expanded := self._composite(call, operands))
        ):
            return expanded
        succeeds, result = super().apply(operator, node, operands)
        if is_concrete(result):
            return succeeds, map_leaves(self.graph.constant, result) if self.graph else result
        if any(result is each for each in operands):
            return succeeds, result
        typed = self._typed(call, operands)
        self.sizes.note_premises(
            result, [*self.sizes.premises(operands), *(typed.constraints if typed else ())]
        )
        if typed is None:
            return succeeds, result
        result = self._with_sizes(result, typed)
        elements = self._values.result(operator, call.attrs, operands, result)
        if elements is not None and all(isinstance(each, int) for each in elements.flat):
            return TRUE, elements.astype(result.dtype)
        if elements is not None and result.dtype == "bool" and not result.shape:
            result = Symbolic(self.sizes.term(elements.item()), "bool", ())
        elif self.graph and has_formula(operator):
            result = self.graph.result(operator, call.attrs, operands, result)
        if elements is not None:
            self._values.note(result, elements)
            return TRUE, result
        does_not_trap = self._does_not_trap(call, node, operands, result)
        if does_not_trap is not None:
            succeeds = both(self.sizes.all_hold(typed.constraints), does_not_trap)
        return succeeds, result

    def _with_plainest_shape(self, tensor: Value) -> Value:
        if not isinstance(tensor, Symbolic) or _is_static(tensor):
            return tensor
        return self.sizes.with_shape(tensor, map(self.sizes.of, tensor.shape))

    def _typed(self, call: Call, operands: Sequence[Value]) -> Typed | None:
        if call.operator.name != "dyn.zeros":
            return self.sizes.typed(call.operator, call.attrs, operands)
        if (shape := self._values.of(operands[0])) is None:
            return None
        constraints = [size >= 0 for size in shape]
        if any(each is False for each in constraints):
            return None
        return Typed([each for each in constraints if each is not True], TensorType(shape, call.attrs.dtype))

    def _with_sizes(self, result: Value, typed: Typed) -> Value:
        """The result with the relation's expression for each size that its own type leaves open."""
        types = typed.result.parts if isinstance(typed.result, TupleType) else [typed.result]
        tensors = []
        for tensor, type_ in zip(leaves(result), types, strict=True):
            assert isinstance(type_, TensorType)
            pairs = zip(tensor.shape, type_.shape, strict=True)
            shape = (self.sizes.of(x) if isinstance(x, int) or y is UNKNOWN else y for x, y in pairs)
            tensors.append(self.sizes.with_shape(tensor, shape))
        return with_leaves(result, tensors)

    def _does_not_trap(
        self, call: Call, node: OpCall, operands: Sequence[Value], result: Value
    ) -> Term | None:
        """A closer model than an unknown function of all operands, for a call whose constraints hold."""
        operator, traits = call.operator, call.operator.traits
        if operator.name == "dyn.zeros" or not operator.may_trap(call.attrs, *map(type_of_value, operands)):
            return TRUE
        if traits.divides and result.dtype not in FLOATS and result.shape and _is_static(tuple(operands)):
            return self._has_no_zero(operands[1]) if math.prod(operands[0].shape) else TRUE
        if not traits.moves:
            return None
        # Whether an index map traps does not depend on the elements that it moves.
        blanked = tuple(zeros_for(x) if at in traits.moves else x for at, x in enumerate(operands))
        if is_concrete(blanked):
            call_kernel(operator, node, blanked, None)
            return TRUE
        others = leaves(tuple(x for at, x in enumerate(operands) if at not in traits.moves))
        sizes = [size_term(size) for each in leaves(tuple(operands)) for size in each.shape]
        return self.theory.apply((call.key, "in range"), [*(symbolic(x).term for x in others), *sizes], BOOL)

    def _composite(self, call: Call, operands: Sequence[Value]) -> tuple[Term, Value] | None:
        """The call by its decomposition, unless that needs to know a size."""
        types = tuple(map(type_of_value, operands))
        with suppress(SizeNeeded, TypeCheckError):
            call.operator.result_type(call.attrs, types)
            expansion = expand(OPERATORS, call.operator.name, call.attrs, types)
            conditions = [TRUE if _is_static(tuple(operands)) else self._accepts_sizes(call, operands)]

            def apply(node: OpCall, values: list[Value]) -> Value:
                succeeds, value = self.apply(OPERATORS[node.op], node, values)
                conditions.append(succeeds)
                return value

            result = expansion.evaluate(operands, apply)
            return both(*conditions), result
        return None

    def _has_no_zero(self, tensor: Value) -> Term:
        for node in (OpCall("cast", (), {"dtype": "bool"}), OpCall("all", (), {})):
            _, tensor = self.apply(OPERATORS[node.op], node, [tensor])
        return symbolic(tensor).term


def _is_static(value: Value) -> bool:
    return all(isinstance(size, int) for each in leaves(value) for size in each.shape)
