"""A pipeline of Relax passes under test: read back and interpreted, or compiled and run."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from typing import Any, Final

from ....frontends.relax import from_relax, to_relax
from ....frontends.relax.mappings import DIFFERENTIATED
from ....frontends.relax.writer_rules import REARRANGED, shared_operators
from ....interp import run
from ....interp.comparison import first_difference
from ....interp.observation import is_plain
from ....interp.values import Value
from ....spec.errors import OutOfFuel, Trap, Unsupported
from ....spec.module import MAIN, Module
from ....spec.operators.choices import SeededChoices
from ....spec.syntax import Function, walk
from ....spec.typecheck import typecheck
from ...compare.trial import Trial
from ...generate import Options
from ...generate.inputs import draw_inputs
from ...properties.pipeline_check import CheckSettings, check_pipeline
from ...subjects.subject import (
    CotangentMode,
    Description,
    Failure,
    Runner,
    Subject,
    Transformer,
    TranslationError,
)
from ..single_calls import calls_alone
from ..undefined import is_rounding, undefined_in_constants, undefined_in_run
from . import loss
from .causes import dtype_key, error_key, kernel_key, rule_key
from .errors import ours
from .stages import BUILD, FOLD, GRADIENT, REARRANGING, Stage

_NOT_TRANSLATED: Final = (
    "data",
    "polymorphism",
    "dynamic",
    "checkpoint",
    "ladders",
    "main_references",
    "main_functions",
)
_NOT_DIFFERENTIATED: Final = ("if", "references", "closures", "globals", "recursion")

# A compiler spends its time on kernels, so programs for it are small and mostly straight.
_COMPILED_SIZE: Final = 16
_COMPILED_PROFILES: Final = (*["operators"] * 6, "general", "effects", "functions", "algebra")
_INPUTS_FOR_AN_EXCUSE: Final = 4


class RelaxSubject(Subject):
    outside = True
    patience = 30.0

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages = tuple(stages)
        self.passes = ",".join(map(str, stages))
        self.name = f"relax:{self.passes}"
        self.names = {stage.name for stage in stages}
        self.exact = self.names <= set(REARRANGING)
        self.cotangent_mode = CotangentMode.PARAMETER if GRADIENT in self.names else None
        self.compiles = bool(self.names & {BUILD, FOLD})
        self.weight = 12.0 if self.names == {BUILD} else 1.0 if self.exact else 3.0

    def description(self) -> Description:
        return {"kind": "relax", "passes": self.passes}

    def versions(self) -> Mapping[str, str]:
        found = metadata.packages_distributions()
        return {name: metadata.version(name) for each in ("tvm", "tvm_ffi") for name in found.get(each, ())}

    def load(self) -> None:
        # Or TVM downloads tuning logs, builds an add-on for PyTorch, and starts a thread per core.
        os.environ["TOPHUB_LOCATION"] = "NONE"
        os.environ.setdefault("TVM_FFI_DISABLE_TORCH_C_DLPACK", "1")
        os.environ.setdefault("TVM_NUM_THREADS", "1")
        from . import driver

        driver.prepare(self.stages)

    def restrict(self, options: Options) -> Options:
        return _restricted(options, self.names, exact=self.exact)

    def written(self, module: Module) -> Any:
        from . import driver

        if not all(is_plain(module, each) for each in typecheck(module).parts):
            raise Unsupported("functions and references cannot be passed to or from a Relax module")
        if self.compiles and (reason := undefined_in_constants(module)):
            raise Unsupported(f"undefined in TVM: {reason}")
        with ours():
            written = to_relax(loss.with_loss(module) if self.cotangent_mode else module)
        driver.require_well_formed(written)
        return written

    def after_passes(self, source: Module, written: Any) -> Any:
        from . import driver

        module = written
        for stage in self.stages:
            if stage.name == GRADIENT:
                module = driver.differentiate(module, loss.differentiated(source))
            elif stage.name != BUILD:
                module = driver.apply(stage.name, driver.make_pass(stage), module)
        return module

    def excuse(self, failure: Failure) -> str | None:
        """Nothing is blamed on TVM before the program has been to Relax and back unharmed."""
        program, choices = failure.program, SeededChoices(0)
        drawn = (draw_inputs(program, choices, tame=True) for _ in range(_INPUTS_FOR_AN_EXCUSE))
        trials = list(drawn) if failure.inputs is None else [failure.inputs]
        if all(_outcome(program, inputs) is None for inputs in trials):
            return "the source does not return"
        if not self.exact:
            reasons = [undefined_in_run(program, inputs) for inputs in trials]
            if reason := reasons[0] if all(reasons) else undefined_in_constants(program):
                return f"undefined in TVM: {reason}"
            if is_rounding(failure):
                return "the difference is within rounding"
        self.check_round_trip(program, trials)
        return None

    def check_round_trip(self, program: Module, trials: Iterable[Sequence[Value]]) -> None:
        with ours():
            back = from_relax(to_relax(program), operators=program.operators)
        if typecheck(back) != typecheck(program):
            raise TranslationError("the round trip through Relax changes the type")
        for inputs in trials:
            expected = _outcome(program, inputs)
            if expected is not None and first_difference(expected, _outcome(back, inputs), exact=self.exact):
                raise TranslationError("the round trip through Relax changes the result")

    def narrow(self, failure: Failure) -> Iterable[tuple[Module, tuple[Value, ...]]]:
        if self.exact:
            return ()
        return calls_alone(failure.program, failure.inputs, on_constants=self.names == {FOLD})

    def cause(self, failure: Failure) -> str | None:
        if self.names == {GRADIENT}:
            return rule_key(self.failure_of_a_rule(failure) or failure)
        if self.names == {GRADIENT, BUILD} and (earlier := self.failure_of_a_rule(failure)):
            return rule_key(earlier)
        if not self.names <= {GRADIENT, FOLD, BUILD}:
            return error_key(failure)
        call = self.call_of_another_type(failure)
        return dtype_key(call) if call else kernel_key(failure)

    def call_of_another_type(self, failure: Failure) -> Module | None:
        """A kernel of the wrong dtype breaks whatever comes next, each time with another error."""
        from . import driver

        for program, _ in calls_alone(failure.program, failure.inputs, on_constants=False):
            with suppress(Unsupported):
                if driver.legalizing_changes_type(to_relax(program)):
                    return program
        return None

    def failure_of_a_rule(self, failure: Failure) -> Failure | None:
        """What a wrong rule goes on to break depends on the calls around it. Finding the rule is cheap."""
        gradient = ReadBack([Stage(GRADIENT)])
        whole = [(failure.program, failure.inputs)] if self.compiles else []
        for program, inputs in (*self.narrow(failure), *whole):
            trials = [] if inputs is None else [Trial(inputs)]
            if found := check_pipeline(
                gradient, program, SeededChoices(0), trials=trials, effort=CheckSettings(inputs=2)
            ).failure:
                return found
        return None

    def reproducer(self, failure: Failure) -> str:
        from .script import script

        program = failure.program
        wrt = loss.differentiated(program) if self.cotangent_mode else []
        return script(failure, self.stages, self.written(program), wrt, lift=_has_local_functions(program))


class ReadBack(RelaxSubject, Transformer):
    def transform(self, module: Module) -> Module:
        from . import driver

        written = self.written(module)
        output = self.after_passes(module, written)
        if driver.are_alike(output, written):
            return module
        with ours():
            result = from_relax(
                output, loss.ADJOINT if self.cotangent_mode else MAIN, operators=module.operators
            )
            return loss.unpack_module(module, result) if self.cotangent_mode else result


class Compiled(RelaxSubject, Runner):
    def compile(self, module: Module) -> Callable[[Sequence[Value]], Value]:
        from . import driver

        output = self.after_passes(module, self.written(module))
        entry = loss.ADJOINT if self.cotangent_mode else MAIN
        compiled = driver.build(output, entry, lift=_has_local_functions(module))
        return (lambda args: loss.unpack_value(module, compiled(args))) if self.cotangent_mode else compiled


def _restricted(options: Options, names: set[str], *, exact: bool) -> Options:
    operators = shared_operators() - (REARRANGED if exact else set())
    options = options.without(*_NOT_TRANSLATED)
    if GRADIENT in names:
        operators, options = operators & DIFFERENTIATED, options.without(*_NOT_DIFFERENTIATED)
    if names & {GRADIENT, FOLD, BUILD}:
        profiles = (
            ("constants",) if names == {FOLD} else ("operators",) if GRADIENT in names else _COMPILED_PROFILES
        )
        options = replace(options, size=min(options.size, _COMPILED_SIZE), profiles=profiles)
    return options.within(operators=operators)


def _has_local_functions(module: Module) -> bool:
    return any(isinstance(node, Function) for each in module.functions.values() for node in walk(each.body))


def _outcome(module: Module, inputs: Sequence[Value]) -> Value | None:
    try:
        return run(module, *inputs, fuel=CheckSettings().fuel)
    except (Trap, OutOfFuel):
        return None
