"""Partial evaluation."""

from __future__ import annotations

from itertools import pairwise

from ...spec.module import Module
from ...spec.syntax import Projection, RefNew, RefRead, RefWrite, Tuple
from ..def_use import DefUse
from ..definition import Pass
from ..effects import WRITE, Effects
from ..fold import unfolded_constant
from ..restore import restore_analysed
from ..typed_anf import lower
from .evaluator import PartialEvaluator


def partially_evaluate(module: Module, evaluator_class: type[PartialEvaluator] = PartialEvaluator) -> Module:
    evaluator = evaluator_class(lower(module), module.typing.hides_sizes)
    residual = evaluator.result()
    if not evaluator.changed:
        return module
    effects = Effects(DefUse(residual))
    # Evaluation can take the last write out of a callee, and then the store was forgotten needlessly.
    for _ in range(len(evaluator.writing_calls)):
        if not _some_call_no_longer_writes(effects, evaluator):
            break
        evaluator = evaluator_class(effects.module, evaluator.hides_sizes)
        evaluator.policy.stop_unfolding()
        effects = Effects(DefUse(evaluator.result()))
    return restore_analysed(effects)


def _some_call_no_longer_writes(effects: Effects, evaluator: PartialEvaluator) -> bool:
    calls = (value for var, value in effects.def_use.bindings() if var in evaluator.writing_calls)
    return any(not effects.of(call) & WRITE for call in calls)


def check_evaluated(module: Module) -> str | None:
    """A message if code remains that partial evaluation removes even without unfolding any call."""
    def_use = DefUse(lower(module))
    for _, value in def_use.bindings():
        if isinstance(value, Projection) and isinstance(def_use.values.get(value.operand), Tuple):
            return "a projection of a known tuple remains"
    for block in def_use.blocks:
        for (var, first), (_, second) in pairwise(block.bindings):
            just_set = (
                var if isinstance(first, RefNew) else first.ref if isinstance(first, RefWrite) else None
            )
            if isinstance(second, RefRead) and second.ref is just_set:
                return "a reference is read straight after it was set"
    return unfolded_constant(def_use)


PARTIAL_EVALUATION = Pass(
    "pe",
    "Run whatever does not depend on the inputs: calls, branches, tuples, data and references.",
    partially_evaluate,
    check_evaluated,
)
