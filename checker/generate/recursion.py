"""Recursive functions that always end: each counts down from at most 3, or descends into a data value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Final

from ...spec.syntax import Clause, ConstructorPattern, Expr, Function, Global, If, Match, Var
from ...spec.types import BOOL, FLOATS, DataType, FunctionType, TensorType, Type, TypeParameter
from . import palette
from .calls import call, call_type, number
from .data import variants
from .draft import Draft
from .functions import bind_calls, bind_instances, function, generic_type, global_type
from .scope import Binding, Typed

_MAX_COUNT: Final = 3


def _measure(draft: Draft) -> Type | None:
    """The type of a first parameter that can bound a recursion, with what this program may use."""
    lists = [each for each in draft.data_instances if _is_recursive(draft, each)]
    return draft.choices.pick(lists) if lists and draft.choices.chance(60) else counter_type(draft)


def counter_type(draft: Draft) -> TensorType | None:
    own = draft.tensor_types[0].dtype
    is_usual = "int32" in draft.options.dtypes and (own == "bool" or draft.choices.chance(60))
    counter = TensorType((), "int32" if is_usual else own)
    can_count = (
        "if" in draft.options.usable_features
        and call_type(draft, "greater", (counter, counter), {}) == BOOL
        and call_type(draft, "subtract", (counter, counter), {}) == counter
    )
    return counter if can_count else None


def _is_recursive(draft: Draft, data: DataType) -> bool:
    return any(data in fields for fields in variants(draft, data).values())


def start_count(draft: Draft, counter: TensorType) -> Expr:
    count = number(draft.choices.pick((2, 1, _MAX_COUNT, 0)), counter.dtype)
    if draft.choices.chance(40):
        return count.expr
    given = Typed(draft.new_input(counter) or draft.expression(counter, 1), counter)
    if counter.dtype not in FLOATS and draft.choices.chance(50):
        # Half of all inputs would otherwise skip the loop.
        return (call(draft, "floor_mod", given, number(_MAX_COUNT + 1, counter.dtype)) or count).expr
    bounded = call(draft, "minimum", given, number(_MAX_COUNT, counter.dtype))
    return (bounded or count).expr


def _entry(draft: Draft, callee: Typed) -> Binding:
    """How the function looks from outside."""
    measure = callee.type.parts[0]
    if isinstance(measure, TensorType):
        return Binding(*callee, only_called=True, first_argument=partial(start_count, draft, measure))
    return Binding(*callee, only_called="higher_order" not in draft.features)


def _step(
    draft: Draft, group: Sequence[Typed], smaller: Callable[[], Expr], goal: Type, size: int, since: int
) -> Expr:
    """The block that calls one of the group: last of all, or with more to do afterwards."""
    peers = [Binding(*each, only_called=True, first_argument=smaller) for each in group]
    callee = draft.choices.pick(peers)
    assert isinstance(callee.type, FunctionType)
    before = draft.choices.integer(0, size)
    draft.statements(before)
    if draft.may("references", 45):
        draft.disturb()
    if callee.type.result == goal and draft.choices.chance(35):
        return draft.follow(callee, (callee.type,), size - before + 3)
    bind_calls(draft, callee, 3, 1)
    if draft.choices.chance(20):
        draft.scope.append(draft.choices.pick(peers))
    return draft.block(goal, size - before + 1, since)


def _base(draft: Draft, goal: Type, size: int, since: int) -> Expr:
    if draft.may("references", 25):
        draft.disturb()
    return draft.block(goal, size // 4, since)


def countdown(
    draft: Draft, count: Var, base: Callable[[], Expr], step: Callable[[Callable[[], Expr]], Expr]
) -> Expr:
    """The body of a counting function. `step` gets a way to make the next count."""
    counter = count.annotation
    assert isinstance(counter, TensorType)

    def compute(op: str, value: int) -> Typed | None:
        return call(draft, op, Typed(count, counter), number(value, counter.dtype))

    def smaller() -> Expr:
        less = compute("subtract", 1)
        assert less is not None
        return less.expr

    stop, go_on = draft.sequence(base), draft.sequence(lambda: step(smaller), sealed_in=True)
    # A NaN is neither above 0 nor at most 0, so a float counter must ask whether to go on.
    if counter.dtype not in FLOATS and draft.choices.chance(50) and (done := compute("less_equal", 0)):
        return If(done.expr, stop, go_on)
    going_on = compute("greater", 0)
    assert going_on is not None
    return If(going_on.expr, go_on, stop)


def _counting(draft: Draft, group: Sequence[Typed], goal: Type, size: int, params: tuple[Var, ...]) -> Expr:
    since = len(draft.scope) - len(params) + 1
    base = partial(_base, draft, goal, size, since)
    return countdown(draft, params[0], base, lambda smaller: _step(draft, group, smaller, goal, size, since))


def _descending(draft: Draft, group: Sequence[Typed], goal: Type, size: int, params: tuple[Var, ...]) -> Expr:
    since, data = len(draft.scope) - len(params) + 1, params[0].annotation
    assert isinstance(data, DataType)

    def clause(name: str, fields: Sequence[Type]) -> Clause:
        bound = [draft.variable(each, annotated=False) for each in fields]
        parts = [var for var, each in zip(bound, fields, strict=True) if each is data]

        def fill() -> Expr:
            draft.scope += [
                Binding(var, each) for var, each in zip(bound, fields, strict=True) if each is not data
            ]
            if parts:
                return _step(draft, group, lambda: draft.choices.pick(parts), goal, size, since)
            return _base(draft, goal, size, since)

        return Clause(ConstructorPattern(name, tuple(bound)), draft.sequence(fill, sealed_in=True))

    return Match(params[0], tuple(clause(*each) for each in variants(draft, data).items()))


def _recursive(draft: Draft, type_: Type, group: Sequence[Typed], size: int) -> Function:
    assert isinstance(type_, FunctionType)
    body = _counting if isinstance(type_.parameters[0], TensorType) else _descending
    return function(draft, type_, size, partial(body, draft, group, type_.result, size))


def bind_loop(draft: Draft, size: int) -> None:
    measure = _measure(draft)
    if measure is None:
        return
    others = [palette.any_type(draft, 1) for _ in range(draft.choices.pick((0, 1, 1, 2)))]
    type_ = FunctionType(
        [measure, *others], others[0] if others and draft.choices.chance(60) else palette.result_type(draft)
    )
    var = draft.variable(type_, annotated=draft.choices.chance(15))
    draft.let(var, _recursive(draft, type_, [Typed(var, type_)], size // 2))
    draft.scope.append(_entry(draft, Typed(var, type_)))
    bind_calls(draft, draft.scope[-1], 2, draft.choices.pick((1, 1, 1, 2)))


def bind_recursive_globals(draft: Draft, size: int) -> None:
    measure = _measure(draft)
    if measure is None:
        return
    rest = global_type(draft)
    type_ = FunctionType([measure, *rest.parameters], rest.result)
    group = [Typed(Global(draft.name("g")), type_) for _ in range(draft.choices.pick((1, 2, 2, 3)))]
    for at, member in enumerate(group):
        assert isinstance(member.expr, Global)
        following = [group[(at + 1) % len(group)]]
        with draft.at_top_level():
            draft.functions[member.expr.name] = _recursive(draft, type_, following, size // (1 + len(group)))
    draft.globals.append(_entry(draft, draft.choices.pick(group)))
    bind_calls(draft, draft.globals[-1], 2, 1)


def bind_generic_fold(draft: Draft, size: int) -> None:
    """A polymorphic global that descends into polymorphic data, as a map or a fold does."""
    candidates = [
        DataType(name, [TypeParameter("A")]) for name, each in draft.data_types.items() if each.type_params
    ]
    lists = [each for each in candidates if _is_recursive(draft, each)]
    if not lists:
        return
    name, names = draft.name("g"), ("A", "B")[: draft.choices.integer(1, 2)]
    rest = generic_type(draft, names)
    type_ = FunctionType([draft.choices.pick(lists), *rest.parameters], rest.result)
    with draft.at_top_level():
        made = _recursive(draft, type_, [Typed(Global(name), type_)], size // 2)
    draft.functions[name] = replace(made, type_params=names)
    bind_instances(draft, name, type_, names)
