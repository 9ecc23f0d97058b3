"""Use one expression in several places: as a shared node, or as equal or nearly equal copies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Final

from ...spec.operators import Operator
from ...spec.operators.drawing import DrawnCall
from ...spec.syntax import Call, Constant, Expr, Function, If, OpCall, walk
from ...spec.types import FunctionType, TensorType, Type, is_float_dtype
from . import program_types
from .builder import Builder
from .calls import call, call_type, combined, typed
from .indirection import unknown_condition
from .operators import drawn_call
from .scope import Typed, fresh_copy

_MAX_COPIED: Final = 14


def shared(builder: Builder, goal: Type, size: int) -> Expr | None:
    earlier = [each for each in builder.built if each.type == goal]
    return builder.recent(earlier).expr if earlier else None


def bind_shared(builder: Builder, size: int) -> None:
    if builder.built:
        builder.bind(*builder.recent(builder.built), as_let=True)


def repeated(builder: Builder, goal: Type, size: int) -> Expr | None:
    earlier = [each for each in builder.built if each.type == goal]
    return _copy(builder.recent(earlier).expr) if earlier else None


def bind_repeated(builder: Builder, size: int) -> None:
    """An earlier expression again, now and then with one constant changed a little."""
    if not builder.built:
        builder.bind(*typed(builder, program_types.tensor_type(builder), 3))
    if not builder.built:
        return
    original = builder.recent(builder.built)
    copy = _copy(original.expr)
    if copy is not None:
        builder.bind(_with_changed_constant(copy) if builder.choices.chance(20) else copy, original.type)


def _with_changed_constant(expr: Expr) -> Expr:
    """A call with the last element of its last constant changed: for a float zero, only in its sign."""
    if not isinstance(expr, OpCall) or not expr.args or not isinstance(expr.args[-1], Constant):
        return expr
    value = expr.args[-1].value.copy()
    last = value.reshape(-1)[-1:]
    last[...] = -last if is_float_dtype(value.dtype) else last == 0
    return expr.with_children((*expr.args[:-1], Constant(value)))


def _copy(expr: Expr) -> Expr | None:
    return fresh_copy(expr) if len(walk(expr)) <= _MAX_COPIED else None


def bind_similar_calls(builder: Builder, size: int) -> None:
    """Two calls of one type that differ only in one attribute, or in the order of their operands."""
    for _ in range(6 if builder.options.weighted_operators else 0):
        operator = builder.choices.pick(builder.options.weighted_operators)
        drawn = drawn_call(builder, operator)
        if drawn is None or operator.may_trap(operator.settings(drawn[1]), *drawn[0]):
            continue
        types, attrs = drawn
        changed = _other_attributes(builder, operator, drawn)
        if changed is None and len(types) == 2:
            types = (types[0], types[0])
        if (changed is None and len(types) != 2) or call_type(builder, operator.name, types, attrs) is None:
            continue
        operands = [Typed(builder.new_input(each) or builder.expression(each, 1), each) for each in types]
        again = [Typed(builder.again(each.expr), each.type) for each in operands]
        for args, given in ((operands, attrs), (again[::-1], attrs) if changed is None else (again, changed)):
            if result := call(builder, operator.name, *args, **given):
                builder.bind(*result).shown = True
        return


def _other_attributes(builder: Builder, operator: Operator, drawn: DrawnCall) -> dict[str, Any] | None:
    types, attrs = drawn
    result = call_type(builder, operator.name, types, attrs)
    rank = types[0].rank if types and isinstance(types[0], TensorType) else 1
    for _ in range(3 if operator.attributes and result else 0):
        attribute = builder.choices.pick(operator.attributes)
        value = attribute.kind.draw(builder.choices, rank)
        changed = {**attrs, attribute.name: value}
        is_new = value is not None and value != attrs.get(attribute.name, attribute.default)
        if is_new and call_type(builder, operator.name, types, changed) == result:
            return changed
    return None


def spread(builder: Builder, values: Sequence[Typed], between: Callable[[], None]) -> None:
    """Uses of two values of one type in branches, in closures, called or not, and outside those."""
    choices, type_ = builder.choices, values[0].type
    use = (lambda node: node) if builder.may("sharing", 75) else fresh_copy
    thunk = FunctionType((), type_)
    places = ["if"] * 2 * ("if" in builder.features)
    if "closures" in builder.features and thunk is not builder.stored:
        places += ["called", "dead"]
    for place in (choices.pick(places or [""]), choices.pick(["", "", "", *places])):
        first, second = (use(each.expr) for each in values[:: -1 if choices.chance(25) else 1])
        if place and builder.may("let", 45):
            first = builder.checked(first, type_)
        if place == "if":
            results: list[Expr] = [If(unknown_condition(builder), first, second)]
        elif place:
            closure = builder.bind(Function((), first), thunk, as_let=True)
            closure.used = True
            results = [Call(builder.follow(closure), ()) for _ in range(2 if place == "called" else 0)]
        else:
            results = [first, second][: choices.pick((1, 2, 2))]
        for result in results:
            builder.bind(result, type_, as_let=True).shown = True
        between()


def bind_spread(builder: Builder, size: int) -> None:
    type_ = program_types.tensor_type(builder)
    values = [combined(builder, typed(builder, type_, 1), typed(builder, type_, 1)) for _ in range(2)]
    spread(builder, values, lambda: None)
