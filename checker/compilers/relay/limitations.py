"""The limits that TVM 0.19's source states for its own Relay passes. A user's pass inherits none of them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import Final

import numpy as np

from ....interp import run
from ....interp.leaves import leaves, map_leaves
from ....interp.values import Value
from ....spec.errors import OutOfFuel, TranslationError, Trap
from ....spec.module import Module
from ....spec.operators.choices import SeededChoices
from ...compare.trial import draw_trial
from ...generate.inputs import Style
from ...gradcheck import check_gradient
from ...subjects.compiler import Limitations
from ...subjects.failure import Failure, Kind
from ..undefined import FUEL, fatal_in_constants, undefined_cause
from .exchange import RelayCompiler
from .passes import RelayPass
from .requantising import is_within_a_step

# The errors with which any pass declines a program on purpose (src/relay/analysis/feature.cc).
_DECLINED: Final = re.compile("unsupported feature")

# Those with which a strategy or a kernel in Python declines a call (relay/op/strategy, topi).
_NO_KERNEL: Final = re.compile(
    r"\A\w+Error in (\w+_strategy\w*|\w+: .*(should be|can only|nly support|nsupported))"
)

# Those of the two gradients (higher_order_gradient.cc, first_order_gradient.cc, op/_tensor_grad.py).
_NOT_DIFFERENTIATED: Final = re.compile(
    "input parameters need to be tensor|no polymorphism supported|support polymorphism"
    "|operators with missing gradients|does not have a registered gradient|does not have reverse mode defined"
    "|first-order AD only supports|nsupported input/output type|NotImplementedError"
    r"|unhandled type|[Oo]nly supports? |Cannot set exclude when|tt->fields\.size\(\) > 0"
)


class RelayLimitations(Limitations):
    def __init__(self, definition: RelayPass, compiler: RelayCompiler) -> None:
        self.definition = definition
        self.compiler = compiler

    def known_limitation(self, failure: Failure) -> str | None:
        if self.definition.name.startswith("DynamicToStatic") and _has_invalid_dynamic_call(failure.program):
            return "a dynamic call has operands for which the static one is ill-typed"
        if failure.kind is Kind.INVALID and failure.output and failure.symptom != "changed type":
            raise TranslationError(f"only our type checker refuses TVM's output: {failure.symptom}")
        if failure.output is not None:
            self.compiler.check_round_trip(failure.program, failure.inputs)
        if self.definition.is_users:
            return None
        if failure.kind is Kind.CRASH:
            return self._stated_limit(failure)
        if failure.kind is Kind.GRADIENT:
            return self._gradient_convention(failure)
        if failure.kind is Kind.DIFFERS and self.definition.requantises and is_within_a_step(failure):
            return "integer arithmetic rounds to another step (test_pass_fake_quantization_to_integer.py)"
        folds = self.definition.folds
        cause = undefined_cause(failure, only_constants=folds) if self.definition.evaluates else None
        return cause and f"undefined in TVM: {cause}"

    def _stated_limit(self, failure: Failure) -> str | None:
        message = failure.message
        if _DECLINED.search(message) or (
            self.definition.cotangent_mode and _NOT_DIFFERENTIATED.search(message)
        ):
            return " ".join(message.split())
        if self.definition.evaluates and _NO_KERNEL.search(message):
            return f"TVM has no kernel for a call on constants: {' '.join(message.split())}"
        if self.definition.evaluates and re.search("Divide by zero|SIGFPE|SIGSEGV", message):
            cause = fatal_in_constants(failure.program)
            return cause and f"undefined in TVM: {cause}"
        return None

    def _gradient_convention(self, failure: Failure) -> str | None:
        mode = self.definition.cotangent_mode
        assert mode is not None and failure.output is not None and failure.inputs is not None
        if any(leaf.dtype.kind != "f" for leaf in leaves(failure.expected[0])):
            return "TVM seeds integer and bool results too"
        derived = partial(_with_float_gradients_only, failure.output)
        oracle = partial(check_gradient, cotangent_mode=mode, strict_kinks=False)
        found = oracle(failure.program, derived, failure.inputs, SeededChoices(0))
        return None if found.status == "differs" else "TVM has its own conventions at kinks and for integers"


def _has_invalid_dynamic_call(module: Module) -> bool:
    try:
        run(module, *draw_trial(module, SeededChoices(0), Style.ORDINARY).inputs, fuel=FUEL)
    except (Trap, OutOfFuel) as stop:
        return stop.message.startswith("dyn.")
    return False


def _with_float_gradients_only(derived: Module, inputs: Sequence[Value]) -> Value:
    result, gradients = run(derived, *inputs, fuel=100_000)
    return result, map_leaves(lambda each: each if each.dtype.kind == "f" else np.zeros_like(each), gradients)
