"""Pass a value through other constructs, so that an analysis cannot tell what it is."""

from __future__ import annotations

from ...spec.syntax import Call, Expr, Function, If, Projection, RefNew, RefRead, Tuple
from ...spec.types import BOOL
from .builder import Builder
from .operators import comparison
from .scope import Typed


def unknown_condition(builder: Builder) -> Expr:
    """One that depends on an input, if there can be any."""
    fresh = builder.new_input(BOOL) if not builder.choices.chance(20) else None
    return fresh or builder.existing(BOOL) or comparison(builder, BOOL, 1) or builder.expression(BOOL, 1)


def indirect(builder: Builder, value: Typed) -> Expr:
    """The value, by way of a tuple, a reference or a call, or as one of two that a branch picks."""
    way = builder.choices.pick(("tuples", "if", "if", "if", "references", "closures"))
    if way not in builder.features:
        return value.expr
    if way == "tuples":
        return Projection(Tuple((value.expr,)), 0)
    if way == "if":
        test = unknown_condition(builder)
        arms = value.expr, builder.sequence(lambda: builder.expression(value.type, 1))
        return If(test, *arms[:: builder.choices.pick((1, -1))])
    if way == "references":
        return RefRead(RefNew(value.expr))
    param = builder.variable(value.type)
    return Call(Function((param,), param), (value.expr,))
