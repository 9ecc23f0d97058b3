"""The online partial evaluator: run what is static, and emit the rest as residual code in the same order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ...spec.module import Module
from ...spec.syntax import (
    Call,
    Clause,
    Constant,
    Construct,
    ConstructorPattern,
    Expr,
    Function,
    Global,
    If,
    Match,
    OpCall,
    Pattern,
    Projection,
    RefNew,
    RefRead,
    RefWrite,
    Tuple,
    Var,
    Wildcard,
    map_pattern_vars,
)
from ...spec.trampoline import Step, run
from ...spec.types import DataType, FunctionType, TupleType, Type, substitute
from ..blocks import TEMPORARY, signature_of, type_of, unroll
from ..def_use import DefUse
from ..effects import WRITE, Effects
from ..fold import fold_call
from ..instances import type_arguments
from .policy import Policy
from .reify import Reifier
from .values import (
    Environment,
    Partial,
    Scope,
    StaticData,
    StaticFunction,
    StaticRef,
    StaticStore,
    StaticTuple,
    type_of_partial,
)


class PartialEvaluator:
    """Works on typed ANF. `hides_sizes` is that of the module's `Typing`; `changed` says if anything ran.

    `writing_calls` are the results of the residual calls at which it forgot the store.
    """

    policy_class = Policy

    def __init__(self, lowered: Module, hides_sizes: bool) -> None:
        def_use = DefUse(lowered)
        self.module = lowered
        self.hides_sizes = hides_sizes
        self.effects = Effects(def_use)
        self.policy = self.policy_class(def_use)
        self.reify = Reifier(lowered, self.residual_function)
        self.scope = Scope(StaticStore())
        self.changed = False
        self.writing_calls: set[Partial] = set()
        self.rules: dict[type, Callable[[Any, Var, Environment], Step[Partial] | Partial]] = {
            Var: self.atom,
            Constant: self.atom,
            Global: self.global_,
            Function: self.closure,
            Call: self.call,
            OpCall: self.operator,
            If: self.if_,
            Match: self.match,
            Tuple: self.tuple_,
            Projection: self.projection,
            Construct: self.construct,
            RefNew: self.ref_new,
            RefRead: self.ref_read,
            RefWrite: self.ref_write,
        }

    def result(self) -> Module:
        functions = {}
        for name, function in self.module.functions.items():
            itself = StaticFunction(signature_of(function), name, self.scope, function, Environment(None, {}))
            functions[name] = run(self.residual_function(itself))
        # A closure that is never called and does not escape is gone.
        closures = (value for _, value in self.effects.def_use.bindings() if isinstance(value, Function))
        self.changed |= any(each not in self.policy.entered_in for each in closures)
        return self.module.with_functions(functions)

    def block(self, block: Expr, env: Environment) -> Step[Partial]:
        bindings, result = unroll(block)
        for var, value in bindings:
            yield self.bind(var, (yield self.rules[type(value)](value, var, env)), env)
        return env[result]

    def bind(self, var: Var, value: Partial, env: Environment) -> Step[None]:
        env[var] = yield self.coerce(value, env.type_of(var), var.name)

    def coerce(self, value: Partial, wanted: Type, name: str = TEMPORARY) -> Step[Partial] | Partial:
        """Where types differ in a `?`, the check stays, and what was known about the value is given up."""
        return value if type_of_partial(value) == wanted else self._size_check(value, wanted, name)

    def _size_check(self, value: Partial, wanted: Type, name: str) -> Step[Partial]:
        return self.scope.bind((yield self.reify.atom(value)), wanted, name)

    def residual(self, node: Expr, var: Var, env: Environment, blocks: Sequence[Expr] = ()) -> Step[Partial]:
        """Emit the node as residual code."""
        operands = []
        for operand in node.operands():
            operands.append(operand if isinstance(operand, Global) else (yield self.reify.atom(env[operand])))
        self.policy.output_left -= 1
        return self.scope.bind(node.with_children([*operands, *blocks]), env.type_of(var), var.name)

    def residual_block(self, block: Expr, env: Environment, store: StaticStore) -> Step[Expr]:
        with self.inside(Scope(store)) as scope:
            return scope.finish((yield self.reify.atom((yield self.block(block, env)))))

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[Scope]:
        outer, self.scope = self.scope, scope
        yield scope
        self.scope, scope.is_open = outer, False

    def residual_function(self, closure: StaticFunction) -> Step[Function]:
        """A closure as residual code. It may be called at any time, so nothing is known about the store."""
        source = closure.function
        env = Environment(closure.environment, closure.environment.type_arguments)
        params = tuple(self.fresh(param, env) for param in source.params)
        self.policy.enter(source, None)
        body = yield self.residual_block(source.body, env, StaticStore())
        self.policy.leave(source)
        return Function(
            params, body, closure.type.parts[-1], source.type_params, source.attrs, span=source.span
        )

    def fresh(self, var: Var, env: Environment) -> Var:
        renamed = env[var] = Var(var.name, env.type_of(var))
        return renamed

    def atom(self, node: Expr, var: Var, env: Environment) -> Partial:
        return env[node]

    def global_(self, node: Global, var: Var, env: Environment) -> Step[Partial] | Partial:
        instance = env.type_of(var)
        return self.static_global(node, instance, var.name) or self.residual(node, var, env)

    def static_global(self, node: Global, instance: Type, name: str) -> StaticFunction | None:
        function = self.module.functions[node.name]
        if function.type_params and self.hides_sizes:
            return None  # At a concrete type the body would check sizes that it now lets pass.
        arguments = type_arguments(function, instance)
        signature = substitute(signature_of(function), arguments)
        return StaticFunction(signature, name, self.scope, function, Environment(None, arguments), node.name)

    def closure(self, node: Function, var: Var, env: Environment) -> Partial:
        return StaticFunction(env.type_of(var), var.name, self.scope, node, env)

    def call(self, node: Call, var: Var, env: Environment) -> Step[Partial]:
        args = [env[arg] for arg in node.args]
        if isinstance(node.callee, Global):
            instance = FunctionType(map(type_of_partial, args), env.type_of(var))
            callee: Partial | None = self.static_global(node.callee, instance, TEMPORARY)
        else:
            callee = env[node.callee]
        if isinstance(callee, StaticFunction) and self.policy.unfolds(callee, args, self.scope):
            return self.unfold(callee, args)
        return self.residual_call(node, var, env)

    def unfold(self, callee: StaticFunction, args: Sequence[Partial]) -> Step[Partial]:
        self.changed = True
        env = Environment(callee.environment, callee.environment.type_arguments)
        for param, arg in zip(callee.function.params, args, strict=True):
            yield self.bind(param, arg, env)
        self.policy.enter(callee.function, self.scope)
        result = yield self.block(callee.function.body, env)
        self.policy.leave(callee.function)
        checked: Partial = yield self.coerce(result, callee.type.parts[-1])
        return checked

    def residual_call(self, node: Call, var: Var, env: Environment) -> Step[Partial]:
        result: Partial = yield self.residual(node, var, env)
        if self.effects.of(node) & WRITE:
            self.scope.store.forget()
            self.writing_calls.add(result)
        return result

    def operator(self, node: OpCall, var: Var, env: Environment) -> Step[Partial] | Partial:
        given = (env[arg] for arg in node.args)
        operands = [tuple(each.fields) if isinstance(each, StaticTuple) else each for each in given]
        folded = fold_call(self.module.operators, node, operands)
        if folded is None:
            return self.residual(node, var, env)
        self.changed = True
        if isinstance(folded, Constant):
            return folded
        return StaticTuple(TupleType(map(type_of, folded)), var.name, self.scope, list(folded))

    def if_(self, node: If, var: Var, env: Environment) -> Step[Partial]:
        condition = env[node.condition]
        if isinstance(condition, Constant):
            self.changed = True
            return self.block(node.then if condition.value else node.otherwise, env)
        return self.residual_branches(node, var, env)

    def match(self, node: Match, var: Var, env: Environment) -> Step[Partial]:
        for clause in node.clauses:
            bindings: list[tuple[Var, Partial]] = []
            matches = _matches(clause.pattern, env[node.scrutinee], bindings)
            if matches:
                return self.take_clause(clause, bindings, env)
            if matches is None:
                break
        clauses = (
            Clause(map_pattern_vars(each.pattern, lambda bound: self.fresh(bound, env)), each.body)
            for each in node.clauses
        )
        return self.residual_branches(Match(node.scrutinee, tuple(clauses), node.complete), var, env)

    def take_clause(
        self, clause: Clause, bindings: list[tuple[Var, Partial]], env: Environment
    ) -> Step[Partial]:
        self.changed = True
        for bound, part in bindings:
            yield self.bind(bound, part, env)
        result: Partial = yield self.block(clause.body, env)
        return result

    def residual_branches(self, node: If | Match, var: Var, env: Environment) -> Step[Partial]:
        # First, so that the branches know which references escape through the scrutinee.
        yield self.reify.atom(env[node.operands()[0]])
        blocks = []
        for block in node.blocks():
            blocks.append((yield self.residual_block(block, env, self.scope.store)))
        result: Partial = yield self.residual(node, var, env, blocks)
        return result

    def tuple_(self, node: Tuple, var: Var, env: Environment) -> Partial:
        return StaticTuple(env.type_of(var), var.name, self.scope, [env[field] for field in node.fields])

    def projection(self, node: Projection, var: Var, env: Environment) -> Step[Partial] | Partial:
        whole = env[node.operand]
        if isinstance(whole, StaticTuple):
            self.changed = True
            return whole.fields[node.index]
        return self.residual(node, var, env)

    def construct(self, node: Construct, var: Var, env: Environment) -> Step[Partial]:
        data = env.type_of(var)
        assert isinstance(data, DataType)
        fields = []
        for arg, declared in zip(node.args, self.module.field_types(data, node.constructor), strict=True):
            fields.append((yield self.coerce(env[arg], declared)))
        return StaticData(data, var.name, self.scope, node.constructor, fields)

    def ref_new(self, node: RefNew, var: Var, env: Environment) -> Step[Partial] | Partial:
        return StaticRef(env.type_of(var), var.name, self.scope, env[node.value], env[node.value])

    def ref_read(self, node: RefRead, var: Var, env: Environment) -> Step[Partial]:
        ref, store = env[node.ref], self.scope.store
        is_virtual = isinstance(ref, StaticRef) and ref.residual is None and ref.home.store is store
        known = ref.contents if isinstance(ref, StaticRef) and is_virtual else store.lookup(ref)
        if known is not None:
            self.changed = True
            return known
        result: Partial = yield self.residual(node, var, env)
        store.learn(ref, result, self.scope)
        return result

    def ref_write(self, node: RefWrite, var: Var, env: Environment) -> Step[Partial]:
        """A write that may not happen, in a branch or a closure, needs the reference to exist."""
        ref = env[node.ref]
        contents = yield self.coerce(env[node.value], type_of_partial(ref).parts[0])
        if isinstance(ref, StaticRef) and ref.residual is None and ref.home is self.scope:
            self.changed = True
            ref.contents = contents
        else:
            target, written = yield self.reify.atoms([ref, contents])
            self.policy.output_left -= 1
            self.scope.bind(RefWrite(target, written, span=node.span), env.type_of(var), var.name)
            self.scope.store.write(ref, contents, self.scope)
        return StaticTuple(env.type_of(var), TEMPORARY, self.scope, [])


def _matches(pattern: Pattern, value: Partial, bindings: list[tuple[Var, Partial]]) -> bool | None:
    """Whether the pattern matches, or None if only run time can tell."""
    if isinstance(pattern, Var | Wildcard):
        bindings += [(pattern, value)] if isinstance(pattern, Var) else []
        return True
    if not isinstance(value, StaticTuple | StaticData):
        return None
    built_with = value.constructor if isinstance(value, StaticData) else None
    if isinstance(pattern, ConstructorPattern) and pattern.constructor != built_with:
        return False
    parts = [_matches(*pair, bindings) for pair in zip(pattern.fields, value.fields, strict=True)]
    return False if False in parts else None if None in parts else True
