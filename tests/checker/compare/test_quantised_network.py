"""A network that TVM 0.19 printed before and after lowering its `qnn` operators, and what TVM computed."""

import json
from pathlib import Path

import pytest

import relayspec as rs
from tests.values import assert_same, decode

DATA = Path(__file__).parents[2] / "data/quantised"
BEFORE, AFTER = ((DATA / f"{name}.relay").read_text() for name in ("before", "after"))


def test_the_lowering_passes():
    assert rs.equivalent(rs.parse(BEFORE), rs.parse(AFTER), runs=20).status == "passed"


def test_a_changed_zero_point_differs():
    changed = BEFORE.replace("-4 /* ty=int32 */, axis=1", "-3, axis=1")
    assert changed != BEFORE
    assert rs.equivalent(rs.parse(changed), rs.parse(AFTER), runs=20).status == "differs"


@pytest.mark.parametrize("text", [BEFORE, AFTER], ids=["before", "after"])
def test_every_bit_is_tvm_s(text):
    for case in json.loads((DATA / "values.json").read_text()):
        assert_same(rs.run(rs.parse(text), *decode(case["inputs"])), decode(case["output"]))


@pytest.mark.parametrize(
    ("printed", "multiplier", "status"),
    [
        ("0.100001f", round(0.1000014 * 2**34), "passed"),
        ("0.100001f", round(0.1001 * 2**34), "differs"),
        ("0.1f", round(0.1000004 * 2**34), "differs"),
    ],
)
def test_only_the_digits_that_tvm_leaves_off_a_scale_are_allowed_for(printed, multiplier, status):
    def program(body):
        data = "%x + arange(0, 2000000, 999, dtype=int32)"
        return rs.parse(f"fn (%y: int8) {{ let %x = cast(%y, dtype=int32); {body.format(data)} }}")

    before = program(f"qnn.requantize({{}}, {printed}, 0, 1f, 0, out_dtype=int32)")
    after = program(f"fixed_point_multiply({{}}, multiplier={multiplier}, shift=-3)")
    verdict = rs.equivalent(before, after, runs=8)
    assert verdict.status == status
    assert ("digits" in verdict.message) == (status == "passed")
