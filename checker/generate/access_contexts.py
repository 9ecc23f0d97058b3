"""Put an access to a reference inside a branch, a clause, a function or a loop."""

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
from .builder import Builder
from .data import variants
from .functions import function
from .indirection import indirect, unknown_condition
from .scope import Binding, Typed


class Action(NamedTuple):
    """`on(cell)` makes an expression of `type`, and may add bindings to the open sequence."""

    type: Type
    on: Callable[[Binding], Expr]


def _trivial(builder: Builder, type_: Type) -> Expr:
    return Tuple(()) if type_ is UNIT else builder.expression(type_, 1)


def _in_a_branch(builder: Builder, action: Action, cell: Binding) -> Expr:
    test = unknown_condition(builder)
    arms = [
        builder.sequence(lambda: action.on(cell)),
        builder.sequence(lambda: _trivial(builder, action.type)),
    ]
    return If(test, *arms[:: builder.choices.pick((1, -1))])


def _in_a_clause(builder: Builder, action: Action, cell: Binding) -> Expr:
    data = builder.choices.pick(builder.data_instances)
    scrutinee = builder.expression(data, 1)
    name, fields = builder.choices.pick(list(variants(builder, data).items()))
    patterns: list[Pattern] = [ConstructorPattern(name, tuple(Wildcard() for _ in fields)), Wildcard()]
    bodies = [
        builder.sequence(lambda: action.on(cell)),
        builder.sequence(lambda: _trivial(builder, action.type)),
    ]
    return Match(scrutinee, tuple(map(Clause, patterns, bodies[:: builder.choices.pick((1, -1))])))


def _in_a_field(builder: Builder, action: Action, cell: Binding) -> Expr:
    fields = action.on(cell), builder.expression(cell.type.parts[0], 1)
    order = builder.choices.pick((1, -1))
    return Projection(Tuple(fields[::order]), int(order < 0))


def _in_an_initialiser(builder: Builder, action: Action, cell: Binding) -> Expr:
    return RefRead(RefNew(action.on(cell)))


def _in_a_condition(builder: Builder, action: Action, cell: Binding) -> Expr:
    test = Let(Var(builder.name("u")), action.on(cell), unknown_condition(builder))
    return If(test, *(builder.sequence(lambda: _trivial(builder, action.type)) for _ in range(2)))


def _in_a_let(builder: Builder, action: Action, cell: Binding) -> Expr:
    return builder.sequence(lambda: builder.follow(builder.bind(action.on(cell), action.type, as_let=True)))


def _cell_within(builder: Builder, params: tuple[Var, ...], cell: Binding) -> Binding:
    """The cell as a function sees it: as its last parameter, or else captured."""
    return Binding(params[-1], cell.type) if params and params[-1].annotation is cell.type else cell


def closure_for(builder: Builder, action: Action, cell: Binding, *, captures: bool) -> Typed:
    type_ = FunctionType([] if captures else [cell.type], action.type)
    return Typed(
        function(builder, type_, 0, lambda params: action.on(_cell_within(builder, params, cell))), type_
    )


def invoked(builder: Builder, callee: Typed, cell: Binding) -> Expr:
    """A call of the function, often through an indirection that hides it from analyses."""
    args = (builder.follow(cell),) * (len(callee.type.parts) - 1)
    return Call(indirect(builder, callee) if builder.may("higher_order", 55) else callee.expr, args)


def _in_a_closure(builder: Builder, action: Action, cell: Binding) -> Expr:
    closure = closure_for(builder, action, cell, captures=builder.choices.chance(55))
    return invoked(builder, Typed(builder.follow(builder.bind(*closure)), closure.type), cell)


def _in_a_global(builder: Builder, action: Action, cell: Binding) -> Expr:
    name = builder.name("g")
    with builder.at_top_level():
        made, type_ = closure_for(builder, action, cell, captures=False)
    assert isinstance(made, Function)
    builder.functions[name] = made
    return invoked(builder, Typed(Global(name), type_), cell)


def _in_a_loop(builder: Builder, action: Action, cell: Binding) -> Expr:
    """In the base case, or before or after the recursive call. A global may recur through a second one."""
    counter = recursion.counter_type(builder)
    if counter is None:
        return action.on(cell)
    is_global = "closures" not in builder.features or builder.may("globals", 40)
    type_ = FunctionType([counter, *[cell.type] * (is_global or builder.choices.chance(35))], action.type)
    place = builder.choices.pick(("before", "base", "after"))

    def body(callee: Callable[[], Expr], acts: bool, params: tuple[Var, ...]) -> Expr:
        own = _cell_within(builder, params, cell)

        def step(smaller: Callable[[], Expr]) -> Expr:
            if acts and place == "before":
                builder.bind(action.on(own), action.type, as_let=True).used = True
            again = Call(callee(), (smaller(), *params[1:]))
            if builder.choices.chance(30) and not (acts and place == "after"):
                return again
            builder.let(Var(builder.name("u")), again)
            return action.on(own) if acts and place == "after" else _trivial(builder, action.type)

        def base() -> Expr:
            return action.on(own) if acts and place == "base" else _trivial(builder, action.type)

        return recursion.countdown(builder, params[0], base, step)

    args = (recursion.start_count(builder, counter), *[builder.follow(cell)] * (len(type_.parameters) - 1))
    if not is_global:
        var = builder.variable(type_, annotated=False)
        builder.let(var, function(builder, type_, 0, partial(body, lambda: var, True)))
        return Call(var, args)
    names = [builder.name("g") for _ in range(builder.choices.integer(1, 2))]
    for name, following in zip(names, reversed(names), strict=True):
        with builder.at_top_level():
            builder.functions[name] = function(
                builder, type_, 0, partial(body, partial(Global, following), name == names[-1])
            )
    return Call(Global(names[0]), args)


_CONTEXTS: Final[tuple[tuple[Callable[[Builder, Action, Binding], Expr], tuple[str, ...]], ...]] = (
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


def in_some_context(builder: Builder, action: Action) -> Action:
    place = builder.choices.pick([each for each, needs in _CONTEXTS if builder.features.issuperset(needs)])
    return Action(action.type, partial(place, builder, action))
