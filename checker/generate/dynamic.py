"""`?` sizes: forgetting a size, checking one, and sizes that only fit, or only matter, at run time."""

from __future__ import annotations

from ...spec.syntax import Call, Expr, Function, If
from ...spec.types import HAS_ANY, TensorType
from .calls import call, literal
from .draft import Draft
from .scope import Typed
from .values import condition


def _converted(draft: Draft, expr: Expr, goal: TensorType) -> Expr:
    """Through an annotated let, or an annotated parameter."""
    if draft.may("closures", 35):
        param = draft.variable(goal)
        return Call(Function((param,), param), (expr,))
    return draft.checked(expr, goal)


def resized(draft: Draft, goal: TensorType, size: int) -> Expr | None:
    known = draft.at_run_time(goal)
    sources = [each for each in draft.tensor_types if each != goal and draft.at_run_time(each) == known]
    return _converted(draft, draft.expression(draft.choices.pick(sources), size), goal) if sources else None


def bind_other_size(draft: Draft, size: int) -> None:
    """A `?` that hides an unusual size: a 1, which broadcasts, or a misfit behind a condition."""
    unknown = next(each for each in draft.tensor_types if each.contains & HAS_ANY)
    extent = draft.choices.pick((1, draft.extent + 1))
    actual = TensorType((extent, *unknown.shape[1:]), unknown.dtype)
    odd = Typed(_converted(draft, draft.expression(actual, 1), unknown), unknown)
    usual = draft.choices.pick((unknown, draft.at_run_time(unknown)))
    joined = call(draft, "sum", call(draft, "add", odd, Typed(draft.expression(usual, 2), usual)))
    if joined is None:
        return
    if extent == 1:
        draft.bind(*joined)
    elif "if" in draft.features:
        assert isinstance(joined.type, TensorType)
        draft.bind(If(condition(draft, 2), literal(draft, joined.type), joined.expr), joined.type)
