"""The written conformance cases: one rule or one known fault each."""

import json
from pathlib import Path

import pytest

import relayspec as rs
from relayspec.passes import PASSES
from tests.values import assert_same, decode

CASES = list(map(json.loads, (Path(__file__).parents[1] / "data/written.jsonl").read_text().splitlines()))


def having(key):
    return pytest.mark.parametrize(
        "case", [each for each in CASES if key in each], ids=lambda case: case["id"]
    )


@having("output")
def test_value_before_and_after_each_exact_pass(case):
    module, inputs = rs.parse(case["program"]), decode(case["inputs"])
    result = rs.run(module, *inputs)
    assert_same(result, decode(case["output"]), 1e-5)
    for each in PASSES.values():
        if each.exact and not each.gradient_mode:
            changed = rs.parse(str(each.run(module)))
            assert rs.typecheck(changed) == rs.typecheck(module), each.name
            assert each.postcondition(changed) is None, each.name
            assert_same(rs.run(changed, *inputs), result)


@having("error")
def test_refusal(case):
    with pytest.raises(
        rs.TypeCheckError if case["error"] == "type" else rs.RelayError, match=r"<text>:\d+:\d+: "
    ):
        rs.typecheck(rs.parse(case["program"]))


@having("trap")
def test_trap(case):
    with pytest.raises(rs.Trap):
        rs.run(rs.parse(case["program"]), *decode(case["inputs"]))


@having("gradient")
@pytest.mark.parametrize("mode", ["higher_order", "first_order"])
def test_gradient(case, mode):
    result = rs.run(rs.gradient(rs.parse(case["program"]), mode), *decode(case["inputs"]))
    assert_same(result, (decode(case["output"]), decode(case["gradient"])), 1e-5)
