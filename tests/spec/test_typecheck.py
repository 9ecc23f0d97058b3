import pickle

import pytest

import relayspec as rs
from relayspec.spec.syntax import Constant, Function, Let, OpCall, Tuple, Var
from relayspec.spec.types import TensorType


def type_of(text):
    return str(rs.typecheck(rs.parse(text)).result)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("def @main() { Nil }", "List[()]"),
        ("def @f(%x) { %x + %x } def @main() { @f(1f) }", "float32"),
        ("def @main() { (@id(1), @id(True)) } def @id[A](%x: A) { %x }", "(int32, bool)"),
        ("def @main() { @map(fn (%p) { %p.1 }, Cons((1, 2f), Nil)) }", "List[float32]"),
        ("def @main() { let %r = ref(None); ref_write(%r, Some(1)); %r }", "ref(Option[int32])"),
        (
            "def @main(%c: bool, %a: Tensor[(2, 3), int8], %b: Tensor[(?, 3), int8]) { if (%c) { %a } else { %b } }",
            "Tensor[(?, 3), int8]",
        ),
        ("def @main() { (let %v = 1; %0 = %v + %v; %0) + %0 }", "int32"),
    ],
)
def test_inferred_type(text, expected):
    assert type_of(text) == expected


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("match (Some(Some(1))) { None => 0, Some(Some(_)) => 1 }", r"no clause for Some\(None\)"),
        (
            "match ((Nil, None)) { (Nil, _) => 0, (_, None) => 1 }",
            r"no clause for \(Cons\(_, _\), Some\(_\)\)",
        ),
        ("let %f = fn (%a) { %a }; (%f(1), %f(1f))", "should be int32, but is float32"),
        ("let %f = fn (%a) { %a + %a }; 1", "nothing determines"),
        (
            "let %f = fn (%a: int32) { %0 = %a + 1; %0 }; %0",
            "%a is used in @main at a point where it is not bound",
        ),
        ("let %f = fn (%a) { less(%a, %a) + 1 }; %f(1)", "bool"),
    ],
)
def test_refusal(body, message):
    with pytest.raises(rs.TypeCheckError, match=message):
        type_of(f"def @main() {{ {body} }}")


def test_a_type_parameter_cannot_leak_into_another_global():
    with pytest.raises(rs.TypeCheckError, match="A is not declared"):
        type_of("def @f(%x) { %x } def @g[A](%x: A) -> A { @f(%x) } def @main() { 1 }")


def test_a_variable_is_bound_once():
    x = Var("x")
    twice = Tuple((Let(x, Constant(1), x), Let(x, Constant(2), x)))
    with pytest.raises(rs.TypeCheckError, match="bound twice"):
        rs.typecheck(rs.Module({"main": Function((), twice)}))


def test_a_type_that_nests_without_end_meets_a_limit():
    lets = "".join(f"let %t{i + 1} = (%t{i},); " for i in range(400))
    with pytest.raises(rs.LimitError, match="nested"):
        type_of(f"def @main(%t0: int32) {{ {lets} 0 }}")


def test_nodes_are_immutable_and_a_deep_module_pickles():
    x = node = Var("x", TensorType((), "int32"))
    for _ in range(3000):
        node = OpCall("negative", (node,))
    with pytest.raises(AttributeError):
        node.op = "abs"
    assert rs.size(pickle.loads(pickle.dumps(rs.Module({"main": Function((x,), node)})))) == 3002


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (f'ones(shape={[1] * 33}, dtype="int8")', "rank 33"),
        (f"broadcast_to(1, shape={[1] * 70})", "rank 70"),
        (f'tile(ones(shape=[10], dtype="int8"), reps=[{10**17}])', "more than 18 digits"),
    ],
)
def test_an_inferred_type_is_held_to_the_limits_of_a_written_one(body, complaint):
    with pytest.raises(rs.LimitError, match=complaint):
        rs.typecheck(rs.parse(body))
