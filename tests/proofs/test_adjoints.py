"""A right gradient rule is proved, and a wrong one of the right type is refuted by a run."""

from dataclasses import replace

import pytest

import relayspec as rs
from relayspec.proofs import prove, theorems


def adjoint(op, **fields):
    table = rs.OPERATORS.extend(replace(rs.OPERATORS[op], **fields))
    return next(prove(theorems(f"{op}/adjoint", operators=table), table))


@pytest.mark.parametrize("op", ["nn.bias_add", "concatenate", "nn.conv1d", "nn.relu"])
def test_a_built_in_rule_is_proved(op):
    assert adjoint(op).extent == "at 8 shapes"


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
