"""A value or a gradient that its dtype can hold comes out right, however large or small the steps to it are."""

import numpy as np
import pytest

import relayspec as rs
from relayspec.interp.leaves import leaves, map_leaves
from relayspec.spec.operators import FLOATS, INTEGERS, OPERATORS
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.operators.drawing import NoCall
from relayspec.spec.syntax import OpCall, walk
from tests.checker.operator_calls import draw_program

RTOL = {"float16": 4e-3, "float32": 2e-5}


def program(body, *inputs):
    types = (f"Tensor[({', '.join(map(str, each.shape))}), {each.dtype}]" for each in inputs)
    params = ", ".join(f"%{name}: {type_}" for name, type_ in zip("xyz", types, strict=False))
    return rs.parse(f"def @main({params}) {{ {body} }}")


def value_and_gradients(body, *inputs):
    return list(leaves(rs.run(rs.gradient(program(body, *inputs)), *inputs)))


def assert_as_in_float64(body, *inputs):
    """Element by element, wherever the float64 result is in the range of the inputs' dtype."""
    limits = np.finfo(inputs[0].dtype)
    exact = value_and_gradients(body, *(each.astype(np.float64) for each in inputs))
    for got, want in zip(value_and_gradients(body, *inputs), exact, strict=True):
        held = np.abs(want) <= limits.max
        np.testing.assert_allclose(got[held], want[held], RTOL[got.dtype.name], 4 * limits.smallest_subnormal)


def test_the_float16_gradient_of_layer_norm():
    data = np.float16([300, -300, 100, -500])
    _, gradient = value_and_gradients("take(nn.layer_norm(%x, ones_like(%x), zeros_like(%x)), 0)", data)
    np.testing.assert_allclose(gradient, [0.001107, -0.000158, -0.001423, 0.000474], 3e-3)


@pytest.mark.parametrize("dtype", RTOL)
@pytest.mark.parametrize(
    "name",
    [
        name
        for name, each in OPERATORS.items()
        if each.traits.elementwise and not each.traits.exact and len(each.operands) == 1
    ],
)
def test_functions_of_one_element_over_the_whole_range(name, dtype):
    limits = np.finfo(dtype)
    sizes = [*np.geomspace(float(limits.smallest_normal), float(limits.max), 60), *range(1, 13)]
    # GELU is defined as its formula, which cancels below this.
    negatives = [-size for size in sizes if name != "nn.gelu" or size < 2]
    assert_as_in_float64(f"{name}(%x)", np.array([*sizes, *negatives], dtype))


def image(value, side, dtype):
    return np.full((1, 1, side, side), value, dtype)


LAYER_NORM = "take(nn.layer_norm(%x, ones_like(%x), zeros_like(%x), epsilon={}), 0)"
CASES = [
    (LAYER_NORM.format("1e-5f"), np.float32([3e25, -3e25, 1e25, -5e25])),
    (LAYER_NORM.format("0f"), np.float32([3e-25, -3e-25, 1e-25, -5e-25])),
    ("mean(%x)", np.float32([3e38, 3e38])),
    ("mean(%x)", np.ones(70_000, np.float16)),
    ("max(%x)", np.ones(70_000, np.float16)),
    ("variance(%x, zeros_like(%x))", np.float32([3e19, 1, 1, 1])),
    ("variance(%x, zeros_like(%x))", np.float16([400, 1, 1, 1])),
    ("prod(%x)", np.float32([1e-30, 1e-30])),
    ("prod(%x, axis=[0])", np.float16([[300, 1], [300, 1], [0.01, 1]])),
    ("cumsum(%x)", np.ones(3000, np.float16)),
    ('take(%x, zeros(shape=[3000], dtype="int32"))', np.float16([1, 2])),
    ("take(nn.softmax(%x), 0)", np.float32([18, 0])),
    ("take(nn.log_softmax(%x), 0)", np.float32([18, 0])),
    ("take(nn.log_softmax(%x), 1)", np.float16([9, 0])),
    ("nn.avg_pool2d(%x, pool_size=[2, 2])", image(3e38, 2, np.float32)),
    ("nn.global_avg_pool2d(%x)", image(3e38, 2, np.float32)),
    ("nn.max_pool2d(%x, pool_size=[48, 48], padding=[47, 47])", image(1, 1, np.float16)),
    ("nn.cross_entropy_with_logits(%x, %x)", np.ones((70_000, 1), np.float16)),
    ("%x / %y * %y", np.float16([600]), np.float16([0.02])),
    ("exp(%x) * %y", np.float16([-9]), np.float16([60_000])),
    ("nn.batch_norm(%x, %y, %y, %y, %y, axis=0).0", np.float16([[60_000] * 2]), np.float16([4000])),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}-{case[1].dtype}")
def test_steps_that_leave_the_range_or_cancel(case):
    assert_as_in_float64(*case)


@pytest.mark.parametrize("name", [name for name, each in OPERATORS.items() if not each.traits.exact])
def test_drawn_float16_calls_on_large_and_small_operands(name):
    """Against the largest element, since sums of random terms cancel."""
    operator, choices = OPERATORS[name], SeededChoices(name)
    if operator.traits.piecewise_constant_in or name == "floor_mod":
        return
    for scale in (200, 0.01, 200, 0.01):
        try:
            module, inputs = draw_program(operator, choices, ("float16", *INTEGERS))
        except NoCall:
            continue
        free = [
            not each.domain and np.all([x.dtype.kind == "f" for x in leaves(value)])
            for each, value in zip(operator.operands, inputs, strict=True)
        ]
        inputs = [
            map_leaves(lambda x, by=scale: np.asarray(x * by), value) if is_free else value
            for is_free, value in zip(free, inputs, strict=True)
        ]
        wide = [map_leaves(lambda x: x.astype(float) if x.dtype.kind == "f" else x, each) for each in inputs]
        if not any(each.dtype.kind == "f" for each in leaves(tuple(inputs))):
            continue
        exact = rs.run(rs.gradient(rs.parse(str(module).replace("float16", "float64"))), *wide)
        for got, want in zip(leaves(rs.run(rs.gradient(module), *inputs)), leaves(exact), strict=True):
            largest = np.abs(want).max(initial=0)
            if got.dtype.kind == "f" and largest < 60_000:
                np.testing.assert_allclose(got, want, 0, 4e-3 * largest + 1e-4, err_msg=str(module))


ZEROS = {
    "maximum(take(%x, 0), take(%x, 1))": False,
    "minimum(take(%x, 0), take(%x, 1))": True,
    "max(%x)": False,
    "min(%x)": True,
    "nn.relu(%x)": False,
    "clip(%x, a_min=0f, a_max=1f)": False,
    "clip(%x, a_min=-1f, a_max=-0f)": True,
    "nn.max_pool2d(reshape(%x, newshape=[1, 1, 1, -1]), pool_size=[1, 2])": False,
    'scatter_nd(%x, expand_dims(reverse(%i, axis=0), axis=0), %x, mode="max")': False,
    'scatter_nd(%x, expand_dims(reverse(%i, axis=0), axis=0), %x, mode="min")': True,
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("body", ZEROS)
def test_minus_zero_is_less_than_zero(body, dtype):
    indices = 'cumsum(ones(shape=[2], dtype="int32"), exclusive=True)'
    for data in (np.array([0.0, -0.0], dtype), np.array([-0.0, 0.0], dtype)):
        result = rs.run(program(body.replace("%i", indices), data), data)
        assert (result == 0).all()
        assert (np.signbit(result) == ZEROS[body]).all()


@pytest.mark.parametrize("body", ["strided_slice(%x, begin=[0, 1], end=[9999999999])", "slice_like(%x, %x)"])
def test_a_slice_gradient_gives_strided_set_int32_bounds(body):
    derived = rs.gradient(program(body, np.ones((2, 3))))
    (call,) = (each for each in walk(derived.main) if isinstance(each, OpCall) and each.op == "strided_set")
    assert {derived.typing.type_of(each).dtype for each in call.args[2:]} == {"int32"}
