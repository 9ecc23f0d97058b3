"""An entry that gives only its decomposition is typed, run, differentiated and proved like any other."""

import numpy as np
import pytest

import relayspec as rs
from relayspec.operators import FLOATS, INTEGERS, Operand, Operator, TensorType, expand
from relayspec.proofs.catalogue import prove, theorems
from relayspec.spec.syntax import OpCall


def composite(name, decomposition, *dtypes):
    operands = tuple(Operand(f"x{at}", each) for at, each in enumerate(dtypes))
    return Operator(name=name, summary="A test.", operands=operands, decomposition=decomposition)


def gated(attrs, data):
    values, gates = data.apply("split", indices_or_sections=2)
    return data.builder.pack([values.apply("scaled", gates), gates])


TABLE = rs.OPERATORS.extend(
    composite("scaled", lambda attrs, x, y: x * y * y, FLOATS, FLOATS),
    composite("gated", gated, FLOATS),
    composite("halved", lambda attrs, x, y: x / y / 2, INTEGERS, INTEGERS),
)


def program(params, body):
    return rs.parse(f"def @main({params}) {{ {body} }}", operators=TABLE)


@pytest.mark.parametrize("mode", ["first_order", "higher_order"])
@pytest.mark.parametrize("size", ["4", "?"])
def test_values_and_gradients_follow_through_tuples_and_other_composites(size, mode):
    module = program(f"%x: Tensor[({size}), float32]", "gated(%x)")
    data = np.float32([1, 2, 3, 4])
    assert [each.tolist() for each in rs.run(module, data)] == [[9, 32], [3, 4]]
    if size != "?":
        assert rs.run(rs.gradient(module, mode), data)[1][0].tolist() == [9, 16, 7, 17]


def test_a_value_passed_twice_gets_both_gradients():
    value, (slope,) = rs.run(rs.gradient(program("%x: float32", "scaled(%x, %x)")), np.float32(2))
    assert (value, slope) == (8, 12)


def test_a_type_error_names_the_inner_constraint():
    with pytest.raises(rs.TypeCheckError, match="multiply/broadcastable"):
        rs.typecheck(program("%x: Tensor[(2), float32], %y: Tensor[(3), float32]", "scaled(%x, %y)"))


def test_it_may_trap_if_one_of_its_calls_may():
    for name, dtype, traps in (("halved", "int32", True), ("scaled", "float32", False)):
        assert TABLE[name].may_trap(TABLE[name].settings({}), *[TensorType((), dtype)] * 2) == traps


def test_an_expansion_holds_only_primitive_calls():
    expansion = expand(TABLE, "gated", TABLE["gated"].settings({}), [TensorType([4], "float32")])
    assert [each.op for each in expansion.nodes if isinstance(each, OpCall)] == [
        "split",
        "multiply",
        "multiply",
    ]


def test_its_theorems_are_proved():
    results = prove(theorems("scaled/decomposition", "scaled/gradient", operators=TABLE), TABLE)
    assert [each.status for each in results] == ["proved"] * 2


def test_an_entry_needs_a_kernel_or_a_decomposition():
    with pytest.raises(rs.InputError, match="needs a relation and a kernel, or a decomposition"):
        Operator(name="empty", summary="Nothing.", operands=())
