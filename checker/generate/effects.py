"""References: allocations, reads, and writes wherever an expression can stand."""

from __future__ import annotations

from ...spec.syntax import Expr, Let, Projection, RefNew, RefRead, RefWrite, Tuple, Var
from ...spec.types import UNIT, FunctionType, RefType, TensorType, Type
from . import palette
from .calls import mixed, typed
from .draft import Draft
from .functions import bind_calls, function
from .scope import Typed


def write(draft: Draft, size: int) -> Expr | None:
    """A write to a reference in scope. Many depend on the old contents, so that their order shows."""
    target = draft.existing_of(RefType)
    if target is None:
        return None
    ref, (contents,) = target.expr, target.type.parts
    if size > 3 and draft.choices.chance(20):
        return RefWrite(draft.expression(target.type, size // 2), draft.expression(contents, size // 2))
    if isinstance(contents, TensorType) and draft.choices.chance(55):
        old = Typed(RefRead(draft.again(ref)), contents)
        return RefWrite(ref, mixed(draft, old, typed(draft, contents, size - 3)).expr)
    return RefWrite(ref, draft.expression(contents, max(size - 1, 2)))


def unit_write(draft: Draft, goal: Type, size: int) -> Expr | None:
    return write(draft, size) if goal is UNIT else None


def around_a_write(draft: Draft, goal: Type, size: int) -> Expr | None:
    """A value with a write just before or just after it."""
    effect = write(draft, size // 2)
    if effect is None:
        return None
    value = draft.expression(goal, size // 2)
    if draft.may("tuples", 35 if "let" in draft.features else 100):
        before = draft.choices.chance(50)
        return Projection(Tuple((effect, value) if before else (value, effect)), int(before))
    return Let(Var(draft.name("u")), effect, value) if "let" in draft.features else None


def through_a_cell(draft: Draft, goal: Type, size: int) -> Expr | None:
    return RefRead(draft.expression(RefType(goal), size)) if draft.is_storable(goal) else None


def bind_cell(draft: Draft, size: int) -> None:
    contents = palette.storable_type(draft, 2)
    cell = Typed(RefNew(draft.expression(contents, size // 2)), RefType(contents))
    draft.built.append(cell)
    draft.bind(*cell)


def bind_write(draft: Draft, size: int) -> None:
    effect = write(draft, size)
    if effect is None:
        bind_cell(draft, size // 2)
        effect = write(draft, size // 2)
    if effect is not None:
        perform(draft, effect)


def perform(draft: Draft, effect: Expr) -> None:
    if "let" in draft.features:
        draft.let(Var(draft.name("u")), effect)
        if "tuples" in draft.features:
            draft.built.append(Typed(effect, UNIT))
    elif "tuples" in draft.features:
        draft.bind(effect, UNIT)


def bind_read(draft: Draft, size: int) -> None:
    """A read, and often a write after it that a moved or merged read would see."""
    source = draft.existing_of(RefType)
    if source is None:
        return
    (contents,) = source.type.parts
    read = Typed(RefRead(source.expr), contents)
    draft.built.append(read)
    draft.bind(*read)
    if draft.choices.chance(45):
        perform(draft, RefWrite(draft.again(source.expr), draft.expression(contents, max(size // 2, 2))))


def bind_factory(draft: Draft, size: int) -> None:
    """A function that allocates at each call, and gives out the cell or a closure over it."""
    contents = palette.tensor_type(draft)
    product: Type = RefType(contents)
    if draft.may("higher_order", 70):
        product = FunctionType([contents] * draft.choices.integer(0, 1), contents)
    type_ = FunctionType([contents] * draft.choices.integer(0, 1), product)

    def update(params: tuple[Var, ...]) -> Expr:
        bind_write(draft, 4)
        return draft.expression(contents, 1)

    def allocate(params: tuple[Var, ...]) -> Expr:
        cell = draft.bind(RefNew(draft.expression(contents, 1)), RefType(contents), as_let=True)
        return (
            function(draft, product, 0, update) if isinstance(product, FunctionType) else draft.follow(cell)
        )

    factory = draft.bind(function(draft, type_, 0, allocate), type_)
    for _ in range(2):
        made = draft.bind(draft.follow(factory, (type_,), 1), product)
        if isinstance(product, FunctionType):
            bind_calls(draft, made, 1, draft.choices.integer(1, 2))
        else:
            bind_write(draft, 3)
