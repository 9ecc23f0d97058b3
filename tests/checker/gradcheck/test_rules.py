"""The oracle's tangents, held against finite differences and against the policy at kinks."""

import numpy as np
import pytest

import relayspec as rs
from relayspec.checker.gradcheck import forward_gradient
from relayspec.interp.leaves import leaves, with_leaves
from relayspec.spec.operators import OPERATORS
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.types import INTEGERS
from tests.checker.operator_calls import draw_program

STEP = 1e-6


def floats(value):
    return [leaf for leaf in leaves(value) if leaf.dtype.kind == "f"]


def dot(first, second):
    return sum(float(np.sum(a * b)) for a, b in zip(floats(first), floats(second), strict=True))


def like(value, random):
    return with_leaves(
        value, (np.asarray(random.normal(size=leaf.shape)).astype(leaf.dtype) for leaf in leaves(value))
    )


def moved(inputs, direction, step):
    pairs = zip(leaves(inputs), leaves(direction), strict=True)
    return with_leaves(inputs, (np.asarray(x + step * d) if x.dtype.kind == "f" else x for x, d in pairs))


@pytest.mark.parametrize("name", OPERATORS)
def test_the_tangent_is_the_slope_of_the_kernel(name):
    choices, random, compared = SeededChoices(name), np.random.default_rng(0), 0
    for _ in range(200):
        module, inputs = draw_program(OPERATORS[name], choices, ("float64", *INTEGERS, "bool"))
        inputs = tuple(inputs)
        try:
            result = rs.run(module, *inputs)
        except rs.Trap:
            continue
        if any(leaf.dtype != np.float64 or not np.isfinite(leaf).all() for leaf in floats(result)):
            continue
        upstream, direction = like(result, random), like(inputs, random)
        after, before = (rs.run(module, *moved(inputs, direction, step)) for step in (STEP, -STEP))
        change = with_leaves(
            result, (a * 1.0 - b * 1.0 for a, b in zip(leaves(after), leaves(before), strict=True))
        )
        slope = sum(
            float(np.sum(u * d))
            for u, d in zip(leaves(upstream), leaves(change), strict=True)
            if u.dtype.kind == "f"
        )
        _, gradients = forward_gradient(module, inputs, upstream=upstream)
        assert dot(gradients, direction) == pytest.approx(slope / (2 * STEP), rel=1e-5, abs=1e-6), str(module)
        compared += 1
        if compared == 10:
            break
    assert compared == 10


@pytest.mark.parametrize(
    ("body", "x", "expected"),
    [
        ("nn.relu(%x)", [-1, 0, -0.0, 2], [0, 1, 1, 1]),
        ("abs(%x)", [-1, 0, -0.0, 2], [-1, 1, 1, 1]),
        ("nn.leaky_relu(%x, alpha=0.5)", [-1, 0, -0.0, 2], [0.5, 1, 1, 1]),
        ("clip(%x, a_min=0.1, a_max=0.7)", [0, 0.1, 0.7, 1], [0, 1, 1, 0]),
        ("maximum(%x, 1f)", [0, 1, 1, 2], [0, 0.5, 0.5, 1]),
        ("minimum(%x, 1f)", [0, 1, 1, 2], [1, 0.5, 0.5, 0]),
        ("max(%x)", [3, 1, 3, 3], [1 / 3, 0, 1 / 3, 1 / 3]),
        ("min(%x)", [3, 1, 1, 3], [0, 0.5, 0.5, 0]),
        ("nn.max_pool2d(reshape(%x, newshape=[1, 1, 2, 2]), pool_size=[2, 2])", [1, 3, 3, 3], [0, 1, 0, 0]),
        ("prod(%x)", [2, 0, 3, 4], [0, 24, 0, 0]),
        ("prod(%x)", [2, 0, 0, 4], [0, 0, 0, 0]),
        ('cast(cast(%x, dtype="int32"), dtype="float32")', [1, 2, 3, 4], [0, 0, 0, 0]),
        ('cast(%x, dtype="float16")', [1, 2, 3, 4], [1, 1, 1, 1]),
        # In float64 the sum would exceed 1e8, and the tie would not be one.
        ("maximum(%x + 100000000f, 100000000f)", [1, 2, 3, 64], [0.5, 0.5, 0.5, 1]),
    ],
)
def test_kinks(body, x, expected):
    module = rs.parse(f"def @main(%x: Tensor[(4), float32]) {{ {body} }}")
    _, (gradient,) = forward_gradient(module, [np.array(x, np.float32)])
    assert gradient.tolist() == pytest.approx(expected)


def test_the_whole_language():
    module = rs.parse("""
        def @main(%xs: List[float32], %n: int32, %pair: (float32, bool)) {
          let %total = ref(0f);
          let %power = fn (%x: float32, %k: int32) -> float32 {
            if (%k == 0) { 1f } else { %x * %power(%x, %k - 1) }
          };
          let %visit = fn (%x: float32) { let %u = ref_write(%total, ref_read(%total) + %x); %power(%x, %n) };
          let %powers = @map(%visit, %xs);
          (%powers, ref_read(%total) * %pair.0)
        }""")
    xs = rs.Data("Cons", (2.0, rs.Data("Cons", (3.0, rs.Data("Nil")))))
    _, gradients = forward_gradient(module, [xs, 3, (10.0, True)])
    assert [leaf.item() for leaf in leaves(gradients)] == [12 + 10, 27 + 10, 0, 5, False]
