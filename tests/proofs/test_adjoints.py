"""A right gradient rule is proved, and a wrong one of the right type is refuted by a run."""

from dataclasses import replace

import numpy as np
import pytest

import relayspec as rs
from relayspec.operators import FLOATS, Operand, Operator
from relayspec.proofs import prove, theorems
from relayspec.proofs.adjoints import why_unproved


def adjoint(op, **fields):
    table = rs.OPERATORS.extend(replace(rs.OPERATORS[op], **fields))
    return next(prove(theorems(f"{op}/adjoint", operators=table), table))


@pytest.mark.parametrize("op", ["nn.conv1d", "nn.relu", "take", "nn.max_pool1d", "nn.prelu"])
def test_a_rule_is_proved_at_some_shapes(op):
    assert adjoint(op).extent == "at 8 shapes"


@pytest.mark.parametrize("op", ["multiply", "mean", "nn.dense", "nn.silu", "stack"])
def test_a_rule_is_proved_for_every_size(op):
    (result,) = prove(theorems(f"{op}/adjoint"))
    assert result.extent.startswith("every size up to rank")


def test_a_rule_that_is_wrong_only_at_large_sizes_is_refuted():
    def rule(call, x):
        is_long = x.shape[call.attrs.axis] > 1000
        return [call.upstream if is_long else call.upstream.apply("reverse", axis=call.attrs.axis)]

    assert adjoint("reverse", gradient=rule).status == "refuted"


def own_operator(factor, stated=1, **changes):
    operator = Operator(
        name="square",
        summary="The square.",
        operands=(Operand("data", FLOATS),),
        relation=lambda require, attrs, data: data,
        formula=lambda attrs, out, data: data[out.at] * data[out.at] * stated,
        kernel=lambda attrs, data: data * data,
        gradient=lambda call, data: [call.upstream * data * factor],
    )
    return replace(operator, **changes)


def branching(attrs, data):
    return np.where(data < 0, data * data, data**2)


@pytest.mark.parametrize(
    ("operator", "extent"),
    [
        (own_operator(2), "every size up to rank 4"),
        (own_operator(3), "refuted"),
        (own_operator(2, 5), "refuted"),
        (own_operator(2, formula=None), "at 8 shapes"),
        (own_operator(3, formula=None, kernel=branching), "refuted"),
    ],
)
def test_an_operator_of_ones_own_gets_the_theorem(operator, extent):
    table = rs.OPERATORS.extend(operator)
    assert next(prove(theorems("square/adjoint", operators=table), table)).extent == extent


def test_a_kernel_that_branches_on_its_elements_is_not_taken_for_a_formula():
    table = rs.OPERATORS.extend(own_operator(2, formula=None, kernel=branching))
    assert "no formula" in why_unproved("square", table)


def test_nine_in_ten_rules_have_the_theorem():
    stated = sum(each.name.endswith("/adjoint") for each in theorems())
    assert stated >= 9 * sum(bool(why_unproved(op, rs.OPERATORS)) for op in rs.OPERATORS)


@pytest.mark.parametrize(
    ("op", "rule"),
    [
        ("reverse", lambda call, x: [call.upstream]),
        ("sin", lambda call, x: [-call.upstream * x.apply("cos")]),
        ("nn.relu", lambda call, x: [call.upstream]),
        ("multiply", lambda call, x, y: [(call.upstream * y).collapse_to(x), None]),
    ],
)
def test_a_wrong_value_is_refuted_with_its_input(op, rule):
    result = adjoint(op, gradient=rule)
    assert result.status == "refuted"
    assert "where the kernel's slope is" in result.counterexample.complaint


def test_a_rule_that_is_wrong_only_far_from_zero_is_not_proved():
    result = adjoint("copy", gradient=lambda call, x: [x.apply("greater", 1e6).where(0, call.upstream)])
    assert result.status == "unknown"
