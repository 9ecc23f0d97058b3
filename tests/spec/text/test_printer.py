"""Printed text reads back as the same graph, with every bit."""

import struct

import numpy as np
import pytest

from relayspec.checker.generate import Options, example
from relayspec.spec.errors import ParseError
from relayspec.spec.module import Module, size
from relayspec.spec.syntax import Call, Constant, Function, If, Let, OpCall, Projection, Tuple, Var, walk
from relayspec.spec.text import parse
from relayspec.spec.types import DTYPES


def main_of(body, *params):
    return Module({"main": Function(params, body)})


def graph(module):
    """@main's structure, by node numbers and without names."""
    numbers = {node: index for index, node in enumerate(walk(module.main))}
    return [(type(node), [numbers[child] for child in node.children()]) for node in numbers]


def round_trip(module):
    again = parse(text := str(module))
    assert str(again) == text
    assert graph(again) == graph(module)
    return again


def test_generated_programs():
    for seed in range(200):
        module = example(seed, Options())
        again = parse(text := str(module))
        assert (str(again), size(again)) == (text, size(module))
        assert again.typing.signatures == module.typing.signatures


def test_layout():
    text = """\
#[version = "0.0.5"]
type Slot {
  Empty,
  Full(int32),
}

def @main(%x: int32, %slot: Slot[]) -> int32 {
  %0 = ref(%x);
  let %bump = fn (%by) {
    ref_write(%0, add(ref_read(%0), %by));
    ()
  };
  let %small = if (less(%x, 0)) { 1 } else { 2 };
  match (%slot) {
    Empty => ref_read(%0),
    Full(%k) => {
      %bump(%k);
      %1 = multiply(%k, %small);
      add(%1, %1)
    },
  }
}
"""
    assert str(parse(text)) == text


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_bit_of_a_constant(dtype):
    generator, width = np.random.default_rng(0), np.dtype(dtype).itemsize
    values = np.frombuffer(generator.bytes(400 * width), dtype)
    if dtype == "bool":
        values = generator.random(400) < 0.5
    elif "float" in dtype:
        limits = np.finfo(dtype)
        special = [
            np.nan,
            -np.nan,
            np.inf,
            -np.inf,
            -0.0,
            limits.max,
            limits.smallest_subnormal,
            7.038531e-26,
        ]
        with_payload = np.frombuffer(b"\xff" * width, dtype)
        values = np.concatenate([np.array(special).astype(dtype), with_payload, values])
    else:
        values = np.concatenate([np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype), values])
    tensors = [*map(np.array, values), values[:6].reshape(2, 3).T, values[:0].reshape(0, 3)]
    again = round_trip(main_of(Tuple(tuple(map(Constant, tensors)))))
    for before, after in zip(tensors, again.main.body.fields, strict=True):
        assert (after.value.dtype, after.value.shape) == (before.dtype, before.shape)
        assert after.value.tobytes() == before.tobytes()


@pytest.mark.parametrize("value", [0.1, -0.0, 1e-320, 1e300, 2.0, float("-inf"), float("nan"), -float("nan")])
def test_every_bit_of_a_float_attribute(value):
    again = round_trip(main_of(OpCall("clip", (), {"a_min": value})))
    assert struct.pack("d", again.main.body.attrs["a_min"]) == struct.pack("d", value)


def test_other_attributes():
    attrs = {"s": 'é"\\\n/*', "t": ((1, -2), (), None, True), "n": 2**70}
    assert repr(dict(round_trip(main_of(OpCall("sum", (), attrs))).main.body.attrs)) == repr(attrs)


def test_names_are_kept_where_they_are_fine():
    hints = ["x", "x", "x_1", "", "v0", "0", "a b", "t", "t.0", "gr:out", "n:int32", "a-malformed-ir"]
    params = [Var(hint) for hint in hints]
    again = round_trip(main_of(Tuple((*params, *(Projection(each, 0) for each in params))), *params))
    expected = [
        "x",
        "x_2",
        "x_1",
        "v1",
        "v0",
        "v0_1",
        "a_b",
        "t",
        "t.0",
        "gr:out",
        "n_int32",
        "a_malformed_ir",
    ]
    assert [each.name for each in again.main.params] == expected


def test_a_shared_scalar_stays_shared():
    one, x = Constant(np.float32(1)), Var("x")
    nested = main_of(OpCall("add", (OpCall("exp", (one,)), one)))
    assert "%0 = 1f;" in str(round_trip(nested))
    flat = main_of(Let(x, OpCall("exp", (one,)), OpCall("add", (x, one))))
    assert "%0 = 1f;" in str(round_trip(flat))
    across = Module({"f": Function((), one), "main": Function((), one)})
    assert str(across).count("  1f\n") == 2


def test_a_normal_form_has_no_graph_binding_however_long_its_lines():
    x, y = Var("x" * 80), Var("y" * 80)
    branch = Let(y, OpCall("add", (x, x)), Tuple((y, y)))
    assert "%0" not in str(round_trip(main_of(If(x, branch, OpCall("exp", (x,))), x)))


def test_ill_typed_operands_are_bracketed():
    one = Constant(np.int32(1))
    round_trip(main_of(Tuple((Projection(one, 0), Call(Constant(np.int32(-1)), ())))))
    round_trip(parse("((@id).0, (Nil)(1), (Nil).0, (let %a = 1; %a).0)"))


def test_an_ill_scoped_module_prints_as_ill_scoped():
    inner, outer = Var("x"), Var("x")
    text = str(main_of(Tuple((Function((inner,), outer), inner)), outer))
    assert "(fn (%x_1) { %x }, %x_1)" in text
    with pytest.raises(ParseError, match="outside its scope"):
        parse(text)


LONG = 3000
SHAPES = {
    "lets": lambda body, x: Let(Var("same"), OpCall("exp", (x,)), body),
    "let values": lambda body, x: Let(Var("same"), body, x),
    "dataflow": lambda body, x: OpCall("exp", (body,)),
    "doubling": lambda body, x: OpCall("add", (body, body)),
    "closures": lambda body, x: Function((), body),
    "branches": lambda body, x: If(x, x, body),
    "projections": lambda body, x: Projection(body, 0),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_depth_needs_no_stack_and_linear_space(shape):
    body = x = Var("x")
    for _ in range(LONG):
        body = SHAPES[shape](body, x)
    assert len(str(round_trip(main_of(body, x)))) < 200 * LONG


@pytest.mark.parametrize(
    "text",
    [
        "exp(" * LONG + "1f" + ")" * LONG,
        "1" + " + 1" * LONG,
        "if (True) { 1 } else " * LONG + "{ 2 }",
        "".join(f"%{n} = exp(%{n + 1});" for n in range(LONG)) + f"%{LONG} = 1f; %0",
    ],
    ids=["calls", "infix", "else if", "forward names"],
)
def test_deep_text(text):
    assert size(parse(text)) > LONG
