"""Closures, globals and calls."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ...spec.syntax import Call, Expr, Function, Global, Var
from ...spec.types import (
    HAS_PARAMETER,
    UNIT,
    DataType,
    FunctionType,
    RefType,
    TupleType,
    Type,
    TypeParameter,
    substitute,
)
from . import program_types
from .builder import Builder
from .indirection import indirect
from .scope import Binding, Typed

# Makes a function's body from its parameters, which are in scope.
Body = Callable[[tuple[Var, ...]], Expr]


def function(builder: Builder, type_: FunctionType, size: int, body: Body | None = None) -> Function:
    """A function with a `body` of its own may be recursive, so it states its result type."""
    params: list[Var] = []

    def fill() -> Expr:
        params.extend(builder.enter_function(type_))
        if body is not None:
            return body(tuple(params))
        since = len(builder.scope) - len(params)
        if size > 1 and builder.may("references", 35):
            builder.add_write()
        return builder.block(type_.result, size, since)

    made = builder.sequence(fill, is_private=body is not None)
    return Function(tuple(params), made, type_.result if body or builder.choices.chance(25) else None)


def applied_function(builder: Builder, goal: Type, size: int) -> Expr | None:
    """A call whose callee is written in place: a `fn`, or any expression that gives one."""
    type_ = FunctionType(
        [program_types.any_type(builder, 1) for _ in range(builder.choices.pick((1, 0, 2)))], goal
    )
    args = builder.expressions(type_.parameters, size // 2)
    if builder.may("higher_order", 40):
        return Call(builder.expression(type_, size // 2 + 2), args)
    return Call(function(builder, type_, size // 2 + 1), args)


def bind_calls(builder: Builder, callee: Binding, size: int, count: int) -> None:
    assert isinstance(callee.type, FunctionType)
    is_hidden = not callee.only_called and builder.may("higher_order", 35)
    for _ in range(count):
        made = builder.follow(callee, (callee.type,), size)
        assert isinstance(made, Call)
        if is_hidden:
            made = Call(indirect(builder, Typed(made.callee, callee.type)), made.args)
        result = Typed(made, callee.type.result)
        builder.built.append(result)
        dropped = result.type is UNIT or builder.may("dead_code", 25 // count)
        binding = builder.bind(*result, as_let=dropped)
        binding.used, binding.shown = dropped, (not dropped and count > 1) or None


def bind_call(builder: Builder, size: int) -> None:
    callees = [each for each in builder.visible() if isinstance(each.type, FunctionType)]
    if callees:
        bind_calls(builder, builder.prefer_unused(callees), size // 2, 1)


def bind_closure(builder: Builder, size: int) -> None:
    """A function, and calls of it: at once, or after something else has happened.

    Some only hand their parameters on, to a callee that they work out anew each time.
    """
    type_ = program_types.function_type(builder, builder.choices.pick((0, 1, 1)))
    wraps = builder.may("higher_order", 15)
    body = (lambda params: Call(builder.expression(type_, size), params)) if wraps else None
    closure = builder.bind(function(builder, type_, 2 * size, body), type_)
    if builder.choices.chance(35):
        builder.statements(4)
    bind_calls(builder, closure, 2, builder.choices.pick((1, 0, 2, 2, 2)))


def global_type(builder: Builder) -> FunctionType:
    parameters = [program_types.closed_type(builder) for _ in range(builder.choices.pick((1, 2, 2, 0)))]
    if builder.may("references", 60):
        # A reference that the caller holds is a global's only way to have an effect.
        held = [each.type for each in builder.scope if isinstance(each.type, RefType)]
        held = [each for each in held if not each.contains & HAS_PARAMETER]
        parameters[:1] = [builder.recent(held) if held else RefType(program_types.tensor_type(builder))]
    unit = "references" in builder.features and builder.may("tuples", 15)
    return FunctionType(parameters, UNIT if unit else program_types.closed_type(builder))


def bind_global(builder: Builder, size: int) -> None:
    name, type_ = builder.name("g"), global_type(builder)
    with builder.at_top_level():
        builder.functions[name] = function(builder, type_, 2 * size)
    if not builder.may("dead_code", 15):
        builder.globals.append(
            Binding(Global(name), type_, only_called="higher_order" not in builder.features)
        )
        bind_calls(builder, builder.globals[-1], 2, builder.choices.pick((1, 0, 1, 2)))


def generic_type(builder: Builder, names: tuple[str, ...]) -> FunctionType:
    """It takes a value of each type parameter, so its body can always make one, and calls settle them."""
    variables = [TypeParameter(name) for name in names]
    first, last = variables[0], variables[-1]
    shapes: list[Type] = [last, program_types.tensor_type(builder)]
    if "tuples" in builder.features:
        shapes.append(TupleType((last, first)))
    if "references" in builder.features:
        shapes += [RefType(first)] * 2
    shapes += [DataType(name, [first]) for name, data in builder.data_types.items() if data.type_params]
    takers = [FunctionType([first], last), FunctionType([last, first], last)] * (
        "higher_order" in builder.features
    )
    extra = [builder.choices.pick([*shapes, *takers]) for _ in range(builder.choices.integer(1, 2))]
    return FunctionType([*extra, *variables], builder.choices.pick([last, *shapes]))


def bind_instances(builder: Builder, name: str, type_: FunctionType, names: tuple[str, ...]) -> None:
    """Calls of a polymorphic global, at up to two types."""
    for _ in range(builder.choices.integer(1, 2)):
        instance = substitute(type_, {each: program_types.storable_type(builder) for each in names})
        builder.scope.append(Binding(Global(name), instance, only_called=True))
        bind_calls(builder, builder.scope[-1], 3, 1)


def bind_generic(builder: Builder, size: int) -> None:
    name, names = builder.name("g"), ("A", "B")[: builder.choices.pick((1, 1, 2))]
    type_ = generic_type(builder, names)
    with builder.at_top_level():
        builder.functions[name] = replace(function(builder, type_, size), type_params=names)
    bind_instances(builder, name, type_, names)
