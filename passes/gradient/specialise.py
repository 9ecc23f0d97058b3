"""A copy of a program without polymorphism and without closures, for the first-order mode.

Each global is copied per instance. Each function type becomes a data type, with a constructor for each
closure of that type over its free variables, and a global that applies one. A closure then has a gradient
like any other data.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

from ...spec.module import DataDefinition, Module
from ...spec.syntax import (
    Call,
    Clause,
    Construct,
    ConstructorPattern,
    Expr,
    Function,
    Global,
    Match,
    Pattern,
    TuplePattern,
    Var,
    free_vars,
    with_binders,
)
from ...spec.trampoline import Step, run
from ...spec.types import (
    DataType,
    FunctionType,
    Type,
    TypeParameter,
    substitute,
    without_sizes,
)
from ..blocks import LetList, Rewriter, type_of
from ..instances import type_arguments
from .context import Context, call_global, check_instance_depth, global_as_closure


@dataclass
class _Closures:
    """All the closures of one function type."""

    data: DataType
    apply: str
    params: tuple[Var, ...]
    result: Type
    constructors: dict[str, tuple[Type, ...]] = field(default_factory=dict)
    clauses: list[Clause] = field(default_factory=list)


class Specialiser:
    """With `loose_sizes`, function types that differ only in sizes are one: a `?` may make them meet."""

    def __init__(self, lowered: Module, loose_sizes: bool) -> None:
        self.context = Context(lowered)
        self.loose_sizes = loose_sizes
        self.closures: dict[Type, _Closures] = {}
        self.constructors: dict[tuple[Type, str], str] = {}
        self._data: dict[Type, DataType] = {}
        self.type = cache(self._translated)

    def result(self) -> Module:
        main = _Copier(self, {}).global_function(self.context.source.main)
        self.context.make_requested()
        for closures in self.closures.values():
            self._define(closures)
        return self.context.module(main)

    def instance(self, name: str, used_at: Type) -> Global:
        function = self.context.source.functions[name]
        check_instance_depth(used_at, f"@{name}")
        arguments = type_arguments(function, used_at)
        key = name, tuple(arguments.values())
        return self.context.request(key, name, lambda: _Copier(self, arguments).global_function(function))

    def closures_of(self, source: Type) -> _Closures:
        key = without_sizes(source) if self.loose_sizes else source
        if key not in self.closures:
            data = DataType(self.context.fresh_name("Closure"))
            closures = self.closures[key] = _Closures(data, self.context.fresh_name("apply"), (), data)
            closures.params = tuple(Var("", self.type(each)) for each in key.parts[:-1])
            closures.result = self.type(key.parts[-1])
        return self.closures[key]

    def constructor(self, data: Type, name: str) -> str:
        self.type(data)
        return self.constructors.get((self._data_key(data), name), name)

    def _translated(self, source: Type) -> Type:
        if isinstance(source, FunctionType):
            return self.closures_of(source).data
        if isinstance(source, DataType):
            definition = self.context.source.data_types[source.name]
            if self.context.is_opaque(DataType(source.name, map(TypeParameter, definition.type_params))):
                return self._copy_of(self._data_key(source))
        return source.with_parts(map(self.type, source.parts))

    def _data_key(self, data: Type) -> DataType:
        key = without_sizes(data) if self.loose_sizes else data
        assert isinstance(key, DataType)
        return key

    def _copy_of(self, source: DataType) -> DataType:
        """A data type whose own definition mentions a function type is copied for each instance."""
        if source not in self._data:
            check_instance_depth(source, source.name)
            copy = self._data[source] = DataType(self.context.fresh_name(source.name))
            variants = self.context.source.variants(source)
            self.constructors |= {(source, name): self.context.fresh_name(name) for name in variants}
            constructors = {
                self.constructors[source, name]: tuple(map(self.type, fields))
                for name, fields in variants.items()
            }
            self.context.define_data(DataDefinition(copy.name, (), constructors))
        return self._data[source]

    def _define(self, closures: _Closures) -> None:
        body, closure = LetList(), Var("closure", closures.data)
        params = (closure, *closures.params)
        if closures.clauses:
            result = body.bind(Match(closure, tuple(closures.clauses)), closures.result)
        else:
            # No closure of this type is ever made, so this is never called.
            closures.constructors[self.context.fresh_name("Never")] = ()
            result = call_global(body, Global(closures.apply), params, closures.result)
        self.context.define_data(DataDefinition(closures.data.name, (), closures.constructors))
        self.context.functions[closures.apply] = Function(params, body.finish(result), closures.result)


class _Copier(Rewriter):
    """Copies one body, at one instance."""

    def __init__(self, program: Specialiser, arguments: Mapping[str, Type]) -> None:
        super().__init__()
        self.program = program
        self.arguments = arguments

    def source_type(self, atom: Expr) -> Type:
        return substitute(type_of(atom), self.arguments)

    def fresh(self, var: Var) -> Var:
        renamed = self.replaced[var] = Var(var.name, self.program.type(self.source_type(var)), span=var.span)
        return renamed

    def result_type(self, function: Function) -> Type:
        assert function.result_type is not None
        return self.program.type(substitute(function.result_type, self.arguments))

    def global_function(self, function: Function) -> Function:
        params = tuple(map(self.fresh, function.params))
        return Function(params, run(self.block(function.body)), self.result_type(function))

    def binding(self, var: Var, value: Expr, out: LetList) -> Step[None]:
        if isinstance(value, Global):
            value = global_as_closure(value, type_of(var))
        if isinstance(value, Function):
            copied = yield self.closure(var, value)
        elif isinstance(value, Call):
            self.replaced[var] = out.coerce(
                self.call(var, value, out), self.program.type(self.source_type(var))
            )
            return
        elif isinstance(value, Construct):
            name = self.program.constructor(self.source_type(var), value.constructor)
            copied = Construct(name, tuple(map(self.atom, value.args)))
        else:
            copied = yield self.value(self.with_new_patterns(value) if isinstance(value, Match) else value)
        out.append(self.fresh(var), copied)

    def call(self, var: Var, call: Call, out: LetList) -> Var:
        args, result = tuple(map(self.atom, call.args)), self.source_type(var)
        if isinstance(call.callee, Global):
            callee = self.program.instance(
                call.callee.name, FunctionType(map(self.source_type, call.args), result)
            )
            return call_global(out, callee, args, self.program.type(result))
        closures = self.program.closures_of(self.source_type(call.callee))
        return call_global(out, Global(closures.apply), (self.atom(call.callee), *args), closures.result)

    def closure(self, var: Var, function: Function) -> Step[Expr]:
        """Move the body into a clause of the type's `apply`, and leave a constructor in its place."""
        closures, name = (
            self.program.closures_of(self.source_type(var)),
            self.program.context.fresh_name("Closure"),
        )
        captured = [each for each in free_vars(function) if each is not var]
        inner, body = _Copier(self.program, self.arguments), LetList()
        fields = tuple(map(inner.fresh, captured))
        closures.constructors[name] = tuple(map(type_of, fields))
        body.append(inner.fresh(var), Construct(name, fields))
        for param, given in zip(function.params, closures.params, strict=True):
            inner.replaced[param] = body.coerce(given, self.program.type(self.source_type(param)))
        result = body.coerce((yield inner.splice(function.body, body)), inner.result_type(function))
        closures.clauses.append(
            Clause(ConstructorPattern(name, fields), body.finish(body.coerce(result, closures.result)))
        )
        return Construct(name, tuple(map(self.atom, captured)))

    def with_new_patterns(self, node: Match) -> Expr:
        matched = self.source_type(node.scrutinee)
        clauses = tuple(Clause(self.pattern(each.pattern, matched), each.body) for each in node.clauses)
        return with_binders(Match(node.scrutinee, clauses, node.complete, span=node.span), self.fresh)

    def pattern(self, pattern: Pattern, matched: Type) -> Pattern:
        if isinstance(pattern, TuplePattern):
            return TuplePattern(tuple(map(self.pattern, pattern.fields, matched.parts)))
        if isinstance(pattern, ConstructorPattern) and isinstance(matched, DataType):
            fields = self.program.context.source.field_types(matched, pattern.constructor)
            name = self.program.constructor(matched, pattern.constructor)
            return ConstructorPattern(name, tuple(map(self.pattern, pattern.fields, fields)))
        return pattern
