"""Nothing recurses along a program. benchmarks/depth.py does the same at a length of 100,000."""

import sys

import pytest

import relayspec as rs
from benchmarks.shapes import SHAPES
from relayspec.passes import PASSES
from tests.values import assert_same, f32

INPUTS = (f32([0.5, -1]), f32([0.25, 0.5]))


@pytest.fixture
def short_stack():
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(300)
    yield
    sys.setrecursionlimit(limit)


@pytest.mark.usefixtures("short_stack")
@pytest.mark.parametrize("shape", SHAPES)
def test_every_pass_takes_a_program_deeper_than_the_stack(shape):
    module = rs.parse(SHAPES[shape](60 if shape == "doubling graph" else sys.getrecursionlimit() + 100))
    expected = rs.run(rs.parse(str(module)), *INPUTS)
    for name, each in PASSES.items():
        value = rs.run(rs.transform(module, name), *INPUTS)
        assert_same(value[0] if each.gradient_mode else value, expected, 1e-5)


def test_a_backpropagator_nests_as_many_calls_as_the_program_made():
    text = (
        "def @main(%x: float32, %n: int32) -> float32 { if (%n < 1) { 0f } else { %x + @main(%x, %n - 1) } }"
    )
    assert rs.run(rs.gradient(rs.parse(text)), 1, 3000)[1][0] == 3000
