"""`validate` on Relay programs and on Relax modules."""

import json
import os
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

import relayspec as rs
from relayspec.checker.campaign import failure_tasks
from relayspec.cli import main as cli
from tests.checker.scripts import run_in_a_fork
from tests.checker.wrong_passes import swaps_subtract

MODULES = Path(__file__).parents[2] / "data" / "relax"
DIFFERENCE = "def @main(%x: float32, %y: float32) { let %dead = exp(%x); tanh(subtract(%x, %y)) }"


def counts(report):
    return {name: dict(row.verdicts) for name, row in report.rows.items()}


def test_each_step_has_a_row():
    report = rs.validate(rs.parse(DIFFERENCE), "dce,dce,anf", jobs=0)
    assert counts(report) == {"dce": {"passed": 1, "unchanged": 1}, "anf": {"passed": 1}}
    assert (report.exit_status, report.programs) == (0, 1)


def test_the_guilty_step_is_blamed_and_minimised():
    report = rs.validate(rs.parse(DIFFERENCE), ["dce", swaps_subtract, "anf"], jobs=0)
    (finding,) = report.findings
    assert (finding.guilty, finding.nodes) == ("swaps_subtract", 4)
    assert list(report.rows) == ["dce", "swaps_subtract"]
    assert report.notes == ["not reached: anf"]


def test_a_step_that_kills_its_process_is_a_finding():
    def dies(module):
        os.abort()

    report = rs.validate(rs.parse(DIFFERENCE), ["dce", dies], jobs=1)
    assert [(each.kind, each.guilty) for each in report.findings] == [("crash", "dies")]
    assert counts(report) == {"dce": {"passed": 1}, "dies": {"failed": 1}}


def test_an_undecided_step_is_no_success():
    def refuses(module):
        raise rs.Unsupported("no")

    assert rs.validate(rs.parse(DIFFERENCE), ["dce", refuses], jobs=0).exit_status == 3


def test_the_command(tmp_path):
    (path := tmp_path / "p.relay").write_text(DIFFERENCE)
    done = CliRunner().invoke(cli, ["validate", str(path), "anf,dce", "--json", "--no-save", "-j0"])
    assert (done.exit_code, list(json.loads(done.stdout)["subjects"])) == (0, ["anf", "dce"])
    assert CliRunner().invoke(cli, ["validate", str(path)]).exit_code == 2
    assert CliRunner().invoke(cli, ["validate", str(path), "anf", "--html", str(path)]).exit_code == 2


@pytest.fixture
def tvm(monkeypatch):
    """Scripts run in this process's child, which has imported TVM already."""
    module = pytest.importorskip("tvm")
    monkeypatch.setattr(failure_tasks, "_script_problem", run_in_a_fork)
    return module


@pytest.mark.parametrize("path", sorted(MODULES.glob("*.py")), ids=lambda path: path.stem)
def test_a_module_on_which_tvm_fails(tvm, path):
    pipeline, fault = re.match(r"# Pipeline: (.*)\n# Fault: (.*)", path.read_text()).groups()
    (finding,) = rs.validate(path, pipeline, jobs=0, seconds=0).findings
    assert finding.kind == {"ill-formed": "invalid"}.get(fault, fault)
    assert pipeline.endswith(finding.guilty.removeprefix("relax:"))
    assert finding.minimised and finding.nodes <= finding.original_nodes
    assert finding.reproducer and not finding.unconfirmed
    assert "@R.function" in str(finding) and "def @main" not in str(finding)
    assert "## Before" in finding.bug_report and tvm.__version__ in finding.bug_report
    assert rs.validate(path, "LegalizeOps,DeadCodeElimination", jobs=0, seconds=0).exit_status == 0
