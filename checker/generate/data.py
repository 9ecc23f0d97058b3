"""Data values, patterns and match."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Final

from ...spec.syntax import Clause, Construct, ConstructorPattern, Expr, Match, Pattern, TuplePattern, Wildcard
from ...spec.types import HAS_PARAMETER, UNIT, DataType, TupleType, Type, substitute
from . import palette
from .calls import typed
from .draft import Draft
from .scope import Typed

_PATTERN_DEPTH: Final = 3


def variants(draft: Draft, data: DataType) -> Mapping[str, Sequence[Type]]:
    definition = draft.data_types[data.name]
    arguments = dict(zip(definition.type_params, data.arguments, strict=True))
    return {
        name: [substitute(each, arguments) for each in fields]
        for name, fields in definition.constructors.items()
    }


def construct(draft: Draft, goal: DataType, size: int, *, settled: bool = False) -> Expr:
    """`settled` says that the context fixes the type arguments. If nothing does, an annotation must."""
    options = variants(draft, goal)
    names = list(options)
    name = names[0] if size < 0 or draft.choices.chance(15 if size else 40) else draft.choices.pick(names[1:])
    declared = draft.data_types[goal.name].constructors[name]
    is_open = bool(goal.arguments) and not any(
        each.contains & HAS_PARAMETER and not each.parts for each in declared
    )
    share = (size - 1) // max(len(declared), 1)
    fields = [
        construct(draft, goal, share, settled=True)
        if field is goal and (share < 2 or draft.choices.chance(60))
        else draft.expression(field, share)
        for field in options[name]
    ]
    value = Construct(name, tuple(fields))
    return draft.checked(value, goal) if is_open and not settled else value


def pattern(draft: Draft, type_: Type, depth: int, *, refutable: bool) -> Pattern:
    """A pattern, whose variables are in scope from now on."""
    if (
        depth
        and isinstance(type_, DataType)
        and refutable
        and (depth == _PATTERN_DEPTH or draft.choices.chance(75))
    ):
        cases = list(variants(draft, type_).items())
        name, fields = draft.choices.pick(cases + cases[1:2] * depth)
        return ConstructorPattern(
            name, tuple(pattern(draft, each, depth - 1, refutable=True) for each in fields)
        )
    if depth and isinstance(type_, TupleType) and len(type_.fields) > 1 and not draft.choices.chance(30):
        return TuplePattern(
            tuple(pattern(draft, each, depth - 1, refutable=refutable) for each in type_.fields)
        )
    return Wildcard() if draft.choices.chance(15) else draft.declare(type_, annotated=False)


def clause(draft: Draft, make_pattern: Callable[[], Pattern], goal: Type, size: int) -> Clause:
    patterns = []

    def fill() -> Expr:
        since = len(draft.scope)
        patterns.append(make_pattern())
        return draft.block(goal, size, since)

    body = draft.sequence(fill)
    return Clause(patterns[0], body)


def match_on(draft: Draft, scrutinee: Typed, goal: Type, size: int) -> Expr:
    """Some overlapping, nested clauses first, then ones that cover the rest."""
    choices, type_ = draft.choices, scrutinee.type

    def nested() -> Pattern:
        return pattern(draft, type_, _PATTERN_DEPTH, refutable=True)

    def rest() -> Pattern:
        return pattern(draft, type_, 2, refutable=False)

    def of(name: str, fields: Sequence[Type]) -> Callable[[], Pattern]:
        return lambda: ConstructorPattern(
            name, tuple(pattern(draft, each, 1, refutable=False) for each in fields)
        )

    makers: list[Callable[[], Pattern]] = [nested] * choices.pick((0, 1, 1, 2))
    complete = not draft.may("partial_match", 50)
    if isinstance(type_, DataType):
        cases = list(variants(draft, type_).items())[:: choices.pick((1, -1))]
        if not complete and isinstance(scrutinee.expr, Construct):
            cases = [case for case in cases if case[0] == scrutinee.expr.constructor]
        elif not complete and choices.chance(25):
            cases = [case for case in cases if case[1]]
        makers += [of(*case) for case in cases]
        if complete and choices.chance(25):
            makers[-1] = rest
    else:
        makers.append(rest)
    clauses = tuple(clause(draft, each, goal, size // len(makers)) for each in makers)
    return Match(scrutinee.expr, clauses, complete)


def _around(draft: Draft, inner: Typed) -> Typed:
    """The value under a constructor, so that only its outside is known where it is matched."""
    assert isinstance(inner.type, DataType)
    for name, fields in variants(draft, inner.type).items():
        if fields.count(inner.type) == 1:
            args = (inner.expr if each is inner.type else draft.expression(each, 1) for each in fields)
            return Typed(Construct(name, tuple(args)), inner.type)
    return inner


def match(draft: Draft, goal: Type, size: int) -> Expr | None:
    scrutinee = None if draft.choices.chance(30) else draft.existing_of(DataType)
    if scrutinee is None and palette.may_cross_main(draft, data := draft.choices.pick(draft.data_instances)):
        given = draft.new_input(data) if draft.choices.chance(50) else None
        scrutinee = Typed(given, data) if given else None
    if scrutinee is not None and draft.choices.chance(50):
        scrutinee = _around(draft, scrutinee)
    if scrutinee is None:
        type_: Type = draft.choices.pick(draft.data_instances)
        if draft.may("tuples", 25):
            type_ = TupleType((type_, palette.any_type(draft, 1)))
        scrutinee = typed(draft, type_, 2 + size // 3)
    return match_on(draft, scrutinee, goal, size)


def bind_data(draft: Draft, size: int) -> None:
    type_ = draft.choices.pick(draft.data_instances)
    draft.bind(construct(draft, type_, size), type_)


def bind_match(draft: Draft, size: int) -> None:
    goal = palette.result_type(draft)
    matched = match(draft, goal, size)
    assert matched is not None
    draft.bind(matched, goal, as_let=goal is UNIT).shown = draft.choices.chance(60) or None
