"""Wrong rules, relations and rewrites are refuted, with a program that the real type checker replays."""

from dataclasses import replace

import pytest

import relayspec as rs
from relayspec.operators import TensorType
from relayspec.passes.rewriting import Rule
from relayspec.proofs import prove, theorems
from relayspec.proofs.rewrites import rewrite_theorem
from relayspec.spec.operators.reductions import reduced_axes


def refutation(name, table):
    (result,) = prove(theorems(name, operators=table), table)
    assert result.status == "refuted", result
    return result.counterexample


def changed(op, **fields):
    return rs.OPERATORS.extend(replace(rs.OPERATORS[op], **fields))


def reported_bias_rule(call, data, bias):
    others = [axis for axis in range(data.rank) if axis != call.attrs.axis % data.rank]
    return [call.upstream, call.upstream.apply("sum", axis=others, exclude=True) if others else call.upstream]


def even_split(call, data):
    return [call.upstream.apply("split", indices_or_sections=len(data.type.parts), axis=call.attrs.axis)]


def no_output_padding(call, data, weight):
    kept = {name: getattr(call.attrs, name) for name in ("strides", "padding", "dilation", "groups")}
    return [call.upstream.apply("nn.conv2d_transpose", weight, **kept), None]


WRONG_RULES = {
    "reported-bias": ("nn.bias_add", reported_bias_rule),
    "bias-ignores-axis": (
        "nn.bias_add",
        lambda c, x, b: [None, c.upstream.apply("sum", axis=[1], exclude=True)],
    ),
    "even-split": ("concatenate", even_split),
    "not-collapsed": ("add", lambda c, x, y: [c.upstream, c.upstream]),
    "broadcast-for-collapse": ("subtract", lambda c, x, y: [c.upstream.apply("broadcast_to_like", x), None]),
    "axes-not-put-back": ("sum", lambda c, x: [c.upstream.apply("broadcast_to_like", x)]),
    "undersized": ("mean", lambda c, x: [c.upstream]),
    "float32-constant": ("sqrt", lambda c, x: [c.upstream * c.builder.constant(0.5, "float32")]),
    "float64-constant": ("log2", lambda c, x: [c.upstream * c.builder.constant(0.5, "float64")]),
    "not-cast-back": ("cast", lambda c, x: [c.upstream]),
    "not-inverted": ("transpose", lambda c, x: [c.upstream.apply("transpose", axes=c.attrs.axes)]),
    "elementwise-for-matrix": ("nn.dense", lambda c, x, w: [(c.upstream * w).collapse_to(x), None]),
    "squeezes-too-much": ("expand_dims", lambda c, x: [c.upstream.apply("squeeze")]),
    "zero-is-a-code": ("squeeze", lambda c, x: [c.upstream.apply("reshape", newshape=x.shape)]),
    "no-output-padding": ("nn.conv2d", no_output_padding),
    "attribute-too-low": ("tanh", lambda c, x: [c.upstream.apply("tile", reps=x.shape)]),
}


@pytest.mark.parametrize("name", WRONG_RULES)
def test_a_wrong_rule_gives_a_program_that_the_type_checker_refuses(name):
    op, rule = WRONG_RULES[name]
    table = changed(op, gradient=rule)
    example = refutation(f"{op}/gradient", table)
    assert example.checker_says.startswith("refused")
    with pytest.raises(rs.TypeCheckError):
        rs.typecheck(rs.parse(example.program, operators=table))


def test_the_shapes_are_the_smallest():
    example = refutation("nn.bias_add/gradient", changed("nn.bias_add", gradient=reported_bias_rule))
    assert "%data: Tensor[(1, 2), float64], %bias: Tensor[(1), float64]" in example.program


def test_a_fault_at_one_large_size_is_found():
    table = changed("tanh", gradient=lambda c, x: [x.apply("sum") if 48271 in x.shape else c.upstream])
    assert "Tensor[(48271), float64]" in refutation("tanh/gradient", table).program


def test_a_fault_at_a_high_rank_is_found():
    table = changed("tanh", gradient=lambda c, x: [x.apply("sum") if x.rank == 9 else c.upstream])
    assert "(1, 1, 1, 1, 1, 1, 1, 1, 1)" in refutation("tanh/gradient", table).program


@pytest.mark.parametrize(
    ("name", "constraint"),
    [
        ("nn.bias_add/accepts", "vector-size"),
        ("concatenate/accepts", "same-sizes"),
        ("stack/accepts", "same-sizes"),
        ("add/broadcasts", "broadcastable"),
        ("multiply/broadcasts", "same-dtype"),
        ("reshape/keeps-count", "same-count"),
        ("nn.dense/inner-sizes", "inner-sizes"),
        ("split/valid", "indices-ascend"),
    ],
)
def test_a_lax_relation_accepts_a_program_that_the_real_one_refuses(name, constraint):
    op = name.split("/")[0]

    def relation(require, *rest):
        return rs.OPERATORS[op].relation(lambda each, ok: each == constraint or require(each, ok), *rest)

    example = refutation(name, changed(op, relation=relation))
    assert example.checker_says.startswith("accepted")
    with pytest.raises(rs.TypeCheckError, match=constraint):
        rs.typecheck(rs.parse(example.program))


def test_a_relation_that_crashes_is_refuted():
    table = changed("copy", relation=lambda require, attrs, x: TensorType([6 // n for n in x.shape], x.dtype))
    example = refutation("copy/valid", table)
    assert "ZeroDivisionError" in example.complaint
    assert "Tensor[(0), float64]" in example.program


def test_a_rewrite_that_complements_the_axes_and_keeps_exclude_is_refuted():
    rule = Rule(
        "twice", ("sum",), lambda site: site.repeat(site.data, axis=reduced_axes(site.attrs, site.data.rank))
    )
    (result,) = prove([rewrite_theorem("layout", rule, ["sum"])])
    assert "exclude=True" in result.counterexample.program
    assert result.counterexample.checker_says.startswith("refused")
