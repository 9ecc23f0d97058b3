"""What a Relax developer does with a pass of their own."""

import pytest

import relayspec as rs
from relayspec.checker.campaign import failure_tasks
from tests.checker.scripts import run_in_a_fork
from tests.relax_scripts import ir_module, main, tvm

rewrites = pytest.importorskip("tests.checker.compilers.relax_rewrites")
relax = tvm.relax

CUBE = 'x: R.Tensor((2, 2, 2), "float32")'
INTEGERS = ", ".join(f'{name}: R.Tensor((8,), "int32")' for name in "abc")

# For each rewrite: the operators to generate, and a module on which only the side condition stops it.
REWRITES = {
    "cancel_transposes": ("permute_dims", CUBE, "R.permute_dims(R.permute_dims(x, [1, 2, 0]), [1, 2, 0])"),
    "drop_times_one": ("multiply", CUBE, 'R.multiply(x, R.const([1, 3], "float32"))'),
    "factor_out": ("add,divide", INTEGERS, "R.add(R.divide(a, c), R.divide(b, c))"),
    "merge_casts": ("R.astype", CUBE, 'R.astype(R.astype(x, "int32"), "float32")'),
    "sum_before_transpose": ("sum,permute_dims", CUBE, "R.sum(R.permute_dims(x), axis=[0])"),
}

# TVM's CSE, which rewrite_call runs, makes main use a variable of the local function.
TRIPS_THE_CLEAN_UP = ir_module("""
@R.function
def main(x: R.Tensor((2, 2), "float32")):
    @R.function
    def local() -> R.Tensor((2, 2), "float32"):
        inner = R.exp(x)
        return inner
    outer = R.exp(x)
    back = R.permute_dims(R.permute_dims(outer))
    out = R.subtract(back, local())
    return out
""")


@pytest.fixture(autouse=True)
def quick_scripts(monkeypatch):
    monkeypatch.setattr(failure_tasks, "_script_problem", run_in_a_fork)


@pytest.mark.parametrize("name", REWRITES)
def test_a_right_rewrite_is_sound_and_its_twin_is_not(name):
    ops, parameters, line = REWRITES[name]
    make, module = getattr(rewrites, name), main(parameters, line)
    rs.assert_sound(make(), programs=25, ops=ops, corpus=module, jobs=0)
    with pytest.raises(AssertionError, match=r"(?s)differs in relax:\w+: .*@R\.function.*after relax:"):
        rs.assert_sound(make(careful=False), programs=1, corpus=module, jobs=0)


def test_a_bug_in_the_clean_up_of_rewrite_call_is_named_as_tvms():
    for make, status in ((rewrites.cancel_transposes, "passed"), (rewrites.factor_out, "unchanged")):
        report = rs.validate(TRIPS_THE_CLEAN_UP, make(), jobs=0, seconds=0)
        assert report.exit_status == 0
        ((found, reason),) = report.total.reasons
        assert found == status and "a bug of TVM's" in reason


def test_a_bug_in_the_clean_up_hides_no_bug_of_the_users():
    (finding,) = rs.validate(TRIPS_THE_CLEAN_UP, rewrites.swap_subtract, jobs=0, seconds=0).findings
    assert (finding.kind, finding.unconfirmed) == ("differs", "")


def test_a_function_of_an_ir_module_is_recognised_and_replays(tmp_path):
    (finding,) = rs.check(
        rewrites.swap_subtract, ops="subtract", max_findings=1, jobs=0, save=tmp_path
    ).findings
    assert finding.guilty == "relax:swap_subtract"
    assert {"report.md", "reproduce.py"} <= {each.name for each in finding.folder.iterdir()}
    (stored,) = rs.load_findings(tmp_path)
    assert rs.replay(stored, rewrites.swap_subtract).status == "reproduced"
    assert rs.replay(stored, lambda module: module).status == "fixed"


def test_exact_holds_a_pass_to_every_bit():
    floats = main(INTEGERS.replace("int32", "float32"), REWRITES["factor_out"][2])
    assert rs.validate(floats, rewrites.factor_out(), jobs=0, seconds=0).exit_status == 0
    (finding,) = rs.validate(floats, rewrites.factor_out(), exact=True, jobs=0).findings
    assert (finding.kind, finding.unconfirmed) == ("differs", "")


def test_each_pass_of_a_sequential_is_a_step_and_each_public_function_a_program():
    module = main(CUBE, "R.exp(x)")
    module["other"] = main(CUBE, REWRITES["merge_casts"][2])["main"].with_attr("global_symbol", "other")
    passes = tvm.transform.Sequential([rewrites.merge_casts(careful=False), relax.transform.LegalizeOps()])
    report = rs.validate(module, passes, jobs=0, seconds=0)
    assert (report.programs, list(report.rows)) == (2, ["relax:MergeCasts", "relax:LegalizeOps"])
    assert "def other" in str(report.findings[0]) and "def main" not in str(report.findings[0])


def test_an_unknown_operator_gets_a_suggestion():
    with pytest.raises(rs.InputError, match="did you mean permute_dims"):
        rs.check(rewrites.factor_out(), ops="permute_dim")
