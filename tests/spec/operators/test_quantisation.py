"""The `qnn` operators, against exact rational arithmetic, PyTorch, and values worked out from TVM's source."""

import math
from fractions import Fraction

import numpy as np
import pytest

import relayspec as rs
from relayspec.spec.types import type_of_tensor

RANDOM = np.random.default_rng(0)
BYTES = np.arange(-128, 128).astype("int8")


def call(body, *values):
    params = ", ".join(f"%{name}: {type_of_tensor(each)}" for name, each in zip("abcd", values, strict=False))
    return rs.run(rs.parse(f"def @main({params}) {{ {body} }}"), *values)


def drawn(*shape):
    return RANDOM.integers(-128, 128, shape).astype("int8")


@pytest.mark.parametrize(
    ("body", "data", "expected"),
    [
        ('qnn.quantize(%a, 0.25f, 3, out_dtype="int8")', np.float32([-1, 0.75, 100]), [-1, 6, 127]),
        ('qnn.quantize(%a, 1f, 1, out_dtype="int8")', np.float32([0.5, -0.5, 2.5, -999]), [2, 0, 4, -128]),
        ("qnn.dequantize(%a, 0.5f, 127)", np.uint8([0, 255]), [-63.5, 64]),
        ('qnn.requantize(%a, 1f, 0, 2f, 0, out_dtype="int8")', np.int32([-3, -1, 1, 999]), [-1, 0, 1, 127]),
        (
            'qnn.requantize(%a, 1f, 0, 2f, 5, rounding="TONEAREST", out_dtype="int8")',
            np.int32([-3, -1, 1]),
            [3, 4, 6],
        ),
        # In floats the zero point is added first, so the same ties go up.
        (
            'qnn.requantize(%a, 1f, 0, 2f, 5, rounding="TONEAREST", compute_dtype="float32", out_dtype="int8")',
            np.int32([-3, -1, 1, -11]),
            [4, 5, 6, -1],
        ),
        # One sixth is rounded down to 31 bits, so 3 / 6 is just below the tie.
        ('qnn.requantize(%a, 1f, 0, 6f, 0, out_dtype="int8")', np.int32([3, -3]), [0, 0]),
        ("fixed_point_multiply(%a, multiplier=1395864320, shift=1)", np.int32([23, -23]), [30, -30]),
        # Each operand is rounded before the sum: 0.5 + 0.5 gives 2.
        ("qnn.add(%a, %a, 1f, 0, 1f, 0, 2f, 10)", np.uint8([1, 4, 255]), [12, 14, 255]),
        ("qnn.subtract(%a, %a, 1f, 0, 0.5f, 2, 1f, 10)", np.uint8([4, 8]), [13, 15]),
        ("qnn.mul(%a, %a, 0.5f, 1, 0.5f, 2, 1f, 3)", np.int8([5, -128]), [6, 127]),
        ("qnn.concatenate((%a, %a), (1f, 2f), (0, 1), 1f, 0, axis=0)", np.int8([3, 99]), [3, 99, 4, 127]),
        ("qnn.leaky_relu(%a, 1f, 8, 1f, 8, alpha=0.25f)", np.int8([0, 8, 20]), [6, 8, 20]),
        ("qnn.avg_pool2d(%a, 1f, 0, 0.5f, 1, pool_size=[1, 2])", np.int8([[[[1, 2]]]]), [[[[4]]]]),
    ],
)
def test_worked_values(body, data, expected):
    assert call(body, data).tolist() == expected


@pytest.mark.parametrize("rounding", ["UPWARD", "TONEAREST"])
def test_requantize_per_channel_is_the_rounded_product_with_a_31_bit_ratio(rounding):
    scales = np.float32([0.35, 1.4, 0.7, 1e-12, *RANDOM.uniform(0.001, 3, 8)])
    zero_points = RANDOM.integers(-9, 9, len(scales)).astype("int32")
    data = RANDOM.integers(-9999, 9999, (len(scales), 30)).astype("int32")

    def exact(value, scale, zero_point):
        ratio = float(scale) / float(np.float32(0.7))
        unit = Fraction(2) ** (math.floor(math.log2(ratio)) - 30)
        product = int(value - zero_point) * math.floor(Fraction(ratio) / unit + Fraction(1, 2)) * unit
        if rounding == "TONEAREST" and product < 0:
            return 4 + math.ceil(product - Fraction(1, 2))
        return 4 + math.floor(product + Fraction(1, 2))

    body = f'qnn.requantize(%a, %b, %c, 0.7f, 4, axis=0, rounding="{rounding}", out_dtype="int32")'
    expected = [
        [exact(each, *own) for each in row] for row, *own in zip(data, scales, zero_points, strict=True)
    ]
    assert call(body, data, scales, zero_points).tolist() == expected


def test_fixed_point_multiply_per_axis():
    body = "fixed_point_multiply_per_axis(%a, %b, %c, %d, is_lshift_required=True, axes=[0])"
    halves, left, right = np.int32([1 << 30] * 2), np.int32([2, 0]), np.int32([0, 1])
    assert call(body, np.int32([[3, -3], [6, -6]]), halves, left, right).tolist() == [[6, -6], [2, -1]]


def test_products_subtract_the_zero_points():
    a, b, zero_points = drawn(2, 3, 5), drawn(2, 4, 5), np.int32([1, -2, 0, 9])
    left, right = a.astype(int) - 7, b.astype(int)
    got = call('qnn.dense(%a, %b, 7, %c, 1f, 1f, units=4, out_dtype="int32")', a[0], b[0], zero_points)
    np.testing.assert_array_equal(got, left[0] @ (right[0] - zero_points[:, None]).T)
    got = call('qnn.batch_matmul(%a, %b, 7, 2, 1f, 1f, out_dtype="int32", transpose_b=True)', a, b)
    np.testing.assert_array_equal(got, left @ (right - 2).mT)


def test_convolutions_pad_with_the_zero_point():
    torch = pytest.importorskip("torch")
    data, weight, zero_points = drawn(1, 2, 4, 4), drawn(2, 2, 3, 3), np.int32([1, -2])
    left, right = torch.tensor(data).double() - 7, torch.tensor(weight).double()
    got = call("qnn.conv2d(%a, %b, 7, %c, 1f, 1f, padding=[1, 1])", data, weight, zero_points)
    expected = torch.conv2d(left, right - torch.tensor(zero_points).reshape(2, 1, 1, 1), padding=1)
    np.testing.assert_array_equal(got, expected)
    got = call("qnn.conv2d_transpose(%a, %b, 7, 3, 1f, 1f, strides=[2, 2])", data, weight)
    np.testing.assert_array_equal(got, torch.conv_transpose2d(left, right - 3, stride=2))


@pytest.mark.parametrize(
    ("name", "function"),
    {
        "abs": abs,
        "erf": math.erf,
        "exp": math.exp,
        "log": math.log,
        "sqrt": math.sqrt,
        "rsqrt": lambda x: x**-0.5,
        "sigmoid": lambda x: 1 / (1 + math.exp(-x)),
        "tanh": math.tanh,
        "hardswish": lambda x: x * min(max(x + 3, 0), 6) / 6,
    }.items(),
)
def test_a_function_of_one_operand_is_the_nearest_step(name, function):
    zero_point = -129 if name in ("log", "sqrt", "rsqrt") else 5
    expected = [function((int(each) - zero_point) / 32) * 16 - 9 for each in BYTES]
    got = call(f"qnn.{name}(%a, 0.03125f, {zero_point}, 0.0625f, -9)", BYTES)
    assert np.abs(got - np.clip(expected, -128, 127)).max() <= 0.5001


def test_softmax_is_near_the_real_one():
    data = drawn(6, 5)
    powers = np.exp(data / 32)
    got = call("qnn.softmax(%a, 0.03125f, 3, 0.00390625f, -128, axis=1)", data)
    assert np.abs((got.astype(int) + 128) / 256 - powers / powers.sum(1, keepdims=True)).max() < 0.03


def test_a_layer_equals_its_lowering_but_not_with_another_zero_point():
    header = "def @main(%x: Tensor[(2, 8), uint8], %w: Tensor[(3, 8), int8])"
    layer = """{ %0 = qnn.dense(%x, %w, 5, 0, 0.5f, 0.01f, units=3, out_dtype="int32");
        qnn.requantize(%0, 0.005f, 0, 0.75f, 3, out_dtype="int8") }"""
    lowered = """{ %0 = nn.dense(%x, %w, units=3, out_dtype="int32") - 5 * sum(cast(%w, dtype="int32"), axis=[1]);
        %1 = 3 + fixed_point_multiply(%0, multiplier=1832519339, shift=-7);
        cast(clip(%1, a_min=-128f, a_max=127f), dtype="int8") }"""
    before = rs.parse(header + layer)
    assert rs.equivalent(before, rs.parse(header + lowered), runs=20).status == "passed"
    assert rs.equivalent(before, rs.parse(header + lowered.replace("5 *", "6 *"))).status == "differs"
