"""One expression in several places: as a shared node, as equal copies, or as copies that nearly are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Final

from ...spec.operators import Operator
from ...spec.operators.drawing import DrawnCall
from ...spec.syntax import Call, Constant, Expr, Function, If, OpCall, walk
from ...spec.types import FunctionType, TensorType, Type, is_float_dtype
from . import palette
from .calls import call, call_type, mixed, typed
from .disguises import unknown_condition
from .draft import Draft
from .operators import drawn_call
from .scope import Typed, fresh_copy

_MAX_COPIED: Final = 14


def shared(draft: Draft, goal: Type, size: int) -> Expr | None:
    earlier = [each for each in draft.built if each.type == goal]
    return draft.recent(earlier).expr if earlier else None


def bind_shared(draft: Draft, size: int) -> None:
    if draft.built:
        draft.bind(*draft.recent(draft.built), as_let=True)


def repeated(draft: Draft, goal: Type, size: int) -> Expr | None:
    earlier = [each for each in draft.built if each.type == goal]
    return _copy(draft.recent(earlier).expr) if earlier else None


def bind_repeated(draft: Draft, size: int) -> None:
    """An earlier expression again, now and then with one constant changed a little."""
    if not draft.built:
        draft.bind(*typed(draft, palette.tensor_type(draft), 3))
    if not draft.built:
        return
    original = draft.recent(draft.built)
    copy = _copy(original.expr)
    if copy is not None:
        draft.bind(_nudged(copy) if draft.choices.chance(20) else copy, original.type)


def _nudged(expr: Expr) -> Expr:
    """A call with the last element of its last constant changed: for a float zero, only in its sign."""
    if not isinstance(expr, OpCall) or not expr.args or not isinstance(expr.args[-1], Constant):
        return expr
    value = expr.args[-1].value.copy()
    last = value.reshape(-1)[-1:]
    last[...] = -last if is_float_dtype(value.dtype) else last == 0
    return expr.with_children((*expr.args[:-1], Constant(value)))


def _copy(expr: Expr) -> Expr | None:
    return fresh_copy(expr) if len(walk(expr)) <= _MAX_COPIED else None


def bind_twins(draft: Draft, size: int) -> None:
    """Two calls of one type that differ only in one attribute, or in the order of their operands."""
    for _ in range(6 if draft.options.operator_urn else 0):
        operator = draft.choices.pick(draft.options.operator_urn)
        drawn = drawn_call(draft, operator)
        if drawn is None or operator.may_trap(operator.settings(drawn[1]), *drawn[0]):
            continue
        types, attrs = drawn
        changed = _other_attributes(draft, operator, drawn)
        if changed is None and len(types) == 2:
            types = (types[0], types[0])
        if (changed is None and len(types) != 2) or call_type(draft, operator.name, types, attrs) is None:
            continue
        operands = [Typed(draft.new_input(each) or draft.expression(each, 1), each) for each in types]
        again = [Typed(draft.again(each.expr), each.type) for each in operands]
        for args, given in ((operands, attrs), (again[::-1], attrs) if changed is None else (again, changed)):
            if result := call(draft, operator.name, *args, **given):
                draft.bind(*result).shown = True
        return


def _other_attributes(draft: Draft, operator: Operator, drawn: DrawnCall) -> dict[str, Any] | None:
    types, attrs = drawn
    result = call_type(draft, operator.name, types, attrs)
    rank = types[0].rank if types and isinstance(types[0], TensorType) else 1
    for _ in range(3 if operator.attributes and result else 0):
        attribute = draft.choices.pick(operator.attributes)
        value = attribute.kind.draw(draft.choices, rank)
        changed = {**attrs, attribute.name: value}
        is_new = value is not None and value != attrs.get(attribute.name, attribute.default)
        if is_new and call_type(draft, operator.name, types, changed) == result:
            return changed
    return None


def spread(draft: Draft, values: Sequence[Typed], between: Callable[[], None]) -> None:
    """Uses of two values of one type in branches, in closures, called or not, and outside those."""
    choices, type_ = draft.choices, values[0].type
    use = (lambda node: node) if draft.may("sharing", 75) else fresh_copy
    thunk = FunctionType((), type_)
    places = ["if"] * 2 * ("if" in draft.features)
    if "closures" in draft.features and thunk is not draft.stored:
        places += ["called", "dead"]
    for place in (choices.pick(places or [""]), choices.pick(["", "", "", *places])):
        first, second = (use(each.expr) for each in values[:: -1 if choices.chance(25) else 1])
        if place and draft.may("let", 45):
            first = draft.checked(first, type_)
        if place == "if":
            results: list[Expr] = [If(unknown_condition(draft), first, second)]
        elif place:
            closure = draft.bind(Function((), first), thunk, as_let=True)
            closure.used = True
            results = [Call(draft.follow(closure), ()) for _ in range(2 if place == "called" else 0)]
        else:
            results = [first, second][: choices.pick((1, 2, 2))]
        for result in results:
            draft.bind(result, type_, as_let=True).shown = True
        between()


def bind_spread(draft: Draft, size: int) -> None:
    type_ = palette.tensor_type(draft)
    values = [mixed(draft, typed(draft, type_, 1), typed(draft, type_, 1)) for _ in range(2)]
    spread(draft, values, lambda: None)
