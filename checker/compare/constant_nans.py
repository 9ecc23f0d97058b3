"""NaNs that no input can change. One run shows all there is to know about those, so it counts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...interp.entry import main_arguments
from ...interp.evaluator import Evaluator
from ...interp.leaves import leaves, parts
from ...interp.observation import has_plain_interface
from ...interp.values import Data, Value
from ...spec.module import MAIN, Module
from ...spec.syntax import OpCall, Pattern, Var
from .perturb import is_float
from .trial import Trial


def has_only_constant_nans(module: Module, trial: Trial, fuel: int) -> bool:
    """Whether each tensor of the result that holds a NaN is the same on every input. @main must return."""
    if not has_plain_interface(module):
        return False
    tracker = _InputTracker(module, fuel)
    args = main_arguments(tracker, trial.inputs)
    tracker.mark(tuple(args))
    result = leaves(tracker.call(tracker.global_value(MAIN), args))
    with_nans = [each for each in result if is_float(each) and np.isnan(each).any()]
    return not tracker.has_branched and not any(id(each) in tracker.varying for each in with_nans)


class _InputTracker(Evaluator):
    """Knows which values were computed from the inputs, and whether one of them has chosen a branch."""

    def __init__(self, module: Module, fuel: int) -> None:
        super().__init__(module, fuel)
        self.varying: dict[int, Value] = {}
        self.has_branched = False

    def mark(self, value: Value) -> None:
        self.varying.update((id(each), each) for each in parts(value))

    def apply_operator(self, node: OpCall, operands: Sequence[Value]) -> Value:
        result = super().apply_operator(node, operands)
        if any(id(each) in self.varying for each in leaves(tuple(operands))):
            self.mark(result)
        return result

    def decide(self, condition: Value) -> bool:
        self.has_branched |= id(condition) in self.varying
        return super().decide(condition)

    def matches(self, pattern: Pattern, value: Value, bindings: dict[Var, Value]) -> bool:
        self.has_branched |= isinstance(value, Data) and id(value) in self.varying
        return super().matches(pattern, value, bindings)
