"""The stages of a Relax pipeline: a pass, the gradient of a loss, and compiling."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tvm
import tvm_ffi
from tvm import relax

from ....interp.values import Value
from ....passes.pipeline_text import PassCall
from ....spec.errors import InputError, Unsupported
from ...subjects.compiler import Executable
from ...subjects.failure import Malformed
from ...subjects.pipeline import address_of
from ...subjects.program import Program
from ...subjects.subject import Control, CotangentMode, Description, Runner, Stage, Transformer
from ..undefined import fatal_in_constants, fatal_in_run
from . import loss
from .adapters import ContractRelation
from .causes import ErrorGrouping, KernelGrouping, RuleGrouping
from .contracts import contract_of
from .driver import RelaxCompiler
from .errors import as_failure_of, as_our_failure
from .hints import RelaxHints
from .limitations import INVALID_DRAW, RelaxLimitations
from .names import BUILD, FOLD, GRADIENT, LEGALIZE, PREFIX, REARRANGING
from .outside_calls import require_no_outside_calls
from .passes import Transform, arguments_by_name, builtin_name, call_with, known_name, make_pass, run_pipeline
from .pattern_rewrites import CLEAN_UP, Usage, watching_rewrite_call
from .program import RelaxProgram
from .script import BuildScripts, LossGradientScripts, PassScripts


def named_stage(call: PassCall) -> Stage:
    """The stage for one pass of a pipeline's text."""
    if call.name == BUILD and call.arguments:
        raise InputError(f"{BUILD} takes no arguments")
    if call.name == BUILD:
        return Build()
    if call == PassCall(GRADIENT):
        return LossGradient()
    transform = make_pass(call)
    if call.is_users:
        return RelaxPass(str(call), transform, builtin_name(transform), call)
    return RelaxPass(
        str(call), transform, call.name, call, arguments_by_name(call.name, *call.literal_arguments())
    )


def live_stages(transform: Transform) -> list[Stage]:
    """The stages for a pass or a function of an IRModule. A `Sequential` gives one for each of its passes."""
    return [RelaxPass(*each) for each in _live_passes(transform, in_sequence=False)]


def _live_passes(
    transform: Transform, *, in_sequence: bool
) -> Iterator[tuple[str, Transform, str | None, PassCall | None]]:
    builtin = builtin_name(transform)
    if isinstance(transform, tvm.transform.Sequential) and not builtin:
        for each in transform.passes:
            yield from _live_passes(each, in_sequence=True)
        return
    address = address_of(transform)
    # Only a `Sequential` skips a pass that the context's level or its list of disabled passes rules out.
    runnable = tvm.transform.Sequential([transform], name=_own_name(transform)) if in_sequence else transform
    yield _own_name(transform), runnable, builtin, PassCall(address) if address else None


def recorded_stage(
    name: str,
    before: Any,
    after: Any,
    arguments: tuple[Sequence[Any], Mapping[str, Any]] | None,
    transform: Transform | None,
) -> Stage:
    builtin = known_name(name)
    call = call_with(builtin, *arguments) if builtin and arguments else None
    transform = transform or (make_pass(call) if call else None)
    return RecordedPass(
        before, after, name, transform, builtin, call, arguments and arguments_by_name(builtin, *arguments)
    )


def _own_name(transform: Transform) -> str:
    if isinstance(transform, tvm.transform.Pass):
        return str(transform.info.name)
    return str(getattr(transform, "__name__", type(transform).__name__))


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
        self.limitations = RelaxLimitations(builtin)

    def load(self) -> None:
        """The versions are slow to look up, and every new worker inherits them."""
        self.compiler.versions()

    def description(self) -> Description:
        return {"kind": "relax", "passes": str(self.call or ""), "name": self.label}


class RelaxPass(_RelaxStage, Transformer):
    """One pass, applied to TVM's own module.

    `call` is how a pipeline names it, if one can. `arguments` are those that it was made with, if known.
    """

    def __init__(
        self,
        label: str,
        transform: Transform | None,
        builtin: str | None,
        call: PassCall | None = None,
        arguments: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(label, call, builtin)
        self.transform = transform
        self.identity = None if call and label == str(call) else transform
        names = [
            label,
            call.name.rpartition(":")[2] if call else "",
            _own_name(transform) if transform else "",
        ]
        self.contract = contract_of(builtin, *names)
        self.hints = RelaxHints(builtin, transform, call.arguments if call else "", self.contract.requires)
        self.relation = ContractRelation(self.contract, arguments, transform)
        self.limitations = RelaxLimitations(builtin, self.contract, transform)
        self.grouping = (
            KernelGrouping(on_constants=builtin == FOLD)
            if builtin in (FOLD, LEGALIZE)
            else ErrorGrouping(builtin)
        )
        self.scripts = PassScripts(label, call, builtin, self.relation)
        self._usage = Usage()

    def normalize(self, program: Program) -> Program:
        """A generated program first gets the passes that this one requires. A user's is taken as it is."""
        assert isinstance(program, RelaxProgram)
        if not program.is_generated or not self.contract.requires:
            return program
        with as_our_failure():
            return RelaxProgram(
                run_pipeline(self.contract.requires, program.ir), program.entry, program.operators
            )

    def apply(self, program: Program) -> RelaxProgram:
        assert isinstance(program, RelaxProgram)
        if self.builtin == FOLD:
            _require_harmless_constants(program)
            require_no_outside_calls(program.ir, only_in_kernels=True)
        if self.builtin:
            return self.output(program)
        with watching_rewrite_call(clean_up=True) as self._usage:
            output = self.output(program)
        if self._usage.called and not self._usage.matched and not output.same_ir(program):
            output.only_normalized = _WithoutCleanUp(self).apply(program).same_ir(program)
        return output

    def output(self, program: RelaxProgram) -> RelaxProgram:
        if self.transform is None:
            raise Unsupported("the pass cannot be run again")
        name = self.builtin or self.label
        output = program.output_of(name, _applied(name, self.transform, program.ir))
        # TVM's type inference accepts some calls that we refuse. Compiled, they may write outside a tensor.
        if program.drawn and not output.same_ir(program) and program.drawn.why_unreadable:
            raise Unsupported(INVALID_DRAW)
        return output

    def control(self) -> Control | None:
        return Control(_WithoutCleanUp(self), CLEAN_UP) if self._usage.called else None

    def __reduce__(self) -> Any:
        """TVM's passes cannot be pickled, so one that has a name is made again."""
        if self.call is None:
            raise InputError(
                f"the pass {self.label} cannot be sent to another machine; name it as FILE.py:NAME"
            )
        return named_stage, (self.call,), {"name": self.name, "exact": self.exact}


class RecordedPass(RelaxPass):
    """A pass that has already made `after` of `before`. It runs again only on other modules."""

    def __init__(self, before: Any, after: Any, *identity: Any) -> None:
        super().__init__(*identity)
        self.before, self.after = before, after

    def apply(self, program: Program) -> RelaxProgram:
        assert isinstance(program, RelaxProgram)
        if not tvm_ffi.structural_equal(program.ir, self.before):
            return super().apply(program)
        # It was not watched, so it may have used `rewrite_call`.
        self._usage = Usage(called=self.transform is not None and not self.builtin)
        return program.output_of(self.builtin or self.label, self.after)


class _WithoutCleanUp(Transformer):
    """A user's pass with a `rewrite_call` that only rewrites."""

    def __init__(self, stage: RelaxPass) -> None:
        self.stage = stage
        self.name, self.exact = stage.name, stage.exact
        self.compiler, self.relation = stage.compiler, stage.relation

    def description(self) -> Description:
        return self.stage.description()

    def apply(self, program: Program) -> RelaxProgram:
        assert isinstance(program, RelaxProgram)
        with watching_rewrite_call(clean_up=False) as usage:
            output = self.stage.output(program)
        if not usage.called or usage.matched < self.stage._usage.matched:
            raise Unsupported("the pass does something else without the clean-up of rewrite_call")
        return output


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
