"""Reverse mode without references, on monomorphic code without closures.

An active branch or call gives its value together with a pullback: a pure closure from the adjoint of that
value to the adjoints of the active variables that it depends on.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...spec.errors import Unsupported
from ...spec.module import MAIN, Module
from ...spec.syntax import (
    Call,
    Clause,
    Construct,
    ConstructorPattern,
    Expr,
    Function,
    Global,
    If,
    Match,
    Pattern,
    TuplePattern,
    Var,
    Wildcard,
    free_vars,
    pattern_vars,
    with_binders,
)
from ...spec.trampoline import Step, run
from ...spec.types import DataType, FunctionType, TupleType, Type
from ..blocks import Binding, LetList, Rewriter, type_of, unroll
from ..def_use import DefUse
from .context import Context, call_global
from .request import Request
from .sweep import Adjoint, Sweep
from .traversal import Arithmetic


@dataclass(frozen=True)
class Pullback:
    """`closure` gives a tuple with the adjoints of `inputs`."""

    closure: Expr
    inputs: Sequence[Expr]


@dataclass(frozen=True)
class Derivative:
    """A module whose @main is differentiated, and the variables of @main's forward half."""

    module: Module
    forward: frozenset[Var]


class PullbackSweep(Sweep):
    def __init__(self, forward: FirstOrder, out: LetList) -> None:
        super().__init__(forward.arithmetic, forward.def_use, out, forward.active, lambda atom: atom)
        self.pullbacks = forward.pullbacks

    def step(self, var: Var, value: Expr, adjoint: Adjoint) -> None:
        if var in self.pullbacks:
            pullback = self.pullbacks[var]
            self.distribute(self.out.call(pullback.closure, self.whole(adjoint, var)), pullback.inputs)
        elif isinstance(value, Construct):
            self.distribute(self.open_data(self.whole(adjoint, var), value), value.args)
        else:
            super().step(var, value, adjoint)

    def distribute(self, adjoints: Expr, targets: Sequence[Expr]) -> None:
        for target, adjoint in zip(targets, self.out.fields(adjoints), strict=True):
            self.accumulate(target, adjoint)

    def open_data(self, adjoint: Expr, built: Construct) -> Expr:
        """The adjoints of a constructor's fields. An adjoint has the same constructors as its value."""
        parts, body = tuple(Var("", type_of(arg)) for arg in built.args), LetList()
        fields = body.pack(parts)
        clause = Clause(ConstructorPattern(built.constructor, parts), body.finish(fields))
        return self.out.bind(Match(adjoint, (clause,), complete=False), type_of(fields))

    def close_pattern(self, pattern: Pattern, matched: Type) -> Expr:
        """The adjoint of a matched value, from those of the pattern's variables."""
        assert not isinstance(pattern, Wildcard)
        if isinstance(pattern, Var):
            return self.out.coerce(self.gradient_of(pattern), matched)
        parts = tuple(
            map(self.close_pattern, pattern.fields, _field_types(self.def_use.module, pattern, matched))
        )
        if isinstance(pattern, TuplePattern):
            return self.out.pack(parts)
        return self.out.bind(Construct(pattern.constructor, parts), matched)


class FirstOrder:
    """Differentiates one global. It works on a copy, whose bindings become the forward half."""

    def __init__(self, arithmetic: Arithmetic, name: str, active_positions: Sequence[int]) -> None:
        self.arithmetic = arithmetic
        self.context = arithmetic.context
        self.function = _Renamer().renamed(self.context.source.functions[name])
        self.def_use = DefUse(self.context.source.with_functions({name: self.function}))
        self.inputs = [self.function.params[index] for index in active_positions]
        self.active: set[Expr] = {each for each in self.inputs if self.context.has_floats(type_of(each))}
        self.pullbacks: dict[Expr, Pullback] = {}

    @classmethod
    def differentiate(cls, lowered: Module, request: Request) -> Derivative:
        return cls(Arithmetic(Context(lowered)), MAIN, request.wrt).main(request)

    def main(self, request: Request) -> Derivative:
        out, (bindings, returned) = LetList(), unroll(self.function.body)
        run(self.forward(bindings, out))
        assert self.function.result_type is not None
        result = out.coerce(returned, self.function.result_type)
        forward = frozenset(var for var, _ in out.bindings)
        upstream = (Var("upstream", type_of(result)),) if request.upstream else ()
        seed = self.arithmetic.floats_of if upstream else self.arithmetic.ones
        sweep = PullbackSweep(self, out)
        sweep.seed(returned, seed(out, type_of(result), *upstream or [result]))
        sweep.run(bindings)
        both = out.pack([result, out.pack([sweep.gradient_of(each) for each in self.inputs])])
        main = Function(self.function.params + upstream, out.finish(both), type_of(both))
        return Derivative(self.context.module(main), forward)

    def forward(self, bindings: Sequence[Binding], out: LetList) -> Step[None]:
        for var, value in bindings:
            inputs = self.active_inputs(value) if self.context.has_floats(type_of(var)) else []
            if inputs:
                self.active.add(var)
            if inputs and isinstance(value, Call | If | Match):
                pair = (
                    self.call(var, value, out)
                    if isinstance(value, Call)
                    else (yield self.branches(var, value, inputs, out))
                )
                self.pullbacks[var] = Pullback(out.field(pair, 1), inputs)
                value = out.field(pair, 0)
            out.append(var, value)

    def active_inputs(self, value: Expr) -> list[Expr]:
        used = free_vars(value) if isinstance(value, If | Match | Var) else value.operands()
        return [atom for atom in used if atom in self.active]

    def call(self, var: Var, call: Call, out: LetList) -> Expr:
        if not isinstance(call.callee, Global):
            raise Unsupported("cannot differentiate through a function from outside @main", call.span)
        name, positions = call.callee.name, tuple(i for i, arg in enumerate(call.args) if arg in self.active)
        function = self.context.source.functions[name]
        callee = self.context.request(
            (name, positions),
            f"{name}_pullback",
            lambda: type(self)(self.arithmetic, name, positions).with_pullback(),
        )
        assert function.result_type is not None
        pair = _pair_type(function.result_type, [function.params[index] for index in positions])
        return call_global(out, callee, call.args, pair)

    def with_pullback(self) -> Function:
        result_type = self.function.result_type
        assert result_type is not None
        body = run(self.block(self.function.body, result_type, self.inputs))
        return Function(self.function.params, body, _pair_type(result_type, self.inputs))

    def branches(self, var: Var, node: If | Match, inputs: Sequence[Expr], out: LetList) -> Step[Expr]:
        opened: list[tuple[Expr, Pattern] | None] = [None] * len(node.blocks())
        if isinstance(node, Match) and node.scrutinee in self.active:
            matched = type_of(node.scrutinee)
            clauses = tuple(Clause(self.name_all(each.pattern, matched), each.body) for each in node.clauses)
            node, opened = (
                replace(node, clauses=clauses),
                [(node.scrutinee, each.pattern) for each in clauses],
            )
            bound = (each for clause in clauses for each in pattern_vars(clause.pattern))
            self.active.update(each for each in bound if self.context.has_floats(type_of(each)))
        blocks = []
        for block, pattern in zip(node.blocks(), opened, strict=True):
            blocks.append((yield self.block(block, type_of(var), inputs, pattern)))
        return out.bind(node.with_children([*node.operands(), *blocks]), _pair_type(type_of(var), inputs))

    def block(
        self,
        block: Expr,
        result_type: Type,
        inputs: Sequence[Expr],
        opened: tuple[Expr, Pattern] | None = None,
    ) -> Step[Expr]:
        """The block, giving its result and its pullback. `opened` is an active scrutinee with its pattern."""
        out, body, (bindings, result) = LetList(), LetList(), unroll(block)
        yield self.forward(bindings, out)
        upstream = Var("upstream", result_type)
        sweep = PullbackSweep(self, body)
        sweep.accumulate(result, upstream)
        sweep.run(bindings)
        if opened:
            sweep.accumulate(opened[0], sweep.close_pattern(opened[1], type_of(opened[0])))
        pullback = out.function([upstream], body, body.pack([sweep.gradient_of(each) for each in inputs]))
        return out.finish(out.pack([out.coerce(result, result_type), pullback]))

    def name_all(self, pattern: Pattern, matched: Type) -> Pattern:
        """The pattern with a variable for each wildcard, whose value gives its zero adjoint a shape."""
        if isinstance(pattern, Wildcard):
            return Var("", matched)
        if isinstance(pattern, Var):
            return pattern
        fields = _field_types(self.context.source, pattern, matched)
        return replace(pattern, fields=tuple(map(self.name_all, pattern.fields, fields)))


def _pair_type(result: Type, inputs: Sequence[Expr]) -> Type:
    return TupleType([result, FunctionType([result], TupleType(map(type_of, inputs)))])


def _field_types(module: Module, pattern: TuplePattern | ConstructorPattern, matched: Type) -> Sequence[Type]:
    if isinstance(pattern, ConstructorPattern) and isinstance(matched, DataType):
        return module.field_types(matched, pattern.constructor)
    return matched.parts


class _Renamer(Rewriter):
    """Copies a function that has no closures, with new variables."""

    def renamed(self, function: Function) -> Function:
        return self.function(replace(function, params=tuple(map(self.fresh, function.params))))

    def fresh(self, var: Var) -> Var:
        renamed = self.replaced[var] = Var(var.name, var.annotation, span=var.span)
        return renamed

    def binding(self, var: Var, value: Expr, out: LetList) -> Step[None]:
        copied = yield self.value(with_binders(value, self.fresh))
        out.append(self.fresh(var), copied)
