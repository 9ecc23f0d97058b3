"""Recursive functions that always end: each counts down from at most 3, or descends into a data value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Final

from ...spec.syntax import Clause, ConstructorPattern, Expr, Function, Global, If, Match, Var
from ...spec.types import BOOL, FLOATS, DataType, FunctionType, TensorType, Type, TypeParameter
from . import program_types
from .builder import Builder
from .calls import call, call_type, number
from .data import variants
from .functions import bind_calls, bind_instances, function, generic_type, global_type
from .scope import Binding, Typed

_MAX_COUNT: Final = 3


def _measure(builder: Builder) -> Type | None:
    """The type of a first parameter that can bound a recursion, with what this program may use."""
    lists = [each for each in builder.data_instances if _is_recursive(builder, each)]
    return builder.choices.pick(lists) if lists and builder.choices.chance(60) else counter_type(builder)


def counter_type(builder: Builder) -> TensorType | None:
    own = builder.tensor_types[0].dtype
    is_usual = "int32" in builder.options.dtypes and (own == "bool" or builder.choices.chance(60))
    counter = TensorType((), "int32" if is_usual else own)
    can_count = (
        "if" in builder.options.usable_features
        and call_type(builder, "greater", (counter, counter), {}) == BOOL
        and call_type(builder, "subtract", (counter, counter), {}) == counter
    )
    return counter if can_count else None


def _is_recursive(builder: Builder, data: DataType) -> bool:
    return any(data in fields for fields in variants(builder, data).values())


def start_count(builder: Builder, counter: TensorType) -> Expr:
    count = number(builder.choices.pick((2, 1, _MAX_COUNT, 0)), counter.dtype)
    if builder.choices.chance(40):
        return count.expr
    given = Typed(builder.new_input(counter) or builder.expression(counter, 1), counter)
    if counter.dtype not in FLOATS and builder.choices.chance(50):
        # Half of all inputs would otherwise skip the loop.
        return (call(builder, "floor_mod", given, number(_MAX_COUNT + 1, counter.dtype)) or count).expr
    bounded = call(builder, "minimum", given, number(_MAX_COUNT, counter.dtype))
    return (bounded or count).expr


def _entry(builder: Builder, callee: Typed) -> Binding:
    """How the function looks from outside."""
    measure = callee.type.parts[0]
    if isinstance(measure, TensorType):
        return Binding(*callee, only_called=True, first_argument=partial(start_count, builder, measure))
    return Binding(*callee, only_called="higher_order" not in builder.features)


def _step(
    builder: Builder, group: Sequence[Typed], smaller: Callable[[], Expr], goal: Type, size: int, since: int
) -> Expr:
    """The block that calls one of the group: last of all, or with more to do afterwards."""
    peers = [Binding(*each, only_called=True, first_argument=smaller) for each in group]
    callee = builder.choices.pick(peers)
    assert isinstance(callee.type, FunctionType)
    before = builder.choices.integer(0, size)
    builder.statements(before)
    if builder.may("references", 45):
        builder.add_write()
    if callee.type.result == goal and builder.choices.chance(35):
        return builder.follow(callee, (callee.type,), size - before + 3)
    bind_calls(builder, callee, 3, 1)
    if builder.choices.chance(20):
        builder.scope.append(builder.choices.pick(peers))
    return builder.block(goal, size - before + 1, since)


def _base(builder: Builder, goal: Type, size: int, since: int) -> Expr:
    if builder.may("references", 25):
        builder.add_write()
    return builder.block(goal, size // 4, since)


def countdown(
    builder: Builder, count: Var, base: Callable[[], Expr], step: Callable[[Callable[[], Expr]], Expr]
) -> Expr:
    """The body of a counting function. `step` gets a way to make the next count."""
    counter = count.annotation
    assert isinstance(counter, TensorType)

    def compute(op: str, value: int) -> Typed | None:
        return call(builder, op, Typed(count, counter), number(value, counter.dtype))

    def smaller() -> Expr:
        less = compute("subtract", 1)
        assert less is not None
        return less.expr

    stop, go_on = builder.sequence(base), builder.sequence(lambda: step(smaller), is_private=True)
    # A NaN is neither above 0 nor at most 0, so a float counter must ask whether to go on.
    if counter.dtype not in FLOATS and builder.choices.chance(50) and (done := compute("less_equal", 0)):
        return If(done.expr, stop, go_on)
    going_on = compute("greater", 0)
    assert going_on is not None
    return If(going_on.expr, go_on, stop)


def _counting(
    builder: Builder, group: Sequence[Typed], goal: Type, size: int, params: tuple[Var, ...]
) -> Expr:
    since = len(builder.scope) - len(params) + 1
    base = partial(_base, builder, goal, size, since)
    return countdown(
        builder, params[0], base, lambda smaller: _step(builder, group, smaller, goal, size, since)
    )


def _descending(
    builder: Builder, group: Sequence[Typed], goal: Type, size: int, params: tuple[Var, ...]
) -> Expr:
    since, data = len(builder.scope) - len(params) + 1, params[0].annotation
    assert isinstance(data, DataType)

    def clause(name: str, fields: Sequence[Type]) -> Clause:
        bound = [builder.variable(each, annotated=False) for each in fields]
        parts = [var for var, each in zip(bound, fields, strict=True) if each is data]

        def fill() -> Expr:
            builder.scope += [
                Binding(var, each) for var, each in zip(bound, fields, strict=True) if each is not data
            ]
            if parts:
                return _step(builder, group, lambda: builder.choices.pick(parts), goal, size, since)
            return _base(builder, goal, size, since)

        return Clause(ConstructorPattern(name, tuple(bound)), builder.sequence(fill, is_private=True))

    return Match(params[0], tuple(clause(*each) for each in variants(builder, data).items()))


def _recursive(builder: Builder, type_: Type, group: Sequence[Typed], size: int) -> Function:
    assert isinstance(type_, FunctionType)
    body = _counting if isinstance(type_.parameters[0], TensorType) else _descending
    return function(builder, type_, size, partial(body, builder, group, type_.result, size))


def bind_loop(builder: Builder, size: int) -> None:
    measure = _measure(builder)
    if measure is None:
        return
    others = [program_types.any_type(builder, 1) for _ in range(builder.choices.pick((0, 1, 1, 2)))]
    type_ = FunctionType(
        [measure, *others],
        others[0] if others and builder.choices.chance(60) else program_types.result_type(builder),
    )
    var = builder.variable(type_, annotated=builder.choices.chance(15))
    builder.let(var, _recursive(builder, type_, [Typed(var, type_)], size // 2))
    builder.scope.append(_entry(builder, Typed(var, type_)))
    bind_calls(builder, builder.scope[-1], 2, builder.choices.pick((1, 1, 1, 2)))


def bind_recursive_globals(builder: Builder, size: int) -> None:
    measure = _measure(builder)
    if measure is None:
        return
    rest = global_type(builder)
    type_ = FunctionType([measure, *rest.parameters], rest.result)
    group = [Typed(Global(builder.name("g")), type_) for _ in range(builder.choices.pick((1, 2, 2, 3)))]
    for at, member in enumerate(group):
        assert isinstance(member.expr, Global)
        following = [group[(at + 1) % len(group)]]
        with builder.at_top_level():
            builder.functions[member.expr.name] = _recursive(
                builder, type_, following, size // (1 + len(group))
            )
    builder.globals.append(_entry(builder, builder.choices.pick(group)))
    bind_calls(builder, builder.globals[-1], 2, 1)


def bind_generic_fold(builder: Builder, size: int) -> None:
    """A polymorphic global that descends into polymorphic data, as a map or a fold does."""
    candidates = [
        DataType(name, [TypeParameter("A")]) for name, each in builder.data_types.items() if each.type_params
    ]
    lists = [each for each in candidates if _is_recursive(builder, each)]
    if not lists:
        return
    name, names = builder.name("g"), ("A", "B")[: builder.choices.integer(1, 2)]
    rest = generic_type(builder, names)
    type_ = FunctionType([builder.choices.pick(lists), *rest.parameters], rest.result)
    with builder.at_top_level():
        made = _recursive(builder, type_, [Typed(Global(name), type_)], size // 2)
    builder.functions[name] = replace(made, type_params=names)
    bind_instances(builder, name, type_, names)
