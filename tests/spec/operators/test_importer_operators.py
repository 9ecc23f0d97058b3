"""The unlisted operators that TVM's importers emit: their values, and the tests that hold for every entry."""

from contextlib import suppress
from itertools import islice

import numpy as np
import pytest

import relayspec as rs
from relayspec.checker.compare.perturb import in_float64, is_float, widened
from relayspec.checker.generate import Options
from relayspec.interp.kernels import type_of_operand
from relayspec.interp.leaves import leaves
from relayspec.spec.operators import OPERATORS
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.operators.definition import require_now
from relayspec.spec.operators.drawing import draw_call
from relayspec.spec.operators.refusals import near_misses
from relayspec.spec.types import ANY
from tests.spec.operators import test_table, test_traits
from tests.spec.operators.test_quantisation import call

X = np.random.default_rng(0).normal(size=(2, 4, 4, 6))
M = np.float64([[3, 1, 3], [0, 5, 4]])
V = np.float64([1, 2, 3, 4])


def ints(*values):
    return np.int64(values)


def assert_runs_as_predicted(operator, operands, attrs, choices):
    if not operator.name.startswith(("dyn.", "argwhere")):
        test_table.assert_runs_as_predicted(operator, operands, attrs, choices)
        return
    settings = operator.settings(attrs)
    predicted = operator.result_type(settings, operands)
    values = test_traits.Call(operator, settings, operands, np.random.default_rng(0))
    with suppress(rs.Trap):
        found = type_of_operand(values.run())
        for vague, exact in zip(predicted.parts or [predicted], found.parts or [found], strict=True):
            assert vague.dtype == exact.dtype
            assert all(a is ANY or a == b for a, b in zip(vague.shape, exact.shape, strict=True))


@pytest.mark.parametrize("name", OPERATORS.specialised)
def test_the_table_s_tests_hold(name):
    operator, choices = OPERATORS[name], SeededChoices(name)
    for _ in range(6):
        assert_runs_as_predicted(operator, *draw_call(operator, choices), choices)
    for operands, attrs in islice(near_misses(operator, choices), 15):
        with suppress(rs.TypeCheckError, rs.LimitError):
            operator.relate(require_now, operator.settings(attrs), operands)
            assert_runs_as_predicted(operator, operands, attrs, choices)
    for each in test_traits.calls(operator, ("float32", "int32", "int8", "bool"), 3):
        if any(map(is_float, leaves(each.run()))):
            in_float64(operator, each.attrs, widened(tuple(each.values)))
    test_table.test_hiding_a_size_never_contradicts_the_exact_type(operator)
    for trait, check in test_traits.CHECKS.items():
        if getattr(operator.traits, trait) and trait != "piecewise_constant_in":
            assert all(check(operator)), trait


def test_an_unlisted_operator_is_drawn_only_if_it_is_named():
    assert "trilu" not in Options().usable_operators
    assert "trilu" in Options(focus=["trilu"]).usable_operators


@pytest.mark.parametrize(
    ("body", "values", "expected"),
    [
        ("annotation.stop_fusion(annotation.cast_hint(%a, dtype=int8))", [M], M),
        ("(isnan(%a), isinf(%a), isfinite(%a))", [np.float32([np.nan, -np.inf, 1])], np.eye(3)),
        ("logical_xor(%a, True)", [np.array([True, False])], [False, True]),
        ("reinterpret(%a, dtype=int32)", [np.float32([1])], [0x3F800000]),
        ("sort(%a, is_ascend=False)", [M], [[3, 3, 1], [5, 4, 0]]),
        ("argsort(%a, axis=0, dtype=int32)", [M], np.argsort(M, 0)),
        ("topk(%a, k=2)", [M], ([[3, 3], [5, 4]], [[0, 2], [1, 2]])),
        ("(trilu(%a, 1), trilu(%a, -1, upper=False))", [X], (np.triu(X, 1), np.tril(X, -1))),
        (
            "scatter_elements(%a, %b, %c, axis=1, reduction=add)",
            [M, ints([-1, 2]), np.float64([[10, 20]])],
            [[3, 1, 33], [0, 5, 4]],
        ),
        ("adv_index((%a, %b, %c))", [X, ints([1], [0]), ints(-1, 2, 0)], X[[[1], [0]], [-1, 2, 0]]),
        ("reverse_sequence(%a, %b)", [M, ints(2, 9)], [[1, 3, 3], [4, 5, 0]]),
        ("nn.mirror_pad(%a, pad_width=[[2, 1], [0, 3]])", [M], np.pad(M, [(2, 1), (0, 3)], "symmetric")),
        ("nn.mirror_pad(%a, pad_width=[[2, 1]], mode=REFLECT)", [V], np.pad(V, (2, 1), "reflect")),
        ("meshgrid((%a, %b), indexing=xy)", [V, M[0]], np.meshgrid(V, M[0])),
        ('einsum((%a, %b), equation="...ij,i->...j")', [X, V], V @ X),
        (
            "nn.space_to_depth(%a, block_size=2, layout=NHWC)",
            [np.arange(8).reshape(1, 2, 2, 2)],
            np.arange(8).reshape(1, 1, 1, 8),
        ),
        ("nn.depth_to_space(nn.space_to_depth(%a, block_size=2), block_size=2)", [X], X),
        (
            "nn.space_to_batch_nd(%a, block_shape=[2], paddings=[[1, 0]])",
            [M],
            [[0, 1], [0, 5], [3, 3], [0, 4]],
        ),
        (
            "nn.batch_to_space_nd(nn.space_to_batch_nd(%a, block_shape=[2, 3], paddings=[[0, 0], [2, 0]]), "
            "block_shape=[2, 3], crops=[[0, 0], [2, 0]])",
            [X],
            X,
        ),
        ("nn.global_max_pool2d(%a, layout=NHWC)", [X], X.max((1, 2), keepdims=True)),
        ("nn.upsampling(%a, scale_h=2f, scale_w=3f)", [X], X.repeat(2, 2).repeat(3, 3)),
        ("dyn.reshape(%a, %b, newshape=[])", [M, ints(-1, 2)], M.reshape(3, 2)),
        ("dyn.squeeze(dyn.expand_dims(%a, 1), %b, axis=None)", [M, ints(1)], M),
        ("dyn.broadcast_to(%a, %b, shape=None)", [V, ints(2, 4)], [V, V]),
        ("dyn.tile(%a, %b, reps=None)", [M, ints(2, 1)], np.tile(M, (2, 1))),
        ("dyn.strided_slice(%a, %b, %c, %d, axes=None)", [V, ints(3), ints(0), ints(-2)], [4, 2]),
        ("dyn.nn.pad(%a, %b, 7f, pad_width=[])", [V, ints([1, 0])], [7, 1, 2, 3, 4]),
        (
            "(dyn.full(7, %a), dyn.ones(%a, dtype=int8), dyn.zeros(%a, shape=None, dtype=int8))",
            [np.int32([2])],
            [[7, 7], [1, 1], [0, 0]],
        ),
        ("dyn.one_hot(%a, 1, 0, 3, dtype=int32)", [ints(2, 0)], [[0, 0, 1], [1, 0, 0]]),
        ("dyn.topk(%a, 1, k=None, ret_type=values)", [M], [[3], [5]]),
        ("dyn.nn.upsampling(%a, 2f, 1f)", [X], X.repeat(2, 2)),
        ("dyn.nn.upsampling3d(%a, 1f, 1f, 1f, method=trilinear)", [X[None]], X[None]),
        ("dyn.image.resize2d(%a, %b, %c, size=[])", [X, ints(2, 6), V], (X[:, :, ::2] + X[:, :, 1::2]) / 2),
    ],
    ids=lambda each: each[:30] if isinstance(each, str) else "",
)
def test_values(body, values, expected):
    got = np.array(call(body, *values), float)
    np.testing.assert_allclose(got, np.array(expected, float), atol=1e-12, strict=True)


def test_the_gradient_of_a_dynamic_broadcast_sums_the_copies():
    module = rs.parse("fn (%a: Tensor[(4), float64], %b: Tensor[(2), int64]) { dyn.broadcast_to(%a, %b) }")
    assert rs.run(rs.gradient(module), V, ints(3, 4))[1][0].tolist() == [3] * 4


def test_a_dynamic_call_traps_where_the_static_one_is_ill_typed():
    with pytest.raises(rs.Trap, match="reshape"):
        call("dyn.reshape(%a, %b)", M, ints(4, 2))
    with pytest.raises(rs.LimitError):
        call("dyn.ones(%a, dtype=int8)", ints(1 << 20, 1 << 20))


MODE = "coordinate_transformation_mode"
LIKE_TORCH = {
    "image.resize2d(%a, size=[7, 4])": lambda f, x, v: f.interpolate(x, (7, 4), mode="bilinear"),
    f"image.resize2d(%a, size=[7, 1], {MODE}=align_corners)": lambda f, x, v: f.interpolate(
        x, (7, 1), mode="bilinear", align_corners=True
    ),
    "image.resize2d(%a, size=[5, 9], method=cubic, cubic_alpha=-0.75f)": lambda f, x, v: f.interpolate(
        x, (5, 9), mode="bicubic"
    ),
    "image.resize2d(%a, size=[5, 9], method=cubic, cubic_exclude=1)": lambda f, x, v: f.interpolate(
        x, (5, 9), mode="bicubic", antialias=True
    ),
    f'image.resize2d(%a, size=[7, 4], method=nearest_neighbor, {MODE}=asymmetric, rounding_method="")': (
        lambda f, x, v: f.interpolate(x, (7, 4))
    ),
    "image.resize1d(sum(%a, axis=[0]), size=[9])": lambda f, x, v: f.interpolate(x.sum(0), 9, mode="linear"),
    "image.resize3d(expand_dims(%a, axis=0), size=[3, 5, 4])": lambda f, x, v: f.interpolate(
        x[None], (3, 5, 4), mode="trilinear"
    ),
    "nn.depth_to_space(%a, block_size=2, mode=CRD)": lambda f, x, v: f.pixel_shuffle(x, 2),
    "nn.group_norm(%a, %b, %b, num_groups=2)": lambda f, x, v: f.group_norm(x, 2, v, v),
    "nn.instance_norm(%a, %b, %b)": lambda f, x, v: f.instance_norm(x, weight=v, bias=v),
    "nn.l2_normalize(%a, eps=1e-9f, axis=[1])": lambda f, x, v: f.normalize(x),
    "nn.lrn(%a, size=3, alpha=0.5f)": lambda f, x, v: f.local_response_norm(x, 3, 0.5, 0.75, 2),
    "nn.adaptive_max_pool2d(%a, output_size=[3, 4])": lambda f, x, v: f.adaptive_max_pool2d(x, (3, 4)),
    "nn.nll_loss(%a, argmax(%a, axis=[1]), %b, ignore_index=2)": lambda f, x, v: f.nll_loss(
        x, x.argmax(1), v, ignore_index=2
    ),
    'einsum((%a, %a), equation="abij,abkj->aik")': lambda f, x, v: (x @ x.mT).sum(1),
    "topk(%a, k=2, axis=1).0": lambda f, x, v: x.topk(2, 1).values,
}


@pytest.mark.parametrize("body", LIKE_TORCH)
def test_values_and_gradients_are_pytorch_s(body):
    torch = pytest.importorskip("torch")
    module = rs.parse(f"def @main(%a: Tensor[(2, 4, 4, 6), float64], %b: Tensor[(4), float64]) {{ {body} }}")
    x = torch.tensor(X, requires_grad=True)
    expected = LIKE_TORCH[body](torch.nn.functional, x, torch.tensor(V))
    upstream = np.asarray(np.random.default_rng(1).normal(size=tuple(expected.shape)))
    expected.backward(torch.tensor(upstream))
    value, (slope,) = rs.run(rs.vjp(module, "first_order", [0]), X, V, upstream)
    # The coordinates of a resize are float32.
    np.testing.assert_allclose(value, expected.detach().numpy(), atol=1e-5, strict=True)
    np.testing.assert_allclose(slope, x.grad.numpy(), atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("after", "status"),
    [
        ("tile(%x, reps=[2])", "passed"),
        ("tile(%x, reps=[3])", "differs"),
        ("tile(%x, reps=[2, 1])", "invalid"),
    ],
)
def test_a_dynamic_call_may_become_static(after, status):
    bodies = "dyn.tile(%x, shape_of(%x, dtype=int32))", after
    modules = (rs.parse(f"fn (%x: Tensor[(2), int8]) {{ {body} }}") for body in bodies)
    assert rs.equivalent(*modules, runs=4).status == status
