"""Productions for values of each type, lets, tuples and branches."""

from __future__ import annotations

from functools import partial, reduce

from ...spec.syntax import Expr, If, Projection, RefNew, Tuple
from ...spec.types import BOOL, UNIT, DataType, FunctionType, RefType, TensorType, TupleType, Type
from . import program_types
from .builder import Builder
from .calls import call, combined, literal, typed
from .data import construct
from .functions import function
from .operators import arithmetic, comparison
from .scope import Typed


def leaf(builder: Builder, goal: Type) -> Expr:
    """The smallest expressions: something in scope, or else a new value."""
    fresh = isinstance(goal, TensorType) and builder.choices.chance(18)
    found = None if fresh else builder.existing(goal)
    if found is not None:
        return found
    if isinstance(goal, TensorType):
        return (builder.choices.chance(20 if fresh else 50) and builder.new_input(goal)) or literal(
            builder, goal
        )
    made = introduce(builder, goal, 0)
    assert made is not None, "a value of each type parameter is always in scope"
    return made


def introduce(builder: Builder, goal: Type, size: int) -> Expr | None:
    if isinstance(goal, TupleType):
        return Tuple(builder.expressions(goal.fields, size))
    if isinstance(goal, RefType):
        return RefNew(builder.expression(goal.contents, size))
    if isinstance(goal, FunctionType):
        return function(builder, goal, size)
    return construct(builder, goal, size) if isinstance(goal, DataType) else None


def eliminate(builder: Builder, goal: Type, size: int) -> Expr | None:
    return builder.existing(goal, size)


def condition(builder: Builder, size: int) -> Expr:
    roll = builder.choices.integer(0, 12)
    if roll == 12:
        inner = Typed(condition(builder, size - 1), BOOL) if size > 0 else typed(builder, BOOL, 1)
        return (call(builder, "logical_not", inner) or inner).expr
    if roll >= 10 and (known := builder.existing(BOOL)):
        return known
    if roll < 2:
        return builder.new_input(BOOL) or builder.expression(BOOL, 1)
    if roll == 2:
        return literal(builder, BOOL, "bits")
    return (comparison(builder, BOOL, size) if roll < 8 else None) or builder.expression(BOOL, size + 2)


def branch(builder: Builder, goal: Type, size: int) -> Expr | None:
    test = condition(builder, size // 3)
    large = builder.choices.integer(0, size)
    return If(test, builder.block(goal, large), builder.block(goal, size - large))


def nested_let(builder: Builder, goal: Type, size: int) -> Expr | None:
    return builder.block(goal, size + 2) if size > 2 else None


def single_let(builder: Builder, goal: Type, size: int) -> Expr | None:
    """One let, whose value and body are any expressions."""

    def fill() -> Expr:
        type_ = goal if builder.choices.chance(60) else program_types.result_type(builder)
        builder.bind(*typed(builder, type_, size // 2), as_let=True)
        return builder.expression(goal, size // 2 + 2)

    return builder.sequence(fill)


def plain_value(builder: Builder, goal: Type, size: int) -> Expr | None:
    """Arithmetic for a tensor, and the constructor of any other type."""
    return arithmetic(builder, goal, size) if isinstance(goal, TensorType) else introduce(builder, goal, size)


def projection(builder: Builder, goal: Type, size: int) -> Expr | None:
    """Builds a tuple only to drop its other fields, which may have effects."""
    fields = [program_types.result_type(builder) for _ in range(builder.choices.integer(1, 2))]
    index = builder.choices.integer(0, len(fields))
    fields.insert(index, goal)
    whole = TupleType(fields)
    direct = not builder.choices.chance(30)
    return Projection(
        Tuple(builder.expressions(fields, size)) if direct else builder.expression(whole, size), index
    )


def bind_value(builder: Builder, size: int) -> None:
    builder.bind(*typed(builder, program_types.any_type(builder), size))


def bind_nested(builder: Builder, size: int) -> None:
    """An expression that is large enough for three or four constructs inside each other."""
    bind_value(builder, 8 + 2 * size)


def bind_fields(builder: Builder, size: int) -> None:
    """A tuple, and several projections from it: often of one field twice."""
    fields = [program_types.tensor_type(builder), program_types.any_type(builder, 1)][
        :: builder.choices.pick((1, -1))
    ]
    whole = builder.bind(*typed(builder, TupleType(fields), size // 2))
    parts = [builder.part_of(whole, TensorType) for _ in range(builder.choices.integer(2, 3))]
    builder.bind(*reduce(partial(combined, builder), filter(None, parts)))


def bind_rebuilt(builder: Builder, size: int) -> None:
    """A tuple of another's fields: all in their order, fewer, or in another order."""
    types = [program_types.tensor_type(builder) for _ in range(builder.choices.integer(2, 3))]
    whole = builder.bind(*typed(builder, TupleType(types), size // 2))
    indices = builder.choices.pick((range(len(types)), (0, 1), (1, 0), (0, 0)))
    fields = tuple(builder.follow(whole, (index,)) for index in indices)
    builder.bind(Tuple(fields), TupleType(types[index] for index in indices))


def bind_alias(builder: Builder, size: int) -> None:
    candidates = [each for each in builder.visible() if not each.only_called]
    if candidates:
        source = builder.recent(candidates)
        builder.bind(builder.follow(source), source.type, as_let=True)


def bind_branch(builder: Builder, size: int) -> None:
    goal = program_types.result_type(builder, 2)
    chosen = branch(builder, goal, size)
    assert chosen is not None
    builder.bind(chosen, goal, as_let=goal is UNIT)


def bind_dead(builder: Builder, size: int) -> None:
    """A binding that counts as used already, so that little or nothing will use it."""
    builder.bind(*typed(builder, program_types.result_type(builder, 2), size), as_let=True).used = True
