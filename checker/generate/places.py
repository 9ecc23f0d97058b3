"""The places where an access to a reference can happen, other than in plain sight."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Final, NamedTuple

from ...spec.syntax import (
    Call,
    Clause,
    ConstructorPattern,
    Expr,
    Function,
    Global,
    If,
    Let,
    Match,
    Pattern,
    Projection,
    RefNew,
    RefRead,
    Tuple,
    Var,
    Wildcard,
)
from ...spec.types import UNIT, FunctionType, Type
from . import recursion
from .data import variants
from .disguises import disguised, unknown_condition
from .draft import Draft
from .functions import function
from .scope import Binding, Typed


class Action(NamedTuple):
    """`on(cell)` makes an expression of `type`, and may add bindings to the open sequence."""

    type: Type
    on: Callable[[Binding], Expr]


def _idle(draft: Draft, type_: Type) -> Expr:
    return Tuple(()) if type_ is UNIT else draft.expression(type_, 1)


def _in_a_branch(draft: Draft, action: Action, cell: Binding) -> Expr:
    test = unknown_condition(draft)
    arms = [draft.sequence(lambda: action.on(cell)), draft.sequence(lambda: _idle(draft, action.type))]
    return If(test, *arms[:: draft.choices.pick((1, -1))])


def _in_a_clause(draft: Draft, action: Action, cell: Binding) -> Expr:
    data = draft.choices.pick(draft.data_instances)
    scrutinee = draft.expression(data, 1)
    name, fields = draft.choices.pick(list(variants(draft, data).items()))
    patterns: list[Pattern] = [ConstructorPattern(name, tuple(Wildcard() for _ in fields)), Wildcard()]
    bodies = [draft.sequence(lambda: action.on(cell)), draft.sequence(lambda: _idle(draft, action.type))]
    return Match(scrutinee, tuple(map(Clause, patterns, bodies[:: draft.choices.pick((1, -1))])))


def _in_a_field(draft: Draft, action: Action, cell: Binding) -> Expr:
    fields = action.on(cell), draft.expression(cell.type.parts[0], 1)
    order = draft.choices.pick((1, -1))
    return Projection(Tuple(fields[::order]), int(order < 0))


def _in_an_initialiser(draft: Draft, action: Action, cell: Binding) -> Expr:
    return RefRead(RefNew(action.on(cell)))


def _in_a_condition(draft: Draft, action: Action, cell: Binding) -> Expr:
    test = Let(Var(draft.name("u")), action.on(cell), unknown_condition(draft))
    return If(test, *(draft.sequence(lambda: _idle(draft, action.type)) for _ in range(2)))


def _in_a_let(draft: Draft, action: Action, cell: Binding) -> Expr:
    return draft.sequence(lambda: draft.follow(draft.bind(action.on(cell), action.type, as_let=True)))


def _cell_within(draft: Draft, params: tuple[Var, ...], cell: Binding) -> Binding:
    """The cell as a function sees it: as its last parameter, or else captured."""
    return Binding(params[-1], cell.type) if params and params[-1].annotation is cell.type else cell


def closure_for(draft: Draft, action: Action, cell: Binding, *, captures: bool) -> Typed:
    type_ = FunctionType([] if captures else [cell.type], action.type)
    return Typed(
        function(draft, type_, 0, lambda params: action.on(_cell_within(draft, params, cell))), type_
    )


def invoked(draft: Draft, callee: Typed, cell: Binding) -> Expr:
    """A call of a function that may have come some way round, so that no analysis knows which it is."""
    args = (draft.follow(cell),) * (len(callee.type.parts) - 1)
    return Call(disguised(draft, callee) if draft.may("higher_order", 55) else callee.expr, args)


def _in_a_closure(draft: Draft, action: Action, cell: Binding) -> Expr:
    closure = closure_for(draft, action, cell, captures=draft.choices.chance(55))
    return invoked(draft, Typed(draft.follow(draft.bind(*closure)), closure.type), cell)


def _in_a_global(draft: Draft, action: Action, cell: Binding) -> Expr:
    name = draft.name("g")
    with draft.at_top_level():
        made, type_ = closure_for(draft, action, cell, captures=False)
    assert isinstance(made, Function)
    draft.functions[name] = made
    return invoked(draft, Typed(Global(name), type_), cell)


def _in_a_loop(draft: Draft, action: Action, cell: Binding) -> Expr:
    """In the base case, or before or after the recursive call. A global may recur through a second one."""
    counter = recursion.counter_type(draft)
    if counter is None:
        return action.on(cell)
    is_global = "closures" not in draft.features or draft.may("globals", 40)
    type_ = FunctionType([counter, *[cell.type] * (is_global or draft.choices.chance(35))], action.type)
    place = draft.choices.pick(("before", "base", "after"))

    def body(callee: Callable[[], Expr], acts: bool, params: tuple[Var, ...]) -> Expr:
        own = _cell_within(draft, params, cell)

        def step(smaller: Callable[[], Expr]) -> Expr:
            if acts and place == "before":
                draft.bind(action.on(own), action.type, as_let=True).used = True
            again = Call(callee(), (smaller(), *params[1:]))
            if draft.choices.chance(30) and not (acts and place == "after"):
                return again
            draft.let(Var(draft.name("u")), again)
            return action.on(own) if acts and place == "after" else _idle(draft, action.type)

        def base() -> Expr:
            return action.on(own) if acts and place == "base" else _idle(draft, action.type)

        return recursion.countdown(draft, params[0], base, step)

    args = (recursion.start_count(draft, counter), *[draft.follow(cell)] * (len(type_.parameters) - 1))
    if not is_global:
        var = draft.variable(type_, annotated=False)
        draft.let(var, function(draft, type_, 0, partial(body, lambda: var, True)))
        return Call(var, args)
    names = [draft.name("g") for _ in range(draft.choices.integer(1, 2))]
    for name, following in zip(names, reversed(names), strict=True):
        with draft.at_top_level():
            draft.functions[name] = function(
                draft, type_, 0, partial(body, partial(Global, following), name == names[-1])
            )
    return Call(Global(names[0]), args)


_PLACES: Final[tuple[tuple[Callable[[Draft, Action, Binding], Expr], tuple[str, ...]], ...]] = (
    (_in_a_let, ()),
    (_in_a_field, ()),
    (_in_an_initialiser, ()),
    (_in_a_condition, ("if",)),
    *[(_in_a_branch, ("if",))] * 4,
    *[(_in_a_clause, ("data",))] * 4,
    *[(_in_a_closure, ("closures",))] * 3,
    *[(_in_a_global, ("globals",))] * 2,
    *[(_in_a_loop, ("recursion", "closures"))] * 3,
    (_in_a_loop, ("recursion", "globals")),
)


def in_some_place(draft: Draft, action: Action) -> Action:
    place = draft.choices.pick([each for each, needs in _PLACES if draft.features.issuperset(needs)])
    return Action(action.type, partial(place, draft, action))
