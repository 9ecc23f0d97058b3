"""The five bug reports that the product answers, each with the right result."""

import numpy as np
import pytest

import relayspec as rs
from tests.values import cons, f32, plain


def test_a_round_trip_through_the_normal_forms_keeps_the_gradient_of_a_sum():
    derived = rs.gradient(rs.parse("def @main(%x: Tensor[(50), float32]) { sum(%x) }"))
    before = str(derived)
    for pipeline in ("anf,gnf,anf,pe,dce,gnf", "pe,dce,gnf"):
        assert plain(rs.run(rs.transform(derived, pipeline), np.zeros(50, "float32"))) == (0, ([1] * 50,))
    assert str(derived) == before


def test_the_gradient_takes_branches_tuples_and_lists():
    def gradient(text, *args):
        return plain(rs.run(rs.gradient(rs.parse(text)), *args)[1])

    branch = "def @main(%c: bool, %x: float32, %y: float32) { log(if (%c) { %x } else { %y }) }"
    assert gradient(branch, True, 4, 8) == (False, 0.25, 0)
    assert gradient("def @main(%x: float32, %y: float32) { (%x, %y) }", 4, 8) == (1, 1)
    fold = "def @main(%w: float32, %xs: List[float32]) { @foldl(fn (%s, %x) { %s + %x * %w }, 0f, %xs) }"
    assert gradient(fold, 2, cons(3, 4)) == (7, ("Cons", 2, ("Cons", 2, ("Nil",))))


def test_doubling_has_a_value_and_a_gradient_that_are_not_the_same():
    module = rs.transform(rs.parse("def @main(%x: Tensor[(3), float32]) { 2f * %x }"), "fold,pe,dce-inline")
    value, (gradient,) = plain(rs.run(rs.gradient(module), f32([1, 2, 3])))
    assert (value, gradient) == ([2, 4, 6], [2, 2, 2])


@pytest.mark.parametrize("pipeline", ["gradient", "gradient,pe,dce,layout", "layout,gradient"])
def test_each_bias_of_two_convolutions_gets_a_vector(pipeline):
    text = """def @main(%x: Tensor[(1, 4, 2, 3), float32], %w1: Tensor[(3, 4, 1, 1), float32], %b1: Tensor[(3), float32],
                        %w2: Tensor[(2, 3, 1, 1), float32], %b2: Tensor[(2), float32]) {
        nn.bias_add(nn.conv2d(nn.bias_add(nn.conv2d(%x, %w1), %b1), %w2), %b2) }"""
    module = rs.parse(text)
    ones = [np.ones(each.shape, "float32") for each in rs.typecheck(module).parameters]
    gradients = plain(rs.run(rs.transform(module, pipeline), *ones)[1])
    assert (gradients[2], gradients[4]) == ([12] * 3, [6] * 2)


def test_a_bias_gradient_of_the_wrong_shape_is_traced_to_its_reduction():
    text = """def @main(%g: Tensor[(1, 3, 2, 5), float32], %b: Tensor[(3, 1, 1, 1), float32]) -> (Tensor[(3), float32],) {
  %7 = sum(%g, axis=[0, 2, 3], exclude=True);
  %8 = add(%b, %7);
  (%8,)
}"""
    with pytest.raises(rs.TypeCheckError) as caught:
        rs.typecheck(rs.parse(text))
    message = str(caught.value)
    assert message.startswith("<text>:3:8: field 0 of the result of @main should be Tensor[(3), float32]")
    assert "but is Tensor[(3, 1, 2, 5), float32]" in message
    assert "exclude=True)  has type Tensor[(1, 2, 5), float32]" in message


def test_concatenate_gives_each_unequal_part_its_own_gradient():
    text = """def @main(%x: Tensor[(2), float32], %y: Tensor[(3), float32], %w: Tensor[(5), float32]) {
        concatenate((%x, %y)) * %w }"""
    derived = rs.gradient(rs.parse(text), wrt=["x", "y"])
    assert plain(rs.run(derived, [0, 0], [0, 0, 0], [1, 2, 3, 4, 5])[1]) == ([1, 2], [3, 4, 5])
