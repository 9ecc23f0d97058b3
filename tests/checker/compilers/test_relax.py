"""The subject for today's TVM, against the real package."""

import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest

from relayspec.checker.compare.equivalence import equivalent
from relayspec.checker.compare.status import Status
from relayspec.checker.compare.trial import Trial
from relayspec.checker.compilers import relax
from relayspec.checker.compilers.relax.stages import Stage, parse_stages
from relayspec.checker.compilers.undefined import undefined_in_constants, undefined_in_run
from relayspec.checker.generate import Options, generate
from relayspec.checker.generate.inputs import draw_inputs
from relayspec.checker.properties.pipeline_check import check_pipeline
from relayspec.checker.subjects.subject import Failure, Kind
from relayspec.frontends.relax import writer_rules as spellings
from relayspec.frontends.relax.mappings import DIFFERENTIATED, OURS
from relayspec.interp import run
from relayspec.spec.errors import InputError, Unsupported
from relayspec.spec.module import Module
from relayspec.spec.operators import OPERATORS
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.operators.drawing import draw_call
from relayspec.spec.syntax import Function, OpCall, Var
from relayspec.spec.text import parse

needs_tvm = pytest.mark.skipif(find_spec("tvm") is None, reason="needs TVM: pip install 'relayspec[tvm]'")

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
    only.load()
    return only


def judged(passes, text, *inputs):
    trials = [Trial(inputs)] if inputs else []
    return check_pipeline(subject(passes), parse(text), SeededChoices(0), trials=trials)


def run_script(text, folder):
    (folder / "reproduce.py").write_text(text)
    return subprocess.run([sys.executable, "reproduce.py"], cwd=folder, capture_output=True, text=True)


def one_call(name, choices, **settings):
    types, attrs = draw_call(OPERATORS[name], choices, **settings)
    params = tuple(Var("x", each) for each in types)
    return Module({"main": Function(params, OpCall(name, params, attrs))})


def test_without_tvm_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(relax, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install .relayspec\[tvm\]"):
        relax.select(None)


def test_importing_the_subject_does_not_import_tvm():
    code = "import sys, relayspec.checker.compilers.relax; sys.exit('tvm' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_pipeline_is_split_outside_its_arguments():
    first, second = parse_stages("TopologicalSort('breadth-first', direction='from-outputs'), a.b:C")
    assert first.parsed_arguments() == (["breadth-first"], {"direction": "from-outputs"})
    assert second == Stage("a.b:C")


@pytest.mark.parametrize("text", ["", "A,,B", "build,A", "Gradient,Gradient", "A(", "A(f())", "build(1)"])
def test_a_bad_pipeline_is_refused(text):
    with pytest.raises(InputError):
        parse_stages(text)


def test_the_table_names_only_operators_and_attributes_of_ours():
    assert DIFFERENTIATED <= spellings.shared_operators() <= set(OPERATORS)
    for name, twin in OURS.items():
        assert set(twin.attrs) <= {each.name for each in OPERATORS[name].attributes}


@pytest.mark.parametrize(
    ("call", "value", "reason"),
    [
        ("add(%x, %x)", np.int32(1 << 30), "overflow"),
        ("add(%x, %x)", np.int32(1 << 29), None),
        ("divide(%x, -1)", np.int32(-(1 << 31)), "overflow"),
        ("mod(%x, -1)", np.int32(-(1 << 31)), "overflow"),
        ("divide(1, %x)", np.int32(0), "division by zero"),
        ('cast(%x, dtype="int8")', np.float32(200), "overflow"),
        ('cast(%x, dtype="int8")', np.float32(-100.5), None),
        ('cast(log(%x), dtype="int32")', np.float32(-1), "NaN"),
        ("round(%x)", np.float32(2.5), "tie"),
        ("round(%x)", np.float32(2.25), None),
    ],
)
def test_what_compiled_code_leaves_undefined(call, value, reason):
    found = undefined_in_run(parse(f"def @main(%x: {value.dtype}) {{ {call} }}"), [np.asarray(value)])
    assert reason in found if reason else found is None


def test_constants_are_undefined_even_where_they_never_run():
    text = "def @main(%x: int32) {{ let %z = (subtract(2, {}), 1); if (False) {{ divide(%x, %z.0) }} else {{ 1 }} }}"
    assert "zero" in undefined_in_constants(parse(text.format(2)))
    assert undefined_in_constants(parse(text.format(1))) is None


@needs_tvm
def test_every_shared_operator_survives_the_round_trip():
    exact, close = subject("DeadCodeElimination"), subject("build")
    for name in sorted(spellings.shared_operators()):
        choices, survived = SeededChoices(name), 0
        for _ in range(14 if OPERATORS[name].attributes else 2):
            module = one_call(name, choices)
            try:
                exact.written(module)
            except Unsupported as refusal:
                assert refusal.message.startswith("Relax has no"), refusal
                continue
            inputs = draw_inputs(module, choices, tame=True)
            (close if name in spellings.REARRANGED else exact).check_round_trip(module, [inputs])
            survived += 1
        assert survived, name


@needs_tvm
def test_generated_programs_survive_the_round_trip_and_their_listing():
    from tvm.script import from_source, ir, tirx
    from tvm.script import relax as script_relax

    from relayspec.checker.compilers.relax import listing
    from relayspec.frontends.relax import from_relax

    dead_code, survived = subject("DeadCodeElimination"), 0
    options = replace(dead_code.restrict(Options()), size=40)
    for seed in range(25):
        choices = SeededChoices(seed)
        # TVMScript's parser takes a recursive local function to be pure.
        module = generate(choices, options.without("references" if seed % 2 else "recursion"))
        try:
            written = dead_code.written(module)
        except Unsupported:
            continue
        dead_code.check_round_trip(module, [draw_inputs(module, choices)])
        names = {"I": ir, "R": script_relax, "T": tirx, "np": np}
        parsed = from_source(listing.listing(written), names)
        back = from_relax(parsed)
        assert equivalent(module, back).status != "differs"
        survived += 1
    assert survived > 18


@needs_tvm
@pytest.mark.parametrize("passes", ["build", "CanonicalizeBindings,DeadCodeElimination", "LambdaLift"])
def test_references_recursion_and_tuples(passes):
    assert judged(passes, COUNTER).status is Status.PASSED


@needs_tvm
def test_a_lifted_closure_is_read_back():
    outcome = judged("LambdaLift", CAPTURED)
    assert (outcome.status, outcome.changed) == (Status.PASSED, True)


@needs_tvm
@pytest.mark.parametrize("passes", ["Gradient", "Gradient,build"])
def test_a_right_gradient_passes(passes):
    text = "def @main(%n: int32, %x: Tensor[(2), float32], %y: float64) { (tanh(%x), %n, multiply(%y, %y)) }"
    assert judged(passes, text).status is Status.PASSED


@needs_tvm
def test_the_gradient_of_an_exclusive_cumsum_is_wrong_and_its_script_shows_it(tmp_path):
    failure = judged("Gradient", CUMSUM).failure
    upstream = failure.upstream
    np.testing.assert_allclose(failure.expected[1][0], [upstream[1] + upstream[2], upstream[2], 0])
    np.testing.assert_allclose(failure.actual[1][0], failure.expected[1][0] + upstream)
    text = subject("Gradient").reproducer(failure)
    assert "relayspec" not in text
    assert run_script(text, tmp_path).returncode == 1
    inclusive = replace(failure, expected=failure.actual)
    assert run_script(subject("Gradient").reproducer(inclusive), tmp_path).returncode == 0


@needs_tvm
def test_a_variable_escapes_from_a_local_function_and_its_script_shows_it(tmp_path):
    failure = judged("EliminateCommonSubexpr", CAPTURED).failure
    assert failure.kind is Kind.INVALID
    done = run_script(subject("EliminateCommonSubexpr").reproducer(failure), tmp_path)
    assert done.returncode == 1
    assert "is not defined" in done.stderr


@needs_tvm
def test_one_bug_has_one_cause_and_another_has_another():
    def cause(passes, text):
        return subject(passes).cause(judged(passes, text).failure)

    within = "def @main(%x: Tensor[(2, 3), float64]) { sin(cumsum(tanh(%x), axis=1, exclusive=True)) }"
    assert cause("Gradient", CUMSUM) == cause("Gradient", within) == cause("Gradient,build", CUMSUM)
    assert cause("Gradient", CUMSUM) != cause("Gradient", "def @main(%x: float32) { full(%x, shape=[2]) }")
    alone = cause("build", "def @main(%x: Tensor[(2), int32]) { mean(%x) }")
    assert alone == cause("build", "def @main(%x: Tensor[(2), int32]) { add(mean(%x), 1) }")
    assert alone == cause("FoldConstant", "def @main() { mean(full(1, shape=[2])) }")


@needs_tvm
@pytest.mark.parametrize(
    ("passes", "body"),
    [
        ("Gradient", "erf(%x)"),
        ("Gradient", "if (less(%x, 0f)) { %x } else { exp(%x) }"),
        ("DeadCodeElimination", "log2(%x)"),
        ("DeadCodeElimination", "match (Some(%x)) { Some(%y) => %y, None => %x }"),
        ("LegalizeOps", "exp(%x)"),
        ("FoldConstant", "if (False) { divide(1, 0) } else { 1 }"),
    ],
)
def test_a_limit_is_no_finding(passes, body):
    assert judged(passes, f"def @main(%x: float32) {{ {body} }}").status is Status.UNSUPPORTED


@needs_tvm
@pytest.mark.parametrize(
    ("body", "given", "actual", "excuse"),
    [
        ("round(%x)", 2.5, 2, "undefined in TVM: round at a tie"),
        ("round(%x)", 2.75, 2, None),
        ("subtract(%x, 1000f)", 1000, 0.001, "the difference is within rounding"),
        ("subtract(%x, 1000f)", 1000, 1, None),
    ],
)
def test_what_excuses_a_difference(body, given, actual, excuse):
    module, inputs = parse(f"def @main(%x: float32) {{ {body} }}"), (np.array(given, "float32"),)
    failure = Failure(
        Kind.DIFFERS, "", module, None, inputs, run(module, *inputs), np.array(actual, "float32")
    )
    assert subject("build").excuse(failure) == excuse


@needs_tvm
def test_a_fault_of_our_translation_is_not_blamed_on_tvm(monkeypatch):
    monkeypatch.setitem(OURS, "sin", replace(OURS["sin"], theirs="cos"))
    outcome = judged("build", "def @main(%x: float32) { sin(%x) }")
    assert outcome.status is Status.INCONCLUSIVE
    assert "round trip" in outcome.reason


@needs_tvm
def test_a_users_pass_is_named_by_its_address(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from tvm import relax\n"
        "@relax.expr_functor.mutator\n"
        "class Swap(relax.PyExprMutator):\n"
        "    def visit_call_(self, call):\n"
        "        return relax.Call(call.op, list(self.visit_expr_post_order(call).args)[::-1])\n"
        "def swap(module):\n"
        "    module['main'] = Swap().visit_expr(module['main'])\n"
        "    return module\n"
    )
    address, text = f"{tmp_path}/mine.py:swap", "def @main(%x: int32, %y: int32) {{ {}(%x, %y) }}"
    assert judged(address, text.format("add")).status is Status.PASSED
    failure = judged(address, text.format("subtract")).failure
    assert failure.kind is Kind.DIFFERS
    assert run_script(subject(address).reproducer(failure), tmp_path).returncode == 1


@needs_tvm
def test_an_unknown_pass_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean FoldConstant"):
        subject("FoldConstants")


@needs_tvm
def test_every_default_subject_is_rebuilt_from_its_description():
    subjects = relax.select(None)
    assert {"relax:Gradient", "relax:LambdaLift", "relax:build"} <= {each.name for each in subjects}
    assert [relax.rebuild(each.description()).name for each in subjects] == [each.name for each in subjects]
