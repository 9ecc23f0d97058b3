"""Data values, patterns and match."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Final

from ...spec.syntax import Clause, Construct, ConstructorPattern, Expr, Match, Pattern, TuplePattern, Wildcard
from ...spec.types import HAS_PARAMETER, UNIT, DataType, TupleType, Type, substitute
from . import program_types
from .builder import Builder
from .calls import typed
from .scope import Typed

_PATTERN_DEPTH: Final = 3


def variants(builder: Builder, data: DataType) -> Mapping[str, Sequence[Type]]:
    definition = builder.data_types[data.name]
    arguments = dict(zip(definition.type_params, data.arguments, strict=True))
    return {
        name: [substitute(each, arguments) for each in fields]
        for name, fields in definition.constructors.items()
    }


def construct(builder: Builder, goal: DataType, size: int, *, settled: bool = False) -> Expr:
    """`settled` says that the context fixes the type arguments. If nothing does, an annotation must."""
    options = variants(builder, goal)
    names = list(options)
    name = (
        names[0]
        if size < 0 or builder.choices.chance(15 if size else 40)
        else builder.choices.pick(names[1:])
    )
    declared = builder.data_types[goal.name].constructors[name]
    is_open = bool(goal.arguments) and not any(
        each.contains & HAS_PARAMETER and not each.parts for each in declared
    )
    share = (size - 1) // max(len(declared), 1)
    fields = [
        construct(builder, goal, share, settled=True)
        if field is goal and (share < 2 or builder.choices.chance(60))
        else builder.expression(field, share)
        for field in options[name]
    ]
    value = Construct(name, tuple(fields))
    return builder.checked(value, goal) if is_open and not settled else value


def pattern(builder: Builder, type_: Type, depth: int, *, refutable: bool) -> Pattern:
    """A pattern, whose variables are in scope from now on."""
    if (
        depth
        and isinstance(type_, DataType)
        and refutable
        and (depth == _PATTERN_DEPTH or builder.choices.chance(75))
    ):
        cases = list(variants(builder, type_).items())
        name, fields = builder.choices.pick(cases + cases[1:2] * depth)
        return ConstructorPattern(
            name, tuple(pattern(builder, each, depth - 1, refutable=True) for each in fields)
        )
    if depth and isinstance(type_, TupleType) and len(type_.fields) > 1 and not builder.choices.chance(30):
        return TuplePattern(
            tuple(pattern(builder, each, depth - 1, refutable=refutable) for each in type_.fields)
        )
    return Wildcard() if builder.choices.chance(15) else builder.declare(type_, annotated=False)


def clause(builder: Builder, make_pattern: Callable[[], Pattern], goal: Type, size: int) -> Clause:
    patterns = []

    def fill() -> Expr:
        since = len(builder.scope)
        patterns.append(make_pattern())
        return builder.block(goal, size, since)

    body = builder.sequence(fill)
    return Clause(patterns[0], body)


def match_on(builder: Builder, scrutinee: Typed, goal: Type, size: int) -> Expr:
    """Some overlapping, nested clauses first, then ones that cover the rest."""
    choices, type_ = builder.choices, scrutinee.type

    def nested() -> Pattern:
        return pattern(builder, type_, _PATTERN_DEPTH, refutable=True)

    def rest() -> Pattern:
        return pattern(builder, type_, 2, refutable=False)

    def of(name: str, fields: Sequence[Type]) -> Callable[[], Pattern]:
        return lambda: ConstructorPattern(
            name, tuple(pattern(builder, each, 1, refutable=False) for each in fields)
        )

    makers: list[Callable[[], Pattern]] = [nested] * choices.pick((0, 1, 1, 2))
    complete = not builder.may("partial_match", 50)
    if isinstance(type_, DataType):
        cases = list(variants(builder, type_).items())[:: choices.pick((1, -1))]
        if not complete and isinstance(scrutinee.expr, Construct):
            cases = [case for case in cases if case[0] == scrutinee.expr.constructor]
        elif not complete and choices.chance(25):
            cases = [case for case in cases if case[1]]
        makers += [of(*case) for case in cases]
        if complete and choices.chance(25):
            makers[-1] = rest
    else:
        makers.append(rest)
    clauses = tuple(clause(builder, each, goal, size // len(makers)) for each in makers)
    return Match(scrutinee.expr, clauses, complete)


def _around(builder: Builder, inner: Typed) -> Typed:
    """The value under a constructor, so that only its outside is known where it is matched."""
    assert isinstance(inner.type, DataType)
    for name, fields in variants(builder, inner.type).items():
        if fields.count(inner.type) == 1:
            args = (inner.expr if each is inner.type else builder.expression(each, 1) for each in fields)
            return Typed(Construct(name, tuple(args)), inner.type)
    return inner


def match(builder: Builder, goal: Type, size: int) -> Expr | None:
    scrutinee = None if builder.choices.chance(30) else builder.existing_of(DataType)
    if scrutinee is None and program_types.may_cross_main(
        builder, data := builder.choices.pick(builder.data_instances)
    ):
        given = builder.new_input(data) if builder.choices.chance(50) else None
        scrutinee = Typed(given, data) if given else None
    if scrutinee is not None and builder.choices.chance(50):
        scrutinee = _around(builder, scrutinee)
    if scrutinee is None:
        type_: Type = builder.choices.pick(builder.data_instances)
        if builder.may("tuples", 25):
            type_ = TupleType((type_, program_types.any_type(builder, 1)))
        scrutinee = typed(builder, type_, 2 + size // 3)
    return match_on(builder, scrutinee, goal, size)


def bind_data(builder: Builder, size: int) -> None:
    type_ = builder.choices.pick(builder.data_instances)
    builder.bind(construct(builder, type_, size), type_)


def bind_match(builder: Builder, size: int) -> None:
    goal = program_types.result_type(builder)
    matched = match(builder, goal, size)
    assert matched is not None
    builder.bind(matched, goal, as_let=goal is UNIT).shown = builder.choices.chance(60) or None
