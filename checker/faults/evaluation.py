"""Wrong variants of `pe` and `fold`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...passes.blocks import type_of
from ...passes.fold import fold_constants
from ...passes.partial import partially_evaluate
from ...passes.partial.evaluator import PartialEvaluator
from ...passes.partial.values import (
    Environment,
    Partial,
    Scope,
    StaticData,
    StaticRef,
    StaticStore,
    StaticTuple,
    type_of_partial,
)
from ...spec.module import Module
from ...spec.operators import OPERATORS, Settings
from ...spec.syntax import (
    Call,
    Constant,
    ConstructorPattern,
    Expr,
    Match,
    Pattern,
    RefRead,
    RefWrite,
    Tuple,
    Var,
)
from ...spec.trampoline import Step
from ...spec.types import Tensor, is_float_dtype
from .fault import Fault, in_pass


class _StoreSurvivesCalls(PartialEvaluator):
    def residual_call(self, node: Call, var: Var, env: Environment) -> Step[Partial]:
        return self.residual(node, var, env)


class _StoreSurvivesBranches(PartialEvaluator):
    def residual_block(self, block: Expr, env: Environment, store: StaticStore) -> Step[Expr]:
        scope = Scope(store)
        with self.inside(scope):
            residual = scope.finish((yield self.reify.atom((yield self.block(block, env)))))
        for ref, (contents, learnt_in) in store.allocated.items():
            if learnt_in is scope and isinstance(contents, Constant):
                store.allocated[ref] = contents, self.scope
        return residual


class _ClosuresSeeTheStore(PartialEvaluator):
    def ref_read(self, node: RefRead, var: Var, env: Environment) -> Step[Partial]:
        ref = env[node.ref]
        if isinstance(ref, StaticRef) and ref.residual is None:
            return ref.contents
        result: Partial = yield super().ref_read(node, var, env)
        return result


class _BranchesAlwaysRun(PartialEvaluator):
    def ref_write(self, node: RefWrite, var: Var, env: Environment) -> Step[Partial]:
        ref, contents = env[node.ref], env[node.value]
        fits = isinstance(contents, Constant) and type_of(contents) == type_of_partial(ref).parts[0]
        if (
            fits
            and isinstance(ref, StaticRef)
            and ref.home.store is self.scope.store
            and ref.residual is None
        ):
            ref.contents = contents
        return super().ref_write(node, var, env)


class _NoAliases(PartialEvaluator):
    def ref_write(self, node: RefWrite, var: Var, env: Environment) -> Step[Partial]:
        others = {ref: fact for ref, fact in self.scope.store.dynamic.items() if ref is not env[node.ref]}
        result: Partial = yield super().ref_write(node, var, env)
        self.scope.store.dynamic.update(others)
        return result


class _NoRenaming(PartialEvaluator):
    def fresh(self, var: Var, env: Environment) -> Var:
        if env.type_of(var) != var.annotation:
            return super().fresh(var, env)
        env[var] = var
        return var


class _StaticAllTheWayDown(PartialEvaluator):
    """Takes data to be static when only its outer constructor is, and skips clauses that look deeper."""

    def match(self, node: Match, var: Var, env: Environment) -> Step[Partial]:
        value = env[node.scrutinee]
        if isinstance(value, StaticData):
            clauses = tuple(each for each in node.clauses if not _looks_into_dynamic(each.pattern, value))
            node = replace(node, clauses=clauses or node.clauses, complete=False)
        return super().match(node, var, env)


def _looks_into_dynamic(pattern: Pattern, value: StaticData) -> bool:
    return (
        isinstance(pattern, ConstructorPattern)
        and pattern.constructor == value.constructor
        and any(
            isinstance(part, ConstructorPattern) and isinstance(field, Var)
            for part, field in zip(pattern.fields, value.fields, strict=True)
        )
    )


class _EscapesWithFirstContents(PartialEvaluator):
    def residual(self, node: Expr, var: Var, env: Environment, blocks: Sequence[Expr] = ()) -> Step[Partial]:
        for operand in node.args if isinstance(node, Call) else ():
            if isinstance(ref := env[operand], StaticRef) and ref.residual is None:
                ref.contents = ref.initial
        return super().residual(node, var, env, blocks)


class _CopiesReferences(PartialEvaluator):
    """Builds a tuple's static fields anew, as is harmless for all but references."""

    def tuple_(self, node: Tuple, var: Var, env: Environment) -> Partial:
        fields = [
            replace(each) if isinstance(each := env[field], StaticRef) else each for field in node.fields
        ]
        return StaticTuple(env.type_of(var), var.name, self.scope, fields)


def _pe(name: str, summary: str, evaluator: type[PartialEvaluator]) -> Fault:
    return in_pass(name, summary, partial(partially_evaluate, evaluator_class=evaluator))


def _fold_with(op: str, kernel: Callable[..., Any], module: Module) -> Module:
    """Folds with a kernel of its own for one operator."""
    operators = module.operators.extend(replace(module.operators[op], kernel=kernel))
    return replace(fold_constants(replace(module, operators=operators)), operators=module.operators)


def _python_division(attrs: Settings, lhs: Tensor, rhs: Tensor) -> Any:
    quotient = OPERATORS["divide"].kernel(attrs, lhs, rhs)
    return quotient if is_float_dtype(lhs.dtype) else lhs // rhs


def _round_to_even(attrs: Settings, data: Tensor) -> Any:
    return np.round(data)


def _take_wrapping(attrs: Settings, data: Tensor, indices: Tensor) -> Any:
    mode = "wrap" if attrs.mode == "clip" else attrs.mode
    return OPERATORS["take"].kernel(Settings(**vars(attrs) | {"mode": mode}), data, indices)


FAULTS = (
    _pe(
        "pe-store-survives-calls",
        "Keeps its static store across a call that it did not unfold.",
        _StoreSurvivesCalls,
    ),
    _pe("pe-store-survives-branches", "Remembers a constant that one branch wrote.", _StoreSurvivesBranches),
    _pe(
        "pe-closures-see-the-store",
        "Specialises a closure to the store at the time that it is made.",
        _ClosuresSeeTheStore,
    ),
    _pe("pe-branches-always-run", "Does a constant write in a dynamic branch at once.", _BranchesAlwaysRun),
    _pe("pe-ignores-aliases", "Takes dynamic references to be distinct.", _NoAliases),
    _pe("pe-does-not-rename", "Unfolds a body without renaming its binders.", _NoRenaming),
    _pe(
        "pe-shallow-static", "Treats data as static when only its outer constructor is.", _StaticAllTheWayDown
    ),
    _pe(
        "pe-forgets-writes",
        "Passes a reference to a residual call with its first contents.",
        _EscapesWithFirstContents,
    ),
    _pe("pe-copies-references", "Copies a static reference that goes into a tuple.", _CopiesReferences),
    in_pass(
        "fold-divides-downwards",
        "Rounds an integer quotient down, as Python does.",
        partial(_fold_with, "divide", _python_division),
    ),
    in_pass(
        "fold-rounds-to-even",
        "Rounds halves to even, as numpy does.",
        partial(_fold_with, "round", _round_to_even),
    ),
    in_pass(
        "fold-wraps-indices",
        "Wraps an index of take that should be clipped.",
        partial(_fold_with, "take", _take_wrapping),
    ),
)
