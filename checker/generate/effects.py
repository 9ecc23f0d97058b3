"""References: allocations, reads, and writes wherever an expression can stand."""

from __future__ import annotations

from ...spec.syntax import Expr, Let, Projection, RefNew, RefRead, RefWrite, Tuple, Var
from ...spec.types import UNIT, FunctionType, RefType, TensorType, Type
from . import program_types
from .builder import Builder
from .calls import combined, typed
from .functions import bind_calls, function
from .scope import Typed


def write(builder: Builder, size: int) -> Expr | None:
    """A write to a reference in scope. Many depend on the old contents, so that their order shows."""
    target = builder.existing_of(RefType)
    if target is None:
        return None
    ref, (contents,) = target.expr, target.type.parts
    if size > 3 and builder.choices.chance(20):
        return RefWrite(builder.expression(target.type, size // 2), builder.expression(contents, size // 2))
    if isinstance(contents, TensorType) and builder.choices.chance(55):
        old = Typed(RefRead(builder.again(ref)), contents)
        return RefWrite(ref, combined(builder, old, typed(builder, contents, size - 3)).expr)
    return RefWrite(ref, builder.expression(contents, max(size - 1, 2)))


def unit_write(builder: Builder, goal: Type, size: int) -> Expr | None:
    return write(builder, size) if goal is UNIT else None


def around_a_write(builder: Builder, goal: Type, size: int) -> Expr | None:
    """A value with a write just before or just after it."""
    effect = write(builder, size // 2)
    if effect is None:
        return None
    value = builder.expression(goal, size // 2)
    if builder.may("tuples", 35 if "let" in builder.features else 100):
        before = builder.choices.chance(50)
        return Projection(Tuple((effect, value) if before else (value, effect)), int(before))
    return Let(Var(builder.name("u")), effect, value) if "let" in builder.features else None


def through_a_cell(builder: Builder, goal: Type, size: int) -> Expr | None:
    return RefRead(builder.expression(RefType(goal), size)) if builder.is_storable(goal) else None


def bind_cell(builder: Builder, size: int) -> None:
    contents = program_types.storable_type(builder, 2)
    cell = Typed(RefNew(builder.expression(contents, size // 2)), RefType(contents))
    builder.built.append(cell)
    builder.bind(*cell)


def bind_write(builder: Builder, size: int) -> None:
    effect = write(builder, size)
    if effect is None:
        bind_cell(builder, size // 2)
        effect = write(builder, size // 2)
    if effect is not None:
        perform(builder, effect)


def perform(builder: Builder, effect: Expr) -> None:
    if "let" in builder.features:
        builder.let(Var(builder.name("u")), effect)
        if "tuples" in builder.features:
            builder.built.append(Typed(effect, UNIT))
    elif "tuples" in builder.features:
        builder.bind(effect, UNIT)


def bind_read(builder: Builder, size: int) -> None:
    """A read, and often a write after it that a moved or merged read would see."""
    source = builder.existing_of(RefType)
    if source is None:
        return
    (contents,) = source.type.parts
    read = Typed(RefRead(source.expr), contents)
    builder.built.append(read)
    builder.bind(*read)
    if builder.choices.chance(45):
        perform(
            builder, RefWrite(builder.again(source.expr), builder.expression(contents, max(size // 2, 2)))
        )


def bind_factory(builder: Builder, size: int) -> None:
    """A function that allocates at each call, and gives out the cell or a closure over it."""
    contents = program_types.tensor_type(builder)
    product: Type = RefType(contents)
    if builder.may("higher_order", 70):
        product = FunctionType([contents] * builder.choices.integer(0, 1), contents)
    type_ = FunctionType([contents] * builder.choices.integer(0, 1), product)

    def allocate(params: tuple[Var, ...]) -> Expr:
        cell = builder.bind(RefNew(builder.expression(contents, 1)), RefType(contents), as_let=True)

        def update(params: tuple[Var, ...]) -> Expr:
            bind_write(builder, 4)
            return RefRead(builder.follow(cell))

        return (
            function(builder, product, 0, update)
            if isinstance(product, FunctionType)
            else builder.follow(cell)
        )

    factory = builder.bind(function(builder, type_, 0, allocate), type_)
    for _ in range(2):
        made = builder.bind(builder.follow(factory, (type_,), 1), product)
        if isinstance(product, FunctionType):
            bind_calls(builder, made, 1, builder.choices.pick((2, 1, 2)))
        else:
            bind_write(builder, 3)
