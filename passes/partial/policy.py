"""When to unfold a call. This is why partial evaluation ends, and why its output stays small."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from ...spec.callgraph import CallGraph
from ...spec.syntax import ATOMS, Expr, Function, If, Match, Var
from ..blocks import unroll
from ..def_use import DefUse
from .values import Partial, Scope, StaticFunction

# Each budget is a constant plus so much per binding of the source.
STEP_BUDGET = 50_000, 10
OUTPUT_BUDGET = 500, 4

# Polymorphic recursion makes types grow with each unfolding.
_MAX_TYPE_ARGUMENT_DEPTH = 10


class Policy:
    def __init__(self, def_use: DefUse) -> None:
        functions = def_use.module.functions
        recursive_globals = CallGraph(def_use.module).recursive()
        self.recursive = {def_use.values[var] for var in def_use.recursive}
        self.recursive.update(functions[name] for name in recursive_globals)
        self.sizes: Counter[Expr] = Counter()
        for block in reversed(def_use.blocks):
            self.sizes[block.owner] += sum(1 + self.sizes[value] for _, value in block.bindings) + 1
        self.steps_left = STEP_BUDGET[0] + STEP_BUDGET[1] * len(def_use.values)
        self.output_left = OUTPUT_BUDGET[0] + OUTPUT_BUDGET[1] * len(def_use.values)
        self.entered_in: defaultdict[Function, list[Scope | None]] = defaultdict(list)
        self._branch_inputs: dict[Function, set[Expr] | None] = {}

    def enter(self, function: Function, scope: Scope | None) -> None:
        """Note that a body is being evaluated: unfolded into `scope`, or as a residual function."""
        if function in self.entered_in:
            self.steps_left -= self.sizes[function]
        self.entered_in[function].append(scope)

    def leave(self, function: Function) -> None:
        self.entered_in[function].pop()

    def stop_unfolding(self) -> None:
        self.steps_left = 0

    def unfolds(self, callee: StaticFunction, args: Sequence[Partial], scope: Scope) -> bool:
        if self.steps_left <= 0 or self.output_left <= 0:
            return False
        if any(each.depth > _MAX_TYPE_ARGUMENT_DEPTH for each in callee.environment.type_arguments.values()):
            return False
        active = self.entered_in.get(callee.function)
        if active and active[-1] is not scope:
            return False  # Recursion under a dynamic branch: nothing static will stop it.
        return self.is_worthwhile(callee, args, scope)

    def is_worthwhile(self, callee: StaticFunction, args: Sequence[Partial], scope: Scope) -> bool:
        if callee.residual is not None and callee.home.store is not scope.store:
            return False  # Closures that each call the last would each get a copy of all before them.
        if callee.function not in self.recursive:
            return True
        branch_inputs = self._first_branch_depends_on(callee.function)
        if branch_inputs is None:
            return not self.entered_in.get(callee.function)
        # Unfolding a loop whose test is dynamic would only peel off its first round.
        given: dict[Expr, Partial] = dict(zip(callee.function.params, args, strict=True))
        values = (given[var] if var in given else callee.environment[var] for var in branch_inputs)
        return not any(isinstance(value, Var) for value in values)

    def _first_branch_depends_on(self, function: Function) -> set[Expr] | None:
        if function not in self._branch_inputs:
            needed: set[Expr] | None = None
            for var, value in reversed(unroll(function.body)[0]):
                if isinstance(value, If | Match):
                    needed = set(value.operands())
                elif needed and var in needed:
                    needed.remove(var)
                    needed.update((value,) if isinstance(value, ATOMS) else value.operands())
            self._branch_inputs[function] = needed and {each for each in needed if isinstance(each, Var)}
        return self._branch_inputs[function]
