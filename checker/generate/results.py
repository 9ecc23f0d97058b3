"""Build results that depend on everything that a block computed or wrote."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Final

from ...spec.syntax import Expr, Let, RefWrite, Tuple, Var
from ...spec.types import FLOATS, UNIT, DataType, FunctionType, RefType, TensorType, TupleType, Type
from . import program_types
from .builder import Builder
from .calls import combined, typed
from .data import match_on
from .scope import READ, Binding, Route, Typed

_MAX_FIELDS: Final = 24


def _tensor_from(builder: Builder, binding: Binding, size: int) -> Typed | None:
    """A tensor that depends on the binding."""
    tensor = builder.part_of(binding, TensorType, min(size, 1))
    if tensor is None and size > 0 and (data := builder.part_of(binding, DataType, 1)):
        goal = program_types.tensor_type(builder)
        return Typed(match_on(builder, data, goal, 0), goal)
    return tensor


def block_result(builder: Builder, goal: Type, size: int, since: int) -> Expr:
    """The end of a block. What it leaves unused is mixed into its value, or written to a reference."""
    result = typed(builder, goal, size)
    unused = [each for each in builder.scope[since:] if not each.used][-2:]
    for binding in unused:
        if binding.used or builder.choices.chance(12):
            continue
        if isinstance(goal, TensorType):
            if digest := _tensor_from(builder, binding, size):
                result = combined(builder, result, digest)
        elif size > 0 and "let" in builder.features and (effect := _recorded(builder, binding)):
            result = Typed(Let(Var(builder.name("u")), effect, result.expr), goal)
    return result.expr


def _recorded(builder: Builder, binding: Binding) -> Expr | None:
    cell = builder.existing(RefType(binding.type)) if not binding.only_called else None
    return cell and RefWrite(cell, builder.follow(binding))


def _views(builder: Builder, binding: Binding, type_: Type, route: Route = ()) -> Iterator[Typed]:
    """Values that @main may return, and that between them show what is at the end of the route."""
    is_whole = bool(route) or not binding.only_called
    if (
        is_whole
        and program_types.may_cross_main(builder, type_)
        and (isinstance(type_, TensorType) or not builder.choices.chance(30))
    ):
        yield Typed(builder.follow(binding, route, 1), type_)
    elif isinstance(type_, TupleType):
        for index, field in enumerate(type_.fields):
            yield from _views(builder, binding, field, (*route, index))
    elif isinstance(type_, RefType):
        yield from _views(builder, binding, type_.contents, (*route, READ))
    elif isinstance(type_, FunctionType):
        if type_.result is UNIT and "tuples" in builder.features:
            yield Typed(builder.follow(binding, (*route, type_), 1), UNIT)
        else:
            yield from _views(builder, binding, type_.result, (*route, type_))
    elif isinstance(type_, DataType):
        goal = program_types.tensor_type(builder)
        yield Typed(match_on(builder, Typed(builder.follow(binding, route, 1), type_), goal, 0), goal)


def main_result(builder: Builder) -> Expr:
    """What is still unused, then the last state of the references."""
    cells = [each for each in builder.scope if any(isinstance(reached, RefType) for reached in each.plain)]
    fields: list[Typed] = []
    for binding in reversed(builder.scope[:]):
        if (binding.shown or not binding.used) and binding not in cells and len(fields) < _MAX_FIELDS:
            fields += _views(builder, binding, binding.type)
    for binding in cells[-4:]:
        if binding.shown or (binding.shown is None and not builder.may("dead_code", 20)):
            fields += _views(builder, binding, binding.type)
    if not fields or (builder.options.differentiable and not any(map(_is_float, fields))):
        fields.insert(0, typed(builder, builder.tensor_types[0], 4))
    if len(fields) == 1:
        return fields[0].expr
    if "tuples" in builder.features:
        return Tuple(tuple(each.expr for each in fields))
    tensors = sorted(
        (each for each in fields if isinstance(each.type, TensorType)), key=_is_float, reverse=True
    )
    result = (tensors or fields)[0]
    for other in tensors[1:]:
        result = combined(builder, result, other)
    return result.expr


def _is_float(value: Typed) -> bool:
    return isinstance(value.type, TensorType) and value.type.dtype in FLOATS
