"""From a Relax module to one of ours. The manual's chapter on Relax states the rules."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Final

import tvm
from tvm import relax

from ...passes.blocks import Binding, roll
from ...spec import syntax
from ...spec.errors import TypeCheckError, Unsupported
from ...spec.module import MAIN, Module
from ...spec.operators import OperatorTable, Term
from ...spec.syntax import Function, Global, Var
from ...spec.types import BOOL, FunctionType, TensorType, TupleType, Type
from . import externs
from .calls import CallReader
from .context import Context, DependsOnUnread
from .open_types import OBJECT, OPEN, is_open, join, meet, written
from .parameters import size_attributes
from .patterns import Subject, match
from .places import Problems
from .scalars import is_scalar_call
from .types import read_type

# A function with open parameters is read once for each list of argument types, up to this many.
_MOST_INSTANCES: Final = 64


class ModuleReader:
    """Reads the entry function, and each global function that it reaches."""

    def __init__(
        self, module: Any, operators: OperatorTable, problems: Problems, pure: Collection[str]
    ) -> None:
        self.module = module
        self.operators = operators
        self.problems = problems
        self._given_as_pure = pure
        self.functions: dict[str, Function] = {}
        self._instances: dict[str, dict[tuple[Type, ...], tuple[str, Type]]] = {}
        self._names = {MAIN}
        self._pending: list[tuple[str, str, tuple[Type, ...]]] = []

    def read(self, entry: str, parameters: Sequence[Type]) -> Module:
        self._define(MAIN, entry, parameters)
        for each in self._pending:
            self._define(*each)
        self.problems.raise_if_any()
        main = replace(self.functions.pop(MAIN), attrs=size_attributes(self.module[entry], parameters))
        return Module({**self.functions, MAIN: main}, operators=self.operators)

    def is_pure(self, name: str) -> bool:
        return name in self._given_as_pure or name in self._called_as_pure

    @cached_property
    def _called_as_pure(self) -> set[str]:
        return externs.called_as_pure(self.module)

    def instance(self, original: str, arguments: Sequence[Type]) -> tuple[Global, Type]:
        """A global function for arguments of these types, and its type."""
        if original not in self.module:
            raise TypeCheckError(f"the function {original} is not defined", rule="T-Global")
        node, known = self.module[original], self._instances.setdefault(original, {})
        if not isinstance(node, relax.Function):
            raise Unsupported(f"a {type(node).__name__} as a value")
        parameters = parameter_types(node, arguments)
        if parameters not in known:
            if len(known) >= _MOST_INSTANCES:
                raise Unsupported("a function that is called at ever new ranks or dtypes")
            name, result = self._fresh_name(original), read_type(node.ret_ty)
            known[parameters] = name, FunctionType(parameters, result)
            if is_open(result):
                known[parameters] = name, (self._define(name, original, parameters))
            else:
                self._pending.append((name, original, parameters))
        return Global(known[parameters][0]), known[parameters][1]

    def _fresh_name(self, original: str) -> str:
        name, count = original, 0
        while name in self._names:
            count += 1
            name = f"{original}_{count}"
        self._names.add(name)
        return name

    def _define(self, name: str, original: str, parameters: Sequence[Type]) -> Type:
        reader = FunctionReader(self, original)
        function = reader.function(self.module[original], parameters)
        assert isinstance(function.expr, Function)
        self.functions[name] = function.expr
        return reader.builder.type_of(function)


def parameter_types(function: Any, arguments: Sequence[Type] = ()) -> tuple[Type, ...]:
    """The declared types, with what they leave open taken from the arguments' types."""
    likes = [*arguments, *[OPEN] * len(function.params)]
    return tuple(read_type(param.ty, like) for param, like in zip(function.params, likes, strict=False))


class FunctionReader:
    """Reads one global function, with the functions inside it."""

    def __init__(self, owner: ModuleReader, name: str) -> None:
        self.owner = owner
        self.name = name
        self.context = Context(owner.module, owner.operators, lambda node: self.callee(node, ()))
        self.builder = self.context.builder
        self.calls = CallReader(self.context, self.callee, owner.is_pure)
        # By a variable's id, the type to which a `match_cast` later casts it.
        self.later_casts: dict[int, Any] = {}
        self._nested_instances = 0

    def function(self, node: Any, parameters: Sequence[Type]) -> Term:
        context, builder = self.context, self.builder
        params = [
            Var(str(each.name), written(type_)) for each, type_ in zip(node.params, parameters, strict=True)
        ]
        with context.scope() as bindings:
            subjects = []
            for theirs, ours, type_ in zip(node.params, params, parameters, strict=True):
                context.values[theirs.id_] = builder.term(ours, type_)
                subjects.append(Subject(ours.name, context.values[theirs.id_], theirs.ty))
            try:
                match(context, subjects)
                result = self.returned(node, (self.sequence(node.body)))
            except (Unsupported, DependsOnUnread) as error:
                self.report(error, "the signature or the result")
                result = builder.term(syntax.Tuple(()), OPEN)
        result_type = builder.type_of(result)
        function = Function(tuple(params), roll(bindings, result.expr), written(result_type))
        return builder.term(function, FunctionType(parameters, result_type))

    def returned(self, function: Any, result: Term) -> Term:
        declared = read_type(function.ret_ty, self.builder.type_of(result))
        checked = self.annotated(result, "the result", declared)
        if not function.ret_ty.same_as(function.body.ty) and function.ret_ty != function.body.ty:
            match(self.context, [Subject("the result", checked, function.ret_ty)], binds=False)
        # Callers were given the declared type, unless it is open.
        return checked if is_open(read_type(function.ret_ty)) else self.coerce(checked, declared)

    def coerce(self, value: Term, type_: Type) -> Term:
        return value if self.builder.type_of(value) == type_ else self.builder.bind(value, type_=type_)

    def annotated(self, value: Term, name: str, declared: Type) -> Term:
        own = self.builder.type_of(value)
        both = meet(own, declared)
        if both is None:
            message = f"in {self.name}, {name} is declared as {declared}, but its value is {own}"
            raise TypeCheckError(message, self.builder.span, rule="T-Let")
        return self.coerce(value, both)

    def report(self, error: Exception, place: str) -> None:
        if isinstance(error, Unsupported):
            self.owner.problems.add(error.message, f"{place} in {self.name}", self.builder.span)

    def sequence(self, node: Any) -> Term:
        if not isinstance(node, relax.SeqExpr):
            return self.builder.bind(self.value(node, node.ty))
        bindings = [binding for block in node.blocks for binding in block.bindings]
        for binding in reversed(bindings):
            if isinstance(binding, relax.MatchCast) and isinstance(binding.value, tvm.ir.Var):
                self.later_casts[binding.value.id_] = binding.ty
        for binding in bindings:
            self.builder.span = self.owner.problems.span(binding.value) or self.builder.span
            try:
                self.context.values[binding.var.id_] = self.binding(binding)
            except (Unsupported, DependsOnUnread) as error:
                self.report(error, str(binding.var.name))
                self.skip(binding)
        return self.value(node.body, node.body.ty)

    def skip(self, binding: Any) -> None:
        """Go on past a binding that cannot be read, so as to find what else cannot."""
        values = self.context.values
        try:
            type_ = read_type(binding.var.ty)
        except Unsupported:
            type_ = OPEN
        values[binding.var.id_] = None if is_open(type_) else self.builder.term(Var("unread"), type_)
        if isinstance(binding, relax.MatchCast):
            for size in relax.analysis.tir_vars_in_type(binding.ty):
                values.setdefault(size.id_, None)

    def binding(self, binding: Any) -> Any:
        var, node, builder = binding.var, binding.value, self.builder
        if isinstance(binding, relax.MatchCast):
            return builder.bind(self.cast((self.value(node, binding.ty)), binding), var.name)
        if isinstance(node, relax.Function):
            if any(map(is_open, parameter_types(node))):
                self.context.values[var.id_] = node
                return node
            return self.local_function(node, parameter_types(node), var.name, var.id_)
        if isinstance(node, relax.GlobalVar | relax.ExternFunc):
            return node
        if isinstance(node, tvm.ir.Var) and not isinstance(self.context.lookup(node), Term):
            return self.context.lookup(node)
        is_vague = var.id_ in self.later_casts and is_open(read_type(var.ty))
        value = self.value(node, self.later_casts[var.id_] if is_vague else node.ty)
        own = builder.type_of(value)
        declared = read_type(var.ty, own)
        if (both := meet(own, declared)) is None:
            self.annotated(value, var.name, declared)
        return builder.bind(value, var.name, both)

    def cast(self, value: Term, binding: Any) -> Term:
        own = self.builder.type_of(value)
        is_object = own == OBJECT and is_open(read_type(binding.value.ty))
        if is_object and meet(own, read_type(binding.ty, own)) is None:
            value = externs.unknown_result(self.context, "match_cast", [value], binding.ty)
        value = self.fitted(value, binding.ty)
        match(self.context, [Subject(str(binding.var.name), value, binding.ty)])
        return value

    def fitted(self, value: Term, type_: Any) -> Term:
        """The value with the ranks, dtypes and constant sizes of a Relax type. A misfit traps."""
        builder, own = self.builder, self.builder.type_of(value)
        wanted = read_type(type_, own)
        if (both := meet(own, wanted)) is not None:
            return builder.bind(value, type_=both)
        builder.require(builder.constant(False, "bool"), f"a value of {own} is cast to {wanted}")
        return builder.bind(externs.unknown_result(self.context, "match_cast", [], type_))

    def local_function(self, node: Any, parameters: Sequence[Type], name: str, key: Any) -> Term:
        """Bind a function with `let`. Inside it and after it, it is in scope under `key`."""
        var, span = Var(str(name), span=self.builder.span), self.builder.span
        self.context.values[key] = self.builder.term(var, FunctionType(parameters, read_type(node.ret_ty)))
        function = self.function(node, parameters)
        self.builder.span = span
        self.builder.bindings.append((var, function.expr))
        bound = self.context.values[key] = self.builder.term(var, self.builder.type_of(function))
        return bound

    def value(self, node: Any, expected: Any) -> Term:
        """`expected` is the best Relax type that is known for the result."""
        if isinstance(node, tvm.ir.Call) and not is_scalar_call(node):
            return self.calls.read(node, expected)
        if isinstance(node, relax.TupleGetItem):
            return self.field(self.context.term(node.tuple_value), node.index)
        if isinstance(node, relax.If):
            return self.conditional(node, expected)
        return self.callee(node, ()) if isinstance(node, relax.Function) else self.context.term(node)

    def field(self, packed: Term, index: int) -> Term:
        if isinstance(packed.type, TupleType) and index < len(packed.type.fields):
            return packed[index]
        if packed.type is OPEN:
            return self.builder.term(syntax.Projection(packed.expr, index), OPEN)
        raise TypeCheckError(f"{packed.type} has no field {index}", self.builder.span, rule="T-Proj")

    def conditional(self, node: Any, expected: Any) -> Term:
        builder, condition = self.builder, self.context.term(node.cond)
        if isinstance(condition.type, TensorType) and condition.type != BOOL:
            condition = builder.reshape(condition, []).cast("bool")
        branches = []
        for branch in (node.true_branch, node.false_branch):
            with self.context.scope() as bindings:
                try:
                    branches.append((bindings, (self.sequence(branch))))
                except DependsOnUnread:
                    continue
        if len(branches) < 2:
            raise DependsOnUnread
        if join(*(builder.type_of(result) for _, result in branches)) is None:
            # A later `match_cast` lets only one of the two types through.
            branches = [self.extended(*each, partial(self.fitted, type_=expected)) for each in branches]
        both = join(*(builder.type_of(result) for _, result in branches))
        if both is None:
            raise Unsupported("an if whose branches differ in rank or dtype")
        branches = [self.extended(*each, partial(self.coerce, type_=both)) for each in branches]
        blocks = [roll(bindings, result.expr) for bindings, result in branches]
        return builder.term(syntax.If(condition.expr, *blocks), both)

    def extended(
        self, bindings: list[Binding], result: Term, last: Callable[[Term], Term]
    ) -> tuple[list[Binding], Term]:
        """A block with one more step on its result."""
        with self.builder.block() as added:
            result = last(result)
        return bindings + added, result

    def callee(self, node: Any, arguments: Sequence[Type]) -> Term:
        """A function, read for arguments of these types where its parameters are open."""
        if isinstance(node, Term):
            return node
        if isinstance(node, relax.GlobalVar):
            return self.builder.term(*(self.owner.instance(str(node.name_hint), arguments)))
        if isinstance(node, relax.ExternFunc):
            raise Unsupported("a packed function as a value")
        if not isinstance(node, relax.Function):
            return self.context.term(node)
        key: Any = node.body.id_, parameter_types(node, arguments)
        if key not in self.context.values:
            if self._nested_instances >= _MOST_INSTANCES:
                raise Unsupported("a function that is called at ever new ranks or dtypes")
            self._nested_instances += 1
            self.local_function(node, key[1], "local", key)
            self._nested_instances -= 1
        instance: Term = self.context.values[key]
        return instance
