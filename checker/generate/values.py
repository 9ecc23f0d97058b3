"""Making values of each type, and the plain ways to pass one on: lets, tuples, branches."""

from __future__ import annotations

from functools import partial, reduce

from ...spec.syntax import Expr, If, Projection, RefNew, Tuple
from ...spec.types import BOOL, UNIT, DataType, FunctionType, RefType, TensorType, TupleType, Type
from . import palette
from .calls import call, literal, mixed, typed
from .data import construct
from .draft import Draft
from .functions import function
from .operators import arithmetic, comparison
from .scope import Typed


def leaf(draft: Draft, goal: Type) -> Expr:
    """The smallest expressions: something in scope, or else a new value."""
    fresh = isinstance(goal, TensorType) and draft.choices.chance(18)
    found = None if fresh else draft.existing(goal)
    if found is not None:
        return found
    if isinstance(goal, TensorType):
        return (draft.choices.chance(20 if fresh else 50) and draft.new_input(goal)) or literal(draft, goal)
    made = introduce(draft, goal, 0)
    assert made is not None, "a value of each type parameter is always in scope"
    return made


def introduce(draft: Draft, goal: Type, size: int) -> Expr | None:
    if isinstance(goal, TupleType):
        return Tuple(draft.expressions(goal.fields, size))
    if isinstance(goal, RefType):
        return RefNew(draft.expression(goal.contents, size))
    if isinstance(goal, FunctionType):
        return function(draft, goal, size)
    return construct(draft, goal, size) if isinstance(goal, DataType) else None


def eliminate(draft: Draft, goal: Type, size: int) -> Expr | None:
    return draft.existing(goal, size)


def condition(draft: Draft, size: int) -> Expr:
    roll = draft.choices.integer(0, 12)
    if roll == 12:
        inner = Typed(condition(draft, size - 1), BOOL) if size > 0 else typed(draft, BOOL, 1)
        return (call(draft, "logical_not", inner) or inner).expr
    if roll >= 10 and (known := draft.existing(BOOL)):
        return known
    if roll < 2:
        return draft.new_input(BOOL) or draft.expression(BOOL, 1)
    if roll == 2:
        return literal(draft, BOOL, "bits")
    return (comparison(draft, BOOL, size) if roll < 8 else None) or draft.expression(BOOL, size + 2)


def branch(draft: Draft, goal: Type, size: int) -> Expr | None:
    test = condition(draft, size // 3)
    large = draft.choices.integer(0, size)
    return If(test, draft.block(goal, large), draft.block(goal, size - large))


def nested_let(draft: Draft, goal: Type, size: int) -> Expr | None:
    return draft.block(goal, size + 2) if size > 2 else None


def single_let(draft: Draft, goal: Type, size: int) -> Expr | None:
    """One let, whose value and body are any expressions."""

    def fill() -> Expr:
        type_ = goal if draft.choices.chance(60) else palette.result_type(draft)
        draft.bind(*typed(draft, type_, size // 2), as_let=True)
        return draft.expression(goal, size // 2 + 2)

    return draft.sequence(fill)


def plain_value(draft: Draft, goal: Type, size: int) -> Expr | None:
    """Arithmetic for a tensor, and the constructor of any other type."""
    return arithmetic(draft, goal, size) if isinstance(goal, TensorType) else introduce(draft, goal, size)


def projection(draft: Draft, goal: Type, size: int) -> Expr | None:
    """Builds a tuple only to drop its other fields, which may have effects."""
    fields = [palette.result_type(draft) for _ in range(draft.choices.integer(1, 2))]
    index = draft.choices.integer(0, len(fields))
    fields.insert(index, goal)
    whole = TupleType(fields)
    direct = not draft.choices.chance(30)
    return Projection(
        Tuple(draft.expressions(fields, size)) if direct else draft.expression(whole, size), index
    )


def bind_value(draft: Draft, size: int) -> None:
    draft.bind(*typed(draft, palette.any_type(draft), size))


def bind_nested(draft: Draft, size: int) -> None:
    """An expression that is large enough for three or four constructs inside each other."""
    bind_value(draft, 8 + 2 * size)


def bind_fields(draft: Draft, size: int) -> None:
    """A tuple, and several projections from it: often of one field twice."""
    fields = [palette.tensor_type(draft), palette.any_type(draft, 1)][:: draft.choices.pick((1, -1))]
    whole = draft.bind(*typed(draft, TupleType(fields), size // 2))
    parts = [draft.part_of(whole, TensorType) for _ in range(draft.choices.integer(2, 3))]
    draft.bind(*reduce(partial(mixed, draft), filter(None, parts)))


def bind_rebuilt(draft: Draft, size: int) -> None:
    """A tuple of another's fields: all in their order, fewer, or in another order."""
    types = [palette.tensor_type(draft) for _ in range(draft.choices.integer(2, 3))]
    whole = draft.bind(*typed(draft, TupleType(types), size // 2))
    indices = draft.choices.pick((range(len(types)), (0, 1), (1, 0), (0, 0)))
    fields = tuple(draft.follow(whole, (index,)) for index in indices)
    draft.bind(Tuple(fields), TupleType(types[index] for index in indices))


def bind_alias(draft: Draft, size: int) -> None:
    candidates = [each for each in draft.visible() if not each.only_called]
    if candidates:
        source = draft.recent(candidates)
        draft.bind(draft.follow(source), source.type, as_let=True)


def bind_branch(draft: Draft, size: int) -> None:
    goal = palette.result_type(draft, 2)
    chosen = branch(draft, goal, size)
    assert chosen is not None
    draft.bind(chosen, goal, as_let=goal is UNIT)


def bind_dead(draft: Draft, size: int) -> None:
    """A binding that counts as used already, so that little or nothing will use it."""
    draft.bind(*typed(draft, palette.result_type(draft, 2), size), as_let=True).used = True
