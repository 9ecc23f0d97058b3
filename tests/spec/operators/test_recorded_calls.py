"""Calls recorded from TVM 0.19: values, refusals and gradients."""

import json
from collections import defaultdict
from pathlib import Path

import pytest

import relayspec as rs
from tests.values import assert_same, decode

CASES = defaultdict(list)
for name in ("operators", "importer_operators"):
    for line in (Path(__file__).parents[2] / f"data/{name}.jsonl").read_text().splitlines():
        case = json.loads(line)
        CASES[case["id"].split("/")[0]].append(case)


@pytest.mark.parametrize("op", CASES)
def test_recorded_calls(op):
    for case in CASES[op]:
        module = rs.parse(case["program"])
        if "error" in case:
            with pytest.raises(rs.TypeCheckError):
                rs.typecheck(module)
            continue
        inputs, output = decode(case["inputs"]), decode(case["output"])
        assert_same(rs.run(module, *inputs), output, 1e-4)
        if "gradient" in case:
            result = rs.run(rs.gradient(module, "first_order"), *inputs)
            assert_same(result, (output, decode(case["gradient"])), 1e-5)
