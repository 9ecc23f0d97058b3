"""Inlining: partial evaluation that unfolds calls, and leaves operators and references as they are."""

from __future__ import annotations

from collections.abc import Sequence

from ..spec.callgraph import CallGraph
from ..spec.module import MAIN, Module, size
from ..spec.syntax import Call, Expr, Var, walk
from ..spec.trampoline import Step
from .def_use import DefUse
from .definition import Pass
from .effects import Effects
from .partial import partially_evaluate
from .partial.evaluator import PartialEvaluator
from .partial.policy import OUTPUT_BUDGET, Policy
from .partial.values import Environment, Partial, Scope, StaticFunction
from .typed_anf import lower


class _UnlessRecursive(Policy):
    def is_worthwhile(self, callee: StaticFunction, args: Sequence[Partial], scope: Scope) -> bool:
        return callee.function not in self.recursive


class CallInliner(PartialEvaluator):
    policy_class = _UnlessRecursive

    def leave_alone(self, node: Expr, var: Var, env: Environment) -> Step[Partial]:
        return self.residual(node, var, env)

    operator = ref_new = ref_read = ref_write = leave_alone


def inline_calls(module: Module) -> Module:
    inlined, previous = partially_evaluate(module, CallInliner), module
    # Inlining can drop the call that made a function recursive.
    while inlined is not previous and check_inlined(inlined):
        inlined, previous = partially_evaluate(inlined, CallInliner), inlined
    if inlined is module or MAIN not in module.functions:
        return inlined
    needed = CallGraph(inlined).reachable(CallGraph(module).entry_points())
    return inlined.with_functions({name: each for name, each in inlined.functions.items() if name in needed})


def check_inlined(module: Module) -> str | None:
    """A function that calls nothing is always inlined, unless the budget for growth may have run out."""
    if size(module) >= OUTPUT_BUDGET[0]:
        return None
    effects = Effects(DefUse(lower(module)))
    for _, value in effects.def_use.bindings():
        callee = effects.known_function(value.callee) if isinstance(value, Call) else None
        if callee and not callee.type_params and not any(isinstance(node, Call) for node in walk(callee)):
            return "a call of a known function that calls nothing remains"
    return None


INLINE = Pass(
    "inline", "Replace each call of a known, non-recursive function by its body.", inline_calls, check_inlined
)
