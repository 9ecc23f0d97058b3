"""Calls of any operator, drawn from its table entry."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Final

from ...spec.operators import Operator
from ...spec.operators.drawing import DrawnCall, NoCall, draw_call
from ...spec.syntax import Expr, If, Tuple
from ...spec.types import DTYPES, FLOATS, HAS_ANY, INTEGERS, SIGNED, TensorType, TupleType, Type
from . import calls, domains, palette
from .calls import call, call_type, literal, number, tensor_of, typed
from .draft import Draft
from .options import CHECKPOINT
from .scope import Typed

_ARITHMETIC: Final = ("add", "multiply", "subtract")
_NO_FLOATS: Final = (*SIGNED, "bool")
_MOSTLY_FLOATS: Final = ("float32", "float64", "int32", "bool")
_ENOUGH_ELEMENTS: Final = 4
_ROOMY: Final = ((2, 2, 2), (2, 3, 2), (3, 2, 4), (3, 3, 3), (2, 2, 3), (2, 3, 1, 2), (3, 3), (2, 2, 2, 2))
_LOGIC: Final = ("logical_and", "logical_or", "not_equal")


def drawn_call(
    draft: Draft, operator: Operator, first: Type | None = None, among: tuple[str, ...] = DTYPES
) -> DrawnCall | None:
    """The operand types and attributes of a call that the options allow."""
    allowed = draft.options.dtypes
    dtypes = among if len(allowed) == len(DTYPES) else tuple(each for each in among if each in allowed)
    known = draft.at_run_time(first) if first is not None and first.contains & HAS_ANY else first
    try:
        operands, attrs = draw_call(operator, draft.choices, dtypes=dtypes, first=known)
    except NoCall:
        return None
    if first is not None:
        operands = (first, *operands[1:])
    return (operands, attrs) if all(calls.is_allowed(draft, each) for each in operands) else None


def completed(
    draft: Draft,
    operator: Operator,
    drawn: DrawnCall,
    first: Typed | None,
    size: int,
    *,
    constant: bool = False,
    confined: bool = True,
) -> Typed | None:
    """The call with its operands: seldom ones that trap nor, if `confined`, ones outside its domain."""
    operands, attrs = drawn
    result = call_type(draft, operator.name, operands, attrs)
    if result is None:
        return None
    settings = operator.settings(attrs)
    avoids_traps = operator.may_trap(settings, *operands) and not draft.choices.chance(1 if constant else 4)
    actual = tuple(map(draft.at_run_time, operands)) if avoids_traps else operands
    args: list[Expr] = []
    for at, (operand, type_) in enumerate(zip(operator.operands, operands, strict=True)):
        is_confined = confined and domains.is_restricted(operand, type_) and not draft.choices.chance(15)
        may_be_fixed = avoids_traps and at and not type_.contains & HAS_ANY
        if may_be_fixed and (
            safe := domains.constant_that_cannot_trap(operator, settings, actual, at, draft.choices)
        ):
            args.append(safe)
        elif constant and is_confined and isinstance(type_, TensorType):
            args.append(domains.constant_in_domain(operand, type_, draft.choices))
        elif constant:
            args.append(_constant_operand(draft, type_))
        else:
            given = first if first and not at else Typed(_operand(draft, type_, size // len(operands)), type_)
            args.append((domains.mapped_into_domain(draft, operand, given) if is_confined else given).expr)
    return Typed(calls.node(operator.name, args, attrs), result)


def _operand(draft: Draft, type_: Type, size: int) -> Expr:
    if isinstance(type_, TupleType) and not draft.choices.chance(25):
        return Tuple(tuple(_operand(draft, each, size // 2) for each in type_.fields))
    if isinstance(type_, TensorType) and draft.choices.chance(65) and (fresh := draft.new_input(type_)):
        return fresh
    return draft.expression(type_, size)


def _constant_operand(draft: Draft, type_: Type) -> Expr:
    if isinstance(type_, TensorType):
        awkward = "awkward" if draft.choices.chance(60) else None
        special = "special" if not draft.options.differentiable and draft.choices.chance(8) else None
        return literal(draft, type_, special or awkward)
    return Tuple(tuple(_constant_operand(draft, each) for each in type_.parts))


def new_call(draft: Draft, operator: Operator) -> DrawnCall | None:
    """Left to itself, a draw seldom has signed integers, may have no float to differentiate, and often
    has too few elements to tell one axis, or one rounding, from another."""
    among: tuple[str, ...]
    if draft.options.differentiable:
        among = _MOSTLY_FLOATS if not draft.choices.chance(15) else DTYPES
    else:
        among = _NO_FLOATS if draft.choices.chance(40) else DTYPES
    if not operator.operands or not any(each in operator.operands[0].dtypes for each in among[:2]):
        among = DTYPES
    roomy = (
        _roomy_operand(draft, operator, among) if operator.attributes and draft.choices.chance(55) else None
    )
    drawn = drawn_call(draft, operator, roomy, among) if roomy else None
    drawn = drawn or drawn_call(draft, operator, None, among) or drawn_call(draft, operator)
    for _ in range(2):
        if drawn and drawn[0] and _elements(drawn[0][0]) < _ENOUGH_ELEMENTS and draft.choices.chance(75):
            drawn = drawn_call(draft, operator, None, among) or drawn
    return drawn


def _roomy_operand(draft: Draft, operator: Operator, among: tuple[str, ...]) -> TensorType | None:
    """Three real axes tell a permutation from its inverse, and the middle from an end. Equal sizes hide a
    mixed-up axis from the type checker."""
    if not operator.operands or operator.operands[0].is_tuple:
        return None
    wanted = FLOATS[:2] if among is _MOSTLY_FLOATS else among
    dtypes = [each for each in wanted if each in operator.operands[0].dtypes and each in draft.options.dtypes]
    return TensorType(draft.choices.pick(_ROOMY), draft.choices.dtype(dtypes)) if dtypes else None


def _elements(type_: Type) -> int:
    return math.prod(type_.shape) if isinstance(type_, TensorType) else sum(map(_elements, type_.parts))


def table_call(
    draft: Draft, size: int, first: Typed | None = None, *, constant: bool = False
) -> Typed | None:
    """A call of any operator. It continues from `first` if the operator can take that."""
    urn = draft.options.operator_urn
    for _ in range(3 if urn else 0):
        operator = draft.choices.pick(urn)
        drawn = drawn_call(draft, operator, first.type) if first else None
        chained = first if drawn else None
        drawn = drawn or new_call(draft, operator)
        if drawn and (result := completed(draft, operator, drawn, chained, size, constant=constant)):
            return result
    return None


def applied(draft: Draft, op: str, first: Typed, preferred: Mapping[str, Any] | None = None) -> Typed | None:
    """A call of the named operator on `first`, if possible one whose attributes are the `preferred` ones."""
    operator = draft.options.usable_operators.get(op)
    if operator is None:
        return None
    best = None
    for _ in range(4):
        if drawn := drawn_call(draft, operator, first.type):
            best, settings = drawn, vars(operator.settings(drawn[1]))
            if all(settings.get(name, value) == value for name, value in (preferred or {}).items()):
                break
    return completed(draft, operator, best, first, 0) if best else None


# Statements


def bind_call(draft: Draft, size: int) -> None:
    source = draft.prefer_unused(draft.scope) if draft.scope and draft.choices.chance(22) else None
    first = draft.part_of(source, TensorType) if source else None
    if result := table_call(draft, size // 3, first):
        draft.built.append(result)
        draft.bind(*result)
        # The operator may not have taken it, and either way it is worth seeing by itself.
        if source and draft.choices.chance(50) and source.expr in {each.expr for each in draft.visible()}:
            source.used = False


def bind_constant_call(draft: Draft, size: int) -> None:
    if result := table_call(draft, 0, constant=True):
        binding = draft.bind(*result)
        first = draft.part_of(binding, TensorType) if draft.choices.chance(12) else None
        if first:
            other = Typed(literal(draft, tensor_of(first)), first.type)
            draft.bind(*calls.mixed(draft, first, other))


def bind_guarded_call(draft: Draft, size: int) -> None:
    """An integer division in a branch that its divisor rules out. Moving it out would add a trap."""
    dtypes = [each for each in draft.options.dtypes if each in INTEGERS]
    if not dtypes:
        return
    own = palette.tensor_type(draft).dtype
    scalar = TensorType((), own if own in dtypes else draft.choices.dtype(dtypes))
    zero = number(0, scalar.dtype)
    divisor = draft.bind(
        zero.expr if draft.choices.chance(25) else _operand(draft, scalar, 1), scalar, as_let=True
    )
    test = call(
        draft, draft.choices.pick(("not_equal", "greater")), Typed(draft.follow(divisor), scalar), zero
    )

    def divide() -> Expr:
        op = draft.choices.pick(("divide", "floor_divide", "mod", "floor_mod"))
        quotient = call(draft, op, typed(draft, scalar, 1), Typed(draft.follow(divisor), scalar))
        since = len(draft.scope)
        if quotient:
            draft.built.append(quotient)
            draft.bind(*quotient)
        return draft.block(scalar, size // 2, since)

    if test:
        draft.bind(If(test.expr, draft.sequence(divide, sealed_in=True), draft.block(scalar, 2)), scalar)


# Expressions of a given tensor type


def arithmetic(draft: Draft, goal: TensorType, size: int) -> Expr | None:
    op = draft.choices.pick(_LOGIC if goal.dtype == "bool" else _ARITHMETIC)
    other = TensorType((), goal.dtype) if draft.choices.chance(25) else goal
    operands = (other, goal) if draft.choices.chance(40) else (goal, other)
    if call_type(draft, op, operands, {}) != goal:
        return None
    return calls.node(op, draft.expressions(operands, size), {})


def elementwise(draft: Draft, goal: TensorType, size: int) -> Expr | None:
    """A call of any elementwise operator that keeps its operands' type."""
    urn = draft.options.operator_urn
    for _ in range(6 if urn else 0):
        operator = draft.choices.pick(urn)
        if operator.traits.elementwise:
            operands = (goal,) * len(operator.operands)
            if call_type(draft, operator.name, operands, {}) == goal:
                result = completed(draft, operator, (operands, {}), None, size)
                return result.expr if result else None
    return None


def comparison(draft: Draft, goal: TensorType, size: int) -> Expr | None:
    dtype = palette.tensor_type(draft).dtype
    if goal.dtype != "bool":
        return None
    op = draft.choices.pick(
        calls.COMPARISONS if dtype not in FLOATS or draft.choices.chance(30) else calls.COMPARISONS[:4]
    )
    operands = TensorType(goal.shape, dtype), TensorType((), dtype)
    if call_type(draft, op, operands, {}) != goal:
        return None
    left = draft.expression(operands[0], size - 1)
    right = (
        draft.expression(operands[1], 1) if draft.choices.chance(35) else literal(draft, operands[1], "bits")
    )
    return calls.node(op, (left, right), {})


def conversion(draft: Draft, goal: TensorType, size: int) -> Expr | None:
    """Brings in a tensor of another type."""
    return calls.turned_into(draft, draft.existing_of(TensorType), goal)


def converted_call(draft: Draft, goal: TensorType, size: int) -> Expr | None:
    return (
        calls.turned_into(draft, table_call(draft, 0, typed(draft, goal, size - 3)), goal)
        if size > 3
        else None
    )


def constant_arithmetic(draft: Draft, goal: TensorType, size: int) -> Expr | None:
    left, right = (Typed(literal(draft, goal), goal) for _ in range(2))
    return calls.mixed(draft, left, right).expr


def checkpoint(draft: Draft, goal: TensorType, size: int) -> Expr | None:
    if call_type(draft, CHECKPOINT, (goal,), {}) != goal:
        return None
    return calls.node(CHECKPOINT, [draft.expression(goal, size + 2)], {})
