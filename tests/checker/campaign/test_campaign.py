import json
import os
import sys
import time
from dataclasses import replace

import pytest

import relayspec as rs
from relayspec import RelayError, parse, size
from relayspec.checker.campaign import assert_sound, check, replay
from relayspec.checker.compare.equivalence import equivalent
from relayspec.checker.findings import known_list, load_findings
from relayspec.checker.generate import Options
from relayspec.checker.subjects.pipeline import PythonPass
from relayspec.passes import PASSES
from relayspec.spec.errors import Unsupported
from relayspec.spec.syntax import If
from relayspec.syntax import Let, Tuple, Var
from tests.checker import wrong_passes as wrong

SMALL = Options(size=12, features=("let", "tuples", "if", "references", "dead_code"))


@pytest.mark.parametrize("faulty", [wrong.effect_blind_gnf, wrong.write_dropping_dce])
def test_a_pass_that_ignores_effects_is_caught_and_shrunk(faulty):
    (finding,) = check(faulty, programs=300, max_findings=1).findings
    assert (finding.kind, finding.guilty, finding.minimised) == ("differs", faulty.__name__, True)
    assert size(finding.program) <= 12
    assert len(finding.text.splitlines()) <= 8
    assert (
        equivalent(finding.program, faulty(finding.program), inputs=finding.inputs, runs=0).status
        == "differs"
    )


def test_with_no_target_every_pass_and_pipelines_are_tried():
    report = check(programs=60, jobs=2, options=Options(size=20))
    assert (report.findings, report.exit_status, report.programs) == ([], 0, 60)
    assert list(report.rows) == [*PASSES, "random pipelines"]
    assert all(row.tried for row in report.rows.values())


def test_the_counts_depend_on_the_seed_and_not_on_the_jobs():
    def counts(**settings):
        total = check("dce", programs=25, options=SMALL, **settings).total
        return total.verdicts, total.changed

    assert counts(jobs=0) == counts(jobs=3)
    assert len({counts(jobs=0, seed=seed)[1] for seed in range(3)}) > 1


def test_a_pipeline_is_cut_down_to_the_guilty_pass():
    target = ["fold", lambda module: module, lambda module: wrong.write_dropping_dce(module), "cse"]
    (finding,) = check(target, programs=300, max_findings=1, options=SMALL).findings
    assert finding.pipeline == ("<lambda>'",)


def test_two_causes_are_two_findings_however_often_they_show():
    def faulty(module):
        if wrong.holds(module, If):
            raise ValueError(f"{size(module)} nodes")
        return wrong.write_dropping_dce(module)

    report = check(faulty, programs=200, options=SMALL)
    assert sorted(finding.kind for finding in report.findings) == ["crash", "differs"]
    assert report.total.verdicts["failed"] > 10


@pytest.mark.parametrize(
    ("faulty", "words"), [(wrong.segfaults_on_if, "SIGSEGV"), (wrong.exits_on_if, "status 7\ngiving up")]
)
def test_a_dead_process_is_a_minimised_finding_and_the_run_goes_on(faulty, words):
    report = check(faulty, programs=12, options=SMALL)
    (finding,) = report.findings
    assert (finding.kind, report.programs) == ("crash", 12)
    assert words in finding.message
    assert wrong.holds(finding.program, If)
    assert size(finding.program) <= 5
    assert replay(finding, faulty).status == "reproduced"


IF = parse("def @main(%b: bool, %x: int32) { if (%b) { %x } else { %x } }")
NO_IF = parse("def @main(%x: int32) { %x }")


def test_a_hang_is_a_finding_and_the_run_goes_on():
    report = check(wrong.hangs_on_if, corpus=[IF, NO_IF], programs=2, patience=0.5)
    assert [finding.kind for finding in report.findings] == ["hang"]
    assert report.total.verdicts["unchanged"] == 1


@pytest.mark.skipif(sys.platform != "linux", reason="memory is limited only on Linux")
def test_a_memory_hog_is_a_finding_and_the_run_goes_on():
    report = check(wrong.hoards_on_if, corpus=[IF, NO_IF], programs=2, memory=256 << 20)
    assert [finding.kind for finding in report.findings] == ["memory"]
    assert report.total.verdicts["unchanged"] == 1


def refuses(module):
    raise Unsupported("not today")


def test_a_run_that_compared_nothing_is_not_a_pass():
    assert check(refuses, programs=3).exit_status == 3
    assert check("dce", seconds=0).exit_status == 3
    with pytest.raises(AssertionError, match="not today"):
        assert_sound(refuses, programs=3)


def test_the_assertion_shows_the_counterexample():
    assert assert_sound("dce", programs=5).programs == 5
    with pytest.raises(
        AssertionError, match=r"(?s)differs in write_dropping_dce.*ref_write.*expected.*actual"
    ):
        assert_sound(wrong.write_dropping_dce, options=SMALL)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    directory = tmp_path_factory.mktemp("findings")
    report = check(wrong.write_dropping_dce, programs=300, max_findings=1, options=SMALL, save=directory)
    return directory, report.findings[0]


def test_only_the_minimised_finding_stays_saved_and_it_replays(saved):
    directory, finding = saved
    assert os.listdir(directory) == [finding.folder.name]
    (loaded,) = load_findings(directory)
    assert json.dumps(loaded.to_json()) == json.dumps(finding.to_json())
    assert replay(loaded, wrong.write_dropping_dce).status == "reproduced"
    assert replay(loaded, "dce").status == "fixed"
    assert replay(loaded, lambda module: None).status == "fails differently"
    assert replay(loaded, refuses).status == "inconclusive"


def test_known_findings_pass_new_ones_fail_and_fixed_ones_are_named(saved, tmp_path):
    known, name = tmp_path / "known.json", "write_dropping_dce"
    known.write_text(known_list([saved[1], replace(saved[1], pipeline=("another",))]))

    def outcome(function):
        report = check(PythonPass(function, name=name), programs=25, options=SMALL, known=known)
        return report.exit_status, len(report.known), len(report.fixed), len(report.unchecked)

    assert outcome(wrong.write_dropping_dce) == (0, 1, 0, 1)
    assert outcome(lambda module: module) == (0, 0, 1, 1)
    assert outcome(lambda module: None if wrong.holds(module, If) else wrong.write_dropping_dce(module)) == (
        1,
        1,
        0,
        1,
    )


def test_a_known_finding_does_not_hide_a_new_one_of_its_kind(saved):
    both = PythonPass(lambda m: wrong.swaps_subtract(wrong.write_dropping_dce(m)), name="write_dropping_dce")
    corpus = [saved[1].program] * 3 + [parse("def @main(%x: int32) { subtract(%x, 1) }")]
    (finding,) = check(both, corpus=corpus, programs=4, known=saved[0]).findings
    assert "subtract" in finding.text


def test_an_interruption_keeps_a_failure_that_was_not_yet_minimised(tmp_path):
    def interrupt(report):
        if report.findings:
            raise KeyboardInterrupt

    report = check(wrong.write_dropping_dce, options=SMALL, save=tmp_path, progress=interrupt)
    assert (report.interrupted, report.exit_status, report.findings[0].minimised) == (True, 1, False)
    assert replay(load_findings(tmp_path)[0], wrong.write_dropping_dce).status == "reproduced"


def test_filters_narrow_what_is_generated():
    report = check("anf", programs=15, features="-references", ops="add,tanh", reach=True)
    assert set(report.reach["operators"]) == {"add", "tanh"}
    assert "RefNew" not in report.reach["constructs"]


@pytest.mark.parametrize(
    ("targets", "settings", "words"),
    [
        (["dcee"], {}, "did you mean dce"),
        ([""], {}, "no pass"),
        ([[]], {}, "at least one pass"),
        ([42], {}, "a pass is"),
        (["missing.py:f"], {}, "no file"),
        (["os.path:missing"], {}, "no function"),
        ([], {"seconds": float("nan")}, "seconds"),
        ([], {"programs": 1.5}, "whole number"),
        ([], {"jobs": -1}, "jobs"),
        ([], {"features": ["referenses"]}, "references"),
        ([], {"save": __file__}, "not a directory"),
        ([], {"known": __file__}, "not JSON"),
    ],
)
def test_bad_arguments_are_refused_before_the_run(targets, settings, words):
    with pytest.raises(RelayError, match=words):
        check(*targets, **settings)


def test_a_hang_that_is_an_explosion_on_a_smaller_program_is_reported_as_that():
    def bloat(module):
        time.sleep(60 if rs.size(module) > 5 else 0.2)
        body = module.main.body
        for _ in range(5000):
            body = Let(Var("unused"), Tuple(()), body)
        return module.with_main(module.main.with_children([body]))

    module = rs.parse("def @main(%x: float32) { exp(exp(exp(exp(%x)))) }")
    (finding,) = rs.check(bloat, corpus=[module], programs=1, patience=3).findings
    assert finding.kind == "explosion"
    assert finding.nodes <= 5
