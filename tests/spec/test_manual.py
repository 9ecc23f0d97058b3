"""The manual, the code and the conformance suite name the same rules."""

import re
from pathlib import Path

import pytest

import relayspec as rs
from relayspec import suite
from relayspec.interp import evaluator
from relayspec.interp.tir import machine
from relayspec.operator_reference import recorded_theorems
from relayspec.passes import PASSES
from relayspec.proofs.catalogue import theorems
from relayspec.spec import syntax
from relayspec.spec.reference import rules
from relayspec.spec.text import kernel_parser
from relayspec.spec.typecheck import inference

ROOT = Path(__file__).parents[2]
TESTS = suite.written_tests()
IMPLEMENTATIONS = {
    "T-": (inference.Inference, inference.rule),
    "E-": (evaluator.Evaluator, evaluator.rule),
    "W-": (kernel_parser.KernelParser, kernel_parser.rule),
    "K-": (machine.Machine, machine.rule),
}


@pytest.mark.parametrize("prefix", IMPLEMENTATIONS)
def test_each_rule_is_a_method_and_each_method_a_rule(prefix):
    book = IMPLEMENTATIONS[prefix][1]
    assert {name for name in rules() if name.startswith(prefix)} == set(book.methods)


@pytest.mark.parametrize("book", [inference.rule, evaluator.rule])
def test_each_kind_of_node_has_a_rule(book):
    nodes = {
        each for each in vars(syntax).values() if isinstance(each, type) and issubclass(each, syntax.Expr)
    }
    assert set(book.by_node) == nodes - {syntax.Expr}


def test_each_rule_that_the_code_or_the_manual_cites_exists():
    folders = ("spec", "interp", "passes", "checker", "proofs", "docs")
    files = [
        path for folder in folders for kind in ("py", "md") for path in (ROOT / folder).rglob(f"*.{kind}")
    ]
    cited = {
        name
        for path in files
        for name in re.findall(r"\b[TEPGRWKIXSO]-[A-Z][a-z]+\b", path.read_text("utf-8"))
    }
    assert cited == set(rules())


@pytest.mark.parametrize("name", TESTS)
def test_the_suite_passes_and_uses_the_rule_that_it_claims(name, monkeypatch):
    expected, calls = suite.header(TESTS[name]), []
    if expected["rule"][:2] not in IMPLEMENTATIONS:
        assert suite.failure(TESTS[name], name) is None
        return
    owner, book = IMPLEMENTATIONS[expected["rule"][:2]]
    method = getattr(owner, book.methods[expected["rule"]])
    monkeypatch.setattr(owner, method.__name__, lambda *args: calls.append(name) or method(*args))
    assert suite.failure(TESTS[name], name) is None
    assert calls or expected["refused"] == "syntax"
    if "refused" not in expected:
        comments = "".join(f"// {key}: {value}\n" for key, value in expected.items())
        assert suite.failure(comments + str(rs.parse(TESTS[name]))) is None


def test_the_suite_shows_each_rule_holding_and_failing():
    headers = list(map(suite.header, TESTS.values()))
    assert {each["rule"] for each in headers} >= {name for name in rules() if name[0] in "TEWKIXO"}

    def with_outcome(key):
        return {each["rule"] for each in headers if key in each and each["rule"][:2] in IMPLEMENTATIONS}

    assert (
        with_outcome("type")
        == with_outcome("refused")
        == {*inference.rule.methods, *kernel_parser.rule.methods}
    )
    assert with_outcome("value") == {*evaluator.rule.methods, *machine.rule.methods}
    assert {each["trap"] for each in headers if "trap" in each} >= {"E-Op", "E-Match", "E-Size"}


@pytest.mark.parametrize(
    "claim",
    [
        "value: 2",
        "type: fn () -> bool",
        "trap: E-Op",
        "refused: T-Op",
        "out-of-fuel: true",
        "value: 1\n// fuel: 0",
    ],
)
def test_a_wrong_expectation_fails(claim):
    assert suite.failure(f"// {claim}\ndef @main() {{ 1 }}")


def test_generated_tests_pass():
    assert [suite.failure(text) for text in suite.generated_tests(40, seed=1).values()] == [None] * 40


def test_each_pass_has_its_section():
    text = "".join((ROOT / "spec/manual" / page).read_text("utf-8") for page in ("passes.md", "gradient.md"))
    titles = {word for title in re.findall(r"^## (.*)", text, re.M) for word in title.split()}
    assert {each.gradient_mode or name for name, each in PASSES.items()} <= titles


def test_each_theorem_has_a_recorded_status():
    assert {each.name for each in theorems()} == set(recorded_theorems()), "run docs/theorems.py"
