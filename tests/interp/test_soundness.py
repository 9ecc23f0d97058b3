"""S-Preservation and S-Progress, checked after each node of generated programs."""

from contextlib import suppress

import numpy as np
import pytest

import relayspec as rs
from relayspec.checker.generate import Options, example
from relayspec.checker.generate.inputs import Style, draw_inputs
from relayspec.interp.evaluator import Evaluator
from relayspec.interp.values import Closure, Data, Ref
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.syntax import RefNew
from relayspec.spec.types import ANY, HAS_PARAMETER, DataType, FunctionType, RefType, TensorType, TupleType


def have_one_erasure(first, second):
    """A type parameter passes here. Its values are checked where it is instantiated."""
    if any(each.contains & HAS_PARAMETER and not each.parts for each in (first, second)):
        return True
    if isinstance(first, TensorType) and isinstance(second, TensorType):
        return (first.dtype, first.rank) == (second.dtype, second.rank)
    same_form = len(first.parts) == len(second.parts) and first.with_parts(second.parts) == second
    return same_form and all(map(have_one_erasure, first.parts, second.parts))


class Checked(Evaluator):
    def __init__(self, module):
        super().__init__(module, fuel=60)
        self.store_typing = {}

    def eval_node(self, node, frame):
        value, type_ = (yield super().eval_node(node, frame)), self.typing.type_of(node)
        if isinstance(node, RefNew):
            self.store_typing[value] = type_.contents
        assert self.has_type(value, type_), "S-Value"
        assert all(self.has_type(ref.value, x, erased=True) for ref, x in self.store_typing.items()), (
            "S-Store"
        )
        return value

    def has_type(self, value, type_, erased=False):
        match type_:
            case TensorType(shape, dtype):
                fits = erased or all(size in (ANY, n) for size, n in zip(shape, value.shape, strict=False))
                return (
                    isinstance(value, np.ndarray)
                    and (value.dtype, value.ndim) == (dtype, len(shape))
                    and fits
                )
            case TupleType(fields):
                return isinstance(value, tuple) and self.have_types(value, fields, erased)
            case DataType():
                fields = isinstance(value, Data) and self.module.field_types(type_, value.constructor)
                return isinstance(value, Data) and self.have_types(value.fields, fields, erased)
            case RefType(contents):
                return isinstance(value, Ref) and have_one_erasure(self.store_typing[value], contents)
            case FunctionType():
                return isinstance(value, Closure) and have_one_erasure(
                    self.typing.type_of(value.function), type_
                )
        return True

    def have_types(self, values, types, erased):
        return all(self.has_type(*pair, erased) for pair in zip(values, types, strict=True))


def run_checked(module, inputs, evaluator=Checked):
    machine = evaluator(module)
    with suppress(rs.Trap, rs.OutOfFuel):
        machine.call(machine.global_value("main"), inputs)
    return machine


def test_values_and_the_store_keep_their_types_and_no_run_is_stuck():
    options, locations = Options().without("main_references", "main_functions"), 0
    for seed in range(60):
        module = example(seed, options)
        inputs = draw_inputs(module, SeededChoices(seed), Style.ORDINARY)
        locations += len(run_checked(module, inputs).store_typing)
    assert locations > 10


def test_a_write_of_another_type_is_noticed():
    class Wrong(Checked):
        def eval_ref_write(self, node, frame):
            ref, value = yield self.evaluate_each((node.ref, node.value), frame)
            self.store.write(ref, value.astype("float32"))
            return ()

    with pytest.raises(AssertionError, match="S-Store"):
        run_checked(rs.parse("def @main() { ref_write(ref(1), 2) }"), [], Wrong)
