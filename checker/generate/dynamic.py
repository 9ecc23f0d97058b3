"""Productions for `?` sizes: hiding a size, checking one, and sizes that fit only at run time."""

from __future__ import annotations

from ...spec.syntax import Call, Expr, Function, If
from ...spec.types import HAS_ANY, TensorType
from .builder import Builder
from .calls import call, literal
from .scope import Typed
from .values import condition


def _converted(builder: Builder, expr: Expr, goal: TensorType) -> Expr:
    """Through an annotated let, or an annotated parameter."""
    if builder.may("closures", 35):
        param = builder.variable(goal)
        return Call(Function((param,), param), (expr,))
    return builder.checked(expr, goal)


def resized(builder: Builder, goal: TensorType, size: int) -> Expr | None:
    known = builder.at_run_time(goal)
    sources = [each for each in builder.tensor_types if each != goal and builder.at_run_time(each) == known]
    return (
        _converted(builder, builder.expression(builder.choices.pick(sources), size), goal)
        if sources
        else None
    )


def bind_other_size(builder: Builder, size: int) -> None:
    """A `?` that hides an unusual size: a 1, which broadcasts, or a misfit behind a condition."""
    unknown = next(each for each in builder.tensor_types if each.contains & HAS_ANY)
    extent = builder.choices.pick((1, builder.extent + 1))
    actual = TensorType((extent, *unknown.shape[1:]), unknown.dtype)
    odd = Typed(_converted(builder, builder.expression(actual, 1), unknown), unknown)
    usual = builder.choices.pick((unknown, builder.at_run_time(unknown)))
    joined = call(builder, "sum", call(builder, "add", odd, Typed(builder.expression(usual, 2), usual)))
    if joined is None:
        return
    if extent == 1:
        builder.bind(*joined)
    elif "if" in builder.features:
        assert isinstance(joined.type, TensorType)
        builder.bind(If(condition(builder, 2), literal(builder, joined.type), joined.expr), joined.type)
