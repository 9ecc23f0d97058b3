"""The commands check, replay and equiv."""

import json
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

import relayspec as rs
from relayspec.cli import main

WRONG = Path(__file__).parents[1] / "checker" / "wrong_passes.py"
SMALL = ("--features", "let,references,tuples", "--ops", "add")


@pytest.fixture(autouse=True)
def in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def relayspec(*arguments, **settings):
    return CliRunner().invoke(main, arguments, catch_exceptions=False, **settings)


def test_a_clean_run_prints_its_table_and_writes_nothing():
    result = relayspec("check", "anf,dce", "--programs", "5")
    assert result.exit_code == 0
    assert result.stdout.splitlines()[1].split()[:2] == ["anf,dce", "5"]
    assert list(Path().iterdir()) == []


def test_a_finding_from_the_report_to_its_fix():
    source = Path("mine.py")
    source.write_text(
        f"{WRONG.read_text()}\ndef noisy(module):\n    print('hello')\n    return write_dropping_dce(module)\n"
    )
    command = ("check", "mine.py:noisy", *SMALL, "--programs", "12")
    result = relayspec(
        *command, "--json", "--html", "r.html", "--junit", "r.xml", "--write-known", "known.json"
    )
    (finding,) = json.loads(result.stdout)["findings"]
    assert (result.exit_code, finding["kind"], finding["guilty"]) == (1, "differs", "noisy")
    assert "<svg" in Path("r.html").read_text()
    assert ElementTree.parse("r.xml").find(".//failure").get("type") == "differs"
    assert relayspec("replay", finding["folder"], "--pipeline", "mine.py:noisy").exit_code == 1
    assert relayspec(*command, "--known", "known.json").exit_code == 0

    source.write_text("def noisy(module):\n    return module\n")
    assert relayspec("replay", "relayspec-findings", "--pipeline", "mine.py:noisy").stdout.startswith("fixed")
    assert "fixed: noisy: differs" in relayspec(*command, "--known", "known.json").stdout


def test_a_corpus_from_standard_input_and_a_report_to_standard_output():
    command = ("check", "--command", "sed s/tanh/exp/", "--corpus", "-", "--programs", "1", "--no-save")
    result = relayspec(*command, "--junit", "-", input="def @main(%x: float32) { tanh(%x) }")
    assert ElementTree.fromstring(result.stdout).find(".//failure").get("type") == "differs"
    assert list(Path().iterdir()) == []


OPERATOR = """
from relayspec.spec.operators import Operand, Operator

TWICE = Operator(
    name="twice",
    summary="Doubles.",
    operands=(Operand("x", ("float32",)),),
    relation=lambda require, attrs, x: x,
    kernel=lambda attrs, x: x + x,
    gradient=lambda call, x: [call.upstream * {}],
)
"""


def test_a_users_operator_is_checked_and_its_finding_replays():
    Path("twice.py").write_text(OPERATOR.format(3))
    result = relayspec(
        "check", "--operators", "twice.py", "--programs", "400", "--max-findings", "1", "--json"
    )
    (finding,) = json.loads(result.stdout)["findings"]
    assert finding["kind"] == "gradient"
    assert "twice(" in finding["program"]
    Path("twice.py").write_text(OPERATOR.format("2.0"))
    assert relayspec("replay", finding["folder"], "--operators", "twice.py").exit_code == 0


def test_operator_files_and_a_mixed_corpus_from_python():
    Path("twice.py").write_text(OPERATOR.format(3))
    Path("a.relay").write_text("def @main(%x: float32) { twice(%x) }")
    corpus = [rs.parse("def @main(%x: float32) { %x }"), "a.relay"]
    report = rs.check("gradient", operator_files=["twice.py"], corpus=corpus, programs=2, save="saved")
    assert [finding.kind for finding in report.findings] == ["gradient"]
    assert (
        rs.replay(*rs.load_findings("saved"), operators=report.findings[0].operators).status == "reproduced"
    )
    assert rs.replay(replace(report.findings[0], operator_files=())).status == "reproduced"


def test_ctrl_c_gives_the_report_so_far():
    command = [
        sys.executable,
        "-c",
        "from relayspec.cli import main; main()",
        "check",
        "dce",
        "--seconds",
        "600",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert "programs" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate(timeout=60)
    assert process.returncode == 130
    assert "interrupted: no findings" in output
    assert "Traceback" not in errors


@pytest.mark.parametrize(
    "arguments",
    [
        ("check", "nonesuch"),
        ("check", "--fault", "nonesuch"),
        ("check", "dce", "--fault", "nonesuch"),
        ("check", "--python", "python"),
        ("check", "--corpus", "."),
        ("check", "--html", f"{__file__}/r.html"),
        ("check", "--html", "-", "--json"),
        ("replay", "."),
        ("replay", __file__),
        ("equiv", "missing.relay", "-"),
    ],
)
def test_bad_usage_is_status_2(arguments):
    result = relayspec(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")


@pytest.mark.parametrize(
    ("before", "after", "status", "words"),
    [
        ("ones_like(%x)", "zeros_like(%x)", 1, "expected  [1.0, 1.0]\nactual    [0.0, 0.0]"),
        ("%x", "let %y = %x; %y", 0, "passed"),
        ("%x", "sum(%x)", 1, "invalid"),
        ("%x", "%y", 1, "invalid"),
        ("divide(1, 0)", "1", 3, "the source trapped"),
        ("add(%x, 1)", "%x", 2, ""),
    ],
)
def test_equiv(before, after, status, words):
    Path("before.relay").write_text(f"def @main(%x: Tensor[(2), float32]) {{ {before} }}")
    target = f"def @main(%x: Tensor[(2), float32]) {{ {after} }}"
    result = relayspec("equiv", "before.relay", "-", "--runs", "5", input=target)
    assert result.exit_code == status
    assert words in result.stdout


def test_a_proof_that_was_asked_for_and_not_found_is_undecided():
    Path("a.relay").write_text("def @main(%x: float32) { tanh(%x) }")
    Path("b.relay").write_text("def @main(%x: float32) { negative(tanh(negative(%x))) }")
    assert relayspec("equiv", "a.relay", "a.relay", "--prove", "--runs", "2").exit_code == 0
    result = relayspec("equiv", "a.relay", "b.relay", "--prove", "--inexact", "--runs", "2")
    assert (result.exit_code, result.stdout.split(":")[0]) == (3, "passed")
