"""The neural network operators and layout_transform: refusals, worked values, and types of results."""

import re

import numpy as np
import pytest

import relayspec as rs
from relayspec.interp.kernels import type_of_operand
from relayspec.spec.operators import OPERATORS, convolution_kernels
from relayspec.spec.operators.choices import SeededChoices
from tests.checker.operator_calls import draw_program

NAMES = [name for name in OPERATORS if name.startswith("nn.") or name == "layout_transform"]


def call(op, operands, attrs=""):
    """`operands` is like "1,2,3 3:int32 -", where - is a scalar and the dtype is float32 by default."""
    params = []
    for index, written in enumerate(operands.split()):
        shape, _, dtype = written.partition(":")
        params.append(f"%a{index}: Tensor[({shape.strip('-')}), {dtype or 'float32'}]")
    args = [f"%a{index}" for index in range(len(params))] + [attrs] * bool(attrs)
    return rs.parse(f"def @main({', '.join(params)}) {{ {op}({', '.join(args)}) }}")


def on_values(op, attrs, *values):
    operands = " ".join(f"{','.join(map(str, each.shape)) or '-'}:{each.dtype}" for each in values)
    return rs.run(call(op, operands, attrs), *values)


def floats(values):
    return np.array(values, "float32")


CONV, TRANSPOSE, WEIGHT = "nn.conv2d", "nn.conv2d_transpose", "nn.conv2d_backward_weight"
WEIGHT_ATTRS = 'kernel_size=[2, 2], kernel_layout="NCHW", out_layout="OIHW"'
POOLS = {
    "nn.max_pool2d": "",
    "nn.avg_pool2d": "",
    "nn.max_pool2d_grad": "1,1,1,1 ",
    "nn.avg_pool2d_grad": "1,1,1,1 ",
}
MEANS = ["nn.global_avg_pool2d", "nn.adaptive_avg_pool2d"]
VECTORS = {"nn.bias_add": 1, "nn.layer_norm": 2, "nn.batch_norm": 4}

# operator, constraint, then the operands and attributes of a call that breaks it
REFUSALS = [
    ("nn.prelu", "axis-in-range", "2,3 3", "axis=2"),
    ("nn.prelu", "same-dtype", "2,3 3:float64", ""),
    ("nn.prelu", "vector-size", "2,3 4", ""),
    *[
        row
        for op in (CONV, TRANSPOSE)
        for row in [
            (op, "layout-rank", "2,3,3 2,2,1,1", ""),
            (op, "layout-blocks", "1,1,3,3,3 2,2,1,1", 'data_layout="NCHW2c"'),
            (op, "channels", "1,2,3,3 2,2,1,1", "channels=3"),
            (op, "float-result", "1,2,3,3:int32 2,2,1,1", ""),
            (op, "full-blocks", "1,3,3,3 3,3,1,1", 'out_layout="NCHW2c"'),
            (op, "input-channels", "1,3,3,3 2,2,1,1", ""),
            (op, "kernel-size", "1,2,3,3 2,2,1,1", "kernel_size=[1, 2]"),
            (op, "kernel-size", "1,2,3,3 2,2,0,1", ""),
        ]
    ],
    (CONV, "input-channels", "1,5,3,3 2,2,1,1", "groups=2"),
    (CONV, "input-channels", "1,2,3,3 2,2,1,1", "groups=2, channels=4"),
    (CONV, "groups", "1,2,3,3 3,1,1,1", "groups=2"),
    (CONV, "window-fits", "1,1,3,3 1,1,2,2", "dilation=[1, 3]"),
    (TRANSPOSE, "groups", "1,3,3,3 3,1,1,1", "groups=2"),
    (TRANSPOSE, "output-padding", "1,1,3,3 1,1,1,1", "output_padding=[0, 1]"),
    (TRANSPOSE, "image-size", "1,1,3,3 1,1,1,1", "padding=[2]"),
    (WEIGHT, "layout-rank", "1,2,2 1,1,3,3", WEIGHT_ATTRS),
    (WEIGHT, "layout-blocks", "1,1,2,2,3 1,1,3,3", WEIGHT_ATTRS + ', data_layout="NCHW2c"'),
    (WEIGHT, "channels", "1,1,2,2 1,1,3,3", WEIGHT_ATTRS + ", channels=2"),
    (WEIGHT, "groups", "1,2,2,2 1,3,3,3", WEIGHT_ATTRS + ", groups=2"),
    (WEIGHT, "float-result", "1,1,2,2 1,1,3,3", WEIGHT_ATTRS + ', out_dtype="int32"'),
    (WEIGHT, "full-blocks", "1,1,2,2 1,1,3,3", WEIGHT_ATTRS.replace("OIHW", "OIHW2o")),
    (WEIGHT, "window-fits", "1,1,2,2 1,1,1,3", WEIGHT_ATTRS),
    (WEIGHT, "grad-shape", "2,1,2,2 1,1,3,3", WEIGHT_ATTRS),
    *[
        row
        for op in ("nn.dense", "nn.matmul")
        for row in [
            (op, "ranks", "- 2,2", ""),
            (op, "inner-sizes", "2,3 2,2", ""),
            (op, "units", "2,2 2,2", "units=3"),
            (op, "float-result", "2,2 2,2", 'out_dtype="int8"'),
        ]
    ],
    ("nn.matmul", "ranks", "2 2,2", "transpose_a=True"),
    ("nn.batch_matmul", "ranks", "2,2 1,2,2", ""),
    ("nn.batch_matmul", "inner-sizes", "1,2,3 1,2,3", ""),
    ("nn.batch_matmul", "broadcastable", "2,1,1 3,1,1", ""),
    ("nn.batch_matmul", "float-result", "1,1,1:int8 1,1,1", ""),
    *[
        row
        for op, first, size in [
            *((*each, "pool_size=2, ") for each in POOLS.items()),
            *((op, "", "") for op in MEANS),
        ]
        for row in [
            (op, "layout-rank", first + "1,2,2", size + 'layout="NCHW"'),
            (op, "layout-blocks", first + "1,1,2,2,3", size + 'layout="NCHW2c"'),
            (op, "same-layout", first + "1,1,2,2", size + 'out_layout="NHWC"'),
        ]
    ],
    *[(op, "window-fits", first + "1,1,2,2", "pool_size=3, strides=2") for op, first in POOLS.items()],
    ("nn.max_pool2d", "window-fits", "1,1,2,2", "pool_size=4, strides=2, ceil_mode=True"),
    *[(op, "grad-shape", "1,1,1,1 1,1,2,3", "pool_size=2") for op in POOLS if POOLS[op]],
    *[(op, "same-dtype", "1,1,1,1 1,1,2,2:float64", "pool_size=2") for op in POOLS if POOLS[op]],
    *[(op, "not-empty", "1,1,0,2", "") for op in MEANS],
    *[
        row
        for op, count in VECTORS.items()
        for row in [
            (op, "axis-in-range", "2,2" + " 2" * count, "axis=2"),
            (op, "axis-in-range", "2,2" + " 2" * count, "axis=-3"),
            (op, "same-dtype", "2,2:float64" + " 2" * count, ""),
            (op, "vector-size", "2,2" + " 2" * (count - 1) + " 1", ""),
        ]
    ],
    ("nn.batch_norm", "axis-in-range", "2,2 2 2 2 2", "axis=-2"),
    *[(op, "axis-in-range", "-", "") for op in ("nn.softmax", "nn.log_softmax")],
    *[
        row
        for op in ("nn.cross_entropy", "nn.cross_entropy_with_logits")
        for row in [(op, "same-dtype", "1,2 1,2:float64", ""), (op, "matrices", "1,2 2,2", "")]
    ],
    ("nn.pad", "scalar-value", "2 1", "pad_width=[[1, 1]]"),
    ("nn.pad", "pair-per-axis", "2,2 -", "pad_width=[[1, 1]]"),
    ("nn.pad", "size-not-negative", "2 -", "pad_width=[[-2, -1]]"),
    ("nn.pad", "enough-data", "2 -", 'pad_width=[[2, 0]], pad_mode="reflect"'),
    ("nn.pad", "enough-data", "0 -", 'pad_width=[[0, 1]], pad_mode="edge"'),
    ("nn.batch_flatten", "not-scalar", "-", ""),
    ("layout_transform", "same-dimensions", "2,2", 'src_layout="NC", dst_layout="NH"'),
    ("layout_transform", "layout-rank", "2", 'src_layout="NC", dst_layout="CN"'),
    ("layout_transform", "layout-blocks", "2,3", 'src_layout="C2c", dst_layout="C"'),
]


@pytest.mark.parametrize(("op", "constraint", "operands", "attrs"), REFUSALS)
def test_a_refusal_names_its_constraint(op, constraint, operands, attrs):
    with pytest.raises(rs.TypeCheckError) as refusal:
        rs.typecheck(call(op, operands, attrs))
    assert refusal.value.rule == f"{op}/{constraint}"


def test_every_constraint_has_a_refusal():
    """An operator in 1 or 3 dimensions runs the relation of the one in 2."""
    stated = {(re.sub("[13]d", "2d", name), each) for name in NAMES for each in OPERATORS[name].constraints}
    assert stated == {row[:2] for row in REFUSALS}


@pytest.mark.parametrize(
    "attrs",
    [
        *(
            "padding=[1, 1, 1]",
            "padding=[-1]",
            "padding=[2147483648]",
            "strides=[0, 1]",
            "strides=[]",
            "groups=0",
            'out_dtype="bool"',
        ),
        *(f'data_layout="{each}"' for each in ("NCH", "NCHWW", "NCHWc", "NCHW0c", "NCHW2d", "N CHW", "")),
    ],
)
def test_a_bad_attribute_is_named(attrs):
    with pytest.raises(rs.TypeCheckError, match=f"for `{attrs.split('=')[0]}`"):
        rs.typecheck(call(CONV, "1,1,3,3 1,1,1,1", attrs))


@pytest.mark.parametrize("name", NAMES)
def test_a_result_has_the_predicted_type(name):
    for seed in range(40):
        module, inputs = draw_program(OPERATORS[name], SeededChoices(seed))
        assert type_of_operand(rs.run(module, *inputs)) == rs.typecheck(module).result, module


ROW = floats([[[[1, 2, 3, 4]]]])
LOWEST = np.finfo("float32").min


@pytest.mark.parametrize(
    ("op", "attrs", "operands", "expected"),
    [
        (
            "nn.max_pool2d",
            "pool_size=[1, 2], strides=[1, 3], padding=[0, 1], ceil_mode=True",
            [-ROW],
            [-1, -3, LOWEST],
        ),
        ("nn.max_pool2d", "pool_size=[1, 2]", [floats([[[[-np.inf, -np.inf, np.nan]]]])], [-np.inf, np.nan]),
        (
            "nn.avg_pool2d",
            "pool_size=[1, 2], strides=[1, 3], padding=[0, 1], ceil_mode=True",
            [ROW],
            [1, 3.5, 0],
        ),
        ("nn.avg_pool2d", "pool_size=[1, 2]", [np.array([[[[-1, -2, 127, 127]]]], "int8")], [-1, 62, 127]),
        (
            "nn.max_pool2d_grad",
            "pool_size=[1, 2], dilation=[]",
            [ROW[..., :3], floats([[[[5, 5, 7, 7]]]])],
            [1, 0, 5, 0],
        ),
        (
            "nn.max_pool2d",
            "pool_size=[1, 1000000001], padding=[0, 1000000000], strides=1000000000",
            [ROW],
            [1, 4],
        ),
        ("nn.adaptive_avg_pool2d", "", [ROW], [1, 2, 3, 4]),
        ("nn.pad", "pad_width=[[2, -1]]", [floats([1, 2]), np.array(7, "int32")], [7, 7, 1]),
        ("nn.pad", "pad_width=[[-3, 2]]", [floats([1, 2]), floats(7)], [7]),
        ("nn.pad", 'pad_width=[[-1, 2]], pad_mode="reflect"', [floats([1, 2, 3]), floats(7)], [2, 3, 2, 1]),
        ("layout_transform", 'src_layout="C", dst_layout="2cC"', [floats([1, 2, 3])], [1, 3, 2, 0]),
        (
            "nn.dense",
            'out_dtype="int32"',
            [np.array([-100, 100], "int8"), np.array([[1, 200]], "uint8")],
            [19900],
        ),
        (
            CONV,
            "groups=2, channels=4, kernel_size=1",
            [floats([1, 10]).reshape(1, 2, 1, 1), ROW.reshape(2, 2, 1, 1)],
            [1, 2, 30, 40],
        ),
        (CONV, "padding=[0, 1000000000], strides=1000000000", [ROW, ROW[..., 1:2]], [0, 2, 0]),
        ("nn.softmax", "", [floats([1000, 1000, -np.inf])], [0.5, 0.5, 0]),
    ],
)
def test_worked_values(op, attrs, operands, expected):
    np.testing.assert_array_equal(on_values(op, attrs, *operands).ravel(), floats(expected))


def test_a_product_does_not_depend_on_whether_its_operands_are_one_array():
    data = np.random.default_rng(0).normal(size=(33, 517)).astype("float32")
    assert (
        on_values("nn.dense", "", data, data).tobytes()
        == on_values("nn.dense", "", data, data.copy()).tobytes()
    )


def test_a_network_with_an_unknown_batch_size_has_a_gradient():
    text = """def @main(%x: Tensor[(BATCH, 1, 4, 4), float32], %k: Tensor[(2, 1, 3, 3), float32],
                        %w: Tensor[(3, 2), float32], %y: Tensor[(BATCH, 3), float32]) {
      %0 = nn.pad(%x, 0, pad_width=[[0, 0], [0, 0], [1, 1], [1, 1]], pad_mode="edge");
      %1 = nn.global_avg_pool2d(nn.max_pool2d(nn.conv2d(%0, %k), pool_size=2));
      nn.cross_entropy_with_logits(nn.log_softmax(nn.dense(nn.batch_flatten(%1), %w)), %y)
    }"""
    random = np.random.default_rng(0)
    inputs = [floats(random.normal(size=shape)) for shape in [(5, 1, 4, 4), (2, 1, 3, 3), (3, 2), (5, 3)]]
    known, unknown = (rs.run(rs.gradient(rs.parse(text.replace("BATCH", size))), *inputs)[1] for size in "5?")
    for got, want in zip(unknown, known, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-6)


@pytest.mark.parametrize("name", [CONV, TRANSPOSE, WEIGHT])
def test_unfolding_a_few_taps_at_a_time_changes_no_result(name, monkeypatch):
    programs = [draw_program(rs.OPERATORS[name], SeededChoices(seed), ("int32",)) for seed in range(20)]
    at_once = [rs.run(module, *inputs) for module, inputs in programs]
    monkeypatch.setattr(convolution_kernels, "_MAX_UNFOLDED_ELEMENTS", 40)
    for (module, inputs), expected in zip(programs, at_once, strict=True):
        np.testing.assert_array_equal(rs.run(module, *inputs), expected, strict=True)
