"""Records the conformance suite's refusal for each constraint, and its test of each gradient rule.

A recorded test stays as it is, so that it notices a change. One that fails is replaced only with `--accept`.
"""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from relayspec import OPERATORS, run, suite, typecheck
from relayspec.interp.json_values import to_json
from relayspec.interp.leaves import map_leaves
from relayspec.operator_reference import call_as_module
from relayspec.passes.gradient import vjp
from relayspec.spec.operators import Operator
from relayspec.spec.operators.examples import worked_example
from relayspec.spec.operators.refusals import refusals

RECORD = Path(__file__).resolve().parents[1] / "spec/operator_tests.jsonl"


def refusal_tests(operator: Operator) -> Iterator[tuple[str, str]]:
    for constraint, (call, cited) in refusals(operator).items():
        fields = {suite.FORMAT: suite.VERSION, "rule": f"{operator.name}/{constraint}", "refused": cited}
        text = suite.as_test(fields, call_as_module(operator, OPERATORS, call))
        yield f"refused-{operator.name}-{constraint}.relay", text


def gradient_tests(operator: Operator) -> Iterator[tuple[str, str]]:
    if example := worked_example(operator, is_generic=True):
        module, random = call_as_module(operator, OPERATORS, example.call), np.random.default_rng(0)
        upstream = map_leaves(lambda x: np.asarray(random.integers(1, 10, x.shape), x.dtype), example.result)
        value, gradient = run(vjp(module, "first_order"), *example.inputs, upstream)
        values = {"inputs": example.inputs, "value": value, "upstream": upstream, "gradient": gradient}
        fields = {suite.FORMAT: suite.LATEST_VERSION, "rule": operator.name, "type": str(typecheck(module))}
        fields |= {key: json.dumps(to_json(each)) for key, each in values.items()}
        fields["tolerance"] = str(suite.TOLERANCE)
        yield f"gradient-{operator.name}.relay", suite.as_test(fields, module)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accept", action="store_true", help="replace the recorded tests that fail")
    accepts = parser.parse_args().accept
    recorded, written = suite.operator_tests(), suite.written_tests()
    tests, missing = {}, []
    for operator in OPERATORS.entries():
        wanted = {
            refusal_tests: [f"refused-{operator.name}-{each}.relay" for each in operator.constraints],
            gradient_tests: [f"gradient-{operator.name}.relay"] if operator.gradient else [],
        }
        for make, names in wanted.items():
            kept = {
                x: recorded[x]
                for x in names
                if x in recorded and not (accepts and suite.failure(recorded[x]))
            }
            tests |= kept if {*names} <= {*kept, *written} else dict(make(operator)) | kept
            missing += [name for name in names if name not in tests and name not in written]
    RECORD.write_text("".join(json.dumps(each) + "\n" for each in sorted(tests.items())), encoding="utf-8")
    for name in missing:
        print(
            f"no call was found for {name}: write it in spec/suite/, or remove a constraint that cannot fail"
        )
    return int(bool(missing))


if __name__ == "__main__":
    sys.exit(main())
