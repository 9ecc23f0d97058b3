"""Calls of any operator, drawn from its table entry."""

from __future__ import annotations

from typing import Final

from ...spec.operators import Operator
from ...spec.operators.drawing import DrawnCall, NoCall, draw_call
from ...spec.syntax import Expr, If, Tuple
from ...spec.types import DTYPES, FLOATS, HAS_ANY, INTEGERS, SIGNED, TensorType, TupleType, Type
from . import calls, domains, program_types
from .builder import Builder
from .calls import call, call_type, literal, number, tensor_of, typed
from .options import CHECKPOINT
from .scope import Typed

_ARITHMETIC: Final = ("add", "multiply", "subtract")
_NO_FLOATS: Final = (*SIGNED, "bool")
_MOSTLY_FLOATS: Final = ("float32", "float64", "int32", "bool")
_LOGIC: Final = ("logical_and", "logical_or", "not_equal")


def drawn_call(
    builder: Builder, operator: Operator, first: Type | None = None, among: tuple[str, ...] = DTYPES
) -> DrawnCall | None:
    """The operand types and attributes of a call that the options allow."""
    allowed = builder.options.dtypes
    dtypes = among if len(allowed) == len(DTYPES) else tuple(each for each in among if each in allowed)
    known = builder.at_run_time(first) if first is not None and first.contains & HAS_ANY else first
    try:
        operands, attrs = draw_call(operator, builder.choices, dtypes=dtypes, first=known)
    except NoCall:
        return None
    if first is not None:
        operands = (first, *operands[1:])
    return (operands, attrs) if all(calls.is_allowed(builder, each) for each in operands) else None


def with_operands(
    builder: Builder,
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
    result = call_type(builder, operator.name, operands, attrs)
    if result is None:
        return None
    settings = operator.settings(attrs)
    avoids_traps = operator.may_trap(settings, *operands) and not builder.choices.chance(1 if constant else 4)
    actual = tuple(map(builder.at_run_time, operands)) if avoids_traps else operands
    args: list[Expr] = []
    for at, (operand, type_) in enumerate(zip(operator.operands, operands, strict=True)):
        is_confined = confined and domains.is_restricted(operand, type_) and not builder.choices.chance(15)
        may_be_fixed = avoids_traps and at and not type_.contains & HAS_ANY
        if may_be_fixed and (
            safe := domains.constant_that_cannot_trap(operator, settings, actual, at, builder.choices)
        ):
            args.append(safe)
        elif constant and is_confined and isinstance(type_, TensorType):
            args.append(domains.constant_in_domain(operand, type_, builder.choices))
        elif constant:
            args.append(_constant_operand(builder, type_))
        else:
            given = (
                first if first and not at else Typed(_operand(builder, type_, size // len(operands)), type_)
            )
            args.append((domains.mapped_into_domain(builder, operand, given) if is_confined else given).expr)
    return Typed(calls.node(operator.name, args, attrs), result)


def _operand(builder: Builder, type_: Type, size: int) -> Expr:
    if isinstance(type_, TupleType) and not builder.choices.chance(25):
        return Tuple(tuple(_operand(builder, each, size // 2) for each in type_.fields))
    if isinstance(type_, TensorType) and builder.choices.chance(65) and (fresh := builder.new_input(type_)):
        return fresh
    return builder.expression(type_, size)


def _constant_operand(builder: Builder, type_: Type) -> Expr:
    if isinstance(type_, TensorType):
        awkward = "awkward" if builder.choices.chance(60) else None
        special = "special" if not builder.options.differentiable and builder.choices.chance(8) else None
        return literal(builder, type_, special or awkward)
    return Tuple(tuple(_constant_operand(builder, each) for each in type_.parts))


def new_call(builder: Builder, operator: Operator) -> DrawnCall | None:
    """A drawn call, biased towards signed integers, or floats to differentiate."""
    among: tuple[str, ...]
    if builder.options.differentiable:
        among = _MOSTLY_FLOATS if not builder.choices.chance(15) else DTYPES
    else:
        among = _NO_FLOATS if builder.choices.chance(40) else DTYPES
    if not operator.operands or not any(each in operator.operands[0].dtypes for each in among[:2]):
        among = DTYPES
    return drawn_call(builder, operator, None, among) or drawn_call(builder, operator)


def table_call(
    builder: Builder, size: int, first: Typed | None = None, *, constant: bool = False
) -> Typed | None:
    """A call of any operator. It continues from `first` if the operator can take that."""
    weighted = builder.options.weighted_operators
    for _ in range(3 if weighted else 0):
        operator = builder.choices.pick(weighted)
        drawn = drawn_call(builder, operator, first.type) if first else None
        chained = first if drawn else None
        drawn = drawn or new_call(builder, operator)
        if drawn and (result := with_operands(builder, operator, drawn, chained, size, constant=constant)):
            return result
    return None


# Statements


def bind_call(builder: Builder, size: int) -> None:
    source = builder.prefer_unused(builder.scope) if builder.scope and builder.choices.chance(22) else None
    first = builder.part_of(source, TensorType) if source else None
    if result := table_call(builder, size // 3, first):
        builder.built.append(result)
        builder.bind(*result)
        # The operator may not have taken it, and either way it is worth seeing by itself.
        if source and builder.choices.chance(50) and source.expr in {each.expr for each in builder.visible()}:
            source.used = False


def bind_constant_call(builder: Builder, size: int) -> None:
    if result := table_call(builder, 0, constant=True):
        binding = builder.bind(*result)
        first = builder.part_of(binding, TensorType) if builder.choices.chance(12) else None
        if first:
            other = Typed(literal(builder, tensor_of(first)), first.type)
            builder.bind(*calls.combined(builder, first, other))


def bind_guarded_call(builder: Builder, size: int) -> None:
    """An integer division in a branch that its divisor rules out. Moving it out would add a trap."""
    dtypes = [each for each in builder.options.dtypes if each in INTEGERS]
    if not dtypes:
        return
    own = program_types.tensor_type(builder).dtype
    scalar = TensorType((), own if own in dtypes else builder.choices.dtype(dtypes))
    zero = number(0, scalar.dtype)
    divisor = builder.bind(
        zero.expr if builder.choices.chance(25) else _operand(builder, scalar, 1), scalar, as_let=True
    )
    test = call(
        builder, builder.choices.pick(("not_equal", "greater")), Typed(builder.follow(divisor), scalar), zero
    )

    def divide() -> Expr:
        op = builder.choices.pick(("divide", "floor_divide", "mod", "floor_mod"))
        quotient = call(builder, op, typed(builder, scalar, 1), Typed(builder.follow(divisor), scalar))
        since = len(builder.scope)
        if quotient:
            builder.built.append(quotient)
            builder.bind(*quotient)
        return builder.block(scalar, size // 2, since)

    if test:
        builder.bind(
            If(test.expr, builder.sequence(divide, is_private=True), builder.block(scalar, 2)), scalar
        )


# Expressions of a given tensor type


def arithmetic(builder: Builder, goal: TensorType, size: int) -> Expr | None:
    op = builder.choices.pick(_LOGIC if goal.dtype == "bool" else _ARITHMETIC)
    other = TensorType((), goal.dtype) if builder.choices.chance(25) else goal
    operands = (other, goal) if builder.choices.chance(40) else (goal, other)
    if call_type(builder, op, operands, {}) != goal:
        return None
    return calls.node(op, builder.expressions(operands, size), {})


def elementwise(builder: Builder, goal: TensorType, size: int) -> Expr | None:
    """A call of any elementwise operator that keeps its operands' type."""
    weighted = builder.options.weighted_operators
    for _ in range(6 if weighted else 0):
        operator = builder.choices.pick(weighted)
        if operator.traits.elementwise:
            operands = (goal,) * len(operator.operands)
            if call_type(builder, operator.name, operands, {}) == goal:
                result = with_operands(builder, operator, (operands, {}), None, size)
                return result.expr if result else None
    return None


def comparison(builder: Builder, goal: TensorType, size: int) -> Expr | None:
    dtype = program_types.tensor_type(builder).dtype
    if goal.dtype != "bool":
        return None
    op = builder.choices.pick(
        calls.COMPARISONS if dtype not in FLOATS or builder.choices.chance(30) else calls.COMPARISONS[:4]
    )
    operands = TensorType(goal.shape, dtype), TensorType((), dtype)
    if call_type(builder, op, operands, {}) != goal:
        return None
    left = builder.expression(operands[0], size - 1)
    right = (
        builder.expression(operands[1], 1)
        if builder.choices.chance(35)
        else literal(builder, operands[1], "bits")
    )
    return calls.node(op, (left, right), {})


def conversion(builder: Builder, goal: TensorType, size: int) -> Expr | None:
    """A tensor from the scope, converted to the goal's type."""
    return calls.turned_into(builder, builder.existing_of(TensorType), goal)


def checkpoint(builder: Builder, goal: TensorType, size: int) -> Expr | None:
    if call_type(builder, CHECKPOINT, (goal,), {}) != goal:
        return None
    return calls.node(CHECKPOINT, [builder.expression(goal, size + 2)], {})
