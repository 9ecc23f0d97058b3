"""Partial evaluation."""

from __future__ import annotations

from itertools import pairwise

from ...spec.module import Module
from ...spec.syntax import Projection, RefNew, RefRead, RefWrite, Tuple
from ..definition import Pass
from ..fold import unfolded_constant
from ..restore import restore
from ..survey import Survey
from ..typed_anf import lower
from .evaluator import PartialEvaluator


def partially_evaluate(module: Module, evaluator_class: type[PartialEvaluator] = PartialEvaluator) -> Module:
    evaluator = evaluator_class(lower(module), module.typing.hides_sizes)
    residual = evaluator.result()
    return restore(residual) if evaluator.changed else module


def check_evaluated(module: Module) -> str | None:
    """Looks for what is static however few calls were unfolded."""
    survey = Survey(lower(module))
    for _, value in survey.bindings():
        if isinstance(value, Projection) and isinstance(survey.values.get(value.operand), Tuple):
            return "a projection of a known tuple remains"
    for block in survey.blocks:
        for (var, first), (_, second) in pairwise(block.bindings):
            just_set = (
                var if isinstance(first, RefNew) else first.ref if isinstance(first, RefWrite) else None
            )
            if isinstance(second, RefRead) and second.ref is just_set:
                return "a reference is read straight after it was set"
    return unfolded_constant(survey)


PARTIAL_EVALUATION = Pass(
    "pe",
    "Run whatever does not depend on the inputs: calls, branches, tuples, data and references.",
    partially_evaluate,
    check_evaluated,
)
