"""Relax passes as stages, against the real TVM."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from relayspec import validate
from relayspec.checker.campaign.targets import rebuild
from relayspec.checker.compare.status import Status
from relayspec.checker.compare.trial import Trial
from relayspec.checker.compilers import relax
from relayspec.checker.compilers.relax import installation
from relayspec.checker.properties.pipeline_check import check_pipeline
from relayspec.checker.subjects.failure import Kind
from relayspec.checker.subjects.pipeline import stages_of
from relayspec.spec.errors import InputError, Unsupported
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.text import parse
from tests.checker.scripts import run_in_a_fork, run_script, shows
from tests.relax_scripts import ir_module, main, tvm

MINE = Path(__file__).with_name("relax_passes.py")
CUMSUM = "def @main(%x: Tensor[(3), float32]) { cumsum(%x, axis=0, exclusive=True) }"
CAPTURED = """def @main(%x: float32) {
  let %f = fn () { exp(%x) };
  (exp(%x), %f())
}"""
COUNTER = """
def @count(%r: ref(int32), %n: int32) -> int32 {
  if (greater(%n, 0)) { ref_write(%r, add(ref_read(%r), %n)); @count(%r, subtract(%n, 1)) } else { %n }
}
def @main(%x: (int32, float32)) { let %r = ref(%x.0); @count(%r, 3); (ref_read(%r), exp(%x.1)) }
"""


def subject(passes):
    (only,) = relax.select(passes)
    return only


def checked(passes, text, *inputs):
    trials = [Trial(tuple(map(np.asarray, inputs)))] if inputs else []
    return check_pipeline(subject(passes), parse(text), SeededChoices(0), trials=trials)


def test_without_tvm_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(installation, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install .relayspec\[tvm\]"):
        relax.select(None)


@pytest.mark.parametrize("version", ["0.26.0", "0.19.0", "0.28.dev0", "0.270"])
def test_a_tvm_that_we_cannot_drive_is_refused(monkeypatch, version):
    monkeypatch.setattr(tvm, "__version__", version)
    with pytest.raises(InputError, match=f"this is TVM {version}, and"):
        relax.select("FoldConstant")


def test_importing_the_checker_does_not_import_tvm():
    code = "import sys, relayspec.checker.campaign; sys.exit('tvm' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("build,FuseOps", "only be the last"),
        ("build(1)", "no arguments"),
        ("FoldConstants", "did you mean FoldConstant"),
        ("ConvertLayout", "cannot make"),
    ],
)
def test_a_bad_pipeline_is_refused(text, says):
    with pytest.raises(InputError, match=says):
        subject(text)


@pytest.mark.parametrize("passes", ["build", "LambdaLift"])
def test_references_recursion_and_tuples(passes):
    assert checked(passes, COUNTER).status in (Status.PASSED, Status.UNCHANGED)


def test_a_lifted_closure_is_read():
    outcome = checked("LambdaLift", CAPTURED)
    assert (outcome.status, outcome.changed) == (Status.PASSED, True)


def test_each_pass_of_a_pipeline_is_checked_and_the_guilty_one_is_blamed():
    text = "def @main(%x: int32, %y: int32) { let %dead = multiply(%x, %y); subtract(%x, %y) }"
    outcome = checked(f"LambdaLift,DeadCodeElimination,{MINE}:swap,build", text)
    assert [step.status for step in outcome.steps][1:] == [Status.PASSED, Status.FAILED]
    assert outcome.guilty == 2
    assert "R.multiply" not in outcome.failure.before.text
    assert "R.subtract(y" in outcome.failure.after.text


@pytest.mark.parametrize("passes", ["Gradient", "Gradient,build"])
def test_a_right_gradient_passes(passes):
    text = "def @main(%n: int32, %x: Tensor[(2), float32], %y: float64) { (tanh(%x), %n, multiply(%y, %y)) }"
    assert checked(passes, text).status is Status.PASSED


def test_the_gradient_of_an_exclusive_cumsum_is_wrong_and_its_script_shows_it():
    failure, scripts = checked("Gradient", CUMSUM).failure, subject("Gradient").scripts
    upstream = failure.upstream
    np.testing.assert_allclose(failure.expected[1][0], [upstream[1] + upstream[2], upstream[2], 0])
    np.testing.assert_allclose(failure.actual[1][0], failure.expected[1][0] + upstream, rtol=1e-5)
    assert "relayspec" not in scripts.reproducer(failure)
    assert shows(scripts.reproducer(failure), failure.kind)
    assert run_script(scripts.reproducer(replace(failure, expected=failure.actual)))[0] == 0


def test_a_variable_escapes_from_a_local_function_and_its_script_shows_it():
    failure = checked("EliminateCommonSubexpr", CAPTURED).failure
    assert failure.kind is Kind.INVALID
    status, output = run_script(subject("EliminateCommonSubexpr").scripts.reproducer(failure))
    assert (status, b"is not defined" in output) == (1, True)


def test_one_bug_has_one_cause_and_another_has_another():
    def cause(passes, text):
        outcome = checked(passes, text)
        return stages_of(subject(passes))[outcome.guilty].grouping.cause(outcome.failure)

    assert cause("Gradient", CUMSUM) != cause("Gradient", "def @main(%x: float32) { full(%x, shape=[2]) }")
    assert cause("Gradient", CUMSUM) == cause("Gradient,build", CUMSUM)
    alone = cause("build", "def @main(%x: Tensor[(2), int32]) { mean(%x) }")
    assert alone == cause("build", "def @main(%x: Tensor[(2), int32]) { add(mean(%x), 1) }")
    assert alone == cause("FoldConstant", "def @main() { mean(full(1, shape=[2])) }")


@pytest.mark.parametrize(
    ("passes", "body"),
    [
        ("Gradient", "erf(%x)"),
        ("Gradient", "if (less(%x, 0f)) { %x } else { exp(%x) }"),
        ("DeadCodeElimination", "match (Some(%x)) { Some(%y) => %y, None => %x }"),
        ("FoldConstant", "if (False) { divide(1, 0) } else { 1 }"),
        ("build", 'nn.conv2d(full(%x, shape=[1, 1, 2, 2]), full(%x, shape=[1, 1, 1, 1]), out_layout="NHWC")'),
    ],
)
def test_a_stated_limit_is_no_finding(passes, body):
    assert checked(passes, f"def @main(%x: float32) {{ {body} }}").status is Status.UNSUPPORTED


def test_an_operator_that_is_not_lowered_for_another_reason_is_no_limit():
    limitations = subject("build").limitations
    failure = checked(f"{MINE}:refuse", "def @main(%x: float32) { nn.relu(exp(%x)) }").failure
    assert (
        limitations.known_limitation(replace(failure, message="CodeGenVM cannot emit R.nn.relu(x)")) is None
    )


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("add_to_subtract", "def @main(%x: float32) { minimum(%x + 1f, 100000f) }", Kind.DIFFERS),
        ("add_to_subtract", "def @main(%x: float32) { (%x + 1f, round(0.5f)) }", Kind.DIFFERS),
        ("add_to_subtract", "def @main(%x: float32) { (%x + 1f, log(0f), 2000000000 * 2) }", Kind.DIFFERS),
        ("saturate", "def @main(%x: Tensor[(8), uint8]) { %x + 255u8 }", Kind.DIFFERS),
        ("exp_to_softplus", "def @main(%x: Tensor[(3), float32]) { exp(%x) }", Kind.DIFFERS),
        ("refuse", "def @main(%x: float32) { exp(%x) }", Kind.CRASH),
    ],
)
def test_a_users_pass_inherits_no_excuse(name, text, kind):
    assert checked(f"{MINE}:{name}", text).failure.kind is kind


@pytest.mark.parametrize("input_too", [False, True])
def test_output_that_cannot_be_read_is_compiled_and_run(monkeypatch, input_too):
    from relayspec.checker.compilers.relax.program import RelaxProgram

    def read(program):
        if program.made_by or (input_too and program.is_generated):
            raise Unsupported("a new operator")
        return reading(program)

    reading = RelaxProgram.module.func
    monkeypatch.setattr(RelaxProgram, "module", property(read))
    text = "def @main(%x: float32, %y: float32) { %x + %y }"
    assert checked(f"{MINE}:commute", text).status is Status.PASSED
    assert checked(f"{MINE}:add_to_subtract", text).failure.kind is Kind.DIFFERS
    monkeypatch.setattr(tvm, "compile", None)
    outcome = checked(f"{MINE}:add_to_subtract", text)
    assert (outcome.status, outcome.internal_error) == (Status.INCONCLUSIVE, True)
    assert "a new operator" in outcome.reason


def test_the_script_of_a_pass_in_any_file_runs_and_confirms_only_if_it_does(tmp_path):
    path = tmp_path / "it's my-pass.py"
    shutil.copy(MINE, path)
    failure = checked(f"{path}:swap", "def @main(%x: int32, %y: int32) { %x - %y }").failure
    script = subject(f"{path}:swap").scripts.reproducer(failure)
    assert shows(script, failure.kind)
    assert not shows(f"import my-pass\n{script}", failure.kind)
    path.write_text("raise SystemExit(1)")
    assert not shows(script, failure.kind)


def test_every_default_subject_is_rebuilt_from_its_description():
    subjects = relax.select(None)
    assert {"relax:Gradient", "relax:LambdaLift", "relax:Gradient,build"} <= {each.name for each in subjects}
    for each in subjects:
        assert [stage.name for stage in stages_of(rebuild(each.description()))] == [
            stage.name for stage in stages_of(each)
        ]


def test_a_whole_pipeline_in_one_description_is_rebuilt_as_its_passes():
    stored = {"kind": "relax", "passes": "FoldConstant,EliminateCommonSubexpr", "exact": False}
    assert check_pipeline(rebuild(stored), parse(CAPTURED), SeededChoices(0)).guilty == 1


KERNEL = """
@T.prim_func(private=True, s_tir=True)
def kernel(X: T.Buffer((1,), "float32"), Y: T.Buffer((1,), "float32")):
    T.evaluate({})
    Y[0] = X[0]

@R.function
def main():
    with R.dataflow():
        y = R.call_tir(Module.kernel, (R.const([1.0], "float32"),), R.Tensor((1,), "float32"))
        R.output(y)
    return y
"""


@pytest.mark.parametrize("passes", ["build", "FoldConstant", f"{MINE}:commute"])
def test_a_stored_module_cannot_make_us_call_outside_code(passes, tmp_path):
    marker = tmp_path / "marker"
    tvm.register_global_func("test.touch", lambda *_: marker.touch() or 0, override=True)
    x = 'x: R.Tensor((), "int32")'
    modules = [
        ir_module(KERNEL.format('T.call_packed("test.touch")')),
        ir_module(KERNEL.format(f'T.call_extern("int32", "creat", "{marker}", 384)')),
        main(x, 'y = R.call_packed("test.touch", x, ty_args=R.Any)', "R.add(x, x)", pure=False),
        main(
            x,
            'y = R.call_py_func("test.touch", (x,), out_ty=R.Tensor((), "int32"))',
            "R.add(x, x)",
            pure=False,
        ),
    ]
    compiler = stages_of(subject(passes))[0].compiler
    for module in modules:
        stored = compiler.restore(relax.programs_of(module)[0].stored)
        check_pipeline(subject(passes), stored, SeededChoices(0))
        with pytest.raises(Unsupported, match="outside function"):
            compiler.compile(stored)
    assert not marker.exists()


def test_a_failure_after_a_change_of_signature_is_minimised(monkeypatch):
    monkeypatch.setattr("relayspec.checker.campaign.failure_tasks._script_problem", run_in_a_fork)
    program = parse("def @main(%x: float32, %y: float32) { tanh(sin(%x) - cos(%y)) }")
    (finding,) = validate(program, f"Gradient,{MINE}:swap", subject="relax", jobs=0, seconds=0).findings
    assert finding.nodes < finding.original_nodes


def test_the_rounding_of_a_sum_under_a_logarithm_is_no_finding():
    text = "def @main(%x: Tensor[(2), float32]) { nn.log_softmax(%x) }"
    assert checked("build", text, np.float32([0, 17.5])).status is Status.PASSED
