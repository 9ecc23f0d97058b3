"""Each rewrite of `simplify` and `layout` keeps the values, at drawn shapes."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Final, NamedTuple

import numpy as np

from ..interp.display import show
from ..interp.entry import run
from ..interp.leaves import leaves
from ..interp.values import Value
from ..passes.rewriting import Rule, Site
from ..spec.errors import Trap, TypeCheckError
from ..spec.module import MAIN, Module
from ..spec.operators import OperatorTable, Term
from ..spec.operators.choices import SeededChoices
from ..spec.operators.drawing import DrawnCall, NoCall, draw_call
from ..spec.operators.terms import Builder
from ..spec.syntax import Function, Var
from ..spec.typecheck import typecheck
from ..spec.types import TensorType, Type
from .adjoints.calls import tensors_in
from .equivalence import prove_equivalent
from .rewrites import rules_about
from .theorem import Counterexample, Result, ValueTheorem

_STATEMENT: Final = (
    "Where the rewrite applies, what it gives has the call's values: for floats, over the reals."
)
_FEWEST_CALLS: Final = 8
_DRAWS: Final = 600
_MOST_ELEMENTS: Final = 200
# Far more than any proof needs, so that a busy machine gives the same result.
_SECONDS: Final = 600


class _Pair(NamedTuple):
    before: Module
    after: Module


def rewrite_value_theorem(pass_name: str, rule: Rule, ops: Sequence[str]) -> ValueTheorem:
    name = f"{pass_name}/{rule.name}/values"
    return ValueTheorem(name, _STATEMENT, tuple(ops), partial(_prove, name, rule, ops))


def rewrite_value_theorems(ops: Collection[str]) -> Iterator[ValueTheorem]:
    return (rewrite_value_theorem(*each) for each in rules_about(ops))


def _prove(name: str, rule: Rule, ops: Sequence[str], operators: OperatorTable) -> Result:
    result = Result(name, _STATEMENT, "proved", at_drawn_shapes=True, of_values=True)
    sites = _Sites(rule, operators, name)
    for op in ops:
        for pair in islice(sites.pairs(op), math.ceil(_FEWEST_CALLS / len(ops))):
            proof = prove_equivalent(*pair, exact=False, seconds=_SECONDS, confirm=partial(_differ, pair))
            if proof.witness is not None:
                results = " and then ".join(show(_outcome(each, proof.witness)) for each in pair)
                complaint = f"on {show(proof.witness)}, the result is {results}"
                example = Counterexample(
                    complaint, str(pair.before), f"accepted, as {typecheck(pair.before)}"
                )
                return replace(result, status="refuted", reason=complaint, counterexample=example)
            if not proof.proved:
                return replace(result, status="unknown", reason=f"{proof.reason}, for\n{pair.before}")
            result = replace(result, cases=result.cases + 1)
    return result if result.cases else replace(result, status="unknown", reason="it applied to no drawn call")


def _outcome(module: Module, inputs: tuple[Value, ...]) -> Value:
    try:
        return run(module, *inputs)
    except Trap:
        return ()


def _differ(pair: _Pair, inputs: tuple[Value, ...]) -> bool:
    """Whether on finite inputs the results differ by far more than rounding."""
    if not all(np.isfinite(each).all() for each in leaves(inputs)):
        return False
    expected, actual = (leaves(_outcome(each, inputs)) for each in pair)
    pairs = zip(expected, actual, strict=False)
    return len(expected) > len(actual) or not all(np.allclose(x, y, 0.05, 0.05, True) for x, y in pairs)


class _Sites:
    """Draws calls to which a rule applies."""

    def __init__(self, rule: Rule, operators: OperatorTable, seed: str) -> None:
        self.rule, self.operators, self.choices = rule, operators, SeededChoices(seed)
        # Few producers suit a rule, so those that did are used again.
        self._suitable: list[tuple[str, DrawnCall]] = []

    def pairs(self, op: str) -> Iterator[_Pair]:
        for _ in range(_DRAWS):
            with suppress(NoCall, TypeCheckError):
                if pair := self._pair(op):
                    yield pair

    def _pair(self, op: str) -> _Pair | None:
        builder, params = Builder(self.operators), list[Var]()

        def parameter(type_: Type) -> Term:
            if any(not 0 < math.prod(each.shape) <= _MOST_ELEMENTS for each in tensors_in(type_)):
                raise NoCall(op)
            params.append(Var(f"x{len(params)}", type_))
            return builder.term(params[-1], type_)

        def site(name: str, call: DrawnCall, given: dict[int, Term], inner: Site | None = None) -> Site:
            operands = tuple(given.get(at) or parameter(each) for at, each in enumerate(call[0]))
            producers = (inner, *[None] * (len(operands) - 1)) if inner else ()
            attrs, result = self.operators[name].settings(call[1]), builder.call(name, *operands, **call[1])
            return Site(name, attrs, operands, result, producers)

        producer, inner, given = self._producer(), None, {}
        if producer:
            inner = site(*producer, {})
            is_tuple = self.operators[op].operands[0].is_tuple
            given[0] = (
                builder.pack([inner.result, parameter(inner.result.type)]) if is_tuple else inner.result
            )
        call = draw_call(self.operators[op], self.choices, first=given[0].type if given else None)
        if self.rule.filled:
            position, number = self.rule.filled
            type_ = call[0][position]
            assert isinstance(type_, TensorType)
            given[position] = builder.constant(np.full(type_.shape, number), type_.dtype)
        outer = site(op, call, given, inner)
        if (rewritten := self.rule.rewrite(outer)) is None:
            return None
        self._suitable += [producer] if producer else []
        functions = (Function(tuple(params), each.expr) for each in (outer.result, rewritten))
        return _Pair(*(Module({MAIN: each}, operators=self.operators) for each in functions))

    def _producer(self) -> tuple[str, DrawnCall] | None:
        if not self.rule.after:
            return None
        if self._suitable and self.choices.chance(70):
            op, ((data, *others), attrs) = self.choices.pick(self._suitable)
            assert isinstance(data, TensorType)
            dtype = self.choices.pick((data.dtype, "float32", "int32", "bool"))
            return op, ((TensorType(data.shape, dtype), *others), attrs)
        op = self.choices.pick([*self.rule.after])
        types, attrs = draw_call(self.operators[op], self.choices)
        if op == "layout_transform" and self.choices.chance(50):
            # The layout passes wait for a transform between two given layouts, which is seldom drawn.
            layouts = self.choices.pick((("NCHW", "NHWC"), ("NHWC", "NCHW")))
            shape = [self.choices.size(1) for _ in layouts[0]]
            return op, (
                (TensorType(shape, "float32"),),
                dict(zip(("src_layout", "dst_layout"), layouts, strict=True)),
            )
        return op, (types, attrs)
