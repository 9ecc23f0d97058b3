"""Checking passes that make or change kernels and memory."""

import numpy as np
import pytest

import relayspec as rs
from relayspec.checker.properties.pipeline_check import check_pipeline
from relayspec.interp.tir import machine
from relayspec.spec.operators.choices import SeededChoices
from tests.relax_scripts import ir_module, main, tvm

PIPELINE = "LegalizeOps,AnnotateTIROpPattern,FoldConstant,FuseOps,FuseTIR"


def lowered(module, pipeline):
    return tvm.transform.Sequential([getattr(tvm.relax.transform, name)() for name in pipeline.split(",")])(
        module
    )


def checked(module, transform):
    """The status of one pass, or the kind of its failure, which is not minimised."""
    from relayspec.checker.compilers.relax.program import RelaxProgram
    from relayspec.checker.compilers.relax.stages import live_stages

    (stage,) = live_stages(transform)
    outcome = check_pipeline(stage, RelaxProgram(module), SeededChoices(0))
    return str(outcome.failure.kind if outcome.failure else outcome.status)


def test_a_small_imported_network_is_validated_and_a_wrong_index_is_caught():
    torch = pytest.importorskip("torch")
    from tvm.relax.frontend.torch import from_exported_program

    from tests.checker.wrong_kernels import plant_wrong_index

    torch.manual_seed(0)
    nn, example = torch.nn, torch.randn(2, 2, 4, 4)
    model = nn.Sequential(
        nn.Conv2d(2, 3, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(12, 2)
    )
    named = ({0: torch.export.Dim("batch", max=8)},)
    imported = from_exported_program(torch.export.export(model, (example,), dynamic_shapes=named))
    fused = lowered(imported, PIPELINE)
    np.testing.assert_allclose(rs.run(fused, example.numpy())[0], model(example).detach().numpy(), atol=1e-6)
    report = rs.validate(imported, PIPELINE, seconds=0.01, jobs=1)
    assert (report.exit_status, report.total.undecided, report.total.changed) == (0, 0, 5), report
    assert checked(fused, plant_wrong_index) == "differs"


def edited(old, new):
    """A pass that replaces text in a module's script."""

    def edit(module):
        script = module.script()
        return tvm.script.from_source(script.replace(old, new)) if old in script else module

    return edit


@pytest.mark.parametrize(
    "wrong_pass",
    [
        edited("alloc_tensor(storage1,", "alloc_tensor(storage,"),
        edited("R.memory.alloc_storage(R.shape([16])", "R.memory.alloc_storage(R.shape([12])"),
    ],
)
def test_a_wrong_memory_plan_is_a_difference(wrong_pass):
    module = main('x: R.Tensor((4,), "float32")', "a = R.exp(x)", "b = R.sin(x)", "R.subtract(a, b)")
    planned = lowered(
        module, "LegalizeOps,RemovePurityChecking,CallTIRRewrite,StaticPlanBlockMemory,LowerAllocTensor"
    )
    assert checked(planned, wrong_pass) == "differs"


@pytest.mark.parametrize(("step", "verdict"), [(1.5, "passed"), (3.0, "differs")])
def test_an_output_that_is_too_slow_to_interpret_is_compiled(step, verdict, monkeypatch):
    monkeypatch.setattr(machine, "MAX_KERNEL_STEPS", 20)
    slow = ir_module(f"""
@T.prim_func(private=True, s_tir=True)
def count(X: T.Buffer((1,), "float32"), Y: T.Buffer((1,), "float32")):
    Y[0] = T.float32(0)
    while Y[0] < T.float32(100):
        Y[0] = Y[0] + T.float32({step})
    Y[0] = Y[0] * X[0]

@R.function
def main(x: R.Tensor((1,), "float32")):
    y = R.call_tir(Module.count, (x,), R.Tensor((1,), "float32"))
    return y
""")
    module = main('x: R.Tensor((1,), "float32")', 'R.multiply(x, R.const(100.5, "float32"))')
    assert checked(module, lambda _: slow) == verdict


def test_folding_a_kernel_call_on_constants_is_checked():
    module = main('x: R.Tensor((2,), "float32")', 'a = R.negative(R.const([1, 2], "float32"))', "R.add(x, a)")
    assert checked(lowered(module, "LegalizeOps"), tvm.relax.transform.FoldConstant()) == "passed"
