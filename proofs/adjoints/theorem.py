"""The theorem that a rule is the adjoint of its operator's derivative, on some small calls."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Final

import numpy as np

from ...interp.display import show
from ...interp.leaves import leaves, with_leaves
from ...spec.errors import TypeCheckError
from ...spec.formulas import has_formula
from ...spec.module import MAIN, Module
from ...spec.operators import Backward, Operator, OperatorTable, Term
from ...spec.operators.choices import SeededChoices
from ...spec.operators.decomposition import graph_of
from ...spec.operators.drawing import NoCall, draw_call
from ...spec.operators.terms import Builder
from ...spec.syntax import Attrs, OpCall, Var
from ...spec.typecheck import typecheck
from ...spec.types import TensorType, TupleType, Type, subtypes
from ..equivalence.logic import GaveUp
from ..equivalence.tensors.elements import Budget
from ..equivalence.tensors.polynomials import NormalForms
from ..theorem import Counterexample, Result
from .derivative import DTYPE, pull_back
from .identities import Answers, Identities
from .unfolding import Unfolder, unknown

_CALLS: Final = 8
_DRAWS: Final = 200
_MOST_ELEMENTS: Final = 36
_REPLAYS: Final = 8
_STEP: Final = 1e-6

# Operators with a formula whose rules are beyond these proofs, and why.
UNPROVED: Final = {
    **dict.fromkeys(
        (
            *("take", "gather", "gather_nd", "scatter_nd", "strided_set", "arange", "nn.pad"),
            *(f"nn.max_pool{rank}d{suffix}" for rank in (1, 2, 3) for suffix in ("", "_grad")),
        ),
        "it or its rule uses an element as an index, or an index as an element",
    ),
    **dict.fromkeys(
        ("nn.adaptive_avg_pool2d", "nn.adaptive_avg_pool3d", "nn.adaptive_avg_pool1d"),
        "the rule rounds its weights",
    ),
    "power": "the laws of powers are not modelled",
    **dict.fromkeys(
        ("max", "min", "prod", "where", "nn.softmax", "nn.log_softmax", "nn.layer_norm"), "z3 needs too long"
    ),
}


@dataclass(frozen=True)
class AdjointTheorem:
    name: str
    operators: tuple[str, ...]
    statement: str = (
        "Over the reals and away from kinks, the rule is the adjoint of the formula's derivative."
    )


def adjoint_theorems(operator: Operator) -> Iterator[AdjointTheorem]:
    is_differentiable = operator.operands and DTYPE in operator.operands[0].dtypes and operator.gradient
    is_constant = len(operator.traits.piecewise_constant_in + operator.traits.type_only) == len(
        operator.operands
    )
    if is_differentiable and not is_constant and has_formula(operator) and operator.name not in UNPROVED:
        yield AdjointTheorem(f"{operator.name}/adjoint", (operator.name,))


def prove_adjoint(theorem: AdjointTheorem, operators: OperatorTable) -> Result:
    """It is refuted only by running the rule, and comparing it with differences of the kernel."""
    result = Result(theorem.name, theorem.statement, "proved", at_drawn_shapes=True)
    doubts: list[str] = []
    answers: Answers = {}
    for types, attrs in islice(_small_calls(operators[theorem.operators[0]]), _CALLS):
        try:
            call = _Differentiated(operators, theorem.operators[0], types, attrs)
        except TypeCheckError as error:
            return replace(result, status="refuted", reason=f"the rule is ill-typed: {error.message}")
        try:
            call.prove(answers)
            result = replace(result, cases=result.cases + 1, queries=len(answers))
        except GaveUp as error:
            if example := call.refute():
                return replace(result, status="refuted", reason=example.complaint, counterexample=example)
            doubts.append(str(error))
    doubts += [] if result.cases else ["no small call was drawn"]
    return replace(result, status="unknown", reason=doubts[0]) if doubts else result


def _small_calls(operator: Operator) -> Iterator[tuple[Sequence[Type], Attrs]]:
    choices, seen = SeededChoices(operator.name), set()
    for _ in range(_DRAWS):
        with suppress(NoCall):
            types, attrs = draw_call(operator, choices, dtypes=(DTYPE, "int64", "bool"))
            result = operator.result_type(operator.settings(attrs), tuple(types))
            operands, results = (_tensors(each) for each in (TupleType(types), result))
            counts = [math.prod(each.shape) for each in (*operands, *results)]
            has_floats = results[0].dtype == DTYPE and any(each.dtype == DTYPE for each in operands)
            is_small = min(counts) > 0 and 1 < max(counts) <= _MOST_ELEMENTS
            if has_floats and is_small and (key := repr((types, attrs))) not in seen:
                seen.add(key)
                yield types, attrs


def _tensors(type_: Type) -> list[TensorType]:
    return [each for each in subtypes(type_) if isinstance(each, TensorType)]


def _completed(gradient: Any, operand: Term) -> Term:
    """What a rule gave for an operand as one term, with zeros for None."""
    if isinstance(operand.type, TupleType):
        return operand.builder.pack(map(_completed, gradient or [None] * len(operand.type.parts), operand))
    return operand.apply("zeros_like") if gradient is None else gradient


class _Differentiated:
    """One call. `forward` computes its result from the operands, and `backward` runs its rule."""

    def __init__(
        self, operators: OperatorTable, op: str, types: Sequence[Type], attrs: Mapping[str, Any]
    ) -> None:
        self.operators, self.operator, self.types = operators, operators[op], tuple(types)
        self.attrs, builder = self.operator.settings(attrs), Builder(operators)
        params = [Var(each.name, type_) for each, type_ in zip(self.operator.operands, types, strict=True)]
        operands = [*map(builder.term, params, types)]
        result = builder.call(op, *operands, **attrs)
        self.result_type, weight = result.type, Var("upstream", result.type)
        assert self.operator.gradient is not None
        backward = Backward(builder, self.attrs, result, builder.term(weight, result.type))
        gradients = builder.pack(map(_completed, self.operator.gradient(backward, *operands), operands))
        if gradients.type != TupleType(types):
            raise TypeCheckError(f"its gradients are {gradients.type} for operands {TupleType(types)}")
        self.forward, self.backward = graph_of(params, result), graph_of([*params, weight], gradients)

    def prove(self, answers: Answers) -> None:
        """Raises `GaveUp` if it finds no proof."""
        budget = Budget(math.inf, math.inf)
        unfolder = Unfolder(self.operators, budget)
        operands, upstream = unknown(TupleType(self.types)), unknown(self.result_type)
        results = unfolder.flattened(unfolder.value(self.forward, operands))
        derivatives = pull_back(unfolder.elements, zip(results, unfolder.flattened(upstream), strict=True))
        gradients = unfolder.flattened(unfolder.value(self.backward, [*operands, upstream]))
        identities = Identities(NormalForms(budget, reals=True), results, answers)
        zero = unfolder.elements.number(np.zeros((), DTYPE))
        for element, gradient in zip(unfolder.flattened(operands), gradients, strict=True):
            if element.dtype == DTYPE and not identities.holds(gradient, derivatives.get(element, zero)):
                raise GaveUp(f"z3 did not show it for operands {TupleType(self.types)}")

    def refute(self) -> Counterexample | None:
        random = np.random.default_rng(0)
        for _ in range(_REPLAYS):
            ranges = (
                x.domain(self.attrs, *self.types) if x.domain else (-3, 3) for x in self.operator.operands
            )
            operands = tuple(_drawn(random, each, *next(ranges)) for each in self.types)
            if complaint := self._complaint(operands, _drawn(random, self.result_type, -3, 3)):
                module = Module({MAIN: self.backward.function}, operators=self.operators)
                return Counterexample(complaint, str(module), f"accepted, as {typecheck(module)}")
        return None

    def _complaint(self, operands: tuple[Any, ...], upstream: Any) -> str | None:
        def apply(node: OpCall, values: list[Any]) -> Any:
            return self.operators[node.op].evaluate(self.operators[node.op].settings(node.attrs), values)

        def weighted_result(which: int, index: tuple[int, ...], step: float) -> float:
            moved = [each.copy() for each in leaves(operands)]
            moved[which][index] += step
            results = leaves(self.forward.evaluate(with_leaves(operands, moved), apply))
            return float(sum((x * g).sum() for x, g in zip(results, leaves(upstream), strict=True)))

        for which, gradient in enumerate(leaves(self.backward.evaluate([*operands, upstream], apply))):
            for index in np.ndindex(gradient.shape) if gradient.dtype == DTYPE else ():
                below, here, above = (weighted_result(which, index, each) for each in (-_STEP, 0, _STEP))
                left, right = (here - below) / _STEP, (above - here) / _STEP
                if _close(left, right) and not _close(right, gradient[index]):
                    return (
                        f"on {show((*operands, upstream))}, the rule gives {gradient[index]:.6g} at "
                        f"{list(index)} of gradient {which}, where the kernel's slope is {right:.6g}"
                    )
        return None


def _close(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-3, abs_tol=1e-4)


def _drawn(random: np.random.Generator, type_: Type, low: float, high: float) -> Any:
    if not isinstance(type_, TensorType):
        return tuple(_drawn(random, each, low, high) for each in type_.parts)
    values = np.asarray(random.uniform(low, high, type_.shape).round(3))
    return np.asarray(values > 0 if type_.dtype == "bool" else values, type_.dtype)
