"""What was seen is reported, and a run that checked too little does not succeed."""

import asyncio
import json
from xml.etree import ElementTree

import pytest

import relayspec as rs
from relayspec.checker.reports import as_html, as_junit
from relayspec.checker.subjects.compiler import SCRIPT_SHOWS, Compiler, Scripts
from relayspec.spec.errors import TranslationError
from tests.checker import wrong_passes as wrong

ADD = rs.parse("def @main(%x: int32, %y: int32) { %x + %y }")
IDENTITY = rs.parse("def @main(%x: int32) { %x }")
TRAPS = rs.parse("def @main(%x: int32) { %x + %x / 0 }")

swaps = wrong.replacing(add="subtract")


def check(target, corpus, **settings):
    return rs.check(target, corpus=corpus, programs=len(corpus), jobs=1, **settings)


class Outside(Compiler):
    outside = True


def outside(function, script=None):
    class Script(Scripts):
        def reproducer(self, failure):
            return script() if callable(script) else script

    stage = rs.PythonPass(function)
    stage.compiler, stage.scripts = Outside(), Script()
    return stage


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("raise SystemExit(0)", "ended with status 0"),
        ("import my-pass", "its script"),
        ("import nonesuch", "nonesuch"),
        (lambda: 1 / 0, "could not be written"),
    ],
)
def test_a_failure_that_its_script_does_not_show_is_unconfirmed(script, words):
    report = check(outside(swaps, script), [ADD])
    (finding,) = report.findings
    assert (report.exit_status, finding.kind) == (1, "differs")
    assert words in finding.unconfirmed
    assert "(unconfirmed)" in str(report)


def test_a_failure_that_its_script_shows_is_confirmed():
    (finding,) = check(outside(swaps, f"print({SCRIPT_SHOWS!r})\nraise SystemExit(1)"), [ADD]).findings
    assert finding.unconfirmed == ""


@pytest.mark.parametrize("wrap", [outside, rs.PythonPass])
def test_wrong_outputs_that_do_not_recur_are_one_unconfirmed_finding(wrap, tmp_path):
    def wrong_the_first_time(module):
        mark = tmp_path / str(rs.size(module))
        first = not mark.exists()
        mark.touch()
        return swaps(module) if first else module

    longer = rs.parse("def @main(%x: int32, %y: int32) { %x * %x + %y }")
    report = check(wrap(wrong_the_first_time), [ADD, longer], save=tmp_path / "saved")
    (finding,) = report.findings
    assert (report.exit_status, finding.minimised) == (1, False)
    assert "did not happen again" in finding.unconfirmed
    assert rs.load_findings(tmp_path / "saved")[0].unconfirmed == finding.unconfirmed


def test_a_crash_that_needs_a_used_process_is_unconfirmed():
    calls = []

    def wears_out(module):
        calls.append(module)
        return module if len(calls) < 2 else 1 / 0

    (finding,) = check(outside(wears_out), [IDENTITY, IDENTITY]).findings
    assert finding.unconfirmed == "it did not happen again in a new process"


class Abort(BaseException):
    pass


@pytest.mark.parametrize(
    "error", [Abort, KeyboardInterrupt, GeneratorExit, SystemExit, asyncio.CancelledError]
)
def test_any_exception_is_a_crash(error):
    def raises_on_add(module):
        if "add" in str(module):
            raise error
        return module

    report = check(raises_on_add, [IDENTITY, ADD])
    (finding,) = report.findings
    assert (finding.kind, report.interrupted) == ("crash", False)
    assert error.__name__ in finding.message


def refuses_add(module):
    if "add" in str(module):
        raise rs.Unsupported("no add")
    return module


def commutes(module):
    return wrong.rewritten(
        module, lambda node: node.with_children(node.args[::-1]) if getattr(node, "op", "") == "add" else node
    )


def test_one_row_that_decides_nothing_fails_the_run():
    report = rs.check("dce", refuses_add, corpus=[ADD], programs=2, jobs=1)
    assert (report.exit_status, report.shortfalls) == (
        3,
        ["refuses_add: 1 of the 1 programs could not be decided"],
    )
    errors = [
        case.get("name") for case in ElementTree.fromstring(as_junit(report)).iterfind(".//testcase[error]")
    ]
    assert errors == ["refuses_add"]


def test_a_row_that_decides_mostly_nothing_fails_the_run():
    assert check(refuses_add, [ADD] * 9 + [IDENTITY] * 3).exit_status == 3
    assert check(refuses_add, [ADD] * 3 + [IDENTITY] * 9).exit_status == 0


def test_unchanged_programs_do_not_make_up_for_changed_ones_that_were_not_decided():
    report = check(commutes, [TRAPS] + [IDENTITY] * 11)
    assert report.exit_status == 3
    assert "programs that it changed could not be decided" in str(report)


def test_one_failure_of_our_own_code_fails_the_run():
    def unreadable(module):
        if rs.size(module) == rs.size(IDENTITY):
            raise TranslationError("our reader broke")
        return commutes(module)

    report = check(unreadable, [ADD] * 11 + [IDENTITY])
    assert (report.exit_status, report.findings) == (3, [])
    assert "relayspec itself failed on 1 program" in str(report)


def test_a_pass_that_changes_nothing_succeeds_and_says_so():
    report = check(commutes, [IDENTITY] * 2)
    assert report.exit_status == 0
    assert "no program was changed" in report.summary


@pytest.mark.parametrize(("least", "status"), [(1, 0), (2, 3)])
def test_min_changed(least, status):
    assert check(commutes, [ADD, IDENTITY], min_changed=least).exit_status == status


def test_assert_sound_takes_min_changed():
    with pytest.raises(AssertionError, match="had to change 1"):
        rs.assert_sound(commutes, corpus=[IDENTITY], programs=1, min_changed=1, jobs=1)


def test_every_report_counts_unchanged_apart():
    report = check(commutes, [ADD, IDENTITY, IDENTITY])
    row = json.loads(json.dumps(report.to_json()))["subjects"]["commutes"]
    assert (row["unchanged"], row["passed"] + row["proved"]) == (2, 1)
    header, counts = (line.split() for line in str(report).splitlines()[:2])
    assert counts[header.index("unchanged") + 1] == "2"
    assert "2 unchanged" in as_junit(report)
    assert "<th>unchanged</th>" in as_html(report)
