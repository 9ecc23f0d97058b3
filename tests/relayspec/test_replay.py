"""`replay` runs no code that only a finding names, and what release 0.1.0 stored still works."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import relayspec as rs
from relayspec.checker.findings import known_list
from relayspec.cli import main

STORED = Path(__file__).parents[1] / "data" / "release-0.1.0"
MARKS = "open('ran', 'w')\ndef run(module):\n    return module\n"


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))


def relayspec(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def run_as_printed(output):
    return relayspec(*shlex.split(re.search(r"relayspec (replay .*)", output)[1]))


def folder_of(name):
    (folder,) = Path("findings").glob(f"{name}-*")
    return folder


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"subjects": [{"kind": "command", "command": "touch ran; cat"}]}, "--command 'touch ran; cat'"),
        (
            {
                "subjects": [
                    {"kind": "python", "name": "dce", "address": "marks.py:run", "differentiates": False}
                ]
            },
            "--pipeline marks.py:run",
        ),
        ({"subjects": [{"kind": "relay", "pass": "InferType", "python": "./python"}]}, "--python ./python"),
        (
            {"subjects": [{"kind": "relax", "passes": "FoldConstant,marks.py:run"}]},
            "--subject relax --pipeline FoldConstant,marks.py:run",
        ),
        (
            {"subjects": [{"kind": "pipeline", "stages": [{"kind": "command", "command": "touch ran"}]}]},
            "rs.replay",
        ),
        ({"operator_files": ["marks.py"]}, "--operators marks.py"),
    ],
)
def test_code_that_only_a_finding_names_is_shown_and_not_run(change, shown):
    Path("marks.py").write_text(MARKS)
    Path("python").write_text("#!/bin/sh\ntouch ran")
    Path("python").chmod(0o755)
    record = folder_of("dce-drops-writes") / "finding.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | change | {"pipeline": ["dce"]}))
    result = relayspec("replay", str(record.parent))
    assert result.exit_code == 2
    assert shown in result.stderr
    (finding,) = rs.load_findings(record)
    with pytest.raises(rs.InputError, match="not run"):
        rs.replay(finding)
    Path("k.json").write_text(known_list([finding]))
    assert relayspec("replay", "k.json").exit_code == 2
    assert (
        "1 fixed" in relayspec("check", "dce", "--programs", "1", "--jobs", "1", "--known", "k.json").stdout
    )
    assert not Path("ran").exists()


def test_naming_a_pass_does_not_load_the_findings_operator_files():
    Path("marks.py").write_text(MARKS)
    record = folder_of("dce-drops-writes") / "finding.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"operator_files": ["marks.py"]}))
    assert relayspec("replay", str(record), "--pipeline", "dce").exit_code == 2
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "subject",
    [
        ("anf,it's mine.py:minimum_for_maximum",),
        ("it's mine.py:minimum_for_maximum", "--inexact"),
        ("--command", "sed 's/maximum/minimum/' # $HOME"),
    ],
)
def test_the_line_after_saving_works_as_printed(subject):
    shutil.copy("mistakes.py", "it's mine.py")
    Path("t.relay").write_text("def @main(%x: int32, %y: int32) { maximum(%x, %y) }")
    settings = ("--corpus", "t.relay", "--programs", "1", "--jobs", "1", "--save", "-my findings")
    result = run_as_printed(relayspec("check", *subject, *settings).stdout)
    assert (result.exit_code, result.stdout.split(":")[0]) == (1, "reproduced")


def test_stored_findings_open_whole():
    records = [json.loads(path.read_text()) for path in sorted(Path("findings").glob("*/finding.json"))]
    findings = rs.load_findings("findings")
    for path in sorted(Path("known").iterdir()):
        records += json.loads(path.read_text())["findings"]
        findings += rs.load_findings(path)
    assert len(findings) == 12
    for record, finding in zip(records, findings, strict=True):
        now = json.loads(json.dumps(finding.to_json()))
        assert now["cause"].pop("makes") == []
        assert {key: now[key] for key in record} == record
        assert rs.size(finding.program) == finding.nodes


@pytest.mark.parametrize("name", ["drops_writes", "minimum_for_maximum", "crashes_on_if", "sed_s_tanh_exp"])
def test_a_stored_finding_replays_with_the_command_that_is_shown(name):
    refused = relayspec("replay", str(folder_of(name)))
    assert refused.exit_code == 2
    assert run_as_printed(refused.stderr).stdout.startswith("reproduced")


@pytest.mark.parametrize("name", ["dce-drops-writes", "relax_Gradient"])
def test_a_stored_finding_without_user_code_replays_as_it_is(name):
    if name.startswith("relax"):
        pytest.importorskip("tvm")
    assert relayspec("replay", str(folder_of(name))).stdout.startswith("reproduced")


WRITE = "let %r = ref(%x); let %u = ref_write(%r, %x + %x); tanh(ref_read(%r))"


@pytest.mark.parametrize(
    ("name", "subject", "body"),
    [
        ("drops_writes", ["mistakes.py:drops_writes"], WRITE),
        ("fault", ["--fault", "dce-drops-writes"], WRITE),
        ("minimum_for_maximum", ["mistakes.py:minimum_for_maximum"], "exp(maximum(%x, %x * %x))"),
        ("crashes_on_if", ["mistakes.py:crashes_on_if"], "if (sum(%x) > 0f) { exp(%x) } else { %x }"),
        ("command", ["--command", "sed s/tanh/exp/"], "%x * tanh(%x)"),
        ("relax", ["--subject", "relax", "Gradient"], "tanh(cumsum(%x, axis=0, exclusive=True))"),
    ],
)
def test_a_stored_list_matches_its_own_failure(name, subject, body):
    if name == "relax":
        pytest.importorskip("tvm")
    Path("t.relay").write_text(f"def @main(%x: Tensor[(4), float32]) {{ {body} }}")
    settings = ("--corpus", "t.relay", "--programs", "1", "--jobs", "1", "--json")
    report = json.loads(relayspec("check", *subject, *settings, "--known", f"known/{name}.json").stdout)
    (row,) = report["subjects"].values()
    assert (report["findings"], len(report["known"]), row["failed"]) == ([], 1, 1)
