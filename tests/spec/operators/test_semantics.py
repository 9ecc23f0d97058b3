"""Worked values at the edges that recorded calls do not reach."""

import math
import re

import numpy as np
import pytest

import relayspec as rs
from relayspec.spec.types import type_of_tensor
from tests.values import plain


def i32(data):
    return np.array(data, "int32")


def f64(data):
    return np.array(data, "float64")


def program(body, args):
    params = ", ".join(f"%{name}: {type_of_tensor(arg)}" for name, arg in zip("abcde", args, strict=False))
    return rs.parse(f"def @main({params}) {{ {body} }}")


ROW, GRID = f64([1, 2, 3, 4]), f64([[1, 2, 3], [4, 5, 6]])

VALUES = [
    ("round(%a)", [f64([0.5, 1.5, -2.5, 0.49999999999999994])], [1, 2, -3, 0]),
    ("divide(%a, %b)", [i32([7, -7, -(2**31)]), i32([-2, 2, -1])], [-3, -3, -(2**31)]),
    ("(mod(%a, %b), floor_mod(%a, %b))", [i32([7, -7]), i32([-2, 2])], ([1, -1], [-1, 1])),
    ("divide(%a, %b)", [i32([]), i32(0)], []),
    ('cast(%a, dtype="uint8")', [f64([-1.9, 257.5, math.nan, math.inf, 1e300])], [255, 1, 0, 0, 0]),
    ("clip(%a, a_min=-1000f, a_max=2.5f)", [np.array([-128, 3], "int8")], [-128, 2]),
    ("mean(%a)", [i32([-3, -4])], -3),
    ("sum(%a, axis=[0])", [np.ones((4096, 2), "float16")], [4096, 4096]),
    ("sum(%a, axis=[])", [GRID], 21),
    ("sum(%a, axis=[0, 1], exclude=True)", [GRID], GRID.tolist()),
    ("(sum(%a), prod(%a))", [f64([])], (0, 1)),
    ("(argmax(%a), argmax(%a, select_last_index=True))", [f64([[1, 5], [5, 0]])], (1, 2)),
    ("variance(%a, mean(%a, keepdims=True), unbiased=True)", [f64([1, 3])], 2),
    ('cumsum(%a, exclusive=True, dtype="int32")', [np.array([True, False, True])], [0, 1, 1]),
    ('shape_of(reshape(%a, newshape=[-4, 1, 2, -1]), dtype="int32")', [GRID], [1, 2, 3]),
    ('shape_of(reshape(%a, newshape=[0, -1]), dtype="int32")', [np.zeros((0, 2, 3))], [0, 6]),
    ('shape_of(reshape(%a, newshape=[5, 0], allowzero=True), dtype="int32")', [np.zeros((0, 2))], [5, 0]),
    (
        "reshape_like(%a, %b, lhs_begin=0, lhs_end=1, rhs_begin=-2)",
        [ROW, np.zeros((7, 2, 2))],
        [[1, 2], [3, 4]],
    ),
    ("squeeze(%a, axis=[])", [f64([[1]])], [[1]]),
    ('strided_slice(%a, begin=[1, 1], end=[-1, 1], strides=[1], slice_mode="size")', [GRID], [[5]]),
    ("strided_set(%a, %b, %c, %d, %e)", [ROW, f64([8, 9]), i32([-1]), i32([]), i32([-2])], [1, 9, 3, 8]),
    ('(take(%a, %b), take(%a, %b, mode="wrap"))', [ROW, i32([-1, 5])], ([1, 4], [4, 2])),
    ("take(%a, %b, axis=1, batch_dims=1)", [GRID, i32([[2], [0]])], [[3], [4]]),
    ("gather_nd(%a, %b, batch_dims=1)", [GRID, i32([[2, 0]])], [3, 4]),
    ("scatter_nd(%a, %b, %c)", [ROW, i32([[1, 1]]), f64([7, 8])], [1, 8, 3, 4]),
    ('scatter_nd(%a, %b, %c, mode="mul")', [ROW, i32([[1, 1]]), f64([7, 8])], [1, 112, 3, 4]),
    ('one_hot(%a, 1, 0, depth=2, dtype="int32")', [i32([1, -1, 2])], [[0, 1], [0, 0], [0, 0]]),
]

GRADIENTS = [
    ("abs(%a) + nn.relu(%a) + nn.leaky_relu(%a)", [f64(0)], (3,)),
    ("clip(%a, a_min=1f, a_max=3f)", [ROW], ([1, 1, 1, 0],)),
    ("maximum(%a, %b)", [f64([1, 2, 3]), f64(2)], ([0, 0.5, 1], 1.5)),
    ("min(%a)", [f64([1, 1, 3, 1, 1])], ([0.25, 0.25, 0, 0.25, 0.25],)),
    ("prod(%a, axis=[1])", [f64([[2, 0, 3], [0, 0, 3]])], ([[0, 6, 0], [0, 0, 0]],)),
    ("power(%a, %b)", [f64([0, 0, 0]), f64([0, 1, 2])], ([0, 1, 0], [0, 0, 0])),
    ("cumsum(%a, axis=0, exclusive=True)", [f64([5, 6, 7])], ([2, 1, 0],)),
    ('cast(cast(%a, dtype="int32"), dtype="float64")', [f64(1.5)], (0,)),
    ("concatenate((%a, %b, %a))", [f64([1]), f64([])], ([2], [])),
    ("take(%a, %b)", [ROW, i32([-5, 0, 9])], ([2, 0, 0, 1], [0, 0, 0])),
    ("scatter_nd(%a, %b, %c)", [f64([1, 2]), i32([[1, 1]]), f64([7, 8])], ([1, 0], [[0, 0]], [0, 1])),
    (
        'scatter_nd(%a, %b, %c, mode="max")',
        [f64([2]), i32([[0, 0]]), f64([2, 1])],
        ([0.5], [[0, 0]], [0.5, 0]),
    ),
]


@pytest.mark.parametrize(("body", "args", "expected"), VALUES)
def test_value(body, args, expected):
    assert plain(rs.run(program(body, args), *args)) == expected


@pytest.mark.parametrize(("body", "args", "expected"), GRADIENTS)
def test_gradient(body, args, expected):
    assert plain(rs.run(rs.gradient(program(body, args), "first_order"), *args)[1]) == expected


def test_the_second_derivative_of_a_product_is_right_at_zeros():
    x = f64([0, 0, 3])
    twice = rs.gradient(rs.gradient(program("prod(%a)", [x]), "first_order"), "first_order")
    assert plain(rs.run(twice, x)[1]) == ([3, 3, 0],)


@pytest.mark.parametrize(
    ("body", "args"),
    [
        ("floor_mod(%a, %b)", [i32(1), i32([1, 0])]),
        ('take(%a, %b, mode="fast")', [ROW, i32(-1)]),
        ("take(%a, %b)", [f64([]), i32(0)]),
        ("gather(%a, %b, axis=0)", [ROW, i32([4])]),
        ("gather_nd(%a, %b)", [GRID, i32([2, 0])]),
        ("scatter_nd(%a, %b, %c)", [ROW, i32([-1]), f64(0)]),
        ("strided_set(%a, %b, %c, %c, %d)", [ROW, f64([1]), i32([]), i32([1])]),
        ("strided_set(%a, %a, %b, %b, %b)", [ROW, i32([0])]),
    ],
)
def test_trap(body, args):
    with pytest.raises(rs.Trap):
        rs.run(program(body, args), *args)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("sum(%a, axes=[0])", "has no attribute `axes`"),
        ("sum(%a, keepdims=2)", "needs True or False for `keepdims`"),
        ("reverse(%a)", "needs the attribute `axis`"),
        ('take(%a, 0, mode="raise")', 'needs one of "clip", "wrap", "fast"'),
        ('cast(%a, dtype="float8")', "needs a dtype"),
        ("tile(%a, reps=[0])", "integers of at least 1"),
        ("expand_dims(%a, axis=0, num_newaxis=4000000000000)", "[expand_dims/rank-limit]"),
        ("stack((%a, transpose(%a)))", "[stack/same-sizes]"),
    ],
)
def test_a_refusal_says_what_is_wrong(body, complaint):
    with pytest.raises(rs.TypeCheckError, match=re.escape(complaint)):
        rs.typecheck(program(body, [GRID]))


@pytest.mark.parametrize(
    "body",
    [
        "mean(%a * %a, axis=[0])",
        "tile(%a, reps=[2, 1, 2])",
        "repeat(%a, repeats=2, axis=0)",
        "take(%a, 1, axis=0)",
        "strided_slice(%a, begin=[1], end=[9], strides=[1])",
        "concatenate((%a, %a * %a), axis=1)",
    ],
)
def test_a_rule_works_alike_with_an_unknown_size(body):
    vague = rs.parse(f"def @main(%a: Tensor[(?, 3), float64]) {{ {body} }}")
    assert plain(rs.run(rs.gradient(vague), GRID)) == plain(rs.run(rs.gradient(program(body, [GRID])), GRID))


@pytest.mark.parametrize("call", ["gather_nd(%x, %i)", 'scatter_nd(%x, %i, %x, mode="add")'])
def test_a_scalar_has_no_coordinates_even_for_an_unknown_size(call):
    with pytest.raises(rs.TypeCheckError, match="coordinates"):
        rs.typecheck(rs.parse(f"def @main(%x: float32, %i: Tensor[(?), int32]) {{ {call} }}"))
