"""A value that the result does not use contributes nothing to the gradient."""

import numpy as np
import pytest

import relayspec as rs
from relayspec.checker.generate import Options, example
from relayspec.checker.generate.inputs import Style, draw_inputs
from relayspec.interp.leaves import leaves
from relayspec.spec.operators.choices import SeededChoices
from relayspec.syntax import Constant, If, Let, OpCall, TensorType, Var, map_nodes
from tests.values import f32

each_form = pytest.mark.parametrize("form", ["higher_order", "first_order", "split"])


def gradient(form, text, *args):
    module = rs.parse(text)
    if form != "split":
        derived = rs.gradient(module, form)
        plain, cleaned = (
            leaves(rs.run(each, *args)[1]) for each in (derived, rs.transform(derived, "pe,dce,simplify"))
        )
        np.testing.assert_array_equal(plain[0], cleaned[0])
        return [each.tolist() for each in plain]
    forward, backward = rs.split(module)
    value, saved = rs.run(forward, *args)
    return [each.tolist() for each in leaves(rs.run(backward, saved, np.ones_like(value)))]


# Each is x wherever x <= 0. At -1 the unused value is NaN; at 0 it, or its derivative, is infinite.
SCALARS = {
    "branch": "let %s = sqrt(%x); if (%x > 0f) { %s } else { %x }",
    "chain": "let %s = exp(log(%x) * %x) / %x; if (%x > 0f) { %s } else { %x }",
    "hoisted": "%0 = sqrt(%x); if (%x > 0f) { %0 } else { if (%x > 1f) { %0 } else { %x } }",
    "tuple": "let %t = if (%x < 5f) { (log(%x), %x) } else { (%x, %x) }; %t.1",
    "argument": "@second(sqrt(%x), %x)",
    "result of a call": "@both(%x, 2).1",
    "reference": "let %r = ref(sqrt(%x)); let %old = ref_read(%r); ref_write(%r, %x); ref_read(%r)",
    "closure": "let %s = log(%x); let %f = if (%x > 0f) { fn () { %s } } else { fn () { %x } }; %f()",
    "data": "match (if (%x < 5f) { Cons(sqrt(%x), Cons(%x, Nil)) } else { Nil }) { Cons(_, Cons(%y, _)) => %y, _ => 0f }",
    "checkpoint": "let %s = annotation.checkpoint(tanh(sqrt(%x))); if (%x > 0f) { %s } else { %x }",
    "condition": "if (sqrt(%x) > 1f) { 0f } else { %x }",
    "constant factor": "let %s = %x * inff; if (%x > 0f) { %s } else { %x }",
    "reduction": "let %s = max(nn.softmax(stack((sqrt(%x), log(%x)), axis=0))); if (%x > 0f) { %s } else { %x }",
    "where": "where(%x > 0f, sqrt(%x), %x)",
    "take": "take(stack((sqrt(%x), %x), axis=0), 1)",
    "slice": "sum(strided_slice(log(stack((%x, exp(%x)), axis=0)), begin=[1], end=[2], strides=[1]))",
    "split": "sum(split(log(stack((%x, exp(%x)), axis=0)), indices_or_sections=2).1)",
    "maximum": "maximum(log(nn.relu(%x)), %x)",
    "max": "max(stack((log(nn.relu(%x)), %x), axis=0))",
    "empty": 'sum(zeros(shape=[0], dtype="float32") + sqrt(%x)) + %x',
}
LIBRARY = """
    def @second(%a: float32, %b: float32) -> float32 { if (%b < 9f) { %b } else { @second(%a, 0f) } }
    def @both(%a: float32, %n: int32) -> (float32, float32) { if (%a < 9f) { (sqrt(%a), %a) } else { @both(0f, %n) } }
"""


@each_form
@pytest.mark.parametrize("body", SCALARS.values(), ids=SCALARS)
def test_an_unused_value_contributes_nothing(form, body):
    for x in (-1, 0):
        assert gradient(form, f"{LIBRARY} def @main(%x: float32) {{ {body} }}", x) == [pytest.approx(1)]


@each_form
@pytest.mark.parametrize("size", ["2", "?"])
def test_an_unused_element_does_not_spoil_a_broadcast_operand(form, size):
    text = (
        f"def @main(%x: Tensor[({size}), float32], %w: float32) {{ sum(where(%x > 0f, sqrt(%x) * %w, %x)) }}"
    )
    assert gradient(form, text, [4, -1], 3) == [[0.75, 1], 2]


@each_form
def test_an_unused_matrix_product_contributes_nothing(form):
    text = """def @main(%x: Tensor[(1, 2), float32], %w: Tensor[(1, 2), float32], %c: bool) {
        let %y = sum(nn.dense(%x, %w)); if (%c) { %y } else { sum(%w) } }"""
    assert gradient(form, text, [[np.inf, 1]], [[np.nan, 2]], False)[:2] == [[[0, 0]], [[1, 1]]]


@each_form
def test_a_used_value_keeps_its_nan_and_its_infinity(form):
    text = "def @main(%x: float32) { let %s = sqrt(%x); if (%x < 5f) { %s } else { %x } }"
    assert np.isnan(gradient(form, text, -1))
    assert gradient(form, text, 0) == [np.inf]
    assert np.isnan(gradient(form, "def @main(%x: float32) { sqrt(%x) * sqrt(%x) }", 0))


@pytest.mark.parametrize("mode", ["higher_order", "first_order"])
def test_second_derivatives_where_an_adjoint_happens_to_be_zero(mode):
    text = "def @main(%x: float32) { let %s = sin(%x); let %r = sqrt(%x - 1f); if (%x < 1f) { %s * %s } else { %r } }"
    twice = rs.vjp(rs.gradient(rs.parse(text), mode), mode)
    assert rs.run(twice, 0, (0, (1,)))[1] == (f32(2),)


@pytest.mark.parametrize("mode", ["higher_order", "first_order"])
def test_code_that_uses_everything_gets_no_guard(mode):
    text = """def @main(%x: Tensor[(2, 2), float32]) {
        let %y = tanh(nn.dense(%x, %x)); sum(concatenate((transpose(%y), nn.relu(%y))) * 2f) }"""
    assert "logical_or" not in str(rs.vjp(rs.parse(text), mode))


def with_unused_nans(module, choices):
    """The module with a NaN computed from some of its float tensors, and then not chosen."""

    def rule(node):
        if not isinstance(node, OpCall) or not choices.chance(40):
            return node
        type_ = module.typing.type_of(node)
        if not isinstance(type_, TensorType) or not type_.dtype.startswith("float"):
            return node
        value, nan, never = Var("value"), Var("nan"), Constant(np.array(False))
        below_zero = OpCall("subtract", (Constant(np.array(-1, type_.dtype)), OpCall("abs", (value,))))
        chosen = If(never, nan, value) if choices.chance(50) else OpCall("where", (never, nan, value))
        return Let(value, node, Let(nan, OpCall("multiply", (OpCall("sqrt", (below_zero,)), value)), chosen))

    return map_nodes(module, rule)


@pytest.mark.parametrize("mode", ["higher_order", "first_order"])
def test_unused_nans_change_no_finite_gradient_of_a_generated_program(mode):
    compared = 0
    for seed in range(25):
        module, choices = example(seed, Options(differentiable=True, size=30)), SeededChoices(seed)
        inputs = draw_inputs(module, choices, Style.ORDINARY)
        try:
            before, after = (
                leaves(rs.run(rs.gradient(each, mode), *inputs)[1])
                for each in (module, with_unused_nans(module, choices))
            )
        except (rs.Unsupported, rs.Trap):
            continue
        if all(np.isfinite(each).all() for each in before):
            compared += 1
            for expected, actual in zip(before, after, strict=True):
                scale = np.abs(expected.astype(float)).max(initial=1)
                np.testing.assert_allclose(actual.astype(float), expected.astype(float), atol=0.02 * scale)
    assert compared >= 10
