"""The stages of a Relax pipeline: a pass, the gradient of a loss, and compiling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tvm
from tvm import relax

from ....interp.values import Value
from ....passes.pipeline_text import PassCall
from ....spec.errors import InputError, Unsupported
from ...subjects.compiler import Executable
from ...subjects.failure import Malformed
from ...subjects.program import Program
from ...subjects.subject import CotangentMode, Description, Runner, Stage, Transformer
from ..undefined import fatal_in_constants, fatal_in_run
from . import loss
from .causes import ErrorGrouping, KernelGrouping, RuleGrouping
from .driver import RelaxCompiler
from .errors import as_failure_of
from .hints import RelaxHints
from .limitations import RelaxLimitations
from .names import BUILD, FOLD, GRADIENT, PREFIX, REARRANGING
from .passes import Transform, make_pass
from .program import RelaxProgram
from .script import BuildScripts, LossGradientScripts, PassScripts


def named_stage(call: PassCall) -> Stage:
    if call.name == BUILD and call.arguments:
        raise InputError(f"{BUILD} takes no arguments")
    if call.name == BUILD:
        return Build()
    return (
        LossGradient()
        if call == PassCall(GRADIENT)
        else RelaxPass(str(call), call, make_pass(call), None if call.is_users else call.name)
    )


class _RelaxStage(Stage):
    """`builtin` is the name of one of TVM's own passes, or None for a user's."""

    compiler = RelaxCompiler()

    def __init__(self, label: str, call: PassCall | None, builtin: str | None) -> None:
        self.name = PREFIX + label
        self.label = label
        self.call = call
        self.builtin = builtin
        self.exact = builtin in REARRANGING
        self.hints = RelaxHints(builtin)
        if builtin:
            self.limitations = RelaxLimitations(builtin)

    def description(self) -> Description:
        return {"kind": "relax", "passes": str(self.call or ""), "name": self.label}


class RelaxPass(_RelaxStage, Transformer):
    """One pass, applied to TVM's own module. `call` is how a pipeline names it, if one can."""

    def __init__(self, label: str, call: PassCall | None, transform: Transform, builtin: str | None) -> None:
        super().__init__(label, call, builtin)
        self.transform = transform
        self.grouping = KernelGrouping(on_constants=True) if builtin == FOLD else ErrorGrouping()
        self.scripts = PassScripts(label, call)

    def apply(self, program: Program) -> RelaxProgram:
        assert isinstance(program, RelaxProgram)
        if self.builtin == FOLD:
            _require_harmless_constants(program)
        name = self.builtin or self.label
        return program.output_of(name, _applied(name, self.transform, program.ir))


class LossGradient(_RelaxStage, Transformer):
    """`Gradient`, of the sum of the result times an upstream gradient."""

    cotangent_mode = CotangentMode.PARAMETER
    relation = loss.LossGradient()
    grouping = RuleGrouping()
    scripts = LossGradientScripts()

    def __init__(self) -> None:
        super().__init__(GRADIENT, PassCall(GRADIENT), GRADIENT)

    def apply(self, program: Program) -> RelaxProgram:
        assert isinstance(program, RelaxProgram)
        module = loss.with_loss(program)
        params = [module[program.entry].params[at] for at in loss.differentiated(program.module)]
        output = _applied(GRADIENT, relax.transform.Gradient(program.entry, params), module)
        return program.output_of(GRADIENT, output, program.entry + loss.ADJOINT_SUFFIX)


class Build(_RelaxStage, Runner):
    """`tvm.compile` with the default pipeline, and TVM's virtual machine."""

    grouping = KernelGrouping(on_constants=False)
    scripts = BuildScripts()

    def __init__(self) -> None:
        super().__init__(BUILD, PassCall(BUILD), BUILD)

    def compile(self, program: Program) -> Executable:
        _require_harmless_constants(program)
        compiled = self.compiler.compile(program)

        def run(args: Sequence[Value]) -> Value:
            if not program.why_unreadable and (cause := fatal_in_run(program.module, args)):
                raise Unsupported(f"undefined in TVM: {cause}")
            return compiled(args)

        return run


def _applied(name: str, transform: Transform, module: Any) -> Any:
    with as_failure_of(name):
        # A pass written in Python may well change the module that it is given.
        output = transform(module.clone())
    if not isinstance(output, tvm.IRModule):
        raise Malformed(f"{name} returned a {type(output).__name__}, not an IRModule")
    return output


def _require_harmless_constants(program: Program) -> None:
    """A process that TVM kills leaves no failure to excuse, so this limit is checked beforehand."""
    if cause := fatal_in_constants(program.module_or_empty):
        raise Unsupported(f"undefined in TVM: {cause}")
