"""Comparing programs that were printed without their metadata."""

import re

import numpy as np
import pytest

import relayspec as rs

VECTOR = "Tensor[(3), float32]"


def program(body):
    """`c0` is the omitted constant 0."""
    body = re.sub(r"\bc(\d)", rf"meta[relay.Constant][\1] /* ty={VECTOR} */", body)
    return rs.parse(f"def @main(%x: {VECTOR}, %y: {VECTOR}) {{ {body} }}")


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ("%x * c0 + c1", "let %a = c0 * %x; %a + c1", "passed"),
        ("let %dead = exp(c1); %x + c0", "%x + c0", "passed"),
        ("nn.relu(%x * c0) * c1", "%x * c0 * c1", "differs"),
        ("%x * c0 + c1", "%x * c0 - c1", "differs"),
        ("%x * c0 + 2f", "%x * c0 + 3f", "differs"),
        ("%x * (c0 + c1)", "%x * c0", "inconclusive"),
        ("%x * exp(c0)", "%x * c0", "inconclusive"),
        ("%x * c0 * 2f", "%x * c0", "inconclusive"),
        ("-(%x * c0)", "%x * c0", "inconclusive"),
        ("%x / c0", "%x * c0", "inconclusive"),
        ("(%x + c0) * c1", "%x * c0 + c1", "inconclusive"),
        ("(%x + c0) * 2f", "%x * 2f + c0", "inconclusive"),
        ("%x * c0 + %y * c1", "%y * c0 + %x * c1", "inconclusive"),
        ("%x + ones_like(%y)", "%x + c0", "inconclusive"),
        ("fn (%w) { %x * exp(%w) }(c0)", "fn (%w) { %x * %w }(c0)", "inconclusive"),
    ],
)
def test_verdicts(before, after, status):
    verdict = rs.equivalent(program(before), program(after), runs=6)
    assert verdict.status == status
    assert "shared by index" in verdict.message


def test_one_index_with_two_types_is_two_inputs():
    after = program("%x * meta[relay.Constant][0] /* ty=float32 */")
    assert rs.equivalent(program("%x * c0"), after, runs=6).status == "inconclusive"
    assert rs.equivalent(program("%x * c0"), program("sum(%x * c0)")).status == "invalid"


def test_given_inputs_need_not_include_the_constants():
    inputs = [np.float32([1, 2, 3])] * 2
    assert rs.equivalent(program("%x * c0"), program("%y * c0"), inputs=inputs, runs=0).status == "passed"


def test_validate_says_that_the_constants_were_inputs():
    report = rs.validate(program("exp(%x * c0) + c1"), "anf", jobs=0, seconds=0)
    assert report.notes == ["2 constants have no metadata, so they are treated as inputs"]
    assert not report.findings
