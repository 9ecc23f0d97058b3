"""Making what a program computed, and what it did to its references, show in its result."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Final

from ...spec.syntax import Expr, Let, RefWrite, Tuple, Var
from ...spec.types import FLOATS, UNIT, DataType, FunctionType, RefType, TensorType, TupleType, Type
from . import palette
from .calls import mixed, typed
from .data import match_on
from .draft import Draft
from .scope import READ, Binding, Route, Typed

_MAX_FIELDS: Final = 24


def _digest(draft: Draft, binding: Binding, size: int) -> Typed | None:
    """A tensor that depends on the binding."""
    tensor = draft.part_of(binding, TensorType, min(size, 1))
    if tensor is None and size > 0 and (data := draft.part_of(binding, DataType, 1)):
        goal = palette.tensor_type(draft)
        return Typed(match_on(draft, data, goal, 0), goal)
    return tensor


def conclusion(draft: Draft, goal: Type, size: int, since: int) -> Expr:
    """The end of a block. What it leaves unused is mixed into its value, or written to a reference."""
    result = typed(draft, goal, size)
    unused = [each for each in draft.scope[since:] if not each.used][-2:]
    for binding in unused:
        if binding.used or draft.choices.chance(12):
            continue
        if isinstance(goal, TensorType):
            if digest := _digest(draft, binding, size):
                result = mixed(draft, result, digest)
        elif size > 0 and "let" in draft.features and (effect := _recorded(draft, binding)):
            result = Typed(Let(Var(draft.name("u")), effect, result.expr), goal)
    return result.expr


def _recorded(draft: Draft, binding: Binding) -> Expr | None:
    cell = draft.existing(RefType(binding.type)) if not binding.only_called else None
    return cell and RefWrite(cell, draft.follow(binding))


def _views(draft: Draft, binding: Binding, type_: Type, route: Route = ()) -> Iterator[Typed]:
    """Values that @main may return, and that between them show what is at the end of the route."""
    is_whole = bool(route) or not binding.only_called
    if (
        is_whole
        and palette.may_cross_main(draft, type_)
        and (isinstance(type_, TensorType) or not draft.choices.chance(30))
    ):
        yield Typed(draft.follow(binding, route, 1), type_)
    elif isinstance(type_, TupleType):
        for index, field in enumerate(type_.fields):
            yield from _views(draft, binding, field, (*route, index))
    elif isinstance(type_, RefType):
        yield from _views(draft, binding, type_.contents, (*route, READ))
    elif isinstance(type_, FunctionType):
        if type_.result is UNIT and "tuples" in draft.features:
            yield Typed(draft.follow(binding, (*route, type_), 1), UNIT)
        else:
            yield from _views(draft, binding, type_.result, (*route, type_))
    elif isinstance(type_, DataType):
        goal = palette.tensor_type(draft)
        yield Typed(match_on(draft, Typed(draft.follow(binding, route, 1), type_), goal, 0), goal)


def main_result(draft: Draft) -> Expr:
    """What is still unused, then the last state of the references."""
    cells = [each for each in draft.scope if any(isinstance(reached, RefType) for reached in each.plain)]
    fields: list[Typed] = []
    for binding in reversed(draft.scope[:]):
        if (binding.shown or not binding.used) and binding not in cells and len(fields) < _MAX_FIELDS:
            fields += _views(draft, binding, binding.type)
    for binding in cells[-4:]:
        if binding.shown or (binding.shown is None and not draft.may("dead_code", 20)):
            fields += _views(draft, binding, binding.type)
    if not fields or (draft.options.differentiable and not any(map(_is_float, fields))):
        fields.insert(0, typed(draft, draft.tensor_types[0], 4))
    if len(fields) == 1:
        return fields[0].expr
    if "tuples" in draft.features:
        return Tuple(tuple(each.expr for each in fields))
    tensors = sorted(
        (each for each in fields if isinstance(each.type, TensorType)), key=_is_float, reverse=True
    )
    result = (tensors or fields)[0]
    for other in tensors[1:]:
        result = mixed(draft, result, other)
    return result.expr


def _is_float(value: Typed) -> bool:
    return isinstance(value.type, TensorType) and value.type.dtype in FLOATS
