"""`--subject relay`. RELAYSPEC_RELAY_PYTHON names a Python with TVM 0.19, for the tests that need one."""

import os
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest

from relayspec import run
from relayspec.checker.compare.status import Status
from relayspec.checker.compare.trial import Trial
from relayspec.checker.compilers.relay import rebuild, select
from relayspec.checker.compilers.relay.bridge import bridge_to, cause_of
from relayspec.checker.compilers.relay.dialect import for_tvm, without_boolean_sums
from relayspec.checker.compilers.relay.exchange import RelayCompiler
from relayspec.checker.compilers.relay.limitations import RelayLimitations
from relayspec.checker.compilers.relay.passes import find_pass
from relayspec.checker.compilers.relay.script import RelayScripts
from relayspec.checker.generate import Options, example
from relayspec.checker.properties.pipeline_check import check_pipeline
from relayspec.checker.subjects.failure import Failure, Kind
from relayspec.spec.errors import InputError, Unsupported
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.text import parse
from relayspec.spec.typecheck import typecheck

PYTHON = os.environ.get("RELAYSPEC_RELAY_PYTHON", "")
needs_tvm = pytest.mark.skipif(
    not PYTHON, reason="TVM 0.19 has no wheel; build it and set RELAYSPEC_RELAY_PYTHON to its Python"
)


def test_the_dialect():
    module = parse("""
        def @get(%cell.0: ref((int32, int32))) { ref_read(%cell.0).1 }
        def @main(%x) { let %none = Nil; @get(ref((%x, 1)));
            match (%none) { Cons(%h, _) => %h, _ => %x } }""")
    text = for_tvm(module)
    assert "def @get(%cell_0: Ref[(int32, int32)]) -> int32 {\n  (ref_read(%cell_0)).1\n}" in text
    assert "def @main(%x: int32) -> int32 {\n  let %none: List[int32] = Nil;\n  let %v = @get(" in text
    assert "  (match (%none) {\n" in text
    assert typecheck(parse(text)) == typecheck(module)


def test_what_the_dialect_cannot_say_is_unsupported():
    with pytest.raises(Unsupported, match="infinite"):
        for_tvm(parse("clip(1f, a_min=0f, a_max=inff)"))


def test_sums_of_boolean_adjoints():
    module = without_boolean_sums(parse("fn (%p: bool, %x: int32) { (%p + %p, %x + %x) }"))
    assert "(logical_or(%p, %p), add(%x, %x))" in str(module)


def test_the_first_line_of_a_complaint_quotes_no_program():
    error = 'InternalError: Traceback:\n  File "a.cc", line 1\n'
    error += "InternalError: Check failed: n == 0 (1 vs. 0) : %f\nx"
    assert cause_of(error, "") == "InternalError: Check failed: n == 0\n%f x"
    assert cause_of("DiagnosticError: see above", "error: no such type\n --> 1:1") == "no such type"


@pytest.mark.parametrize("python", ["", "/no/such/python", "true"])
def test_without_tvm_it_says_what_is_needed(python):
    with pytest.raises(InputError, match=r"TVM 0\.19 or older"):
        select(None, python=python)


def test_a_tvm_without_relay_is_refused(tmp_path, monkeypatch):
    (tmp_path / "tvm.py").write_text("")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="cannot import name 'relay'"):
        select(None, python=sys.executable)


@pytest.fixture(scope="module")
def subject_for():
    yield lambda name: rebuild({"kind": "relay", "pass": name, "python": PYTHON})
    bridge_to(PYTHON).stop()


def judged(subject, text, *inputs):
    trials = [Trial(tuple(map(np.asarray, inputs)))] if inputs else []
    return check_pipeline(subject, parse(text), SeededChoices(0), trials=trials)


def status_of_script(script, tmp_path):
    (tmp_path / "script.py").write_text(script)
    return subprocess.run([PYTHON, tmp_path / "script.py"], capture_output=True, timeout=120).returncode


@needs_tvm
def test_every_digit_comes_back(subject_for):
    body = "(1.2345678f, -0.123456789012f64, -0f, nn.leaky_relu(%x, alpha=0.123456789f), nanf, 3u8)"
    output = subject_for("ToANormalForm").transform(parse(f"fn (%x: float32) {{ {body} }}"))
    for part in ("1.2345678f", "-0.123456789012f64", "-0f", "alpha=0.123456789f", "nanf", "uint8 3"):
        assert part in str(output)


@needs_tvm
def test_generated_programs_survive_the_round_trip(subject_for):
    subject = subject_for("InferType")
    programs = [example(seed, subject.hints.restrict(Options())) for seed in range(20)]
    survivors = 0
    for program in programs:
        with suppress(Unsupported):
            subject.compiler.check_round_trip(program, None)
            survivors += 1
    assert survivors >= 16


DENSE = "nn.dense(%x, ones(shape=[2, 2], dtype=float32))"
QUANTISED = "qnn.dequantize(cast(%x, dtype=int8), 0.3f, 1)"


@needs_tvm
@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("SimplifyExpr", "transpose(transpose(%x))"),
        ("FoldScaleAxis", "nn.dense(%x, %x) * sum(%x, axis=[0])"),
        ("CombineParallelDense", f"({DENSE}, {DENSE}, {DENSE})"),
        ("DynamicToStatic", "dyn.tile(%x, shape_of(%x, dtype=int32))"),
        ("FakeQuantizationToInteger", f"qnn.quantize(nn.relu({QUANTISED}), 0.7f, 2, out_dtype=int8)"),
    ],
)
def test_a_pass_changes_only_the_program_that_has_its_pattern(subject_for, name, body):
    statuses = [
        judged(subject_for(name), f"fn (%x: Tensor[(2, 2), float32]) {{ {each} }}").status
        for each in (body, "exp(%x)")
    ]
    assert statuses == [Status.PASSED, Status.UNCHANGED]


@pytest.mark.parametrize(("size", "is_excused"), [(2, True), (1, False)])
def test_an_invalid_dynamic_call_excuses_a_crash(size, is_excused):
    module = parse(f"fn (%x: int8) {{ dyn.reshape(%x, expand_dims({size}, axis=0)) }}")
    limitations = RelayLimitations(find_pass("DynamicToStatic", ["DynamicToStatic"]), Stub(sys.executable))
    assert bool(limitations.known_limitation(Failure(Kind.CRASH, "no", module))) == is_excused


@pytest.mark.parametrize(("steps", "is_excused"), [(1, True), (30, False)])
def test_requantising_may_move_a_result_by_a_step(steps, is_excused):
    module = parse("fn (%x: int8) { qnn.quantize(qnn.dequantize(%x, 0.3f, 1), 0.7f, 2, out_dtype=int8) }")
    inputs = (np.array(40, "int8"),)
    expected = run(module, *inputs)
    failure = Failure(Kind.DIFFERS, "", module, module, inputs, expected, np.array(expected + steps))
    name = "FakeQuantizationToInteger"
    limitations = RelayLimitations(find_pass(name, [name]), Stub(sys.executable))
    assert bool(limitations.known_limitation(failure)) == is_excused


@needs_tvm
@pytest.mark.parametrize("name", ["gradient", "FirstOrderGradient"])
def test_each_gradient_mode_has_its_own_seed(subject_for, name):
    assert judged(subject_for(name), "fn (%x: float32) { (%x * %x, exp(%x)) }").status is Status.PASSED


@needs_tvm
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("FirstOrderGradient", "fn (%x: float32) { let %y = %x; %y }"),
        ("gradient", "fn (%x: (float32,)) { %x.0 }"),
        ("DeadCodeElimination", "ref(1)"),
    ],
)
def test_documented_limits_are_no_findings(subject_for, name, text):
    assert judged(subject_for(name), text).status is Status.UNSUPPORTED


@needs_tvm
def test_another_choice_at_a_kink_is_no_finding(subject_for):
    text = "fn (%x: float32, %y: float32) { maximum(%x, %y) }"
    outcome = judged(subject_for("FirstOrderGradient"), text, np.float32(1), np.float32(1))
    assert outcome.status is Status.UNSUPPORTED


@needs_tvm
def test_a_pipeline_blames_the_guilty_pass():
    (pipeline,) = select("gradient, ToANormalForm, ToGraphNormalForm", python=PYTHON)
    outcome = judged(pipeline, "fn (%x: float32) { %x * %x }", np.float32(3))
    assert (outcome.failure.kind, outcome.guilty) == (Kind.DIFFERS, 2)


@needs_tvm
def test_a_script_shows_the_bug_and_only_the_bug(subject_for, tmp_path):
    subject = subject_for("ToGraphNormalForm")
    failure = judged(
        subject, "fn (%r0: int32) { let %r = ref(%r0); ref_write(%r, %r0 + 1); ref_read(%r) }"
    ).failure
    assert failure.kind is Kind.DIFFERS
    script = subject.scripts.reproducer(failure)
    assert status_of_script(script, tmp_path) == 1
    assert (
        status_of_script(script.replace("transform.ToGraphNormalForm", "transform.InferType"), tmp_path) == 0
    )


@needs_tvm
def test_a_segfault_is_a_finding_and_the_worker_goes_on(subject_for, tmp_path):
    (tmp_path / "mine.py").write_text("import os\ndef die(mod): os.kill(os.getpid(), 11)\n")
    subject = subject_for(f"{tmp_path}/mine.py:die")
    failure = judged(subject, "1").failure
    assert (failure.kind, failure.message) == (Kind.CRASH, "TVM died of SIGSEGV")
    assert status_of_script(subject.scripts.reproducer(failure), tmp_path) == 1
    assert judged(subject_for("ToANormalForm"), "1 + 2").status is Status.PASSED


@needs_tvm
@pytest.mark.parametrize(
    ("name", "says"),
    [("DeadCodeElimnation", "did you mean `DeadCodeElimination`"), ("ConvertLayout", "cannot make")],
)
def test_a_bad_pass_is_bad_usage(subject_for, name, says):
    with pytest.raises(InputError, match=says):
        subject_for(name).check_that_it_can_be_made()


class Stub(RelayCompiler):
    """Stands in for a TVM whose round trip is faithful."""

    def versions(self):
        return {"tvm": "0.19.0"}

    def check_round_trip(self, source, inputs):
        pass


@pytest.mark.parametrize(
    ("name", "message", "is_limit"),
    [
        ("gradient", "no polymorphism supported", True),
        ("ToANormalForm", "Only supports NCHW", False),
        ("mine.py:gradient", "no polymorphism supported", False),
        ("mine.py:f", "unsupported feature", False),
    ],
)
def test_a_limit_excuses_only_the_pass_that_states_it(name, message, is_limit):
    limitations = RelayLimitations(find_pass(name, []), Stub(sys.executable))
    assert bool(limitations.known_limitation(Failure(Kind.CRASH, message, parse("1")))) == is_limit


@pytest.mark.parametrize(
    ("text", "is_excused"), [("2000000000 + 2000000000", True), ("200u8 + 200u8", False)]
)
def test_folding_is_compared_where_integers_wrap(text, is_excused):
    module = parse(text)
    expected = run(module)
    failure = Failure(Kind.DIFFERS, "", module, module, (), expected, np.zeros_like(expected))
    limitations = RelayLimitations(find_pass("FoldConstant", []), Stub(sys.executable))
    assert bool(limitations.known_limitation(failure)) == is_excused


@pytest.mark.parametrize("kind", [Kind.DIFFERS, Kind.CRASH, Kind.INVALID])
def test_the_script_of_a_pass_in_any_file_is_python(kind):
    module, one = parse("fn (%x: float32) { %x }"), np.array(1, "float32")
    failure = Failure(kind, "", module, module, (one,), one, one + 1, tolerance=np.array(1e-6))
    scripts = RelayScripts(find_pass("it's my-pass.py:f", []), Stub(sys.executable))
    assert "my-pass.py" in scripts.reproducer(failure)
    compile(scripts.reproducer(failure), "reproduce.py", "exec")
