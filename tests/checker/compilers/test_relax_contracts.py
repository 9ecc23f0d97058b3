"""Passes that mean to change something are compared through their contracts, and a wrong one is caught."""

from pathlib import Path

import numpy as np
import pytest

import relayspec as rs
from relayspec.checker.campaign.targets import recorded_application
from relayspec.checker.compilers.relax import contracts
from relayspec.checker.properties.pipeline_check import check_pipeline
from relayspec.spec.operators.choices import SeededChoices
from tests.checker.scripts import shows
from tests.relax_scripts import ir_module, tvm

# isort: split
# The import above skips this file if TVM is not installed.
from tests.checker.compilers.relax_passes import add_to_subtract

relax = tvm.relax

WEIGHTS = ir_module("""
@R.function
def main(x: R.Tensor(("n", 3), "float32"), w: R.Tensor((2, 3), "float32"), b: R.Tensor((2,), "float32")):
    R.func_attr({"num_input": 1})
    with R.dataflow():
        out = R.add(R.matmul(x, R.permute_dims(w)), R.add(b, R.const(1.0)))
        R.output(out)
    return out
""")
LOSS = ir_module("""
@R.function
def main(x: R.Tensor((3,), "float32"), y: R.Tensor((3,), "float32")):
    with R.dataflow():
        z = R.add(R.multiply(x, x), R.multiply(x, y))
        loss = R.sum(z)
        R.output(z, loss)
    return z, loss
""")
NORM = ir_module("""
@R.function
def main(x: R.Tensor((4, 2), "float32"), g: R.Tensor((2,), "float32"), m: R.Tensor((2,), "float32")):
    with R.dataflow():
        out = R.add(R.nn.batch_norm(x, g, g, m, R.exp(m), axis=1)[0], x)
        R.output(out)
    return out
""")
BIAS = np.array([1, 2], "float32")

APPLICATIONS = [
    (WEIGHTS, "BundleModelParams", ()),
    (WEIGHTS, "LiftTransformParams", ()),
    (WEIGHTS, "LiftTransformParams", (True,)),
    (WEIGHTS, "BindParams", ("main", {"b": BIAS})),
    (WEIGHTS, "BindSymbolicVars", ({"n": 4},)),
    (WEIGHTS, "LazyGetInput", ()),
    (relax.transform.ToNonDataflow()(LOSS), "LazySetOutput", ()),
    (WEIGHTS, "ToMixedPrecision", ()),
    (relax.transform.BindSymbolicVars({"n": 2})(WEIGHTS), "ToMixedPrecision", ("float32", ["w"])),
    (LOSS, "Gradient", ("main", None, 1)),
    (LOSS, "Gradient", ("main", LOSS["main"].params[1], 1)),
    (NORM, "DecomposeOpsForInference", ()),
    (NORM, "DecomposeOpsForTraining", ()),
]


def checked(name, before, after, arguments=None, transform=None):
    ((stage, program),) = recorded_application(name, before, after, arguments, transform)
    return stage, check_pipeline(stage, program, SeededChoices(0))


@pytest.mark.parametrize(("module", "name", "args"), APPLICATIONS, ids=[each[1] for each in APPLICATIONS])
def test_tvms_pass_keeps_its_contract_and_a_wrong_one_does_not(module, name, args):
    the_pass = getattr(relax.transform, name)(*args)
    _, right = checked(name, module, the_pass(module), (args, {}))
    assert right.status in ("passed", "proved"), right.failure.message if right.failure else right.reason
    wrong_input = add_to_subtract(module.clone())
    if name == "Gradient" and args[1] is not None:
        the_pass = relax.transform.Gradient("main", wrong_input["main"].params[1], 1)
    _, wrong = checked(name, module, the_pass(wrong_input), (args, {}))
    assert wrong.failure.kind in ("differs", "gradient")


def test_the_script_of_a_broken_contract_shows_it():
    wrong = relax.transform.BundleModelParams()(add_to_subtract(WEIGHTS.clone()))
    stage, outcome = checked("BundleModelParams", WEIGHTS, wrong)
    assert shows(stage.scripts.reproducer(outcome.failure), outcome.failure.kind)


def test_binding_another_value_or_size_is_caught():
    after = relax.transform.BindParams("main", {"b": BIAS + 1})(WEIGHTS)
    assert checked("BindParams", WEIGHTS, after, (("main", {"b": BIAS}), {}))[1].failure.kind == "differs"
    after = relax.transform.BindSymbolicVars({"n": 5})(WEIGHTS)
    assert checked("BindSymbolicVars", WEIGHTS, after, (({"n": 4},), {}))[1].failure.kind == "invalid"


def test_values_that_a_live_pass_binds_are_found_out():
    assert (
        rs.validate(WEIGHTS, relax.transform.BindParams("main", {"b": BIAS}), jobs=0, seconds=0).exit_status
        == 0
    )


def test_a_users_pass_is_held_to_the_contract_that_it_declares(monkeypatch):
    monkeypatch.setattr(contracts, "_declared", {})

    def reverse_parameters(module):
        old = module["main"]
        module["main"] = relax.Function(list(old.params)[::-1], old.body, old.ret_ty, True, old.attrs)
        return module

    def kinds():
        return [each.kind for each in rs.validate(LOSS, reverse_parameters, jobs=0, seconds=0).findings]

    monkeypatch.setattr("relayspec.checker.campaign.failure_tasks._script_problem", lambda *_: "")
    assert kinds() == ["differs"]
    rs.declare_contract("reverse_parameters", rs.Contract(call=lambda new, *params: new(*params[::-1])))
    assert kinds() == []
    rs.declare_contract("reverse_parameters", rs.Contract(signature="bundles_weights", precision="float16"))
    assert kinds() == ["differs"]


def test_a_pass_that_needs_another_first_is_excused_only_for_that():
    lowered = relax.transform.LegalizeOps()(LOSS)
    (row,) = rs.validate(lowered, "CallTIRRewrite", jobs=0, seconds=0).rows.values()
    assert list(row.reasons) == [("unsupported", "it needs ToNonDataflow,RemovePurityChecking first")]
    assert (
        rs.validate(
            lowered, "ToNonDataflow,RemovePurityChecking,CallTIRRewrite", jobs=0, seconds=0
        ).exit_status
        == 0
    )


@pytest.mark.parametrize(
    "fields", [{"signature": "any"}, {"precision": "int8"}, {"mode": "eval"}, {"call": 1}, {"requires": "A("}]
)
def test_a_bad_contract_is_refused(fields):
    with pytest.raises(rs.InputError):
        rs.Contract(**fields)


def test_only_a_contract_lets_a_pass_round_to_a_narrower_float(monkeypatch):
    monkeypatch.setattr(contracts, "_declared", {})
    after = relax.transform.ToMixedPrecision()(WEIGHTS)
    assert checked("Mine", WEIGHTS, after)[1].failure.kind == "differs"
    rs.declare_contract("Mine", rs.Contract(precision="float16"))
    assert checked("Mine", WEIGHTS, after)[1].status == "passed"


def test_the_manual_shows_the_table_of_contracts():
    page = (Path(__file__).parents[3] / "docs" / "contracts.md").read_text()
    for names, contract in contracts.TVM_CONTRACTS.items():
        fields = [
            f'`{key}="{value}"`'
            for key, value in vars(contract).items()
            if value != getattr(rs.Contract(), key)
        ]
        assert f"| {', '.join(f'`{name}`' for name in names)} | {', '.join(fields)} |" in page
