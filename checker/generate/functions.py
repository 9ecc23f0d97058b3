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
from . import palette
from .disguises import disguised
from .draft import Draft
from .scope import Binding, Typed

# Makes a function's body from its parameters, which are in scope.
Body = Callable[[tuple[Var, ...]], Expr]


def function(draft: Draft, type_: FunctionType, size: int, body: Body | None = None) -> Function:
    """A function with a `body` of its own may be recursive, so it states its result type."""
    params: list[Var] = []

    def fill() -> Expr:
        params.extend(draft.enter_function(type_))
        if body is not None:
            return body(tuple(params))
        since = len(draft.scope) - len(params)
        if size > 1 and draft.may("references", 35):
            draft.disturb()
        return draft.block(type_.result, size, since)

    made = draft.sequence(fill, sealed_in=body is not None)
    return Function(tuple(params), made, type_.result if body or draft.choices.chance(25) else None)


def applied_function(draft: Draft, goal: Type, size: int) -> Expr | None:
    """A call whose callee is written in place: a `fn`, or any expression that gives one."""
    type_ = FunctionType([palette.any_type(draft, 1) for _ in range(draft.choices.pick((1, 0, 2)))], goal)
    args = draft.expressions(type_.parameters, size // 2)
    if draft.may("higher_order", 40):
        return Call(draft.expression(type_, size // 2 + 2), args)
    return Call(function(draft, type_, size // 2 + 1), args)


def bind_calls(draft: Draft, callee: Binding, size: int, count: int) -> None:
    assert isinstance(callee.type, FunctionType)
    is_hidden = not callee.only_called and draft.may("higher_order", 35)
    for _ in range(count):
        made = draft.follow(callee, (callee.type,), size)
        assert isinstance(made, Call)
        if is_hidden:
            made = Call(disguised(draft, Typed(made.callee, callee.type)), made.args)
        result = Typed(made, callee.type.result)
        draft.built.append(result)
        dropped = result.type is UNIT or draft.may("dead_code", 25 // count)
        binding = draft.bind(*result, as_let=dropped)
        binding.used, binding.shown = dropped, (not dropped and count > 1) or None


def bind_call(draft: Draft, size: int) -> None:
    callees = [each for each in draft.visible() if isinstance(each.type, FunctionType)]
    if callees:
        bind_calls(draft, draft.prefer_unused(callees), size // 2, 1)


def bind_closure(draft: Draft, size: int) -> None:
    """A function, and calls of it: at once, or after something else has happened.

    Some only hand their parameters on, to a callee that they work out anew each time.
    """
    type_ = palette.function_type(draft, draft.choices.pick((0, 1, 1)))
    wraps = draft.may("higher_order", 15)
    body = (lambda params: Call(draft.expression(type_, size), params)) if wraps else None
    closure = draft.bind(function(draft, type_, 2 * size, body), type_)
    if draft.choices.chance(35):
        draft.statements(4)
    bind_calls(draft, closure, 2, draft.choices.pick((1, 0, 2, 2, 2)))


def global_type(draft: Draft) -> FunctionType:
    parameters = [palette.closed_type(draft) for _ in range(draft.choices.pick((1, 2, 2, 0)))]
    if draft.may("references", 60):
        # A reference that the caller holds is a global's only way to have an effect.
        held = [each.type for each in draft.scope if isinstance(each.type, RefType)]
        held = [each for each in held if not each.contains & HAS_PARAMETER]
        parameters[:1] = [draft.recent(held) if held else RefType(palette.tensor_type(draft))]
    unit = "references" in draft.features and draft.may("tuples", 15)
    return FunctionType(parameters, UNIT if unit else palette.closed_type(draft))


def bind_global(draft: Draft, size: int) -> None:
    name, type_ = draft.name("g"), global_type(draft)
    with draft.at_top_level():
        draft.functions[name] = function(draft, type_, 2 * size)
    if not draft.may("dead_code", 15):
        draft.globals.append(Binding(Global(name), type_, only_called="higher_order" not in draft.features))
        bind_calls(draft, draft.globals[-1], 2, draft.choices.pick((1, 0, 1, 2)))


def generic_type(draft: Draft, names: tuple[str, ...]) -> FunctionType:
    """It takes a value of each type parameter, so its body can always make one, and calls settle them."""
    variables = [TypeParameter(name) for name in names]
    first, last = variables[0], variables[-1]
    shapes: list[Type] = [last, palette.tensor_type(draft)]
    if "tuples" in draft.features:
        shapes.append(TupleType((last, first)))
    if "references" in draft.features:
        shapes += [RefType(first)] * 2
    shapes += [DataType(name, [first]) for name, data in draft.data_types.items() if data.type_params]
    takers = [FunctionType([first], last), FunctionType([last, first], last)] * (
        "higher_order" in draft.features
    )
    extra = [draft.choices.pick([*shapes, *takers]) for _ in range(draft.choices.integer(1, 2))]
    return FunctionType([*extra, *variables], draft.choices.pick([last, *shapes]))


def bind_instances(draft: Draft, name: str, type_: FunctionType, names: tuple[str, ...]) -> None:
    """Calls of a polymorphic global, at up to two types."""
    for _ in range(draft.choices.integer(1, 2)):
        instance = substitute(type_, {each: palette.storable_type(draft) for each in names})
        draft.scope.append(Binding(Global(name), instance, only_called=True))
        bind_calls(draft, draft.scope[-1], 3, 1)


def bind_generic(draft: Draft, size: int) -> None:
    name, names = draft.name("g"), ("A", "B")[: draft.choices.pick((1, 1, 2))]
    type_ = generic_type(draft, names)
    with draft.at_top_level():
        draft.functions[name] = replace(function(draft, type_, size), type_params=names)
    bind_instances(draft, name, type_, names)
