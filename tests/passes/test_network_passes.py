"""simplify, fuse and layout: what each does, and what it leaves alone."""

from collections import Counter

import numpy as np
import pytest

import relayspec as rs
from relayspec.passes import PASSES, layout, simplify
from relayspec.passes.fuse import MAX_GROUP_SIZE, is_primitive
from relayspec.spec.syntax import OpCall, walk

PARAMS = {
    "x": "Tensor[(2, 3), float32]",
    "y": "Tensor[(3), float32]",
    "n": "Tensor[(3), int64]",
    "any": "Tensor[(?, 3), float32]",
    "other": "Tensor[(?, 3), float32]",
    "image": "Tensor[(2, 3, 4, 5), float32]",
    "kernel": "Tensor[(3, 3, 1, 1), float32]",
}


def program(body):
    params = ", ".join(f"%{name}: {type_}" for name, type_ in PARAMS.items() if f"%{name}" in body)
    return rs.parse(f"def @main({params}) {{ {body} }}")


def calls(root):
    return [node.op for node in walk(root) if isinstance(node, OpCall)]


def checked(name, module):
    """The pass's output, once it is shown to keep type and meaning and to have nothing left to do."""
    result = rs.transform(module, name)
    assert rs.typecheck(rs.parse(str(result))) == rs.typecheck(module)
    assert PASSES[name].postcondition(result) is None
    assert rs.transform(result, name) is result
    random = np.random.default_rng(0)
    inputs = [
        random.uniform(1, 9, [size if isinstance(size, int) else 2 for size in each.shape]).astype(each.dtype)
        for each in rs.typecheck(module).parameters
    ]
    np.testing.assert_allclose(rs.run(result, *inputs), rs.run(module, *inputs), rtol=1e-5, strict=True)
    return result


# A program, the rule that it needs (if any), and the calls that remain.
SIMPLIFICATIONS = [
    ("%x - zeros_like(%y)", "plus-zero", ""),
    ("let %t = (0f, %x); %t.0 + %t.1", "zero-plus", ""),
    ("%any / 1f", "times-one", ""),
    ("ones_like(%x) * %y", "one-times", "broadcast_to"),
    ("copy(%x)", "copy", ""),
    ('cast(%any, dtype="float32")', "same-type", ""),
    ("transpose(%x, axes=[0, -1])", "idle-transpose", ""),
    ("%y + sum(zeros_like(%x), axis=[0])", "moved-zeros", ""),
    ("%x * expand_dims(ones_like(%y), axis=0)", "moved-ones", ""),
    ("zeros_like(exp(%x))", "static-zeros", "zeros"),
    ("ones_like(%x)", "static-ones", "ones"),
    ("full_like(%x, 2f)", "static-full", "full"),
    ("cast_like(%n, %x)", "static-cast", "cast"),
    ("broadcast_to_like(%y, %x)", "static-broadcast", "broadcast_to"),
    ("reshape_like(%x, transpose(%x))", "static-reshape", "reshape"),
    ("collapse_sum_like(%x, %y)", "static-collapse", "sum"),
    ("collapse_sum_like(%image, reshape(%y, newshape=[3, 1, 1]))", "static-collapse", "sum reshape"),
    ("negative(negative(%x))", "double-negation", ""),
    ("squeeze(expand_dims(%x, axis=1))", "merge-reshapes", ""),
    ("transpose(transpose(%image, axes=[1, 2, 0, 3]))", "merge-transposes", "transpose"),
    ('cast(cast(%x, dtype="float64"), dtype="float32")', "merge-casts", ""),
    ('cast(cast(%x, dtype="float16"), dtype="float32")', None, "cast cast"),
    ('cast(cast(%n, dtype="float64"), dtype="int64")', None, "cast cast"),
    ("%x * 0f", None, "multiply"),
    ("0f - %x", None, "subtract"),
    ("1f / %x", None, "divide"),
    ("%any + zeros_like(%other)", None, "zeros_like add"),
    ("collapse_sum_like(%any, %other)", None, "collapse_sum_like"),
    ("let %r = ref(0f); ref_write(%r, 2f); %x + ref_read(%r)", None, "add"),
]


@pytest.mark.parametrize(("body", "rule", "remaining"), SIMPLIFICATIONS)
def test_simplify(body, rule, remaining):
    module = program(body)
    assert calls(checked("simplify", module).main) == remaining.split()
    without_rule = simplify.simplify(module, [each for each in simplify.RULES if each.name != rule])
    assert (calls(without_rule.main) != remaining.split()) == bool(rule)


def test_every_simplification_has_a_case():
    assert {rule.name for rule in simplify.RULES} == {rule for _, rule, _ in SIMPLIFICATIONS if rule}


CONV = "nn.conv2d(%image, %kernel)"


@pytest.mark.parametrize(
    ("between", "extra_transforms"),
    [
        ("nn.relu(nn.bias_add(%0, %y)) + %0 * 2f", 0),
        ("%0 * reshape(%y, newshape=[3, 1, 1])", 1),
        ("nn.batch_norm(%0, %y, %y, %y, %y).0", 0),
        ("nn.softmax(nn.dropout(%0).0, axis=-2)", 0),
        ("nn.avg_pool2d(nn.pad(%0, 0, pad_width=[[0, 0], [0, 0], [1, 0], [0, 2]]), pool_size=[2, 3])", 0),
        ("concatenate((%0, %0 * %0), axis=2)", 0),
        ("variance(%0, mean(%0, axis=[2], keepdims=True), axis=[2], keepdims=True)", 0),
    ],
)
def test_layout_does_not_convert_back_between_convolutions(between, extra_transforms):
    module = program(f"%0 = {CONV}; nn.conv2d_transpose({between}, %kernel)")
    converted = checked("layout", module)
    assert Counter(calls(converted.main))["layout_transform"] == 4 + extra_transforms
    assert Counter(calls(checked("layout-nchw", converted).main))["layout_transform"] == 0


@pytest.mark.parametrize("op", ["sum", "argmax"])
@pytest.mark.parametrize("axis", ["None", "[1]", "[-1]", "[0, 2]", "[0, 1, 2, 3]"])
@pytest.mark.parametrize("flags", ["exclude=True", "exclude=False", "exclude=True, keepdims=True"])
def test_layout_keeps_the_axes_of_a_reduction(op, axis, flags):
    checked("layout", program(f"{op}({CONV}, axis={axis}, {flags})"))


def test_a_layout_rule_can_be_overridden_from_outside():
    class KeepsExclude(layout.Direction):
        def reduction(self, site):
            return site.repeat(self.enter(site.data), axis=(0, 1, 2))

    module = program(f"sum({CONV}, axis=[1], exclude=True)")
    with pytest.raises(rs.TypeCheckError):
        rs.typecheck(layout.convert_layout(module, KeepsExclude(**vars(layout.TO_NHWC)).rules()))


@pytest.mark.parametrize(
    ("body", "groups"),
    [
        (f"nn.relu(nn.batch_norm({CONV}, %y, %y, %y, %y).0)", ["nn.conv2d nn.batch_norm nn.relu"]),
        ("%0 = exp(%x); sum(%0 * tanh(%0)) + 1f", ["exp tanh multiply sum", "add"]),
        ("nn.conv2d(exp(%image), %kernel)", ["exp", "nn.conv2d"]),
        (f"{CONV} + {CONV}", ["nn.conv2d", "nn.conv2d add"]),
        (f"transpose({CONV})", ["nn.conv2d", "transpose"]),
        ("concatenate((exp(%x), %x))", ["exp concatenate"]),
        ("let %e = exp(%x); let %f = fn () { tanh(%e) }; %f() + %f()", ["exp", "tanh", "add"]),
        (
            "let %r = ref(%x); let %e = exp(ref_read(%r)); ref_write(%r, %e); %e * ref_read(%r)",
            ["exp", "multiply"],
        ),
        (
            "let %r = ref(%any); let %e = exp(ref_read(%r)); ref_write(%r, %other); %e * ref_read(%r)",
            ["exp multiply"],
        ),
    ],
)
def test_fuse(body, groups):
    fused = checked("fuse", program(body))
    assert [" ".join(calls(node)) for node in walk(fused.main) if is_primitive(node)] == groups


def test_fuse_cuts_a_long_chain():
    fused = checked("fuse", program("%x" + " + %x" * (MAX_GROUP_SIZE + 1)))
    assert [len(calls(node)) for node in walk(fused.main) if is_primitive(node)] == [1, MAX_GROUP_SIZE]


@pytest.mark.parametrize(
    ("name", "body"),
    [("simplify", "%x + 0f"), ("simplify", "ones_like(%x)"), ("fuse", "exp(%x)"), ("layout", CONV)],
)
def test_a_postcondition_notices_work_left_undone(name, body):
    assert PASSES[name].postcondition(program(body))


def test_layout_does_not_reorder_a_product_into_an_overflow():
    module = rs.parse(
        "def @main(%x: Tensor[(1, 2, 1, 2), float32]) { prod(nn.max_pool2d(%x, pool_size=[1])) }"
    )
    assert rs.run(rs.transform(module, "layout"), [[[[1e30, 0]], [[1e30, 0]]]]) == 0
