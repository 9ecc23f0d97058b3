"""The exported suite has a refusal for each constraint and a test for each gradient rule."""

import json

import numpy as np
import pytest

import relayspec as rs
from relayspec import suite
from relayspec.interp.entry import convert_input
from relayspec.interp.evaluator import Evaluator
from relayspec.interp.json_values import from_json
from relayspec.interp.leaves import leaves, with_leaves
from relayspec.spec.types import FLOATS, TupleType

RECORDED = suite.operator_tests()
GRADIENTS = {name: text for name, text in RECORDED.items() if name.startswith("gradient-")}
STEP = 2**-10


def test_every_constraint_and_every_gradient_rule_has_a_test():
    headers = [suite.header(text) for text in (RECORDED | suite.written_tests()).values()]
    entries = rs.OPERATORS.entries()
    constraints = {f"{each.name}/{key}" for each in entries for key in each.constraints}
    refused = {each["rule"] for each in headers if "refused" in each and "/" in each["rule"]}
    assert refused == constraints, "run docs/operator_tests.py"
    rules = {each.name for each in entries if each.gradient}
    assert {each["rule"] for each in headers if "gradient" in each} == rules, "run docs/operator_tests.py"


def test_the_recorded_tests_pass():
    assert {name: complaint for name, text in RECORDED.items() if (complaint := suite.failure(text))} == {}


def test_a_wrong_gradient_fails():
    test = "// inputs: [3.0]\n// upstream: 2.0\n// gradient: [{}]\ndef @main(%x: float32) {{ %x * %x }}"
    assert suite.failure(test.format(12.0)) is None
    assert suite.failure(test.format(6.0)) == "gave the gradient (12.0,), not (6.0,)"


@pytest.mark.parametrize("name", [each for each in GRADIENTS if "stop_gradient" not in each])
def test_a_recorded_gradient_is_the_slope_of_the_kernel(name):
    module, header = rs.parse(GRADIENTS[name]), suite.header(GRADIENTS[name])
    signature = rs.typecheck(module)
    parameters = TupleType(signature.parameters)
    inputs, gradient, upstream = (
        convert_input(Evaluator(module), from_json(json.loads(header[key])), type_, key)
        for key, type_ in (("inputs", parameters), ("gradient", parameters), ("upstream", signature.result))
    )
    random = np.random.default_rng(0)
    directions = [random.choice([-1, 1], x.shape) * (x.dtype.name in FLOATS) for x in leaves(inputs)]

    def weighted_result(step):
        moved = [
            np.asarray(x + step * d, x.dtype) if d.any() else x
            for x, d in zip(leaves(inputs), directions, strict=True)
        ]
        pairs = zip(leaves(rs.run(module, *with_leaves(inputs, moved))), leaves(upstream), strict=True)
        return sum((y.astype(float) * g).sum() for y, g in pairs if y.dtype.name in FLOATS)

    slope = sum((g.astype(float) * d).sum() for g, d in zip(leaves(gradient), directions, strict=True))
    assert (weighted_result(STEP) - weighted_result(-STEP)) / (2 * STEP) == pytest.approx(
        slope, rel=0.02, abs=0.05
    )
