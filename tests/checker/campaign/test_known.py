"""A known failure hides no other, and one bug does not flood a report."""

import pytest

import relayspec as rs
from relayspec.checker.campaign import supervisor
from relayspec.checker.findings import known_list
from relayspec.checker.generate import Options
from relayspec.syntax import If, OpCall, walk
from tests.checker import wrong_passes as wrong

V = "Tensor[(3), float32]"
BINARY = ("subtract", "divide", "less", "greater", "less_equal", "greater_equal")


def program(body):
    return rs.parse(f"def @main(%x: {V}, %y: {V}, %b: bool) {{ {body} }}")


def check(function, *bodies, **settings):
    corpus = list(map(program, bodies))
    return rs.check(
        rs.PythonPass(function, name="run"), corpus=corpus, programs=len(corpus), jobs=1, **settings
    )


@pytest.fixture
def listing(tmp_path):
    def write(report):
        assert report.findings
        (tmp_path / "known.json").write_text(known_list(report.findings))
        return tmp_path / "known.json"

    return write


@pytest.mark.parametrize(
    ("old", "new", "body"),
    [
        ({"maximum": "minimum"}, {"add": "subtract"}, "%x + %y"),
        ({"maximum": "minimum"}, {"add": "subtract"}, "maximum(%x + %y, %y)"),
        ({"maximum": "minimum"}, {"add": "subtract"}, "(maximum(%x, %y), %x + %y)"),
        # The reducer tries `add` and `negative` in place of any other operator.
        ({"add": "subtract"}, {"maximum": "minimum"}, "maximum(%x, %y)"),
        ({"negative": "copy"}, {"abs": "copy"}, "abs(%x)"),
        ({"maximum": "minimum"}, {"maximum": "add"}, "maximum(%x, %y)"),
    ],
)
def test_a_known_bug_does_not_hide_one_in_another_operator(listing, old, new, body):
    (was,), (operator,) = old, new
    call = f"{was}(%x)" if was == "negative" else f"{was}(%x, %y)"
    known = listing(check(wrong.replacing(**old), call))
    assert check(wrong.replacing(**old), f"tanh({call} * %y)", known=known).exit_status == 0
    report = check(wrong.replacing(**old | new), body, known=known)
    assert report.exit_status == 1
    assert [(each.cause.needs, each.cause.makes) for each in report.findings] == [
        ((operator,), (new[operator],))
    ]


def crashes_on(*operators):
    def run(module):
        for node in walk(module.main):
            if isinstance(node, OpCall) and (node.op in operators or not operators):
                raise KeyError(node.op)
        return module

    return run


def test_a_known_crash_does_not_hide_one_on_another_operator(listing):
    known = listing(check(crashes_on("tanh"), "tanh(%x)"))
    assert check(crashes_on("tanh"), "exp(tanh(%x + %y))", known=known).exit_status == 0
    (finding,) = check(crashes_on("tanh", "exp"), "exp(tanh(%x + %y))", known=known).findings
    assert finding.cause.needs == ("exp",)


def test_an_operator_that_does_not_matter_is_no_part_of_the_cause(listing):
    known = listing(check(crashes_on(), "tanh(%x)"))
    assert check(crashes_on(), "exp(%x)", "sigmoid(%x) * %y", known=known).exit_status == 0


def test_a_known_bug_does_not_hide_one_that_needs_more_constructs(listing):
    def also_in_branches(module):
        def swap(node):
            return If(node.condition, node.otherwise, node.then) if isinstance(node, If) else node

        has_write = "ref_write" in str(module)
        return wrong.write_dropping_dce(wrong.rewritten(module, swap) if has_write else module)

    write = "let %r = ref(%x); let %u = ref_write(%r, %y); ref_read(%r)"
    known = listing(check(wrong.write_dropping_dce, write))
    branch = "let %r = ref(%x); (if (%b) { ref_write(%r, %y) } else { () }, ref_read(%r))"
    (finding,) = check(also_in_branches, branch, known=known).findings
    assert "branches" in finding.cause.needs


def test_a_failure_that_there_was_no_time_to_minimise_is_new(listing, monkeypatch):
    faulty = wrong.replacing(maximum="minimum")
    known = listing(check(faulty, "maximum(%x, %y)"))
    monkeypatch.setattr(supervisor, "_PATIENCES_TO_MINIMISE", 0)
    report = check(faulty, "tanh(maximum(%x, %y))", "exp(maximum(%x, %y))", known=known)
    assert (report.exit_status, len(report.known)) == (1, 1)
    assert [each.minimised for each in report.findings] == [False]


def test_a_known_bug_stays_known_on_other_programs(listing):
    faulty, options = (
        wrong.replacing(maximum="minimum"),
        Options(size=12, operators=("maximum", "add", "tanh")),
    )
    known = listing(check(faulty, "maximum(%x, %y)"))
    report = rs.check(rs.PythonPass(faulty, name="run"), programs=25, options=options, known=known, jobs=1)
    assert report.total.verdicts["failed"] > 2
    assert (report.findings, len(report.known)) == ([], 1)


def test_one_bug_in_many_operators_is_one_finding_and_all_of_it_can_be_listed(listing):
    def swaps(module):
        return wrong.rewritten(
            module,
            lambda node: OpCall(node.op, node.args[::-1]) if getattr(node, "op", "") in BINARY else node,
        )

    bodies = [f"{op}(%x, %y)" for op in BINARY]
    report = check(swaps, *bodies, minimise_all=True)
    (finding,) = report.findings
    assert {each.cause.needs for each in (finding, *finding.variants)} == {(op,) for op in BINARY}
    assert str(finding).count("also fails with") == len(BINARY) - 1
    again = check(swaps, *bodies, known=listing(report))
    assert (again.exit_status, len(again.known)) == (0, 1)


def test_two_bugs_are_two_findings():
    report = check(wrong.replacing(maximum="minimum", add="subtract"), "maximum(%x, %y)", "%x + %y")
    assert sorted(each.cause.needs for each in report.findings) == [("add",), ("maximum",)]
