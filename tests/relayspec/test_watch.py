"""`rs.watch_tvm`, `relayspec watch` and `pytest --relayspec`."""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

import relayspec as rs
from relayspec.checker.findings import group
from relayspec.checker.watch import judging
from relayspec.cli import main

tvm = pytest.importorskip("tvm", reason="needs the tvm extra")
from tvm import relax  # noqa: E402

from tests.relayspec import watched_passes as passes  # noqa: E402

ROOT = Path(__file__).parents[2]


def counts(report):
    return {name: dict(row.verdicts) for name, row in report.rows.items()}


def test_the_innermost_pass_is_blamed_once():
    @tvm.transform.module_pass(opt_level=0)
    def outer(mod, context):
        inner = tvm.transform.Sequential([relax.transform.DeadCodeElimination(), passes.SwapsOperands()])
        return inner(mod).with_attr("seen", True)

    with rs.watch_tvm() as report:
        tvm.transform.Sequential([outer, relax.transform.LegalizeOps()])(passes.Model)
    (finding,) = report.findings
    assert (finding.guilty, finding.kind, finding.minimised) == ("relax:SwapsOperands", "differs", True)
    assert finding.origin.startswith(f"{__file__}:")
    assert "R.exp" not in str(finding)
    assert set(report.rows) == {
        f"relax:{name}" for name in ("DeadCodeElimination", "SwapsOperands", "outer", "LegalizeOps")
    }
    assert (report.exit_status, report.total.verdicts["failed"]) == (1, 1)


def test_a_pass_that_runs_right_passes_is_blamed_for_its_own_mistake():
    @tvm.transform.module_pass(opt_level=0)
    def outer(mod, context):
        relax.transform.DeadCodeElimination()(mod)
        return passes.rewritten(mod, passes.swap_operands)

    with rs.watch_tvm() as report:
        outer(passes.Model)
    assert [finding.guilty for finding in report.findings] == ["relax:outer"]


def test_the_users_instruments_and_modules_are_left_as_they_are():
    @tvm.ir.instrument.pass_instrument
    class Log:
        def enter_pass_ctx(self):
            events.append("enter")

        def exit_pass_ctx(self):
            events.append("exit")

        def run_after_pass(self, mod, info):
            events.append(str(info.name))

    events, before, call = [], passes.Model.script(), tvm.transform.Pass.__call__
    with tvm.transform.PassContext(instruments=[Log()]) as context, rs.watch_tvm() as report:
        output = relax.transform.DeadCodeElimination()(passes.Model)
        assert len(context.instruments) == 1
    assert events == ["enter", "DeadCodeElimination", "exit"]
    assert (passes.Model.script(), tvm.transform.Pass.__call__) == (before, call)
    tvm.ir.assert_structural_equal(output, relax.transform.DeadCodeElimination()(passes.Model))
    assert (report.exit_status, report.total.changed, report.total.undecided) == (0, 1, 0)


def test_a_pass_that_edits_its_input_is_compared_with_the_input_as_it_was():
    @tvm.transform.module_pass(opt_level=0)
    def in_place(mod, context):
        mod["main"] = passes.rewritten(mod, passes.swap_operands)["main"]
        return mod

    with rs.watch_tvm() as report:
        in_place(passes.Model.clone())
    assert [finding.kind for finding in report.findings] == ["differs"]


def test_an_expected_error_and_an_ill_formed_input_are_no_findings():
    ill_formed = passes.rewritten(passes.Model, passes.use_unbound_variable)
    with rs.watch_tvm() as report:
        with pytest.raises(Exception, match="nonesuch"):
            tvm.transform.Sequential([relax.transform.BindParams("main", {"nonesuch": passes.ONES})])(
                passes.Model
            )
        passes.SwapsOperands()(ill_formed)
    assert report.findings == []
    assert counts(report) == {
        "relax:BindParams": {"unsupported": 1},
        "relax:SwapsOperands": {"unsupported": 1},
    }


def test_a_pass_is_checked_under_its_contract_with_its_arguments():
    weights = tvm.runtime.tensor(passes.ONES)
    with rs.watch_tvm() as report:
        relax.transform.BindParams("main", {"y": weights})(passes.Model)
        relax.transform.LiftTransformParams()(passes.Model)
    assert (report.findings, report.total.undecided) == ([], 0)
    assert {"relax:BindParams", "relax:LiftTransformParams"} <= set(report.rows)
    assert "relax:PartitionTransformParams" not in report.rows


@pytest.mark.parametrize("trouble", [os.abort, lambda: time.sleep(100)])
def test_a_crash_or_hang_in_checking_costs_one_verdict(monkeypatch, trouble):
    check = judging.check_pipeline

    def troubled(stage, *args, **settings):
        return trouble() if "Dead" in stage.name else check(stage, *args, **settings)

    monkeypatch.setattr(judging, "check_pipeline", troubled)
    with rs.watch_tvm(patience=5) as report:
        passes.SwapsOperands()(relax.transform.DeadCodeElimination()(passes.Model))
    assert counts(report) == {
        "relax:DeadCodeElimination": {"inconclusive": 1},
        "relax:SwapsOperands": {"failed": 1},
    }


def test_a_python_pass_that_changes_nothing_has_a_row():
    with rs.watch_tvm() as report:
        relax.backend.DispatchSortScan()(passes.Model)
    assert counts(report)["relax:DispatchSortScan"] == {"unchanged": 1}


def test_the_modules_that_passes_changed_are_saved_once_each(tmp_path):
    with rs.watch_tvm(save_corpus=tmp_path):
        clean = relax.transform.DeadCodeElimination()(passes.Model)
        relax.transform.LegalizeOps()(passes.Model)
        relax.transform.DeadCodeElimination()(clean)
    (saved,) = tmp_path.iterdir()
    tvm.ir.assert_structural_equal(tvm.ir.load_json(saved.read_text()), passes.Model)


def test_objects_that_are_no_passes_can_still_be_made():
    with rs.watch_tvm():
        assert relax.transform.FusionPattern("name", relax.dpl.wildcard()).name == "name"


def test_a_block_without_passes_is_no_success():
    with rs.watch_tvm() as report:
        pass
    assert (report.exit_status, report.shortfalls) == (3, ["no pass was applied"])


SCRIPT = """
import os, sys, tvm
from tests.relayspec import watched_passes as passes
print("arguments", sys.argv[1:], __name__)
os.chdir("/")
tvm.compile(passes.SwapsOperands()(passes.Model) if "--wrong" in sys.argv else passes.Model, "llvm")
"""


def test_the_command_reports_on_each_pass_of_a_build(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("script.py").write_text(SCRIPT)
    result = CliRunner().invoke(main, ["watch", "--json", "--html", "r.html", "script.py", "--wrong"])
    report = json.loads(result.stdout)
    assert (result.exit_code, Path("r.html").exists()) == (1, True)
    assert "arguments ['--wrong'] __main__" in result.stderr
    assert [(each["guilty"], each["origin"]) for each in report["findings"]] == [
        ("relax:SwapsOperands", "script.py:6")
    ]
    for name in ("LegalizeOps", "CallTIRRewrite", "StaticPlanBlockMemory"):
        row = report["subjects"][f"relax:{name}"]
        assert row["changed"] == row["passed"] + row["proved"] == 1


def test_a_script_that_fails_is_no_success(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("script.py").write_text(
        "from tests.relayspec.watched_passes import *\nrelax.transform.DeadCodeElimination()(Model)\n1 / 0"
    )
    result = CliRunner().invoke(main, ["watch", "script.py"])
    assert result.exit_code == 3
    assert "ZeroDivisionError" in result.stderr
    assert "relax:DeadCodeElimination" in result.stdout


SUITE = """
import pytest
from tvm import relax
from tests.relayspec import watched_passes as passes

CLEAN = relax.transform.DeadCodeElimination()(passes.Model)

@pytest.mark.parametrize("name", passes.WRONG)
def test_wrong(name):
    passes.WRONG[name](CLEAN)

def test_right():
    relax.transform.LegalizeOps()(CLEAN)

@pytest.mark.relayspec_exempt(reason="wrong on purpose")
def test_exempt():
    passes.SwapsOperands()(CLEAN)

@pytest.mark.xfail(strict=True)
def test_fails():
    assert False
"""


def run_pytest(folder, *arguments):
    # TVM would spend seconds importing it, in each process.
    (folder / "conftest.py").write_text("import sys\nsys.modules['torch'] = None")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "relayspec.pytest_plugin",
        "--strict-markers",
        *arguments,
    ]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_a_suite_under_xdist_fails_on_new_findings_and_not_on_known_ones(tmp_path):
    pytest.importorskip("xdist")
    (tmp_path / "test_suite.py").write_text(SUITE)
    reports = [f"--relayspec-{name}={name}" for name in ("json", "junit", "html", "write-known")]
    done = run_pytest(tmp_path, "-p", "xdist.plugin", "-n", "2", "--relayspec", *reports)
    assert done.returncode == 1, done.stdout
    assert "7 passed, 1 xfailed" in done.stdout
    assert "exempt: wrong on purpose (1)" in done.stdout
    report = json.loads((tmp_path / "json").read_text())
    assert {each["origin"]: each["guilty"] for each in report["findings"]} == {
        f"test_suite.py::test_wrong[{name}]": f"relax:{name}" for name in passes.WRONG
    }
    assert report["subjects"]["relax:DeadCodeElimination"]["tried"] == 1
    assert len(ElementTree.parse(tmp_path / "junit").findall(".//failure")) == len(passes.WRONG)
    assert "test_wrong[SwapsOperands]" in (tmp_path / "html").read_text()
    assert len(rs.load_findings(tmp_path / "relayspec-findings")) == len(passes.WRONG)

    fixed = (
        'passes.WRONG["SwapsOperands"] = tvm.transform.module_pass(lambda mod, _: mod, 0, "SwapsOperands")'
    )
    (tmp_path / "test_suite.py").write_text(f"{SUITE}\nimport tvm\n{fixed}")
    done = run_pytest(tmp_path, "--relayspec", "--relayspec-known=write-known")
    assert done.returncode == 0, done.stdout
    assert "no new findings, 4 known, 1 fixed" in done.stdout


def test_without_the_flag_nothing_heavy_is_imported(tmp_path):
    test = "import sys, pytest\n@pytest.mark.relayspec_exempt('x')\ndef test():\n    assert not {'tvm', 'z3', 'numpy'} & set(sys.modules)"
    (tmp_path / "test_suite.py").write_text(test)
    done = run_pytest(tmp_path)
    assert (done.returncode, "relayspec" in done.stdout) == (0, False)


def test_an_exemption_needs_a_reason(tmp_path):
    (tmp_path / "test_suite.py").write_text(
        "import pytest\n@pytest.mark.relayspec_exempt\ndef test():\n    pass"
    )
    done = run_pytest(tmp_path, "--relayspec")
    assert (done.returncode, "say why" in done.stderr) == (4, True)


def parsed(body):
    return tvm.script.from_source(f"@I.ir_module\nclass Module:\n{body}")


def test_a_fused_function_is_no_entry_even_with_a_symbol():
    module = parsed("""
    @R.function
    def fused(x: R.Tensor((2,), "float32")):
        R.func_attr({"Primitive": True})
        with R.dataflow():
            y = R.exp(x)
            R.output(y)
        return y

    @R.function
    def main(x: R.Tensor((2,), "float32")):
        with R.dataflow():
            y = Module.fused(x)
            R.output(y)
        return y
""")
    legalized = relax.transform.LegalizeOps()(module)
    with rs.watch_tvm() as report:
        relax.transform.FuseTIR()(legalized)
    assert (report.findings, report.total.undecided, report.rows["relax:FuseTIR"].changed) == ([], 0, 1)


def test_an_input_that_returns_another_type_than_it_declares_is_no_finding():
    module = parsed("""
    @R.function
    def main(x: R.Tensor(("n",), "float32")) -> R.Shape(["n"]):
        y = R.exp(x)
        return y
""")
    with rs.watch_tvm() as report:
        relax.transform.BindSymbolicVars({"n": 2})(module)
    assert counts(report) == {"relax:BindSymbolicVars": {"unsupported": 1}}
    assert report.total.changed == 1


def test_a_script_shows_the_fault_of_a_pass_that_every_build_runs():
    module = parsed("""
    @R.function
    def main(x: R.Tensor((3,), "float32"), ones: R.Tensor((3,), "float32")):
        y = R.nn.layer_norm(x, ones, ones, axes=[0], center=False)
        return y
""")
    with rs.watch_tvm() as report:
        relax.transform.LegalizeOps()(module)
    (finding,) = report.findings
    assert (finding.kind, finding.unconfirmed) == ("differs", "")
    assert "load(after)" in finding.reproducer and "load(before)" not in finding.reproducer


def test_a_finding_that_its_script_does_not_show_says_so():
    module = parsed("""
    @R.function
    def main(x: R.Tensor((8, 2), "float32"), classes: R.Tensor((8,), "bool")):
        y = R.nn.nll_loss(x, R.subtract(R.astype(classes, "int64"), R.const(1, "int64")), ignore_index=-1)
        return y
""")
    with rs.watch_tvm() as report:
        relax.transform.LegalizeOps()(module)
    (finding,) = report.findings
    assert "out of bounds" in str(finding) and "script" in finding.unconfirmed


def test_each_place_keeps_its_own_finding_however_many_there_are():
    with rs.watch_tvm() as report:
        passes.SwapsOperands()(passes.Model)
    (finding,) = report.findings
    places = [f"test_{number}" for number in range(8)]
    assert sorted(each.origin for each in group(replace(finding, origin=each) for each in places)) == places


def test_the_script_of_a_known_finding_is_not_run(tmp_path, monkeypatch):
    with rs.watch_tvm(save=tmp_path / "known"):
        passes.SwapsOperands()(passes.Model)
    monkeypatch.setattr(judging, "why_unconfirmed", lambda *_: (tmp_path / "ran").touch())
    with rs.watch_tvm(known=tmp_path / "known") as report:
        passes.SwapsOperands()(passes.Model)
    assert (len(report.known), report.findings, (tmp_path / "ran").exists()) == (1, [], False)


def test_a_script_runs_its_pass_in_the_pass_context_that_was_watched():
    module = parsed("""
    @R.function
    def main():
        storage = R.memory.alloc_storage(R.shape([8]), 0, "global", "float32")
        tensor = R.memory.alloc_tensor(storage, 0, R.shape([2]), "float32")
        return R.tuple()
""")
    context = tvm.transform.PassContext(config={"relax.backend.use_cuda_graph": True})
    with rs.watch_tvm() as report, context:
        relax.transform.RewriteCUDAGraph()(module)
    (finding,) = report.findings
    assert "use_cuda_graph" in finding.reproducer and not finding.unconfirmed
