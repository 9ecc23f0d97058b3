"""The search learns from a pass that it was told nothing about."""

import json

import pytest

import relayspec as rs
from benchmarks.rewrite_faults import REWRITES
from relayspec.checker.search.mentions import CodeReader, operators_in_text
from relayspec.syntax import Constant, If, Let, OpCall, free_vars, map_nodes

NAMES = {name: name for name in rs.OPERATORS}
INVERSES = {"asinh": "sinh"}


def is_call(node, op):
    return isinstance(node, OpCall) and node.op == op


def cancel(node):
    if isinstance(node, OpCall) and node.op in INVERSES and is_call(node.args[0], INVERSES[node.op]):
        return node.args[0].args[0]
    if is_call(node, "no such operator"):
        raise AssertionError
    return node


def cancels_inverses(module):
    return map_nodes(module, cancel)


def counts(report):
    return {name: (row.verdicts, row.changed, row.rewritten) for name, row in report.rows.items()}


@pytest.mark.parametrize("name", REWRITES)
def test_a_rewrite_is_wrong_on_its_witness_and_its_twin_is_not(name):
    rewrite = REWRITES[name]
    outputs = [rewrite.as_pass(guarded=each).function(rewrite.witness) for each in (False, True)]
    verdicts = [
        rs.equivalent(rewrite.witness, each, exact=rewrite.exact, runs=runs)
        for each, runs in zip(outputs, (200, 5), strict=True)
    ]
    assert [each.status for each in verdicts] == ["differs", "passed"]


def test_mentions_are_read_through_helpers_and_tables():
    assert CodeReader(cancels_inverses, NAMES).read(cancels_inverses).operators == {"asinh", "sinh"}
    assert operators_in_text("FoldBatchnormToConv2D", NAMES) == {"nn.batch_norm", "nn.conv2d"}


def test_names_that_the_code_puts_together_are_read():
    def is_layer(node):
        return node.op in (f"nn.conv{len(node.attrs['strides'])}d", "nn." + node.attrs.get("kind", "dense"))

    assert CodeReader(is_layer, NAMES).mentions.operators == {
        "nn.conv1d",
        "nn.conv2d",
        "nn.conv3d",
        "nn.dense",
    }


def test_a_specialised_operator_is_drawn_for_a_pass_that_names_it():
    def cancel_shifts(node):
        is_pair = is_call(node, "right_shift") and is_call(inner := node.args[0], "left_shift")
        return inner.args[0] if is_pair and inner.args[1] is node.args[1] else node

    def subject(module):
        return map_nodes(module, cancel_shifts)

    [finding] = rs.check(subject, programs=1500, max_findings=1, jobs=0).findings
    assert "right_shift(left_shift(" in finding.text
    assert not rs.check(subject, programs=50, ops=["add"], jobs=0).total.changed


def test_a_rare_pattern_fires_often_and_the_report_names_the_line_that_never_ran():
    report = rs.check(cancels_inverses, programs=200, exact=False, jobs=1)
    row = report.rows["cancels_inverses"]
    assert row.rewritten >= 20
    line = cancel.__code__.co_firstlineno + 4
    assert [each.rpartition("/")[2] for each in row.unreached_lines] == [f"test_search.py:{line}"]


def is_number(node, value):
    return isinstance(node, Constant) and node.value.shape == () and node.value == value


def by_match_statement(node):
    match node:
        case OpCall(op="cos", args=(OpCall(op="divide", args=(OpCall(op="erf", args=(x,)), scale)),)):
            return is_number(scale, 12.25) and is_call(x, "atan")
    return False


def by_pattern_tree(node, pattern=("cos", ("divide", ("erf", ("atan",)), 12.25))):
    if isinstance(pattern, float):
        return is_number(node, pattern)
    return is_call(node, pattern[0]) and all(map(by_pattern_tree, node.args, pattern[1:]))


@pytest.mark.parametrize("matches", [by_match_statement, by_pattern_tree])
def test_a_long_pattern_with_a_constant_is_reached_in_any_style(matches):
    def drops_the_pattern(module):
        return map_nodes(module, lambda node: node.args[0] if matches(node) else node)

    [finding] = rs.check(drops_the_pattern, programs=2000, max_findings=1, jobs=0).findings
    assert "cos(divide(erf(atan(" in finding.text


def test_a_pair_of_constructs_is_reached():
    def sink(node):
        if isinstance(node, Let) and isinstance(branch := node.body, If):
            test, then, otherwise = branch.children()
            if node.var not in (*free_vars(test), *free_vars(otherwise)):
                return If(test, Let(node.var, node.value, then), otherwise)
        return node

    report = rs.check(lambda module: map_nodes(module, sink), programs=600, max_findings=1, jobs=0)
    assert [each.kind for each in report.findings] == ["differs"]


def test_any_number_of_jobs_gives_the_same_run():
    subject = REWRITES["first.biases_merge"].as_pass(guarded=True)
    first, second = (rs.check(subject, programs=150, seed=3, jobs=jobs) for jobs in (0, 3))
    assert counts(first) == counts(second)
    assert first.total.changed


def test_moving_lets_is_not_counted_as_a_rewrite():
    report = rs.check(lambda module: rs.transform(module, "anf"), programs=30, jobs=1)
    assert report.total.changed > 15
    assert report.total.rewritten == 0
    assert "only added, removed or moved lets" in str(report)


def test_the_search_steers_away_from_a_failure():
    def crashes_on_exp(module):
        assert "exp(" not in str(module), "exp"
        return module

    early, whole = (
        rs.check(crashes_on_exp, programs=count, jobs=1).total.verdicts["failed"] for count in (48, 240)
    )
    assert early >= 15
    assert (whole - early) / 192 < early / 48 / 2


def test_a_second_run_starts_where_the_first_ended(tmp_path):
    state, seen = tmp_path / "state.json", []

    def watched(module):
        seen.append(str(module))
        return cancels_inverses(module)

    rs.check(watched, programs=100, exact=False, jobs=0, state=state)
    first, kept = set(seen), json.loads(state.read_text())["subjects"]["watched"]["programs"]
    seen.clear()
    rs.check(watched, programs=len(kept) + 20, exact=False, jobs=0, state=state)
    assert seen[: len(kept)] == kept
    assert any("asinh(sinh(" in each for each in kept)
    assert len(first.intersection(seen[len(kept) :])) < 5


@pytest.mark.parametrize("text", ["my notes", '{"format": "relayspec-search", "version": 2}'])
def test_a_file_that_is_no_state_is_refused_and_kept(tmp_path, text):
    (state := tmp_path / "state.json").write_text(text)
    with pytest.raises(rs.InputError, match="search state"):
        rs.check("dce", programs=1, jobs=0, state=state)
    assert state.read_text() == text


def test_the_corpus_is_cut_into_small_patterns():
    model = rs.parse("""
        def @main(%x: Tensor[(1, 8, 32, 32), float32], %w: Tensor[(8, 8, 3, 3), float32]) {
          erf(nn.conv2d(%x, %w))
        }""")
    seen = []
    rs.check(lambda module: seen.append(module) or module, programs=60, jobs=0, corpus=model)
    small = [text for text in map(str, seen) if "erf(nn.conv2d(" in text and "32, 32" not in text]
    assert len(set(small)) >= 3
