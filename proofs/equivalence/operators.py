"""Operators on symbolic tensors: run on constants, exact on scalars, and otherwise uninterpreted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Final, NamedTuple

import numpy as np

from ...interp.kernels import bytes_needed, call_kernel, type_of_operand
from ...interp.leaves import leaves, map_leaves
from ...interp.values import Value
from ...spec.errors import Trap, TypeCheckError
from ...spec.limits import MAX_TENSOR_BYTES
from ...spec.operators import OPERATORS, Operator, Settings
from ...spec.operators.intrinsics import UNKNOWN_FUNCTION
from ...spec.syntax import OpCall
from ...spec.types import ANY, FLOATS, HAS_ANY, TensorType, TupleType, Type
from .logic import BOOL, INT, TRUE, GaveUp, Term, Theory, both, negation
from .ranges import Ranges
from .scalars import Scalar, exact_result
from .sizes import Sizes
from .values import Symbolic, is_concrete, size_term, symbolic, tensor_sort

_MOST_REMEMBERED_RUNS: Final = 200


class Call(NamedTuple):
    """An operator with its attributes. `key` is equal for two calls that compute the same function."""

    operator: Operator
    attrs: Settings
    key: Hashable

    @property
    def is_built_in(self) -> bool:
        """Only a built-in entry's traits and `may_trap` are tested against its kernel, and so trusted."""
        known = OPERATORS.get(self.operator.name)
        return known is not None and _meaning(known) == _meaning(self.operator)


def _meaning(operator: Operator) -> tuple[object, ...]:
    return operator.kernel, operator.relation, operator.may_trap, operator.traits


class Operators:
    """Models operator calls. Both programs share it, so that results on constants are known to both."""

    def __init__(self, theory: Theory) -> None:
        self.theory = theory
        self.sizes = Sizes()
        self._ranges = Ranges()
        self._uninterpreted: set[Hashable] = set()
        self._runs: defaultdict[Hashable, list[tuple[Call, Sequence[Value], Value]]] = defaultdict(list)

    def note_inputs(self, inputs: Value) -> None:
        """Called with the arguments of @main before a program is run."""

    def describe(self, operator: Operator, node: OpCall, operands: Sequence[Value]) -> Call:
        attrs = operator.settings(node.attrs)
        grouping = tuple(len(each) if isinstance(each, tuple) else None for each in operands)
        dtypes = tuple(str(each.dtype) for each in leaves(tuple(operands)))
        key = operator.kernel, operator.relation, repr(sorted(vars(attrs).items())), grouping, dtypes
        return Call(operator, attrs, key)

    def apply(self, operator: Operator, node: OpCall, operands: Sequence[Value]) -> tuple[Term, Value]:
        """The condition under which the call does not trap, and its result. Raises `Trap` if it must."""
        call = self.describe(operator, node, operands)
        if call.is_built_in:
            traits = operator.traits
            if operator.name == "require" and not is_concrete(operands[0]):
                return operands[0].term, ()
            if traits.elementwise and traits.keeps_order and not traits.converts and len(operands) == 1:
                return TRUE, operands[0]
            operands = [zeros_for(x) if at in traits.type_only else x for at, x in enumerate(operands)]
        # The kernel of `unknown` is only one of the functions that it stands for.
        if operator.name == UNKNOWN_FUNCTION or not is_concrete(tuple(operands)):
            return self._on_terms(call, tuple(operands))
        result = call_kernel(operator, node, operands, None)
        if len(self._runs[call.key]) < _MOST_REMEMBERED_RUNS:
            self._runs[call.key].append((call, operands, result))
        return TRUE, result

    def assert_constant_results(self) -> None:
        """Tell the theory what the uninterpreted operators gave when they were run on constants."""
        for key in [key for key in self._runs if key in self._uninterpreted]:
            for call, operands, result in self._runs.pop(key):
                succeeds, modelled = self._on_terms(call, tuple(operands))
                pairs = zip(leaves(modelled), leaves(result), strict=True)
                self.theory.know(both(succeeds, *(symbolic(x).term == symbolic(y).term for x, y in pairs)))

    def _on_terms(self, call: Call, operands: tuple[Value, ...]) -> tuple[Term, Value]:
        types = tuple(map(type_of_value, operands))
        tensors = [symbolic(each) for each in leaves(operands)]
        known = not any(each.contains & HAS_ANY for each in types)
        try:
            result = call.operator.result_type(call.attrs, types)
        except TypeCheckError as error:
            if known:
                raise Trap(error.message) from None
            raise GaveUp(f"a call is not modelled on these ? sizes: {error.message}") from None
        on_scalars = isinstance(result, TensorType) and not result.rank and not any(x.shape for x in tensors)
        exact = on_scalars and call.is_built_in and not any(isinstance(each, tuple) for each in operands)
        if exact and (found := self._on_integers(call, tensors, result)):
            return found
        self._uninterpreted.add(call.key)
        conditions = []
        if not call.is_built_in or call.operator.may_trap(call.attrs, *types):
            conditions.append(self.theory.apply((call.key, "succeeds"), [x.term for x in tensors], BOOL))
        if not known:
            conditions.append(self._accepts_sizes(call, operands))
        value = self._result(call, tensors, result, (), exact)
        if exact and tensors[0].dtype in FLOATS:
            self._ranges.note(call.operator.name, operands, value)
            if self._ranges.refutes(call.operator.name, operands):
                self.theory.know(negation(value.term))
                value = np.array(False)
        return both(*conditions), value

    def _accepts_sizes(self, call: Call, operands: Sequence[Value]) -> Term:
        tensors = [symbolic(each) for each in leaves(tuple(operands))]
        sizes = _sizes(tensors)
        self.theory.know(both(*(size >= 0 for size in sizes)))
        if typed := self.sizes.typed(call.operator, call.attrs, operands):
            return self.sizes.all_hold(typed.constraints)
        return self.theory.apply((call.key, "accepts", _ranks(tensors)), sizes, BOOL)

    def _on_integers(
        self, call: Call, tensors: Sequence[Symbolic], result: Type
    ) -> tuple[Term, Value] | None:
        assert isinstance(result, TensorType)
        if result.dtype in FLOATS or any(each.dtype in FLOATS for each in tensors):
            return None
        scalars = [Scalar(each.term, each.dtype) for each in tensors]
        term = exact_result(call.operator.name, call.attrs, scalars, result.dtype)
        if term is None:
            return None
        succeeds = tensors[1].term != 0 if call.operator.traits.divides else TRUE
        return succeeds, Symbolic(term, result.dtype, ())

    def _result(
        self, call: Call, leaves: Sequence[Symbolic], type_: Type, place: tuple[int, ...], exact: bool
    ) -> Value:
        if not isinstance(type_, TensorType):
            parts = enumerate(type_.parts)
            return tuple(self._result(call, leaves, part, (*place, index), False) for index, part in parts)
        dtype = type_.dtype

        def meaning(*terms: Term) -> Term | None:
            scalars = [Scalar(term, leaf.dtype) for term, leaf in zip(terms, leaves, strict=True)]
            return exact_result(call.operator.name, call.attrs, scalars, dtype)

        args, sort = [each.term for each in leaves], tensor_sort(dtype, type_.rank)
        term = self.theory.apply((call.key, place), args, sort, meaning if exact else None)
        shape = (
            self.theory.apply(("size", axis), [term], INT) if size is ANY else int(size)
            for axis, size in enumerate(type_.shape)
        )
        return Symbolic(term, dtype, tuple(shape))


def _ranks(leaves: Sequence[Symbolic]) -> tuple[int, ...]:
    return tuple(len(each.shape) for each in leaves)


def _sizes(leaves: Sequence[Symbolic]) -> list[Term]:
    return [size_term(size) for each in leaves for size in each.shape]


def type_of_value(value: Value) -> Type:
    if isinstance(value, tuple):
        return TupleType(map(type_of_value, value))
    if isinstance(value, Symbolic):
        return TensorType((size if isinstance(size, int) else ANY for size in value.shape), value.dtype)
    return type_of_operand(value)


def zeros_for(operand: Value) -> Value:
    """A constant in place of an operand whose elements do not matter, if one can be made."""
    type_ = type_of_value(operand)
    if type_.contains & HAS_ANY or bytes_needed(type_) > MAX_TENSOR_BYTES:
        return operand
    return map_leaves(lambda tensor: np.zeros(tensor.shape, tensor.dtype), operand)
