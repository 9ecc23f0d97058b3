"""Ways to keep an analysis from knowing what a value is."""

from __future__ import annotations

from ...spec.syntax import Call, Expr, Function, If, Projection, RefNew, RefRead, Tuple
from ...spec.types import BOOL
from .draft import Draft
from .operators import comparison
from .scope import Typed


def unknown_condition(draft: Draft) -> Expr:
    """One that depends on an input, if there can be any."""
    fresh = draft.new_input(BOOL) if not draft.choices.chance(20) else None
    return fresh or draft.existing(BOOL) or comparison(draft, BOOL, 1) or draft.expression(BOOL, 1)


def disguised(draft: Draft, value: Typed) -> Expr:
    """The value, by way of a tuple, a reference or a call, or as one of two that a branch picks."""
    way = draft.choices.pick(("tuples", "if", "if", "if", "references", "closures"))
    if way not in draft.features:
        return value.expr
    if way == "tuples":
        return Projection(Tuple((value.expr,)), 0)
    if way == "if":
        test = unknown_condition(draft)
        arms = value.expr, draft.sequence(lambda: draft.expression(value.type, 1))
        return If(test, *arms[:: draft.choices.pick((1, -1))])
    if way == "references":
        return RefRead(RefNew(value.expr))
    param = draft.variable(value.type)
    return Call(Function((param,), param), (value.expr,))
